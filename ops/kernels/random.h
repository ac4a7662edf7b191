/* Kernels that draw from Philox, the counter-based generator in runtime/random.h. An element's
 * number depends only on the key and on the element's position, so the work can be split in any
 * way, and backward can redraw a dropout mask. */
#ifndef OPS_KERNELS_RANDOM_H
#define OPS_KERNELS_RANDOM_H

#include "ops/kernels/loops/map.h"
#include "runtime/random.h"

struct draw {
    ebb_random_key key;
    double probability; /* that dropout zeroes an element */
    int64_t low;        /* of integers */
    uint64_t range;
};

/* For ebbi_map, with a struct draw as parameters. Only dropout has an operand beside its result. */
struct random_kernels {
    map_kernel *uniform, *normal, *integers, *dropout;
    /* Sets float32's normal numbers for a whole block. Only in the vector tables of float64. */
    void (*float32_normals)(const union random_block *block, float *values);
};

DECLARE_KERNELS(random);

/* Maps 64 random bits to [0, range) by multiply and shift, with no rejection. The bias is below
 * range / 2^64. */
static inline uint64_t random_below(uint64_t bits, uint64_t range)
{
    return (uint64_t)(__extension__(unsigned __int128) bits * range >> 64);
}

#endif
