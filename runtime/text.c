/* UTF-8 validation, and the replacement of control characters. */
#include "runtime/text.h"

#include <stdbool.h>
#include <stdint.h>

/* The length of the UTF-8 character at `bytes`, or 0 if there is none. */
static int decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = bytes[0] < 0x80 ? 1 : __builtin_clz(~((uint32_t)bytes[0] << 24));
    if (bytes[0] >= 0x80 && (length < 2 || length > 4))
        return 0;
    *code = length == 1 ? bytes[0] : bytes[0] & (0x7fu >> length);
    for (int index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[index] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Control codes, and Unicode's own that break a line or reorder it. */
static bool is_command(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void ebbi_make_plain(char *text)
{
    while (*text) {
        uint32_t code = 0;
        int length = decode((const unsigned char *)text, &code);
        if (length && !is_command(code))
            text += length;
        else
            *text++ = '?';
    }
}
