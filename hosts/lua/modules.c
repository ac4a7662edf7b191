/* Modules as userdata: their members and methods, and the containers. */
#include "host.h"

#define KNOWN_LAYERS "ebbgrad.layers" /* a weak table from modules to their userdata */

struct layer *push_layer(lua_State *lua)
{
    struct layer *layer = lua_newuserdatauv(lua, sizeof *layer, CHILDREN);
    *layer = (struct layer){0};
    luaL_setmetatable(lua, LAYER_CLASS);
    for (int value = FIELDS; value <= CHILDREN; value++) {
        lua_newtable(lua);
        lua_setiuservalue(lua, -2, value);
    }
    return layer;
}

static int hold(lua_State *lua, ebb_module *kept)
{
    ((struct layer *)lua_touserdata(lua, -1))->module = kept;
    check(lua);
    lua_getfield(lua, LUA_REGISTRYINDEX, KNOWN_LAYERS);
    lua_pushvalue(lua, -2);
    lua_rawsetp(lua, -2, kept);
    lua_pop(lua, 1);
    return 1;
}

int adopt(lua_State *lua, ebb_module *module)
{
    ebb_module_free(
        ebb_module_keep(module)); /* its maker's hold becomes one that no container takes */
    return hold(lua, module);
}

bool push_known_layer(lua_State *lua, const ebb_module *module)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, KNOWN_LAYERS);
    bool known = lua_rawgetp(lua, -1, module) != LUA_TNIL;
    lua_remove(lua, -2);
    lua_pop(lua, !known);
    return known;
}

struct layer *check_layer(lua_State *lua, int index)
{
    struct layer *layer = luaL_checkudata(lua, index, LAYER_CLASS);
    if (!layer->module)
        luaL_error(lua, "this layer was freed");
    return layer;
}

ebb_module *check_module(lua_State *lua, int index)
{
    begin(lua);
    return check_layer(lua, index)->module;
}

static int layer_collect(lua_State *lua)
{
    struct layer *layer = luaL_checkudata(lua, 1, LAYER_CLASS);
    if (ebb_lua_context(lua))
        ebb_module_free(layer->module);
    layer->module = NULL;
    return 0;
}

static void anchor(lua_State *lua, int parent, const char *name, int child)
{
    child = lua_absindex(lua, child);
    ((struct layer *)lua_touserdata(lua, child))->has_parent = true;
    lua_getiuservalue(lua, parent, CHILDREN);
    lua_pushvalue(lua, child);
    lua_setfield(lua, -2, name);
    lua_pop(lua, 1);
}

void drop_replaced_children(lua_State *lua, int index)
{
    const ebb_module *module = ((struct layer *)lua_touserdata(lua, index))->module;
    luaL_checkstack(lua, LUA_MINSTACK, "the layers nest too deeply");
    lua_getiuservalue(lua, index, CHILDREN);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        const char *name = lua_tostring(lua, -2);
        const struct layer *child = lua_touserdata(lua, -1);
        if (ebb_has_child(module, name) && ebb_child(module, name) == child->module) {
            drop_replaced_children(lua, -1);
        } else {
            lua_pushnil(lua);
            lua_setfield(lua, -4, name);
        }
    }
    lua_pop(lua, 1);
}

/* The name that the key at index 2 stands for, or NULL. A number is a child's index. */
static const char *name_of_key(lua_State *lua, const ebb_module *module)
{
    if (lua_type(lua, 2) == LUA_TSTRING)
        return check_path(lua, 2);
    lua_Integer position = is_integer(lua, 2) ? lua_tointeger(lua, 2) : 0;
    return position > 0 && position <= INT32_MAX ? ebb_child_name(module, (int)position - 1) : NULL;
}

static int layer_index(lua_State *lua)
{
    lua_pushvalue(lua, 2);
    if (lua_rawget(lua, lua_upvalueindex(1)) != LUA_TNIL)
        return 1;
    const ebb_module *module = check_module(lua, 1);
    const char *name = name_of_key(lua, module);
    if (ebb_has_member(module, name)) {
        ebb_lua_push(lua, ebb_member(module, name));
    } else if (!ebb_has_child(module, name)) {
        lua_getiuservalue(lua, 1, FIELDS);
        lua_pushvalue(lua, 2);
        lua_rawget(lua, -2);
    } else if (!push_known_layer(lua, ebb_child(module, name))) {
        push_layer(lua);
        hold(lua, ebb_module_keep(ebb_child(module, name)));
        anchor(lua, 1, name, -1);
    }
    return 1;
}

static bool has_parameter(const ebb_module *module, const char *name)
{
    ebb_tensors parameters =
        ebb_has_member(module, name) ? ebb_parameters(module) : (ebb_tensors){0};
    for (int index = 0; index < parameters.count; index++)
        if (ebb_is_same(parameters.items[index], ebb_member(module, name)))
            return true;
    return false;
}

/* A layer becomes a child, and a leaf a parameter if it needs a gradient or replaces one. */
static int layer_assign(lua_State *lua)
{
    ebb_module *module = check_module(lua, 1);
    const char *name = name_of_key(lua, module);
    lua_pushvalue(lua, 2);
    if (!name || lua_rawget(lua, lua_upvalueindex(1)) != LUA_TNIL)
        return luaL_error(lua, "'%s' is a method's name, or no name: use append for a new child",
                          luaL_tolstring(lua, 2, NULL));
    const struct box *box = luaL_testudata(lua, 3, TENSOR_CLASS) ? check_box(lua, 3) : NULL;
    if (luaL_testudata(lua, 3, LAYER_CLASS)) {
        ebb_set_child(module, name, check_layer(lua, 3)->module);
        check(lua);
        anchor(lua, 1, name, 3);
    } else if (box && ebb_is_leaf(box->handle) &&
               (ebb_requires_grad(box->handle) || has_parameter(module, name))) {
        ebb_set_parameter(module, name, box->handle);
    } else if (box && ebb_has_member(module, name)) {
        ebb_set_buffer(module, name, box->handle);
    } else if (ebb_has_member(module, name) || ebb_has_child(module, name)) {
        luaL_error(lua, "'%s' is a member, and can only be replaced by one of its kind", name);
    } else {
        check_field(lua, 1, name, 3);
        lua_getiuservalue(lua, 1, FIELDS);
        lua_getfield(lua, -1, name);
        if ((box || lua_isboolean(lua, 3)) && !lua_rawequal(lua, -1, 3))
            ebb_note_host_state(ebb_lua_context(lua), name);
        lua_pop(lua, 1);
        lua_pushvalue(lua, 3);
        lua_setfield(lua, -2, name);
    }
    check(lua);
    return 0;
}

static int layer_length(lua_State *lua)
{
    lua_pushinteger(lua, ebb_child_count(check_module(lua, 1)));
    return 1;
}

static void append(lua_State *lua, int parent, int child)
{
    ebb_module *module = check_layer(lua, parent)->module;
    ebb_append(module, check_layer(lua, child)->module);
    check(lua);
    anchor(lua, parent, ebb_child_name(module, ebb_child_count(module) - 1), child);
}

static int return_self(lua_State *lua)
{
    check(lua);
    lua_settop(lua, 1);
    return 1;
}

static int layer_append(lua_State *lua)
{
    begin(lua);
    append(lua, 1, 2);
    return return_self(lua);
}

static int layer_register_parameter(lua_State *lua)
{
    ebb_module *module = check_module(lua, 1);
    const char *name = check_path(lua, 2);
    ebb_set_parameter(module, name, check_box(lua, 3)->handle);
    return return_self(lua);
}

static int layer_register_buffer(lua_State *lua)
{
    ebb_module *module = check_module(lua, 1);
    const char *name = check_path(lua, 2);
    ebb_set_buffer(module, name, check_box(lua, 3)->handle);
    return return_self(lua);
}

int push_parameters(lua_State *lua, const ebb_module *module)
{
    ebb_tensors parameters = ebb_parameters(module);
    check(lua);
    lua_createtable(lua, parameters.count, 0);
    for (int index = 0; index < parameters.count; index++) {
        ebb_lua_push(lua, parameters.items[index]);
        lua_rawseti(lua, -2, index + 1);
    }
    return 1;
}

static int layer_parameters(lua_State *lua)
{
    return push_parameters(lua, check_model(lua, 1));
}

static int push_members(lua_State *lua, ebb_dict *(*list)(const ebb_module *))
{
    const ebb_module *module = check_model(lua, 1);
    ebb_dict **dict = push_dict_holder(lua);
    push_dict(lua, *dict = list(module));
    return 1;
}

static int layer_named_parameters(lua_State *lua)
{
    return push_members(lua, ebb_named_parameters);
}

static int layer_named_buffers(lua_State *lua)
{
    return push_members(lua, ebb_named_buffers);
}

static int layer_state_dict(lua_State *lua)
{
    return push_members(lua, ebb_state_dict);
}

static int layer_train(lua_State *lua)
{
    bool training = lua_isnoneornil(lua, 2) || read_flag(lua, 2, "the mode");
    ebb_set_training(check_model(lua, 1), training);
    return return_self(lua);
}

static int layer_eval(lua_State *lua)
{
    ebb_set_training(check_model(lua, 1), false);
    return return_self(lua);
}

static int layer_is_training(lua_State *lua)
{
    lua_pushboolean(lua, ebb_is_training(check_module(lua, 1)));
    return 1;
}

static int layer_set_trainable(lua_State *lua)
{
    bool trainable = lua_isnoneornil(lua, 2) || read_flag(lua, 2, "requires_grad");
    ebb_set_trainable(check_model(lua, 1), trainable);
    return return_self(lua);
}

/* nn.Module(forward), or with no function a module that only holds things. */
static int custom_module(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 1);
    if (lua_isnoneornil(lua, 1)) {
        push_layer(lua);
        return adopt(lua, ebb_nn_module(context, NULL));
    }
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    push_layer(lua)->kind = LAYER_IN_LUA;
    lua_getiuservalue(lua, 2, FIELDS);
    lua_pushvalue(lua, 1);
    lua_setfield(lua, -2, "forward");
    lua_pop(lua, 1);
    const struct host *host = find_host(lua);
    return adopt(lua, ebb_nn_module_with(context, forward_in_lua, &host, sizeof host));
}

/* Takes its layers as arguments, or as one list. */
static int make_list(lua_State *lua, bool runs)
{
    ebb_context *context = begin(lua);
    if (lua_gettop(lua) == 1 && lua_istable(lua, 1)) {
        int length = list_length(lua, 1, "the layers");
        luaL_checkstack(lua, length + LUA_MINSTACK, "too many layers");
        for (int position = 1; position <= length; position++)
            lua_rawgeti(lua, 1, position);
        lua_remove(lua, 1);
    }
    int count = lua_gettop(lua);
    push_layer(lua);
    adopt(lua, runs ? ebb_nn_sequential(context, (ebb_modules){0}) : ebb_nn_module(context, NULL));
    for (int index = 1; index <= count; index++)
        append(lua, count + 1, index);
    return 1;
}

static int sequential(lua_State *lua)
{
    return make_list(lua, true);
}

static int module_list(lua_State *lua)
{
    return make_list(lua, false);
}

static int layer_zero_grad(lua_State *lua)
{
    ebb_tensors parameters = ebb_parameters(check_model(lua, 1));
    for (int index = 0; index < parameters.count; index++)
        ebb_set_grad(parameters.items[index], EBB_NONE);
    check(lua);
    return 0;
}

void open_modules(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"__gc", layer_collect},
        {"__call", layer_forward},
        {"__len", layer_length},
        {"forward", layer_forward},
        {"append", layer_append},
        {"register_parameter", layer_register_parameter},
        {"register_buffer", layer_register_buffer},
        {"parameters", layer_parameters},
        {"named_parameters", layer_named_parameters},
        {"named_buffers", layer_named_buffers},
        {"state_dict", layer_state_dict},
        {"zero_grad", layer_zero_grad},
        {"train", layer_train},
        {"eval", layer_eval},
        {"is_training", layer_is_training},
        {"requires_grad_", layer_set_trainable},
        {0},
    };
    define_class(lua, LAYER_CLASS, methods);
    luaL_getmetatable(lua, LAYER_CLASS);
    lua_pushvalue(lua, -1);
    luaL_setfuncs(
        lua, (const luaL_Reg[]){{"__index", layer_index}, {"__newindex", layer_assign}, {0}}, 1);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, KNOWN_LAYERS);
    lua_createtable(lua, 0, 1);
    lua_pushliteral(lua, "v");
    lua_setfield(lua, -2, "__mode");
    lua_setmetatable(lua, -2);
    lua_pop(lua, 2);
    luaL_setfuncs(lua,
                  (const luaL_Reg[]){{"Module", custom_module},
                                     {"Sequential", sequential},
                                     {"ModuleList", module_list},
                                     {0}},
                  0);
}
