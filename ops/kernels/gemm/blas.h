/* Keeps OpenBLAS on the calling thread. Its own threads would fight our pool for the cores, and the
 * OpenMP build's hang in a forked child, so we split products ourselves. */
#ifndef OPS_KERNELS_GEMM_BLAS_H
#define OPS_KERNELS_GEMM_BLAS_H

/* Every BLAS call lies between these two, on any thread. Leave gets what enter returned. */
int ebbi_blas_enter(void);
void ebbi_blas_leave(int token);

#endif
