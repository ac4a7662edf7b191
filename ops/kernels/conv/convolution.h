/* 2-D convolution and its two gradients, on NCHW arrays.
 *
 * The first of these algorithms that suits a convolution takes it:
 *
 *   winograd.c    Winograd's F(4x4, 3x3), in float32
 *   depthwise.c   direct, with a group in each vector lane: for few channels per group
 *   pointwise.c   GEMMs on the images in place: for 1x1 filters on large planes
 *   direct.c      direct, as an implicit GEMM
 *   im2col.c      im2col and GEMM, for any geometry
 *
 * In each, a thread works on a small part of the images at a time, so scratch never holds a batch
 * or the im2col matrix of a large image. */
#ifndef OPS_KERNELS_CONV_CONVOLUTION_H
#define OPS_KERNELS_CONV_CONVOLUTION_H

#include "ops/kernels/conv/windows.h"

static inline bool is_within(const int64_t pair[2], int64_t least, int64_t most)
{
    return minimum(pair[HEIGHT], pair[WIDTH]) >= least &&
           maximum(pair[HEIGHT], pair[WIDTH]) <= most;
}

/* Which array is computed from the other two. For RESULT_INPUT and RESULT_WEIGHT, that array is the
 * gradient, and `output` holds the output's gradient. */
enum convolution_result { RESULT_OUTPUT, RESULT_INPUT, RESULT_WEIGHT };

enum { IMAGE_STRIDE, CHANNEL_STRIDE, ROW_STRIDE, COLUMN_STRIDE };

struct convolution {
    enum convolution_result result;
    ebb_dtype dtype;
    struct windows windows;
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* of one group */
    void *input, *weight, *output;     /* contiguous, and in `dtype`, but as the next fields say */
    /* Between images, channels, rows and columns of an input that is read. */
    int64_t input_strides[4];
    /* winograd.c takes 16 bits for each of these, and depthwise.c for the images. */
    ebb_dtype input_dtype, weight_dtype, output_dtype;
    /* Forbids direct convolution. Its input gradient multiplies weights by zero padding, which
     * gives NaN where a weight is not finite. */
    bool needs_im2col;
    /* The two arrays that are read hold the bfloat16 pairs of gemm/pairs.h, and the size that is
     * summed over counts pairs. Only the algorithms that are built on the GEMM take those. */
    bool of_pairs;
    void *bias; /* or NULL; only for RESULT_OUTPUT */
};

/* The algorithms, and the elements of scratch that each needs. That is 0 for a convolution that the
 * algorithm does not take. im2col takes all with a contiguous input, and needs INT64_MAX if the
 * count overflows. */
int64_t ebbi_depthwise_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_depthwise(struct machine machine, const struct convolution *convolution,
                             void *scratch);
int64_t ebbi_pointwise_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_pointwise(struct machine machine, const struct convolution *convolution,
                             void *scratch);
int64_t ebbi_direct_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_directly(struct machine machine, const struct convolution *convolution,
                            void *scratch);
int64_t ebbi_im2col_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_im2col(struct machine machine, const struct convolution *convolution,
                          void *scratch);

/* Winograd's transforms would turn an infinity into NaN, and spread that over its tile. So this
 * returns false if a result is not finite, and another algorithm must then compute them all. */
int64_t ebbi_winograd_scratch(struct machine machine, const struct convolution *convolution);
bool ebbi_convolve_winograd(struct machine machine, const struct convolution *convolution,
                            void *scratch);

/* One of the algorithms that always succeed. */
struct algorithm {
    void (*run)(struct machine machine, const struct convolution *convolution, void *scratch);
    int64_t scratch;
};

static inline struct algorithm choose_algorithm(struct machine machine, const struct convolution *c)
{
    int64_t scratch = c->of_pairs ? 0 : ebbi_depthwise_scratch(machine, c);
    if (scratch)
        return (struct algorithm){ebbi_convolve_depthwise, scratch};
    scratch = ebbi_pointwise_scratch(machine, c);
    if (scratch)
        return (struct algorithm){ebbi_convolve_pointwise, scratch};
    scratch = ebbi_direct_scratch(machine, c);
    if (scratch)
        return (struct algorithm){ebbi_convolve_directly, scratch};
    return (struct algorithm){ebbi_convolve_im2col, ebbi_im2col_scratch(machine, c)};
}

#endif
