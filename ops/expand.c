#include "ops/support.h"

enum { X, LIKE };

static ebb_status expand_as_infer(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[X]->shape, *like = &call->inputs[LIKE]->shape;
    if (!ebbi_broadcasts_to(shape, like))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, which does not broadcast to %s",
                          SHAPE_TEXT(*shape), SHAPE_TEXT(*like));
    return set_output(call, call->inputs[X]->dtype, like);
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
    .flags = EBB_OP_PLAIN_VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY | EBB_BROADCAST}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .infer = expand_as_infer,
    .view = expand_view,
    .backward = ebbi_pass_gradient,
};

ebb_tensor ebb_expand_as(ebb_tensor x, ebb_tensor like)
{
    return ebb_apply(&ebbi_op_expand_as, EBB_TENSORS(x, like), NULL);
}
