/* Elementwise arithmetic, comparisons, rounding and cumulative sums, for float32 and float64. */
#include "ops/kernels/loops/elementwise.h"

#include "ops/kernels/loops/loops.h"
#include "ops/kernels/vector/libm.h"
#include "ops/kernels/vector/pointwise.h"
#include "ops/kernels/vector/special.h"

BINARY_KERNEL(add, x + y)
BINARY_KERNEL(add_scaled, multiply_add(y, splat(PARAMETER(0)), x))
BINARY_KERNEL(subtract, x - y)
BINARY_KERNEL(multiply, (x * y))
BINARY_KERNEL(divide, x / y)
BINARY_KERNEL(power, vector_pow(x, y))
BINARY_KERNEL(trunc_divide, ROUNDED(x / y, ZERO, vrnd, trunc))
BINARY_KERNEL(take_greater, greater(x, y))
BINARY_KERNEL(take_lesser, lesser(x, y))
TERNARY_KERNEL(clamp, lesser(greater(x, y), z))
UNARY_KERNEL(negate, -x)
UNARY_KERNEL(absolute, magnitude(x))
UNARY_KERNEL(sign, choose(MASK(x > 0), splat(1), choose(MASK(x < 0), splat(-1), splat(0))))
UNARY_KERNEL(relu, at_least(x, splat(0)))
UNARY_KERNEL(round_down, ROUNDED(x, NEG_INF, vrndm, floor))
UNARY_KERNEL(round_toward_zero, ROUNDED(x, ZERO, vrnd, trunc))
UNARY_KERNEL(round_up, ROUNDED(x, POS_INF, vrndp, ceil))
UNARY_KERNEL(round_to_even, ROUNDED(x, NEAREST_INT, vrndn, nearbyint))

/* Reads `lanes` bools. GCC would widen them one at a time, so x86 names the instruction. */
INLINE mask load_conditions(const uint8_t *from, int lanes)
{
#if VECTOR_BYTES >= 32
    __m128i bytes = {0};
    memcpy(&bytes, from, (size_t)lanes);
#if VECTOR_BYTES == 64
    return MASK((mask)BY_PRECISION(_mm512_cvtepu8_epi32, _mm512_cvtepu8_epi64)(bytes) != 0);
#else
    return MASK((mask)BY_PRECISION(_mm256_cvtepu8_epi32, _mm256_cvtepu8_epi64)(bytes) != 0);
#endif
#else
    return load_flags(from, lanes);
#endif
}

POINTWISE_KERNEL(where,
                 mask condition = load_conditions((const uint8_t *)operands[1] + index, lanes),
                 choose(condition, OPERAND(2), OPERAND(3)))

/* Whether a rest from fmod is a step of `y` short of Python's, which has the sign of `y`. */
INLINE mask has_other_sign(vector rest, vector y)
{
    return MASK(rest != 0) & (MASK(rest < 0) ^ MASK(y < 0));
}

INLINE vector modulo(vector x, vector y)
{
    vector rest = vector_fmod(x, y);
    return choose(has_other_sign(rest, y), rest + y, rest);
}

/* Floor division. floor(x / y) would be wrong where the true quotient is just under a whole number,
 * and rounds up to it. */
INLINE vector divide_down(vector x, vector y)
{
    vector rest = vector_fmod(x, y);
    vector quotient = (x - rest) / y - choose(has_other_sign(rest, y), splat(1), splat(0));
    return choose(MASK(y == 0), x / y, ROUNDED(quotient, NEAREST_INT, vrndn, nearbyint));
}

BINARY_KERNEL(floor_divide, divide_down(x, y))
BINARY_KERNEL(take_rest, modulo(x, y))
BINARY_KERNEL(take_signed_rest, vector_fmod(x, y))
LOOP_KERNEL(test_nan, uint8_t, real, 1, isnan(x) != 0)
LOOP_KERNEL(test_infinite, uint8_t, real, 1, BY_PRECISION(fabsf, fabs)(x) == INFINITY)
LOOP_KERNEL(test_finite, uint8_t, real, 1, BY_PRECISION(fabsf, fabs)(x) < INFINITY)
RUNNING_SUM_KERNEL(cumsum, real, real, double, index)
RUNNING_SUM_KERNEL(reverse_cumsum, real, real, double, count - 1 - index)
ORDER_KERNELS(real, real)

const struct elementwise_kernels VARIANT(elementwise) = {
    ORDER_ENTRIES(real),
    .add = add,
    .add_scaled = add_scaled,
    .sub = subtract,
    .mul = multiply,
    .div = divide,
    .pow = power,
    .floor_divide = floor_divide,
    .trunc_divide = trunc_divide,
    .remainder = take_rest,
    .fmod = take_signed_rest,
    .trunc = round_toward_zero,
    .maximum = take_greater,
    .minimum = take_lesser,
    .neg = negate,
    .abs = absolute,
    .sign = sign,
    .relu = relu,
    .floor = round_down,
    .ceil = round_up,
    .round = round_to_even,
    .is_nan = test_nan,
    .is_infinite = test_infinite,
    .is_finite = test_finite,
    .clamp = clamp,
    .where = where,
    .cumsum = cumsum,
    .reverse_cumsum = reverse_cumsum,
};
