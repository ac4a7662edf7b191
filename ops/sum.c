/* sum, mean and reduce_as. None saves any data, and a sum's gradient is a view. */
#include "ops/support.h"
#include "runtime/dtype.h"

enum { X, LIKE };
enum { DIMS, KEEPDIM };

/* clang-format off */
#define DIMS_ATTRIBUTE {"dim", EBB_ATTRIBUTE_DIMS}
#define REDUCTION_ATTRIBUTES {DIMS_ATTRIBUTE, [KEEPDIM] = {"keepdim", EBB_ATTRIBUTE_FLAG}}
/* clang-format on */

/* The reduced dimensions as a mask. */
static ebb_status find_dims(const ebb_call *call, const ebb_shape *shape, unsigned *dims)
{
    ebb_integers list = call->attributes[DIMS].integers;
    int64_t rank = maximum(shape->rank, 1);
    *dims = list.count ? 0 : ~0u;
    for (int index = 0; index < list.count; index++) {
        int64_t dim = list.items[index];
        bool in_range = dim >= -rank && dim < rank;
        if (!in_range || (*dims >> wrap_dim(dim, shape->rank) & 1))
            return ebb_reject(call, EBB_ERROR_INDEX, "dim", "%" PRId64 " is %s for shape %s", dim,
                              in_range ? "repeated" : "out of range", SHAPE_TEXT(*shape));
        *dims |= 1u << wrap_dim(dim, shape->rank);
    }
    return EBB_OK;
}

static ebb_status reduce_shape(const ebb_call *call, const ebb_shape *shape, ebb_shape *result)
{
    unsigned dims = 0;
    result->rank = 0;
    TRY(find_dims(call, shape, &dims));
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

static ebb_status sum_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    call->outputs[0]->dtype = ebb_dtype_is_floating(x->dtype) ? x->dtype : EBB_INT64;
    return reduce_shape(call, &x->shape, &call->outputs[0]->shape);
}

static ebb_status reduce(ebb_call *call, bool averaged)
{
    const ebb_array *x = call->inputs[X];
    unsigned dims = 0;
    TRY(find_dims(call, &x->shape, &dims));
    return ebbi_run_sum(call, call->outputs[0]->data, x, dims,
                        averaged ? (double)count_terms(&x->shape, dims) : 1);
}

static ebb_status sum_forward(ebb_call *call)
{
    return reduce(call, false);
}

static void spread(ebb_backward_call *call, ebb_tensor gradient)
{
    ebb_give_gradient(call, X,
                      ebb_apply(&ebbi_op_unreduce, EBB_TENSORS(gradient, ebb_input_like(call, X)),
                                call->attributes));
}

static void sum_backward(ebb_backward_call *call)
{
    spread(call, ebb_output_gradient(call, 0));
}

const ebb_op ebbi_op_sum = {
    .name = "sum",
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = REDUCTION_ATTRIBUTES,
    .infer = sum_infer,
    .forward = sum_forward,
    .backward = sum_backward,
};

static ebb_status mean_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, 0));
    return sum_infer(call);
}

static ebb_status mean_forward(ebb_call *call)
{
    return reduce(call, true);
}

/* The divisor comes from an op, so that it is never frozen at one call's sizes. */
static void mean_backward(ebb_backward_call *call)
{
    ebb_tensor count =
        ebb_apply(&ebbi_op_reduced_count, EBB_TENSORS(ebb_input_like(call, X)), call->attributes);
    spread(call, ebb_div(ebb_output_gradient(call, 0), count));
}

const ebb_op ebbi_op_mean = {
    .name = "mean",
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = REDUCTION_ATTRIBUTES,
    .infer = mean_infer,
    .forward = mean_forward,
    .backward = mean_backward,
};

static ebb_status reduced_count_infer(ebb_call *call)
{
    unsigned dims = 0;
    TRY(find_dims(call, &call->inputs[0]->shape, &dims));
    return set_output(call, call->inputs[0]->dtype, &EBB_SCALAR_SHAPE);
}

static ebb_status reduced_count_forward(ebb_call *call)
{
    const ebb_array *like = call->inputs[0];
    unsigned dims = 0;
    TRY(find_dims(call, &like->shape, &dims));
    ebbi_store_integer(call->outputs[0]->data, like->dtype, count_terms(&like->shape, dims));
    return EBB_OK;
}

/* How many elements of `like` go into each result of a reduction. */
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
    TRY(reduce_shape(call, &call->inputs[LIKE]->shape, &reduced));
    TRY(ebbi_expect_shape(call, X, &reduced));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[LIKE]->shape);
}

static bool unreduce_view(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    ebb_array *view = call->outputs[0];
    unsigned dims = 0;
    find_dims(call, &view->shape, &dims);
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
    .flags = EBB_OP_PLAIN_VIEW | EBB_OP_HELPER,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .attributes = REDUCTION_ATTRIBUTES,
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
    return ebbi_run_sum(call, result->data, x, dims, 1);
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
};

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
