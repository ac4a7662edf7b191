/* A flame chart of layers: one span for each stretch of ops whose paths share a prefix. */
#include "autograd/inspect/layer_track.h"

#include <string.h>

#include "autograd/inspect/layers.h"

/* Times are whole nanoseconds with an exponent, since %f would follow the locale. */
void ebbi_print_span(FILE *stream, int track, const struct event *span, const char *category,
                     const char *name)
{
    static const char *const prefixes[] = {"", "backward of ", "rebuild "};
    long long start = (long long)(span->start * 1e3), end = (long long)(span->end * 1e3);
    fprintf(stream,
            ",\n{\"pid\":1,\"tid\":%d,\"ts\":%llde-3,\"ph\":\"X\",\"dur\":%llde-3,\"cat\":\"%s\","
            "\"name\":\"%s%s\"",
            track, start, end - start, category, prefixes[span->kind], name);
}

/* The spans that are open, as the trace is read from its end: one for each prefix of `path`. */
struct open_spans {
    struct plain_name path;
    enum span_kind kind;
    double start;
    double ends[NAME_BYTES]; /* by the length of the prefix */
};

static bool ends_name(const char *path, size_t length)
{
    return length && (path[length] == '.' || !path[length]);
}

/* The length of the longest prefix of whole names that two paths share. */
static size_t common_length(const char *a, const char *b)
{
    size_t common = 0;
    for (size_t length = 1; a[length - 1] && a[length - 1] == b[length - 1]; length++)
        if (ends_name(a, length) && ends_name(b, length))
            common = length;
    return common;
}

/* Prints the spans of the prefixes that are longer than `kept`, the outermost first. */
static void close_spans(const struct open_spans *open, size_t kept, FILE *stream)
{
    for (size_t length = kept + 1; open->path.text[length - 1]; length++)
        if (ends_name(open->path.text, length)) {
            struct plain_name prefix = open->path;
            prefix.text[length] = '\0';
            struct event span = {
                .kind = open->kind, .start = open->start, .end = open->ends[length]};
            ebbi_print_span(stream, LAYER_TRACK, &span, "layer", prefix.text);
            fputc('}', stream);
        }
}

/* A span is recorded when it ends, so from the back each comes before the spans that it encloses,
 * and those can be skipped. */
void ebbi_print_layer_track(const ebb_context *context, const struct trace *trace, FILE *stream)
{
    struct open_spans open = {.start = trace->last_sample};
    for (size_t index = trace->count; index-- > 0;) {
        const struct event *event = &trace->events[index];
        if (!event->op || event->end > open.start || event->is_engines)
            continue;
        struct plain_name path = ebbi_plain_path(context, event->layer);
        size_t kept = event->kind == open.kind ? common_length(path.text, open.path.text) : 0;
        close_spans(&open, kept, stream);
        for (size_t length = kept + 1; path.text[length - 1]; length++)
            open.ends[length] = event->end;
        open.path = path;
        open.kind = event->kind;
        open.start = event->start;
    }
    close_spans(&open, 0, stream);
}
