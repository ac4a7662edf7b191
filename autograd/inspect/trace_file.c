/* Starting a trace, and saving it in the Trace Event Format that Perfetto opens. */
#include <stdlib.h>

#include "autograd/inspect/layer_track.h"
#include "autograd/inspect/layers.h"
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

static void print_event(const ebb_context *context, const struct event *event, FILE *stream)
{
    static const char *const categories[] = {"op", "backward", "rebuild"};
    if (!event->op) {
        fprintf(stream,
                ",\n{\"pid\":1,\"tid\":1,\"ts\":%llde-3,\"ph\":\"C\",\"name\":\"live\","
                "\"args\":{\"bytes\":%zu}}",
                (long long)(event->start * 1e3), event->bytes);
        return;
    }
    ebbi_print_span(stream, OP_TRACK, event, categories[event->kind],
                    ebbi_plain_name(event->op->name).text);
    if (ebbi_find_layer(context, event->layer))
        fprintf(stream, ",\"args\":{\"layer\":\"%s\"}",
                ebbi_plain_path(context, event->layer).text);
    fputc('}', stream);
}

static void name_track(int track, const char *name, FILE *stream)
{
    fprintf(stream,
            ",\n{\"pid\":1,\"tid\":%d,\"ph\":\"M\",\"name\":\"thread_name\","
            "\"args\":{\"name\":\"%s\"}}",
            track, name);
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
        name_track(OP_TRACK, "ops", stream);
        name_track(LAYER_TRACK, "layers", stream);
        for (size_t index = 0; index < trace->count; index++)
            print_event(context, &trace->events[index], stream);
        ebbi_print_layer_track(context, trace, stream);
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
