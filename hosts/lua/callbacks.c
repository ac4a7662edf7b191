/* Lua functions that the runtime calls with tensors: hooks, checkpoints and gradcheck. */
#include <stdlib.h>

#include "host.h"

struct callback {
    struct host *host;
    int values; /* a reference to a table: the function, and then any arguments that are no tensors
                 */
    bool gives_tensor;
};

struct call {
    const struct callback *callback;
    ebb_tensors inputs;
    ebb_tensor result;
};

/* A checkpoint's second run must see the objects that its first did: the very ones while they live,
 * and one object wherever there was one. The callback's table is at index 2. */
static void push_input(lua_State *lua, int input, ebb_tensor x)
{
    int top = lua_gettop(lua);
    if (lua_getfield(lua, 2, "first_places") == LUA_TTABLE) {
        lua_rawgeti(lua, -1, input + 1);
        int first = (int)lua_tointeger(lua, -1);
        lua_getfield(lua, 2, "objects");
        lua_rawgeti(lua, -1, input + 1);
        const struct box *box = lua_touserdata(lua, -1);
        if (first < input)
            lua_pushvalue(lua, top - input + first + 1);
        if (first < input || (box && ebb_is_valid(box->handle) && !box->moved)) {
            lua_replace(lua, top + 1);
            lua_settop(lua, top + 1);
            return;
        }
    }
    lua_settop(lua, top);
    ebb_lua_push(lua, x);
}

static int run_in_lua(lua_State *lua)
{
    struct call *call = lua_touserdata(lua, 1);
    luaL_checkstack(lua, call->inputs.count + LUA_MINSTACK, NULL);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, call->callback->values);
    lua_rawgeti(lua, 2, 1);
    for (int input = 0; input < call->inputs.count; input++) {
        if (ebb_is_none(call->inputs.items[input]))
            lua_rawgeti(lua, 2, input + 2);
        else
            push_input(lua, input, call->inputs.items[input]);
    }
    lua_call(lua, call->inputs.count, 1);
    if (!call->callback->gives_tensor || lua_isnil(lua, -1))
        return 0;
    if (!luaL_testudata(lua, -1, TENSOR_CLASS))
        luaL_error(lua, "a hook or a checked function must return a tensor or nothing, not %s",
                   luaL_typename(lua, -1));
    call->result = ebb_temporary(pass(check_box(lua, -1)));
    return 0;
}

static ebb_tensor run_block(ebb_tensors inputs, void *callback)
{
    struct call call = {callback, inputs, EBB_NONE};
    call_protected(call.callback->host, run_in_lua, &call);
    return call.result;
}

static ebb_tensor run_hook(ebb_tensor tensor, void *callback)
{
    return run_block(EBB_TENSORS(tensor), callback);
}

static void delete_callback(void *argument)
{
    struct callback *callback = argument;
    if (lua_checkstack(callback->host->callbacks, 2))
        luaL_unref(callback->host->callbacks, LUA_REGISTRYINDEX, callback->values);
    free(callback);
}

/* Notes the tensors among `count` arguments from `index`, without holding them, in the table on
 * top.
 */
static void note_objects(lua_State *lua, int index, int count)
{
    lua_createtable(lua, count, 0);
    lua_createtable(lua, count, 0);
    lua_createtable(lua, 0, 1);
    lua_pushliteral(lua, "v");
    lua_setfield(lua, -2, "__mode");
    lua_setmetatable(lua, -2);
    for (int place = 0; place < count; place++) {
        int first = 0;
        while (first < place && !lua_rawequal(lua, index + first, index + place))
            first++;
        lua_pushinteger(lua, first);
        lua_rawseti(lua, -3, place + 1);
        lua_pushvalue(lua, index + place);
        lua_rawseti(lua, -2, place + 1);
    }
    lua_setfield(lua, -3, "objects");
    lua_setfield(lua, -2, "first_places");
}

/* Of the function at `index`, and of the `count` arguments after it. */
static struct callback *hold_callback(lua_State *lua, int index, int count, bool gives_tensor)
{
    luaL_checktype(lua, index, LUA_TFUNCTION);
    lua_createtable(lua, count + 1, 0);
    for (int place = 0; place <= count; place++) {
        if (!luaL_testudata(lua, index + place, TENSOR_CLASS)) {
            lua_pushvalue(lua, index + place);
            lua_rawseti(lua, -2, place + 1);
        }
    }
    if (count > 0)
        note_objects(lua, index + 1, count);
    int values = luaL_ref(lua, LUA_REGISTRYINDEX);
    struct callback *callback = malloc(sizeof *callback);
    if (callback) {
        *callback = (struct callback){find_host(lua), values, gives_tensor};
    } else {
        luaL_unref(lua, LUA_REGISTRYINDEX, values);
        luaL_error(lua, "out of memory");
    }
    return callback;
}

static int remove_hook(lua_State *lua)
{
    ebb_remove_hook(begin(lua), *(ebb_hook_id *)lua_touserdata(lua, lua_upvalueindex(1)));
    return 0;
}

/* Returns a function that removes the hook. */
static int add_hook(lua_State *lua, bool after_accumulation)
{
    begin(lua);
    expect_at_most(lua, 2);
    const struct box *box = check_box(lua, 1);
    struct callback *callback = hold_callback(lua, 2, 0, true);
    ebb_hook_id id = (after_accumulation ? ebb_add_accumulation_hook : ebb_add_hook)(
        box->handle, run_hook, callback, delete_callback);
    check(lua);
    *(ebb_hook_id *)lua_newuserdatauv(lua, sizeof id, 0) = id; /* a double could round it */
    lua_pushcclosure(lua, remove_hook, 1);
    return 1;
}

static int register_hook(lua_State *lua)
{
    return add_hook(lua, false);
}

static int register_accumulation_hook(lua_State *lua)
{
    return add_hook(lua, true);
}

/* ebb.checkpoint(f, ...) returns all that f does. */
static int checkpoint(lua_State *lua)
{
    ebb_context *context = begin(lua);
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    int count = lua_gettop(lua) - 1;
    ebb_tensor *inputs = lua_newuserdatauv(lua, ((size_t)count + 1) * sizeof *inputs, 0);
    for (int input = 0; input < count; input++)
        inputs[input] = luaL_testudata(lua, input + 2, TENSOR_CLASS)
                            ? check_box(lua, input + 2)->handle
                            : EBB_NONE;
    ebb_checkpoint_begin(context, run_block, (ebb_tensors){inputs, count},
                         hold_callback(lua, 1, count, false), delete_callback);
    check(lua);
    lua_pop(lua, 1);
    int status = lua_pcall(lua, count, LUA_MULTRET, 0);
    ebb_checkpoint_end(context);
    check(lua);
    return status == LUA_OK ? lua_gettop(lua) : lua_error(lua);
}

static int is_recomputing(lua_State *lua)
{
    lua_pushboolean(lua, ebb_is_recomputing(begin(lua)));
    return 1;
}

/* Raises unless the gradients are right. */
static int gradcheck(lua_State *lua)
{
    begin(lua);
    luaL_checkany(lua, 2);
    ebb_gradcheck_options options = {0, EBB_GIVEN_REAL(1e-5), EBB_GIVEN_REAL(1e-3)};
    int64_t order = 1;
    read_options(lua, 3,
                 (const struct option[]){
                     {"eps", OPTION_REAL, &options.step},
                     {"atol", OPTION_REAL, &options.absolute_tolerance.value},
                     {"rtol", OPTION_REAL, &options.relative_tolerance.value},
                     {"order", OPTION_INTEGER, &order},
                     {0},
                 });
    ebb_tensors inputs = check_tensor_list(lua, 2);
    luaL_argcheck(lua, inputs.count > 0, 2, "the list is empty");
    luaL_argcheck(lua, order >= 1 && order <= INT32_MAX, 3, "the order must be positive");
    options.order = (int)order;
    struct callback *callback = hold_callback(lua, 1, 0, true);
    ebb_gradcheck(run_block, inputs, callback, options);
    delete_callback(callback);
    check(lua);
    lua_pushboolean(lua, true);
    return 1;
}

void open_callbacks(lua_State *lua)
{
    add_tensor_methods(
        lua, (const luaL_Reg[]){{"register_hook", register_hook},
                                {"register_accumulation_hook", register_accumulation_hook},
                                {0}});
    luaL_setfuncs(lua,
                  (const luaL_Reg[]){{"checkpoint", checkpoint},
                                     {"is_recomputing", is_recomputing},
                                     {"gradcheck", gradcheck},
                                     {0}},
                  0);
}
