/* From text to ids: added tokens, the normalizer and the pre-tokenizer's stages. */
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

struct encoder {
    const ebb_tokenizer *tokenizer;
    struct encoding encoding;
    struct buffer *ids;
    int64_t escapes_passed;
    pcre2_match_data *match;
    struct buffer work[2];
};

/* Where a piece lies. One that continues another text is never the first, and gets no prefix. */
enum place { LATER, FIRST, CONTINUING };

static void run_stages(struct encoder *encoder, int number, ebb_text piece, enum place place);

static void split(struct encoder *encoder, int number, ebb_text text, enum place place)
{
    const ebb_tokenizer *tokenizer = encoder->tokenizer;
    for (size_t done = 0; done < text.bytes && !ebb_check(tokenizer->context);) {
        int result = pcre2_match(tokenizer->stages[number].code, (PCRE2_SPTR)text.data, text.bytes,
                                 done, PCRE2_NO_UTF_CHECK, encoder->match, NULL);
        if (result < PCRE2_ERROR_NOMATCH)
            ebb_fail(tokenizer->context,
                     result == PCRE2_ERROR_NOMEMORY ? EBB_ERROR_MEMORY : EBB_ERROR_OVERFLOW,
                     "tokenize", "text",
                     "a run of it is too long for the tokenizer's pattern, or for memory");
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(encoder->match);
        const size_t start = result < 0 ? text.bytes : found[0],
                     end = result < 0 ? text.bytes : found[1];
        run_stages(encoder, number + 1, (ebb_text){text.data + done, start - done},
                   done ? LATER : place);
        run_stages(encoder, number + 1, (ebb_text){text.data + start, end - start},
                   start ? LATER : place);
        done = end;
    }
}

static void run_stages(struct encoder *encoder, int number, ebb_text piece, enum place place)
{
    const ebb_tokenizer *tokenizer = encoder->tokenizer;
    if (!piece.bytes || ebb_check(tokenizer->context))
        return;
    if (number == tokenizer->stage_count) {
        ebbm_encode_word(tokenizer, piece, encoder->ids, encoder->work);
        return;
    }
    const struct stage *stage = &tokenizer->stages[number];
    if (stage->kind == STAGE_SPLIT) {
        split(encoder, number, piece, place);
        return;
    }
    struct buffer changed = {tokenizer->context};
    bool may_get_prefix = place != CONTINUING && *piece.data != ' ';
    if (stage->kind == STAGE_PREFIX_SPACE) {
        ebbm_append(&changed, " ", may_get_prefix);
        ebbm_append(&changed, piece.data, piece.bytes);
    } else {
        if (may_get_prefix && !starts_with(piece, METASPACE) &&
            (stage->prepend == PREPEND_ALWAYS ||
             (stage->prepend == PREPEND_FIRST && place == FIRST)))
            ebbm_append(&changed, METASPACE, strlen(METASPACE));
        ebbm_append_with_metaspace(&changed, piece);
    }
    run_stages(encoder, number + 1, (ebb_text){changed.data, changed.size}, place);
    free(changed.data);
}

const struct added_token *ebbm_match_added(const ebb_tokenizer *tokenizer, ebb_text text,
                                           bool normalized)
{
    const int *from = &tokenizer->added_from[(unsigned char)*text.data];
    for (int index = from[0]; index < from[1]; index++) {
        const struct added_token *token = (const struct added_token *)tokenizer->added.data + index;
        if (token->normalized == normalized && token->pattern.bytes <= text.bytes &&
            memcmp(token->pattern.data, text.data, token->pattern.bytes) == 0)
            return token;
    }
    return NULL;
}

static bool stays_text(struct encoder *encoder, const struct added_token *token, size_t offset)
{
    const struct buffer *escapes = encoder->encoding.escapes;
    if (encoder->tokenizer->tokens[token->id].kind != TOKEN_SPECIAL)
        return false;
    if (!encoder->encoding.special || !escapes || !escapes->size)
        return !encoder->encoding.special;
    if (token->normalized) /* the offsets are those from before normalizing */
        ebbm_reject(&encoder->tokenizer->source, EBB_ERROR_UNSUPPORTED,
                    "a message has a special token in its text, which this tokenizer cannot tell "
                    "from the template's own");
    while (encoder->escapes_passed < id_count(escapes) - 1 &&
           ids_in(escapes)[encoder->escapes_passed] < (int64_t)offset)
        encoder->escapes_passed++;
    return ids_in(escapes)[encoder->escapes_passed] == (int64_t)offset;
}

static void split_at_added(struct encoder *encoder, ebb_text text, bool normalized,
                           enum place place);

static void encode_between_added(struct encoder *encoder, ebb_text text, bool normalized,
                                 enum place place)
{
    if (normalized) {
        run_stages(encoder, 0, text, place);
        return;
    }
    struct buffer normal = {encoder->tokenizer->context};
    ebbm_normalize(encoder->tokenizer, text, place == CONTINUING, &normal);
    if (normal.data)
        split_at_added(encoder, (ebb_text){normal.data, normal.size}, true, place);
    free(normal.data);
}

/* Takes the leftmost and then the longest match. A special token that stays text hides any match
 * within it, as in `tokenizers`. */
static void split_at_added(struct encoder *encoder, ebb_text text, bool normalized,
                           enum place place)
{
    size_t done = 0;
    int32_t point = 0;
    for (size_t at = 0, next; at < text.bytes; at = next) {
        const struct added_token *token =
            ebbm_match_added(encoder->tokenizer, text_after(text, at), normalized);
        next = at + (token ? token->pattern.bytes : 1);
        if (!token || stays_text(encoder, token, at))
            continue;
        ebb_text before = {text.data + done, at > done ? at - done : 0};
        for (size_t length; token->lstrip && before.bytes &&
                            (length = last_character(before, &point), is_white_space(point));)
            before.bytes -= length;
        encode_between_added(encoder, before, normalized, done ? LATER : place);
        push_id(encoder->ids, token->id);
        done = next;
        for (size_t length;
             token->rstrip && done < text.bytes &&
             (length = first_character(text_after(text, done), &point), is_white_space(point));)
            done += length;
    }
    encode_between_added(encoder, text_after(text, done), normalized, done ? LATER : place);
}

void ebbm_encode(const ebb_tokenizer *tokenizer, ebb_text text, struct encoding encoding,
                 struct buffer *ids)
{
    ebb_context *context = tokenizer->context;
    size_t valid = ebbm_valid_bytes(text);
    if (valid < text.bytes)
        ebb_fail(context, EBB_ERROR_FORMAT, "tokenize", "text",
                 "it is not UTF-8, from byte %zu on: convert it with iconv", valid);
    struct encoder encoder = {tokenizer, encoding, ids, .work = {{context}, {context}}};
    encoder.match = ebbm_allocated(context, pcre2_match_data_create(1, NULL));
    if (!ebb_check(context) && text.bytes)
        split_at_added(&encoder, text, false, encoding.continues ? CONTINUING : FIRST);
    pcre2_match_data_free(encoder.match);
    free(encoder.work[0].data);
    free(encoder.work[1].data);
}

void ebbm_encode_around(const ebb_tokenizer *tokenizer, bool after, struct buffer *ids)
{
    for (int index = 0; index < tokenizer->around_count[after]; index++)
        push_id(ids, tokenizer->around[after][index]);
}

void ebbm_encode_opening(const ebb_tokenizer *tokenizer, ebb_text text, bool special,
                         struct buffer *ids)
{
    if (!special || !tokenizer->around_count[0] || !text.data ||
        !starts_with(text, text_of_token(tokenizer, tokenizer->around[0][0]).data))
        ebbm_encode_around(tokenizer, false, ids);
}

ebb_tensor ebb_tokenize(ebb_tokenizer *tokenizer, const char *text, size_t bytes,
                        ebb_tokenize_options options)
{
    if (tokenizer && bytes && !text)
        ebb_fail(tokenizer->context, EBB_ERROR_ARGUMENT, "tokenize", "text", "it is NULL");
    if (!tokenizer || ebb_check(tokenizer->context))
        return ebb_failed(tokenizer ? tokenizer->context : NULL);
    struct buffer ids = {tokenizer->context};
    if (!options.bare)
        ebbm_encode_opening(tokenizer, (ebb_text){text, bytes},
                            options.special && options.is_prompt, &ids);
    ebbm_encode(tokenizer, (ebb_text){text, bytes}, (struct encoding){options.special}, &ids);
    if (!options.bare && !options.is_prompt)
        ebbm_encode_around(tokenizer, true, &ids);
    ebb_tensor result = ebbm_tensor_of_ids(&ids);
    free(ids.data);
    return result;
}
