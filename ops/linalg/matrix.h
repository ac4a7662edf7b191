/* Seeing tensors as matrices, and multiplying them. One that lies by rows or by columns is never
 * copied whole; any other is copied to scratch. */
#ifndef OPS_LINALG_MATRIX_H
#define OPS_LINALG_MATRIX_H

#include "ops/common/common.h"
#include "ops/kernels/gemm/gemm.h"

/* [..., n] as one matrix of n columns. */
ebb_status ebbi_fold_rows(ebb_call *call, const ebb_array *array, struct matrix *matrix);

/* The first matrix of [..., rows, columns]. If it copies the array, it points `array` to the copy.
 */
ebb_status ebbi_first_matrix(ebb_call *call, ebb_array *array, struct matrix *matrix);

/* ebbi_gemm and ebbi_batched_gemm, with their scratch. */
ebb_status ebbi_run_gemm(ebb_call *call, const struct gemm *gemm);
ebb_status ebbi_run_batched_gemm(ebb_call *call, const struct gemm *first,
                                 const struct walk *batch);

#endif
