/* One C API over Lua 5.1 to 5.4 and LuaJIT: the compat-5.3 layer, and the parts of 5.4 that it
 * lacks.
 *
 * Lua 5.1 and LuaJIT load each other's modules, so no code here asks which of the two it is.
 */
#ifndef HOSTS_LUA_COMPAT_H
#define HOSTS_LUA_COMPAT_H

#include <lauxlib.h>
#include <lua.h>
#include <math.h>
#include <stdbool.h>

#if LUA_VERSION_NUM < 503
#if __has_include(<compat-5.3.h>)
#include <compat-5.3.h>
#else
#include <lua5.1/compat-5.3.h> /* Debian puts no copy among LuaJIT's headers */
#endif
#endif

/* Before Lua 5.3 every number is a double. */
#define HAS_INTEGERS (LUA_VERSION_NUM >= 503)

/* Whether a value is an integer. Among doubles that is a whole number up to 2^53, other than -0. */
static inline bool is_integer(lua_State *lua, int index)
{
    if (HAS_INTEGERS)
        return lua_isinteger(lua, index);
    double number = lua_type(lua, index) == LUA_TNUMBER ? lua_tonumber(lua, index) : NAN;
    return fabs(number) <= 0x1p53 && number == trunc(number) && (number != 0 || !signbit(number));
}

/* Runs `function` protected, with `argument` as its light userdata, and leaves only an error's
 * value. In Lua 5.1 even pushing a C function can raise, since that allocates and runs finalizers.
 */
static inline int protected_call(lua_State *lua, lua_CFunction function, void *argument)
{
#if LUA_VERSION_NUM == 501
    return lua_cpcall(lua, function, argument);
#else
    lua_pushcfunction(lua, function);
    lua_pushlightuserdata(lua, argument);
    return lua_pcall(lua, 1, 0, 0);
#endif
}

/* Declares a continuation for lua_pcallk. Lua 5.2 needs an adapter, which compat-5.3 names so. */
#if LUA_VERSION_NUM == 502
#define DECLARE_CONTINUATION(name)                       \
    static int name(lua_State *, int, lua_KContext);     \
    static int name##_52(lua_State *lua)                 \
    {                                                    \
        return name(lua, lua_getctx(lua, &(int){0}), 0); \
    }                                                    \
    static int name(lua_State *, int, lua_KContext)
#else
#define DECLARE_CONTINUATION(name) static int name(lua_State *, int, lua_KContext)
#endif

#if LUA_VERSION_NUM < 504

/* A userdata's numbered user values are the array part of its one table. */
static inline void *lua_newuserdatauv(lua_State *lua, size_t bytes, int values)
{
    void *block = lua_newuserdata(lua, bytes);
    if (values > 0) {
        lua_createtable(lua, values, 0);
        lua_setuservalue(lua, -2);
    }
    return block;
}

static inline int lua_getiuservalue(lua_State *lua, int index, int number)
{
    (void)lua_getuservalue(lua, index);
    int type = lua_rawgeti(lua, -1, number);
    lua_remove(lua, -2);
    return type;
}

static inline void lua_setiuservalue(lua_State *lua, int index, int number)
{
    (void)lua_getuservalue(lua, index);
    lua_insert(lua, -2);
    lua_rawseti(lua, -2, number);
    lua_pop(lua, 1);
}

#endif

#endif
