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

/* erfinv of a number from 0 to below 1, in the form of Giles (2010): that number times a polynomial
 * in w = -log(1 - size^2), or from 5 on in the root of w. These are least-squares fits with a
 * relative error of 7e-9, but of 1e-6 in float64's longer tail. */
INLINE vector estimate_erfinv(vector size)
{
    static const double centre[] = {
        1.50140936,     0.2466402785,    -0.004177388474, -0.001252725227, 0.0002183458868,
        -4.97306967e-6, -3.463093069e-6, 4.682669737e-7,  2.326480011e-8,  -8.94141409e-9};
#if PRECISION == 32
    static const double tail[] = {
        2.832976793,     1.001675088,    0.009445820898, -0.007639486278,  0.005682049095,
        -0.003586267024, 0.001498816325, -7.8791523e-5,  -0.0003211719904, 0.0001309702935};
#else
    static const double tail[] = {2.832975556,    1.001687207,    0.00947279118,  -0.007760341997,
                                  0.005655901532, -0.00324580679, 0.001261363504, -0.0003018924823,
                                  3.95678982e-5,  -2.141318073e-6};
#endif
    const vector w = -vector_log(multiply_add(-size, size, splat(1)));
    const mask is_central = MASK(w < 5);
    const vector at = choose(is_central, w - (real)2.5, square_root(w) - 3);
    vector series = splat(0);
#pragma GCC unroll 10
    for (int power = 9; power >= 0; power--)
        series = multiply_add(
            series, at, choose(is_central, splat((real)centre[power]), splat((real)tail[power])));
    return series * size;
}

/* For float64, four terms of the inverse's Taylor series multiply the estimate's digits by about
 * four. Near 1 the residual comes from erfc, since erf has no digits left there. */
OUT_OF_LINE vector vector_erfinv(vector y)
{
    const mask usual = MASK(magnitude(y) < 1);
    const vector size = choose(usual, magnitude(y), splat(0));
    vector x = estimate_erfinv(size);
#if PRECISION == 64
    const vector residual =
        choose(MASK(size < 0.5), size - vector_erf(x), vector_erfc(x) - (1 - size));
    const vector square = x * x, step = residual * (1 / M_2_SQRTPI) * vector_exp(square);
    const vector third = (1 + 4 * square) * (1.0 / 3), fourth = x * (7 + 12 * square) * (1.0 / 6);
    x += step * (1 + step * (x + step * (third + step * fourth)));
#endif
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

/* The sum over k of x^k / ((shape + 1) ... (shape + k)). It is kept as a fraction, which needs no
 * division for each term, and whose parts are scaled so that they do not overflow. A lane stops
 * when its own terms vanish. */
INLINE vector lower_gamma_series(vector shape, vector x)
{
    const vector scale = 1 / (x + 1), ratio = at_least(x, splat(1e-20)) * scale;
    vector numerator = splat(1), denominator = splat(1), power = splat(1);
    mask is_done = {0};
    for (int first = 1; !all_lanes(is_done); first += 8) {
        vector above = numerator, below = denominator, last = power;
#pragma GCC unroll 8
        for (int term = 0; term < 8; term++) {
            const vector factor = (shape + (double)(first + term)) * scale;
            last *= ratio;
            above = multiply_add(above, factor, last);
            below *= factor;
        }
        numerator = choose(is_done, numerator, above);
        denominator = choose(is_done, denominator, below);
        power = choose(is_done, power, last);
        is_done = ~MASK(power > numerator * 1e-16);
    }
    return numerator / denominator;
}

/* Halley's method for the logarithm of the lower tail, in log x, from the scalar function's start.
 * The lower tail alone leaves about 11 digits up to a probability of 0.999. */
OUT_OF_LINE vector vector_gamma_quantile(vector given_shape, vector given_probability)
{
    const mask usual = MASK(given_shape >= 0.01) & MASK(given_shape <= 100) &
                       MASK(given_probability >= 1e-12) & MASK(given_probability <= 0.999);
    const vector shape = choose(usual, given_shape, splat(1));
    const vector probability = choose(usual, given_probability, splat(0.5));
    const vector size = estimate_erfinv(magnitude(2 * probability - 1)) * M_SQRT2;
    const vector normal = choose(MASK(probability < 0.5), -size, size);
    const vector spread = 1 / (3 * square_root(shape));
    const vector root = at_least(1 + spread * (normal - spread), splat(0));
    const vector wanted = vector_log(probability) + vector_rough_lgamma(shape + 1);
    const vector cube = shape * root * root * root;
    vector at = choose(MASK(cube > 0), vector_log(at_least(cube, splat(1e-300))), splat(-INFINITY));
    at = at_least(at, wanted / shape);
    mask is_done = {0};
    for (int round = 0; round < 12 && !all_lanes(is_done); round++) {
        const vector x = vector_exp(at_most(at, splat(5.5))), series = lower_gamma_series(shape, x);
        const vector excess = shape * at - x + vector_log(series) - wanted;
        const vector slope = shape / series, bend = shape - x - slope;
        const vector step = excess / at_least(slope - 0.5 * excess * bend, 0.5 * slope);
        at = choose(is_done, at, at - at_most(at_least(step, splat(-1)), splat(1)));
        is_done |= MASK(magnitude(excess) * (1 + magnitude(bend) + slope) < 1e-4 * slope);
    }
    vector quantile = vector_exp(at);
    MEND_LANES(quantile, usual & is_done,
               ebbi_gamma_quantile(given_shape[index], given_probability[index]));
    return quantile;
}

#endif

#endif
