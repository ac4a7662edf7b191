/* Real functions of one operand. Each saves either its input or its result, as PyTorch's does. */
#include <math.h>

#include "ops/elementwise/elementwise.h"

/* `gradient_of_x` is an expression in the temporaries `gradient` and `saved`. */
#define FUNCTION_OP(op, text, saves_result, gradient_of_x)                                        \
    FUNCTION_FORWARD(op)                                                                          \
    static void op##_backward(ebb_backward_call *call)                                            \
    {                                                                                             \
        ebb_tensor gradient = ebb_output_gradient(call, 0);                                       \
        ebb_tensor saved = (saves_result) ? ebb_saved_output(call, 0) : ebb_saved_input(call, 0); \
        ebb_give_gradient(call, 0, gradient_of_x);                                                \
    }                                                                                             \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
        .doc = (text),                                                                            \
        .flags = POINTWISE | EBB_OP_FLOATING,                                                     \
        .inputs = {{"x", MAPPED | EBB_PROMOTED | ((saves_result) ? EBB_NO_NEED_BUFFER : 0)}},     \
        .outputs = {{"output", (saves_result) ? 0 : EBB_NO_NEED_BUFFER}},                         \
        .infer = ebbi_infer_same,                                                                 \
        .forward = op##_forward,                                                                  \
        .backward = op##_backward,                                                                \
    };                                                                                            \
    UNARY_FORMS(op)

enum { SAVES_INPUT, SAVES_RESULT };

static ebb_tensor erf_slope(ebb_tensor x)
{
    return ebb_mul_scalar(ebb_exp(ebb_neg(ebb_mul(x, x))), M_2_SQRTPI);
}

/* x * x + constant */
static ebb_tensor square_plus(ebb_tensor x, double constant)
{
    return ebb_add_scalar(ebb_mul(x, x), constant);
}

static ebb_tensor one_less_square(ebb_tensor x)
{
    return complement(ebb_mul(x, x));
}

FUNCTION_OP(exp, "e to the power x.", SAVES_RESULT, ebb_mul(gradient, saved))
FUNCTION_OP(expm1, "exp(x) - 1, with all its digits.", SAVES_RESULT,
            ebb_mul(gradient, ebb_add_scalar(saved, 1)))
FUNCTION_OP(sqrt, "The square root.", SAVES_RESULT, ebb_div(gradient, ebb_mul_scalar(saved, 2)))
FUNCTION_OP(rsqrt, "1 / sqrt(x).", SAVES_RESULT,
            ebb_mul(gradient, ebb_mul_scalar(ebb_pow_scalar(saved, 3), -0.5)))
FUNCTION_OP(reciprocal, "1 / x.", SAVES_RESULT, ebb_mul(gradient, ebb_neg(ebb_mul(saved, saved))))
FUNCTION_OP(log, "The natural logarithm.", SAVES_INPUT, ebb_div(gradient, saved))
FUNCTION_OP(log1p, "log(1 + x), with all its digits.", SAVES_INPUT,
            ebb_div(gradient, ebb_add_scalar(saved, 1)))
FUNCTION_OP(sin, "The sine.", SAVES_INPUT, ebb_mul(gradient, ebb_cos(saved)))
FUNCTION_OP(cos, "The cosine.", SAVES_INPUT, ebb_mul(gradient, ebb_neg(ebb_sin(saved))))
FUNCTION_OP(erf, "The error function.", SAVES_INPUT, ebb_mul(gradient, erf_slope(saved)))
FUNCTION_OP(erfc, "1 - erf(x), with all its digits.", SAVES_INPUT,
            ebb_mul(gradient, ebb_neg(erf_slope(saved))))
FUNCTION_OP(erfinv, "The inverse of erf.", SAVES_RESULT, ebb_div(gradient, erf_slope(saved)))
FUNCTION_OP(exp2, "2 to the power x.", SAVES_RESULT,
            ebb_mul(gradient, ebb_mul_scalar(saved, M_LN2)))
FUNCTION_OP(log2, "The logarithm to base 2.", SAVES_INPUT,
            ebb_div(gradient, ebb_mul_scalar(saved, M_LN2)))
FUNCTION_OP(log10, "The logarithm to base 10.", SAVES_INPUT,
            ebb_div(gradient, ebb_mul_scalar(saved, M_LN10)))
FUNCTION_OP(tan, "The tangent.", SAVES_RESULT, ebb_mul(gradient, square_plus(saved, 1)))
FUNCTION_OP(asin, "The arc sine.", SAVES_INPUT,
            ebb_mul(gradient, ebb_rsqrt(one_less_square(saved))))
FUNCTION_OP(acos, "The arc cosine.", SAVES_INPUT,
            ebb_mul(gradient, ebb_neg(ebb_rsqrt(one_less_square(saved)))))
FUNCTION_OP(atan, "The arc tangent.", SAVES_INPUT, ebb_div(gradient, square_plus(saved, 1)))
FUNCTION_OP(sinh, "The hyperbolic sine.", SAVES_INPUT, ebb_mul(gradient, ebb_cosh(saved)))
FUNCTION_OP(cosh, "The hyperbolic cosine.", SAVES_INPUT, ebb_mul(gradient, ebb_sinh(saved)))
FUNCTION_OP(asinh, "The inverse hyperbolic sine.", SAVES_INPUT,
            ebb_mul(gradient, ebb_rsqrt(square_plus(saved, 1))))
FUNCTION_OP(acosh, "The inverse hyperbolic cosine.", SAVES_INPUT,
            ebb_mul(gradient, ebb_rsqrt(square_plus(saved, -1))))
FUNCTION_OP(atanh, "The inverse hyperbolic tangent.", SAVES_INPUT,
            ebb_div(gradient, one_less_square(saved)))
FUNCTION_OP(lgamma, "The logarithm of the gamma function's magnitude.", SAVES_INPUT,
            ebb_mul(gradient, ebb_digamma(saved)))

static ebb_status abs_forward(ebb_call *call)
{
    return ebbi_run_sign_change(call, false);
}

static void abs_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0,
                      ebb_mul(ebb_output_gradient(call, 0), ebb_sign(ebb_saved_input(call, 0))));
}

const ebb_op ebbi_op_abs = {
    .name = "abs",
    .flags = POINTWISE,
    .inputs = {{"x", MAPPED}},
    .infer = ebbi_infer_number,
    .forward = abs_forward,
    .backward = abs_backward,
    .doc = "|x|.",
};

UNARY_FORMS(abs)
