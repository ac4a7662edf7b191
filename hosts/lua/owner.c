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
