/* A dimension's size as a tensor, through which a program computes with sizes. */
#include "ops/common/common.h"

static ebb_status size_infer(ebb_call *call)
{
    int dim = 0;
    TRY(ebbi_expect_rank(call, 0, 1, EBB_MAX_RANK));
    TRY(ebbi_check_dim(call, 0, &call->inputs[0]->shape, &dim));
    return set_output(call, EBB_INT64, &EBB_SCALAR_SHAPE);
}

static ebb_status size_forward(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[0]->shape;
    *(int64_t *)call->outputs[0]->data =
        shape->sizes[wrap_dim(call->attributes[0].integer, shape->rank)];
    return EBB_OK;
}

const ebb_op ebbi_op_size = {
    .name = "size",
    .flags = EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
    .inputs = {{"x", EBB_SHAPE_ONLY}},
    .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true}},
    .infer = size_infer,
    .forward = size_forward,
};

ebb_tensor ebb_size_tensor(ebb_tensor x, int dim)
{
    return APPLY(size, EBB_VALUES({.integer = dim}), ebb_borrow(x));
}
