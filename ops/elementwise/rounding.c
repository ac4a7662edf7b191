/* Step functions, and the divisions that round. A step's gradient is 0, and it saves nothing. */
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/copy.h"

enum { X, Y };

#define STEP_OP(op, shape_rule)                               \
    ELEMENTWISE_FORWARD(op)                                   \
    const ebb_op ebbi_op_##op = {                             \
        .name = #op,                                          \
        .flags = POINTWISE,                                   \
        .inputs = {[X] = {"x", MAPPED | EBB_NO_NEED_BUFFER}}, \
        .infer = (shape_rule),                                \
        .forward = op##_forward,                              \
        .backward = ebbi_give_zeros,                          \
    };                                                        \
    UNARY_FORMS(op)

STEP_OP(sign, ebbi_infer_same)
STEP_OP(floor, ebbi_infer_number)
STEP_OP(ceil, ebbi_infer_number)
STEP_OP(round, ebbi_infer_number)

static ebb_status divide(ebb_call *call)
{
    const struct elementwise_kernels *kernels = kernels_of(call);
    if (!ebb_dtype_is_floating(call->inputs[Y]->dtype) &&
        element_count(&call->outputs[0]->shape) > 0 && ebbi_contains(call->inputs[Y], 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "y",
                          "it has a 0, and integers cannot be divided by that");
    return ebbi_run_map(call,
                        call->op == &ebbi_op_floor_divide   ? kernels->floor_divide
                        : call->op == &ebbi_op_trunc_divide ? kernels->trunc_divide
                                                            : kernels->remainder,
                        true);
}

#define DIVISION_OP(op, saving, readers, formula)                                                 \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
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
    if (ebb_wants_gradient(call, Y))
        ebb_give_gradient(call, Y,
                          ebb_neg(ebb_mul(gradient, ebb_floor_divide(ebb_saved_input(call, X),
                                                                     ebb_saved_input(call, Y)))));
}

DIVISION_OP(floor_divide, EBB_NO_NEED_BUFFER, 0, ebbi_give_zeros)
DIVISION_OP(trunc_divide, EBB_NO_NEED_BUFFER, 0, ebbi_give_zeros)
DIVISION_OP(remainder, 0, EBB_GRAD_OF(Y), remainder_backward)
