/* Order statistics, and reductions that count or skip elements. */
#include <math.h>

#include "ops/common/blockwise.h"
#include "ops/elementwise/one_pass.h"
#include "ops/reduction/reduction.h"

enum { X, Q };

/* Gathers the elements at `places`, which have size 1 along the axis. */
static ebb_tensor take_places(ebb_tensor x, int axis, bool keepdim, ebb_tensor places,
                              ebb_tensor *indices)
{
    ebb_tensor values = ebb_gather(x, axis, ebb_borrow(places));
    *indices = keepdim ? places : ebb_squeeze(places, EBB_INTEGERS(axis));
    return keepdim ? values : ebb_squeeze(values, EBB_INTEGERS(axis));
}

/* The index of the element that has `rank` smaller ones before it. Consumes nothing. */
static ebb_tensor place_of_rank(ebb_tensor x, int axis, int64_t rank)
{
    return APPLY(
        first_places,
        EBB_VALUES({.integer = axis}, {.flag = false}, {.integer = rank + 1}, {.integer = rank}),
        ebb_borrow(x));
}

COMPOSITE_OP(kthvalue, 0, "The k-th smallest element along dim, counting from 1, and its index.",
             TENSOR(x), INTEGER(k), DIM(dim, -1), FLAG(keepdim, false), RETURNS(values, 0),
             RESULT(indices, EBB_INDICES))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(k >= 1 && k <= size_in(call, X, axis), EBB_ERROR_INDEX, "k",
            "%" PRId64 " is out of range for dimension %d of %s", k, axis,
            SHAPE_TEXT(call->inputs[X]->shape));
    return take_places(x, axis, keepdim, place_of_rank(x, axis, k - 1), indices);
}

COMPOSITE_OP(
    median_along, 0,
    "The middle element along dim, or the lower of two, and its index. It is NaN if any is.",
    TENSOR(x), DIM(dim, -1), FLAG(keepdim, false), RETURNS(values, 0), RESULT(indices, EBB_INDICES))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(size_in(call, X, axis) > 0, EBB_ERROR_INDEX, "x",
            "it is %s, and has no elements along dimension %d", SHAPE_TEXT(call->inputs[X]->shape),
            axis);
    ebb_tensor places = place_of_rank(x, axis, (size_in(call, X, axis) - 1) / 2);
    if (is_floating(call->inputs[X]->dtype)) { /* argmax finds the first NaN */
        ebb_tensor peaks = ebb_borrow(ebb_argmax(ebb_borrow(x), axis, true));
        places =
            ebb_where(ebb_isnan(ebb_gather(ebb_detach(ebb_borrow(x)), axis, peaks)), peaks, places);
    }
    return take_places(x, axis, keepdim, places, indices);
}

COMPOSITE_OP(median, 0,
             "The middle of all elements, or the lower of two; NaN if any is, or if there are "
             "none. Equal elements share the gradient.",
             TENSOR(x))
{
    x = ebb_borrow(ebb_flatten(x, 0, -1));
    if (ebb_size(x, 0) == 0 && is_floating(call->inputs[X]->dtype))
        return ebb_mean(x);
    ebb_tensor middle = ebb_median_along(ebb_detach(x), 0, false, NULL);
    return is_recorded(call, x) ? ebb_max(ebb_masked_fill(x, ebb_gt(x, middle), -INFINITY))
                                : ebb_clone(middle);
}

static const char *const quantile_methods[] = {
    [EBB_QUANTILE_LINEAR] = "linear",   [EBB_QUANTILE_LOWER] = "lower",
    [EBB_QUANTILE_HIGHER] = "higher",   [EBB_QUANTILE_MIDPOINT] = "midpoint",
    [EBB_QUANTILE_NEAREST] = "nearest", NULL};

/* `ranks` count among the sorted elements along the last dimension, and need not be whole. `sorted`
 * begins at rank `first`. */
static ebb_tensor read_between(ebb_tensor sorted, int64_t first, ebb_tensor ranks,
                               ebb_quantile_method method)
{
    if (method != EBB_QUANTILE_LINEAR && method != EBB_QUANTILE_MIDPOINT) {
        ranks = (method == EBB_QUANTILE_LOWER    ? ebb_floor
                 : method == EBB_QUANTILE_HIGHER ? ebb_ceil
                                                 : ebb_round)(ranks);
        ranks = ebb_cast(ranks, EBB_INT64);
        return ebb_gather(sorted, -1, first ? ebb_sub_integer(ranks, first) : ranks);
    }
    ebb_tensor share = method == EBB_QUANTILE_LINEAR
                           ? in_dtype(ebb_frac(ranks), ebb_dtype_of(sorted))
                           : scalar_beside(sorted, 0.5);
    ebb_tensor below = read_between(sorted, first, ranks, EBB_QUANTILE_LOWER);
    return ebb_lerp(below, read_between(sorted, first, ranks, EBB_QUANTILE_HIGHER), share);
}

/* One quantile of a row of so many elements or more is selected, with no sort. */
enum { LEAST_SELECTED = 32 };

/* The elements of ranks `first` and `first` + 1 along the last dimension, and then the greatest,
 * which is NaN if any is. */
static ebb_tensor select_neighbours(ebb_tensor x, int64_t first)
{
    ebb_tensor places[] = {place_of_rank(x, -1, first), place_of_rank(x, -1, first + 1),
                           ebb_argmax(ebb_borrow(x), -1, true)};
    return ebb_gather(x, -1, ebb_cat((ebb_tensors){places, 3}, -1));
}

COMPOSITE_OP(quantile, 0,
             "The quantiles q, a number or a vector from 0 to 1, along dim. A vector gives the "
             "result a new first dimension. It is NaN if any element is, unless ignore_nan.",
             TENSOR(x), TENSOR(q), DIM(dim, -1), FLAG(keepdim, false),
             CHOICE(interpolation, ebb_quantile_method, quantile_methods), FLAG(ignore_nan, false))
{
    CHECK(ebbi_check_floating(call, X, 0) || ebbi_check_floating(call, Q, 0) ||
          ebbi_expect_rank(call, Q, 0, 1));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    const int64_t count = size_in(call, X, axis);
    REQUIRE(count > 0, EBB_ERROR_SHAPE, "x", "it is %s, and has no elements along dimension %d",
            SHAPE_TEXT(call->inputs[X]->shape), axis);
    q = ebb_borrow(in_dtype(with_a_dim(q),
                            count > 1 << 24 ? EBB_FLOAT64 : computed_as(call->inputs[X]->dtype)));
    REQUIRE(!has_values(call) || ebb_take_item_integer(ebb_all(
                                     ebb_logical_and(ebb_ge_scalar(q, 0), ebb_le_scalar(q, 1)))),
            EBB_ERROR_ARGUMENT, "q", "one is not from 0 to 1");
    x = ebb_movedim(with_a_dim(x), EBB_INTEGERS(axis), EBB_INTEGERS(-1));
    const bool selects = has_values(call) && !ignore_nan && count >= LEAST_SELECTED &&
                         element_count(&call->inputs[Q]->shape) == 1;
    int64_t first = 0;
    if (selects) /* the same product as gives the ranks below, so that it is rounded alike */
        first = minimum((int64_t)ebb_take_item(ebb_mul_scalar(ebb_detach(q), (double)(count - 1))),
                        count - 2);
    ebb_tensor sorted =
        ebb_borrow(selects ? select_neighbours(x, first) : ebb_sort(x, -1, false, NULL));
    /* NaN is sorted last, so the last rank gives it. */
    ebb_tensor nans = ebb_borrow(ebb_sum_over(ebb_isnan(sorted), EBB_INTEGERS(-1), true));
    ebb_tensor last =
        ebb_relu(ebb_add_integer(ebb_mul_integer(nans, -(int64_t)ignore_nan), count - 1));
    ebb_tensor ranks = ebb_mul(q, last);
    if (!ignore_nan)
        ranks = ebb_masked_fill(ranks, ebb_gt_scalar(nans, 0),
                                (double)(selects ? first + 2 : count - 1));
    ebb_tensor result = ebb_movedim(read_between(sorted, first, ebb_borrow(ranks), interpolation),
                                    EBB_INTEGERS(-1), EBB_INTEGERS(0));
    if (keepdim && rank_in(call, X))
        result = ebb_unsqueeze(result, axis + 1);
    return rank_in(call, Q) ? result : ebb_select(result, 0, 0);
}

COMPOSITE_OP(count_nonzero, EBB_OP_NO_GRADIENT, "How many elements over dim are not 0, as int64.",
             TENSOR(x), ANY_DIMS(dim))
{
    return ebb_sum_over(ebb_cast(x, EBB_BOOL), dim, false);
}

COMPOSITE_OP(nansum, 0, "The sum over dim, in which NaN counts as 0.", TENSOR(x), ANY_DIMS(dim),
             FLAG(keepdim, false))
{
    if (!is_floating(call->inputs[X]->dtype))
        return ebb_sum_over(x, dim, keepdim);
    if (has_values(call) && !is_recorded(call, x))
        return ebbi_sum_directly(call, x, NUMBERS);
    return ebb_sum_over(zero_where(x, ebb_isnan(ebb_borrow(x))), dim, keepdim);
}

COMPOSITE_OP(nanmean, 0, "The mean over dim of the elements that are not NaN.", TENSOR(x),
             ANY_DIMS(dim), FLAG(keepdim, false))
{
    CHECK(ebbi_check_floating(call, X, 0));
    ebb_tensor is_nan = ebb_borrow(ebb_isnan(ebb_borrow(x)));
    ebb_tensor counts = ebb_sum_over(ebb_logical_not(is_nan), dim, keepdim);
    ebb_tensor sums = is_narrow(call->inputs[X]->dtype)
                          ? APPLY(wide_sum, call->attributes, zero_where(x, is_nan))
                          : ebb_nansum(x, dim, keepdim);
    return in_dtype(ebb_div(sums, counts), call->inputs[X]->dtype);
}

COMPOSITE_OP_AND_IN_PLACE(renorm, KEEPS_SIZES | COPIES_BACK,
                          "Scales each entry along dim down, where its p-norm is above maxnorm.",
                          TENSOR(x), REAL(p, 2), DIM(dim, 0), REAL(maxnorm, 1))
{
    CHECK(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(p > 0 && maxnorm >= 0, EBB_ERROR_ARGUMENT, NULL,
            "p, %g, must be positive, and maxnorm, %g, not negative", p, maxnorm);
    int64_t others[EBB_MAX_RANK];
    for (int other = 0; other < rank_in(call, X) - 1; other++)
        others[other] = other + (other >= axis);
    ebb_tensor norms = ebb_borrow(
        ebb_vector_norm(ebb_borrow(x), p, (ebb_integers){others, rank_in(call, X) - 1}, true));
    if (!is_recorded(call, norms) && !is_narrow(call->inputs[X]->dtype))
        return ebb_mul(x, ebbi_one_pass(PASS_norm_limit, norms, EBB_NONE, maxnorm, 1e-7, false));
    ebb_tensor is_small = ebb_borrow(ebb_logical_not(ebb_gt_scalar(norms, maxnorm))); /* or NaN */
    ebb_tensor factors = ebb_div(scalar_beside(norms, maxnorm),
                                 ebb_add_scalar(ebb_masked_fill(norms, is_small, 1), 1e-7));
    return ebb_mul(x, ebb_masked_fill(factors, is_small, 1));
}
