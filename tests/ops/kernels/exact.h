/* What the exact tests of GEMM and convolution share. Their inputs are small whole numbers, so that
 * every order of summing must give the very same result. */
#ifndef TESTS_OPS_KERNELS_EXACT_H
#define TESTS_OPS_KERNELS_EXACT_H

#include "support/testing.h"

static const int thread_counts[] = {1, 3, 8};

#define FOR_EACH_MACHINE                                                                     \
    FOR_EACH_LEVEL                                                                           \
        for (int turn = 0;                                                                   \
             turn < LENGTH(thread_counts) && !ebb_set_threads(context, thread_counts[turn]); \
             turn++)

static inline int64_t draw(int64_t low, int64_t high)
{
    return (int64_t)take_item(ebb_randint(context, low, high + 1, EBB_SCALAR_SHAPE));
}

static inline ebb_tensor whole_numbers(ebb_shape shape, ebb_dtype dtype)
{
    return HOLD(ebb_cast(ebb_randint(context, -3, 4, shape), dtype));
}

#endif
