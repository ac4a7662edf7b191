/* Convolution and its two gradients, as matrix products over tiles of windows. A thread unfolds one
 * tile at a time, small enough to stay in its cache, so scratch does not grow with the batch or the
 * image. All arrays are contiguous. */
#ifndef OPS_KERNELS_CONVOLUTION_H
#define OPS_KERNELS_CONVOLUTION_H

#include "ops/kernels/windows.h"

/* Which array is computed from the others. */
enum convolution_result { RESULT_OUTPUT, RESULT_INPUT, RESULT_WEIGHT };

struct convolution {
    enum convolution_result result;
    ebb_dtype dtype;
    struct windows windows;
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* of one group */
    void *input, *weight, *output;
    void *bias; /* or NULL; only for RESULT_OUTPUT */
};

/* How many elements of scratch ebbi_convolve needs; INT64_MAX if that overflows. */
int64_t ebbi_convolution_scratch(struct machine machine, const struct convolution *convolution);

void ebbi_convolve(struct machine machine, const struct convolution *convolution, void *scratch);

#endif
