/* Resampling and max pooling with a plane in each vector lane (lanes.h). */
#ifndef OPS_KERNELS_CONV_PLANEWISE_H
#define OPS_KERNELS_CONV_PLANEWISE_H

#include "ops/kernels/conv/resample.h"

/* Images are [batch, channels, h, w] or [channels, h, w], of any floating dtype, and have elements.
 * Only `from` may be strided. */
struct planewise {
    const ebb_array *from, *to;
    const struct sources *sources[2]; /* for resampling: per axis, one for each index of `to` */
    const struct windows *windows;    /* for max pooling, which also writes `taps` */
    const ebb_array *taps;
};

/* The elements of scratch that the work needs, in the dtype that it is computed in. That is 0 if
 * the work does not suit these kernels. */
int64_t ebbi_planewise_scratch(struct machine machine, const struct planewise *work);
void ebbi_run_planewise(struct machine machine, const struct planewise *work, void *scratch);

#endif
