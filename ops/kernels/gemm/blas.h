/* Keeps each OpenBLAS call single-threaded. OpenBLAS's own threads would fight our pool for the
 * cores, and those of its OpenMP build hang in a forked child, so parallel.c splits GEMMs
 * itself. */
#ifndef OPS_KERNELS_GEMM_BLAS_H
#define OPS_KERNELS_GEMM_BLAS_H

/* Every BLAS call, on any thread, lies between these two. ebbi_blas_leave takes the token that
 * ebbi_blas_enter returned. */
int ebbi_blas_enter(void);
void ebbi_blas_leave(int token);

#endif
