/* For the tests of how many buffers are live. */
#ifndef TESTS_AUTOGRAD_REMAT_MEASURING_H
#define TESTS_AUTOGRAD_REMAT_MEASURING_H

#include "support/testing.h"

#define SQUARE 512, 512     /* 1 MiB of float32 */
enum { SLACK = 128 << 10 }; /* for nodes and tensors' own structs */

#define assert_mebibytes(bytes, count) \
    assert_in_range(bytes, (count)*MEBIBYTE, (count)*MEBIBYTE + SLACK)

static inline size_t start_measuring(void)
{
    ebb_reset_peak(context);
    return live_bytes();
}

static inline size_t peak_above(size_t base)
{
    return ebb_get_memory_stats(context).peak_bytes - base;
}

static inline size_t rebuilt_bytes(void)
{
    return ebb_get_memory_stats(context).rebuilt_bytes;
}

#endif
