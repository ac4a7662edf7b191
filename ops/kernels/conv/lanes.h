/* Kernels with a plane of an image in each vector lane, for work in which planes do not mix:
 * depthwise convolution, pooling and resampling. Their buffers are interleaved: they hold a vector
 * per pixel. Interleaving follows any strides and widens 16-bit elements, so these kernels never
 * need a copy of a whole operand. */
#ifndef OPS_KERNELS_CONV_LANES_H
#define OPS_KERNELS_CONV_LANES_H

#include "ops/kernels/conv/resample.h"

/* The same rectangle of each of `count` planes, which is at most a vector's lanes. Each image has
 * `per_image` of those planes. Strides count elements. */
struct planes {
    void *data;
    ebb_dtype dtype;
    int64_t count, per_image, rows, columns;
    int64_t image_stride, plane_stride, row_stride, column_stride;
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

/* A rectangle of the result, and the rectangle of the source that it reads. Each is held in a dense
 * interleaved buffer. */
struct lane_tile {
    struct range from[2], to[2];
    const void *source;
    void *result;
    void *extra; /* resampling's rows after the vertical pass, or max pooling's winning taps */
    int64_t strides[2]; /* of max pooling's source, in elements: it may be the image itself */
};

static inline int64_t length_of(struct range range)
{
    return range.end - range.first;
}

/* At the portable level a vector is one number, and unrolling these kernels gains little. The
 * attribute asks the compiler to optimise for size. */
#if defined(VECTOR_BYTES) && VECTOR_BYTES == 0
#define SMALL_IF_PORTABLE __attribute__((cold))
#else
#define SMALL_IF_PORTABLE
#endif

struct lanes_kernels {
    int64_t lanes;
    /* `row_stride` is the buffer's, in vectors. Lanes without a plane become 0. */
    void (*interleave)(void *buffer, int64_t row_stride, const struct planes *from);
    /* The planes must have a column stride of 1, and be evenly spaced. Their dtype may also be
     * uint8 or int32, for lanes that hold such whole numbers. */
    void (*deinterleave)(const struct planes *to, const void *buffer, int64_t row_stride);
};

struct lane_arithmetic_kernels {
    void (*multiply)(const struct lane_product *product);
    void (*resample)(const struct lane_tile *tile, const struct sources *const sources[2]);
    void (*find_maxima)(const struct lane_tile *tile, const struct windows *windows);
};

DECLARE_KERNELS(lanes);
DECLARE_KERNELS(lane_arithmetic);

#endif
