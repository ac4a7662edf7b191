/* From ids to text. A token may end inside a character, so its bytes wait until that is whole. */
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

size_t ebbm_valid_bytes(ebb_text text)
{
    size_t valid = 0;
    for (int32_t point = 0; valid < text.bytes;) {
        size_t length = first_character(text_after(text, valid), &point);
        if (point < 0)
            break;
        valid += length;
    }
    return valid;
}

/* The reverse of ebbm_spell_bytes; negative for a character that spells no byte. */
static int byte_spelled_by(int32_t point)
{
    int rest = point - 256;
    return rest < 0      ? point
           : rest <= ' ' ? rest
           : rest < 67   ? rest - 33 + 0x7f
           : rest == 67  ? 0xad
                         : -1;
}

void ebbm_decode_token(const ebb_tokenizer *tokenizer, int64_t id, bool special,
                       struct buffer *bytes)
{
    /* A model's vocabulary may be padded beyond its tokenizer's. */
    unsigned kind =
        id >= 0 && id < tokenizer->token_count ? tokenizer->tokens[id].kind : TOKEN_UNUSED;
    if (kind == TOKEN_UNUSED || (kind == TOKEN_SPECIAL && !special))
        return;
    ebb_text text = text_of_token(tokenizer, id);
    if (!tokenizer->byte_level && text.bytes == strlen("<0x00>") && starts_with(text, "<0x")) {
        unsigned char byte = (unsigned char)strtoul(text.data + 3, NULL, 16);
        if (tokenizer->of_byte[byte] == id)
            text = (ebb_text){NULL};
        ebbm_append(bytes, &byte, !text.data);
    }
    for (size_t length = 0; text.bytes; text = text_after(text, length)) {
        int32_t point = 0;
        length = first_character(text, &point);
        int byte = tokenizer->byte_level ? (kind == TOKEN_NORMAL ? byte_spelled_by(point) : -1)
                   : starts_with(text, METASPACE) ? ' '
                                                  : -1;
        if (byte >= 0)
            ebbm_append(bytes, &(char){(char)byte}, 1);
        else
            ebbm_append(bytes, text.data, length);
    }
}

/* How many of the first bytes could begin a character, or 0: Unicode's "maximal subpart". The
 * second byte decides that, so it is tried with continuation bytes after it. */
static size_t unfinished_bytes(ebb_text text)
{
    const unsigned char lead = (unsigned char)*text.data;
    size_t length = lead >= 0xc2 && lead <= 0xf4;
    for (int32_t point = 0; length && length < text.bytes && length < 3; length++) {
        char padded[] = "\x80\x80\x80\x80";
        memcpy(padded, text.data, length + 1);
        first_character((ebb_text){padded, 4}, &point);
        if (point < 0)
            break;
    }
    return length;
}

void ebbm_take_characters(struct buffer *bytes, bool are_last, struct buffer *text)
{
    ebb_text rest = {bytes->data ? bytes->data : "", bytes->size};
    for (;;) {
        size_t valid = ebbm_valid_bytes(rest);
        ebbm_append(text, rest.data, valid);
        rest = text_after(rest, valid);
        size_t unfinished = rest.bytes ? unfinished_bytes(rest) : 0;
        if (!rest.bytes || (unfinished == rest.bytes && !are_last))
            break;
        ebbm_append(text, "\ufffd", strlen("\ufffd"));
        rest = text_after(rest, unfinished ? unfinished : 1);
    }
    if (rest.bytes)
        memmove(bytes->data, rest.data, rest.bytes);
    bytes->size = rest.bytes;
}

static bool adds_a_space(const ebb_tokenizer *tokenizer)
{
    for (int index = 0; index < tokenizer->stage_count; index++)
        if (tokenizer->stages[index].prepend != PREPEND_NEVER)
            return true;
    return tokenizer->prepends_metaspace;
}

ebb_text ebb_detokenize(ebb_tokenizer *tokenizer, ebb_tensor given, bool special)
{
    if (!tokenizer) {
        ebb_consume(given);
        return (ebb_text){""};
    }
    struct buffer ids = {tokenizer->context}, bytes = {tokenizer->context},
                  *text = &tokenizer->decoded;
    ebbm_read_ids(&ids, given, "detokenize");
    for (int64_t index = 0; index < id_count(&ids) && !ebb_check(tokenizer->context); index++) {
        if (ids_in(&ids)[index] < 0)
            ebb_fail(tokenizer->context, EBB_ERROR_INDEX, "detokenize", "ids",
                     "one is out of range");
        ebbm_decode_token(tokenizer, ids_in(&ids)[index], special, &bytes);
    }
    text->size = 0;
    ebbm_take_characters(&bytes, true, text);
    free(ids.data);
    free(bytes.data);
    if (ebb_check(tokenizer->context))
        return (ebb_text){""};
    return text_after((ebb_text){text->data, text->size},
                      *text->data == ' ' && adds_a_space(tokenizer));
}
