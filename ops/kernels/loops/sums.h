/* Floating sums and products of contiguous terms, which reduce.c and prod run on. */
#ifndef OPS_KERNELS_LOOPS_SUMS_H
#define OPS_KERNELS_LOOPS_SUMS_H

#include "ops/kernels/loops/map.h"
#include "ops/kernels/loops/reduce.h"

/* Terms are added pairwise in their own precision, SUM_BLOCK at most, and the blocks in double. */
enum { SUM_BLOCK = 8 };

/* A matrix of terms, with a column for each total. */
struct terms {
    const char *x;
    int64_t columns, column_stride, rows, row_stride;
};

struct sum_kernels {
    /* Adds each column to its total. It is fast if either stride is 1. */
    void (*add)(union total *totals, const struct terms *terms, bool skips_nan);
    /* The sum of a contiguous run's squares. They are doubles, so a float32's cannot overflow. */
    double (*sum_squares)(const void *x, int64_t count);
    /* Divides totals, and rounds them to the table's precision. */
    void (*finish)(void *results, const union total *totals, int64_t count, double divisor);
    map_kernel *row_product; /* for ebbi_map_rows */
};

DECLARE_KERNELS(sum);

/* ebbi_reduce for a floating sum in which NaN counts as 0. */
void ebbi_sum_skipping_nan(struct machine machine, const struct reduction *reduction,
                           union total *scratch);

#endif
