/* cast, clone, contiguous, detach and copy. Ops that keep the elements and change something
 * else: dtype, storage, order or history. */
#include "ops/kernels/loops/copy.h"

#include "ops/elementwise/elementwise.h"

enum { X, SOURCE };

static ebb_status copy_last_input(ebb_call *call)
{
    ebbi_copy(machine_of(call), call->outputs[0], call->inputs[call->input_count - 1]);
    return EBB_OK;
}

static void give_in_own_dtype(ebb_backward_call *call, int input)
{
    ebb_dtype dtype = ebb_dtype_of(ebb_input_like(call, input));
    ebb_give_gradient(call, input, ebb_cast(ebb_output_gradient(call, 0), dtype));
}

static ebb_status cast_infer(ebb_call *call)
{
    return set_output(call, call->attributes[0].dtype, &call->inputs[X]->shape);
}

static bool cast_view(ebb_call *call)
{
    return ebbi_view_whole(call, call->outputs[0]->dtype == call->inputs[X]->dtype);
}

static void cast_backward(ebb_backward_call *call)
{
    give_in_own_dtype(call, X);
}

const ebb_op ebbi_op_cast = {
    .name = "cast",
    .flags = VIEW | EBB_OP_ELEMENTWISE,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {{"dtype", EBB_ATTRIBUTE_DTYPE, .required = true}},
    .infer = cast_infer,
    .view = cast_view,
    .forward = copy_last_input,
    .backward = cast_backward,
    .doc = "x in another dtype. Reals are rounded toward 0.",
};

const ebb_op ebbi_op_clone = {
    .name = "clone",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_ANY_DTYPE,
    .inputs = {[X] = {"x", FORWARD_ONLY | EBB_REUSABLE}},
    .infer = ebbi_infer_same,
    .forward = copy_last_input,
    .backward = ebbi_pass_gradient,
    .doc = "A copy with its own storage.",
};

static bool contiguous_view(ebb_call *call)
{
    return ebbi_view_whole(call, ebbi_is_contiguous(call->inputs[X]));
}

const ebb_op ebbi_op_contiguous = {
    .name = "contiguous",
    .flags = VIEW | EBB_OP_CHEAP | KEEPS_SIZES,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .infer = ebbi_infer_same,
    .view = contiguous_view,
    .forward = copy_last_input,
    .backward = ebbi_pass_gradient,
    .doc = "x in row-major order with no gaps: a view if it is so, and else a copy.",
};

static bool detach_view(ebb_call *call)
{
    return ebbi_view_whole(call, true);
}

const ebb_op ebbi_op_detach = {
    .name = "detach",
    .flags = EBB_OP_NO_GRADIENT | EBB_OP_ANY_DTYPE | KEEPS_SIZES,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .infer = ebbi_infer_same,
    .view = detach_view,
    .doc = "A view with no history.",
};

static ebb_status copy_infer(ebb_call *call)
{
    TRY(ebbi_expect_broadcast(call, SOURCE, &call->inputs[X]->shape));
    return ebbi_infer_same(call);
}

static void copy_backward(ebb_backward_call *call)
{
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebbi_zeros_like_input(call, X));
    if (ebb_wants_gradient(call, SOURCE))
        give_in_own_dtype(call, SOURCE);
}

const ebb_op ebbi_op_copy = {
    .name = "copy",
    .flags = EBB_OP_ELEMENTWISE | EBB_OP_IN_PLACE | EBB_OP_ANY_DTYPE,
    .inputs =
        {
            [X] = {"x", FORWARD_ONLY | EBB_REUSABLE},
            [SOURCE] = {"source", FORWARD_ONLY | EBB_REUSABLE | EBB_BROADCAST | EBB_NUMBER},
        },
    .infer = copy_infer,
    .forward = copy_last_input,
    .backward = copy_backward,
    .doc = "`source`, broadcast to the shape of x and cast to its dtype.",
};

ebb_tensor ebb_cast(ebb_tensor x, ebb_dtype dtype)
{
    return ebb_apply(&ebbi_op_cast, EBB_TENSORS(x), EBB_VALUES({.dtype = dtype}));
}

ebb_tensor ebb_clone(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_clone, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_contiguous(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_contiguous, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_detach(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_detach, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_copy_(ebb_tensor x, ebb_tensor source)
{
    return ebb_apply_in_place(&ebbi_op_copy, EBB_TENSORS(x, source), NULL);
}

ebb_status ebb_copy_into(ebb_tensor target, ebb_tensor source)
{
    ebb_context *context = ebb_context_of(ebb_copy_(target, source));
    ebb_consume(target);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
}

ebb_tensor ebb_fill_(ebb_tensor x, double value)
{
    return ebb_copy_(x, ebb_is_valid(x)
                            ? ebb_full(ebb_context_of(x), EBB_SCALAR_SHAPE, value, ebb_dtype_of(x))
                            : EBB_NONE);
}

ebb_tensor ebb_zero_(ebb_tensor x)
{
    return ebb_fill_(x, 0);
}
