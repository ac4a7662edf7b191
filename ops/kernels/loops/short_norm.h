/* Layer and RMS norm of rows too short for vectors, as range_tasks on a struct row_norm. */
#ifndef OPS_KERNELS_LOOPS_SHORT_NORM_H
#define OPS_KERNELS_LOOPS_SHORT_NORM_H

#include "ops/kernels/normalization.h"

/* The rows must be shorter than this. */
enum { SHORT_NORM = 6 };

range_task *ebbi_short_norm(ebb_dtype dtype, bool backward);

#endif
