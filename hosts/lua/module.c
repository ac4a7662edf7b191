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

const char *const device_names[] = {[EBB_DEVICE_CPU] = "cpu", [EBB_DEVICE_META] = "meta", NULL};

/* (name, function, ...) calls the function with that default device, and returns what it does. */
static int with_device(lua_State *lua)
{
    ebb_context *context = begin(lua);
    ebb_device device = (ebb_device)luaL_checkoption(lua, 1, NULL, device_names);
    luaL_checkany(lua, 2);
    lua_remove(lua, 1);
    ebb_device previous = ebb_set_default_device(context, device);
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    ebb_set_default_device(context, previous);
    return status == LUA_OK ? lua_gettop(lua) : lua_error(lua);
}

int luaopen_ebbgrad(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"manual_seed", manual_seed},
        {"set_num_threads", set_num_threads},
        {"get_num_threads", get_num_threads},
        {"with_device", with_device},
        {0},
    };
    open_host(lua);
    luaL_newlib(lua, functions);
    open_memory(lua);
    lua_pushstring(lua, ebb_version());
    lua_setfield(lua, -2, "version");
    open_tensors(lua);
    open_tables(lua);
    open_ops(lua);
    open_autograd(lua);
    open_callbacks(lua);
    open_custom_ops(lua);
    open_layers(lua);
    open_helpers(lua);
    open_files(lua);
    open_gguf(lua);
    open_training(lua);
    open_distributed(lua);
    open_programs(lua);
    open_models(lua);
    return 1;
}
