/* Moving, rolling, repeating and joining entries, as composites of the basic shape ops. */
#include "ops/common/composite.h"
#include "ops/common/slabs.h"
#include "ops/index/indices.h"
#include "ops/kernels/loops/copy.h"

enum { X };

COMPOSITE_OP(movedim, 0,
             "A view in which the dimensions `source` stand at `destination`, and the others keep "
             "their order.",
             TENSOR(x), ANY_DIMS(source), ANY_DIMS(destination))
{
    const int rank = rank_in(call, X);
    unsigned moved = 0, taken = 0;
    REQUIRE(source.count == destination.count, EBB_ERROR_ARGUMENT, "destination",
            "it has %d dimensions, and the source has %d", destination.count, source.count);
    CHECK(ebbi_check_dims(call, 0, &call->inputs[X]->shape, &moved) ||
          ebbi_check_dims(call, 1, &call->inputs[X]->shape, &taken));
    int64_t order[EBB_MAX_RANK] = {0};
    for (int index = 0; index < source.count; index++)
        order[wrap_dim(destination.items[index], rank)] = wrap_dim(source.items[index], rank);
    for (int dim = 0, next = 0; dim < rank; dim++) {
        while (moved >> next & 1)
            next++;
        if (!(taken >> dim & 1))
            order[dim] = next++;
    }
    return ebb_permute(x, (ebb_integers){order, rank});
}

static ebb_tensor roll_along(ebb_tensor x, int dim, int64_t shift)
{
    const int64_t size = ebb_size(x, dim);
    if (size <= 0) /* or unknown */
        return ebb_clone(x);
    const int64_t cut = (size - shift % size) % size;
    ebb_tensor last = ebb_slice(ebb_borrow(x), dim, cut, EBB_END, 1);
    return ebb_cat(EBB_TENSORS(last, ebb_slice(x, dim, 0, cut, 1)), dim);
}

COMPOSITE_OP(roll, KEEPS_SIZES,
             "A copy whose entries are moved on by `shifts` along `dims`, and wrap around. With no "
             "dimensions, x counts as a vector.",
             TENSOR(x), INTEGERS(shifts), ANY_DIMS(dims))
{
    REQUIRE(shifts.count == maximum(dims.count, 1), EBB_ERROR_ARGUMENT, "shifts",
            "there are %d, for %d dimensions", shifts.count, dims.count);
    if (dims.count == 0 || rank_in(call, X) == 0)
        return ebb_reshape(roll_along(ebb_flatten(x, 0, -1), 0, shifts.items[0]),
                           call->inputs[X]->shape);
    for (int index = 0; index < dims.count; index++) {
        const int64_t dim = dims.items[index];
        CHECKED_DIM(axis, dim, rank_in(call, X));
        x = roll_along(x, axis, shifts.items[index]);
    }
    return x;
}

COMPOSITE_OP(
    rot90, 0,
    "A copy that is turned k quarter turns, from the first of two dimensions toward the second.",
    TENSOR(x), INTEGER_OR(k, 1), DIMS(dims, 0, 1))
{
    unsigned mask = 0;
    REQUIRE(dims.count == 2, EBB_ERROR_ARGUMENT, "dims", "there are %d, and must be 2", dims.count);
    CHECK(ebbi_check_dims(call, 1, &call->inputs[X]->shape, &mask));
    const int turns = (int)(k & 3);
    if (turns % 2 == 0)
        return turns ? ebb_flip(x, dims) : ebb_clone(x);
    return ebb_transpose(ebb_flip(x, EBB_INTEGERS(dims.items[turns == 1])), (int)dims.items[0],
                         (int)dims.items[1]);
}

COMPOSITE_OP(repeat_interleave, 0, "A copy with each entry along dim so many times in a row.",
             TENSOR(x), SIZE(repeats), DIM(dim, 0))
{
    CHECK(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK - 1));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(repeats >= 0 || !is_known(repeats), EBB_ERROR_ARGUMENT, "repeats",
            "%" PRId64 " is negative", repeats);
    ebb_shape sizes = {rank_in(call, X) + 1};
    for (int other = 0; other < sizes.rank; other++)
        sizes.sizes[other] = other == axis + 1 ? repeats : -1;
    return ebb_clone(
        ebb_flatten(ebb_contiguous(ebb_expand(ebb_unsqueeze(x, axis + 1), sizes)), axis, axis + 1));
}

COMPOSITE_OP(repeat_each, 0,
             "A copy with each entry along dim as many times in a row as `repeats` says for it.",
             TENSOR(x), TENSOR(repeats), DIM(dim, 0))
{
    CHECK(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    CHECK(ebbi_expect_shape(call, 1, &EBB_SHAPE(call->inputs[X]->shape.sizes[axis])));
    REQUIRE(category_of(call->inputs[1]->dtype) == CATEGORY_INTEGER, EBB_ERROR_DTYPE, "repeats",
            "they are %s, and must be integers", ebb_dtype_name(call->inputs[1]->dtype));
    repeats = ebb_borrow(repeats);
    REQUIRE(!ebb_take_item_integer(ebb_any(ebb_lt_scalar(repeats, 0))), EBB_ERROR_ARGUMENT,
            "repeats", "one is negative");
    const int64_t count = ebb_take_item_integer(ebb_sum(repeats));
    return ebb_index_select(x, axis, ebbi_number_runs(call, ebb_cumsum(repeats, 0), count));
}

/* Joins the tensors, each with dimensions in front until it has `rank`. */
static ebb_tensor join_with_rank(ebb_call *call, ebb_tensors tensors, int rank, int dim)
{
    ebb_tensor *parts = allocate_handles(call->context, tensors.count);
    CHECK(!parts);
    for (int index = 0; index < tensors.count; index++) {
        parts[index] = tensors.items[index];
        for (int own = rank_in(call, index); own < rank; own++)
            parts[index] = ebb_unsqueeze(parts[index], 0);
    }
    ebb_tensor joined = ebb_cat((ebb_tensors){parts, tensors.count}, dim);
    release_handles(call->context, parts, tensors.count);
    return joined;
}

COMPOSITE_OP(hstack, 0, "Joins vectors end to end, and other tensors along dimension 1.",
             TENSORS(tensors))
{
    return join_with_rank(call, tensors, 1, rank_in(call, 0) > 1);
}

COMPOSITE_OP(vstack, 0, "Joins tensors along dimension 0. A vector counts as one row.",
             TENSORS(tensors))
{
    return join_with_rank(call, tensors, 2, 0);
}

/* Splits a dimension into parts of these sizes, and whatever is left, which stands first or last.
 */
static ebb_tensor split_off(ebb_call *call, ebb_tensor x, int dim, int64_t count, bool rest_first)
{
    const int64_t size = ebb_size(x, dim);
    REQUIRE(count > 0 && (!is_known(size) || size % count == 0), EBB_ERROR_SHAPE, "x",
            "it is %s, and %" PRId64 " does not divide its %" PRId64,
            SHAPE_TEXT(call->inputs[X]->shape), count, size);
    const int64_t rest = is_known(size) ? size / count : size;
    return ebb_unflatten(x, dim, rest_first ? EBB_SHAPE(rest, count) : EBB_SHAPE(count, rest));
}

COMPOSITE_OP(pixel_shuffle, 0,
             "Rearranges [..., channels * r * r, h, w] as [..., channels, h * r, w * r], where r "
             "is the factor.",
             TENSOR(x), INTEGER(upscale_factor))
{
    CHECK(ebbi_expect_rank(call, X, 3, EBB_MAX_RANK - 2));
    x = split_off(call, split_off(call, x, -3, upscale_factor, true), -4, upscale_factor, true);
    x = ebb_contiguous(ebb_movedim(x, EBB_INTEGERS(-4, -3), EBB_INTEGERS(-3, -1)));
    return ebb_clone(ebb_flatten(ebb_flatten(x, -2, -1), -3, -2));
}

COMPOSITE_OP(pixel_unshuffle, 0, "The inverse of pixel_shuffle.", TENSOR(x),
             INTEGER(downscale_factor))
{
    CHECK(ebbi_expect_rank(call, X, 3, EBB_MAX_RANK - 2));
    x = split_off(call, split_off(call, x, -2, downscale_factor, true), -1, downscale_factor, true);
    x = ebb_contiguous(ebb_movedim(x, EBB_INTEGERS(-3, -1), EBB_INTEGERS(-4, -3)));
    return ebb_clone(ebb_flatten(x, -5, -3));
}

COMPOSITE_OP(channel_shuffle, KEEPS_SIZES,
             "Interleaves the groups of channels of [n, channels, ...].", TENSOR(x),
             INTEGER(groups))
{
    CHECK(ebbi_expect_rank(call, X, 3, EBB_MAX_RANK - 1));
    const ebb_array *given = call->inputs[X];
    /* As in PyTorch, a channels-last image stays so, which saves transposing it. */
    if (has_values(call) && given->shape.rank == 4 && given->strides[1] == 1 &&
        given->strides[3] == given->shape.sizes[1] && !ebbi_is_contiguous(given)) {
        x = split_off(call, ebb_permute(x, EBB_INTEGERS(0, 2, 3, 1)), 3, groups, false);
        x = ebb_clone(ebb_flatten(ebb_transpose(x, 3, 4), 3, 4));
        return ebb_permute(x, EBB_INTEGERS(0, 3, 1, 2));
    }
    return ebb_clone(ebb_flatten(ebb_transpose(split_off(call, x, 1, groups, false), 1, 2), 1, 2));
}
