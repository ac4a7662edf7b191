/* Seeing tensors as matrices, and multiplying them. One that lies by rows or by columns is never
 * copied whole; any other is copied to scratch. */
#ifndef OPS_LINALG_MATRIX_H
#define OPS_LINALG_MATRIX_H

#include "ops/common/common.h"
#include "ops/kernels/gemm/mixed.h"

/* [..., n] as one matrix of n columns. */
ebb_status ebbi_fold_rows(ebb_call *call, const ebb_array *array, struct matrix *matrix);

/* The first matrix of [..., rows, columns]. If it copies the array, it points `array` to the copy.
 */
ebb_status ebbi_first_matrix(ebb_call *call, ebb_array *array, struct matrix *matrix);

/* The dtypes in which a GEMM's operands are stored. */
struct stored_as {
    ebb_dtype result, left, right, start;
};

/* Runs a GEMM with its scratch, by the kernel that suits its sizes and dtypes. With a `batch`,
 * which may be NULL, it is the first of a batched GEMM. */
ebb_status ebbi_run_gemm(ebb_call *call, struct gemm *gemm, struct stored_as dtypes,
                         const struct walk *batch);

/* The same for operands of any encoding. */
ebb_status ebbi_run_mixed_gemm(ebb_call *call, const struct mixed_gemm *gemm,
                               const struct walk *batch);

/* linear.c: gives a node's input `weight` the product gradient^T x, in the weight's own dtype. */
void ebbi_give_weight_gradient(ebb_backward_call *call, int weight, ebb_tensor gradient,
                               ebb_tensor x);

#endif
