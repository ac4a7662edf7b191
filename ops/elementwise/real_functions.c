/* Real functions of one operand. Each saves either its input or its result, as PyTorch's does. */
#include <math.h>

#include "ops/elementwise/elementwise.h"

/* `gradient_of_x` is an expression in the temporaries `gradient` and `saved`. */
#define FUNCTION_OP(op, saves_result, gradient_of_x)                                              \
    FUNCTION_FORWARD(op)                                                                          \
    static void op##_backward(ebb_backward_call *call)                                            \
    {                                                                                             \
        ebb_tensor gradient = ebb_output_gradient(call, 0);                                       \
        ebb_tensor saved = (saves_result) ? ebb_saved_output(call, 0) : ebb_saved_input(call, 0); \
        ebb_give_gradient(call, 0, gradient_of_x);                                                \
    }                                                                                             \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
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

FUNCTION_OP(exp, SAVES_RESULT, ebb_mul(gradient, saved))
FUNCTION_OP(expm1, SAVES_RESULT, ebb_mul(gradient, ebb_add_scalar(saved, 1)))
FUNCTION_OP(sqrt, SAVES_RESULT, ebb_div(gradient, ebb_mul_scalar(saved, 2)))
FUNCTION_OP(rsqrt, SAVES_RESULT, ebb_mul(gradient, ebb_mul_scalar(ebb_pow_scalar(saved, 3), -0.5)))
FUNCTION_OP(reciprocal, SAVES_RESULT, ebb_mul(gradient, ebb_neg(ebb_mul(saved, saved))))
FUNCTION_OP(log, SAVES_INPUT, ebb_div(gradient, saved))
FUNCTION_OP(log1p, SAVES_INPUT, ebb_div(gradient, ebb_add_scalar(saved, 1)))
FUNCTION_OP(sin, SAVES_INPUT, ebb_mul(gradient, ebb_cos(saved)))
FUNCTION_OP(cos, SAVES_INPUT, ebb_mul(gradient, ebb_neg(ebb_sin(saved))))
FUNCTION_OP(erf, SAVES_INPUT, ebb_mul(gradient, erf_slope(saved)))

ELEMENTWISE_FORWARD(abs)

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
};

UNARY_FORMS(abs)
