/* Userdata that own an object of the C API, such as a program, until it is freed or collected. */
#include "host.h"

struct owner *push_owner(lua_State *lua, const char *class)
{
    struct owner *owner = lua_newuserdatauv(lua, sizeof *owner, 0);
    *owner = (struct owner){0};
    luaL_setmetatable(lua, class);
    return owner;
}

struct owner *owner_at(lua_State *lua, int index, const char *class)
{
    begin(lua);
    struct owner *owner = luaL_checkudata(lua, index, class);
    if (!owner->object)
        luaL_error(lua, "this %s was freed", class);
    return owner;
}

void *disown(lua_State *lua, const char *class)
{
    struct owner *owner = luaL_checkudata(lua, 1, class);
    void *object = owner->object;
    owner->object = NULL;
    return ebb_lua_context(lua) ? object : NULL;
}

void define_holder_class(lua_State *lua, const char *name, lua_CFunction close)
{
    define_class(
        lua, name,
        (const luaL_Reg[]){{"__gc", close}, {"__close", close}, {"close_holder", close}, {0}});
}

void close_on_return(lua_State *lua)
{
#if LUA_VERSION_NUM >= 504
    lua_toclose(lua, -1);
#endif
}

int close_holders(lua_State *lua, int results)
{
#if LUA_VERSION_NUM < 504
    luaL_checkstack(lua, 2, NULL);
    for (int index = lua_gettop(lua) - results; index > 0; index--) {
        if (lua_type(lua, index) == LUA_TUSERDATA &&
            luaL_getmetafield(lua, index, "close_holder") != LUA_TNIL) {
            lua_pushvalue(lua, index);
            lua_call(lua, 1, 0);
        }
    }
#endif
    return results;
}
