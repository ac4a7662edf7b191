/* Kernels with a plane of an image in each vector lane, for work in which planes do not mix:
 * depthwise convolution, pooling and resampling. Their buffers are interleaved: they hold a vector
 * per pixel. */
#ifndef OPS_KERNELS_CONV_LANES_H
#define OPS_KERNELS_CONV_LANES_H

#include "ops/kernels/machine.h"

/* The same rectangle of each of `count` planes, which is at most a vector's lanes. Strides count
 * elements. */
struct planes {
    void *data;
    int64_t count, rows, columns;
    int64_t plane_stride, row_stride, column_stride;
};

/* In each lane, result[i] = start + the sum over j of left[row_offsets[i] + k_offsets[j]] *
 * right[j]. Offsets count vectors. */
struct lane_product {
    int64_t rows, k;
    void *result;
    const int32_t *result_offsets; /* in place of i; or NULL */
    const void *bias;              /* the start: one vector, or NULL */
    bool adding;                   /* the start is the result's old contents */
    const void *left, *right;
    const int32_t *row_offsets, *k_offsets;
};

struct lanes_kernels {
    int64_t lanes;
    /* `row_stride` is the buffer's, in vectors. Lanes without a plane become 0. */
    void (*interleave)(void *buffer, int64_t row_stride, const struct planes *from);
    /* The planes must have a column stride of 1. */
    void (*deinterleave)(const struct planes *to, const void *buffer, int64_t row_stride);
    void (*multiply)(const struct lane_product *product);
};

DECLARE_KERNELS(lanes);

#endif
