/* 2-D convolution and its two gradients, on contiguous NCHW arrays.
 *
 * There are two algorithms. Direct convolution (direct.c) is preferred, and im2col with GEMM
 * (im2col.c) takes every geometry that the direct one does not suit, such as depthwise layers. In
 * both, a thread works on a part of one image at a time, so scratch never holds a batch or the
 * im2col matrix of a large image. */
#ifndef OPS_KERNELS_CONV_CONVOLUTION_H
#define OPS_KERNELS_CONV_CONVOLUTION_H

#include "ops/kernels/conv/windows.h"

/* Which array is computed from the other two. For RESULT_INPUT and RESULT_WEIGHT, that array is the
 * gradient, and `output` holds the output's gradient. */
enum convolution_result { RESULT_OUTPUT, RESULT_INPUT, RESULT_WEIGHT };

struct convolution {
    enum convolution_result result;
    ebb_dtype dtype;
    struct windows windows;
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* of one group */
    void *input, *weight, *output;
    /* Forbids direct convolution. Its input gradient multiplies weights by zero padding, which
     * gives NaN where a weight is not finite. */
    bool needs_im2col;
    void *bias; /* or NULL; only for RESULT_OUTPUT */
};

/* The two algorithms, and the elements of scratch that each needs. ebbi_direct_scratch returns 0
 * for a convolution that direct.c does not take. */
int64_t ebbi_im2col_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_im2col(struct machine machine, const struct convolution *convolution,
                          void *scratch);
int64_t ebbi_direct_scratch(struct machine machine, const struct convolution *convolution);
void ebbi_convolve_directly(struct machine machine, const struct convolution *convolution,
                            void *scratch);

/* How many elements of scratch run_convolution needs; INT64_MAX if that overflows. */
static inline int64_t convolution_scratch(struct machine machine, const struct convolution *c)
{
    int64_t direct = ebbi_direct_scratch(machine, c);
    return direct ? direct : ebbi_im2col_scratch(machine, c);
}

static inline void run_convolution(struct machine machine, const struct convolution *c,
                                   void *scratch)
{
    (ebbi_direct_scratch(machine, c) ? ebbi_convolve_directly : ebbi_convolve_im2col)(machine, c,
                                                                                      scratch);
}

#endif
