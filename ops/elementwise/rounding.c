/* Step functions, and the divisions that round. A step's gradient is 0, and it saves nothing. */
#include "ops/common/declaring.h"
#include "ops/elementwise/one_pass.h"
#include "ops/kernels/loops/copy.h"

enum { X, Y };

#define STEP_OP(op, text, shape_rule)                         \
    ELEMENTWISE_FORWARD(op)                                   \
    const ebb_op ebbi_op_##op = {                             \
        .name = #op,                                          \
        .doc = (text),                                        \
        .flags = POINTWISE,                                   \
        .inputs = {[X] = {"x", MAPPED | EBB_NO_NEED_BUFFER}}, \
        .infer = (shape_rule),                                \
        .forward = op##_forward,                              \
        .backward = ebbi_give_zeros,                          \
    };                                                        \
    UNARY_FORMS(op)

STEP_OP(sign, "-1, 0 or 1.", ebbi_infer_same)
STEP_OP(floor, "Rounds down.", ebbi_infer_number)
STEP_OP(ceil, "Rounds up.", ebbi_infer_number)
STEP_OP(round, "Rounds to the nearest whole number, with ties to even.", ebbi_infer_number)
STEP_OP(trunc, "Rounds toward 0.", ebbi_infer_number)

static ebb_status divide(ebb_call *call)
{
    const struct elementwise_kernels *kernels = kernels_of(call);
    const bool is_whole = !ebb_dtype_is_floating(call->inputs[Y]->dtype);
    if (is_whole)
        run_deferred(call->context);
    if (is_whole && element_count(&call->outputs[0]->shape) > 0 &&
        ebbi_contains(call->inputs[Y], 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "y",
                          "it has a 0, and integers cannot be divided by that");
    return ebbi_run_map(call,
                        call->op == &ebbi_op_floor_divide   ? kernels->floor_divide
                        : call->op == &ebbi_op_trunc_divide ? kernels->trunc_divide
                        : call->op == &ebbi_op_fmod         ? kernels->fmod
                                                            : kernels->remainder,
                        true);
}

#define DIVISION_OP(op, text, saving, readers, formula)                                           \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
        .doc = (text),                                                                            \
        .flags = POINTWISE,                                                                       \
        .inputs =                                                                                 \
            {[X] = {"x", OPERAND | (saving), readers}, [Y] = {"y", OPERAND | (saving), readers}}, \
        .infer = ebbi_infer_numbers,                                                              \
        .forward = divide,                                                                        \
        .backward = (formula),                                                                    \
    };                                                                                            \
    BINARY_FORMS(op)

static void remainder_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    ebb_give_gradient(call, X, gradient);
    if (!ebb_wants_gradient(call, Y))
        return;
    ebb_tensor quotient = (call->op == &ebbi_op_fmod ? ebb_trunc_divide : ebb_floor_divide)(
        ebb_saved_input(call, X), ebb_saved_input(call, Y));
    ebb_give_gradient(call, Y, ebb_neg(ebb_mul(gradient, quotient)));
}

DIVISION_OP(floor_divide, "x / y, rounded down.", EBB_NO_NEED_BUFFER, 0, ebbi_give_zeros)
DIVISION_OP(trunc_divide, "x / y, rounded toward 0.", EBB_NO_NEED_BUFFER, 0, ebbi_give_zeros)
DIVISION_OP(remainder, "What floor_divide leaves, which has the sign of y.", 0, EBB_GRAD_OF(Y),
            remainder_backward)
DIVISION_OP(fmod, "What trunc_divide leaves, which has the sign of x.", 0, EBB_GRAD_OF(Y),
            remainder_backward)

static ebb_status frac_forward(ebb_call *call)
{
    return ebbi_run_map(call, composed_of(call)->frac, false);
}

static void frac_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0, ebb_output_gradient(call, 0));
}

KERNEL_OP_AND_IN_PLACE(frac, ONE_MAP, "x less its whole part, which keeps the sign.",
                       SLOT(x, MAPPED | EBB_NO_NEED_BUFFER),
                       FUNCTIONS(.infer = ebbi_infer_real, .forward = frac_forward,
                                 .backward = frac_backward));
