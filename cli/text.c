/* Writes ASCII's and Unicode's control characters as escapes. */
#include "text.h"

#include <stdbool.h>
#include <string.h>

/* Unicode's line breaks and changes of direction, in UTF-8. */
static bool reorders_line(const unsigned char *at)
{
    return at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
                             (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
}

static void print_escaped(const char *text, const char *allowed, FILE *stream)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_high_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0; /* in UTF-8 */
        at += is_high_control;
        if (reorders_line(at)) {
            fprintf(stream, "\\u%04x", 0x2000 | (at[1] & 0x3f) << 6 | (at[2] & 0x3f));
            at += 2;
        } else if (is_high_control || (*at < ' ' && !strchr(allowed, *at)) || *at == 0x7f) {
            fprintf(stream, "\\x%02x", *at);
        } else {
            fputc(*at, stream);
        }
    }
}

void print_plainly(const char *text, FILE *stream)
{
    print_escaped(text, "", stream);
}

void print_lines_plainly(const char *text, FILE *stream)
{
    print_escaped(text, "\n\t", stream);
}
