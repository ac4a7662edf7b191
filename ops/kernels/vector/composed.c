/* One-pass SIMD kernels for ops that are otherwise composed of several. */
#include "ops/kernels/loops/composed.h"

#define SHARED_TAILS

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/vector/exponential.h"
#include "ops/kernels/vector/libm.h"
#include "ops/kernels/vector/piecewise.h"
#include "ops/kernels/vector/pointwise.h"

#define A splat(PARAMETER(0))
#define B splat(PARAMETER(1))

INLINE vector round_to_multiple(vector x, vector scale, bool is_coarse)
{
    const vector whole = ROUNDED(is_coarse ? x / scale : x * scale, NEAREST_INT, vrndn, nearbyint);
    return is_coarse ? whole * scale : whole / scale;
}

UNARY_KERNEL(hardshrink_pass, choose(MASK(magnitude(x) <= A), splat(0), x))
UNARY_KERNEL(softshrink_pass, shrink(x, A, B))
UNARY_KERNEL(threshold_pass, choose(MASK(x <= A), B, x))
BINARY_KERNEL(nan_to_num_pass, made_finite(x, y, A, B))
UNARY_KERNEL(round_decimals_pass, round_to_multiple(x, A, parameters[1] != 0))
UNARY_KERNEL(norm_limit_pass, choose(MASK(x > A), A / (x + B), splat(1)))
BINARY_KERNEL(prelu_pass, choose(MASK(x > 0), x, (x * y)))
BINARY_KERNEL(glu_pass, (x * vector_sigmoid(y)))
BINARY_KERNEL(fmax_pass, choose(is_nan(x) & ~is_nan(y), y, at_least(x, y)))
BINARY_KERNEL(fmin_pass, choose(is_nan(x) & ~is_nan(y), y, at_most(x, y)))

/* A plain loop that gives bools. `expression` is in `x`, in `y`, which is operand `last_operand`,
 * and in the doubles `parameters`. */
#define PREDICATE_KERNEL(name, last_operand, expression)                          \
    static void name(const struct chunk *chunk)                                   \
    {                                                                             \
        uint8_t *restrict result = chunk->operands[0];                            \
        const real *xs = chunk->operands[1], *ys = chunk->operands[last_operand]; \
        double parameters[2];                                                     \
        memcpy(parameters, chunk->parameters, sizeof parameters);                 \
        for (int64_t index = 0, count = chunk->count; index < count; index++) {   \
            const real x = xs[index], y = ys[index];                              \
            (void)y;                                                              \
            result[index] = (expression);                                         \
        }                                                                         \
    }

INLINE bool has_sign(real x)
{
    real_bits bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits < 0;
}

INLINE bool are_close(double x, double y, const double *tolerances)
{
    const double gap = fabs(x - y);
    return (x == y) | ((gap < INFINITY) & (gap <= fabs(y) * tolerances[0] + tolerances[1]));
}

PREDICATE_KERNEL(is_within_pass, 1, BY_PRECISION(fabsf, fabs)(x) <= PARAMETER(0))
PREDICATE_KERNEL(signbit_pass, 1, has_sign(x))
PREDICATE_KERNEL(isclose_pass, 2, are_close(x, y, parameters))

INLINE vector sine_ratio(vector angle)
{
    return choose(MASK(angle == 0), splat(1), vector_sin(angle) / angle);
}

/* No comparison with a NaN holds, so bounds that are NaN clamp nothing. */
INLINE vector log_odds(vector x, vector low, vector high)
{
    x = choose(MASK(x < low), low, choose(MASK(x > high), high, x));
    return vector_log(x / (1 - x));
}

/* Each target has its own term, so that the loss is no small difference. The two softplus
 * functions, of x and of -x, share their logarithm. */
INLINE vector logistic_loss_of(vector x, vector target, vector weight)
{
    const vector tail = vector_log1p(vector_exp(-magnitude(x)));
    return (at_least(-x, splat(0)) + tail) * target * weight +
           (at_least(x, splat(0)) + tail) * (1 - target);
}

UNARY_KERNEL(frac, x - ROUNDED(x, ZERO, vrnd, trunc))
UNARY_KERNEL(sinc, sine_ratio((x * (real)M_PI)))
UNARY_KERNEL(logit, log_odds(x, A, B))
BINARY_KERNEL(logit_backward, choose(MASK(y < A) | MASK(y > B), splat(0), x / (y * (1 - y))))
BINARY_KERNEL(lerp_by_number, multiply_add(A, y - x, parameters[1] != 0 ? y : x))
UNARY_KERNEL(huber, huber_of(x, A))
BINARY_KERNEL(logistic_loss, logistic_loss_of(x, y, splat(1)))
TERNARY_KERNEL(weighted_logistic_loss, logistic_loss_of(x, y, z))

#if VECTOR_BYTES && PRECISION == 32

#define NUMBER(operand) splat(*(const real *)operands[operand])
#define FOR_EACH_WITH_NUMBER(DO)                        \
    DO(add, x + y)                                      \
    DO(add_scaled, multiply_add(y, A, x))               \
    DO(sub, x - y)                                      \
    DO(mul, (x * y))                                    \
    DO(div, x / y)                                      \
    DO(trunc_divide, ROUNDED(x / y, ZERO, vrnd, trunc)) \
    DO(maximum, greater(x, y))                          \
    DO(minimum, lesser(x, y))
#define NUMBER_KERNEL(name, expression) \
    KERNEL_OF_REALS(name##_number, 1, vector x = OPERAND(1); vector y = NUMBER(2), expression)
#define NUMBER_CHOICE(name, expression) kernel == VARIANT(elementwise).name ? name##_number:

FOR_EACH_WITH_NUMBER(NUMBER_KERNEL)
POINTWISE_KERNEL(number_mul, vector x = NUMBER(1), (x * OPERAND(2)))

static map_kernel *with_number(map_kernel *kernel, int operand)
{
    if (operand == 1)
        return kernel == VARIANT(elementwise).mul ? number_mul : NULL;
    return FOR_EACH_WITH_NUMBER(NUMBER_CHOICE) NULL;
}

#else
static map_kernel *with_number(map_kernel *kernel, int operand)
{
    return NULL;
}
#endif

#define PASS_ENTRY(name, ...) name##_pass,

const struct composed_kernels VARIANT(composed) = {
    .passes = {FOR_EACH_PASS(PASS_ENTRY)},
    .with_number = with_number,
    .frac = frac,
    .sinc = sinc,
    .logit = logit,
    .logit_backward = logit_backward,
    .lerp_by_number = lerp_by_number,
    .huber = huber,
    .logistic_loss = logistic_loss,
    .weighted_logistic_loss = weighted_logistic_loss,
};
