/* Picking entries along the middle dimension of contiguous arrays, and adding them back. */
#ifndef OPS_KERNELS_GATHER_H
#define OPS_KERNELS_GATHER_H

#include "ops/kernels/machine.h"

struct gather {
    ebb_dtype dtype;
    void *whole;  /* [outer, size, inner] */
    void *picked; /* [outer, count, inner] */
    int64_t outer, size, count, inner;
    const ebb_array *index; /* [count], each in [0, size) */
};

int64_t ebbi_index_at(const ebb_array *index, int64_t place);

/* From `whole` to `picked`. */
void ebbi_gather(struct machine machine, const struct gather *gather);

/* Adds `picked` to `whole`, in the order of the index. */
void ebbi_scatter_add(struct machine machine, const struct gather *gather);

#endif
