/* Row kernels for softmax, log-softmax, cross-entropy and attention's masked softmax, with their
 * gradients. They take rows as ebbi_map_rows gives them. Operand 0 is the result, which may alias
 * any other operand, and each entry below lists the operands after it. */
#ifndef OPS_KERNELS_SOFTMAX_H
#define OPS_KERNELS_SOFTMAX_H

#include "ops/kernels/loops/rows.h"

/* The parameters of the cross-entropy kernels. Every target is a class, or is ignored. */
struct targets {
    ebb_dtype dtype;
    int64_t ignore_index;
};

/* Targets are int64 or uint8. */
static inline int64_t target_at(const struct targets *targets, const void *data, int64_t position)
{
    return targets->dtype == EBB_INT64 ? ((const int64_t *)data)[position]
                                       : ((const uint8_t *)data)[position];
}

/* A target's class, or -1 if it is ignored. */
static inline int64_t class_at(const struct targets *targets, const void *data, int64_t position)
{
    const int64_t target = target_at(targets, data, position);
    return target == targets->ignore_index ? -1 : target;
}

/* The parameters of the attention kernels. */
struct scoring {
    double scale;
    const void *mask; /* the row's, or NULL; bools that allow a key, or reals that are added */
    int64_t mask_stride;
    bool mask_is_bool;
};

struct softmax_kernels {
    map_kernel *log_softmax;          /* x */
    map_kernel *log_softmax_backward; /* gradient, the forward result */
    /* Scales, masks and softmaxes a row of scores in place. A fully masked row gives zeros. The row
     * needs room for whole vectors, and the rest of its last vector is overwritten. */
    map_kernel *attend;
    map_kernel *attend_backward;        /* as softmax_backward, times the scale */
    map_kernel *softmax;                /* x */
    map_kernel *softmax_backward;       /* gradient, the forward result */
    map_kernel *cross_entropy;          /* logits, one target; the result is one loss */
    map_kernel *cross_entropy_backward; /* logits, one target, the gradient of its one loss */
};

DECLARE_KERNELS(softmax);

#endif
