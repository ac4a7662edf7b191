/* Opening a tokenizer from a model's folder, a tokenizer.json or a GGUF file. */
#include "models/template/template.h"
#include "models/tokenizer/tokenizer.h"

/* A special token is a text, or an object that has it as its content. */
static void read_special_tokens(ebb_tokenizer *tokenizer, const json_t *settings)
{
    static const char *const names[] = {"bos_token", "eos_token", "unk_token", "pad_token"};
    for (int index = 0; index < LENGTH(names); index++) {
        json_t *value = member_of(settings, names[index]);
        value = json_is_object(value) ? member_of(value, "content") : value;
        if (json_is_string(value) && json_object_set(tokenizer->variables, names[index], value))
            ebbm_allocated(tokenizer->context, NULL);
    }
}

/* Of several templates, the one that is named "default". */
static const char *template_in(const json_t *settings)
{
    const json_t *list = member_of(settings, "chat_template");
    for (size_t index = 0; index < json_array_size(list); index++)
        if (strcmp(text_in(json_array_get(list, index), "name"), "default") == 0)
            return text_in(json_array_get(list, index), "template");
    return text_in(settings, "chat_template");
}

static void read_settings(ebb_tokenizer *tokenizer, const char *folder)
{
    ebb_context *context = tokenizer->context;
    const char *op = tokenizer->source.op;
    struct source file = ebbm_source(context, op, folder, "special_tokens_map.json");
    json_t *settings = ebbm_read_json_if_present(&file);
    read_special_tokens(tokenizer, settings);
    json_decref(settings);
    file = ebbm_source(context, op, folder, "tokenizer_config.json");
    settings = ebbm_read_json_if_present(&file);
    read_special_tokens(tokenizer, settings);

    struct buffer chat = {context};
    file = ebbm_source(context, op, folder, "chat_template.jinja");
    if (ebbm_exists(&file))
        ebbm_read_file(&file, &chat);
    else if (*template_in(settings))
        ebbm_print(&chat, "%s", template_in(settings));
    tokenizer->chat_source = chat.data;
    json_decref(settings);
    if (ebb_check(context))
        return;
    if (*text_in(tokenizer->variables, "bos_token"))
        tokenizer->bos = ebbm_find_any_token(tokenizer, text_in(tokenizer->variables, "bos_token"));
    if (*text_in(tokenizer->variables, "eos_token"))
        tokenizer->eos = ebbm_find_any_token(tokenizer, text_in(tokenizer->variables, "eos_token"));
}

static void read_tokenizer(ebb_tokenizer *tokenizer, const char *path)
{
    const bool is_folder = ebbm_is_folder(path);
    if (!is_folder && !ebbm_ends_with(path, ".json")) {
        ebb_gguf *gguf = ebb_load_gguf(tokenizer->context, path, (ebb_load_options){.lazy = true});
        if (gguf)
            ebbm_read_gguf_vocabulary(tokenizer, gguf);
        ebb_gguf_free(gguf);
        return;
    }
    if (is_folder)
        tokenizer->source =
            ebbm_source(tokenizer->context, tokenizer->source.op, path, "tokenizer.json");
    ebbm_read_tokenizer_json(tokenizer);
    if (is_folder)
        read_settings(tokenizer, path);
}

ebb_tokenizer *ebb_tokenizer_open(ebb_context *context, const char *path)
{
    const struct source source = ebbm_source(context, "tokenizer_open", path, NULL);
    ebb_tokenizer *tokenizer =
        ebbm_check_model_path(&source) ? ebbm_allocated(context, malloc(sizeof *tokenizer)) : NULL;
    if (!tokenizer)
        return NULL;
    *tokenizer = (ebb_tokenizer){context,
                                 source,
                                 .texts = {context},
                                 .unknown = NO_TOKEN,
                                 .added = {context},
                                 .bos = NO_TOKEN,
                                 .eos = NO_TOKEN,
                                 .decoded = {context}};
    if ((tokenizer->variables = ebbm_allocated(context, json_object())))
        read_tokenizer(tokenizer, path);
    if (!ebb_check(context))
        return tokenizer;
    ebb_tokenizer_free(tokenizer);
    return NULL;
}

void ebb_tokenizer_free(ebb_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    const struct added_token *added = (const struct added_token *)tokenizer->added.data;
    for (size_t index = 0; index < tokenizer->added.size / sizeof *added; index++)
        free((void *)added[index].pattern.data);
    for (int index = 0; index < tokenizer->stage_count; index++) {
        free(tokenizer->stages[index].pattern);
        pcre2_code_free(tokenizer->stages[index].code);
    }
    ebbm_template_free(tokenizer->chat);
    json_decref(tokenizer->variables);
    void *blocks[] = {
        tokenizer->texts.data, tokenizer->tokens,      tokenizer->by_text,      tokenizer->merges,
        tokenizer->added.data, tokenizer->chat_source, tokenizer->decoded.data, tokenizer};
    for (int index = 0; index < LENGTH(blocks); index++)
        free(blocks[index]);
}
