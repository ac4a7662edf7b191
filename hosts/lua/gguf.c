/* Bindings for GGUF files. A value is a number, a boolean or a string, or a list of those. */
#include <float.h>
#include <math.h>

#include "host.h"

#define GGUF_CLASS "ebbgrad.GgufHolder"

static int close_gguf(lua_State *lua)
{
    ebb_gguf_free(disown(lua, GGUF_CLASS));
    return 0;
}

/* The contents are freed when the running function ends. */
static struct owner *push_holder(lua_State *lua)
{
    struct owner *holder = push_owner(lua, GGUF_CLASS);
    close_on_return(lua);
    return holder;
}

static bool is_signed(ebb_gguf_type type)
{
    return ebb_gguf_type_name(type)[0] == 'i';
}

/* The low `bytes` of an integer. A uint64 wraps, as it does in Lua's own string.unpack. */
static int64_t low_bytes(uint64_t bits, size_t bytes, bool has_sign)
{
    int spare = 64 - 8 * (int)bytes;
    return has_sign ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}

static void push_item(lua_State *lua, const ebb_gguf_value *value, size_t index)
{
    size_t size = ebb_gguf_type_size(value->type);
    const void *item = (const char *)value->items + index * size;
    uint64_t bits = 0;
    switch (value->type) {
    case EBB_GGUF_STRING:
        lua_pushlstring(lua, ((const ebb_gguf_string *)item)->text,
                        ((const ebb_gguf_string *)item)->bytes);
        break;
    case EBB_GGUF_BOOL:
        lua_pushboolean(lua, *(const bool *)item);
        break;
    case EBB_GGUF_FLOAT32:
        lua_pushnumber(lua, *(const float *)item);
        break;
    case EBB_GGUF_FLOAT64:
        lua_pushnumber(lua, *(const double *)item);
        break;
    default:
        memcpy(&bits, item, size);
        push_exact_integer(lua, low_bytes(bits, size, is_signed(value->type)));
    }
}

static void push_value(lua_State *lua, const ebb_gguf_value *value)
{
    if (value->is_array)
        lua_createtable(lua, (int)value->count, 0);
    for (size_t index = 0; index < value->count; index++) {
        push_item(lua, value, index);
        if (value->is_array)
            lua_rawseti(lua, -2, (lua_Integer)index + 1);
    }
}

/* Returns the tensors, the metadata, the block types and the value types. */
static int load_gguf(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *path = check_path(lua, 1), *name = NULL;
    ebb_load_options options = {0};
    READ_OPTIONS(2, {"lazy", OPTION_FLAG, &options.lazy});
    struct owner *holder = push_holder(lua);
    const ebb_gguf *gguf = holder->object = ebb_load_gguf(context, path, options);
    push_dict(lua, ebb_gguf_tensors(gguf));
    for (int table = 0; table < 3; table++)
        lua_newtable(lua);
    for (int index = 0; (name = ebb_gguf_key(gguf, index)); index++) {
        push_value(lua, ebb_gguf_get(gguf, name));
        lua_setfield(lua, -4, name);
        lua_pushstring(lua, ebb_gguf_type_name(ebb_gguf_get(gguf, name)->type));
        lua_setfield(lua, -2, name);
    }
    ebb_block_type type;
    for (int index = 0; (name = ebb_dict_name(ebb_gguf_tensors(gguf), index)); index++) {
        if (ebb_gguf_block_type(gguf, name, &type)) {
            lua_pushstring(lua, ebb_block_traits_of(type)->name);
            lua_setfield(lua, -3, name);
        }
    }
    return close_holders(lua, 4);
}

enum { TENSORS = 1, PATH, METADATA, BLOCK_TYPES, VALUE_TYPES };

/* Pushes an item of the value at `index`, or that value itself if it is no list. */
static int push_given(lua_State *lua, int index, const ebb_gguf_value *value, size_t position)
{
    if (value->is_array)
        return lua_rawgeti(lua, index, (lua_Integer)position + 1);
    lua_pushvalue(lua, index);
    return lua_type(lua, -1);
}

/* The types that llama.cpp expects of most keys. */
static ebb_gguf_type usual_type(lua_State *lua, int index, const ebb_gguf_value *value)
{
    ebb_gguf_type type = value->count ? EBB_GGUF_INT32 : EBB_GGUF_STRING;
    for (size_t position = 0; position < value->count; position++) {
        int kind = push_given(lua, index, value, position);
        bool is_whole = is_integer(lua, -1);
        lua_Integer number = is_whole ? lua_tointeger(lua, -1) : 0;
        lua_pop(lua, 1);
        if (!is_whole)
            return kind == LUA_TSTRING    ? EBB_GGUF_STRING
                   : kind == LUA_TBOOLEAN ? EBB_GGUF_BOOL
                                          : EBB_GGUF_FLOAT32;
        if (!value->is_array && number == (uint32_t)number)
            return EBB_GGUF_UINT32;
        type = number == (int32_t)number ? type : EBB_GGUF_INT64;
    }
    return type;
}

static ebb_gguf_type read_value_type(lua_State *lua, const char *key)
{
    const char *name = check_path(lua, -1);
    for (ebb_gguf_type type = 0; type <= EBB_GGUF_FLOAT64; type++)
        if (ebb_gguf_type_name(type) && strcmp(ebb_gguf_type_name(type), name) == 0)
            return type;
    return (ebb_gguf_type)luaL_error(lua, "'%s' has the type '%s', which GGUF lacks", key, name);
}

/* From the top of the stack. */
static void read_item(lua_State *lua, const char *key, ebb_gguf_type type, void *item)
{
    bool fits = true;
    if (type == EBB_GGUF_STRING) {
        ebb_gguf_string *string = item;
        if ((fits = lua_type(lua, -1) == LUA_TSTRING))
            string->text = lua_tolstring(lua, -1, &string->bytes);
    } else if (type == EBB_GGUF_BOOL) {
        *(bool *)item = read_flag(lua, -1, key);
    } else if (type == EBB_GGUF_FLOAT64) {
        *(double *)item = read_real(lua, -1, key);
    } else if (type == EBB_GGUF_FLOAT32) {
        double real = read_real(lua, -1, key);
        fits = !isfinite(real) || fabs(real) <= FLT_MAX;
        *(float *)item = fits ? (float)real : 0;
    } else {
        int64_t integer = read_integer(lua, -1, key);
        fits = integer == low_bytes((uint64_t)integer, ebb_gguf_type_size(type), is_signed(type));
        memcpy(item, &integer, ebb_gguf_type_size(type));
    }
    if (!fits)
        luaL_error(lua, "the value of '%s' cannot be saved as %s", key, ebb_gguf_type_name(type));
}

static void set_value(lua_State *lua, ebb_gguf *gguf, const char *key)
{
    int index = lua_gettop(lua) + 1;
    ebb_gguf_value value = {.is_array = lua_getfield(lua, METADATA, key) == LUA_TTABLE};
    value.count = value.is_array ? (size_t)list_length(lua, index, key) : 1;
    value.type = lua_getfield(lua, VALUE_TYPES, key) == LUA_TNIL ? usual_type(lua, index, &value)
                                                                 : read_value_type(lua, key);
    size_t size = ebb_gguf_type_size(value.type);
    char *items = lua_newuserdatauv(lua, value.count * size, 0);
    for (size_t position = 0; position < value.count; position++) {
        push_given(lua, index, &value, position);
        read_item(lua, key, value.type, items + position * size);
        lua_pop(lua, 1);
    }
    value.items = items;
    ebb_gguf_set(gguf, key, value);
    check(lua);
    lua_settop(lua, index - 1);
}

static int save_gguf(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, VALUE_TYPES);
    const char *path = check_path(lua, PATH);
    lua_settop(lua, VALUE_TYPES);
    for (int index = METADATA; index <= VALUE_TYPES; index++) {
        if (lua_isnil(lua, index)) {
            lua_newtable(lua);
            lua_replace(lua, index);
        }
        luaL_checktype(lua, index, LUA_TTABLE);
    }
    struct owner *holder = push_holder(lua);
    ebb_gguf *gguf = holder->object = ebb_gguf_create(context);
    check(lua);
    fill_dict(lua, ebb_gguf_tensors(gguf), TENSORS, false);
    for (const char **key = push_sorted_keys(lua, METADATA); *key; key++)
        set_value(lua, gguf, *key);
    for (const char **key = push_sorted_keys(lua, VALUE_TYPES); *key; key++)
        if (!ebb_gguf_get(gguf, *key))
            luaL_error(lua, "'%s' has a type, and is not among the keys", *key);
    for (const char **name = push_sorted_keys(lua, BLOCK_TYPES); *name; name++) {
        lua_getfield(lua, BLOCK_TYPES, *name);
        ebb_gguf_set_block_type(gguf, *name, read_block_type(lua, -1, *name));
        check(lua);
        lua_pop(lua, 1);
    }
    ebb_save_gguf(gguf, path);
    check(lua);
    return close_holders(lua, 0);
}

void open_gguf(lua_State *lua)
{
    define_holder_class(lua, GGUF_CLASS, close_gguf);
    luaL_setfuncs(lua, (const luaL_Reg[]){{"load_gguf", load_gguf}, {"save_gguf", save_gguf}, {0}},
                  0);
}
