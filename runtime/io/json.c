#include "runtime/io/dict.h"

#if EBB_HAVE_JANSSON

#include <errno.h>
#include <inttypes.h>

#include "runtime/io/json.h"

struct json_size ebbi_measure_json(const char *text, size_t length)
{
    struct json_size size = {0};
    int64_t depth = 0;
    bool in_string = false;
    for (size_t index = 0; index < length; index++) {
        char character = text[index];
        in_string ^= character == '"';
        if (in_string) {
            index += character == '\\';
            continue;
        }
        bool opens = character == '[' || character == '{';
        depth += opens - (character == ']' || character == '}');
        size.depth = depth > size.depth ? depth : size.depth;
        size.values += opens || character == ',';
    }
    return size;
}

json_t *ebbi_parse_json(const char *text, size_t length, size_t most_values,
                        struct json_fault *fault)
{
    fault->code = EBB_ERROR_FORMAT;
    struct json_size size = ebbi_measure_json(text, length);
    if (size.depth > MOST_JSON_DEPTH || size.values > most_values) {
        snprintf(fault->cause, sizeof fault->cause,
                 "has %zu values that nest %" PRId64 " deep, and the limits are %zu and %d",
                 size.values, size.depth, most_values, MOST_JSON_DEPTH);
        return NULL;
    }
    json_error_t error;
    errno = 0;
    json_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    /* Jansson reports a lack of memory as bad syntax, or not at all. */
    if (!root && errno == ENOMEM)
        *fault = (struct json_fault){EBB_ERROR_MEMORY, "cannot be read: out of memory"};
    else if (!root)
        snprintf(fault->cause, sizeof fault->cause,
                 "is corrupt: it is not JSON, from byte %d on: %s", error.position, error.text);
    return root;
}

#endif
