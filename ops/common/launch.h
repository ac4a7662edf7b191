/* Launching kernels from an op's forward: on the context's threads and CPU level, and with
 * scratch memory that is counted. */
#ifndef OPS_COMMON_LAUNCH_H
#define OPS_COMMON_LAUNCH_H

#include "ebbgrad/op.h"
#include "ops/kernels/loops/reduce.h"
#include "ops/kernels/loops/rows.h"
#include "runtime/context.h"

static inline struct machine machine_of(const ebb_call *call)
{
    return (struct machine){&call->context->threads, call->context->cpu_level};
}

/* Starts output 0 as a copy of the input `partial`, or as zeros if that is absent. */
void ebbi_start_from_partial(ebb_call *call, int partial);

/* Adds `source` to `destination`, whose elements do not overlap. */
void ebbi_accumulate(const ebb_call *call, const ebb_array *destination, const ebb_array *source);

/* ebb_scratch, filled with zeros. */
void *ebbi_zeroed_scratch(ebb_call *call, int64_t count, size_t item_bytes);

/* ebbi_map_rows, with its scratch. */
ebb_status ebbi_run_rows(ebb_call *call, const struct rows *rows);

/* ebbi_reduce, with its scratch. `result` is contiguous memory of the call's output dtype. */
ebb_status ebbi_run_reduce(ebb_call *call, enum reducer reducer, void *result, const ebb_array *x,
                           unsigned dims, double divisor);

#endif
