/* Seeing tensors as matrices. One that BLAS can read, transposed or not, is never copied; any other
 * is copied to scratch. */
#ifndef OPS_MATRIX_H
#define OPS_MATRIX_H

#include "ops/kernels/product.h"
#include "ops/support.h"

/* [..., n] as one matrix of n columns. */
ebb_status ebbi_fold_rows(ebb_call *call, const ebb_array *array, struct matrix *matrix);

/* The first matrix of [..., rows, columns]. If it copies the array, it points `array` to the copy.
 */
ebb_status ebbi_first_matrix(ebb_call *call, ebb_array *array, struct matrix *matrix);

#endif
