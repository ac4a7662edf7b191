/* Reading plain values. Nothing is converted silently: "2" is no number, and 0 is no flag. */
#include <inttypes.h>
#include <strings.h>

#include "host.h"

static void expect(lua_State *lua, int index, bool satisfied, const char *what, const char *kind)
{
    if (!satisfied)
        luaL_error(lua, "%s must be %s, not %s", what, kind,
                   lua_type(lua, index) == LUA_TNUMBER || lua_type(lua, index) == LUA_TSTRING
                       ? luaL_tolstring(lua, index, NULL)
                       : luaL_typename(lua, index));
}

int64_t read_integer(lua_State *lua, int index, const char *what)
{
    int whole = 0;
    int64_t value = lua_tointegerx(lua, index, &whole);
    expect(lua, index, whole && lua_type(lua, index) == LUA_TNUMBER, what, "an integer");
    return value + (value == EBB_UNKNOWN_SIZE); /* its neighbour is as far out of range */
}

double read_real(lua_State *lua, int index, const char *what)
{
    expect(lua, index, lua_type(lua, index) == LUA_TNUMBER, what, "a number");
    return lua_tonumber(lua, index);
}

bool read_flag(lua_State *lua, int index, const char *what)
{
    expect(lua, index, lua_isboolean(lua, index), what, "true or false");
    return lua_toboolean(lua, index);
}

ebb_dtype read_dtype(lua_State *lua, int index, const char *what)
{
    const char *name = lua_type(lua, index) == LUA_TSTRING ? lua_tostring(lua, index) : "";
    ebb_dtype dtype = 0;
    while (ebb_dtype_name(dtype) && strcmp(ebb_dtype_name(dtype), name) != 0)
        dtype++;
    expect(lua, index, ebb_dtype_name(dtype), what, "a dtype's name, such as \"float32\"");
    return dtype;
}

ebb_block_type read_block_type(lua_State *lua, int index, const char *what)
{
    const char *name = lua_type(lua, index) == LUA_TSTRING ? lua_tostring(lua, index) : "";
    ebb_block_type type = 0;
    while (ebb_block_traits_of(type) && strcasecmp(ebb_block_traits_of(type)->name, name) != 0)
        type++;
    expect(lua, index, ebb_block_traits_of(type), what, "a block type's name, such as \"q8_0\"");
    return type;
}

struct integer_text format_integer(int64_t value)
{
    struct integer_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, value);
    return result;
}

void push_exact_integer(lua_State *lua, int64_t value)
{
    double rounded = (double)value;
    if (!HAS_INTEGERS && (rounded >= 0x1p63 || (int64_t)rounded != value))
        luaL_error(lua, "this Lua's numbers are doubles, which cannot hold the integer %s",
                   format_integer(value).text);
    lua_pushinteger(lua, value);
}

int list_length(lua_State *lua, int index, const char *what)
{
    expect(lua, index, lua_istable(lua, index), what, "a list");
    index = lua_absindex(lua, index);
    lua_Unsigned length = lua_rawlen(lua, index);
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1))
        if (!is_integer(lua, -2) || (lua_Unsigned)lua_tointeger(lua, -2) - 1 >= length ||
            length > INT32_MAX / 8)
            luaL_error(
                lua,
                "%s must be a plain list, and has the key '%s': options go in a table of their own",
                what, luaL_tolstring(lua, -2, NULL));
    return (int)length;
}

void expect_at_most(lua_State *lua, int count)
{
    if (lua_gettop(lua) > count)
        luaL_error(lua, "this function takes at most %d arguments, and got %d", count,
                   lua_gettop(lua));
}

int read_integers(lua_State *lua, int index, const char *what, int64_t *items, int room)
{
    if (!lua_istable(lua, index)) {
        items[0] = read_integer(lua, index, what);
        return 1;
    }
    index = lua_absindex(lua, index);
    int count = list_length(lua, index, what);
    if (count > room)
        luaL_error(lua, "%s has more than %d numbers", what, room);
    for (int position = 0; position < count; position++) {
        lua_rawgeti(lua, index, position + 1);
        items[position] = read_integer(lua, -1, what);
        lua_pop(lua, 1);
    }
    return count;
}

int64_t from_one(lua_State *lua, int64_t index, const char *what)
{
    if (index == 0)
        luaL_error(lua, "%s is 0, and Lua counts from 1", what);
    return index - (index > 0);
}

static void read_option(lua_State *lua, const struct option *option)
{
    const char *name = option->name;
    int64_t *integers = option->value;
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)option->value = read_flag(lua, -1, name);
        break;
    case OPTION_REAL:
    case OPTION_POSITIVE_REAL:
        *(double *)option->value = read_real(lua, -1, name);
        if (option->kind == OPTION_POSITIVE_REAL && !(*(double *)option->value > 0))
            luaL_error(lua, "%s must be positive", name);
        break;
    case OPTION_GIVEN_REAL:
        *(ebb_optional_real *)option->value = EBB_GIVEN_REAL(read_real(lua, -1, name));
        break;
    case OPTION_NEGATED_FLAG:
        *(bool *)option->value = !read_flag(lua, -1, name);
        break;
    case OPTION_TEXT:
        expect(lua, -1, lua_type(lua, -1) == LUA_TSTRING, name, "a string");
        *(const char **)option->value = lua_tostring(lua, -1);
        if (strlen(lua_tostring(lua, -1)) != lua_rawlen(lua, -1))
            luaL_error(lua, "%s has a NUL in it", name);
        break;
    case OPTION_ANY:
        break;
    case OPTION_INTEGER:
    case OPTION_POSITIVE:
        *integers = read_integer(lua, -1, name);
        if (option->kind == OPTION_POSITIVE && *integers < 1)
            luaL_error(lua, "%s must be positive", name);
        break;
    case OPTION_PAIR:
    case OPTION_POSITIVE_PAIR:
        if (read_integers(lua, -1, name, integers, 2) == 1)
            integers[1] = integers[0];
        if (option->kind == OPTION_POSITIVE_PAIR && (integers[0] < 1 || integers[1] < 1))
            luaL_error(lua, "%s must be positive", name);
        break;
    case OPTION_TENSORS:
        *(ebb_tensors *)option->value = check_tensor_list(lua, -1);
        lua_insert(lua, -3); /* under the key and the value */
        break;
    case OPTION_DTYPE:
        *(ebb_dtype *)option->value = read_dtype(lua, -1, name);
        break;
    }
}

static void refuse_option(lua_State *lua, const char *key, const struct option *options)
{
    lua_pushliteral(lua, "");
    for (const struct option *option = options; option->name; option++) {
        lua_pushfstring(lua, "%s%s", option == options ? "" : ", ", option->name);
        lua_concat(lua, 2);
    }
    luaL_error(lua, "there is no option '%s': there are %s", key, lua_tostring(lua, -1));
}

void read_options(lua_State *lua, int index, const struct option *options)
{
    expect_at_most(lua, index);
    if (lua_isnoneornil(lua, index))
        return;
    index = lua_absindex(lua, index);
    expect(lua, index, lua_istable(lua, index), "the options", "a table");
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        const struct option *option = options;
        const char *key = lua_type(lua, -2) == LUA_TSTRING ? lua_tostring(lua, -2) : "";
        while (option->name && strcmp(option->name, key) != 0)
            option++;
        if (option->name)
            read_option(lua, option);
        else
            refuse_option(lua, luaL_tolstring(lua, -2, NULL), options);
    }
}
