/* Gradients and grad mode. */
#include "host.h"

static int parameter(lua_State *lua)
{
    begin(lua);
    ebb_lua_push(lua, ebb_move(ebb_parameter(pass(check_box(lua, 1)))));
    return 1;
}

static int tensor_requires_grad(lua_State *lua)
{
    expect_at_most(lua, 1);
    lua_pushboolean(lua, ebb_requires_grad(check_box(lua, 1)->handle));
    return 1;
}

static int tensor_is_leaf(lua_State *lua)
{
    expect_at_most(lua, 1);
    lua_pushboolean(lua, ebb_is_leaf(check_box(lua, 1)->handle));
    return 1;
}

static int tensor_set_requires_grad(lua_State *lua)
{
    begin(lua);
    bool required = lua_isnoneornil(lua, 2) || read_flag(lua, 2, "requires_grad");
    ebb_set_requires_grad(check_box(lua, 1)->handle, required);
    check(lua);
    lua_settop(lua, 1);
    return 1;
}

static int tensor_grad(lua_State *lua)
{
    begin(lua);
    ebb_lua_push(lua, ebb_grad(check_box(lua, 1)->handle));
    return 1;
}

static struct box *optional_box(lua_State *lua, int index)
{
    return lua_isnoneornil(lua, index) ? NULL : check_box(lua, index);
}

static int tensor_set_grad(lua_State *lua)
{
    begin(lua);
    struct box *x = check_box(lua, 1), *gradient = optional_box(lua, 2);
    ebb_set_grad(x->handle, gradient ? pass(gradient) : EBB_NONE);
    check(lua);
    return 0;
}

static int tensor_retain_grad(lua_State *lua)
{
    begin(lua);
    ebb_retain_grad(check_box(lua, 1)->handle);
    check(lua);
    lua_settop(lua, 1);
    return 1;
}

static ebb_backward_options read_backward_options(lua_State *lua, int index)
{
    ebb_backward_options options = {0};
    read_options(lua, index,
                 (const struct option[]){
                     {"retain_graph", OPTION_FLAG, &options.retain_graph},
                     {"create_graph", OPTION_FLAG, &options.create_graph},
                     {"allow_unused", OPTION_FLAG, &options.allow_unused},
                     {"gradients", OPTION_TENSORS, &options.gradients},
                     {"inputs", OPTION_TENSORS, &options.inputs},
                     {0},
                 });
    return options;
}

static int tensor_backward(lua_State *lua)
{
    begin(lua);
    bool has_gradient = !lua_istable(lua, 2);
    struct box *root = check_box(lua, 1), *gradient = has_gradient ? optional_box(lua, 2) : NULL;
    ebb_backward_options options = read_backward_options(lua, 2 + has_gradient);
    if (gradient)
        options.gradient = pass(gradient);
    ebb_backward_with(pass(root), options);
    check(lua);
    return 0;
}

/* From a tensor or a list. */
static int backward(lua_State *lua)
{
    begin(lua);
    luaL_checkany(lua, 1);
    ebb_backward_options options = read_backward_options(lua, 2);
    ebb_tensors roots = check_tensor_list(lua, 1);
    luaL_argcheck(lua, roots.count > 0, 1, "the list is empty");
    ebb_backward_all(roots, options);
    check(lua);
    return 0;
}

/* Returns one gradient per input. */
static int grad(lua_State *lua)
{
    begin(lua);
    luaL_checkany(lua, 2);
    ebb_backward_options options = read_backward_options(lua, 3);
    ebb_tensors roots = check_tensor_list(lua, 1), inputs = check_tensor_list(lua, 2);
    luaL_argcheck(lua, roots.count > 0, 1, "the list is empty");
    luaL_checkstack(lua, inputs.count + LUA_MINSTACK, "too many inputs");
    ebb_tensor *results = lua_newuserdatauv(lua, ((size_t)inputs.count + 1) * sizeof *results, 0);
    ebb_differentiate_all(roots, inputs, results, options);
    check(lua);
    for (int index = 0; index < inputs.count; index++)
        ebb_lua_push(lua, results[index]);
    return inputs.count;
}

static int with_grad_mode(lua_State *lua, bool enabled)
{
    ebb_context *context = begin(lua);
    luaL_checkany(lua, 1);
    bool previous = ebb_set_grad_enabled(context, enabled);
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    ebb_set_grad_enabled(context, previous);
    return status == LUA_OK ? lua_gettop(lua) : lua_error(lua);
}

static int no_grad(lua_State *lua)
{
    return with_grad_mode(lua, false);
}

static int enable_grad(lua_State *lua)
{
    return with_grad_mode(lua, true);
}

static int is_grad_enabled(lua_State *lua)
{
    lua_pushboolean(lua, ebb_is_grad_enabled(begin(lua)));
    return 1;
}

static int detect_anomaly(lua_State *lua)
{
    lua_pushboolean(lua, ebb_set_anomaly_detection(begin(lua), read_flag(lua, 1, "the mode")));
    return 1;
}

void open_autograd(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"requires_grad", tensor_requires_grad},
        {"requires_grad_", tensor_set_requires_grad},
        {"is_leaf", tensor_is_leaf},
        {"grad", tensor_grad},
        {"set_grad", tensor_set_grad},
        {"backward", tensor_backward},
        {"retain_grad", tensor_retain_grad},
        {0},
    };
    static const luaL_Reg functions[] = {
        {"parameter", parameter},
        {"backward", backward},
        {"grad", grad},
        {"detect_anomaly", detect_anomaly},
        {"no_grad", no_grad},
        {"enable_grad", enable_grad},
        {"is_grad_enabled", is_grad_enabled},
        {0},
    };
    add_tensor_methods(lua, methods);
    luaL_setfuncs(lua, functions, 0);
}
