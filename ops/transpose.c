#include "ops/support.h"

enum { DIM0, DIM1 };

static void swap_dims(const ebb_call *call, int64_t *values)
{
    int rank = call->inputs[0]->shape.rank;
    if (rank == 0)
        return;
    int dim0 = wrap_dim(call->attributes[DIM0].integer, rank);
    int dim1 = wrap_dim(call->attributes[DIM1].integer, rank);
    int64_t first = values[dim0];
    values[dim0] = values[dim1];
    values[dim1] = first;
}

static ebb_status transpose_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[0]->shape;
    int dim = 0;
    TRY(ebbi_check_dim(call, DIM0, &shape, &dim));
    TRY(ebbi_check_dim(call, DIM1, &shape, &dim));
    swap_dims(call, shape.sizes);
    return set_output(call, call->inputs[0]->dtype, &shape);
}

static bool transpose_view(ebb_call *call)
{
    ebb_array *view = call->outputs[0];
    *view = *call->inputs[0];
    swap_dims(call, view->shape.sizes);
    swap_dims(call, view->strides);
    return true;
}

static void transpose_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, 0, ebb_apply(call->op, EBB_TENSORS(ebb_output_gradient(call, 0)), call->attributes));
}

const ebb_op ebbi_op_transpose = {
    .name = "transpose",
    .flags = EBB_OP_PLAIN_VIEW,
    .inputs = {{"x", FORWARD_ONLY}},
    .attributes =
        {
            [DIM0] = {"dim0", EBB_ATTRIBUTE_DIM, .required = true},
            [DIM1] = {"dim1", EBB_ATTRIBUTE_DIM, .required = true},
        },
    .infer = transpose_infer,
    .view = transpose_view,
    .backward = transpose_backward,
};

ebb_tensor ebb_transpose(ebb_tensor x, int dim0, int dim1)
{
    return ebb_apply(&ebbi_op_transpose, EBB_TENSORS(x),
                     EBB_VALUES({.integer = dim0}, {.integer = dim1}));
}
