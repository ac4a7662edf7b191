/* add, sub, mul, div and neg. The engine sums a broadcast operand's gradient down. */
#include <math.h>

#include "ops/elementwise/elementwise.h"

enum { X, Y };

enum { ALPHA };

/* clang-format off */
#define ALPHA_ATTRIBUTE {{"alpha", EBB_ATTRIBUTE_REAL, {.real = 1}}}
/* clang-format on */

static ebb_status add_infer(ebb_call *call)
{
    double alpha = call->attributes[ALPHA].real;
    if (alpha == 0 || call->op == &ebbi_op_sub)
        TRY(ebbi_check_number(call));
    if (alpha != 1 && !ebb_dtype_is_floating(call->inputs[X]->dtype) && alpha != trunc(alpha))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "alpha", "%g must be whole, for operands of %s",
                          alpha, ebb_dtype_name(call->inputs[X]->dtype));
    return ebbi_infer_broadcast(call);
}

static double factor_of_y(const ebb_op *op, const ebb_value *attributes)
{
    return op == &ebbi_op_sub ? -attributes[ALPHA].real : attributes[ALPHA].real;
}

static ebb_status add_forward(ebb_call *call)
{
    const struct elementwise_kernels *kernels = kernels_of(call);
    double factor =
        call->inputs[X]->dtype == EBB_BOOL ? 1 : factor_of_y(call->op, call->attributes);
    ebbi_launch_map(call, &(struct map){factor == 1    ? kernels->add
                                        : factor == -1 ? kernels->sub
                                                       : kernels->add_scaled,
                                        (double[2]){factor},
                                        {call->outputs[0], call->inputs[X], call->inputs[Y]}});
    return EBB_OK;
}

/* Summing first leaves fewer elements to multiply. */
static void give_scaled(ebb_backward_call *call, int input, ebb_tensor gradient, double factor)
{
    if (factor != 1) {
        gradient = ebb_reduce_as(gradient, ebb_input_like(call, input));
        gradient = factor == -1 ? ebb_neg(gradient) : ebb_mul_scalar(gradient, factor);
    }
    ebb_give_gradient(call, input, gradient);
}

static void add_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    ebb_give_gradient(call, X, ebb_borrow_if(gradient, ebb_wants_gradient(call, Y)));
    if (ebb_wants_gradient(call, Y))
        give_scaled(call, Y, gradient, factor_of_y(call->op, call->attributes));
}

const ebb_op ebbi_op_add = {
    .name = "add",
    .flags = POINTWISE,
    .inputs =
        {[X] = {"x", OPERAND | EBB_NO_NEED_BUFFER}, [Y] = {"y", OPERAND | EBB_NO_NEED_BUFFER}},
    .attributes = ALPHA_ATTRIBUTE,
    .infer = add_infer,
    .forward = add_forward,
    .backward = add_backward,
    .doc = "x + alpha * y.",
};

const ebb_op ebbi_op_sub = {
    .name = "sub",
    .flags = POINTWISE,
    .inputs =
        {[X] = {"x", OPERAND | EBB_NO_NEED_BUFFER}, [Y] = {"y", OPERAND | EBB_NO_NEED_BUFFER}},
    .attributes = ALPHA_ATTRIBUTE,
    .infer = add_infer,
    .forward = add_forward,
    .backward = add_backward,
    .doc = "x - alpha * y.",
};

ELEMENTWISE_FORWARD(mul)

static void mul_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    bool wants_y = ebb_wants_gradient(call, Y);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          ebb_mul(ebb_borrow_if(gradient, wants_y), ebb_saved_input(call, Y)));
    if (wants_y)
        ebb_give_gradient(call, Y, ebb_mul(gradient, ebb_saved_input(call, X)));
}

const ebb_op ebbi_op_mul = {
    .name = "mul",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", OPERAND, EBB_GRAD_OF(Y)}, [Y] = {"y", OPERAND, EBB_GRAD_OF(X)}},
    .infer = ebbi_infer_broadcast,
    .forward = mul_forward,
    .backward = mul_backward,
    .doc = "x * y.",
};

ELEMENTWISE_FORWARD(div)

static void div_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0), y = ebb_saved_input(call, Y);
    bool wants_y = ebb_wants_gradient(call, Y);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          ebb_div(ebb_borrow_if(gradient, wants_y), ebb_borrow_if(y, wants_y)));
    if (wants_y) {
        /* Two divisions, since y * y overflows or vanishes long before x / y / y does. */
        ebb_tensor quotient = ebb_div(ebb_saved_input(call, X), ebb_borrow(y));
        give_scaled(call, Y, ebb_mul(gradient, ebb_div(quotient, y)), -1);
    }
}

const ebb_op ebbi_op_div = {
    .name = "div",
    .flags = POINTWISE | EBB_OP_FLOATING,
    .inputs = {[X] = {"x", OPERAND, EBB_GRAD_OF(Y)}, [Y] = {"y", OPERAND}},
    .infer = ebbi_infer_broadcast,
    .forward = div_forward,
    .backward = div_backward,
    .doc = "x / y. Integers give reals.",
};

static ebb_status neg_forward(ebb_call *call)
{
    return ebbi_run_sign_change(call, true);
}

static void neg_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X, ebb_neg(ebb_output_gradient(call, 0)));
}

const ebb_op ebbi_op_neg = {
    .name = "neg",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .infer = ebbi_infer_number,
    .forward = neg_forward,
    .backward = neg_backward,
    .doc = "-x.",
};

BINARY_FORMS(add)
SCALAR_FORMS(add)
BINARY_FORMS(sub)
SCALAR_FORMS(sub)
BINARY_FORMS(mul)
SCALAR_FORMS(mul)
BINARY_FORMS(div)
SCALAR_FORMS(div)
UNARY_FORMS(neg)
BOTH_FORMS(add_scaled, add, (ebb_tensor x, ebb_tensor y, double alpha), (x, y),
           EBB_VALUES({.real = alpha}))

/* An invalid `x` is left for the op to name. */
static ebb_tensor integer_beside(ebb_tensor x, int64_t value)
{
    return ebb_is_valid(x) ? ebb_integer_for(x, value) : EBB_NONE;
}

#define INTEGER_FORMS(name) \
    BOTH_FORMS(name##_integer, name, (ebb_tensor x, int64_t y), (x, integer_beside(x, y)), NULL)

INTEGER_FORMS(add)
INTEGER_FORMS(sub)
INTEGER_FORMS(mul)
