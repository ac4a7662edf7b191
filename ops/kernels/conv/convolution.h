/* Convolution and its two gradients. A thread works on a part of one image at a time, so scratch
 * does not grow with the batch or the image. All arrays are contiguous. */
#ifndef OPS_KERNELS_CONV_CONVOLUTION_H
#define OPS_KERNELS_CONV_CONVOLUTION_H

#include "ops/kernels/conv/windows.h"

/* Which array is computed from the others. */
enum convolution_result { RESULT_OUTPUT, RESULT_INPUT, RESULT_WEIGHT };

struct convolution {
    enum convolution_result result;
    ebb_dtype dtype;
    struct windows windows;
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* of one group */
    void *input, *weight, *output;
    bool needs_im2col; /* the direct way would give a wrong result */
    void *bias;        /* or NULL; only for RESULT_OUTPUT */
};

/* There are two ways. The direct one's scratch is 0 for a convolution that does not suit it.
 */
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
