/* Starting a trace, and saving it in the Trace Event Format that Perfetto opens. */
#include <stdlib.h>

#include "autograd/inspect/describe.h"
#include "autograd/trace.h"
#include "ebbgrad/inspect.h"
#include "runtime/io/output_file.h"

ebb_status ebb_trace_begin(ebb_context *context)
{
    if (!enter(context, "trace_begin"))
        return ebb_check(context);
    if (context->autograd->trace)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "trace_begin", NULL, "one is open already");
    struct trace *trace = context->autograd->trace = calloc(1, sizeof *trace);
    if (!trace)
        return ebb_fail(context, EBB_ERROR_MEMORY, "trace_begin", NULL, "out of memory");
    trace->origin = ebbi_trace_clock(trace);
    trace->level = SIZE_MAX;
    context->memory.recent_peak = context->memory.live_bytes;
    ebbi_trace_level(context);
    return EBB_OK;
}

/* Times are whole nanoseconds with an exponent, since %f would follow the locale. */
static void print_event(const struct event *event, FILE *stream)
{
    static const char *const categories[] = {"op", "backward", "rebuild"};
    static const char *const prefixes[] = {"", "backward of ", "rebuild "};
    long long start = (long long)(event->start * 1e3), end = (long long)(event->end * 1e3);
    fprintf(stream, ",\n{\"pid\":1,\"tid\":1,\"ts\":%llde-3,", start);
    if (event->op)
        fprintf(stream, "\"ph\":\"X\",\"dur\":%llde-3,\"cat\":\"%s\",\"name\":\"%s%s\"}",
                end - start, categories[event->kind], prefixes[event->kind],
                ebbi_plain_name(event->op->name).text);
    else
        fprintf(stream, "\"ph\":\"C\",\"name\":\"live\",\"args\":{\"bytes\":%zu}}", event->bytes);
}

static void save(ebb_context *context, const struct trace *trace, const char *path)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = trace->lost ? NULL : open_memstream(&text, &length);
    bool written = stream != NULL;
    if (stream) {
        fputs("{\"traceEvents\":[\n{\"pid\":1,\"ph\":\"M\",\"name\":\"process_name\",\"args\":{"
              "\"name\":\"ebbgrad\"}}",
              stream);
        for (size_t index = 0; index < trace->count; index++)
            print_event(&trace->events[index], stream);
        fputs("\n]}\n", stream);
        written = !ferror(stream);
        written &= fclose(stream) == 0;
    }
    if (!written)
        ebb_fail(context, EBB_ERROR_MEMORY, "trace_end", NULL, "out of memory");
    struct output_file file = {context, "trace_end", path};
    if (ebbi_output_begin(&file, length))
        ebbi_output_write(&file, text, length);
    ebbi_output_finish(&file);
    free(text);
}

ebb_status ebb_trace_end(ebb_context *context, const char *path)
{
    struct trace *trace = context ? context->autograd->trace : NULL;
    if (!trace)
        return path ? ebb_fail(context, EBB_ERROR_ARGUMENT, "trace_end", NULL, "none has begun")
                    : ebb_check(context);
    ebbi_trace_level(context);
    context->autograd->trace = NULL;
    if (path)
        save(context, trace, path);
    free(trace->events);
    free(trace);
    return pending(context);
}
