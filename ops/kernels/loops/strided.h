/* Copying between strided layouts of one dtype. Strides count elements, and may be negative. */
#ifndef OPS_KERNELS_LOOPS_STRIDED_H
#define OPS_KERNELS_LOOPS_STRIDED_H

#include "ops/kernels/loops/walk.h"

struct strided_matrix {
    char *data;
    int64_t column_stride, row_stride;
};

/* Copies a matrix, in the loop order that suits the strides. The two must not overlap. */
void ebbi_copy_matrix(struct strided_matrix to, struct strided_matrix from, int64_t columns,
                      int64_t rows, int64_t item_bytes);

/* The dimension of a walk, other than the innermost, along which an operand's elements lie closest,
 * if that is closer than along the innermost; else 0. Such an operand is read in tiles. */
int ebbi_closest_dimension(const struct walk *walk, int operand);

/* Copies between arrays that do not overlap, on all threads. The source broadcasts. */
void ebbi_copy_strided(struct machine machine, const ebb_array *destination,
                       const ebb_array *source);

#endif
