/* The kernels of layer, RMS, batch and group normalization. All arrays are contiguous, `weight` and
 * `bias` may be NULL, and `result` may alias `x` or `gradient`. */
#ifndef OPS_KERNELS_NORMALIZATION_H
#define OPS_KERNELS_NORMALIZATION_H

#include "ops/kernels/machine.h"

/* Layer norm, or RMS norm if not `centred`: each row on its own, with a weight per element.
 * Backward recomputes the statistics. */
struct row_norm {
    const void *x, *weight, *bias, *gradient;
    void *result; /* in backward it is x's gradient, or NULL */
    int64_t length;
    double epsilon;
    bool centred;
    /* NULL, or zeros of shape [parts][2 * length]. The first half of a part's row receives that
     * part's partial sum of the weight's gradient, and the second half is scratch. */
    double *totals;
};

/* Batch norm and group norm, on [batch, channels, length] with a weight per channel. Statistics are
 * taken over a set. In group norm a set is one group of one sample. In batch norm, where `groups`
 * is 0, it is one channel of all samples. */
struct channel_norm {
    const void *x, *weight, *bias, *gradient;
    void *result;                /* in backward it is x's gradient, or NULL */
    void *mean, *inverse_spread; /* one per set, from forward; 1 / sqrt(variance + epsilon) */
    void *variance;              /* one per set, unbiased; or NULL */
    int64_t batch, channels, length, groups;
    double epsilon;
    /* In backward, zeros that get each channel's gradients of weight and bias: [channels][2], or
     * with groups [batch][channels][2]. */
    double *totals;
    bool has_statistics; /* forward reads the mean and inverse_spread, and does not find them */
    /* For a column kernel's backward: 0, or the samples over which `totals` is already summed. */
    int64_t totalled_batch;
    /* For column_norm_kernels alone: NULL, or WIDENED_BAND floats for each part, if `x`, `gradient`
     * and `result` are of the 16-bit `dtype`. */
    void *widened;
    ebb_dtype dtype;
    struct machine machine;
};

/* Each is a range_task over rows or sets. */
struct normalization_kernels {
    range_task *rows, *rows_backward;
    range_task *sets, *sets_backward;
};

DECLARE_KERNELS(normalization);

/* Batch norm whose length is from 1 to below 4 * SHORT_PLANE, as range_tasks over channels. A
 * thread's share must be all of the channels if they have no more than SHARED_COLUMNS elements in a
 * sample.
 */
enum { SHORT_PLANE = 16, SHARED_COLUMNS = 32, WIDENED_BAND = 1 << 14 };

struct column_norm_kernels {
    range_task *columns, *columns_backward;
};

DECLARE_KERNELS(column_norm);

#endif
