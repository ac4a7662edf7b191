/* A Lua state's context, and turning its errors and warnings into Lua's. */
#include "host.h"

/* The host's user values. Setting one allocates nothing, and so cannot raise. */
enum { CALLBACK_THREAD = 1, RAISED_VALUE, KEPT_VALUES };

/* A name and not an address, so that an application's copy of this code and a loaded one agree. */
#define HOST_KEY "ebbgrad.host"

struct host *find_host(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    struct host *host = lua_touserdata(lua, -1);
    lua_pop(lua, 1);
    return host;
}

ebb_context *ebb_lua_context(lua_State *lua)
{
    const struct host *host = find_host(lua);
    return host ? host->context : NULL;
}

static int warn_in_lua(lua_State *lua)
{
    const char *message = lua_touserdata(lua, 1);
#if LUA_VERSION_NUM >= 504
    lua_warning(lua, message, 0);
#else
    lua_pushglobaltable(lua);
    lua_pushliteral(lua, "warn");
    if (lua_rawget(lua, -2) == LUA_TFUNCTION) {
        lua_pushstring(lua, message);
        lua_call(lua, 1, 0);
    }
#endif
    return 0;
}

void emit_warning(const char *message, void *host)
{
    lua_State *lua = ((struct host *)host)->callbacks;
    if (lua_checkstack(lua, 2) && protected_call(lua, warn_in_lua, (void *)message) != LUA_OK)
        lua_pop(lua, 1);
}

ebb_context *begin(lua_State *lua)
{
    struct host *host = find_host(lua);
    if (!host || !host->context || host->relieving) {
        luaL_error(lua,
                   "ebbgrad is not open, or a finalizer called it while it was short of memory");
        return NULL;
    }
    collect_if_due(host);
    return host->context;
}

void check(lua_State *lua)
{
    struct host *host = find_host(lua);
    const ebb_error *error = ebb_get_error(host->context);
    if (!error)
        return;
    char message[1024];
    snprintf(message, sizeof message, "%s%s", error->message,
             error->code == EBB_ERROR_INDEX
                 ? " (Lua counts from 1, and this message from 0: add 1 to its indices and classes)"
                 : "");
    ebb_status code = error->code;
    ebb_clear_error(host->context);
    bool raised = host->raised && code == EBB_ERROR_CALLBACK;
    host->raised = false;
    close_holders(lua, 0);
    if (!raised)
        luaL_error(lua, "%s", message);

    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_getiuservalue(lua, -1, RAISED_VALUE);
    lua_pushnil(lua);
    lua_setiuservalue(lua, -3, RAISED_VALUE);
    lua_error(lua);
}

void call_protected(struct host *host, lua_CFunction function, void *argument)
{
    lua_State *lua = host->callbacks;
    if (!lua_checkstack(lua, 4)) {
        ebb_fail(host->context, EBB_ERROR_MEMORY, "callback", NULL, "Lua's stack is full");
        return;
    }
    if (protected_call(lua, function, argument) == LUA_OK)
        return;
    /* The text serves an application that called backward itself. */
    ebb_fail(host->context, EBB_ERROR_CALLBACK, "callback", NULL, "%s",
             lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "it raised an error");
    host->raised = true;
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_insert(lua, -2);
    lua_setiuservalue(lua, -2, RAISED_VALUE);
    lua_pop(lua, 1);
}

void keep_forever(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_getiuservalue(lua, -1, KEPT_VALUES);
    lua_rotate(lua, -3, -1);
    luaL_ref(lua, -2);
    lua_pop(lua, 2);
}

void define_class(lua_State *lua, const char *name, const luaL_Reg *methods)
{
    luaL_newmetatable(lua, name);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -2, "__index");
    luaL_setfuncs(lua, methods, 0);
    lua_pop(lua, 1);
}

/* The host is made before every other object of ours, so lua_close finalizes it after them. */
static int close_host(lua_State *lua)
{
    struct host *host = lua_touserdata(lua, 1);
    ebb_context_free(host->context);
    host->context = NULL;
    return 0;
}

void open_host(lua_State *lua)
{
    if (find_host(lua))
        return;
    struct host *host = lua_newuserdatauv(lua, sizeof *host, KEPT_VALUES);
    *host = (struct host){.callbacks = lua_newthread(lua)};
    lua_setiuservalue(lua, -2, CALLBACK_THREAD);
    lua_newtable(lua);
    lua_setiuservalue(lua, -2, KEPT_VALUES);
    lua_createtable(lua, 0, 1);
    lua_pushcfunction(lua, close_host);
    lua_setfield(lua, -2, "__gc");
    lua_setmetatable(lua, -2);

    host->context = ebb_context_create();
    if (ebb_check(host->context))
        luaL_error(lua, "%s", ebb_error_message(host->context));
    watch_memory_pressure(host);
    ebb_set_warning_callback(host->context, emit_warning, host);
    lua_setfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
}
