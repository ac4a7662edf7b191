/* Sums and extremes over any dimensions of a strided array. */
#ifndef OPS_KERNELS_LOOPS_REDUCE_H
#define OPS_KERNELS_LOOPS_REDUCE_H

#include "ops/kernels/loops/walk.h"

/* Totals are 64 bits wide, so that a float32 sum of millions of terms keeps its digits. */
union total {
    double real;
    int64_t integer;
};

enum reducer { REDUCE_SUM, REDUCE_GREATEST, REDUCE_LEAST, REDUCER_COUNT };

/* The most columns that a kernel is given. */
enum { TILE_COLUMNS = 1024 };

struct reducer_kernels {
    /* Brings a run of elements into one total. */
    void (*add_run)(union total *total, const void *x, int64_t count, int64_t stride);
    /* Brings each column of a matrix into a total of its own. */
    void (*add_columns)(union total *totals, const void *x, int64_t columns, int64_t column_stride,
                        int64_t rows, int64_t row_stride);
};

struct reduce_kernels {
    struct reducer_kernels of[REDUCER_COUNT];
    /* As a sum's add_columns, of the squared distances from each column's centre. For reals. */
    void (*add_squares)(union total *totals, const void *x, int64_t columns, int64_t column_stride,
                        int64_t rows, int64_t row_stride, const double *centres);
    /* At a CPU level, the table for the signed integers of the reals' size. */
    const struct reduce_kernels *of_integers;
};

DECLARE_KERNELS(reduce);

/* An extreme is NaN if any term is. */
struct reduction {
    enum reducer reducer;
    const ebb_array *result; /* of x's rank, with size 1 in `dims`; int64 for a sum of integers */
    const ebb_array *x;
    unsigned dims;  /* a mask */
    double divisor; /* of floating results */
    /* A floating sum may be of the squared distances from centres, which lie as the results do, or
     * are NULL for zeros. */
    bool squared;
    const double *centres;
};

/* How many totals of scratch ebbi_reduce needs; mostly none. */
int64_t ebbi_reduce_scratch(struct machine machine, const struct reduction *reduction);

void ebbi_reduce(struct machine machine, const struct reduction *reduction, union total *scratch);

#endif
