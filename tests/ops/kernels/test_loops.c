/* The strided loops and the vectorised special functions, against scalar references. */
#include <float.h>

#include "support/testing.h"

static uint64_t seed = 1;

static int64_t draw_below(int64_t limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(seed >> 33) % limit;
}

static ebb_shape draw_shape(void)
{
    static const int64_t sizes[] = {1, 2, 2, 3, 4, 5, 8, 17, 33, 64, 70, 131, 300, 1100};
    ebb_shape shape = {1 + (int)draw_below(4)};
    for (int64_t dim = 0, count = 1; dim < shape.rank; count *= shape.sizes[dim++])
        do
            shape.sizes[dim] = sizes[draw_below(LENGTH(sizes))];
        while (count * shape.sizes[dim] > 80000);
    return shape;
}

/* Small whole numbers in a random order of dimensions, with random gaps, perhaps broadcast. */
static ebb_tensor draw_operand(ebb_shape shape, ebb_dtype dtype, bool may_broadcast)
{
    int order[EBB_MAX_RANK] = {0};
    const bool permutes = draw_below(2);
    for (int dim = 0; dim < shape.rank; dim++) {
        const int other = permutes ? (int)draw_below(dim + 1) : dim;
        order[dim] = order[other];
        order[other] = dim;
    }
    int64_t strides[EBB_MAX_RANK] = {0}, span = 1;
    for (int place = shape.rank - 1; place >= 0; place--) {
        if (may_broadcast && draw_below(4) == 0)
            continue;
        strides[order[place]] = draw_below(6) ? span : span + 1;
        span = strides[order[place]] * shape.sizes[order[place]];
    }
    ebb_tensor numbers =
        ebb_floor(ebb_mul_scalar(ebb_rand(context, EBB_SHAPE(span), EBB_FLOAT32), 60));
    return HOLD(ebb_as_strided(ebb_cast(numbers, dtype), (ebb_integers){shape.sizes, shape.rank},
                               (ebb_integers){strides, shape.rank}, 0));
}

static double number_at(const ebb_array *array, int64_t position)
{
    int64_t offset = 0;
    for (int dim = array->shape.rank - 1; dim >= 0; position /= array->shape.sizes[dim--])
        offset += position % array->shape.sizes[dim] * array->strides[dim];
    switch (array->dtype) {
    case EBB_FLOAT32:
        return ((const float *)array->data)[offset];
    case EBB_FLOAT64:
        return ((const double *)array->data)[offset];
    case EBB_INT64:
        return (double)((const int64_t *)array->data)[offset];
    case EBB_UINT8:
        return ((const uint8_t *)array->data)[offset];
    default: {
        /* The numbers are whole, and none is negative. */
        const int bits = ((const uint16_t *)array->data)[offset];
        const int digits = array->dtype == EBB_FLOAT16 ? 10 : 7, bias = (1 << (14 - digits)) - 1;
        return bits ? ldexp(bits % (1 << digits) + (1 << digits), (bits >> digits) - bias - digits)
                    : 0;
    }
    }
}

/* Checks result = x + y, or x alone, at a sample of positions that includes both ends. */
static void check_sum(ebb_tensor result, ebb_tensor x, ebb_tensor y, bool reversed)
{
    const int64_t count = ebb_element_count(x);
    const ebb_array *sums = ebb_pin(HOLD(result), EBB_READ), *xs = ebb_pin(x, EBB_READ);
    const ebb_array *ys = ebb_is_none(y) ? NULL : ebb_pin(y, EBB_READ);
    assert_no_error();
    for (int64_t at = 0; at < count; at += at < 600 || at > count - 600 ? 1 : 13)
        if (number_at(sums, reversed ? count - 1 - at : at) !=
            number_at(xs, at) + (ys ? number_at(ys, at) : 0))
            fail_msg("element %d is wrong", (int)at);
    ebb_unpin(sums);
    ebb_unpin(xs);
    if (ys)
        ebb_unpin(ys);
}

static void every_layout_gives_the_same_elements(void **state)
{
    const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_FLOAT64,  EBB_INT64,
                                EBB_UINT8,   EBB_BFLOAT16, EBB_FLOAT16};
    const int64_t all_dims[] = {0, 1, 2, 3};
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 150; trial++) {
            ebb_scope scope = ebb_scope_begin(context);
            ebb_set_threads(context, trial % 4 ? 1 : 3);
            const ebb_shape shape = draw_shape();
            const ebb_dtype dtype = dtypes[trial % LENGTH(dtypes)];
            ebb_tensor x = draw_operand(shape, dtype, true), y = draw_operand(shape, dtype, true);
            ebb_tensor target = draw_operand(shape, dtype, false);
            check_sum(ebb_add(x, y), x, y, false);
            check_sum(ebb_contiguous(x), x, EBB_NONE, false);
            check_sum(ebb_flip(y, (ebb_integers){all_dims, shape.rank}), y, EBB_NONE, true);
            check_sum(ebb_cast(x, dtypes[draw_below(LENGTH(dtypes))]), x, EBB_NONE, false);
            check_sum(ebb_where(ebb_gt(x, y), ebb_add(x, y), ebb_add(y, x)), x, y, false);
            check_sum(ebb_abs(ebb_neg(ebb_neg(x))), x, EBB_NONE, false);
            if (dtype != EBB_UINT8)
                check_sum(ebb_abs(ebb_neg(y)), y, EBB_NONE, false);
            check_sum(ebb_sub(x, ebb_neg(y)), x, y, false);
            check_sum(ebb_copy_(target, x), x, EBB_NONE, false);
            check_sum(ebb_add_(target, y), x, y, false);
            ebb_scope_end(scope);
        }
    }
}

/* Numbers of either sign and of many magnitudes, and then the special ones. */
static ebb_tensor wide_numbers(ebb_dtype dtype)
{
    ebb_tensor sizes = ebb_exp(ebb_mul_scalar(ebb_randn(context, EBB_SHAPE(4000), dtype), 6));
    ebb_tensor numbers = ebb_mul(ebb_randn(context, EBB_SHAPE(4000), dtype), sizes);
    ebb_tensor special =
        tensor_of(dtype, EBB_SHAPE(9), NUMBERS(0, -0.0, 1, 2, -1, 1e-40, INFINITY, -INFINITY, NAN));
    return HOLD(ebb_cat(EBB_TENSORS(numbers, special), 0));
}

/* Within so many units in the last place of the expected number, or of `floor`. */
static void check_units(ebb_tensor actual, ebb_tensor expected, double units, double floor)
{
    const int64_t count = ebb_element_count(expected);
    const double unit = units * (ebb_dtype_of(expected) == EBB_FLOAT32 ? FLT_EPSILON : DBL_EPSILON);
    double *ours = read_doubles(actual), *exact = read_doubles(expected);
    for (int64_t at = 0; at < count; at++)
        if (isnan(exact[at]) ? !isnan(ours[at])
            : ours[at] == exact[at]
                ? !signbit(ours[at]) != !signbit(exact[at])
                : !(fabs(ours[at] - exact[at]) <= unit * fmax(fabs(exact[at]), floor)))
            fail_msg("element %d is %.17g, and not %.17g", (int)at, ours[at], exact[at]);
    free(ours);
    free(exact);
}

/* The portable level, which comes first, calls the scalar functions. */
static void special_functions_agree_with_the_scalar_ones(void **state)
{
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        ebb_tensor x = wide_numbers(dtype), y = HOLD(ebb_unsqueeze(ebb_narrow(x, 0, 3990, 19), 1));
        ebb_tensor multiples = HOLD(ebb_mul(ebb_round(x), y)), fractions = HOLD(ebb_tanh(x));
        ebb_tensor expected[12] = {0};
        FOR_EACH_LEVEL {
            const struct {
                ebb_tensor result;
                double units, floor;
            } rows[LENGTH(expected)] = {
                {ebb_fmod(x, y)},
                {ebb_fmod(multiples, y)},
                {ebb_remainder(x, y)},
                {ebb_floor_divide(x, y)},
                {ebb_floor_divide(multiples, y)},
                {ebb_erfinv(fractions), 4, FLT_MIN},
                {ebb_lgamma(x), 1},
                {ebb_polygamma(x, 0), 8, dtype == EBB_FLOAT64 ? 3 : 0}, /* log(20) cancels */
                {ebb_polygamma(x, 1), 8},
                {ebb_polygamma(x, 2), 12},
                {ebb_polygamma(x, 4), 16},
                {ebb_polygamma(x, 5)},
            };
            for (int row = 0; row < LENGTH(rows); row++) {
                if (level == EBB_CPU_PORTABLE)
                    expected[row] = HOLD(rows[row].result);
                else
                    check_units(rows[row].result, expected[row], rows[row].units, rows[row].floor);
            }
        }
    }
}

static void a_sequence_is_the_same_in_every_dtype(void **state)
{
    FOR_EACH_LEVEL {
        ebb_tensor steps = HOLD(ebb_sub_scalar(ebb_cumsum(ONES(5001), 0), 1));
        for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_INT32; dtype++) {
            assert_identical(ebb_arange(context, 0, 5001, 1, dtype), ebb_cast(steps, dtype));
            assert_identical(ebb_linspace(context, 0, 5000, 5001, dtype), ebb_cast(steps, dtype));
        }
    }
}

/* gather takes its indices one by one. */
static void progressions_select_what_gather_does(void **state)
{
    for (int trial = 0; trial < 40; trial++) {
        ebb_scope scope = ebb_scope_begin(context);
        const int dim = trial % 3;
        ebb_tensor x =
            draw_operand(EBB_SHAPE(41, 41, 41), trial % 2 ? EBB_FLOAT32 : EBB_FLOAT16, true);
        int64_t places[60], count = 0;
        while (count < 25)
            for (int64_t step = draw_below(5) - 2, at = draw_below(41), left = 1 + draw_below(30);
                 left > 0 && at >= 0 && at < 41; left--, at += step)
                places[count++] = at;
        ebb_shape along = EBB_SHAPE(1, 1, 1), shape = ebb_shape_of(x);
        along.sizes[dim] = shape.sizes[dim] = count;
        ebb_tensor indices = HOLD(ebb_from_data(context, places, EBB_SHAPE(count), EBB_INT64));
        assert_identical(ebb_index_select(x, dim, indices),
                         ebb_gather(x, dim, ebb_expand(ebb_reshape(indices, along), shape)));
        ebb_scope_end(scope);
    }
}

static const ebb_dtype floating[] = {EBB_FLOAT32, EBB_FLOAT64, EBB_BFLOAT16, EBB_FLOAT16};

static ebb_tensor count_to(int64_t count)
{
    return ebb_arange(context, 0, (double)count, 1, EBB_INT64);
}

static ebb_tensor draw_indices(int64_t count, int64_t limit)
{
    ebb_tensor shares = ebb_rand(context, EBB_SHAPE(count), EBB_FLOAT64);
    return HOLD(ebb_cast(ebb_mul_scalar(shares, (double)limit), EBB_INT64));
}

static void for_each_trial(void (*check)(ebb_dtype dtype))
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 24; trial++) {
            ebb_scope scope = ebb_scope_begin(context);
            ebb_set_threads(context, trial % 3 ? 1 : 3);
            check(floating[trial % LENGTH(floating)]);
            ebb_scope_end(scope);
        }
    }
}

static void check_fill(ebb_dtype dtype)
{
    const int64_t count = draw_below(5000), start = draw_below(9), value = draw_below(3);
    ebb_tensor x = HOLD(ebb_full(context, EBB_SHAPE(count + 20), 7, dtype));
    ebb_fill_(ebb_narrow(x, 0, start, count), (double)value);
    double *elements = read_doubles(x);
    for (int64_t at = 0; at < count + 20; at++)
        assert_true(elements[at] == (double)(at >= start && at < start + count ? value : 7));
    free(elements);
}

static void check_triangles(ebb_dtype dtype)
{
    const int64_t rows = 1 + draw_below(300), columns = 1 + draw_below(draw_below(2) ? 5 : 150);
    const int64_t diagonal = draw_below(rows + columns + 4) - rows - 2;
    const ebb_shape shape = EBB_SHAPE(3, rows, columns);
    ebb_tensor x = draw_operand(shape, dtype, false), zero = HOLD(ebb_zeros_like(x));
    ebb_tensor offsets = HOLD(ebb_sub(count_to(columns), ebb_unsqueeze(count_to(rows), 1)));
    ebb_tensor lower = ebb_where(ebb_gt_scalar(offsets, (double)diagonal), zero, x);
    ebb_tensor upper = ebb_where(ebb_lt_scalar(offsets, (double)diagonal), zero, x);
    assert_identical(ebb_tril(x, diagonal), lower);
    assert_identical(ebb_triu_(x, diagonal), upper);
}

static void check_slice_gradient(ebb_dtype dtype)
{
    const ebb_shape shape = draw_shape();
    const int dim = (int)draw_below(shape.rank);
    const int64_t size = shape.sizes[dim], start = draw_below(size), step = 1 + draw_below(4) / 3;
    const int64_t end = start + draw_below(size + 1);
    ebb_tensor x = leaf(ebb_zeros(context, shape, dtype)), expected = HOLD(ebb_zeros_like(x));
    ebb_tensor part = HOLD(ebb_slice(x, dim, start, end, step));
    ebb_tensor given = draw_operand(ebb_shape_of(part), dtype, true);
    ebb_copy_into(ebb_slice(expected, dim, start, end, step), given);
    assert_identical(ebb_differentiate(part, x, (ebb_backward_options){given}), expected);
}

/* The sums of whole numbers are exact, and so are rounded once at most. */
static void check_bags(ebb_dtype dtype)
{
    enum { BAGS = 9, ROWS = 40 };
    const int64_t width = 1 + draw_below(draw_below(4) ? 100 : 700);
    int64_t offsets[BAGS] = {0}, sizes[BAGS], count = 0;
    for (int bag = 0; bag < BAGS; count += sizes[bag++]) {
        offsets[bag] = count;
        sizes[bag] = draw_below(11);
    }
    ebb_tensor weight = leaf(ebb_clone(draw_operand(EBB_SHAPE(ROWS, width), dtype, false)));
    ebb_tensor picks = draw_indices(count, ROWS);
    ebb_tensor starts = HOLD(ebb_from_data(context, offsets, EBB_SHAPE(BAGS), EBB_INT64));
    ebb_tensor bags = HOLD(ebb_repeat_each(
        count_to(BAGS), ebb_from_data(context, sizes, EBB_SHAPE(BAGS), EBB_INT64), 0));
    assert_identical(bags,
                     ebb_searchsorted(ebb_slice(starts, 0, 1, EBB_END, 1), count_to(count), true));
    ebb_tensor actual =
        HOLD(ebb_embedding_bag(picks, weight, starts, EBB_NONE, EBB_COMBINE_SUM, -1));
    ebb_tensor expected = HOLD(
        ebb_cast(ebb_index_add(ebb_zeros(context, EBB_SHAPE(BAGS, width), EBB_FLOAT64), 0, bags,
                               ebb_index_select(ebb_cast(weight, EBB_FLOAT64), 0, picks), 1),
                 dtype));
    assert_identical(actual, expected);
    /* No term names row ROWS, but with a padding index the terms are counted one by one. */
    assert_identical(ebb_embedding_bag(picks, weight, starts, EBB_NONE, EBB_COMBINE_MEAN, -1),
                     ebb_embedding_bag(picks, weight, starts, EBB_NONE, EBB_COMBINE_MEAN, ROWS));
    const ebb_backward_options options = {draw_operand(EBB_SHAPE(BAGS, width), dtype, true)};
    assert_identical(ebb_differentiate(actual, weight, options),
                     ebb_differentiate(expected, weight, options));
}

static void check_adding_by_two_indices(ebb_dtype dtype)
{
    const int64_t count = draw_below(300), rows = 1 + draw_below(20), columns = 1 + draw_below(20);
    const int64_t matrices = 1 + draw_below(12);
    ebb_tensor x = draw_operand(EBB_SHAPE(matrices, rows, columns), dtype, false);
    ebb_tensor terms = draw_operand(EBB_SHAPE(matrices, count), dtype, true);
    const ebb_tensors indices =
        EBB_TENSORS(EBB_NONE, draw_indices(count, rows), draw_indices(count, columns));
    ebb_tensor exact =
        ebb_index_put(ebb_cast(x, EBB_FLOAT64), indices, ebb_cast(terms, EBB_FLOAT64), true);
    assert_identical(ebb_index_put(x, indices, terms, true), ebb_cast(exact, dtype));
}

/* So many are taken in slabs. One flat index is not. */
static void many_pairs_of_indices_pick_what_flat_ones_do(void **state)
{
    ebb_set_threads(context, 1);
    ebb_tensor x = HOLD(RANDOM(2, 30, 40)), rows = draw_indices(70001, 30);
    ebb_tensor columns = HOLD(ebb_cast(draw_indices(70001, 40), EBB_INT32));
    for (int broadcasts = 0; broadcasts < 2; broadcasts++) {
        if (broadcasts) {
            rows = HOLD(ebb_unsqueeze(draw_indices(263, 30), 1));
            columns = draw_indices(263, 40);
        }
        ebb_tensor flat = ebb_add(ebb_mul(rows, INDICES(40)), columns);
        assert_identical(ebb_index(x, EBB_TENSORS(EBB_NONE, ebb_sub(rows, INDICES(30)), columns)),
                         ebb_index(ebb_flatten(x, 1, 2), EBB_TENSORS(EBB_NONE, flat)));
    }
    ebb_index(x,
              EBB_TENSORS(EBB_NONE, INDICES(0), ebb_floor_divide(count_to(80001), INDICES(2000))));
    assert_error(EBB_ERROR_INDEX, "at place 80000");
}

static void check_kronecker_product(ebb_dtype dtype)
{
    const ebb_shape outer = EBB_SHAPE(12 + draw_below(12), 1 + draw_below(4));
    const ebb_shape inner = EBB_SHAPE(12 + draw_below(12), 1 + draw_below(80));
    ebb_tensor x = draw_operand(outer, dtype, true), y = draw_operand(inner, dtype, true);
    ebb_tensor blocks =
        ebb_repeat_interleave(ebb_repeat_interleave(x, inner.sizes[0], 0), inner.sizes[1], 1);
    assert_identical(ebb_kron(x, y), ebb_mul(blocks, ebb_tile(y, (ebb_integers){outer.sizes, 2})));
}

static void block_moves_agree_with_elementwise_ones(void **state)
{
    for_each_trial(check_fill);
    for_each_trial(check_triangles);
    for_each_trial(check_slice_gradient);
    for_each_trial(check_bags);
    for_each_trial(check_adding_by_two_indices);
    for_each_trial(check_kronecker_product);
}

TEST_MAIN(TEST(many_pairs_of_indices_pick_what_flat_ones_do),
          TEST(block_moves_agree_with_elementwise_ones), TEST(progressions_select_what_gather_does),
          TEST(a_sequence_is_the_same_in_every_dtype), TEST(every_layout_gives_the_same_elements),
          TEST(special_functions_agree_with_the_scalar_ones))
