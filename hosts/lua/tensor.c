/* Tensors as userdata: their lifetime, queries and indexing. */
#include "host.h"

struct box *check_box(lua_State *lua, int index)
{
    struct box *box = luaL_checkudata(lua, index, TENSOR_CLASS);
    if (!ebb_lua_context(lua) || !ebb_is_valid(box->handle))
        luaL_error(lua, "this tensor was freed, closed or moved");
    return box;
}

ebb_tensor pass(struct box *box)
{
    return box->moved ? ebb_move(box->handle) : box->handle;
}

static struct box *push_box(lua_State *lua)
{
    struct box *box = lua_newuserdatauv(lua, sizeof *box, 0);
    *box = (struct box){EBB_NONE};
    luaL_setmetatable(lua, TENSOR_CLASS);
    return box;
}

ebb_tensor pass_optional(lua_State *lua, int index)
{
    return lua_isnoneornil(lua, index) ? EBB_NONE : check_box(lua, index)->handle;
}

void push_kept(lua_State *lua, ebb_tensor kept)
{
    push_box(lua)->handle = kept;
}

void ebb_lua_push(lua_State *lua, ebb_tensor x)
{
    ebb_context *context = ebb_lua_context(lua);
    if (!context || (ebb_is_valid(x) && ebb_context_of(x) != context)) {
        ebb_consume(x);
        luaL_error(lua, "a tensor for Lua must be made in ebb_lua_context");
    }
    x = ebb_keep(x);
    if (ebb_check(context))
        ebb_free(x);
    check(lua);
    if (ebb_is_none(x))
        lua_pushnil(lua);
    else if (ebb_is_valid(x))
        push_kept(lua, x);
    else
        luaL_error(lua, "the tensor is the result of a call that failed");
}

ebb_tensor ebb_lua_to_tensor(lua_State *lua, int index)
{
    const struct box *box = luaL_testudata(lua, index, TENSOR_CLASS);
    return box && ebb_lua_context(lua) && ebb_is_valid(box->handle) ? ebb_temporary(box->handle)
                                                                    : EBB_NONE;
}

ebb_tensors check_tensor_list(lua_State *lua, int index)
{
    index = lua_absindex(lua, index);
    bool single = luaL_testudata(lua, index, TENSOR_CLASS);
    int count = single ? 1 : list_length(lua, index, "the tensors");
    ebb_tensor *handles = lua_newuserdatauv(lua, (size_t)count * sizeof *handles, 0);
    for (int place = 0; place < count; place++) {
        if (single)
            lua_pushvalue(lua, index);
        else
            lua_rawgeti(lua, index, place + 1);
        handles[place] = check_box(lua, -1)->handle;
        lua_pop(lua, 1);
    }
    return (ebb_tensors){handles, count};
}

static int tensor_free(lua_State *lua)
{
    struct box *box = luaL_checkudata(lua, 1, TENSOR_CLASS);
    ebb_tensor handle = box->handle;
    box->handle = EBB_NONE;
    if (ebb_lua_context(lua))
        ebb_free(handle);
    return 0;
}

static int tensor_move(lua_State *lua)
{
    struct box *source = check_box(lua, 1), *box = push_box(lua);
    *box = (struct box){source->handle, .moved = true};
    source->handle = EBB_NONE;
    return 1;
}

static ebb_tensor self(lua_State *lua)
{
    return check_box(lua, 1)->handle;
}

/* In a capture, a dynamic size is an int64 tensor of rank 0. */
static void push_one_size(lua_State *lua, int dim)
{
    ebb_size_range range = ebb_range_of_size(self(lua), dim);
    if (range.least == range.most) {
        lua_pushinteger(lua, range.least);
        return;
    }
    /* Lua's == takes a tensor and a number for unequal, unseen. Asking for the symbol makes the
     * capture check its program against the function. */
    ebb_symbolic_size(self(lua), dim);
    ebb_lua_push(lua, ebb_size_tensor(self(lua), dim));
}

static int tensor_shape(lua_State *lua)
{
    int rank = ebb_rank(self(lua));
    lua_createtable(lua, rank, 0);
    for (int dim = 0; dim < rank; dim++) {
        push_one_size(lua, dim);
        lua_rawseti(lua, -2, dim + 1);
    }
    return 1;
}

static int push_size(lua_State *lua, int64_t given)
{
    ebb_shape shape = ebb_layout_of(self(lua)).shape;
    int64_t dim = from_one(lua, given, "dim");
    if (dim < -shape.rank || dim >= shape.rank)
        luaL_error(lua, "shape %s has no dimension %s", ebb_format_shape(&shape).text,
                   format_integer(given).text);
    push_one_size(lua, (int)dim);
    return 1;
}

static int tensor_size(lua_State *lua)
{
    return lua_isnoneornil(lua, 2) ? tensor_shape(lua)
                                   : push_size(lua, read_integer(lua, 2, "dim"));
}

static int tensor_length(lua_State *lua)
{
    return push_size(lua, 1);
}

static int tensor_dim(lua_State *lua)
{
    lua_pushinteger(lua, ebb_rank(self(lua)));
    return 1;
}

static int tensor_numel(lua_State *lua)
{
    lua_pushinteger(lua, 1);
    for (int dim = 0; dim < ebb_rank(self(lua)); dim++) {
        push_one_size(lua, dim);
        lua_arith(lua, LUA_OPMUL);
    }
    return 1;
}

static int tensor_dtype(lua_State *lua)
{
    lua_pushstring(lua, ebb_dtype_name(ebb_dtype_of(self(lua))));
    return 1;
}

static int tensor_device(lua_State *lua)
{
    lua_pushstring(lua, device_names[ebb_device_of(self(lua))]);
    return 1;
}

static int tensor_is_file_backed(lua_State *lua)
{
    lua_pushboolean(lua, ebb_is_file_backed(self(lua)));
    return 1;
}

static int tensor_text(lua_State *lua)
{
    const struct box *box = luaL_checkudata(lua, 1, TENSOR_CLASS);
    if (!ebb_lua_context(lua) || !ebb_is_valid(box->handle)) {
        lua_pushliteral(lua, "<freed tensor>");
        return 1;
    }
    luaL_Buffer buffer;
    size_t length = ebb_format(box->handle, NULL, 0);
    ebb_format(box->handle, luaL_buffinitsize(lua, &buffer, length + 1), length + 1);
    luaL_pushresultsize(&buffer, length);
    return 1;
}

/* With a tensor and a place on the stack, leaves the row first and nothing after. */
static void select_row(lua_State *lua)
{
    lua_pushinteger(lua, 1);
    lua_insert(lua, 2);
    call_op(lua, ebb_find_op("select"), false);
    lua_insert(lua, 1);
    lua_settop(lua, 1);
}

/* A tensor as the key stands for a list of that one. */
static void list_indices(lua_State *lua)
{
    if (lua_istable(lua, 2))
        return;
    lua_createtable(lua, 1, 0);
    lua_pushvalue(lua, 2);
    lua_rawseti(lua, -2, 1);
    lua_replace(lua, 2);
}

static int tensor_index(lua_State *lua)
{
    if (lua_type(lua, 2) == LUA_TSTRING) {
        luaL_getmetafield(lua, 1, lua_tostring(lua, 2));
        return lua_gettop(lua) - 2;
    }
    if (lua_type(lua, 2) != LUA_TNUMBER) {
        list_indices(lua);
        return call_op(lua, ebb_find_op("index"), false);
    }
    select_row(lua);
    return 1;
}

static int tensor_assign(lua_State *lua)
{
    if (lua_istable(lua, 2) || luaL_testudata(lua, 2, TENSOR_CLASS)) {
        list_indices(lua);
        lua_rotate(lua, 2, 1);
        call_op(lua, ebb_find_op("index_put"), true);
        return 0;
    }
    lua_pushcfunction(lua, tensor_index);
    lua_pushvalue(lua, 1);
    lua_pushinteger(lua, read_integer(lua, 2, "an index"));
    lua_call(lua, 2, 1);
    lua_replace(lua, 1);
    lua_remove(lua, 2);
    call_op(lua, ebb_find_op("copy"), true);
    return tensor_free(lua);
}

void add_tensor_methods(lua_State *lua, const luaL_Reg *methods)
{
    luaL_getmetatable(lua, TENSOR_CLASS);
    luaL_setfuncs(lua, methods, 0);
    lua_pop(lua, 1);
}

static int is_tensor(lua_State *lua)
{
    lua_pushboolean(lua, luaL_testudata(lua, 1, TENSOR_CLASS) != NULL);
    return 1;
}

void open_tensors(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"free", tensor_free},         {"__gc", tensor_free},
        {"__close", tensor_free},      {"move", tensor_move},
        {"shape", tensor_shape},       {"size", tensor_size},
        {"__len", tensor_length},      {"dim", tensor_dim},
        {"numel", tensor_numel},       {"dtype", tensor_dtype},
        {"device", tensor_device},     {"is_file_backed", tensor_is_file_backed},
        {"__tostring", tensor_text},   {"__index", tensor_index},
        {"__newindex", tensor_assign}, {0},
    };
    static const luaL_Reg functions[] = {
        {"free", tensor_free}, {"move", tensor_move}, {"is_tensor", is_tensor}, {0}};
    define_class(lua, TENSOR_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
