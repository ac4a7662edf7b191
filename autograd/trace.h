/* Profiler spans and memory samples. With no trace open, each of these costs one test. */
#ifndef AUTOGRAD_TRACE_H
#define AUTOGRAD_TRACE_H

#include "autograd/autograd.h"

enum span_kind { SPAN_KERNEL, SPAN_FORMULA, SPAN_REBUILD };

struct event {
    const ebb_op *op; /* NULL for a sample of the live bytes */
    enum span_kind kind;
    double start, end; /* in microseconds */
    size_t bytes;
    int layer;
    bool is_engines; /* a kernel that backward runs between formulas, as to add gradients up */
};

struct trace {
    double origin, last_sample;
    size_t level;
    struct event *events;
    size_t count, capacity;
    bool lost; /* an event, for want of memory */
};

double ebbi_trace_clock(const struct trace *trace);
void ebbi_trace_span(ebb_context *context, enum span_kind kind, const ebb_op *op, double start);
void ebbi_trace_level(ebb_context *context);

/* The start of a span. */
static inline double trace_clock(const ebb_context *context)
{
    return context->autograd->trace ? ebbi_trace_clock(context->autograd->trace) : 0;
}

/* Its end. */
static inline void trace_span(ebb_context *context, enum span_kind kind, const ebb_op *op,
                              double start)
{
    if (context->autograd->trace)
        ebbi_trace_span(context, kind, op, start);
}

/* Samples the live bytes. */
static inline void trace_level(ebb_context *context)
{
    if (context->autograd->trace)
        ebbi_trace_level(context);
}

#endif
