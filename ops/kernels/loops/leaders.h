/* The running maximum or minimum along a dimension, and where it is. */
#ifndef OPS_KERNELS_LOOPS_LEADERS_H
#define OPS_KERNELS_LOOPS_LEADERS_H

#include "ops/kernels/machine.h"

/* `indices` is int64, and `values` is NULL or of x's dtype. Both are contiguous, in x's shape. The
 * last of equal elements leads, and so does the last NaN. */
void ebbi_find_leaders(struct machine machine, const ebb_array *indices, const ebb_array *values,
                       const ebb_array *x, int dim, bool greatest);

#endif
