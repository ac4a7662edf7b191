/* Kernels that compute in one pass what a composite op would in several, for ebbi_map. Their
 * parameters are two doubles, called a and b here. */
#ifndef OPS_KERNELS_LOOPS_COMPOSED_H
#define OPS_KERNELS_LOOPS_COMPOSED_H

#include "ops/kernels/loops/map.h"

/* The kernels of the op `one_pass`: each one's name, its operands after the result, and whether the
 * result is bool. Saved programs may hold a kernel's name, so the list only grows. */
#define FOR_EACH_PASS(PASS)                                                              \
    PASS(hardshrink, 1, false)     /* a is the bound */                                  \
    PASS(softshrink, 1, false)     /* a is the bound, and b the step toward 0 */         \
    PASS(threshold, 1, false)      /* b where x is at most a */                          \
    PASS(nan_to_num, 2, false)     /* y for NaN, a for infinity, b for its negative */   \
    PASS(round_decimals, 1, false) /* to multiples of 1 / a, or of a if b is not 0 */    \
    PASS(prelu, 2, false)          /* y is the weight */                                 \
    PASS(glu, 2, false)            /* x * sigmoid(y) */                                  \
    PASS(fmax, 2, false)                                                                 \
    PASS(fmin, 2, false)                                                                 \
    PASS(is_within, 1, true) /* |x| <= a */                                              \
    PASS(signbit, 1, true)                                                               \
    PASS(isclose, 2, true)     /* a and b are the relative and the absolute tolerance */ \
    PASS(norm_limit, 1, false) /* a / (x + b) where x is above a, and else 1 */

#define PASS_CONSTANT(name, ...) PASS_##name,
enum pass { FOR_EACH_PASS(PASS_CONSTANT) PASS_COUNT };

struct composed_kernels {
    map_kernel *passes[PASS_COUNT];
    map_kernel *frac, *sinc;
    map_kernel *logit;          /* x is first clamped to the range from a to b, unless a is NaN */
    map_kernel *logit_backward; /* gradient, x; likewise */
    map_kernel
        *lerp_by_number;       /* start, end; a * (end - start), plus end if b is not 0, or start */
    map_kernel *huber;         /* a is delta */
    map_kernel *logistic_loss; /* logits, targets */
    map_kernel *weighted_logistic_loss; /* those, and the weight of the targets' term */
    /* The form of a binary arithmetic kernel that reads one number for `operand`, or NULL. */
    map_kernel *(*with_number)(map_kernel *kernel, int operand);
};

DECLARE_KERNELS(composed);

#endif
