/* Kernels for ebbi_map_rows that put a row in order. Their result is int64 indices. */
#ifndef OPS_KERNELS_LOOPS_ORDER_H
#define OPS_KERNELS_LOOPS_ORDER_H

#include "ops/kernels/loops/rows.h"

struct ordering {
    ebb_dtype dtype;
    int64_t wanted; /* the result has the indices up to this rank */
    bool descending;
    ebb_random_key key; /* for drawing */
    int64_t skipped;    /* how many of the first indices the result leaves out */
};

/* The doubles of workspace that the first `wanted` of a row of `count` take. ebbi_draw_row needs
 * `count` instead. */
int64_t ebbi_order_workspace(int64_t count, int64_t wanted, int64_t skipped);

/* A stable sort of `items` by their bits [low, high), above which they must be 0. Returns the one
 * of the two arrays that the result is in. */
uint64_t *ebbi_radix_sort(uint64_t *items, uint64_t *spare, int64_t count, int low, int high);

/* The indices of the first elements in order. It is stable, and NaN is the greatest. */
map_kernel ebbi_order_row;

/* Indices drawn in proportion to the row's elements, with replacement and without. */
map_kernel ebbi_draw_row, ebbi_draw_distinct_row;

#endif
