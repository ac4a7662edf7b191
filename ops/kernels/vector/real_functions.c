/* Elementwise transcendental functions and activations, and the activations' fused backward
 * kernels. In a backward kernel, `x` is the gradient and `y` is the saved input or output. */
#include "ops/kernels/loops/real_functions.h"

#include <float.h>

#define SHARED_TAILS

#include "ops/kernels/loops/loops.h"
#include "ops/kernels/vector/exponential.h"
#include "ops/kernels/vector/libm.h"
#include "ops/kernels/vector/piecewise.h"
#include "ops/kernels/vector/pointwise.h"
#include "ops/kernels/vector/special.h"

INLINE vector gaussian(vector x)
{
    return vector_exp((real)-0.5 * x * x);
}

/* The standard normal distribution's CDF. `height` is gaussian(x). */
INLINE vector normal_cdf(vector x, vector height)
{
#if VECTOR_BYTES && PRECISION == 32
    /* The tail beyond |x| is the Gaussian times a polynomial in t, which is a minimax fit with a
     * relative error of 1e-7 up to 4. So GELU's derivative takes one exponential, and no erf. */
    static const real terms[] = {0.124740902f,  0.123787349f, 0.11606467f,   0.0860652398f,
                                 0.0290856967f, 0.106607106f, -0.117589611f, 0.0312386992f};
    vector t = 1 / multiply_add(magnitude(x), splat(0.3125f), splat(1)), series = splat(terms[7]);
#pragma GCC unroll 8
    for (int power = 6; power >= 0; power--)
        series = multiply_add(series, t, splat(terms[power]));
    vector tail = series * t * height;
    return choose(MASK(x > 0), 1 - tail, tail);
#else
    return (real)0.5 * (1 + vector_erf(x * (real)M_SQRT1_2));
#endif
}

INLINE vector gelu_tangent(vector x)
{
    return vector_tanh((real)GELU_SCALE * (x + (real)GELU_CUBIC * x * x * x));
}

INLINE vector gelu_slope(vector x)
{
    vector height = gaussian(x);
    return normal_cdf(x, height) + x * (real)(GELU_SCALE / 2) * height;
}

INLINE vector gelu_tanh_slope(vector x)
{
    vector tangent = gelu_tangent(x);
    vector inner = (real)GELU_SCALE * (1 + (real)(3 * GELU_CUBIC) * x * x);
    return (real)0.5 * (1 + tangent + x * (1 - tangent * tangent) * inner);
}

INLINE vector silu_slope(vector x)
{
    vector logistic = vector_sigmoid(x);
    return logistic * (1 + x * (1 - logistic));
}

/* Softplus, log(1 + exp(z)), in the form in which nothing overflows. */
INLINE vector soft_rectified(vector z)
{
    return at_least(z, splat(0)) + vector_log1p(vector_exp(-magnitude(z)));
}

/* tanh(softplus(x)), with one exponential. From 20 on it is 1 in any precision. */
INLINE vector mish_gate(vector x)
{
    vector grown = vector_exp(at_most(x, splat(20))), excess = grown * (grown + 2);
    return excess / (excess + 2);
}

INLINE vector mish_slope(vector x)
{
    vector gate = mish_gate(x);
    return gate + x * vector_sigmoid(x) * (1 - gate * gate);
}

INLINE vector ramp(vector x)
{
    return lesser(greater(x + 3, splat(0)), splat(6));
}

/* Equal infinities have no difference. */
INLINE vector log_of_sum(vector x, vector y)
{
    vector gap = choose(MASK(x == y), splat(0), magnitude(x - y));
    return greater(x, y) + vector_log1p(vector_exp(-gap));
}

/* libmvec takes the lanes outside the domain one at a time, so it gets none of them. */
INLINE vector inverse_tanh(vector x)
{
    const mask is_outside = MASK(magnitude(x) >= 1);
    const vector edge = x * choose(MASK(magnitude(x) == 1), splat(INFINITY), splat(NAN));
    return choose(is_outside, edge, vector_atanh(choose(is_outside, splat(0), x)));
}

#define ORDER ((int)*(const double *)chunk->parameters)

/* A gamma draw is never 0, so that its logarithm is finite. */
#define LEAST BY_PRECISION(FLT_MIN, DBL_MIN)

#if VECTOR_BYTES && PRECISION == 32

/* The gamma function's relatives lose digits to cancellation, so they are computed in float64. */
static void in_float64(map_kernel *kernel, const struct chunk *chunk, int inputs)
{
    enum { AT_ONCE = 512 };
    double values[2][AT_ONCE];
    for (int64_t done = 0; done < chunk->count; done += AT_ONCE) {
        const int64_t count = minimum(AT_ONCE, chunk->count - done);
        for (int input = 0; input < inputs; input++)
            for (int64_t index = 0; index < count; index++)
                values[input][index] = ((const real *)chunk->operands[input + 1])[done + index];
        kernel(&(struct chunk){
            {values[0], values[0], values[1]}, count, .parameters = chunk->parameters});
        for (int64_t index = 0; index < count; index++)
            ((real *)chunk->operands[0])[done + index] = (real)values[0][index];
    }
}

static void gamma_quantile(const struct chunk *chunk)
{
    in_float64(VARIANT_EXPANDED(function, LEVEL, 64).gamma_quantile, chunk, 2);
    real *result = chunk->operands[0];
    FOR_VECTORS(chunk->count,
                store(result + index, at_least(load(result + index, lanes), splat(LEAST)), lanes));
}

static void log_gamma(const struct chunk *chunk)
{
    in_float64(VARIANT_EXPANDED(function, LEVEL, 64).rough_lgamma, chunk, 1);
}

static void polygamma(const struct chunk *chunk)
{
    in_float64(VARIANT_EXPANDED(function, LEVEL, 64).polygamma, chunk, 1);
}

#elif VECTOR_BYTES

LOOP_KERNEL(log_gamma, real, real, 1, ebbi_lgamma(x))
UNARY_KERNEL(rough_lgamma, vector_rough_lgamma(x))
BINARY_KERNEL(gamma_quantile, at_least(vector_gamma_quantile(x, y), splat(LEAST)))
LOOP_KERNEL(any_polygamma, real, real, 1, ebbi_polygamma(ORDER, x))

static void polygamma(const struct chunk *chunk)
{
    if (ORDER > MOST_VECTOR_ORDER) {
        any_polygamma(chunk);
        return;
    }
    const struct polygamma_series series = polygamma_series(ORDER);
    void *const *operands = chunk->operands;
    FOR_VECTORS(chunk->count,
                store((real *)operands[0] + index, vector_polygamma(&series, OPERAND(1)), lanes));
}

#else

LOOP_KERNEL(log_gamma, real, real, 1, ebbi_lgamma(x))
LOOP_KERNEL(gamma_quantile, real, real, 2, at_least((real)ebbi_gamma_quantile(x, y), LEAST))
LOOP_KERNEL(polygamma, real, real, 1, ebbi_polygamma(ORDER, x))

#endif

UNARY_KERNEL(acos_kernel, vector_acos(x))
UNARY_KERNEL(acosh_kernel, vector_acosh(x))
UNARY_KERNEL(asin_kernel, vector_asin(x))
UNARY_KERNEL(asinh_kernel, vector_asinh(x))
UNARY_KERNEL(atan_kernel, vector_atan(x))
UNARY_KERNEL(atanh_kernel, inverse_tanh(x))
UNARY_KERNEL(cosh_kernel, vector_cosh(x))
UNARY_KERNEL(erfc_kernel, vector_erfc(x))
UNARY_KERNEL(exp2_kernel, vector_exp2(x))
UNARY_KERNEL(log10_kernel, vector_log10(x))
UNARY_KERNEL(log2_kernel, vector_log2(x))
UNARY_KERNEL(sinh_kernel, vector_sinh(x))
UNARY_KERNEL(tan_kernel, vector_tan(x))
UNARY_KERNEL(erfinv, vector_erfinv(x))
UNARY_KERNEL(mish, (x * mish_gate(x)))
UNARY_KERNEL(hardswish, (x * ramp(x) / 6))
UNARY_KERNEL(hardsigmoid, ramp(x) / 6)
UNARY_KERNEL(logsigmoid, -soft_rectified(-x))
UNARY_KERNEL(exponential, vector_exp(x))
UNARY_KERNEL(exponential_less_one, vector_expm1(x))
UNARY_KERNEL(logarithm, vector_log(x))
UNARY_KERNEL(logarithm_of_one_more, vector_log1p(x))
UNARY_KERNEL(sine, vector_sin(x))
UNARY_KERNEL(cosine, vector_cos(x))
UNARY_KERNEL(error_function, vector_erf(x))
UNARY_KERNEL(square, (x * x))
UNARY_KERNEL(cube, (x * x * x))
UNARY_KERNEL(root, square_root(x))
UNARY_KERNEL(inverse_root, 1 / square_root(x))
UNARY_KERNEL(inverse, 1 / x)
UNARY_KERNEL(hyperbolic_tangent, vector_tanh(x))
UNARY_KERNEL(sigmoid, vector_sigmoid(x))
UNARY_KERNEL(silu, x / (1 + vector_exp(-x)))
UNARY_KERNEL(gelu, (x * normal_cdf(x, gaussian(x))))
UNARY_KERNEL(gelu_tanh, (x * (real)0.5 * (1 + gelu_tangent(x))))
UNARY_KERNEL(leaky_relu, choose(MASK(x > 0), x, (x * PARAMETER(0))))
UNARY_KERNEL(elu, choose(MASK(x > 0), x, PARAMETER(0) * vector_expm1(at_most(x, splat(0)))))
UNARY_KERNEL(softplus, choose(MASK(x *PARAMETER(0) > PARAMETER(1)), x,
                              soft_rectified(x *PARAMETER(0)) / PARAMETER(0)))

BINARY_KERNEL(relu_backward, choose(MASK(y <= 0), splat(0), x))
BINARY_KERNEL(tanh_backward, (x * multiply_add(-y, y, splat(1))))
BINARY_KERNEL(sigmoid_backward, (x * (1 - y) * y))
BINARY_KERNEL(silu_backward, (x * silu_slope(y)))
BINARY_KERNEL(gelu_backward, (x * gelu_slope(y)))
BINARY_KERNEL(gelu_tanh_backward, (x * gelu_tanh_slope(y)))
BINARY_KERNEL(leaky_relu_backward, choose(MASK(y > 0), x, (x * PARAMETER(0))))
BINARY_KERNEL(elu_backward, choose(MASK(y > 0), x, (x * PARAMETER(0) * vector_exp(y))))
BINARY_KERNEL(softplus_backward, choose(MASK(y *PARAMETER(0) > PARAMETER(1)), x,
                                        (x * vector_sigmoid(y * PARAMETER(0)))))

BINARY_KERNEL(mish_backward, (x * mish_slope(y)))
BINARY_KERNEL(hardswish_backward,
              choose(MASK(y <= -3), splat(0), choose(MASK(y < 3), (x * (y / 3 + (real)0.5)), x)))
BINARY_KERNEL(hardsigmoid_backward, choose(MASK(magnitude(y) < 3), x / 6, splat(0)))
BINARY_KERNEL(logsigmoid_backward, (x * vector_sigmoid(-y)))

BINARY_KERNEL(angle, vector_atan2(x, y))
BINARY_KERNEL(hypotenuse, vector_hypot(x, y))
BINARY_KERNEL(logaddexp, log_of_sum(x, y))
BINARY_KERNEL(xlogy, choose(MASK(x == 0) & ~is_nan(y), splat(0), (x * vector_log(y))))
BINARY_KERNEL(surprise, (y - 1) * at_least(vector_log1p(-x), splat(LEAST_LOGARITHM)) -
                            y * at_least(vector_log(x), splat(LEAST_LOGARITHM)))
LOOP_KERNEL(with_sign, real, real, 2, BY_PRECISION(copysignf, copysign)(x, y))
TERNARY_KERNEL(lerp, between(x, y, z))

BINARY_KERNEL(swiglu, x / (1 + vector_exp(-x)) * y)
TERNARY_KERNEL(swiglu_backward, (x * z * silu_slope(y)))

#define TWO_FACTORS (multiply_add(x, splat(PARAMETER(0)), splat(PARAMETER(1))) * y)
TERNARY_KERNEL(triple_product, (TWO_FACTORS * z))
KERNEL_OF_REALS(add_triple_product, 4, vector x = OPERAND(1); vector y = OPERAND(2);
                vector z = OPERAND(3), multiply_add(TWO_FACTORS, z, OPERAND(4)))

BINARY_KERNEL(clamp_backward,
              choose(MASK(y >= PARAMETER(0)) & MASK(y <= PARAMETER(1)), x, splat(0)))

const struct function_kernels VARIANT(function) = {
    .exp = exponential,
    .expm1 = exponential_less_one,
    .log = logarithm,
    .log1p = logarithm_of_one_more,
    .sin = sine,
    .cos = cosine,
    .erf = error_function,
    .acos = acos_kernel,
    .acosh = acosh_kernel,
    .asin = asin_kernel,
    .asinh = asinh_kernel,
    .atan = atan_kernel,
    .atanh = atanh_kernel,
    .cosh = cosh_kernel,
    .erfc = erfc_kernel,
    .exp2 = exp2_kernel,
    .log10 = log10_kernel,
    .log2 = log2_kernel,
    .sinh = sinh_kernel,
    .tan = tan_kernel,
    .erfinv = erfinv,
    .polygamma = polygamma,
    .logaddexp = logaddexp,
    .xlogy = xlogy,
    .gamma_quantile = gamma_quantile,
    .lerp = lerp,
    .mish = mish,
    .hardswish = hardswish,
    .hardsigmoid = hardsigmoid,
    .logsigmoid = logsigmoid,
    .mish_backward = mish_backward,
    .hardswish_backward = hardswish_backward,
    .hardsigmoid_backward = hardsigmoid_backward,
    .logsigmoid_backward = logsigmoid_backward,
    .lgamma = log_gamma,
#if VECTOR_BYTES && PRECISION == 64
    .rough_lgamma = rough_lgamma,
#endif
    .surprise = surprise,
    .atan2 = angle,
    .hypot = hypotenuse,
    .copysign = with_sign,
    .square = square,
    .cube = cube,
    .sqrt = root,
    .rsqrt = inverse_root,
    .reciprocal = inverse,
    .tanh = hyperbolic_tangent,
    .sigmoid = sigmoid,
    .silu = silu,
    .gelu = gelu,
    .gelu_tanh = gelu_tanh,
    .leaky_relu = leaky_relu,
    .elu = elu,
    .softplus = softplus,
    .relu_backward = relu_backward,
    .tanh_backward = tanh_backward,
    .sigmoid_backward = sigmoid_backward,
    .silu_backward = silu_backward,
    .gelu_backward = gelu_backward,
    .gelu_tanh_backward = gelu_tanh_backward,
    .leaky_relu_backward = leaky_relu_backward,
    .elu_backward = elu_backward,
    .softplus_backward = softplus_backward,
    .swiglu = swiglu,
    .swiglu_backward = swiglu_backward,
    .triple_product = triple_product,
    .add_triple_product = add_triple_product,
    .clamp_backward = clamp_backward,
};
