/* JSON in files, safe from their contents and from a lack of memory. Only for builds with Jansson.
 */
#ifndef RUNTIME_IO_JSON_H
#define RUNTIME_IO_JSON_H

#include <jansson.h>

#include "ebbgrad/error.h"

/* Real safetensors headers nest 3 deep, and a program's graph 4 more for each branch or loop. */
enum { MOST_JSON_DEPTH = 200 };

struct json_size {
    size_t values;
    size_t longest; /* no token has more bytes */
    int64_t depth;
};

/* In one quick pass that allocates nothing. The text need not be valid. */
struct json_size ebbi_measure_json(const char *text, size_t length);

struct json_fault {
    ebb_status code;
    char cause[256]; /* goes on from a subject: "is corrupt: ..." */
};

/* Fails with NULL. Each value takes far more memory than its text, so they are counted first.
 * `flags` are Jansson's. */
json_t *ebbi_parse_json(const char *text, size_t length, size_t most_values, size_t flags,
                        struct json_fault *fault);

/* Compact text from malloc, or NULL without memory. */
char *ebbi_format_json(const json_t *root);

#endif
