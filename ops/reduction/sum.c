/* sum, mean and reduce_as. None saves any data, and a sum's gradient is a view. */
#include <math.h>

#include "ops/reduction/reduction.h"
#include "runtime/dtype.h"

enum { X, LIKE };

ebb_status ebbi_reduced_dims(const ebb_call *call, const ebb_shape *shape, unsigned *dims)
{
    TRY(ebbi_check_dims(call, DIMS, shape, dims));
    *dims = *dims ? *dims : ~0u;
    return EBB_OK;
}

ebb_status ebbi_reduced_shape(const ebb_call *call, const ebb_shape *shape, ebb_shape *result)
{
    unsigned dims = 0;
    result->rank = 0;
    TRY(ebbi_reduced_dims(call, shape, &dims));
    for (int dim = 0; dim < shape->rank; dim++) {
        if (!(dims >> dim & 1))
            result->sizes[result->rank++] = shape->sizes[dim];
        else if (call->attributes[KEEPDIM].flag)
            result->sizes[result->rank++] = 1;
    }
    return EBB_OK;
}

static int64_t count_terms(const ebb_shape *shape, unsigned dims)
{
    int64_t count = 1;
    for (int dim = 0; dim < shape->rank; dim++)
        count *= dims >> dim & 1 ? shape->sizes[dim] : 1;
    return count;
}

ebb_status ebbi_infer_reduced(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return ebbi_reduced_shape(call, &call->inputs[X]->shape, &call->outputs[0]->shape);
}

ebb_status ebbi_infer_reduced_real(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, 0));
    return ebbi_infer_reduced(call);
}

static ebb_status sum_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    call->outputs[0]->dtype = ebb_dtype_is_floating(x->dtype) ? x->dtype : EBB_INT64;
    return ebbi_reduced_shape(call, &x->shape, &call->outputs[0]->shape);
}

static ebb_status reduce(ebb_call *call, bool averaged)
{
    const ebb_array *x = call->inputs[X];
    unsigned dims = 0;
    TRY(ebbi_reduced_dims(call, &x->shape, &dims));
    return ebbi_run_reduce(call, REDUCE_SUM, call->outputs[0]->data, x, dims,
                           averaged ? (double)count_terms(&x->shape, dims) : 1);
}

static ebb_status sum_forward(ebb_call *call)
{
    return reduce(call, false);
}

static void sum_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X, unreduced(call, ebb_output_gradient(call, 0)));
}

const ebb_op ebbi_op_sum = {
    .name = "sum",
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {REDUCTION_ATTRIBUTES},
    .infer = sum_infer,
    .forward = sum_forward,
    .backward = sum_backward,
    .doc = "The sum over dim. Integers and bools give int64.",
};

/* sum, with a float32 result for 16-bit terms. */
const ebb_op ebbi_op_wide_sum = {
    .name = "wide_sum",
    .flags = EBB_OP_HELPER,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .outputs = {{"output", EBB_NO_NEED_BUFFER | STAYS_FLOAT32}},
    .attributes = {REDUCTION_ATTRIBUTES},
    .infer = sum_infer,
    .forward = sum_forward,
    .backward = sum_backward,
};

static ebb_status mean_forward(ebb_call *call)
{
    return reduce(call, true);
}

static void mean_backward(ebb_backward_call *call)
{
    /* With no terms nothing gets the quotient, but 0 / 0 would come back in its own gradient. */
    ebb_tensor count =
        ebb_clamp_scalar(term_count(ebb_input_like(call, X), call->attributes), 1, INFINITY);
    ebb_give_gradient(call, X, unreduced(call, ebb_div(ebb_output_gradient(call, 0), count)));
}

const ebb_op ebbi_op_mean = {
    .name = "mean",
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {REDUCTION_ATTRIBUTES},
    .infer = ebbi_infer_reduced_real,
    .forward = mean_forward,
    .backward = mean_backward,
    .doc = "The mean over dim.",
};

static ebb_status reduced_count_infer(ebb_call *call)
{
    unsigned dims = 0;
    TRY(ebbi_reduced_dims(call, &call->inputs[0]->shape, &dims));
    return set_output(call, computed_as(call->inputs[0]->dtype), &EBB_SCALAR_SHAPE);
}

static ebb_status reduced_count_forward(ebb_call *call)
{
    const ebb_array *like = call->inputs[0];
    unsigned dims = 0;
    TRY(ebbi_reduced_dims(call, &like->shape, &dims));
    ebbi_store_integer(call->outputs[0]->data, call->outputs[0]->dtype,
                       count_terms(&like->shape, dims));
    return EBB_OK;
}

/* How many elements of `like` go into each result of a reduction. It is float32 for a 16-bit
 * `like`, whose dtype could not hold it. */
const ebb_op ebbi_op_reduced_count = {
    .name = "reduced_count",
    .flags = EBB_OP_NO_GRADIENT | EBB_OP_HELPER,
    .inputs = {{"like", EBB_SHAPE_ONLY}},
    .attributes = {DIMS_ATTRIBUTE},
    .infer = reduced_count_infer,
    .forward = reduced_count_forward,
};

static ebb_status unreduce_infer(ebb_call *call)
{
    ebb_shape reduced;
    TRY(ebbi_reduced_shape(call, &call->inputs[LIKE]->shape, &reduced));
    TRY(ebbi_expect_shape(call, X, &reduced));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[LIKE]->shape);
}

static bool unreduce_view(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    ebb_array *view = call->outputs[0];
    unsigned dims = 0;
    ebbi_reduced_dims(call, &view->shape, &dims);
    for (int dim = 0, own = 0; dim < view->shape.rank; dim++) {
        bool reduced = dims >> dim & 1;
        view->strides[dim] = reduced ? 0 : x->strides[own];
        own += !reduced || call->attributes[KEEPDIM].flag;
    }
    view->offset = x->offset;
    return true;
}

static void unreduce_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, X,
        ebb_apply(&ebbi_op_sum, EBB_TENSORS(ebb_output_gradient(call, 0)), call->attributes));
}

/* A view that repeats the result of reducing `like` over the dimensions that were reduced. */
const ebb_op ebbi_op_unreduce = {
    .name = "unreduce",
    .flags = VIEW | EBB_OP_HELPER,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .attributes = {REDUCTION_ATTRIBUTES},
    .infer = unreduce_infer,
    .view = unreduce_view,
    .backward = unreduce_backward,
};

static ebb_status reduce_as_infer(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[X]->shape, *like = &call->inputs[LIKE]->shape;
    TRY(ebbi_check_floating(call, X, 0));
    if (!ebbi_broadcasts_to(like, shape))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, which cannot be summed down to %s",
                          SHAPE_TEXT(*shape), SHAPE_TEXT(*like));
    return set_output(call, call->inputs[X]->dtype, like);
}

static bool reduce_as_view(ebb_call *call)
{
    return ebbi_view_whole(call, same_shape(&call->inputs[X]->shape, &call->outputs[0]->shape));
}

static ebb_status reduce_as_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X], *result = call->outputs[0];
    int missing = x->shape.rank - result->shape.rank;
    unsigned dims = 0;
    for (int dim = 0; dim < x->shape.rank; dim++)
        if (dim < missing || result->shape.sizes[dim - missing] == 1)
            dims |= 1u << dim;
    return ebbi_run_reduce(call, REDUCE_SUM, result->data, x, dims, 1);
}

static void reduce_as_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      ebb_expand_as(ebb_output_gradient(call, 0), ebb_input_like(call, X)));
}

const ebb_op ebbi_op_reduce_as = {
    .name = "reduce_as",
    .flags = EBB_OP_PLAIN_VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .infer = reduce_as_infer,
    .view = reduce_as_view,
    .forward = reduce_as_forward,
    .backward = reduce_as_backward,
    .doc = "Sums x down to the shape of `like`: the reverse of broadcasting.",
};

/* As in PyTorch, integers and bools give int64, unless the size is that of x and not empty. */
static ebb_status sum_whole_to_size(ebb_call *call, ebb_tensor x, ebb_tensor like,
                                    ebb_tensor *outputs)
{
    TRY(ebb_check(call->context));
    const ebb_shape *shape = &call->inputs[X]->shape, wanted = ebb_layout_of(like).shape;
    if (!ebbi_broadcasts_to(&wanted, shape))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, which cannot be summed down to %s",
                          SHAPE_TEXT(*shape), SHAPE_TEXT(wanted));
    int64_t dims[EBB_MAX_RANK];
    int count = 0;
    for (int dim = 0, own = wanted.rank - shape->rank; dim < shape->rank; dim++, own++)
        if (own < 0 || (wanted.sizes[own] == 1 && shape->sizes[dim] != 1))
            dims[count++] = dim;
    return give_output(outputs,
                       ebb_reshape_as(count || wanted.rank == 0
                                          ? ebb_sum_over(x, (ebb_integers){dims, count}, true)
                                          : x,
                                      like));
}

static ebb_status sum_to_size_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_array *x = call->inputs[X];
    const ebb_integers size = call->attributes[0].integers;
    bool is_same = size.count == x->shape.rank && (size.count > 0 || is_floating(x->dtype));
    for (int dim = 0; is_same && dim < size.count; dim++)
        is_same = size.items[dim] == x->shape.sizes[dim] && is_known(size.items[dim]);
    if (is_same)
        return give_output(outputs, ebb_cast(inputs[X], x->dtype));
    ebb_tensor like = APPLY(expand, call->attributes, ebb_real_for(inputs[X], 0));
    if (!is_floating(x->dtype))
        return sum_whole_to_size(call, inputs[X], like, outputs);
    return give_output(outputs, ebb_reduce_as(inputs[X], like));
}

const ebb_op ebbi_op_sum_to_size = {
    .name = "sum_to_size",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = {{"size", EBB_ATTRIBUTE_SIZES, .required = true}},
    .compose = sum_to_size_compose,
    .doc = "Sums x down to a shape: the reverse of broadcasting.",
};

ebb_tensor ebb_sum_to_size(ebb_tensor x, ebb_shape shape)
{
    return APPLY(sum_to_size, EBB_VALUES(shape_value(&shape)), x);
}

ebb_tensor ebb_sum(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_sum, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_sum_over(ebb_tensor x, ebb_integers dims, bool keepdim)
{
    return ebb_apply(&ebbi_op_sum, EBB_TENSORS(x),
                     EBB_VALUES({.integers = dims}, {.flag = keepdim}));
}

ebb_tensor ebb_mean(ebb_tensor x)
{
    return ebb_apply(&ebbi_op_mean, EBB_TENSORS(x), NULL);
}

ebb_tensor ebb_mean_over(ebb_tensor x, ebb_integers dims, bool keepdim)
{
    return ebb_apply(&ebbi_op_mean, EBB_TENSORS(x),
                     EBB_VALUES({.integers = dims}, {.flag = keepdim}));
}

ebb_tensor ebb_reduce_as(ebb_tensor x, ebb_tensor like)
{
    return ebb_apply(&ebbi_op_reduce_as, EBB_TENSORS(x, like), NULL);
}
