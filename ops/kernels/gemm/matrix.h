/* A strided view of a matrix, and its submatrices. Strides count elements. */
#ifndef OPS_KERNELS_GEMM_MATRIX_H
#define OPS_KERNELS_GEMM_MATRIX_H

#include "runtime/layout.h"

struct matrix {
    void *data;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
};

static inline struct matrix row_major(void *data, int64_t rows, int64_t columns, int64_t row_stride)
{
    return (struct matrix){data, rows, columns, row_stride, 1};
}

static inline struct matrix transposed(struct matrix m)
{
    return (struct matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

static inline struct matrix part_of(struct matrix m, int64_t item_bytes, int64_t first_row,
                                    int64_t rows, int64_t first_column, int64_t columns)
{
    int64_t offset = first_row * m.row_stride + first_column * m.column_stride;
    return (struct matrix){m.data ? (char *)m.data + offset * item_bytes : NULL, rows, columns,
                           m.row_stride, m.column_stride};
}

/* The rows from the fraction first / whole of the matrix to the fraction end / whole. A caller
 * prefetches these rows during the same fraction of its own work. */
static inline struct matrix share_of_rows(struct matrix m, int64_t item_bytes, int64_t first,
                                          int64_t end, int64_t whole)
{
    int64_t first_row = m.rows * first / whole;
    return part_of(m, item_bytes, first_row, m.rows * end / whole - first_row, 0, m.columns);
}

#endif
