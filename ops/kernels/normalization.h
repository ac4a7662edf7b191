/* Layer, RMS, batch and group norm. All arrays are contiguous, `weight` and `bias` may be NULL, and
 * `result` may be the very memory of `x` or of `gradient`. */
#ifndef OPS_KERNELS_NORMALIZATION_H
#define OPS_KERNELS_NORMALIZATION_H

#include "ops/kernels/machine.h"

/* Each row on its own, with a weight per element. */
struct row_norm {
    const void *x, *weight, *bias, *gradient;
    void *result; /* in backward it is x's gradient, or NULL */
    int64_t length;
    double epsilon;
    bool centred;
    /* NULL, or zeros [parts][2 * length]. The first half of each part's gets its share of the
     * weight's gradient. */
    double *totals;
};

/* [batch, channels, length], with a weight per channel. Statistics are taken over a set: one group
 * of one sample, or with no groups one channel of all samples. */
struct channel_norm {
    const void *x, *weight, *bias, *gradient;
    void *result;                /* in backward it is x's gradient, or NULL */
    void *mean, *inverse_spread; /* one per set; forward writes them */
    void *variance;              /* likewise, unbiased, or NULL */
    int64_t batch, channels, length, groups;
    double epsilon;
    /* In backward, zeros that get each channel's gradients of weight and bias: [channels][2], or
     * with groups [batch][channels][2]. */
    double *totals;
    void *columns; /* [parts][2 * batch], if a set's elements lie apart: no groups, and length 1 */
};

/* Each is a range_task over rows or sets. */
struct normalization_kernels {
    range_task *rows, *rows_backward;
    range_task *sets, *sets_backward;
};

DECLARE_KERNELS(normalization);

#endif
