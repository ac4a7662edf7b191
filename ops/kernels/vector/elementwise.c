/* Elementwise arithmetic, comparisons, rounding and cumulative sums, for float32 and float64. */
#include "ops/kernels/loops/elementwise.h"

#include "ops/kernels/loops/loops.h"
#include "ops/kernels/vector/libm.h"
#include "ops/kernels/vector/pointwise.h"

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
POINTWISE_KERNEL(where, mask condition = load_flags((const uint8_t *)operands[1] + index, lanes),
                 choose(condition, OPERAND(2), OPERAND(3)))

/* The remainder has the sign of `y`, as in Python. */
static real modulo(real x, real y)
{
    real rest = BY_PRECISION(fmodf, fmod)(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* Floor division. floor(x / y) would be wrong where the true quotient is just under a whole number,
 * and rounds up to it. */
static real divide_down(real x, real y)
{
    real rest = BY_PRECISION(fmodf, fmod)(x, y);
    real quotient = (x - rest) / y - (real)(rest != 0 && (rest < 0) != (y < 0));
    return y == 0 ? x / y : BY_PRECISION(nearbyintf, nearbyint)(quotient);
}

LOOP_KERNEL(floor_divide, real, real, 2, divide_down(x, y))
LOOP_KERNEL(take_rest, real, real, 2, modulo(x, y))
LOOP_KERNEL(take_signed_rest, real, real, 2, BY_PRECISION(fmodf, fmod)(x, y))
LOOP_KERNEL(test_nan, uint8_t, real, 1, isnan(x) != 0)
LOOP_KERNEL(test_infinite, uint8_t, real, 1, isinf(x) != 0)
LOOP_KERNEL(test_finite, uint8_t, real, 1, isfinite(x) != 0)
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
