/* Between elements and a bit for each, which says whether it is within a range. Bit i is bit i % 8
 * of byte i / 8. */
#ifndef OPS_KERNELS_LOOPS_BITMASK_H
#define OPS_KERNELS_LOOPS_BITMASK_H

#include "ops/kernels/loops/map.h"

enum { WORD_BITS = 64 };

/* A range_task over it counts words. */
struct packing {
    uint64_t *words;
    void *elements;
    int64_t count;
    double low, high;
};

/* The parameters of a map whose one operand is a gradient. Each element has the bit at `offset`
 * plus its position. A word past the last bit must be readable. */
struct gating {
    const uint8_t *bits;
    int64_t offset;
    double slope;
};

struct bitmask_kernels {
    range_task *pack;
    range_task *expand;        /* to `high` and NaN */
    map_kernel *zero_inside;   /* 0 where the bit is set */
    map_kernel *scale_outside; /* times the slope where it is not */
    map_kernel *zero_outside;  /* 0 where it is not */
    /* For whole words only. */
    void (*pack_bools)(uint8_t *bits, const uint8_t *bools, int64_t words);
    void (*expand_bools)(uint8_t *bools, const uint8_t *bits, int64_t words);
};

DECLARE_KERNELS(bitmask);

/* Any dtype that is not floating is taken for bool. */
void ebbi_pack_bits(struct machine machine, ebb_dtype dtype, struct packing packing);
void ebbi_expand_bits(struct machine machine, ebb_dtype dtype, struct packing packing);

#endif
