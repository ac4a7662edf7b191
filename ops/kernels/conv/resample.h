/* Maps of images in which each axis is weighted on its own: averages and interpolations. */
#ifndef OPS_KERNELS_CONV_RESAMPLE_H
#define OPS_KERNELS_CONV_RESAMPLE_H

#include "ops/kernels/conv/windows.h"

/* What one place of the result is made of, along one axis. */
struct sources {
    int64_t first, count;
    double *weights;
};

/* Planes are contiguous, and pairs are {height, width}. */
struct resampling {
    const void *from;
    void *to;
    int64_t from_size[2], to_size[2];
    const struct sources *sources[2]; /* one per place of the result */
    void *lines;                      /* a row of `from` per part */
};

struct resample_kernels {
    range_task *resample; /* over all rows of the result; its job is a struct resampling */
};

DECLARE_KERNELS(resample);

#endif
