/* ebb.models: bindings for libebbgrad-models. Token ids count from 1, as all indices do in Lua. */
#include "host.h"

#if EBB_HAVE_MODELS

#include <ebbgrad_models.h>
#include <math.h>

#define TOKENIZER_CLASS "ebbgrad.Tokenizer"
#define LM_CLASS "ebbgrad.LanguageModel"
#define GENERATION_CLASS "ebbgrad.GenerationHolder"
#define TUNING_CLASS "ebbgrad.TuningHolder"

#define ADAPTER_OPTIONS(options)                                                                   \
    {"rank", OPTION_POSITIVE, &(options).rank}, {"alpha", OPTION_POSITIVE_REAL, &(options).alpha}, \
    {                                                                                              \
        "targets", OPTION_TEXT, &(options).targets                                                 \
    }
#define DATA_OPTIONS(options)                         \
    {"context", OPTION_POSITIVE, &(options).context}, \
    {                                                 \
        "special", OPTION_FLAG, &(options).special    \
    }

static ebb_lm *check_lm(lua_State *lua)
{
    return owner_at(lua, 1, LM_CLASS)->object;
}

static ebb_tokenizer *check_tokenizer(lua_State *lua)
{
    ebb_tokenizer *tokenizer = luaL_testudata(lua, 1, LM_CLASS)
                                   ? ebb_lm_tokenizer(check_lm(lua))
                                   : owner_at(lua, 1, TOKENIZER_CLASS)->object;
    check(lua);
    return tokenizer;
}

/* Adds `by` to each id, and leaves EBB_NO_LABEL as it is. */
static ebb_tensor shifted(ebb_tensor ids, int by)
{
    if (ebb_is_none(ids))
        return ids;
    ebb_tensor counts = ebb_cast(ebb_ne_scalar(ebb_borrow(ids), EBB_NO_LABEL), EBB_INT64);
    return ebb_add(ids, ebb_mul_integer(counts, by));
}

/* The result lasts for as long as the string on the stack does. */
static ebb_text check_text(lua_State *lua, int index, const char *what)
{
    ebb_text text = {0};
    if (lua_type(lua, index) != LUA_TSTRING)
        luaL_error(lua, "%s must be a string, not %s", what, luaL_typename(lua, index));
    text.data = lua_tolstring(lua, index, &text.bytes);
    return text;
}

static int open_tokenizer(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 1);
    const char *path = check_path(lua, 1);
    push_owner(lua, TOKENIZER_CLASS)->object = ebb_tokenizer_open(context, path);
    check(lua);
    return 1;
}

static int encode(lua_State *lua)
{
    ebb_tokenizer *tokenizer = check_tokenizer(lua);
    const ebb_text text = check_text(lua, 2, "the text");
    ebb_tokenize_options options = {0};
    READ_OPTIONS(3, {"special", OPTION_FLAG, &options.special},
                 {"bare", OPTION_FLAG, &options.bare});
    ebb_lua_push(lua, shifted(ebb_tokenize(tokenizer, text.data, text.bytes, options), 1));
    return 1;
}

/* From the list at index 2, in a userdata that it pushes. The list keeps their texts valid. */
static const ebb_message *push_messages(lua_State *lua, int *count)
{
    *count = list_length(lua, 2, "the messages");
    ebb_message *messages = lua_newuserdatauv(lua, (size_t)*count * sizeof *messages, 0);
    for (int index = 0; index < *count; index++) {
        messages[index] = (ebb_message){0};
        lua_rawgeti(lua, 2, index + 1);
        READ_OPTIONS(lua_gettop(lua), {"role", OPTION_TEXT, &messages[index].role},
                     {"content", OPTION_ANY});
        luaL_argcheck(lua, lua_istable(lua, -1), 2, "a message must be a table");
        lua_pushliteral(lua, "content");
        lua_rawget(lua, -2);
        const ebb_text content = check_text(lua, -1, "a message's content");
        messages[index] = (ebb_message){messages[index].role, content.data, content.bytes};
        lua_pop(lua, 2);
    }
    return messages;
}

static int encode_chat(lua_State *lua)
{
    ebb_tokenizer *tokenizer = check_tokenizer(lua);
    ebb_chat_options options = {0};
    READ_OPTIONS(3, {"special", OPTION_FLAG, &options.special},
                 {"generation_prompt", OPTION_FLAG, &options.generation_prompt});
    int count = 0;
    const ebb_message *messages = push_messages(lua, &count);
    ebb_tensor labels = EBB_NONE;
    ebb_lua_push(lua, shifted(ebb_tokenize_chat(tokenizer, messages, count, options, &labels), 1));
    ebb_lua_push(lua, shifted(labels, 1));
    return 2;
}

static int decode(lua_State *lua)
{
    ebb_tokenizer *tokenizer = check_tokenizer(lua);
    bool special = false;
    READ_OPTIONS(3, {"special", OPTION_FLAG, &special});
    const ebb_text text =
        ebb_detokenize(tokenizer, shifted(check_box(lua, 2)->handle, -1), special);
    check(lua);
    lua_pushlstring(lua, text.data, text.bytes);
    return 1;
}

static int open_lm(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *path = check_path(lua, 1), *adapter = NULL;
    READ_OPTIONS(2, {"adapter", OPTION_TEXT, &adapter});
    struct owner *owner = push_owner(lua, LM_CLASS);
    owner->object = ebb_lm_open(context, path);
    if (adapter)
        ebb_lm_load_adapter(owner->object, adapter);
    check(lua);
    return 1;
}

static int lm_call(lua_State *lua)
{
    const ebb_lm *lm = check_lm(lua);
    expect_at_most(lua, 3);
    ebb_tensor ids = check_box(lua, 2)->handle, cache = pass_optional(lua, 3);
    ebb_lua_push(lua, ebb_lm_logits(lm, shifted(ids, -1), cache));
    return 1;
}

static int lm_cache(lua_State *lua)
{
    const ebb_lm *lm = check_lm(lua);
    expect_at_most(lua, 3);
    ebb_lua_push(lua, ebb_lm_cache(lm, read_integer(lua, 2, "the batch"),
                                   read_integer(lua, 3, "the length")));
    return 1;
}

static int lm_loss(lua_State *lua)
{
    const ebb_lm *lm = check_lm(lua);
    expect_at_most(lua, 3);
    ebb_tensor ids = check_box(lua, 2)->handle, labels = pass_optional(lua, 3);
    ebb_lua_push(lua, ebb_lm_loss(lm, shifted(ids, -1), shifted(labels, -1)));
    return 1;
}

static int lm_parameters(lua_State *lua)
{
    return push_parameters(lua, ebb_lm_module(check_lm(lua)));
}

static int lm_train(lua_State *lua)
{
    ebb_set_training(ebb_lm_module(check_lm(lua)),
                     lua_isnoneornil(lua, 2) || read_flag(lua, 2, "the mode"));
    lua_settop(lua, 1);
    return 1;
}

static int lm_eval(lua_State *lua)
{
    expect_at_most(lua, 1);
    lua_pushboolean(lua, false);
    return lm_train(lua);
}

static int add_adapter(lua_State *lua)
{
    ebb_lm *lm = check_lm(lua);
    ebb_adapter_options options = {0};
    READ_OPTIONS(2, ADAPTER_OPTIONS(options));
    ebb_lm_add_adapter(lm, options);
    return return_nothing(lua);
}

static int load_adapter(lua_State *lua)
{
    expect_at_most(lua, 2);
    ebb_lm_load_adapter(check_lm(lua), check_path(lua, 2));
    return return_nothing(lua);
}

static int save_adapter(lua_State *lua)
{
    expect_at_most(lua, 2);
    ebb_lm_save_adapter(check_lm(lua), check_path(lua, 2));
    return return_nothing(lua);
}

/* Pushes a field of the options at `index`, which may be nil. */
static int push_option(lua_State *lua, int index, const char *name)
{
    if (lua_istable(lua, index))
        return lua_getfield(lua, index, name);
    lua_pushnil(lua);
    return LUA_TNIL;
}

static void push_callback(lua_State *lua, int index, const char *name)
{
    if (push_option(lua, index, name) != LUA_TNIL && !lua_isfunction(lua, -1))
        luaL_error(lua, "%s must be a function", name);
}

static bool has_failed(int status)
{
    return status != LUA_OK && status != LUA_YIELD;
}

/* Raises a callback's error again. The model is free for other work by then. */
static int raise_again(lua_State *lua)
{
    close_holders(lua, 1);
    return lua_error(lua);
}

/* Both loops are continuations, so that from Lua 5.2 on a callback may yield. */
DECLARE_CONTINUATION(continue_generating);
DECLARE_CONTINUATION(continue_tuning);

/* The stack of a running generate. */
enum { PROMPT = 2, GENERATE_OPTIONS, ON_TEXT, GENERATION, PIECES, NEW_IDS };

static int continue_generating(lua_State *lua, int status, lua_KContext unused)
{
    for (ebb_piece piece;
         !has_failed(status) &&
         ebb_generation_next(owner_at(lua, GENERATION, GENERATION_CLASS)->object, &piece);) {
        lua_pushinteger(lua, piece.id + 1);
        lua_rawseti(lua, NEW_IDS, (lua_Integer)lua_rawlen(lua, NEW_IDS) + 1);
        lua_pushlstring(lua, piece.text.data, piece.text.bytes);
        lua_rawseti(lua, PIECES, (lua_Integer)lua_rawlen(lua, PIECES) + 1);
        if (lua_isnil(lua, ON_TEXT))
            continue;
        lua_pushvalue(lua, ON_TEXT);
        lua_rawgeti(lua, PIECES, (lua_Integer)lua_rawlen(lua, PIECES));
        status = lua_pcallk(lua, 1, 0, 0, 0, continue_generating);
    }
    if (has_failed(status))
        return raise_again(lua);
    check(lua);
    luaL_Buffer text;
    luaL_buffinit(lua, &text);
    for (lua_Integer index = 1; index <= (lua_Integer)lua_rawlen(lua, PIECES); index++) {
        lua_rawgeti(lua, PIECES, index);
        luaL_addvalue(&text);
    }
    luaL_pushresult(&text);
    const int64_t count = (int64_t)lua_rawlen(lua, NEW_IDS);
    int64_t *ids = lua_newuserdatauv(lua, (size_t)count * sizeof *ids, 0);
    for (int64_t index = 0; index < count; index++) {
        lua_rawgeti(lua, NEW_IDS, index + 1);
        ids[index] = lua_tointeger(lua, -1);
        lua_pop(lua, 1);
    }
    ebb_lua_push(lua, ebb_from_data(begin(lua), ids, EBB_SHAPE(count), EBB_INT64));
    lua_remove(lua, -2);
    return close_holders(lua, 2);
}

static ebb_tensor tokenize_prompt(lua_State *lua, bool special)
{
    if (luaL_testudata(lua, PROMPT, TENSOR_CLASS))
        return shifted(check_box(lua, PROMPT)->handle, -1);
    ebb_tokenizer *tokenizer = check_tokenizer(lua);
    if (!lua_istable(lua, PROMPT)) {
        const ebb_text text = check_text(lua, PROMPT, "the prompt");
        return ebb_tokenize(tokenizer, text.data, text.bytes,
                            (ebb_tokenize_options){special, .is_prompt = true});
    }
    int count = 0;
    const ebb_message *messages = push_messages(lua, &count);
    return ebb_tokenize_chat(tokenizer, messages, count, (ebb_chat_options){special, true}, NULL);
}

static int generate(lua_State *lua)
{
    ebb_lm *lm = check_lm(lua);
    ebb_generation_options options = {0};
    bool special = false;
    READ_OPTIONS(GENERATE_OPTIONS, {"tokens", OPTION_POSITIVE, &options.tokens},
                 {"temperature", OPTION_REAL, &options.temperature},
                 {"top_p", OPTION_POSITIVE_REAL, &options.top_p},
                 {"seed", OPTION_INTEGER, &options.seed}, {"special", OPTION_FLAG, &special},
                 {"on_text", OPTION_ANY});
    lua_settop(lua, GENERATE_OPTIONS);
    push_callback(lua, GENERATE_OPTIONS, "on_text");
    struct owner *holder = push_owner(lua, GENERATION_CLASS);
    close_on_return(lua);
    lua_newtable(lua);
    lua_newtable(lua);
    holder->object = ebb_generation_begin(lm, tokenize_prompt(lua, special), options);
    check(lua);
    return continue_generating(lua, LUA_OK, 0);
}

static void set_integer(lua_State *lua, const char *name, int64_t value)
{
    lua_pushinteger(lua, value);
    lua_setfield(lua, -2, name);
}

/* NaN stands for nil. */
static void set_real(lua_State *lua, const char *name, double value)
{
    if (isnan(value))
        return;
    lua_pushnumber(lua, value);
    lua_setfield(lua, -2, name);
}

static void push_summary(lua_State *lua, ebb_data_summary summary)
{
    lua_newtable(lua);
    set_integer(lua, "context", summary.context);
    set_integer(lua, "sequences", summary.sequences);
    set_integer(lua, "tokens", summary.tokens);
    set_integer(lua, "cut_rows", summary.cut_rows);
    set_integer(lua, "skipped_rows", summary.skipped_rows);
}

static int evaluate(lua_State *lua)
{
    ebb_lm *lm = check_lm(lua);
    const char *data = check_path(lua, 2);
    ebb_data_options options = {0};
    READ_OPTIONS(3, DATA_OPTIONS(options));
    ebb_data_summary summary;
    lua_pushnumber(lua, ebb_lm_evaluate(lm, data, options, &summary));
    check(lua);
    push_summary(lua, summary);
    return 2;
}

/* The stack of a running finetune. */
enum { DATA = 2, FOLDER, TUNING_OPTIONS, ON_STEP, TUNING };

static void push_state(lua_State *lua, const ebb_tuning_state *state)
{
    lua_newtable(lua);
    set_integer(lua, "step", state->step);
    set_integer(lua, "steps", state->steps);
    set_integer(lua, "tokens", state->tokens);
    set_real(lua, "loss", state->loss);
    set_real(lua, "seconds", state->seconds);
    set_real(lua, "validation_loss", state->validation_loss);
    push_summary(lua, state->data);
    lua_setfield(lua, -2, "data");
}

static int continue_tuning(lua_State *lua, int status, lua_KContext unused)
{
    ebb_tuning *tuning = owner_at(lua, TUNING, TUNING_CLASS)->object;
    while (!has_failed(status) && ebb_tuning_step(tuning)) {
        if (lua_isnil(lua, ON_STEP))
            continue;
        lua_pushvalue(lua, ON_STEP);
        push_state(lua, ebb_tuning_state_of(tuning));
        status = lua_pcallk(lua, 1, 0, 0, 0, continue_tuning);
    }
    if (has_failed(status))
        return raise_again(lua);
    check(lua);
    push_state(lua, ebb_tuning_state_of(tuning));
    return close_holders(lua, 1);
}

static int finetune(lua_State *lua)
{
    ebb_lm *lm = check_lm(lua);
    const char *data = check_path(lua, DATA),
               *folder = lua_isnoneornil(lua, FOLDER) ? NULL : check_path(lua, FOLDER);
    ebb_tuning_options options = {0};
    READ_OPTIONS(
        TUNING_OPTIONS, ADAPTER_OPTIONS(options.adapter), DATA_OPTIONS(options.data),
        {"lr", OPTION_POSITIVE_REAL, &options.learning_rate},
        {"epochs", OPTION_POSITIVE, &options.epochs}, {"steps", OPTION_POSITIVE, &options.steps},
        {"batch", OPTION_POSITIVE, &options.batch},
        {"accumulate", OPTION_POSITIVE, &options.accumulate},
        {"validation", OPTION_TEXT, &options.validation}, {"seed", OPTION_INTEGER, &options.seed},
        {"world", OPTION_ANY}, {"on_step", OPTION_ANY});
    lua_settop(lua, TUNING_OPTIONS);
    if (push_option(lua, TUNING_OPTIONS, "world") != LUA_TNIL)
        options.world = check_world(lua, ON_STEP);
    lua_pop(lua, 1);
    push_callback(lua, TUNING_OPTIONS, "on_step");
    struct owner *holder = push_owner(lua, TUNING_CLASS);
    close_on_return(lua);
    holder->object = ebb_tuning_begin(lm, data, folder, options);
    check(lua);
    return continue_tuning(lua, LUA_OK, 0);
}

static int export_lm(lua_State *lua)
{
    ebb_lm *lm = check_lm(lua);
    const char *path = check_path(lua, 2);
    ebb_export_options options = {0};
    READ_OPTIONS(3, {"type", OPTION_TEXT, &options.type},
                 {"adapter_only", OPTION_FLAG, &options.adapter_only});
    ebb_lm_export(lm, path, options);
    return return_nothing(lua);
}

static int close_tokenizer(lua_State *lua)
{
    ebb_tokenizer_free(disown(lua, TOKENIZER_CLASS));
    return 0;
}

static int close_lm(lua_State *lua)
{
    ebb_lm_free(disown(lua, LM_CLASS));
    return 0;
}

static int close_generation(lua_State *lua)
{
    ebb_generation_free(disown(lua, GENERATION_CLASS));
    return 0;
}

static int close_tuning(lua_State *lua)
{
    ebb_tuning_free(disown(lua, TUNING_CLASS));
    return 0;
}

#define CLOSED_BY(function)                 \
    {"free", function}, {"__gc", function}, \
    {                                       \
        "__close", function                 \
    }
#define TOKENIZER_METHODS                             \
    {"encode", encode}, {"encode_chat", encode_chat}, \
    {                                                 \
        "decode", decode                              \
    }

void open_models(lua_State *lua)
{
    static const luaL_Reg lm_methods[] = {
        CLOSED_BY(close_lm),
        TOKENIZER_METHODS,
        {"__call", lm_call},
        {"cache", lm_cache},
        {"loss", lm_loss},
        {"parameters", lm_parameters},
        {"train", lm_train},
        {"eval", lm_eval},
        {"add_adapter", add_adapter},
        {"load_adapter", load_adapter},
        {"save_adapter", save_adapter},
        {"generate", generate},
        {"evaluate", evaluate},
        {"finetune", finetune},
        {"export", export_lm},
        {0},
    };
    static const luaL_Reg functions[] = {{"open", open_lm}, {"tokenizer", open_tokenizer}, {0}};
    define_class(lua, LM_CLASS, lm_methods);
    define_class(lua, TOKENIZER_CLASS,
                 (const luaL_Reg[]){CLOSED_BY(close_tokenizer), TOKENIZER_METHODS, {0}});
    define_holder_class(lua, GENERATION_CLASS, close_generation);
    define_holder_class(lua, TUNING_CLASS, close_tuning);
    luaL_newlib(lua, functions);
    lua_setfield(lua, -2, "models");
}

#else

static int refuse(lua_State *lua)
{
    return luaL_error(
        lua, "this build has no language models: it needs Jansson, zlib, PCRE2 and utf8proc");
}

void open_models(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"open", refuse}, {"tokenizer", refuse}, {0}};
    luaL_newlib(lua, functions);
    lua_setfield(lua, -2, "models");
}

#endif
