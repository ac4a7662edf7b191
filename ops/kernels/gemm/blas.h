/* Keeps each OpenBLAS call single-threaded. OpenBLAS's own threads would fight our pool for the
 * cores, and those of its OpenMP build hang in a forked child, so parallel.c splits GEMMs
 * itself. */
#ifndef OPS_KERNELS_GEMM_BLAS_H
#define OPS_KERNELS_GEMM_BLAS_H

#include "ebbgrad/base.h"

/* C = A B, or C += A B, in BLAS's terms: row-major, with 32-bit sizes and leading dimensions. */
struct blas_gemm {
    ebb_dtype dtype;
    int rows, columns, k;
    bool adds;
    struct blas_matrix {
        void *data;
        int stride;
        bool is_transposed;
    } result, left, right;
};

/* On the calling thread. False, with nothing done, if OpenBLAS cannot be used: the address space
 * has no room for its buffer, or the process is exiting. */
bool ebbi_blas_gemm(const struct blas_gemm *gemm);

/* Likewise runs a task that calls LAPACK. It must run no GEMM of ours. */
bool ebbi_with_blas(void (*task)(void *argument), void *argument);

/* Points a function pointer to the symbol of that name in the OpenBLAS that we link. */
void ebbi_bind_own_blas(const char *name, void *function);

/* False if it has fallen back to generic kernels, or is a serial build, which takes one caller at
 * a time. */
bool ebbi_blas_is_fast(void);

#endif
