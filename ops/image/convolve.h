/* Running a convolution or one of its gradients, with scratch, on arrays of any floating dtypes. */
#ifndef OPS_IMAGE_CONVOLVE_H
#define OPS_IMAGE_CONVOLVE_H

#include "ops/common/slabs.h"
#include "ops/kernels/conv/convolution.h"

/* Only an input that is read may be strided. The array that is computed has elements, and `bias`
 * may be NULL. */
struct convolved {
    const ebb_array *input, *weight, *output, *bias;
};

/* `geometry` has everything but the dtype and the data. */
ebb_status ebbi_convolve(ebb_call *call, const struct convolution *geometry,
                         struct convolved arrays);

#endif
