/* Reading tokenizer.json. Its truncation and padding are for batches, and are left to the caller,
 * as transformers does. */
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

static void refuse(const ebb_tokenizer *tokenizer, const char *part, const char *name)
{
    ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                "its %s \"%.100s\" is not implemented, or not with these settings or in this order",
                part, name);
}

static bool is_type(const json_t *step, const char *type)
{
    return strcmp(text_in(step, "type"), type) == 0;
}

static bool flag_in(const json_t *object, const char *key, bool usual)
{
    return member_of(object, key) ? json_is_true(member_of(object, key)) : usual;
}

typedef void step_reader(ebb_tokenizer *tokenizer, const json_t *step);

/* A step may be a Sequence, which lists more under `key`. */
static void read_steps(ebb_tokenizer *tokenizer, const json_t *step, const char *key,
                       step_reader *read)
{
    if (step && !is_type(step, "Sequence"))
        read(tokenizer, step);
    else
        for (size_t index = 0; index < json_array_size(member_of(step, key)); index++)
            read_steps(tokenizer, json_array_get(member_of(step, key), index), key, read);
}

static void read_normalizer(ebb_tokenizer *tokenizer, const json_t *step)
{
    const char *type = text_in(step, "type");
    bool is_first =
        !tokenizer->unicode_form && !tokenizer->prepends_metaspace && !tokenizer->replaces_spaces;
    if (ebbm_is_among(type, "NFC NFD NFKC NFKD") && is_first)
        tokenizer->unicode_form = UTF8PROC_STABLE | (strchr(type, 'K') ? UTF8PROC_COMPAT : 0) |
                                  (strchr(type, 'C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    else if (is_type(step, "Prepend") && !strcmp(text_in(step, "prepend"), METASPACE) &&
             !tokenizer->prepends_metaspace)
        tokenizer->prepends_metaspace = true;
    else if (is_type(step, "Replace") &&
             !strcmp(text_in(member_of(step, "pattern"), "String"), " ") &&
             !strcmp(text_in(step, "content"), METASPACE))
        tokenizer->replaces_spaces = true;
    else
        refuse(tokenizer, "normalizer", type);
}

static void read_metaspace(ebb_tokenizer *tokenizer, const json_t *step)
{
    const char *scheme = text_in(step, "prepend_scheme");
    struct stage stage = {STAGE_METASPACE, PREPEND_ALWAYS};
    if (strcmp(scheme, "first") == 0)
        stage.prepend = PREPEND_FIRST;
    if (strcmp(scheme, "never") == 0 || !flag_in(step, "add_prefix_space", true))
        stage.prepend = PREPEND_NEVER;
    ebbm_add_stage(tokenizer, stage);
    if (flag_in(step, "split", true))
        ebbm_add_split(tokenizer, METASPACE "[^" METASPACE "]*");
}

/* Words stay raw bytes until BPE, so ByteLevel must be the last step. */
static void read_pre_tokenizer(ebb_tokenizer *tokenizer, const json_t *step)
{
    const char *pattern = text_in(member_of(step, "pattern"), "Regex");
    bool is_too_late = tokenizer->byte_level;
    if (is_type(step, "ByteLevel") && !is_too_late) {
        tokenizer->byte_level = true;
        if (flag_in(step, "add_prefix_space", true))
            ebbm_add_stage(tokenizer, (struct stage){STAGE_PREFIX_SPACE});
        if (flag_in(step, "use_regex", true))
            ebbm_add_split(tokenizer, GPT2_PATTERN);
    } else if (is_type(step, "Digits") && !is_too_late) {
        ebbm_add_split(tokenizer, flag_in(step, "individual_digits", false) ? DIGIT_PATTERN
                                                                            : DIGIT_PATTERN "+");
    } else if (is_type(step, "Split") && !is_too_late && *pattern &&
               strlen(pattern) ==
                   json_string_length(member_of(member_of(step, "pattern"), "Regex")) &&
               !strcmp(text_in(step, "behavior"), "Isolated")) {
        ebbm_add_split(tokenizer, pattern);
    } else if (is_type(step, "Metaspace") && !is_too_late &&
               !strcmp(text_in(step, "replacement"), METASPACE)) {
        read_metaspace(tokenizer, step);
    } else {
        refuse(tokenizer, "pre_tokenizer", text_in(step, "type"));
    }
}

static void read_post_processor(ebb_tokenizer *tokenizer, const json_t *step)
{
    if (is_type(step, "ByteLevel")) /* it only trims offsets */
        return;
    bool is_known = is_type(step, "TemplateProcessing") && !tokenizer->around_count[0] &&
                    !tokenizer->around_count[1];
    int texts = 0;
    for (size_t index = 0; is_known && index < json_array_size(member_of(step, "single"));
         index++) {
        const json_t *item = json_array_get(member_of(step, "single"), index);
        const char *name = text_in(member_of(item, "SpecialToken"), "id");
        const json_t *ids = member_of(member_of(member_of(step, "special_tokens"), name), "ids");
        texts += member_of(item, "Sequence") != NULL;
        for (size_t place = 0; is_known && place < json_array_size(ids); place++) {
            json_int_t id = json_integer_value(json_array_get(ids, place));
            int *count = &tokenizer->around_count[texts > 0];
            if ((is_known = *count < MOST_AROUND && id >= 0 && id < tokenizer->token_count))
                tokenizer->around[texts > 0][(*count)++] = (int32_t)id;
        }
    }
    if (!is_known || texts != 1)
        refuse(tokenizer, "post_processor", text_in(step, "type"));
}

/* Jansson takes no NUL in a key, and SentencePiece's vocabularies have such tokens. So in keys it
 * is read as a noncharacter that the file has nowhere. */
#define STAND_IN "\ufdef"

/* Returns whether there were any. */
static bool replace_nuls_in_keys(const struct source *source, char *text)
{
    const bool is_taken = strstr(text, STAND_IN) || strcasestr(text, "\\ufdef");
    bool has_any = false;
    for (char *start = strchr(text, '"'), *end; start; start = *end ? strchr(end + 1, '"') : NULL) {
        for (end = start + 1; *end && *end != '"';)
            end += *end == '\\' && end[1] ? 2 : 1;
        const bool is_key = *end && end[1 + strspn(end + 1, " \t\r\n")] == ':';
        for (char *at = start; is_key && at < end; at += *at == '\\' ? 2 : 1) {
            if (strncmp(at, "\\u0000", 6) != 0)
                continue;
            memcpy(at, "\\ufdef", 6); /* NOLINT(*-not-null-terminated-result) */
            has_any = true;
        }
    }
    if (has_any && is_taken)
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED, "it has both U+0000 and U+FDEF");
    return has_any;
}

static ebb_text with_nuls(ebb_text key, struct buffer *text)
{
    text->size = 0;
    for (const char *at; (at = strstr(key.data, STAND_IN));
         key = text_after(key, (size_t)(at - key.data) + strlen(STAND_IN))) {
        ebbm_append(text, key.data, (size_t)(at - key.data));
        ebbm_append(text, "", 1);
    }
    ebbm_append(text, key.data, key.bytes);
    return (ebb_text){text->data, text->size};
}

static void read_model(ebb_tokenizer *tokenizer, const json_t *model, size_t added_count,
                       bool has_nuls)
{
    json_t *vocabulary = member_of(model, "vocab"), *merges = member_of(model, "merges"),
           *value = NULL;
    if (!json_is_array(merges) || (*text_in(model, "type") && !is_type(model, "BPE")))
        refuse(tokenizer, "model", text_in(model, "type"));
    ebbm_refuse_unknown(&tokenizer->source, (json_t *)model,
                        "type vocab merges unk_token fuse_unk byte_fallback ignore_merges");
    tokenizer->byte_fallback = flag_in(model, "byte_fallback", false);
    tokenizer->fuse_unknown = flag_in(model, "fuse_unk", false);
    tokenizer->ignore_merges = flag_in(model, "ignore_merges", false);
    if (tokenizer->byte_level == tokenizer->byte_fallback)
        ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                    "its BPE must be either byte-level or have byte_fallback");
    if (!ebbm_reserve_tokens(tokenizer, json_object_size(vocabulary) + added_count))
        return;
    const char *key = NULL;
    size_t length = 0, index = 0;
    struct buffer mended = {tokenizer->context};
    json_object_keylen_foreach (vocabulary, key, length, value)
        ebbm_set_token(
            tokenizer, json_is_integer(value) ? json_integer_value(value) : -1,
            has_nuls ? with_nuls((ebb_text){key, length}, &mended) : (ebb_text){key, length}, true);
    free(mended.data);
    if (member_of(model, "unk_token") &&
        (tokenizer->unknown =
             ebbm_find_token(tokenizer, text_of_json(member_of(model, "unk_token")))) == NO_TOKEN)
        ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT, "its vocabulary lacks its unk_token");
    ebbm_reserve_merges(tokenizer, json_array_size(merges));
    json_array_foreach (merges, index, value) {
        if (json_is_string(value))
            ebbm_add_joined_merge(tokenizer, text_of_json(value));
        else
            ebbm_add_merge(tokenizer, text_of_json(json_array_get(value, 0)),
                           text_of_json(json_array_get(value, 1)));
    }
}

/* `tokenizers` numbers the new ones itself, so a file that numbers them otherwise is ambiguous. */
static void read_added_tokens(ebb_tokenizer *tokenizer, const json_t *list, int32_t next)
{
    for (size_t index = 0; index < json_array_size(list) && !ebb_check(tokenizer->context);
         index++) {
        const json_t *entry = json_array_get(list, index);
        const ebb_text content = text_of_json(member_of(entry, "content"));
        struct added_token token = {
            ebbm_find_token(tokenizer, content), flag_in(entry, "lstrip", false),
            flag_in(entry, "rstrip", false), flag_in(entry, "normalized", true)};
        if (token.id == NO_TOKEN)
            ebbm_set_token(tokenizer, token.id = next++, content, false);
        if (!content.bytes || token.id != json_integer_value(member_of(entry, "id")) ||
            flag_in(entry, "single_word", false))
            ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                        "its added token \"%.100s\" is empty or single_word, or has not the id %d",
                        content.data, token.id);
        ebbm_add_token(tokenizer, token, flag_in(entry, "special", false));
    }
    while (tokenizer->token_count > 0 &&
           tokenizer->tokens[tokenizer->token_count - 1].kind == TOKEN_UNUSED)
        tokenizer->token_count--;
}

void ebbm_read_tokenizer_json(ebb_tokenizer *tokenizer)
{
    struct buffer text = {tokenizer->context};
    const bool has_nuls = ebbm_read_file(&tokenizer->source, &text) &&
                          replace_nuls_in_keys(&tokenizer->source, text.data);
    json_t *root = ebbm_parse_object(&tokenizer->source, &text);
    if (!root)
        return;
    const json_t *model = member_of(root, "model"), *added = member_of(root, "added_tokens");
    if (*text_in(model, "type") && !is_type(model, "BPE")) /* the cause that says most */
        refuse(tokenizer, "model", text_in(model, "type"));
    read_steps(tokenizer, member_of(root, "normalizer"), "normalizers", read_normalizer);
    read_steps(tokenizer, member_of(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer);
    read_model(tokenizer, model, json_array_size(added), has_nuls);
    read_added_tokens(tokenizer, added, (int32_t)json_object_size(member_of(model, "vocab")));
    read_steps(tokenizer, member_of(root, "post_processor"), "processors", read_post_processor);
    ebbm_finish_vocabulary(tokenizer);
    json_decref(root);
}
