/* Twins of the cheapest float32 elementwise kernels, which convert 16-bit floats in registers. For
 * so little arithmetic, decoding into a buffer and encoding from one would be most of the time. A
 * twin gives the bits that its kernel gives between those conversions. */
#ifndef OPS_KERNELS_LOOPS_NARROW_H
#define OPS_KERNELS_LOOPS_NARROW_H

#include "ops/kernels/loops/map.h"

enum { NO_TWIN = -1, MOST_TWIN_OPERANDS = 4 };

struct narrow_kernels {
    /* The number of a kernel's twin, or NO_TWIN, as always at the portable level. */
    int (*find_twin)(map_kernel *kernel);
    /* Each operand is float32, float16, bfloat16 or a bool condition, as `dtypes` says. */
    void (*run_twin)(int twin, const struct chunk *chunk, const ebb_dtype *dtypes);
    /* On 16-bit floats as stored. The parameters are two uint16_t: the bits to keep and to flip. */
    map_kernel *change_signs;
    map_kernel *copy_signs; /* likewise as stored: x with the sign of y */
};

DECLARE_KERNELS(narrow);

static inline const struct narrow_kernels *narrow_kernels_of(struct machine machine)
{
    return KERNELS(narrow, machine, EBB_FLOAT32);
}

#endif
