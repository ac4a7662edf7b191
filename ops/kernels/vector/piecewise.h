/* Piecewise vector functions, which a kernel shares with its 16-bit twin in narrow.c. */
#ifndef OPS_KERNELS_VECTOR_PIECEWISE_H
#define OPS_KERNELS_VECTOR_PIECEWISE_H

#include "ops/kernels/vector/simd.h"

/* From the nearer end, so that a weight of 0 or 1 gives that end exactly. */
INLINE vector between(vector start, vector end, vector weight)
{
    mask is_early = MASK(magnitude(weight) < (real)0.5);
    return multiply_add(choose(is_early, weight, weight - 1), end - start,
                        choose(is_early, start, end));
}

INLINE vector shrink(vector x, vector bound, vector step)
{
    return choose(MASK(magnitude(x) <= bound), splat(0), x - choose(MASK(x < 0), -step, step));
}

INLINE vector made_finite(vector x, vector for_nan, vector highest, vector lowest)
{
    return choose(is_nan(x), for_nan,
                  choose(MASK(x == INFINITY), highest, choose(MASK(x == -INFINITY), lowest, x)));
}

INLINE vector huber_of(vector x, vector delta)
{
    const vector slope = at_most(at_least(x, -delta), delta);
    return slope * multiply_add(slope, splat((real)-0.5), x);
}

#endif
