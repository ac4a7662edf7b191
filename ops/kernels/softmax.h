/* Kernels for ebbi_map_rows. Each list of operands begins with the result, which may be the very
 * memory of any other row. */
#ifndef OPS_KERNELS_SOFTMAX_H
#define OPS_KERNELS_SOFTMAX_H

#include "ops/kernels/rows.h"

/* The parameters of the cross-entropy kernels. Every target is a class, or is ignored. */
struct targets {
    ebb_dtype dtype;
    int64_t ignore_index;
};

struct softmax_kernels {
    map_kernel *softmax;                /* x */
    map_kernel *softmax_backward;       /* gradient, the forward result */
    map_kernel *cross_entropy;          /* logits, one target; the result is one loss */
    map_kernel *cross_entropy_backward; /* logits, one target, the gradient of its one loss */
};

DECLARE_KERNELS(softmax);

#endif
