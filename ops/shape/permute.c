/* transpose, permute and flip. Ops that change the order of dimensions, or the order along one. */
#include "ops/common/common.h"
#include "ops/kernels/loops/copy.h"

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

/* The formula of an op that undoes itself. */
static void same_op_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, 0, ebb_apply(call->op, EBB_TENSORS(ebb_output_gradient(call, 0)), call->attributes));
}

const ebb_op ebbi_op_transpose = {
    .name = "transpose",
    .flags = VIEW | KEEPS_SIZES | SWAPS_DIMS,
    .inputs = {{"x", FORWARD_ONLY}},
    .attributes =
        {
            [DIM0] = {"dim0", EBB_ATTRIBUTE_DIM, .required = true},
            [DIM1] = {"dim1", EBB_ATTRIBUTE_DIM, .required = true},
        },
    .infer = transpose_infer,
    .view = transpose_view,
    .backward = same_op_backward,
    .doc = "A view with two dimensions swapped.",
};

static void reorder(const ebb_call *call, const int64_t *from, int64_t *to)
{
    ebb_integers dims = call->attributes[0].integers;
    for (int dim = 0; dim < dims.count; dim++)
        to[dim] = from[wrap_dim(dims.items[dim], dims.count)];
}

static ebb_status permute_infer(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[0]->shape;
    unsigned dims = 0;
    if (call->attributes[0].integers.count != shape->rank)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "dims", "there are %d, for shape %s",
                          call->attributes[0].integers.count, SHAPE_TEXT(*shape));
    TRY(ebbi_check_dims(call, 0, shape, &dims));
    ebbi_infer_same(call);
    reorder(call, shape->sizes, call->outputs[0]->shape.sizes);
    return EBB_OK;
}

static bool permute_view(ebb_call *call)
{
    reorder(call, call->inputs[0]->strides, call->outputs[0]->strides);
    call->outputs[0]->offset = call->inputs[0]->offset;
    return true;
}

static void permute_backward(ebb_backward_call *call)
{
    ebb_integers dims = call->attributes[0].integers;
    int64_t inverse[EBB_MAX_RANK];
    for (int dim = 0; dim < dims.count; dim++)
        inverse[wrap_dim(dims.items[dim], dims.count)] = dim;
    ebb_give_gradient(
        call, 0, ebb_permute(ebb_output_gradient(call, 0), (ebb_integers){inverse, dims.count}));
}

const ebb_op ebbi_op_permute = {
    .name = "permute",
    .flags = VIEW,
    .inputs = {{"x", FORWARD_ONLY}},
    .attributes = {{"dims", EBB_ATTRIBUTE_DIMS, .required = true}},
    .infer = permute_infer,
    .view = permute_view,
    .backward = permute_backward,
    .doc = "A view whose dimension i is dims[i] of x.",
};

static ebb_status flip_infer(ebb_call *call)
{
    unsigned dims = 0;
    TRY(ebbi_check_dims(call, 0, &call->inputs[0]->shape, &dims));
    return ebbi_infer_same(call);
}

static ebb_status flip_forward(ebb_call *call)
{
    ebb_array source = *call->inputs[0];
    unsigned dims = 0;
    TRY(ebbi_check_dims(call, 0, &source.shape, &dims));
    for (int dim = 0; dim < source.shape.rank && element_count(&source.shape) > 0; dim++) {
        if (dims >> dim & 1) {
            source.data = element_at(&source, (source.shape.sizes[dim] - 1) * source.strides[dim]);
            source.strides[dim] = -source.strides[dim];
        }
    }
    ebbi_copy(machine_of(call), call->outputs[0], &source);
    return EBB_OK;
}

const ebb_op ebbi_op_flip = {
    .name = "flip",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_ANY_DTYPE,
    .inputs = {{"x", FORWARD_ONLY}},
    .attributes = {{"dims", EBB_ATTRIBUTE_DIMS, .required = true}},
    .infer = flip_infer,
    .forward = flip_forward,
    .backward = same_op_backward,
    .doc = "A copy with the order along dims reversed.",
};

ebb_tensor ebb_permute(ebb_tensor x, ebb_integers dims)
{
    return APPLY(permute, EBB_VALUES({.integers = dims}), x);
}

ebb_tensor ebb_flip(ebb_tensor x, ebb_integers dims)
{
    return APPLY(flip, EBB_VALUES({.integers = dims}), x);
}

ebb_tensor ebb_transpose(ebb_tensor x, int dim0, int dim1)
{
    return ebb_apply(&ebbi_op_transpose, EBB_TENSORS(x),
                     EBB_VALUES({.integer = dim0}, {.integer = dim1}));
}
