/* The module's table, and the context's settings. */
#include "host.h"

static int manual_seed(lua_State *lua)
{
    ebb_manual_seed(begin(lua), (uint64_t)read_integer(lua, 1, "the seed"));
    return 0;
}

static int set_num_threads(lua_State *lua)
{
    int64_t count = read_integer(lua, 1, "the count");
    luaL_argcheck(lua, count == (int)count, 1, "it is out of range");
    ebb_set_threads(begin(lua), (int)count);
    check(lua);
    return 0;
}

static int get_num_threads(lua_State *lua)
{
    lua_pushinteger(lua, ebb_get_threads(begin(lua)));
    return 1;
}

static void set_count(lua_State *lua, const char *name, size_t count)
{
    lua_pushinteger(lua, (lua_Integer)count);
    lua_setfield(lua, -2, name);
}

static int stats(lua_State *lua)
{
    ebb_memory_stats counts = ebb_get_memory_stats(ebb_lua_context(lua));
    lua_createtable(lua, 0, 3);
    set_count(lua, "live_bytes", counts.live_bytes);
    set_count(lua, "peak_bytes", counts.peak_bytes);
    set_count(lua, "live_nodes", counts.live_nodes);
    return 1;
}

static int reset_peak(lua_State *lua)
{
    ebb_reset_peak(ebb_lua_context(lua));
    return 0;
}

static int trim(lua_State *lua)
{
    ebb_trim(begin(lua));
    return 0;
}

/* Returns the mode that was in use, and sets another if it is given one. */
static int mode(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *previous = ebb_memory_mode_name(ebb_get_memory_mode(context));
    const char *name = luaL_optstring(lua, 1, previous);
    ebb_memory_mode chosen = 0;
    while (ebb_memory_mode_name(chosen) && strcmp(ebb_memory_mode_name(chosen), name) != 0)
        chosen++;
    luaL_argcheck(lua, ebb_memory_mode_name(chosen), 1, "it is not a memory mode");
    ebb_set_memory_mode(context, chosen);
    lua_pushstring(lua, previous);
    return 1;
}

int luaopen_ebbgrad(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"manual_seed", manual_seed},
        {"set_num_threads", set_num_threads},
        {"get_num_threads", get_num_threads},
        {0},
    };
    static const luaL_Reg memory[] = {
        {"stats", stats}, {"reset_peak", reset_peak}, {"trim", trim}, {"mode", mode}, {0}};
    open_host(lua);
    luaL_newlib(lua, functions);
    luaL_newlib(lua, memory);
    lua_setfield(lua, -2, "memory");
    lua_pushstring(lua, ebb_version());
    lua_setfield(lua, -2, "version");
    open_tensors(lua);
    open_tables(lua);
    open_ops(lua);
    open_autograd(lua);
    open_callbacks(lua);
    open_custom_ops(lua);
    open_layers(lua);
    open_files(lua);
    open_training(lua);
    return 1;
}
