/* Vectorised exp, tanh and sigmoid. The portable level calls libm, which makes it the reference for
 * the others.
 *
 * exp and tanh use Cody-Waite range reduction, x = n ln 2 + r with |r| <= ln 2 / 2, and then the
 * Taylor series of exp(r) - 1, cut where its terms fall below the rounding error. Tests hold exp to
 * 2 ulp and tanh to 4. */
#ifndef OPS_KERNELS_VECTOR_EXPONENTIAL_H
#define OPS_KERNELS_VECTOR_EXPONENTIAL_H

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)

typedef BY_PRECISION(uint32_t, uint64_t) unsigned_bits __attribute__((vector_size(VECTOR_BYTES)));

/* exp(x) = 2^exponent * (1 + fraction). */
struct reduced {
    mask exponent;
    vector fraction;
};

INLINE struct reduced reduce_exponential(vector x)
{
    /* Adding this rounds to an integer, which then stands in the low bits. */
    const vector rounder = splat(BY_PRECISION(0x1.8p23f, 0x1.8p52));
    vector shifted = multiply_add(x, splat((real)M_LOG2E), rounder);
    vector n = shifted - rounder;
    /* ln 2 in two parts: its nearest real, and what that lacks. */
    vector r = multiply_add(n, splat(-(real)M_LN2), x);
    r = multiply_add(n, splat(BY_PRECISION(1.904654299957768e-9f, -2.3190468138462996e-17)), r);

    static const double factorials[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    enum { DEGREE = BY_PRECISION(7, 13) };
    vector series = splat((real)(1 / factorials[DEGREE]));
#pragma GCC unroll 16
    for (int power = DEGREE - 1; power >= 2; power--)
        series = multiply_add(series, r, splat((real)(1 / factorials[power])));
    return (struct reduced){(mask)((unsigned_bits)shifted - (unsigned_bits)rounder),
                            multiply_add(series, r * r, r)};
}

INLINE vector power_of_two(mask exponent)
{
    return (vector)(((unsigned_bits)exponent + EXPONENT_BIAS) << MANTISSA_BITS);
}

INLINE mask sign_of(vector x)
{
    return (mask)x & (mask)splat((real)-0.0);
}

INLINE vector vector_exp(vector x)
{
    /* Where every result is a normal number, scaling is one addition. The bits are the same. */
    if (all_lanes(MASK(magnitude(x) < splat(BY_PRECISION(86, 707))))) {
        struct reduced reduced = reduce_exponential(x);
        return (vector)((unsigned_bits)(reduced.fraction + 1) +
                        ((unsigned_bits)reduced.exponent << MANTISSA_BITS));
    }
    /* Below the lower bound the result is 0. Those lanes work on 0 meanwhile, since arithmetic that
     * underflows is very slow on some CPUs, and masked logits are full of them. */
    mask vanishes = MASK(x < splat(BY_PRECISION(-104, -746)));
    x = choose(vanishes, splat(0), at_most(x, splat(BY_PRECISION(89, 710))));
    struct reduced reduced = reduce_exponential(x);
    /* Scaling in two steps reaches the subnormal numbers and infinity. */
    mask half = reduced.exponent >> 1;
    vector scale = power_of_two(half);
    vector result =
        multiply_add(reduced.fraction, scale, scale) * power_of_two(reduced.exponent - half);
    return choose(vanishes, splat(0), result);
}

INLINE vector vector_tanh(vector x)
{
    /* With e = exp(2|x|) - 1, tanh |x| is e / (e + 2), which has no cancellation near 0. */
    mask sign = sign_of(x);
    vector size = at_most(magnitude(x), splat(BY_PRECISION(10, 20)));
    struct reduced reduced = reduce_exponential(size + size);
    vector scale = power_of_two(reduced.exponent);
    vector e = multiply_add(reduced.fraction, scale, scale - 1);
    return (vector)((mask)(e / (e + 2)) | sign);
}

#else

INLINE vector vector_exp(vector x)
{
    return BY_PRECISION(expf, exp)(x);
}

INLINE vector vector_tanh(vector x)
{
    return BY_PRECISION(tanhf, tanh)(x);
}

#endif

INLINE vector vector_sigmoid(vector x)
{
    return 1 / (1 + vector_exp(-x));
}

#endif
