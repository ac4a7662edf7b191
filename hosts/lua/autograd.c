/* Gradients, grad mode and hooks. */
#include <stdlib.h>

#include "host.h"

static int parameter(lua_State *lua)
{
    begin(lua);
    ebb_lua_push(lua, ebb_move(ebb_parameter(pass(check_box(lua, 1)))));
    return 1;
}

static int tensor_requires_grad(lua_State *lua)
{
    lua_pushboolean(lua, ebb_requires_grad(check_box(lua, 1)->handle));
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

static int tensor_backward(lua_State *lua)
{
    begin(lua);
    ebb_backward_options options = {0};
    bool has_gradient = !lua_istable(lua, 2);
    read_options(
        lua, 2 + has_gradient,
        (const struct option[]){{"retain_graph", OPTION_FLAG, &options.retain_graph}, {0}});
    struct box *root = check_box(lua, 1), *gradient = has_gradient ? optional_box(lua, 2) : NULL;
    if (gradient)
        options.gradient = pass(gradient);
    ebb_backward_with(pass(root), options);
    check(lua);
    return 0;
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

struct hook {
    struct host *host;
    int function; /* a reference in the registry */
};

struct hook_call {
    const struct hook *hook;
    ebb_tensor gradient, result;
};

static int run_hook_in_lua(lua_State *lua)
{
    struct hook_call *call = lua_touserdata(lua, 1);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, call->hook->function);
    ebb_lua_push(lua, call->gradient);
    lua_call(lua, 1, 1);
    if (!lua_isnil(lua, -1) && !luaL_testudata(lua, -1, TENSOR_CLASS))
        luaL_error(lua, "a hook must return a tensor or nothing, not %s", luaL_typename(lua, -1));
    struct box *result = optional_box(lua, -1);
    call->result = result ? ebb_temporary(pass(result)) : EBB_NONE;
    return 0;
}

static ebb_tensor run_hook(ebb_tensor gradient, void *hook)
{
    struct hook_call call = {hook, gradient, EBB_NONE};
    call_protected(call.hook->host, run_hook_in_lua, &call);
    return call.result;
}

static void delete_hook(void *argument)
{
    struct hook *hook = argument;
    if (lua_checkstack(hook->host->callbacks, 2))
        luaL_unref(hook->host->callbacks, LUA_REGISTRYINDEX, hook->function);
    free(hook);
}

static int remove_hook(lua_State *lua)
{
    ebb_remove_hook(begin(lua), (ebb_hook_id)lua_tointeger(lua, lua_upvalueindex(1)));
    return 0;
}

/* Returns a function that removes the hook. */
static int tensor_register_hook(lua_State *lua)
{
    begin(lua);
    const struct box *box = check_box(lua, 1);
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_settop(lua, 2);
    int function = luaL_ref(lua, LUA_REGISTRYINDEX);
    struct hook *hook = malloc(sizeof *hook);
    if (!hook) {
        luaL_unref(lua, LUA_REGISTRYINDEX, function);
        return luaL_error(lua, "register_hook: out of memory");
    }
    *hook = (struct hook){find_host(lua), function};
    ebb_hook_id id = ebb_add_hook(box->handle, run_hook, hook, delete_hook);
    check(lua);
    lua_pushinteger(lua, (lua_Integer)id);
    lua_pushcclosure(lua, remove_hook, 1);
    return 1;
}

void open_autograd(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"requires_grad", tensor_requires_grad},
        {"requires_grad_", tensor_set_requires_grad},
        {"grad", tensor_grad},
        {"set_grad", tensor_set_grad},
        {"backward", tensor_backward},
        {"register_hook", tensor_register_hook},
        {0},
    };
    static const luaL_Reg functions[] = {
        {"parameter", parameter},
        {"no_grad", no_grad},
        {"enable_grad", enable_grad},
        {"is_grad_enabled", is_grad_enabled},
        {0},
    };
    add_tensor_methods(lua, methods);
    luaL_setfuncs(lua, functions, 0);
}
