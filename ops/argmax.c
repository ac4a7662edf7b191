#include "ops/elementwise.h"

enum { DIM, KEEPDIM };

static ebb_status argmax_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[0];
    int dim = 0;
    TRY(ebbi_check_number(call));
    TRY(ebbi_check_dim(call, DIM, &result.shape, &dim));
    if (size_along(&result, dim) == 0)
        return ebb_reject(call, EBB_ERROR_INDEX, "dim", "dimension %d of %s is empty", dim,
                          SHAPE_TEXT(result.shape));
    result.shape.sizes[dim] = 1;
    if (!call->attributes[KEEPDIM].flag && result.shape.rank > 0)
        ebbi_remove_dim(&result, dim);
    return set_output(call, EBB_INT64, &result.shape);
}

static ebb_status argmax_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[0];
    int dim = wrap_dim(call->attributes[DIM].integer, x->shape.rank);
    ebb_array result = *call->outputs[0];
    if (result.shape.rank < x->shape.rank)
        ebbi_insert_dim(&result, dim);
    return ebbi_run_rows(call, &(struct rows){
                                   .kernel = kernels_of(call)->argmax,
                                   .operands = {&result, x},
                                   .dim = dim,
                                   .length = size_along(x, dim),
                               });
}

const ebb_op ebbi_op_argmax = {
    .name = "argmax",
    .flags = EBB_OP_NO_GRADIENT,
    .inputs = {{"x", FORWARD_ONLY}},
    .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .attributes =
        {
            [DIM] = {"dim", EBB_ATTRIBUTE_DIM, .required = true},
            [KEEPDIM] = {"keepdim", EBB_ATTRIBUTE_FLAG},
        },
    .infer = argmax_infer,
    .forward = argmax_forward,
};

ebb_tensor ebb_argmax(ebb_tensor x, int dim, bool keepdim)
{
    return ebb_apply(&ebbi_op_argmax, EBB_TENSORS(x),
                     EBB_VALUES({.integer = dim}, {.flag = keepdim}));
}
