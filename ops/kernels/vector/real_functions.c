/* Elementwise transcendental functions and activations, and the activations' fused backward
 * kernels. In a backward kernel, `x` is the gradient and `y` is the saved input or output. */
#include "ops/kernels/loops/real_functions.h"

#include "ops/kernels/vector/exponential.h"
#include "ops/kernels/vector/libm.h"
#include "ops/kernels/vector/pointwise.h"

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

BINARY_KERNEL(swiglu, x / (1 + vector_exp(-x)) * y)
TERNARY_KERNEL(swiglu_backward, (x * z * silu_slope(y)))

const struct function_kernels VARIANT(function) = {
    .exp = exponential,
    .expm1 = exponential_less_one,
    .log = logarithm,
    .log1p = logarithm_of_one_more,
    .sin = sine,
    .cos = cosine,
    .erf = error_function,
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
};
