/* Broadcasting and tiling. Repeating elements: as a view, or as a copy of one. */
#include "ops/common/common.h"

enum { X, LIKE };

static ebb_status expand_as_infer(ebb_call *call)
{
    TRY(ebbi_expect_broadcast(call, X, &call->inputs[LIKE]->shape));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[LIKE]->shape);
}

static bool expand_view(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    ebb_array *view = call->outputs[0];
    int missing = view->shape.rank - x->shape.rank;
    for (int dim = 0; dim < view->shape.rank; dim++) {
        bool repeated = dim < missing || x->shape.sizes[dim - missing] != view->shape.sizes[dim];
        view->strides[dim] = repeated ? 0 : x->strides[dim - missing];
    }
    view->offset = x->offset;
    return true;
}

const ebb_op ebbi_op_expand_as = {
    .name = "expand_as",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY | EBB_BROADCAST}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .infer = expand_as_infer,
    .view = expand_view,
    .backward = ebbi_pass_gradient,
    .doc = "A view that is broadcast to the shape of `like`.",
};

static ebb_status expand_infer(ebb_call *call)
{
    const ebb_shape *own = &call->inputs[X]->shape;
    ebb_shape shape;
    TRY(ebbi_shape_attribute(call, 0, &shape));
    for (int back = 1; back <= minimum(own->rank, shape.rank); back++)
        if (shape.sizes[shape.rank - back] == -1)
            shape.sizes[shape.rank - back] = own->sizes[own->rank - back];
    TRY(ebbi_check_open_shape(call->context, call->op->name, "size", &shape));
    TRY(ebbi_expect_broadcast(call, X, &shape));
    return set_output(call, call->inputs[X]->dtype, &shape);
}

const ebb_op ebbi_op_expand = {
    .name = "expand",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY | EBB_BROADCAST}},
    .attributes = {{"size", EBB_ATTRIBUTE_SIZES, .required = true}},
    .infer = expand_infer,
    .view = expand_view,
    .backward = ebbi_pass_gradient,
    .doc = "A view that is broadcast to a size, in which -1 keeps one.",
};

static ebb_tensor repeat_along(ebb_tensor x, int dim, int64_t count)
{
    x = ebb_unsqueeze(x, dim);
    ebb_shape sizes = {ebb_rank(x)};
    for (int other = 0; other < sizes.rank; other++)
        sizes.sizes[other] = other == dim ? count : -1;
    return ebb_flatten(ebb_expand(x, sizes), dim, dim + 1);
}

static ebb_status repeat_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_shape counts;
    TRY(ebbi_shape_attribute(call, 0, &counts));
    TRY(ebbi_check_shape(call->context, call->op->name, call->op->attributes[0].name, &counts));
    TRY(ebbi_expect_rank(call, X, 0, call->op == &ebbi_op_repeat ? counts.rank : EBB_MAX_RANK));
    ebb_tensor x = inputs[X];
    int rank = call->inputs[X]->shape.rank;
    for (; rank < counts.rank; rank++)
        x = ebb_unsqueeze(x, 0);
    for (int back = 1; back <= counts.rank; back++)
        if (counts.sizes[counts.rank - back] != 1)
            x = repeat_along(x, rank - back, counts.sizes[counts.rank - back]);
    return give_output(outputs, ebb_clone(ebb_contiguous(x)));
}

const ebb_op ebbi_op_repeat = {
    .name = "repeat",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = {{"repeats", EBB_ATTRIBUTE_INTEGERS, .required = true}},
    .compose = repeat_compose,
    .doc = "A copy with x so many times along each dimension.",
};

const ebb_op ebbi_op_tile = {
    .name = "tile",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = {{"dims", EBB_ATTRIBUTE_INTEGERS, .required = true}},
    .compose = repeat_compose,
    .doc = "As repeat, and takes fewer counts for the last dimensions.",
};

ebb_tensor ebb_expand(ebb_tensor x, ebb_shape shape)
{
    return APPLY(expand, EBB_VALUES(shape_value(&shape)), x);
}

ebb_tensor ebb_repeat(ebb_tensor x, ebb_integers counts)
{
    return APPLY(repeat, EBB_VALUES({.integers = counts}), x);
}

ebb_tensor ebb_tile(ebb_tensor x, ebb_integers counts)
{
    return APPLY(tile, EBB_VALUES({.integers = counts}), x);
}

ebb_tensor ebb_expand_as(ebb_tensor x, ebb_tensor like)
{
    return ebb_apply(&ebbi_op_expand_as, EBB_TENSORS(x, like), NULL);
}
