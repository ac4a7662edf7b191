/* ebb.distributed: distributed data parallel (DDP). Ranks count from 0, as MPI's do. */
#include "host.h"
#include "transport.h"

#define WORLD_CLASS "ebbgrad.World"
#define PARALLEL_CLASS "ebbgrad.Parallel"

ebb_world *check_world(lua_State *lua, int index)
{
    return owner_at(lua, index, WORLD_CLASS)->object;
}

static int join(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 0);
    struct owner *owner = push_owner(lua, WORLD_CLASS);
    /* Leaving waits for the others, so it must not come whenever the collector likes. */
    lua_pushvalue(lua, -1);
    keep_forever(lua);
    owner->object = join_mpi_world(context, MPI_LIBRARY);
    check(lua);
    return 1;
}

/* With an error value, which is how a to-be-closed variable passes one, it tells the others that.
 */
static int world_leave(lua_State *lua)
{
    const char *cause = lua_isnoneornil(lua, 2) ? NULL : luaL_tolstring(lua, 2, NULL);
    ebb_world *world = disown(lua, WORLD_CLASS);
    if (!world)
        return 0;
    if (cause)
        ebb_fail(ebb_lua_context(lua), EBB_ERROR_CALLBACK, "lua", NULL, "%s", cause);
    ebb_world_leave(world);
    if (cause)
        ebb_clear_error(ebb_lua_context(lua));
    return return_nothing(lua);
}

static int world_rank(lua_State *lua)
{
    lua_pushinteger(lua, ebb_world_rank(check_world(lua, 1)));
    return 1;
}

static int world_size(lua_State *lua)
{
    lua_pushinteger(lua, ebb_world_size(check_world(lua, 1)));
    return 1;
}

static int world_barrier(lua_State *lua)
{
    ebb_world_barrier(check_world(lua, 1));
    return return_nothing(lua);
}

static int world_sum(lua_State *lua)
{
    ebb_world *world = check_world(lua, 1);
    ebb_world_sum(world, check_box(lua, 2)->handle);
    return return_nothing(lua);
}

static int world_broadcast(lua_State *lua)
{
    ebb_world *world = check_world(lua, 1);
    lua_Integer root = luaL_optinteger(lua, 3, 0);
    luaL_argcheck(lua, root == (int)root, 3, "it is out of range");
    ebb_world_broadcast(world, check_box(lua, 2)->handle, (int)root);
    return return_nothing(lua);
}

static int world_parallel(lua_State *lua)
{
    ebb_world *world = check_world(lua, 1);
    ebb_module *model = check_model(lua, 2);
    int64_t bytes = 0;
    READ_OPTIONS(3, {"bucket_bytes", OPTION_INTEGER, &bytes});
    luaL_argcheck(lua, bytes >= 0, 3, "bucket_bytes is negative");
    struct owner *owner = push_owner(lua, PARALLEL_CLASS);
    owner->object = ebb_parallel_create(world, model, (ebb_parallel_options){(size_t)bytes});
    check(lua);
    return 1;
}

static int parallel_backward(lua_State *lua)
{
    ebb_parallel *parallel = owner_at(lua, 1, PARALLEL_CLASS)->object;
    expect_at_most(lua, 2);
    ebb_parallel_backward(parallel, pass(check_box(lua, 2)));
    return return_nothing(lua);
}

static int parallel_collect(lua_State *lua)
{
    ebb_parallel_free(disown(lua, PARALLEL_CLASS));
    return 0;
}

void open_distributed(lua_State *lua)
{
    static const luaL_Reg world_methods[] = {
        {"__gc", world_leave},        {"__close", world_leave},
        {"leave", world_leave},       {"rank", world_rank},
        {"size", world_size},         {"barrier", world_barrier},
        {"sum", world_sum},           {"broadcast", world_broadcast},
        {"parallel", world_parallel}, {0},
    };
    static const luaL_Reg parallel_methods[] = {
        {"__gc", parallel_collect}, {"backward", parallel_backward}, {0}};
    static const luaL_Reg functions[] = {{"join", join}, {0}};
    define_class(lua, WORLD_CLASS, world_methods);
    define_class(lua, PARALLEL_CLASS, parallel_methods);
    luaL_newlib(lua, functions);
    lua_setfield(lua, -2, "distributed");
}
