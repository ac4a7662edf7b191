/* Scatters that combine the elements for one position, and embedding_bag, which is one. */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/index/indices.h"

enum { X, INDEX, SOURCE };
enum { ALONG, REDUCE };

static const char *const combiners[] = {
    [EBB_COMBINE_SUM] = "sum",   [EBB_COMBINE_MEAN] = "mean", [EBB_COMBINE_AMAX] = "amax",
    [EBB_COMBINE_AMIN] = "amin", [EBB_COMBINE_PROD] = "prod", NULL};

static ebb_status combine_infer(ebb_call *call)
{
    if (call->attributes[REDUCE].integer < EBB_COMBINE_AMAX)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "reduce", "sums are for scatter_add");
    TRY(ebbi_expect_shape(call, SOURCE, &call->inputs[INDEX]->shape));
    return ebbi_op_scatter.infer(call);
}

static ebb_status combine_forward(ebb_call *call)
{
    const ebb_array *result = call->outputs[0];
    const int dim = wrap_dim(call->attributes[ALONG].integer, result->shape.rank);
    const int64_t reduce = call->attributes[REDUCE].integer;
    struct indexed indexed = {*call->inputs[SOURCE], *result, .dims = 1u << dim};
    TRY(ebbi_read_indices(call, call->inputs[INDEX], "index", &result->shape, dim, false,
                          &indexed.indices));
    indexed.index_stride = result->shape.rank ? result->strides[dim] : 0;
    indexed.whole.shape = indexed.indices.shape;
    indexed.whole.strides[dim] = 0;
    return ebbi_run_movement(call, X, &indexed,
                             reduce == EBB_COMBINE_PROD   ? MOVE_SCATTER_MUL
                             : reduce == EBB_COMBINE_AMAX ? MOVE_SCATTER_MAX
                                                          : MOVE_SCATTER_MIN);
}

static ebb_tensor as_numbers(ebb_tensor mask, ebb_tensor like)
{
    return ebb_borrow(ebb_cast(mask, ebb_dtype_of(like)));
}

/* A factor's slope is the product of the others. Zeros are counted and left out, so that it can be
 * found by dividing. */
static void find_product_slopes(const ebb_value *attributes, const ebb_tensor *inputs,
                                ebb_tensor *slopes)
{
    ebb_tensor zeros[3], factors[3], index = inputs[INDEX];
    for (int input = X; input <= SOURCE; input += SOURCE) {
        zeros[input] = as_numbers(ebb_eq_scalar(inputs[input], 0), inputs[X]);
        factors[input] = ebb_borrow(ebb_add(inputs[input], zeros[input]));
    }
    ebb_tensor product =
        ebb_borrow(APPLY(scatter_combine, attributes, factors[X], index, factors[SOURCE]));
    ebb_tensor count = ebb_borrow(APPLY(scatter_add, attributes, zeros[X], index, zeros[SOURCE]));
    slopes[X] = zero_where(ebb_div(product, factors[X]), ebb_gt(count, zeros[X]));
    slopes[SOURCE] = zero_where(ebb_div(APPLY(gather, attributes, product, index), factors[SOURCE]),
                                ebb_gt(APPLY(gather, attributes, count, index), zeros[SOURCE]));
}

/* The elements that equal the result share its gradient. */
static void find_extreme_slopes(const ebb_value *attributes, const ebb_tensor *inputs,
                                ebb_tensor *slopes)
{
    ebb_tensor x = inputs[X], index = inputs[INDEX];
    ebb_tensor result = ebb_borrow(
        APPLY(scatter_combine, attributes, ebb_detach(x), index, ebb_detach(inputs[SOURCE])));
    ebb_tensor own = as_numbers(ebb_eq(x, result), x);
    ebb_tensor others =
        as_numbers(ebb_eq(inputs[SOURCE], APPLY(gather, attributes, result, index)), x);
    ebb_tensor count = ebb_borrow(APPLY(scatter_add, attributes, own, index, others));
    slopes[X] = ebb_div(own, count);
    slopes[SOURCE] = ebb_div(others, APPLY(gather, attributes, count, index));
}

static void combine_backward(ebb_backward_call *call)
{
    const ebb_tensor inputs[] = {lent_input(call, X), lent_input(call, INDEX),
                                 lent_input(call, SOURCE)};
    ebb_tensor gradient = lent_gradient(call, 0), slopes[3];
    (call->attributes[REDUCE].integer == EBB_COMBINE_PROD
         ? find_product_slopes
         : find_extreme_slopes)(call->attributes, inputs, slopes);
    ebb_give_gradient(call, X, ebb_mul(slopes[X], gradient));
    ebb_give_gradient(
        call, SOURCE,
        ebb_mul(slopes[SOURCE], APPLY(gather, call->attributes, gradient, inputs[INDEX])));
}

KERNEL_DESCRIPTOR(scatter_combine, EBB_OP_HELPER | EBB_OP_ANY_DTYPE,
                  "scatter_add, with a product or an extreme in place of the sum.",
                  SLOT(x, EBB_ANY_STRIDES), SLOT(index, INDEX_SLOT), SLOT(source, EBB_ANY_STRIDES),
                  DIM(dim, 0), CHOICE(reduce, ebb_combiner, combiners),
                  FUNCTIONS(.infer = combine_infer, .forward = combine_forward,
                            .backward = combine_backward));

/* The value that changes nothing when it is combined with another. */
static ebb_tensor identity_for(ebb_tensor x, ebb_combiner reduce)
{
    const ebb_dtype_traits *traits = ebb_traits_of(ebb_dtype_of(x));
    if (reduce != EBB_COMBINE_AMAX && reduce != EBB_COMBINE_AMIN)
        return ebb_integer_for(x, reduce == EBB_COMBINE_PROD);
    if (traits->exponent_bits)
        return ebb_real_for(x, reduce == EBB_COMBINE_AMAX ? -INFINITY : INFINITY);
    const int64_t highest = INT64_MAX >> (63 - traits->digits);
    return ebb_integer_for(x, reduce == EBB_COMBINE_AMIN        ? highest
                              : traits->kind == EBB_KIND_SIGNED ? -highest - 1
                                                                : 0);
}

COMPOSITE_OP_AND_IN_PLACE(scatter_reduce, KEEPS_SIZES | COPIES_BACK,
                          "As scatter, but combines all of the elements for one position, with the "
                          "one that is there if include_self.",
                          TENSOR(x), DIM_BEFORE(dim, INDEX), INDICES(index), TENSOR(source),
                          CHOICE(reduce, ebb_combiner, combiners), FLAG(include_self, true))
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    index = ebb_borrow(index);
    if (!include_self)
        x = ebb_scatter(x, axis, index, identity_for(x, reduce));
    if (reduce >= EBB_COMBINE_AMAX) {
        CHECK(ebbi_expect_rank(call, SOURCE, rank_in(call, INDEX), rank_in(call, INDEX)));
        for (int other = 0; other < rank_in(call, INDEX); other++)
            source = ebb_narrow(source, other, 0, call->inputs[INDEX]->shape.sizes[other]);
        return APPLY(scatter_combine, EBB_VALUES({.integer = axis}, {.integer = reduce}), x, index,
                     source);
    }
    ebb_tensor sums = ebb_scatter_add(x, axis, index, source);
    if (reduce == EBB_COMBINE_SUM)
        return sums;
    ebb_tensor counts = ebb_full(call->context, call->inputs[X]->shape, include_self, EBB_INT32);
    counts = ebb_scatter_add(counts, axis, index, ebb_integer_for(counts, 1));
    counts = ebb_maximum(counts, ebb_integer_for(counts, 1));
    return in_dtype(
        (is_floating(call->inputs[X]->dtype) ? ebb_div : ebb_floor_divide)(sums, counts),
        call->inputs[X]->dtype);
}

/* The terms in each bag, and first those in none. */
static ebb_tensor count_terms(const ebb_call *call, ebb_tensor offsets, ebb_tensor bag,
                              int64_t bags, bool has_padding)
{
    if (has_padding) {
        ebb_tensor counts = ebb_zeros(call->context, EBB_SHAPE(bags + 1), EBB_INT32);
        return ebb_scatter_add(counts, 0, bag, ebb_integer_for(counts, 1));
    }
    const int64_t terms = maximum(size_in(call, X, 0), 0);
    ebb_consume(bag);
    offsets = ebb_cast(offsets, EBB_INT64);
    offsets = ebb_borrow(
        ebb_clamp(offsets, ebb_integer_for(offsets, 0), ebb_integer_for(offsets, terms)));
    return ebb_sub(ebb_pad(offsets, EBB_INTEGERS(0, 1), EBB_PAD_CONSTANT, (double)terms),
                   ebb_pad(offsets, EBB_INTEGERS(1, 0), EBB_PAD_CONSTANT, 0));
}

COMPOSITE_OP(embedding_bag, 0,
             "Combines the rows of `weight` that the vector x names, in bags that begin at "
             "`offsets`. Each row may first be scaled. An empty bag gives zeros, and row "
             "padding_idx, unless that is negative, does not count.",
             INDICES(x), TENSOR(weight), INDICES(offsets), OPTIONAL(per_sample_weights),
             CHOICE(mode, ebb_combiner, combiners), INTEGER_OR(padding_idx, -1))
{
    enum { WEIGHT = 1, OFFSETS, SCALES };
    CHECK(ebbi_expect_rank(call, X, 1, 1) || ebbi_expect_rank(call, WEIGHT, 2, 2) ||
          ebbi_expect_rank(call, OFFSETS, 1, 1) ||
          ebbi_check_index_dtype(call, OFFSETS, "offsets") ||
          ebbi_expect_shape(call, SCALES, &call->inputs[X]->shape));
    const int64_t bags = size_in(call, OFFSETS, 0);
    x = ebb_borrow(x);
    /* What does not count goes to a bag before the first. */
    ebb_tensor bag = ebbi_number_runs(call, ebb_borrow(offsets), size_in(call, X, 0));
    if (padding_idx >= 0)
        bag = zero_where(bag, ebb_eq(x, ebb_integer_for(x, padding_idx)));
    const ebb_shape shape = EBB_SHAPE(bags + 1, size_in(call, WEIGHT, 1));
    const ebb_dtype dtype = call->inputs[WEIGHT]->dtype;
    if ((mode == EBB_COMBINE_SUM || mode == EBB_COMBINE_MEAN) && !call->inputs[SCALES] &&
        is_floating(dtype)) {
        CHECK(ebbi_check_index_dtype(call, X, "x"));
        ebb_tensor sums = APPLY(add_rows, NULL, ebb_zeros(call->context, shape, dtype), weight, x,
                                ebb_borrow(bag));
        if (mode == EBB_COMBINE_MEAN) {
            ebb_tensor counts = count_terms(call, offsets, bag, bags, padding_idx >= 0);
            sums = ebb_div(sums, ebb_unsqueeze(ebb_maximum(counts, ebb_integer_for(counts, 1)), 1));
        }
        return ebb_slice(sums, 0, 1, EBB_END, 1);
    }
    ebb_tensor rows = ebb_embedding(x, weight);
    if (call->inputs[SCALES])
        rows = ebb_mul(rows, ebb_unsqueeze(per_sample_weights, 1));
    ebb_tensor totals = ebb_zeros(call->context, shape, ebb_dtype_of(rows));
    bag = ebb_expand_as(ebb_unsqueeze(bag, 1), ebb_borrow(rows));
    return ebb_slice(ebb_scatter_reduce(totals, 0, bag, rows, mode, false), 0, 1, EBB_END, 1);
}
