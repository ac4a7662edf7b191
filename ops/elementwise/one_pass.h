/* A composite op's way to one kernel, for a call that records no gradient. The kernel must give the
 * bits of the composition that a recorded call runs. */
#ifndef OPS_ELEMENTWISE_ONE_PASS_H
#define OPS_ELEMENTWISE_ONE_PASS_H

#include "ops/common/blockwise.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/composed.h"

static inline const struct composed_kernels *composed_of(const ebb_call *call)
{
    return KERNELS(composed, machine_of(call), call->inputs[0]->dtype);
}

/* Applies a kernel of FOR_EACH_PASS to floating operands. `y` is EBB_NONE for a kernel of one. */
ebb_tensor ebbi_one_pass(enum pass pass, ebb_tensor x, ebb_tensor y, double a, double b,
                         bool in_place);

/* The number as a comparison with a tensor of this floating dtype sees it. */
double ebbi_rounded_to(ebb_dtype dtype, double number);

#endif
