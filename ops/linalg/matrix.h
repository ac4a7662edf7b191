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
    const ebb_block_type *blocks; /* of B, or NULL. B's sizes and strides then count values */
};

/* Whether the product is one for the mixed-precision kernels. */
static inline bool is_mixed(struct stored_as dtypes)
{
    return is_narrow(dtypes.result) || is_narrow(dtypes.left) || is_narrow(dtypes.right) ||
           is_narrow(dtypes.start) || dtypes.blocks;
}

struct mixed_gemm ebbi_with_encodings(const struct gemm *gemm, struct stored_as dtypes);

/* Runs a GEMM with its scratch, by the kernel that suits its sizes and dtypes. With a `batch`,
 * which may be NULL, it is the first of a batched GEMM. */
ebb_status ebbi_run_gemm(ebb_call *call, struct gemm *gemm, struct stored_as dtypes,
                         const struct walk *batch);

/* Runs the blocked mixed-precision GEMM, even on a product that would suit the GEMV. */
ebb_status ebbi_run_blocked_mixed_gemm(ebb_call *call, const struct mixed_gemm *gemm,
                                       const struct walk *batch);

/* weight_slices.c: ebbi_run_gemm, for a B that is all of the call's STREAMED input `weight`. */
ebb_status ebbi_multiply_by_weight(ebb_call *call, int weight, struct gemm *gemm,
                                   struct stored_as dtypes);

/* linear.c: gives a node's input `weight` the product gradient^T x, in the weight's own dtype. */
void ebbi_give_weight_gradient(ebb_backward_call *call, int weight, ebb_tensor gradient,
                               ebb_tensor x);

#endif
