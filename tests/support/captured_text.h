/* What a function writes to a stream, as a string. */
#ifndef TESTS_SUPPORT_CAPTURED_TEXT_H
#define TESTS_SUPPORT_CAPTURED_TEXT_H

#include <stdio.h>

#include "testing.h"

static char captured_text[8192];

/* Once it is closed, `captured_text` has what was written to it. */
static inline FILE *open_captured_text(void)
{
    FILE *stream = fmemopen(captured_text, sizeof captured_text, "w");
    assert_non_null(stream);
    return stream;
}

static inline void assert_captured(const char *phrase)
{
    if (!strstr(captured_text, phrase))
        fail_msg("\"%s\" should contain \"%s\"", captured_text, phrase);
}

#endif
