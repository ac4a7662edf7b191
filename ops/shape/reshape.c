/* reshape, view, flatten and squeeze. Ops that show the same elements, in the same order, in
 * another shape. */
#include "ops/common/common.h"
#include "ops/kernels/loops/copy.h"

enum { X, LIKE };

static bool reshape_view(ebb_call *call)
{
    ebb_array view = *call->outputs[0];
    if (!ebbi_reshape_strides(&view, call->inputs[X]))
        return false;
    *call->outputs[0] = view;
    return true;
}

static ebb_status reshape_forward(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    result.data = call->outputs[0]->data;
    ebbi_set_contiguous(&result);
    ebbi_copy(machine_of(call), &result, call->inputs[X]);
    return EBB_OK;
}

static void reshape_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      ebb_reshape_as(ebb_output_gradient(call, 0), ebb_input_like(call, X)));
}

static int64_t known_count(const ebb_shape *shape)
{
    return ebbi_known_product(shape, 0, shape->rank);
}

static ebb_status reject_shape(const ebb_call *call, const char *argument, const ebb_shape *shape)
{
    return ebb_reject(call, EBB_ERROR_SHAPE, argument,
                      "%s does not fit the elements of x, which is %s", SHAPE_TEXT(*shape),
                      SHAPE_TEXT(call->inputs[X]->shape));
}

/* Reads an attribute of sizes for `have` elements, and works out the one that may be -1. */
static ebb_status fit_sizes(const ebb_call *call, int attribute, int64_t have, ebb_shape *shape)
{
    const char *name = call->op->attributes[attribute].name;
    TRY(ebbi_shape_attribute(call, attribute, shape));
    const ebb_shape asked = *shape;
    int open = -1;
    for (int dim = 0; dim < shape->rank; dim++) {
        if (shape->sizes[dim] == -1 && open < 0)
            shape->sizes[open = dim] = 1;
        else if (shape->sizes[dim] < 0 && is_known(shape->sizes[dim]))
            return ebb_reject(call, EBB_ERROR_SHAPE, name,
                              "%s has a negative size that is not its one -1", SHAPE_TEXT(asked));
    }
    TRY(ebbi_check_open_shape(call->context, call->op->name, name, shape));

    int64_t want = known_count(shape);
    bool known = is_known(have) && is_known(want);
    if (open < 0 ? !sizes_agree(have, want) : want == 0 || (known && have % want != 0))
        return reject_shape(call, name, &asked);
    if (open >= 0)
        shape->sizes[open] = known ? have / want : EBB_UNKNOWN_SIZE;
    return EBB_OK;
}

static ebb_status reshape_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return fit_sizes(call, 0, known_count(&call->inputs[X]->shape), &call->outputs[0]->shape);
}

const ebb_op ebbi_op_reshape = {
    .name = "reshape",
    .flags = VIEW | EBB_OP_CHEAP,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"shape", EBB_ATTRIBUTE_SIZES, .required = true}},
    .infer = reshape_infer,
    .view = reshape_view,
    .forward = reshape_forward,
    .backward = reshape_backward,
    .doc = "The same elements in another shape, in which one size may be -1. It is a view where "
           "strides allow.",
};

static bool strict_view(ebb_call *call)
{
    return reshape_view(call) ||
           !ebb_reject(call, EBB_ERROR_SHAPE, "shape",
                       "the strides of x, which is %s, allow no view as %s: use reshape",
                       SHAPE_TEXT(call->inputs[X]->shape), SHAPE_TEXT(call->outputs[0]->shape));
}

const ebb_op ebbi_op_view = {
    .name = "view",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"shape", EBB_ATTRIBUTE_SIZES, .required = true}},
    .infer = reshape_infer,
    .view = strict_view,
    .backward = reshape_backward,
    .doc = "As reshape, but fails where that would copy.",
};

static ebb_status reshape_as_infer(ebb_call *call)
{
    const ebb_shape *like = &call->inputs[LIKE]->shape;
    if (!sizes_agree(known_count(&call->inputs[X]->shape), known_count(like)))
        return reject_shape(call, "like", like);
    return set_output(call, call->inputs[X]->dtype, like);
}

const ebb_op ebbi_op_reshape_as = {
    .name = "reshape_as",
    .flags = VIEW | EBB_OP_CHEAP,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .infer = reshape_as_infer,
    .view = reshape_view,
    .forward = reshape_forward,
    .backward = reshape_backward,
    .doc = "reshape to the shape of `like`.",
};

enum { START_DIM, END_DIM };

static ebb_status flatten_infer(ebb_call *call)
{
    const ebb_shape *own = &call->inputs[X]->shape;
    int start = 0, end = 0;
    TRY(ebbi_check_dim(call, START_DIM, own, &start));
    TRY(ebbi_check_dim(call, END_DIM, own, &end));
    if (start > end)
        return ebb_reject(call, EBB_ERROR_INDEX, "start_dim", "%d comes after end_dim, which is %d",
                          start, end);
    ebb_shape shape = *own;
    shape.sizes[start] = ebbi_known_product(own, start, (int)minimum(end + 1, own->rank));
    shape.rank = start + 1;
    for (int dim = end + 1; dim < own->rank; dim++)
        shape.sizes[shape.rank++] = own->sizes[dim];
    return set_output(call, call->inputs[X]->dtype, &shape);
}

const ebb_op ebbi_op_flatten = {
    .name = "flatten",
    .flags = VIEW | EBB_OP_CHEAP,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes =
        {
            [START_DIM] = {"start_dim", EBB_ATTRIBUTE_DIM, {.integer = 0}},
            [END_DIM] = {"end_dim", EBB_ATTRIBUTE_DIM, {.integer = -1}},
        },
    .infer = flatten_infer,
    .view = reshape_view,
    .forward = reshape_forward,
    .backward = reshape_backward,
    .doc = "Merges the dimensions from start_dim to end_dim.",
};

static ebb_status unsqueeze_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    int64_t dim = call->attributes[0].integer, rank = result.shape.rank + 1;
    TRY(ebbi_expect_rank(call, X, 0, EBB_MAX_RANK - 1));
    if (dim < -rank || dim >= rank)
        return ebb_reject(call, EBB_ERROR_INDEX, "dim", "%" PRId64 " is out of range for shape %s",
                          dim, SHAPE_TEXT(result.shape));
    ebbi_insert_dim(&result, wrap_dim(dim, (int)rank));
    return set_output(call, result.dtype, &result.shape);
}

const ebb_op ebbi_op_unsqueeze = {
    .name = "unsqueeze",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true}},
    .infer = unsqueeze_infer,
    .view = reshape_view,
    .backward = reshape_backward,
    .doc = "A view with a new dimension of size 1.",
};

static ebb_status squeeze_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    unsigned dims = 0;
    TRY(ebbi_check_dims(call, 0, &result.shape, &dims));
    for (int dim = result.shape.rank - 1; dim >= 0; dim--)
        if ((!dims || (dims >> dim & 1)) && result.shape.sizes[dim] == 1)
            ebbi_remove_dim(&result, dim);
    return set_output(call, result.dtype, &result.shape);
}

const ebb_op ebbi_op_squeeze = {
    .name = "squeeze",
    .flags = VIEW | DROPS_UNIT_DIMS,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"dim", EBB_ATTRIBUTE_DIMS}},
    .infer = squeeze_infer,
    .view = reshape_view,
    .backward = reshape_backward,
    .doc = "A view without those of the dimensions that have size 1.",
};

static ebb_status unflatten_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    ebb_shape sizes;
    int dim = 0;
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_check_dim(call, 0, &result.shape, &dim));
    TRY(fit_sizes(call, 1, result.shape.sizes[dim], &sizes));
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK + 1 - sizes.rank));
    ebbi_remove_dim(&result, dim);
    for (int index = 0; index < sizes.rank; index++) {
        ebbi_insert_dim(&result, dim + index);
        result.shape.sizes[dim + index] = sizes.sizes[index];
    }
    return set_output(call, result.dtype, &result.shape);
}

const ebb_op ebbi_op_unflatten = {
    .name = "unflatten",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true},
                   {"sizes", EBB_ATTRIBUTE_SIZES, .required = true}},
    .infer = unflatten_infer,
    .view = reshape_view,
    .backward = reshape_backward,
    .doc = "A view in which dim is split into these sizes.",
};

ebb_tensor ebb_view(ebb_tensor x, ebb_shape shape)
{
    return APPLY(view, EBB_VALUES(shape_value(&shape)), x);
}

ebb_tensor ebb_squeeze(ebb_tensor x, ebb_integers dims)
{
    return APPLY(squeeze, EBB_VALUES({.integers = dims}), x);
}

ebb_tensor ebb_unflatten(ebb_tensor x, int dim, ebb_shape sizes)
{
    return APPLY(unflatten, EBB_VALUES({.integer = dim}, shape_value(&sizes)), x);
}

ebb_tensor ebb_reshape(ebb_tensor x, ebb_shape shape)
{
    return ebb_apply(&ebbi_op_reshape, EBB_TENSORS(x), EBB_VALUES(shape_value(&shape)));
}

ebb_tensor ebb_reshape_as(ebb_tensor x, ebb_tensor like)
{
    return ebb_apply(&ebbi_op_reshape_as, EBB_TENSORS(x, like), NULL);
}

ebb_tensor ebb_flatten(ebb_tensor x, int start_dim, int end_dim)
{
    return ebb_apply(&ebbi_op_flatten, EBB_TENSORS(x),
                     EBB_VALUES({.integer = start_dim}, {.integer = end_dim}));
}

ebb_tensor ebb_unsqueeze(ebb_tensor x, int dim)
{
    return ebb_apply(&ebbi_op_unsqueeze, EBB_TENSORS(x), EBB_VALUES({.integer = dim}));
}
