/* Vector forms of the remainder, the inverse error function, and the gamma function's relatives.
 * Lanes outside a formula's range go to the scalar function one by one, so that no result depends
 * on its neighbours. The portable level is the scalar functions alone. */
#ifndef OPS_KERNELS_VECTOR_SPECIAL_H
#define OPS_KERNELS_VECTOR_SPECIAL_H

#include "ops/kernels/special.h"
#include "ops/kernels/vector/exponential.h"
#include "ops/kernels/vector/libm.h"

#if VECTOR_BYTES

/* These functions are long, and a kernel would have them twice: in its loop and in its tail. */
#define OUT_OF_LINE static __attribute__((noinline, unused))

/* Sets the lanes of `result` that are not `usual` to `scalar`, an expression in `index`. */
#define MEND_LANES(result, usual, scalar)                                               \
    do {                                                                                \
        if (!all_lanes(usual))                                                          \
            _Pragma("GCC unroll 1") for (int index = 0; index < LANES;                  \
                                         index++) if (!(usual)[index])(result)[index] = \
                (real)(scalar);                                                         \
    } while (0)

/* C's fmod, exactly. While the quotient is a whole number that `real` holds, the FMA does not
 * round, and a quotient that was rounded up shows as a negative rest. */
OUT_OF_LINE vector vector_fmod(vector x, vector y)
{
    const vector size = magnitude(x), step = magnitude(y), quotient = size / step;
    const mask usual =
        MASK(quotient < splat(BY_PRECISION(0x1p23f, 0x1p52))) & MASK(step < splat(INFINITY));
    vector rest = multiply_add(-ROUNDED(quotient, ZERO, vrnd, trunc), step, size);
    rest = (vector)((mask)choose(MASK(rest < 0), rest + step, rest) | sign_of(x));
    MEND_LANES(rest, usual, BY_PRECISION(fmodf, fmod)(x[index], y[index]));
    return rest;
}

/* Winitzki's approximation has three digits, and each round of the inverse's Taylor series
 * multiplies them by about four. Near 1 the residual comes from erfc, since erf has no digits left
 * there. */
OUT_OF_LINE vector vector_erfinv(vector y)
{
    const real shape = (real)0.147, slope = (real)(1 / M_2_SQRTPI);
    const mask usual = MASK(magnitude(y) < 1);
    const vector size = choose(usual, magnitude(y), splat(0));
    const vector logarithm = vector_log((1 - size) * (1 + size)), excess = logarithm * (-1 / shape);
    const vector middle = (real)(2 / M_PI) / shape + logarithm * (real)0.5;
    vector x = choose(MASK(size < (real)0.03), size * slope,
                      square_root(excess / (square_root(middle * middle + excess) + middle)));
    for (int round = 0; round < BY_PRECISION(1, 2); round++) {
        const vector residual =
            choose(MASK(size < (real)0.5), size - vector_erf(x), vector_erfc(x) - (1 - size));
        const vector square = x * x, step = residual * slope * vector_exp(square);
        const vector third = (1 + 4 * square) * (real)(1.0 / 3);
        const vector fourth = x * (7 + 12 * square) * (real)(1.0 / 6);
        x += step * (1 + step * (x + step * (third + step * fourth)));
    }
    x = (vector)((mask)x | sign_of(y));
    MEND_LANES(x, usual, ebbi_erfinv(y[index]));
    return x;
}

#else

INLINE vector vector_fmod(vector x, vector y)
{
    return BY_PRECISION(fmodf, fmod)(x, y);
}

INLINE vector vector_erfinv(vector y)
{
    return (real)ebbi_erfinv(y);
}

#endif

#if VECTOR_BYTES && PRECISION == 64

enum { BERNOULLI_TERMS = 8, MOST_VECTOR_ORDER = 4 };

INLINE double bernoulli_number(int half_index)
{
    static const double numbers[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                     5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    return numbers[half_index - 1];
}

INLINE mask is_moderate(vector x)
{
    return MASK(x > 1e-30) & MASK(x < 1e30);
}

INLINE vector whole_power(vector x, int exponent)
{
    vector power = x;
    for (int done = 1; done < exponent; done++)
        power *= x;
    return power;
}

/* The coefficients of polygamma's asymptotic series in 1 / x^2, and the factor before all. */
struct polygamma_series {
    int order;
    double terms[BERNOULLI_TERMS], scale;
};

OUT_OF_LINE struct polygamma_series polygamma_series(int order)
{
    struct polygamma_series series = {order, .scale = -1};
    double factor = (order + 1) / 2.0;
    for (int term = 1; term <= BERNOULLI_TERMS; term++) {
        series.terms[term - 1] = bernoulli_number(term) * factor;
        factor *= (order + 2.0 * term) * (order + 2 * term + 1) / ((2 * term + 1) * (2 * term + 2));
    }
    for (int number = 1; number <= order; number++)
        series.scale *= -number;
    return series;
}

/* The recurrence moves x up to where the series is exact, two steps for each division. */
OUT_OF_LINE vector vector_polygamma(const struct polygamma_series *series, vector given)
{
    const int order = series->order, shift = 10 + 2 * order;
    const mask usual = is_moderate(given);
    const vector x = choose(usual, given, splat(1)), far = x + (double)shift, inverse = 1 / far;
    vector total = splat(0);
    for (int term = BERNOULLI_TERMS - 1; term >= 0; term--)
        total = (total + series->terms[term]) * (inverse * inverse);
    total += inverse * 0.5;
    total = order ? (total + 1.0 / order) * whole_power(inverse, order) : total - vector_log(far);
    for (int step = shift - 2; step >= 0; step -= 2) {
        const vector first = x + (double)step, second = x + (step + 1.0);
        const vector shared = 1 / (first * second);
        total += whole_power(first * shared, order + 1) + whole_power(second * shared, order + 1);
    }
    total *= series->scale;
    MEND_LANES(total, usual, ebbi_polygamma(order, given[index]));
    return total;
}

/* Stirling's series after eight steps of the recurrence. Its absolute error of about 1e-14 leaves
 * float32 all its digits, even beside the zeros at 1 and 2. */
OUT_OF_LINE vector vector_rough_lgamma(vector given)
{
    const mask usual = is_moderate(given);
    const vector x = choose(usual, given, splat(1)), far = x + 8, inverse = 1 / far;
    vector product = x, series = splat(0);
    for (int step = 1; step < 8; step++)
        product *= x + (double)step;
#pragma GCC unroll 8
    for (int term = BERNOULLI_TERMS; term > 0; term--)
        series = multiply_add(series, inverse * inverse,
                              splat(bernoulli_number(term) / (2 * term * (2 * term - 1))));
    vector total = (far - 0.5) * vector_log(far) - far +
                   (series * inverse - vector_log(product * (M_2_SQRTPI * M_SQRT1_2 / 2)));
    total = choose(MASK(x == 1) | MASK(x == 2), splat(0), total);
    MEND_LANES(total, usual, ebbi_lgamma(given[index]));
    return total;
}

#endif

#endif
