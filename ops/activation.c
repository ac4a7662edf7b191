/* relu and tanh. Both save their output and not their input: the next layer mostly keeps that
 * tensor anyway, and the input's buffer is free to become it. */
#include "ops/elementwise.h"

enum { X };
enum { GRADIENT, RESULT };

static ebb_status relu_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->relu, false);
}

static ebb_tensor through_relu(ebb_tensor gradient, ebb_tensor result)
{
    return ebb_apply(&ebbi_op_relu_backward, EBB_TENSORS(gradient, result), NULL);
}

static void relu_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      through_relu(ebb_output_gradient(call, 0), ebb_saved_output(call, 0)));
}

const ebb_op ebbi_op_relu = {
    .name = "relu",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .outputs = {{"output"}},
    .infer = ebbi_infer_number,
    .forward = relu_forward,
    .backward = relu_backward,
};

static ebb_status relu_backward_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->relu_backward, false);
}

static void relu_backward_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, GRADIENT,
                      through_relu(ebb_output_gradient(call, 0), ebb_saved_input(call, RESULT)));
}

const ebb_op ebbi_op_relu_backward = {
    .name = "relu_backward",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_HELPER,
    .inputs =
        {
            [GRADIENT] = {"gradient", MAPPED | EBB_NO_NEED_BUFFER},
            [RESULT] = {"result", MAPPED | EBB_NO_GRADIENT},
        },
    .infer = ebbi_infer_pair,
    .forward = relu_backward_forward,
    .backward = relu_backward_backward,
};

static ebb_status tanh_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->tanh, true);
}

/* gradient * (1 - result^2) */
static ebb_tensor through_tanh(ebb_tensor gradient, ebb_tensor result)
{
    return ebb_apply(&ebbi_op_tanh_backward, EBB_TENSORS(gradient, result), NULL);
}

static void tanh_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      through_tanh(ebb_output_gradient(call, 0), ebb_saved_output(call, 0)));
}

const ebb_op ebbi_op_tanh = {
    .name = "tanh",
    .flags = POINTWISE | EBB_OP_FLOATING,
    .inputs = {[X] = {"x", MAPPED | EBB_PROMOTED | EBB_NO_NEED_BUFFER}},
    .outputs = {{"output"}},
    .infer = ebbi_infer_same,
    .forward = tanh_forward,
    .backward = tanh_backward,
};

static ebb_status tanh_backward_forward(ebb_call *call)
{
    return ebbi_run_map(call, kernels_of(call)->tanh_backward, false);
}

static void tanh_backward_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0), result = ebb_saved_input(call, RESULT);
    if (ebb_wants_gradient(call, RESULT)) {
        ebb_tensor both = ebb_mul(ebb_borrow(outer), ebb_saved_input(call, GRADIENT));
        ebb_give_gradient(call, RESULT, ebb_mul_scalar(ebb_mul(both, ebb_borrow(result)), -2));
    }
    if (ebb_wants_gradient(call, GRADIENT))
        ebb_give_gradient(call, GRADIENT, through_tanh(outer, result));
}

const ebb_op ebbi_op_tanh_backward = {
    .name = "tanh_backward",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_HELPER,
    .inputs =
        {[GRADIENT] = {"gradient", MAPPED, EBB_GRAD_OF(RESULT)}, [RESULT] = {"result", MAPPED}},
    .infer = ebbi_infer_pair,
    .forward = tanh_backward_forward,
    .backward = tanh_backward_backward,
};

ebb_tensor ebb_relu(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_relu, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_relu_(ebb_tensor x)
{
    return ebb_apply_in_place(&ebbi_op_relu, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_tanh(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_tanh, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_tanh_(ebb_tensor x)
{
    return ebb_apply_in_place(&ebbi_op_tanh, EBB_TENSORS(x), NULL);
}
