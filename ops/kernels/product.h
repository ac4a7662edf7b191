/* Matrix products, on OpenBLAS. */
#ifndef OPS_KERNELS_PRODUCT_H
#define OPS_KERNELS_PRODUCT_H

#include "ops/kernels/walk.h"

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

/* result = start + left * right. */
struct product {
    ebb_dtype dtype;
    struct matrix result; /* row-major */
    struct matrix left, right;
    /* Without data it is 0. It may have strides of 0, for a bias, or be the result itself. */
    struct matrix start;
};

/* Whether a matrix lies by rows or by columns. Any other works too, but without BLAS and slowly. */
bool ebbi_suits_blas(const struct matrix *matrix);

/* On the calling thread alone. */
void ebbi_multiply_here(const struct product *product);

void ebbi_multiply(struct machine machine, const struct product *product);

/* One product per position of `batch`, whose operands are the result, the left and the right. */
void ebbi_multiply_batch(struct machine machine, const struct product *first,
                         const struct walk *batch);

#endif
