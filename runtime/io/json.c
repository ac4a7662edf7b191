/* Parsing and formatting JSON with Jansson, within limits on depth and size. */
#include "ebbgrad/files.h"

#if EBB_HAVE_JANSSON

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/json.h"

struct json_size ebbi_measure_json(const char *text, size_t length)
{
    struct json_size size = {0};
    int64_t depth = 0;
    bool in_string = false;
    for (size_t index = 0, start = 0; index < length; index++) {
        char character = text[index];
        size.longest = index + 1 - start > size.longest ? index + 1 - start : size.longest;
        in_string ^= character == '"';
        if (in_string) {
            index += character == '\\';
            continue;
        }
        bool opens = character == '[' || character == '{';
        depth += opens - (character == ']' || character == '}');
        size.depth = depth > size.depth ? depth : size.depth;
        size.values += opens || character == ',';
        start = opens || character == ',' || character == ':' ? index : start;
    }
    return size;
}

/* A plain json_loadb is not safe when memory runs out. If Jansson (2.14) cannot grow its buffer for
 * a token, it drops that byte and goes on. Depending on the byte, it then gives a name with a
 * letter missing, runs past the buffer's end, or fails an assertion. errno does not tell of the
 * first, since Jansson clears it at each number.
 *
 * So the parser is fed ["FILLER",TEXT], where the filler is longer than any token of the text, and
 * the buffer does all its growing there. Only the filler comes a byte at a time, so that a failure
 * is seen in errno before the next byte, and ends the parse. */
struct feed {
    const char *text;
    size_t length, lead, fed;
};

static size_t feed_parser(void *buffer, size_t room, void *argument)
{
    struct feed *feed = argument;
    size_t position = feed->fed, count = 1;
    if (position <= feed->lead && errno == ENOMEM)
        return (size_t)-1;
    if (position < feed->lead) {
        *(char *)buffer = *(position == 0                                 ? "["
                            : position == feed->lead - 1                  ? ","
                            : position == 1 || position == feed->lead - 2 ? "\""
                                                                          : " ");
    } else if (position - feed->lead < feed->length) {
        size_t left = feed->length - (position - feed->lead);
        count = left < room ? left : room;
        memcpy(buffer, feed->text + (position - feed->lead), count);
    } else {
        *(char *)buffer = ']';
        count = position - feed->lead == feed->length;
    }
    feed->fed += count;
    return count;
}

json_t *ebbi_parse_json(const char *text, size_t length, size_t most_values, size_t flags,
                        struct json_fault *fault)
{
    *fault = (struct json_fault){EBB_ERROR_FORMAT, "is corrupt: it is not one JSON value"};
    struct json_size size = ebbi_measure_json(text, length);
    if (size.depth > MOST_JSON_DEPTH || size.values > most_values) {
        snprintf(fault->cause, sizeof fault->cause,
                 "has %zu values that nest %" PRId64 " deep, and the limits are %zu and %d",
                 size.values, size.depth, most_values, MOST_JSON_DEPTH);
        return NULL;
    }
    /* The buffer doubles from a power of two, so this length ends well clear of a growth. */
    struct feed feed = {text, length, (size.longest | 15) + 9};
    json_error_t error;
    errno = 0;
    json_t *pair = json_load_callback(feed_parser, &feed, JSON_REJECT_DUPLICATES | flags, &error);
    json_t *root = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
    /* Jansson reports a lack of memory as bad syntax. */
    if (!pair && errno == ENOMEM)
        *fault = (struct json_fault){EBB_ERROR_MEMORY, "cannot be read: out of memory"};
    else if (!pair)
        snprintf(fault->cause, sizeof fault->cause,
                 "is corrupt: it is not JSON, from byte %" PRId64 " on: %s",
                 error.position - (int64_t)feed.lead, error.text);
    json_decref(pair);
    return root;
}

/* Not json_dumps, which leaves out a key that it has no memory for, and whose memory comes from
 * whichever allocator the process gave Jansson. */
char *ebbi_format_json(const json_t *root)
{
    size_t length = json_dumpb(root, NULL, 0, JSON_COMPACT);
    char *text = length ? calloc(1, length + 1) : NULL;
    if (text && json_dumpb(root, text, length, JSON_COMPACT) == length)
        return text;
    free(text);
    return NULL;
}

json_t *ebb_parse_json(ebb_context *context, const char *subject, const char *text, size_t bytes)
{
    enum { MOST_VALUES = 4000000 }; /* a large tokenizer has half as many */
    struct json_fault fault;
    if (ebb_check(context))
        return NULL;
    json_t *root = ebbi_parse_json(text, text ? bytes : 0, MOST_VALUES, JSON_ALLOW_NUL, &fault);
    if (!root)
        ebb_fail(context, fault.code, "parse_json", NULL, "%.400s %s", subject ? subject : "it",
                 fault.cause);
    return root;
}

#else

struct json_t *ebb_parse_json(ebb_context *context, const char *subject, const char *text,
                              size_t bytes)
{
    ebb_fail(context, EBB_ERROR_UNSUPPORTED, "parse_json", NULL, "this build has no Jansson");
    return NULL;
}

#endif
