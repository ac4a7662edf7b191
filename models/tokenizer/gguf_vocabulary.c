/* A tokenizer in GGUF's keys, read and written. GGUF names a byte-level pipeline and does not
 * describe it. A SentencePiece vocabulary there has no merges: any two tokens merge if they make a
 * third, the one with the highest score first. */
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

#define KEY(name) "tokenizer.ggml." name
#define WORDS_WITH(digits)                                               \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE };

static const struct pipeline {
    const char *name, *aliases, *patterns[2];
    bool ignore_merges, has_bos;
    int unicode_form;
} pipelines[] = {
    {"gpt-2", "", {GPT2_PATTERN}},
    {"smollm", "", {DIGIT_PATTERN, GPT2_PATTERN}},
    {"llama-bpe", "llama3 llama-v3", {WORDS_WITH("\\p{N}{1,3}")}, true, true},
    {"qwen2",
     "deepseek-r1-qwen",
     {WORDS_WITH("\\p{N}")},
     .unicode_form = UTF8PROC_STABLE | UTF8PROC_COMPOSE},
};

static const struct pipeline *read_pipeline(ebb_tokenizer *tokenizer, const char *name)
{
    for (const struct pipeline *row = pipelines; row < pipelines + LENGTH(pipelines); row++) {
        if (strcmp(name, row->name) != 0 && !ebbm_is_among(name, row->aliases))
            continue;
        for (int index = 0; index < LENGTH(row->patterns) && row->patterns[index]; index++)
            ebbm_add_split(tokenizer, row->patterns[index]);
        tokenizer->ignore_merges = row->ignore_merges;
        tokenizer->unicode_form = row->unicode_form;
        return row;
    }
    ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                "its " KEY("pre") " \"%.100s\" is not implemented: use the model's own folder",
                name);
    return NULL;
}

/* With `count` items, unless that is 0. */
static const ebb_gguf_value *require_list(const ebb_tokenizer *tokenizer, const ebb_gguf *gguf,
                                          const char *key, bool of_texts, size_t count)
{
    const ebb_gguf_value *list = ebb_gguf_get(gguf, key);
    if (list && list->is_array && (list->type == EBB_GGUF_STRING) == of_texts &&
        (!count || list->count == count))
        return list;
    ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT,
                "its %s is missing, or no such list as it should be", key);
    return NULL;
}

static ebb_text text_at(const ebb_gguf_value *list, size_t index)
{
    const ebb_gguf_string *string = (const ebb_gguf_string *)list->items + index;
    return (ebb_text){string->text, string->bytes};
}

struct scored_split {
    double score;
    int32_t id;
    uint32_t at;
};

static int compare_splits(const void *left, const void *right)
{
    const struct scored_split *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->id != b->id ? a->id - b->id : (a->at > b->at) - (a->at < b->at);
}

static void derive_merges(ebb_tokenizer *tokenizer, const ebb_gguf_value *scores)
{
    enum { LONGEST_TOKEN = 1024 };
    struct buffer found = {tokenizer->context};
    for (int32_t id = 0; id < tokenizer->token_count && !ebb_check(tokenizer->context); id++) {
        const ebb_text text = text_of_token(tokenizer, id);
        const double score = ebbm_gguf_item(scores, (size_t)id);
        if (isnan(score) || text.bytes > LONGEST_TOKEN)
            ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT,
                        "token %d has no score, or over %d bytes", id, LONGEST_TOKEN);
        else if (tokenizer->tokens[id].kind == TOKEN_NORMAL)
            for (uint32_t at = 1; at < text.bytes; at++)
                if (ebbm_find_token(tokenizer, (ebb_text){text.data, at}) != NO_TOKEN &&
                    ebbm_find_token(tokenizer, text_after(text, at)) != NO_TOKEN)
                    ebbm_append(&found, &(struct scored_split){score, id, at},
                                sizeof(struct scored_split));
    }
    struct scored_split *splits = (struct scored_split *)found.data;
    const size_t count = found.size / sizeof *splits;
    if (ebbm_reserve_merges(tokenizer, count) && count)
        qsort(splits, count, sizeof *splits, compare_splits);
    for (size_t index = 0; index < count; index++) {
        const ebb_text text = text_of_token(tokenizer, splits[index].id);
        ebbm_add_merge(tokenizer, (ebb_text){text.data, splits[index].at},
                       text_after(text, splits[index].at));
    }
    free(found.data);
}

static void read_tokens(ebb_tokenizer *tokenizer, const ebb_gguf *gguf)
{
    const ebb_gguf_value *tokens = require_list(tokenizer, gguf, KEY("tokens"), true, 0);
    if (!tokens || !ebbm_reserve_tokens(tokenizer, tokens->count))
        return;
    const ebb_gguf_value *types =
        require_list(tokenizer, gguf, KEY("token_type"), false, tokens->count);
    for (int32_t id = 0; types && id < tokenizer->token_count; id++) {
        const double type = ebbm_gguf_item(types, (size_t)id);
        if (type != UNUSED)
            ebbm_set_token(tokenizer, id, text_at(tokens, (size_t)id), true);
        if (type == UNKNOWN || type == CONTROL || type == USER_DEFINED)
            ebbm_add_token(tokenizer, (struct added_token){id}, type != USER_DEFINED);
    }
    const ebb_gguf_value *list =
        require_list(tokenizer, gguf, tokenizer->byte_level ? KEY("merges") : KEY("scores"),
                     tokenizer->byte_level, tokenizer->byte_level ? 0 : tokens->count);
    if (list && !tokenizer->byte_level)
        derive_merges(tokenizer, list);
    else if (list && ebbm_reserve_merges(tokenizer, list->count))
        for (size_t index = 0; index < list->count; index++)
            ebbm_add_joined_merge(tokenizer, text_at(list, index));
}

/* It also gives the chat template a variable with the token's text. */
static int32_t read_id(ebb_tokenizer *tokenizer, const ebb_gguf *gguf, const char *key,
                       const char *variable)
{
    double id = ebbm_gguf_number(gguf, key, NO_TOKEN);
    if (!(id >= 0 && id < tokenizer->token_count) || ebb_check(tokenizer->context))
        return NO_TOKEN;
    const ebb_text text = text_of_token(tokenizer, (int32_t)id);
    if (json_object_set_new(tokenizer->variables, variable, json_stringn(text.data, text.bytes)))
        ebbm_allocated(tokenizer->context, NULL);
    return (int32_t)id;
}

void ebbm_read_gguf_vocabulary(ebb_tokenizer *tokenizer, const ebb_gguf *gguf)
{
    const char *model = ebbm_gguf_text(gguf, KEY("model")),
               *chat = ebbm_gguf_text(gguf, "tokenizer.chat_template");
    const struct pipeline *pipeline = NULL;
    if (!ebbm_is_among(model, "gpt2 llama") ||
        ebbm_gguf_number(gguf, KEY("remove_extra_whitespaces"), 0) != 0)
        ebbm_reject(
            &tokenizer->source, EBB_ERROR_UNSUPPORTED,
            "its " KEY(
                "model") " \"%.100s\" is not implemented, or not with remove_extra_whitespaces",
            model);
    if ((tokenizer->byte_level = strcmp(model, "gpt2") == 0))
        pipeline = read_pipeline(tokenizer, ebbm_gguf_text(gguf, KEY("pre")));
    tokenizer->byte_fallback = tokenizer->replaces_spaces = tokenizer->fuse_unknown =
        !tokenizer->byte_level;
    tokenizer->prepends_metaspace =
        !tokenizer->byte_level && ebbm_gguf_number(gguf, KEY("add_space_prefix"), 1) != 0;
    read_tokens(tokenizer, gguf);
    ebbm_finish_vocabulary(tokenizer);
    tokenizer->bos = read_id(tokenizer, gguf, KEY("bos_token_id"), "bos_token");
    tokenizer->eos = read_id(tokenizer, gguf, KEY("eos_token_id"), "eos_token");
    if (!tokenizer->byte_level)
        tokenizer->unknown = read_id(tokenizer, gguf, KEY("unknown_token_id"), "unk_token");
    if (tokenizer->bos != NO_TOKEN &&
        ebbm_gguf_number(gguf, KEY("add_bos_token"), !pipeline || pipeline->has_bos) != 0)
        tokenizer->around[0][tokenizer->around_count[0]++] = tokenizer->bos;
    if (tokenizer->eos != NO_TOKEN && ebbm_gguf_number(gguf, KEY("add_eos_token"), 0) != 0)
        tokenizer->around[1][tokenizer->around_count[1]++] = tokenizer->eos;
    if (*chat)
        tokenizer->chat_source = ebbm_allocated(tokenizer->context, strdup(chat));
}

static bool is_pipeline(const ebb_tokenizer *tokenizer, const struct pipeline *row)
{
    bool matches = tokenizer->stage_count == 1 + !!row->patterns[1] &&
                   tokenizer->ignore_merges == row->ignore_merges &&
                   (!tokenizer->unicode_form || tokenizer->unicode_form == row->unicode_form);
    for (int index = 0; matches && index < tokenizer->stage_count; index++)
        matches = tokenizer->stages[index].pattern &&
                  !strcmp(tokenizer->stages[index].pattern, row->patterns[index]);
    return matches;
}

static void write_pipeline(const ebb_tokenizer *tokenizer, ebb_gguf *gguf)
{
    const char *name = NULL;
    for (int index = 0; tokenizer->byte_level && index < LENGTH(pipelines); index++)
        name = is_pipeline(tokenizer, &pipelines[index]) ? pipelines[index].name : name;
    bool by_stage = tokenizer->stage_count == 1 && tokenizer->stages[0].kind == STAGE_METASPACE;
    if (!tokenizer->byte_level && !tokenizer->unicode_form && !tokenizer->ignore_merges &&
        (by_stage || (tokenizer->replaces_spaces && !tokenizer->stage_count)))
        name = "default";
    if (!name || tokenizer->around_count[0] > 1 || tokenizer->around_count[1] > 1)
        ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                    "GGUF has no name that is known for this tokenizer: export a folder, and "
                    "convert that with llama.cpp's own script");
    ebbm_set_gguf_text(gguf, KEY("model"), tokenizer->byte_level ? "gpt2" : "llama");
    ebbm_set_gguf_text(gguf, KEY("pre"), name ? name : "");
    ebbm_set_gguf_number(gguf, KEY("add_space_prefix"), EBB_GGUF_BOOL,
                         tokenizer->prepends_metaspace ||
                             (by_stage && tokenizer->stages[0].prepend));
}

/* Turns texts that lie end to end into a key, and empties them. `lengths` has an int64 for each. */
static void set_texts(ebb_gguf *gguf, const char *key, struct buffer *texts, struct buffer *lengths)
{
    struct buffer list = {texts->context};
    for (int64_t index = 0, at = 0; index < id_count(lengths) && !ebb_check(texts->context);
         at += ids_in(lengths)[index++])
        ebbm_append(&list, &(ebb_gguf_string){texts->data + at, (size_t)ids_in(lengths)[index]},
                    sizeof(ebb_gguf_string));
    ebb_gguf_set(
        gguf, key,
        (ebb_gguf_value){EBB_GGUF_STRING, list.data, true, list.size / sizeof(ebb_gguf_string)});
    free(list.data);
    texts->size = lengths->size = 0;
}

static int32_t type_of(const ebb_tokenizer *tokenizer, int64_t id)
{
    static const int32_t by_kind[] = {UNUSED, NORMAL, USER_DEFINED, CONTROL};
    for (int byte = 0; !tokenizer->byte_level && byte < 256; byte++)
        if (tokenizer->of_byte[byte] == id)
            return BYTE;
    return id >= tokenizer->token_count ? UNUSED
           : id == tokenizer->unknown   ? UNKNOWN
                                        : by_kind[tokenizer->tokens[id].kind];
}

static void write_tokens(const ebb_tokenizer *tokenizer, ebb_gguf *gguf, int64_t count,
                         int32_t *types, float *scores, const struct merge **by_rank)
{
    struct buffer texts = {tokenizer->context}, lengths = {tokenizer->context};
    for (int64_t id = 0; id < count; id++) {
        size_t start = texts.size;
        if ((types[id] = type_of(tokenizer, id)) == UNUSED)
            ebbm_print(&texts, "[PAD%" PRId64 "]", id);
        else
            ebbm_append(&texts, text_of_token(tokenizer, id).data,
                        text_of_token(tokenizer, id).bytes);
        push_id(&lengths, (int64_t)(texts.size - start));
        scores[id] = -(float)tokenizer->merge_count;
    }
    set_texts(gguf, KEY("tokens"), &texts, &lengths);
    for (size_t bucket = 0; bucket < tokenizer->merge_buckets; bucket++)
        if (tokenizer->merges[bucket].result != NO_TOKEN)
            by_rank[tokenizer->merges[bucket].rank] = &tokenizer->merges[bucket];
    for (int32_t rank = 0; rank < tokenizer->merge_count; rank++) {
        if (!by_rank[rank]) /* a later merge repeats it */
            continue;
        const ebb_text left = text_of_token(tokenizer, by_rank[rank]->left),
                       right = text_of_token(tokenizer, by_rank[rank]->right);
        ebbm_append(&texts, left.data, left.bytes);
        ebbm_append(&texts, " ", 1);
        ebbm_append(&texts, right.data, right.bytes);
        push_id(&lengths, (int64_t)(left.bytes + 1 + right.bytes));
        scores[by_rank[rank]->result] = fmaxf(scores[by_rank[rank]->result], -(float)rank);
    }
    if (tokenizer->byte_level)
        set_texts(gguf, KEY("merges"), &texts, &lengths);
    else
        ebb_gguf_set(gguf, KEY("scores"),
                     (ebb_gguf_value){EBB_GGUF_FLOAT32, scores, true, (size_t)count});
    ebb_gguf_set(gguf, KEY("token_type"),
                 (ebb_gguf_value){EBB_GGUF_INT32, types, true, (size_t)count});
    free(texts.data);
    free(lengths.data);
}

void ebbm_write_gguf_vocabulary(const ebb_tokenizer *tokenizer, ebb_gguf *gguf, int64_t count)
{
    write_pipeline(tokenizer, gguf);
    if (count < tokenizer->token_count)
        ebbm_reject(&tokenizer->source, EBB_ERROR_SHAPE, "it has more tokens than the model");
    int32_t *types = calloc((size_t)count, sizeof *types);
    float *scores = calloc((size_t)count, sizeof *scores);
    const struct merge **by_rank = calloc((size_t)tokenizer->merge_count + 1, sizeof(void *));
    if (!types || !scores || !by_rank)
        ebbm_allocated(tokenizer->context, NULL);
    else if (!ebb_check(tokenizer->context))
        write_tokens(tokenizer, gguf, count, types, scores, by_rank);
    free(types);
    free(scores);
    free(by_rank);
    const struct {
        const char *key;
        int32_t id;
    } ids[] = {{KEY("bos_token_id"),
                tokenizer->around_count[0] ? tokenizer->around[0][0] : tokenizer->bos},
               {KEY("eos_token_id"), tokenizer->eos},
               {KEY("unknown_token_id"), tokenizer->unknown}};
    for (int index = 0; index < LENGTH(ids); index++)
        if (ids[index].id != NO_TOKEN)
            ebbm_set_gguf_number(gguf, ids[index].key, EBB_GGUF_UINT32, ids[index].id);
    ebbm_set_gguf_number(gguf, KEY("add_bos_token"), EBB_GGUF_BOOL, tokenizer->around_count[0]);
    ebbm_set_gguf_number(gguf, KEY("add_eos_token"), EBB_GGUF_BOOL, tokenizer->around_count[1]);
    if (tokenizer->chat_source)
        ebbm_set_gguf_text(gguf, "tokenizer.chat_template", tokenizer->chat_source);
}
