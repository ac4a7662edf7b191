/* Running a part of a composite op a block at a time, so that its temporaries stay small and in the
 * cache. */
#ifndef OPS_COMMON_BLOCKWISE_H
#define OPS_COMMON_BLOCKWISE_H

#include "ops/common/composite.h"

/* Whether the body's calls are becoming a program's instructions, for ebb_program_decompose. */
static inline bool is_decomposing(const ebb_call *call)
{
    return call->context->state->shapes_only && call->context->state->capture_hooks;
}

/* Whether backward may need what is computed from `x`, which may be EBB_NONE. Any run of a
 * decomposed program may ask for a gradient. */
static inline bool is_recorded(const ebb_call *call, ebb_tensor x)
{
    return !ebb_is_none(x) &&
           (is_decomposing(call) || (ebb_is_grad_enabled(call->context) && ebb_requires_grad(x)));
}

enum { MOST_BLOCK_RESULTS = 2 };

struct blockwise {
    /* Gives the results for a block of x, which it may consume, and which begins at index `first`.
     */
    void (*compute)(ebb_call *call, ebb_tensor block, int64_t first, const void *parameters,
                    ebb_tensor *results);
    const void *parameters;
    int result_count;
    int dim; /* of x and of each result, which have one size there; it counts from the end */
    int64_t elements; /* about how many of x's a block has */
};

/* Consumes `x`. It is taken whole if it has no values, or if its gradient is recorded, since
 * backward would hold every block's temporaries anyway. No parameter may need a gradient. */
void ebbi_by_blocks(ebb_call *call, ebb_tensor x, const struct blockwise *work,
                    ebb_tensor *results);

#endif
