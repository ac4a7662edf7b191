/* Recording the events of a profiler trace. Their own memory is not counted. */
#include "autograd/trace.h"

#include <stdlib.h>
#include <time.h>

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
    const ebb_thread_state *state = context->state;
    append(trace,
           (struct event){op, kind, start, now, .layer = state->layer,
                          .is_engines = kind == SPAN_KERNEL && state->passes && !state->layer});
    sample_since(context, start, now);
}
