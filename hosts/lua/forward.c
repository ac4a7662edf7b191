/* Calling a module from Lua, and a module that is written in Lua from a container in C. A
 * Sequential runs wholly in C, so its intermediates never wait for Lua's collector. */
#include "ebbgrad/program_export.h"
#include "host.h"

/* (x, hidden, cell) gives the output and the last states. A cell's output is its hidden state. */
static int call_recurrent(lua_State *lua, const ebb_module *module)
{
    expect_at_most(lua, 4);
    ebb_recurrent_state state = {pass_optional(lua, 3), pass_optional(lua, 4)};
    ebb_tensor output = ebb_forward_recurrent(module, pass(check_box(lua, 2)), &state);
    check(lua);
    bool is_cell = ebb_has_member(module, "weight_ih");
    if (is_cell)
        ebb_consume(output);
    else
        ebb_lua_push(lua, output);
    ebb_lua_push(lua, state.hidden);
    if (!ebb_is_none(state.cell))
        ebb_lua_push(lua, state.cell);
    return !is_cell + 1 + !ebb_is_none(state.cell);
}

static ebb_tensor one_mask(lua_State *lua, ebb_tensors given)
{
    luaL_argcheck(lua, given.count <= 1, 5, "a mask is one tensor");
    return given.count ? given.items[0] : EBB_NONE;
}

/* (query, key, value, masks), where the key defaults to the query and the value to the key. */
static int call_attention(lua_State *lua, const ebb_module *module)
{
    expect_at_most(lua, 5);
    lua_settop(lua, 5);
    ebb_tensors mask = {0}, padding = {0};
    READ_OPTIONS(5, {"allowed", OPTION_TENSORS, &mask},
                 {"key_padding_mask", OPTION_TENSORS, &padding});
    ebb_attention_masks masks = {one_mask(lua, mask), one_mask(lua, padding)};
    ebb_tensor query = check_box(lua, 2)->handle, key = pass_optional(lua, 3),
               value = pass_optional(lua, 4);
    key = ebb_is_none(key) ? query : key;
    ebb_lua_push(
        lua, ebb_forward_attention(module, query, key, ebb_is_none(value) ? key : value, masks));
    return 1;
}

/* Calls the function at index 1 with all above it, as the module's layer. An error is caught and
 * raised again, since the outer layer must be restored on its way. */
static int call_as_layer(lua_State *lua, const ebb_module *module)
{
    int *running = ebb_running_layer(find_host(lua)->context);
    const int outer = *running;
    *running = ebb_module_layer(module);
    if (*running == outer) {
        lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
        return lua_gettop(lua);
    }
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    *running = outer;
    return status == LUA_OK ? lua_gettop(lua) : lua_error(lua);
}

int layer_forward(lua_State *lua)
{
    const ebb_module *module = check_module(lua, 1);
    switch (check_layer(lua, 1)->kind) {
    case LAYER_IN_LUA:
        ebb_name_weights(module); /* as ebb_forward does, which this call goes around */
        check(lua);
        lua_getiuservalue(lua, 1, FIELDS);
        lua_getfield(lua, -1, "forward");
        lua_insert(lua, 1);
        lua_pop(lua, 1);
        return call_as_layer(lua, module);
    case LAYER_RECURRENT:
        return call_recurrent(lua, module);
    case LAYER_ATTENTION:
        return call_attention(lua, module);
    default:
        expect_at_most(lua, 2);
        ebb_lua_push(lua, ebb_forward(module, pass(check_box(lua, 2))));
        return 1;
    }
}

struct call {
    const ebb_module *module;
    ebb_tensor x, result;
};

static int run_in_lua(lua_State *lua)
{
    struct call *call = lua_touserdata(lua, 1);
    lua_pushcfunction(lua, layer_forward);
    if (!push_known_layer(lua, call->module))
        return luaL_error(lua, "this layer was freed");
    ebb_lua_push(lua, call->x);
    lua_call(lua, 2, 1);
    if (!luaL_testudata(lua, -1, TENSOR_CLASS))
        luaL_error(lua, "in a Sequential, forward must return a tensor, not %s",
                   luaL_typename(lua, -1));
    call->result = ebb_temporary(pass(check_box(lua, -1)));
    return 0;
}

ebb_tensor forward_in_lua(const ebb_module *module, ebb_tensor x)
{
    struct host *host = *(struct host *const *)ebb_module_settings(module);
    struct call call = {module, x, ebb_failed(host->context)};
    call_protected(host, run_in_lua, &call);
    ebb_consume(x);
    return call.result;
}
