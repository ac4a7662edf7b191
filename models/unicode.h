/* Walking UTF-8, and Unicode's white space. */
#ifndef MODELS_UNICODE_H
#define MODELS_UNICODE_H

#include <utf8proc.h>

#include "models/support.h"

/* The first character of a text that is not empty, and its length. A byte that begins none is a
 * character of its own, with a negative number. */
static inline size_t first_character(ebb_text text, int32_t *point)
{
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text.data, (utf8proc_ssize_t)text.bytes, point);
    return length > 0 ? (size_t)length : 1;
}

static inline size_t last_character(ebb_text text, int32_t *point)
{
    size_t length = 1;
    while (length < text.bytes && (text.data[text.bytes - length] & 0xc0) == 0x80)
        length++;
    first_character((ebb_text){text.data + text.bytes - length, length}, point);
    return length;
}

static inline ebb_text text_after(ebb_text text, size_t skipped)
{
    return (ebb_text){text.data + skipped, text.bytes - skipped};
}

static inline bool starts_with(ebb_text text, const char *start)
{
    return text.bytes >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

/* The property White_Space. */
static inline bool is_white_space(int32_t point)
{
    utf8proc_category_t category = utf8proc_category(point);
    return (point >= '\t' && point <= '\r') || point == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

#endif
