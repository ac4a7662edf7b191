/* Finding strays: layers and trainable tensors that a module holds only in a plain field, such as a
 * table. They would run, and be neither trained nor saved. A table can be filled after it was
 * assigned, so each call that needs the whole model looks again. */
#include "host.h"

enum { MOST_TABLE_DEPTH = 8 };

struct search {
    int root, owner; /* the model, and the layer whose fields these are */
    int seen;        /* a set of the tables so far, and of the root's parameters */
    bool knows_parameters;
    bool is_whole; /* the root is a model, and no part of one */
    const char *field;
};

static bool is_or_holds(lua_State *lua, int outer, int inner)
{
    bool holds = lua_rawequal(lua, outer, inner);
    luaL_checkstack(lua, LUA_MINSTACK, "the layers nest too deeply");
    int top = lua_gettop(lua);
    lua_getiuservalue(lua, outer, CHILDREN);
    for (lua_pushnil(lua); !holds && lua_next(lua, top + 1); lua_pop(lua, 1))
        holds = is_or_holds(lua, lua_gettop(lua), inner);
    lua_settop(lua, top);
    return holds;
}

/* A key for a tensor. It is a string, since not every Lua has keys of 64 bits. */
static void push_identity(lua_State *lua, ebb_tensor x)
{
    uint64_t identity = ebb_identity_of(x);
    lua_pushlstring(lua, (const char *)&identity, sizeof identity);
}

static bool is_parameter(lua_State *lua, struct search *search, ebb_tensor x)
{
    if (!search->knows_parameters) {
        ebb_tensors all =
            ebb_parameters(((struct layer *)lua_touserdata(lua, search->root))->module);
        for (int index = 0; index < all.count; index++) {
            push_identity(lua, all.items[index]);
            lua_pushboolean(lua, true);
            lua_rawset(lua, search->seen);
        }
        search->knows_parameters = true;
    }
    push_identity(lua, x);
    bool known = lua_rawget(lua, search->seen) != LUA_TNIL;
    lua_pop(lua, 1);
    return known;
}

/* Whether this is the first sight of the value at the top of the stack. */
static bool is_new(lua_State *lua, const struct search *search)
{
    const void *address = lua_topointer(lua, -1);
    bool known = lua_rawgetp(lua, search->seen, address) != LUA_TNIL;
    lua_pop(lua, 1);
    lua_pushboolean(lua, true);
    lua_rawsetp(lua, search->seen, address);
    return !known;
}

/* Notes the layer at the top of the stack, and all below it, as members of the model. */
static void note_members(lua_State *lua, const struct search *search)
{
    luaL_checkstack(lua, LUA_MINSTACK, "the layers nest too deeply");
    lua_pushvalue(lua, -1);
    lua_pushboolean(lua, true);
    lua_rawset(lua, search->seen);
    lua_getiuservalue(lua, -1, CHILDREN);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        note_members(lua, search);
    lua_pop(lua, 1);
}

static bool is_member(lua_State *lua, const struct search *search)
{
    lua_pushvalue(lua, -1);
    bool known = lua_rawget(lua, search->seen) != LUA_TNIL;
    lua_pop(lua, 1);
    return known;
}

/* Looks at the value at the top of the stack. In a part of a model, a layer that another holds
 * may be the model's. */
static void search_value(lua_State *lua, struct search *search, int depth)
{
    int value = lua_gettop(lua), type = lua_type(lua, value);
    if (type != LUA_TTABLE && type != LUA_TUSERDATA)
        return;
    luaL_checkstack(lua, LUA_MINSTACK, "the tables nest too deeply");
    const struct layer *layer = luaL_testudata(lua, value, LAYER_CLASS);
    const struct box *box = luaL_testudata(lua, value, TENSOR_CLASS);
    if (layer && !(search->is_whole ? is_member(lua, search)
                                    : layer->has_parent || is_or_holds(lua, value, search->owner)))
        luaL_error(lua,
                   "the field '%s' has a layer in a plain table, where it would be neither trained "
                   "nor saved: put it in an nn.ModuleList or an nn.Module, or else keep it in a "
                   "local variable",
                   search->field);
    if (box && ebb_is_valid(box->handle) && ebb_is_leaf(box->handle) &&
        ebb_requires_grad(box->handle) && !is_parameter(lua, search, box->handle))
        luaL_error(lua,
                   "the field '%s' has a tensor that needs a gradient, and that would be neither "
                   "trained nor saved: add it with register_parameter, or else keep it in a local "
                   "variable",
                   search->field);
    if (type == LUA_TTABLE && depth < MOST_TABLE_DEPTH && is_new(lua, search))
        for (lua_pushnil(lua); lua_next(lua, value); lua_pop(lua, 1))
            search_value(lua, search, depth + 1);
}

void check_field(lua_State *lua, int layer, const char *name, int value)
{
    if (!lua_istable(lua, value))
        return;
    lua_newtable(lua);
    struct search search = {layer, layer, lua_gettop(lua), .field = name};
    lua_pushvalue(lua, value);
    search_value(lua, &search, 0);
    lua_pop(lua, 2);
}

/* Looks at the layer at the top of the stack, and at all below it. */
static void search_layer(lua_State *lua, struct search *search)
{
    int layer = lua_gettop(lua);
    luaL_checkstack(lua, LUA_MINSTACK, "the layers nest too deeply");
    if (!is_new(lua, search))
        return;
    search->owner = layer;
    lua_getiuservalue(lua, layer, FIELDS);
    for (lua_pushnil(lua); lua_next(lua, layer + 1); lua_pop(lua, 1)) {
        search->field = lua_tostring(lua, -2);
        search_value(lua, search, 0);
    }
    lua_getiuservalue(lua, layer, CHILDREN);
    for (lua_pushnil(lua); lua_next(lua, layer + 2); lua_pop(lua, 1))
        search_layer(lua, search);
    lua_settop(lua, layer);
}

ebb_module *check_model(lua_State *lua, int index)
{
    ebb_module *model = check_module(lua, index);
    struct search search = {lua_absindex(lua, index), .seen = lua_gettop(lua) + 1};
    lua_newtable(lua);
    lua_pushvalue(lua, search.root);
    search.is_whole = !((const struct layer *)lua_touserdata(lua, -1))->has_parent;
    if (search.is_whole)
        note_members(lua, &search);
    search_layer(lua, &search);
    lua_pop(lua, 2);
    return model;
}
