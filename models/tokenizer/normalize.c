/* The normalizer: a Unicode normal form, and SentencePiece's way of writing spaces. */
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

void ebbm_append_with_metaspace(struct buffer *buffer, ebb_text text)
{
    for (const char *space; (space = memchr(text.data, ' ', text.bytes));) {
        ebbm_append(buffer, text.data, (size_t)(space - text.data));
        ebbm_append(buffer, METASPACE, strlen(METASPACE));
        text = text_after(text, (size_t)(space - text.data) + 1);
    }
    ebbm_append(buffer, text.data, text.bytes);
}

void ebbm_normalize(const ebb_tokenizer *tokenizer, ebb_text text, bool continues,
                    struct buffer *normal)
{
    utf8proc_uint8_t *mapped = NULL;
    if (tokenizer->unicode_form && text.bytes) {
        text.bytes =
            (size_t)utf8proc_map((const utf8proc_uint8_t *)text.data, (utf8proc_ssize_t)text.bytes,
                                 &mapped, tokenizer->unicode_form);
        if (!(text.data = ebbm_allocated(tokenizer->context, mapped)))
            return;
    }
    if (tokenizer->prepends_metaspace && text.bytes && !continues)
        ebbm_append(normal, METASPACE, strlen(METASPACE));
    if (tokenizer->replaces_spaces)
        ebbm_append_with_metaspace(normal, text);
    else
        ebbm_append(normal, text.data, text.bytes);
    free(mapped);
}
