/* Separable resampling of images, for averaging and interpolation: each axis has weights of its
 * own. */
#ifndef OPS_KERNELS_CONV_RESAMPLE_H
#define OPS_KERNELS_CONV_RESAMPLE_H

#include "ops/kernels/conv/windows.h"

/* Along one axis, one index of the result is a weighted sum of the source's indices [first, first +
 * count). */
struct sources {
    int64_t first, count;
    double *weights;
};

/* Planes are contiguous, and pairs are {height, width}. */
struct resampling {
    const void *from;
    void *to;
    int64_t from_size[2], to_size[2];
    const struct sources *sources[2]; /* per axis, one for each index of the result */
    void *lines;                      /* scratch: a row of `from` per part */
};

struct resample_kernels {
    range_task *resample; /* over all rows of the result; its job is a struct resampling */
};

DECLARE_KERNELS(resample);

#endif
