/* One thread's product with our own kernels, cut into blocks that stay in its caches. */
#ifndef OPS_KERNELS_GEMM_BLOCKED_H
#define OPS_KERNELS_GEMM_BLOCKED_H

#include "ops/kernels/gemm/gemm.h"

/* The elements of scratch with which a product of at most these sizes runs best; often 0. */
int64_t ebbi_blocked_scratch(const struct tiles_kernels *kernels, const struct gemm *gemm);

/* The start is absent, a contiguous row for all rows, or the result. No size is 0. Without scratch
 * it makes do with a few pages of the stack. */
void ebbi_multiply_blocked(const struct tiles_kernels *kernels, const struct gemm *gemm,
                           void *scratch);

#endif
