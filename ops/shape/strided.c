/* Views that are given by their strides: as_strided, diagonals and sliding windows; and the copies
 * that are built on those. */
#include "ops/shape/strided.h"

enum { X, LAYOUT };

static ebb_status strided_infer(ebb_call *call)
{
    return set_output(call, call->inputs[X]->dtype, &call->inputs[LAYOUT]->shape);
}

static bool lies_in(const ebb_array *view, const ebb_array *base)
{
    return ebbi_extent(view) == 0 ||
           (view->offset >= base->offset &&
            view->offset + ebbi_extent(view) <= base->offset + ebbi_extent(base));
}

static bool strided_view(ebb_call *call)
{
    const ebb_array *x = call->inputs[X], *layout = call->inputs[LAYOUT];
    for (int dim = 0; dim < layout->shape.rank; dim++)
        call->outputs[0]->strides[dim] = layout->strides[dim];
    call->outputs[0]->offset = ebbi_extent(layout) ? layout->offset : x->offset;
    return lies_in(layout, x);
}

static void strided_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      APPLY(add_view, NULL, ebb_input_like(call, LAYOUT), ebb_input_like(call, X),
                            ebb_take_partial_gradient(call, X), ebb_output_gradient(call, 0)));
}

KERNEL_DESCRIPTOR(strided_view, EBB_OP_HELPER | VIEW,
                  "The view of x that has this layout in the same storage.", SLOT(x, FORWARD_ONLY),
                  SLOT(layout, EBB_SHAPE_ONLY),
                  FUNCTIONS(.infer = strided_infer, .view = strided_view,
                            .backward = strided_backward));

ebb_tensor ebbi_layout_tensor(const ebb_call *call, const ebb_array *layout)
{
    ebb_context *context = call->context;
    if (ebb_check(context) || ebbi_check_open_shape(context, call->op->name, NULL, &layout->shape))
        return ebb_failed(context);
    ebb_array bare = *layout;
    bare.data = NULL;
    struct tensor *tensor = ebbi_tensor_create(context, &bare);
    return tensor ? ebbi_handle_create(context, tensor) : ebb_failed(context);
}

/* A gradient is gathered in the layout of x, so a view of repeating elements is taken of a copy. */
static ebb_tensor without_repeats(const ebb_call *call, ebb_tensor x)
{
    const ebb_array layout = ebb_layout_of(x);
    bool is_recorded = ebb_is_grad_enabled(call->context) && ebb_requires_grad(x);
    return is_recorded && ebbi_overlaps_itself(&layout) ? ebb_contiguous(x) : x;
}

static ebb_tensor view_with(const ebb_call *call, ebb_tensor x, const ebb_array *layout)
{
    return APPLY(strided_view, NULL, x, ebbi_layout_tensor(call, layout));
}

COMPOSITE_OP(as_strided, 0,
             "A view of the storage of x with these sizes and strides. The offset counts from the "
             "start of the storage, and a negative one means that of x. A view that needs a "
             "gradient must lie within x.",
             TENSOR(x), SIZES(size), INTEGERS(stride), INTEGER_OR(storage_offset, -1))
{
    ebb_array layout = *call->inputs[X];
    CHECK(ebbi_shape_attribute(call, 0, &layout.shape));
    REQUIRE(stride.count == size.count, EBB_ERROR_ARGUMENT, "stride",
            "it has %d numbers, for %d sizes", stride.count, size.count);
    if (call->context->state->shapes_only)
        return view_with(call, x, &layout);
    for (int dim = 0; dim < stride.count; dim++)
        layout.strides[dim] = stride.items[dim];
    layout.offset = storage_offset < 0 ? layout.offset : storage_offset;
    ebb_tensor alias = ebb_alias(x, &layout); /* which checks it against the storage */
    CHECK(EBB_OK);
    if (lies_in(&layout, call->inputs[X]))
        return view_with(call, x, &layout);
    REQUIRE(!ebb_requires_grad(x) || !ebb_is_grad_enabled(call->context), EBB_ERROR_GRADIENT, "x",
            "the view reaches outside it, where there is no gradient to give");
    return alias;
}

COMPOSITE_OP(diagonal, 0,
             "A view of the diagonals of the matrices in dim1 and dim2, as its last dimension. A "
             "positive offset is above the main one.",
             TENSOR(x), INTEGER_OR(offset, 0), DIM(dim1, 0), DIM(dim2, 1))
{
    CHECK(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK));
    CHECKED_DIM(rows, dim1, rank_in(call, X));
    CHECKED_DIM(columns, dim2, rank_in(call, X));
    REQUIRE(rows != columns, EBB_ERROR_ARGUMENT, "dim2", "it is dim1 too");
    if (offset)
        x = offset > 0 ? ebb_slice(x, columns, offset, EBB_END, 1)
                       : ebb_slice(x, rows, -maximum(offset, -INT64_MAX), EBB_END, 1);
    x = without_repeats(call, x);
    ebb_array layout = ebb_layout_of(x);
    CHECK(EBB_OK);
    /* The unknown size is the least of all. */
    int64_t length = minimum(layout.shape.sizes[rows], layout.shape.sizes[columns]);
    int64_t step = layout.strides[rows] + layout.strides[columns];
    ebbi_remove_dim(&layout, (int)maximum(rows, columns));
    ebbi_remove_dim(&layout, (int)minimum(rows, columns));
    layout.strides[layout.shape.rank] = step;
    layout.shape.sizes[layout.shape.rank++] = length;
    return view_with(call, x, &layout);
}

COMPOSITE_OP(unfold, 0,
             "A view of the windows of `size` entries along a dimension, `step` apart. A new last "
             "dimension runs along each window.",
             TENSOR(x), DIM(dimension, 0), INTEGER(size), INTEGER(step))
{
    CHECK(ebbi_expect_rank(call, X, 0, EBB_MAX_RANK - 1));
    CHECKED_DIM(axis, dimension, rank_in(call, X));
    const int64_t length = size_along(call->inputs[X], axis);
    REQUIRE(size >= 0 && (!is_known(length) || size <= length), EBB_ERROR_ARGUMENT, "size",
            "%" PRId64 " does not fit dimension %d of %s", size, axis,
            SHAPE_TEXT(call->inputs[X]->shape));
    REQUIRE(step > 0, EBB_ERROR_ARGUMENT, "step", "%" PRId64 " is not positive", step);
    if (rank_in(call, X) == 0)
        return ebb_narrow(ebb_unsqueeze(x, 0), 0, 0, size);
    x = without_repeats(call, x);
    ebb_array layout = ebb_layout_of(x);
    layout.strides[layout.shape.rank] = layout.strides[axis];
    layout.shape.sizes[layout.shape.rank++] = size;
    layout.shape.sizes[axis] = is_known(length) ? (length - size) / step + 1 : length;
    layout.strides[axis] *= layout.shape.sizes[axis] > 1 ? step : 1;
    return view_with(call, x, &layout);
}

COMPOSITE_OP(diag_embed, 0,
             "Matrices in dim1 and dim2 that have the last dimension of x on a diagonal, and zeros "
             "elsewhere.",
             TENSOR(x), INTEGER_OR(offset, 0), DIM(dim1, -2), DIM(dim2, -1))
{
    const int rank = rank_in(call, X) + 1;
    CHECK(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK - 1));
    CHECKED_DIM(rows, dim1, rank);
    CHECKED_DIM(columns, dim2, rank);
    REQUIRE(offset > -INT32_MAX && offset < INT32_MAX, EBB_ERROR_OVERFLOW, "offset",
            "%" PRId64 " is too far", offset);
    const int64_t side = size_in(call, X, -1) + (offset < 0 ? -offset : offset);
    ebb_shape shape = {rank};
    for (int dim = 0, own = 0; dim < rank; dim++)
        shape.sizes[dim] =
            dim == rows || dim == columns ? side : call->inputs[X]->shape.sizes[own++];
    ebb_tensor result = ebb_zeros(call->context, shape, call->inputs[X]->dtype);
    ebb_copy_into(ebb_diagonal(ebb_borrow(result), offset, rows, columns), x);
    return result;
}

COMPOSITE_OP(diag, 0, "A vector as a diagonal matrix, or a copy of a matrix's diagonal.", TENSOR(x),
             INTEGER_OR(diagonal, 0))
{
    CHECK(ebbi_expect_rank(call, X, 1, 2));
    return rank_in(call, X) == 1 ? ebb_diag_embed(x, diagonal, 0, 1)
                                 : ebb_clone(ebb_diagonal(x, diagonal, 0, 1));
}

COMPOSITE_OP(trace, 0, "The sum of a matrix's diagonal.", TENSOR(x))
{
    CHECK(ebbi_expect_rank(call, X, 2, 2));
    return ebb_sum(ebb_diagonal(x, 0, 0, 1));
}
