/* add, sub, mul, div, neg and eq. The engine sums a broadcast operand's gradient down. */
#include "ops/elementwise.h"

enum { X, Y };

static ebb_status add_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->add, false);
}

static void add_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    ebb_give_gradient(call, X, ebb_borrow_if(gradient, ebb_wants_gradient(call, Y)));
    ebb_give_gradient(call, Y, gradient);
}

const ebb_op ebbi_op_add = {
    .name = "add",
    .flags = POINTWISE,
    .inputs =
        {[X] = {"x", OPERAND | EBB_NO_NEED_BUFFER}, [Y] = {"y", OPERAND | EBB_NO_NEED_BUFFER}},
    .infer = ebbi_infer_broadcast,
    .forward = add_forward,
    .backward = add_backward,
};

static ebb_status sub_infer(ebb_call *call)
{
    TRY(ebbi_check_number(call));
    return ebbi_infer_broadcast(call);
}

static ebb_status sub_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->sub, false);
}

/* Summing first leaves fewer elements to negate. */
static void give_negated(ebb_backward_call *call, int input, ebb_tensor gradient)
{
    ebb_give_gradient(call, input, ebb_neg(ebb_reduce_as(gradient, ebb_input_like(call, input))));
}

static void sub_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    ebb_give_gradient(call, X, ebb_borrow_if(gradient, ebb_wants_gradient(call, Y)));
    if (ebb_wants_gradient(call, Y))
        give_negated(call, Y, gradient);
}

const ebb_op ebbi_op_sub = {
    .name = "sub",
    .flags = POINTWISE,
    .inputs =
        {[X] = {"x", OPERAND | EBB_NO_NEED_BUFFER}, [Y] = {"y", OPERAND | EBB_NO_NEED_BUFFER}},
    .infer = sub_infer,
    .forward = sub_forward,
    .backward = sub_backward,
};

static ebb_status mul_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->mul, false);
}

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
};

static ebb_status div_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->div, false);
}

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
        give_negated(call, Y, ebb_mul(gradient, ebb_div(quotient, y)));
    }
}

const ebb_op ebbi_op_div = {
    .name = "div",
    .flags = POINTWISE | EBB_OP_FLOATING,
    .inputs = {[X] = {"x", OPERAND, EBB_GRAD_OF(Y)}, [Y] = {"y", OPERAND}},
    .infer = ebbi_infer_broadcast,
    .forward = div_forward,
    .backward = div_backward,
};

static ebb_status neg_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->neg, false);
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
};

static ebb_status eq_infer(ebb_call *call)
{
    TRY(ebbi_infer_broadcast(call));
    call->outputs[0]->dtype = EBB_BOOL;
    return EBB_OK;
}

static ebb_status eq_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->eq, false);
}

const ebb_op ebbi_op_eq = {
    .name = "eq",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_NO_GRADIENT,
    .inputs =
        {[X] = {"x", OPERAND | EBB_NO_NEED_BUFFER}, [Y] = {"y", OPERAND | EBB_NO_NEED_BUFFER}},
    .infer = eq_infer,
    .forward = eq_forward,
};

/* Defines ebb_NAME, ebb_NAME_, ebb_NAME_scalar and ebb_NAME_scalar_. */
#define ARITHMETIC_FUNCTIONS(name)                                           \
    ebb_tensor ebb_##name(ebb_tensor x, ebb_tensor y)                        \
    {                                                                        \
        return ebb_apply(&ebbi_op_##name, EBB_TENSORS(x, y), NULL);          \
    }                                                                        \
    ebb_tensor ebb_##name##_(ebb_tensor x, ebb_tensor y)                     \
    {                                                                        \
        return ebb_apply_in_place(&ebbi_op_##name, EBB_TENSORS(x, y), NULL); \
    }                                                                        \
    ebb_tensor ebb_##name##_scalar(ebb_tensor x, double y)                   \
    {                                                                        \
        return ebb_##name(x, scalar_beside(x, y));                           \
    }                                                                        \
    ebb_tensor ebb_##name##_scalar_(ebb_tensor x, double y)                  \
    {                                                                        \
        return ebb_##name##_(x, scalar_beside(x, y));                        \
    }

/* A bad `x` is left for the op to report, under its own name. */
static ebb_tensor scalar_beside(ebb_tensor x, double value)
{
    return ebb_is_valid(x) ? ebb_real_like(x, value) : EBB_NONE;
}

ARITHMETIC_FUNCTIONS(add)
ARITHMETIC_FUNCTIONS(sub)
ARITHMETIC_FUNCTIONS(mul)
ARITHMETIC_FUNCTIONS(div)

ebb_tensor ebb_neg(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_neg, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_neg_(ebb_tensor x)
{
    return ebb_apply_in_place(&ebbi_op_neg, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_eq(ebb_tensor x, ebb_tensor y)
{
    return ebb_apply(&ebbi_op_eq, EBB_TENSORS(x, y), NULL);
}
