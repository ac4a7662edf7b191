/* The single-threaded, cache-blocked GEMM over our own microkernel. */
#ifndef OPS_KERNELS_GEMM_BLOCKED_H
#define OPS_KERNELS_GEMM_BLOCKED_H

#include "ops/kernels/gemm/gemm.h"

/* The elements of scratch with which a GEMM of at most these sizes runs best. Often it is 0. */
int64_t ebbi_blocked_scratch(const struct gemm_kernels *kernels, const struct gemm *gemm);

/* The GEMM's start must be absent, or one contiguous row that serves all rows (a bias), or C
 * itself. M, N and K must not be 0. With NULL scratch, B is packed into 16 KiB of the stack, in
 * smaller blocks. */
void ebbi_blocked_gemm(const struct gemm_kernels *kernels, const struct gemm *gemm, void *scratch);

#endif
