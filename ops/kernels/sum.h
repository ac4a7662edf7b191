/* Sums over any dimensions of a strided array. */
#ifndef OPS_KERNELS_SUM_H
#define OPS_KERNELS_SUM_H

#include "ops/kernels/walk.h"

/* Totals are 64 bits wide, so that a float32 sum of millions of terms keeps its digits. */
union total {
    double real;
    uint64_t integer;
};

struct sum_kernels {
    /* Adds a run of elements to one total. */
    void (*add_run)(union total *total, const void *x, int64_t count, int64_t stride);
    /* Adds each column of a matrix to a total of its own. */
    void (*add_columns)(union total *totals, const void *x, int64_t columns, int64_t column_stride,
                        int64_t rows, int64_t row_stride);
};

DECLARE_KERNELS(sum);

struct sum {
    const ebb_array *result; /* of x's rank, with size 1 in `dims`; int64 for integers */
    const ebb_array *x;
    unsigned dims;  /* a mask */
    double divisor; /* of floating results */
};

/* How many totals of scratch ebbi_sum needs; mostly none. */
int64_t ebbi_sum_scratch(struct machine machine, const struct sum *sum);

void ebbi_sum(struct machine machine, const struct sum *sum, union total *scratch);

#endif
