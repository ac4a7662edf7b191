/* Reading and writing entries by a vector of indices or by a mask, as composites. */
#include "ops/common/blockwise.h"
#include "ops/common/composite.h"
#include "ops/index/indices.h"

enum { X, INDEX, SOURCE };

/* Applies put or put_add to the entries `index` along a dimension. */
static ebb_tensor put_along(ebb_call *call, const ebb_op *op, ebb_tensor x, int axis,
                            ebb_tensor index, ebb_tensor values)
{
    CHECK(ebbi_expect_rank(call, INDEX, 0, 1) || ebbi_check_index_dtype(call, INDEX, "index"));
    ebb_tensor inputs[PUT_INDICES + EBB_MAX_RANK] = {with_a_dim(ebb_borrow(x)), values};
    inputs[PUT_INDICES + axis] = with_a_dim(index);
    ebb_tensor result = ebb_apply_with(op, (ebb_tensors){inputs, PUT_INDICES + axis + 1}, NULL,
                                       &(ebb_apply_options){.in_place = call->in_place});
    return call->in_place ? x : rank_in(call, X) ? result : ebb_select(result, 0, 0);
}

static ebb_status check_source(const ebb_call *call, int axis)
{
    ebb_shape shape = call->inputs[X]->shape;
    shape.rank = rank_in(call, SOURCE) ? (int)maximum(shape.rank, 1) : 0;
    shape.sizes[axis] = size_along(call->inputs[INDEX], 0);
    TRY(ebbi_expect_dtype(call, SOURCE, call->inputs[X]->dtype));
    return ebbi_expect_shape(call, SOURCE, &shape);
}

COMPOSITE_OP_AND_IN_PLACE(index_add, KEEPS_SIZES,
                          "x with alpha times each entry of `source` along dim added to the entry "
                          "that `index` names for it.",
                          TENSOR(x), DIM_BEFORE(dim, INDEX), INDICES(index), TENSOR(source),
                          REAL(alpha, 1))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    CHECK(check_source(call, axis));
    if (alpha != 1)
        source = in_dtype(ebb_mul_scalar(source, alpha), call->inputs[X]->dtype);
    return put_along(call, &ebbi_op_put_add, x, axis, index, source);
}

COMPOSITE_OP_AND_IN_PLACE(index_copy, KEEPS_SIZES,
                          "x with the entries `index` along dim replaced by those of `source`.",
                          TENSOR(x), DIM_BEFORE(dim, INDEX), INDICES(index), TENSOR(source))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    CHECK(check_source(call, axis));
    return put_along(call, &ebbi_op_put, x, axis, index, source);
}

COMPOSITE_OP_AND_IN_PLACE(index_fill, KEEPS_SIZES | EBB_OP_SELECTS,
                          "x with `value`, of rank 0, in the entries `index` along dim.", TENSOR(x),
                          DIM_BEFORE(dim, INDEX), INDICES(index), SLOT(value, EBB_NUMBER))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    CHECK(ebbi_expect_rank(call, SOURCE, 0, 0));
    if (axis < rank_in(call, X) - 1 && !is_recorded(call, value) &&
        call->inputs[SOURCE]->dtype == call->inputs[X]->dtype)
        return put_along(call, &ebbi_op_put, x, axis, index, value);
    /* By a mask, so that an index that repeats gives `value` one gradient. */
    CHECK(ebbi_expect_rank(call, INDEX, 0, 1) || ebbi_check_index_dtype(call, INDEX, "index"));
    if (is_decomposing(call) && rank_in(call, X) > 0) { /* a mask like x needs none of its sizes */
        ebb_tensor inputs[PUT_INDICES + EBB_MAX_RANK] = {
            ebb_cast(ebb_zeros_like(ebb_borrow(x)), EBB_BOOL),
            ebb_ones(call->context, EBB_SCALAR_SHAPE, EBB_BOOL)};
        inputs[PUT_INDICES + axis] = with_a_dim(index);
        ebb_tensor mask =
            ebb_apply(&ebbi_op_put, (ebb_tensors){inputs, PUT_INDICES + axis + 1}, NULL);
        return APPLY_AS_CALLED(masked_fill, NULL, x, mask, value);
    }
    ebb_tensor mask =
        ebb_zeros(call->context, EBB_SHAPE(size_along(call->inputs[X], axis)), EBB_BOOL);
    mask = APPLY(put, NULL, mask, ebb_ones(call->context, EBB_SCALAR_SHAPE, EBB_BOOL),
                 with_a_dim(index));
    for (int later = axis + 1; later < rank_in(call, X); later++)
        mask = ebb_unsqueeze(mask, -1);
    return APPLY_AS_CALLED(masked_fill, NULL, x, rank_in(call, X) ? mask : ebb_select(mask, 0, 0),
                           value);
}

COMPOSITE_OP(take_along_dim, 0,
             "gather, with x and the indices broadcast in every other dimension. A negative index "
             "counts from the end.",
             TENSOR(x), INDICES(indices), DIM(dim, -1))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    CHECK(ebbi_expect_rank(call, INDEX, rank_in(call, X), rank_in(call, X)) ||
          ebbi_check_index_dtype(call, INDEX, "indices"));
    ebb_shape own = call->inputs[X]->shape, wanted = call->inputs[INDEX]->shape;
    for (int other = 0; other < own.rank; other++)
        if (other != axis)
            own.sizes[other] = wanted.sizes[other] =
                own.sizes[other] == 1 ? wanted.sizes[other] : own.sizes[other];
    indices = ebb_borrow(indices);
    if (is_known(size_along(call->inputs[X], axis)))
        indices = ebb_where(ebb_lt_scalar(indices, 0),
                            ebb_add_integer(indices, size_in(call, X, axis)), indices);
    return ebb_gather(ebb_expand(x, own), axis, ebb_expand(indices, wanted));
}

COMPOSITE_OP_AND_IN_PLACE(masked_scatter, COPIES_BACK,
                          "x with the first elements of `source`, in row-major order, where the "
                          "bool mask is true. x and the mask broadcast.",
                          TENSOR(x), TENSOR(mask), TENSOR(source))
{
    ebb_shape shape;
    CHECK(ebbi_expect_dtype(call, 1, EBB_BOOL) ||
          ebbi_expect_dtype(call, SOURCE, call->inputs[X]->dtype));
    REQUIRE(ebbi_broadcast_shapes(&call->inputs[X]->shape, &call->inputs[1]->shape, &shape),
            EBB_ERROR_SHAPE, "mask", "it is %s, which does not broadcast with %s",
            SHAPE_TEXT(call->inputs[1]->shape), SHAPE_TEXT(call->inputs[X]->shape));
    if (!has_values(call))
        return ebb_clone(ebb_expand(x, shape));
    if (!same_shape(&call->inputs[X]->shape, &shape))
        x = ebb_expand(x, shape);
    if (!same_shape(&call->inputs[1]->shape, &shape))
        mask = ebb_expand(mask, shape);
    return APPLY(spread_by_mask, NULL, x, mask, source);
}
