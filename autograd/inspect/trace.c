/* Traces, in the Trace Event Format that Perfetto opens. Their own memory is not counted. */
#include "autograd/inspect/trace.h"

#include <stdlib.h>
#include <time.h>

#include "autograd/inspect/census.h"
#include "ebbgrad/inspect.h"
#include "runtime/io/output_file.h"

struct event {
    const ebb_op *op; /* NULL for a sample of the live bytes */
    enum span_kind kind;
    double start, end; /* in microseconds */
    size_t bytes;
};

struct trace {
    double origin, last_sample;
    size_t level;
    struct event *events;
    size_t count, capacity;
    bool lost; /* an event, for want of memory */
};

double ebbi_trace_clock(const struct trace *trace)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3 - trace->origin;
}

static void append(struct trace *trace, struct event event)
{
    if (trace->count == trace->capacity) {
        struct event *events = reallocarray(trace->events, 2 * trace->count + 1024, sizeof event);
        trace->lost |= !events;
        if (!events)
            return;
        trace->events = events;
        trace->capacity = 2 * trace->count + 1024;
    }
    trace->events[trace->count++] = event;
}

static void sample(struct trace *trace, double time, size_t bytes)
{
    trace->last_sample = time > trace->last_sample ? time : trace->last_sample;
    if (bytes != trace->level)
        append(trace, (struct event){.start = trace->last_sample, .bytes = bytes});
    trace->level = bytes;
}

/* The most that was live since the last sample, and then what is now. */
static void sample_since(ebb_context *context, double start, double now)
{
    struct memory *memory = &context->memory;
    sample(context->autograd->trace, start, memory->recent_peak);
    sample(context->autograd->trace, now, memory->live_bytes);
    memory->recent_peak = memory->live_bytes;
}

void ebbi_trace_level(ebb_context *context)
{
    sample_since(context, 0, ebbi_trace_clock(context->autograd->trace));
}

void ebbi_trace_span(ebb_context *context, enum span_kind kind, const ebb_op *op, double start)
{
    struct trace *trace = context->autograd->trace;
    double now = ebbi_trace_clock(trace);
    append(trace, (struct event){op, kind, start, now});
    sample_since(context, start, now);
}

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
