/* Between tensors and Lua's numbers and nested tables. Elements pass through a userdata, which an
 * error cannot leak. */
#include "host.h"

union element {
    double real;
    int64_t integer;
};

/* The elements of the table on top of the stack. They are kept in both forms, until the last one
 * has shown which dtype they call for. */
struct reader {
    ebb_shape shape;
    double *reals;
    int64_t *integers;
    size_t count;
    bool has_real, has_integer;
};

static ebb_shape measure(lua_State *lua)
{
    ebb_shape shape = {0};
    int top = lua_gettop(lua);
    for (lua_pushvalue(lua, top); lua_istable(lua, -1); lua_rawgeti(lua, -1, 1)) {
        if (shape.rank == EBB_MAX_RANK)
            luaL_error(lua, "tensor: the tables are nested more than %d deep", EBB_MAX_RANK);
        shape.sizes[shape.rank++] = (int64_t)lua_rawlen(lua, -1);
    }
    lua_settop(lua, top);
    return shape;
}

static void read_element(lua_State *lua, struct reader *reader)
{
    bool flag = lua_isboolean(lua, -1), whole = flag || is_integer(lua, -1);
    reader->reals[reader->count] =
        flag ? lua_toboolean(lua, -1) : read_real(lua, -1, "tensor: an element");
    reader->integers[reader->count++] = flag    ? lua_toboolean(lua, -1)
                                        : whole ? lua_tointeger(lua, -1)
                                                : 0;
    reader->has_real |= !whole;
    reader->has_integer |= !flag;
}

static void read_level(lua_State *lua, struct reader *reader, int dim)
{
    if (dim == reader->shape.rank) {
        read_element(lua, reader);
        return;
    }
    int64_t size = reader->shape.sizes[dim];
    if (!lua_istable(lua, -1) || list_length(lua, -1, "tensor: the data") != size)
        luaL_error(lua, "tensor: the tables at depth %d are not all of length %s", dim + 1,
                   format_integer(size).text);
    for (int64_t place = 1; place <= size; place++) {
        lua_rawgeti(lua, -1, place);
        read_level(lua, reader, dim + 1);
        lua_pop(lua, 1);
    }
}

static int make_tensor(lua_State *lua)
{
    ebb_context *context = begin(lua);
    ebb_dtype dtype = (ebb_dtype)-1;
    bool requires_grad = false;
    read_options(lua, 2,
                 (const struct option[]){{"dtype", OPTION_DTYPE, &dtype},
                                         {"requires_grad", OPTION_FLAG, &requires_grad},
                                         {0}});
    lua_settop(lua, 1);
    luaL_checkstack(lua, 2 * EBB_MAX_RANK, NULL);
    struct reader reader = {.shape = measure(lua)};
    double count = 1;
    for (int dim = 0; dim < reader.shape.rank; dim++)
        count *= (double)reader.shape.sizes[dim];
    if (count > 0x1p40)
        luaL_error(lua, "tensor: shape %s is too large", ebb_format_shape(&reader.shape).text);
    reader.reals = lua_newuserdatauv(lua, 2 * (size_t)count * sizeof(union element), 0);
    reader.integers = (int64_t *)reader.reals + (size_t)count;
    lua_pushvalue(lua, 1);
    read_level(lua, &reader, 0);

    /* Lua writes 1 where it means 1.0 so often that numbers are float32 unless told otherwise. */
    if (!ebb_dtype_name(dtype))
        dtype = reader.has_integer || reader.count == 0 ? EBB_FLOAT32 : EBB_BOOL;
    ebb_tensor x = reader.has_real
                       ? ebb_from_data(context, reader.reals, reader.shape, EBB_FLOAT64)
                       : ebb_from_data(context, reader.integers, reader.shape, EBB_INT64);
    x = ebb_cast(x, dtype);
    ebb_lua_push(lua, requires_grad ? ebb_move(ebb_parameter(x)) : x);
    return 1;
}

static void push_element(lua_State *lua, ebb_dtype dtype, union element element)
{
    if (ebb_dtype_is_floating(dtype))
        lua_pushnumber(lua, element.real);
    else if (dtype == EBB_BOOL)
        lua_pushboolean(lua, element.integer != 0);
    else
        push_exact_integer(lua, element.integer);
}

static const union element *push_level(lua_State *lua, const ebb_array *layout, int dim,
                                       const union element *next)
{
    if (dim == layout->shape.rank) {
        push_element(lua, layout->dtype, *next);
        return next + 1;
    }
    lua_newtable(lua);
    for (int64_t place = 1; place <= layout->shape.sizes[dim]; place++) {
        next = push_level(lua, layout, dim + 1, next);
        lua_rawseti(lua, -2, place);
    }
    return next;
}

static int tensor_to_table(lua_State *lua)
{
    begin(lua);
    ebb_tensor x = check_box(lua, 1)->handle;
    ebb_array layout = ebb_layout_of(x);
    size_t bytes = (size_t)ebb_element_count(x) * sizeof(union element);
    union element *elements = lua_newuserdatauv(lua, bytes, 0);
    ebb_tensor wide =
        ebb_cast(ebb_detach(x), ebb_dtype_is_floating(layout.dtype) ? EBB_FLOAT64 : EBB_INT64);
    ebb_read(wide, elements, bytes);
    ebb_free(wide);
    check(lua);
    luaL_checkstack(lua, 2 * EBB_MAX_RANK, NULL);
    push_level(lua, &layout, 0, elements);
    return 1;
}

static int tensor_item(lua_State *lua)
{
    begin(lua);
    ebb_tensor x = check_box(lua, 1)->handle;
    ebb_dtype dtype = ebb_dtype_of(x);
    union element element = ebb_dtype_is_floating(dtype)
                                ? (union element){.real = ebb_item(x)}
                                : (union element){.integer = ebb_item_integer(x)};
    check(lua);
    push_element(lua, dtype, element);
    return 1;
}

void open_tables(lua_State *lua)
{
    add_tensor_methods(
        lua, (const luaL_Reg[]){{"totable", tensor_to_table}, {"item", tensor_item}, {0}});
    luaL_setfuncs(lua, (const luaL_Reg[]){{"tensor", make_tensor}, {0}}, 0);
}
