/* The inner loops of reductions, by dtype. */
#ifndef OPS_KERNELS_LOOPS_REDUCERS_H
#define OPS_KERNELS_LOOPS_REDUCERS_H

#include "ops/kernels/loops/reduce.h"

/* A 16-bit float has float32's. */
const struct reduce_kernels *ebbi_reducers_for(struct machine machine, ebb_dtype dtype);

#endif
