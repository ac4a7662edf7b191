/* Bindings for tensor files, weight files and training checkpoints. */
#include <stdlib.h>

#include "host.h"

#define HOLDER_CLASS "ebbgrad.DictHolder"

static int close_holder(lua_State *lua)
{
    ebb_dict **dict = luaL_checkudata(lua, 1, HOLDER_CLASS);
    if (ebb_lua_context(lua))
        ebb_dict_free(*dict);
    *dict = NULL;
    return 0;
}

ebb_dict **push_dict_holder(lua_State *lua)
{
    ebb_dict **dict = lua_newuserdatauv(lua, sizeof *dict, 0);
    *dict = NULL;
    luaL_setmetatable(lua, HOLDER_CLASS);
    close_on_return(lua);
    return dict;
}

void push_dict(lua_State *lua, const ebb_dict *dict)
{
    check(lua);
    lua_createtable(lua, 0, ebb_dict_count(dict));
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(dict, index)); index++) {
        ebb_lua_push(lua, ebb_dict_get(dict, name));
        lua_setfield(lua, -2, name);
    }
}

const char *check_path(lua_State *lua, int index)
{
    size_t length = 0;
    const char *text =
        lua_type(lua, index) == LUA_TSTRING ? lua_tolstring(lua, index, &length) : NULL;
    if (!text || strlen(text) != length)
        luaL_error(lua, "a name, a path or a text must be a string with no NUL, not this %s",
                   luaL_typename(lua, index));
    return text;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char **push_sorted_keys(lua_State *lua, int index)
{
    luaL_checktype(lua, index, LUA_TTABLE);
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1))
        count++;
    const char **keys = lua_newuserdatauv(lua, (count + 1) * sizeof *keys, 0);
    size_t used = 0;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1))
        if (used < count)
            keys[used++] = check_path(lua, -2);
    qsort(keys, used, sizeof *keys, compare_texts);
    keys[used] = NULL;
    return keys;
}

void fill_dict(lua_State *lua, ebb_dict *dict, int index, bool texts)
{
    const char **keys = push_sorted_keys(lua, index);
    for (size_t position = 0; keys[position]; position++) {
        lua_getfield(lua, index, keys[position]);
        if (!texts && !luaL_testudata(lua, -1, TENSOR_CLASS))
            luaL_error(lua, "'%s' must be a tensor, not %s", keys[position],
                       luaL_typename(lua, -1));
        if (texts && lua_type(lua, -1) != LUA_TSTRING)
            luaL_error(lua, "'%s' must be a string, not %s", keys[position],
                       luaL_typename(lua, -1));
        if (texts)
            ebb_dict_set_metadata_bytes(dict, keys[position], lua_tostring(lua, -1),
                                        lua_rawlen(lua, -1));
        else
            ebb_dict_set(dict, keys[position], check_box(lua, -1)->handle);
        check(lua);
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
}

static int load_idx(lua_State *lua)
{
    const char *path = check_path(lua, 1);
    ebb_lua_push(lua, ebb_load_idx(begin(lua), path));
    return 1;
}

static int load_npy(lua_State *lua)
{
    const char *path = check_path(lua, 1);
    ebb_lua_push(lua, ebb_load_npy(begin(lua), path));
    return 1;
}

static int load_npz(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *path = check_path(lua, 1);
    ebb_dict **dict = push_dict_holder(lua);
    push_dict(lua, *dict = ebb_load_npz(context, path));
    return close_holders(lua, 1);
}

static int save_npy(lua_State *lua)
{
    begin(lua);
    const char *path = check_path(lua, 2);
    ebb_save_npy(check_box(lua, 1)->handle, path);
    return return_nothing(lua);
}

/* Returns the tensors and the metadata. */
static int load_safetensors(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *path = check_path(lua, 1), *key = NULL;
    ebb_load_options options = {0};
    READ_OPTIONS(2, {"lazy", OPTION_FLAG, &options.lazy});
    ebb_dict **dict = push_dict_holder(lua);
    push_dict(lua, *dict = ebb_load_safetensors_with(context, path, options));
    lua_newtable(lua);
    for (int index = 0; (key = ebb_dict_metadata_key(*dict, index)); index++) {
        lua_pushlstring(lua, ebb_dict_get_metadata(*dict, key),
                        ebb_dict_metadata_bytes(*dict, key));
        lua_setfield(lua, -2, key);
    }
    return close_holders(lua, 2);
}

static int save_safetensors(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 3);
    const char *path = check_path(lua, 2);
    lua_settop(lua, 3);
    ebb_dict **dict = push_dict_holder(lua);
    *dict = ebb_dict_create(context);
    check(lua);
    fill_dict(lua, *dict, 1, false);
    if (!lua_isnil(lua, 3))
        fill_dict(lua, *dict, 3, true);
    ebb_save_safetensors(*dict, path);
    check(lua);
    return close_holders(lua, 0);
}

static int move_weights(lua_State *lua, bool saves)
{
    ebb_module *model = check_model(lua, 1);
    const char *path = check_path(lua, 2);
    ebb_weights_options options = {0};
    READ_OPTIONS(3, {"only_trainable", OPTION_FLAG, &options.only_trainable},
                 {saves ? NULL : "allow_missing", OPTION_FLAG, &options.allow_missing},
                 {"allow_unexpected", OPTION_FLAG, &options.allow_unexpected},
                 {"lazy", OPTION_FLAG, &options.lazy});
    if (saves)
        ebb_save_weights(model, path, options);
    else
        ebb_load_weights(model, path, options);
    return return_nothing(lua);
}

static int save_weights(lua_State *lua)
{
    return move_weights(lua, true);
}

static int load_weights(lua_State *lua)
{
    return move_weights(lua, false);
}

enum { MODEL = 3, OPTIMIZER, BATCHES, EXTRA };

/* From (path, parts). Leaves each part, or nil, at its index on the stack. */
static ebb_training read_training(lua_State *lua, bool saves)
{
    ebb_context *context = begin(lua);
    check_path(lua, 1);
    luaL_checktype(lua, 2, LUA_TTABLE);
    static const char *const parts[] = {"model", "optimizer", "batches", "extra"};
    READ_OPTIONS(2, {parts[0], OPTION_ANY}, {parts[1], OPTION_ANY}, {parts[2], OPTION_ANY},
                 {saves ? parts[3] : NULL, OPTION_ANY});
    for (int part = MODEL; part <= EXTRA; part++)
        lua_getfield(lua, 2, parts[part - MODEL]);
    ebb_training training = {
        lua_isnil(lua, MODEL) ? NULL : check_model(lua, MODEL),
        lua_isnil(lua, OPTIMIZER) ? NULL : check_optimizer(lua, OPTIMIZER),
        lua_isnil(lua, BATCHES) ? NULL : check_batches(lua, BATCHES),
    };
    ebb_dict **extra = push_dict_holder(lua);
    training.extra = *extra = ebb_dict_create(context);
    check(lua);
    return training;
}

static int save_checkpoint(lua_State *lua)
{
    ebb_training training = read_training(lua, true);
    if (!lua_isnil(lua, EXTRA))
        fill_dict(lua, training.extra, EXTRA, false);
    ebb_save_checkpoint(ebb_lua_context(lua), lua_tostring(lua, 1), training);
    check(lua);
    return close_holders(lua, 0);
}

/* Returns the extra tensors. */
static int load_checkpoint(lua_State *lua)
{
    ebb_training training = read_training(lua, false);
    ebb_load_checkpoint(ebb_lua_context(lua), lua_tostring(lua, 1), training);
    check(lua);
    if (training.batches)
        resume_batches(lua, BATCHES);
    push_dict(lua, training.extra);
    return close_holders(lua, 1);
}

void open_files(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"load_idx", load_idx},
        {"load_npy", load_npy},
        {"load_npz", load_npz},
        {"save_npy", save_npy},
        {"load_safetensors", load_safetensors},
        {"save_safetensors", save_safetensors},
        {"load_weights", load_weights},
        {"save_weights", save_weights},
        {"load_checkpoint", load_checkpoint},
        {"save_checkpoint", save_checkpoint},
        {0},
    };
    define_holder_class(lua, HOLDER_CLASS, close_holder);
    luaL_setfuncs(lua, functions, 0);
}
