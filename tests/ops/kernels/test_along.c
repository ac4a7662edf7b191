/* The kernels that work along a dimension, against plain loops, in seeded random layouts. */
#include "ops/kernels/layouts.h"

static void check_softmax(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    const double tolerance = dtype == EBB_FLOAT32 ? 3e-5 : 1e-11;
    ebb_tensor x = leaf(draw_reals(shape, dtype)), upstream = draw_reals(shape, dtype);
    ebb_tensor powers = HOLD(ebb_exp(wide(x)));
    ebb_tensor shares = HOLD(ebb_div(powers, ebb_sum_over(powers, EBB_INTEGERS(dim), true)));
    for (int logarithm = 0; logarithm < 2; logarithm++) {
        ebb_tensor actual = HOLD((logarithm ? ebb_log_softmax : ebb_softmax)(x, dim));
        ebb_tensor expected = HOLD(logarithm ? ebb_log(shares) : shares);
        assert_close(wide(actual), expected, tolerance);
        if (shape.sizes[dim] >
            1) /* else the gradient is 0, and the reference's only its rounding */
            assert_close(gradient_of(actual, x, upstream), gradient_of(expected, x, wide(upstream)),
                         tolerance);
    }
    ebb_tensor narrow = draw_reals(shape, EBB_FLOAT16);
    assert_close(wide(ebb_softmax(narrow, dim)), ebb_softmax(wide(narrow), dim), 1e-3);
}

static void check_cross_entropy(ebb_shape shape, int dim)
{
    const ebb_shape rest = EBB_SHAPE(shape.sizes[0], shape.sizes[2]);
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    ebb_tensor x = leaf(draw_reals(shape, dtype)), upstream = HOLD(ebb_randn(context, rest, dtype));
    ebb_tensor target = HOLD(ebb_argmax(ebb_randn(context, shape, dtype), 1, false));
    ebb_tensor actual = HOLD(ebb_cross_entropy_with(
        x, dim == 0 && shape.sizes[1] < 256 ? ebb_cast(target, EBB_UINT8) : target,
        (ebb_cross_entropy_options){.ignore_index = EBB_GIVEN(1),
                                    .reduction = EBB_REDUCTION_NONE}));
    ebb_tensor chosen = ebb_select(ebb_gather(wide(x), 1, ebb_unsqueeze(target, 1)), 1, 0);
    ebb_tensor expected =
        HOLD(ebb_masked_fill(ebb_sub(ebb_logsumexp(wide(x), EBB_INTEGERS(1), false), chosen),
                             ebb_eq_scalar(target, 1), 0));
    assert_close(wide(actual), expected, 1e-5);
    assert_close(gradient_of(actual, x, upstream), gradient_of(expected, x, wide(upstream)), 1e-5);
}

/* Global average pooling is a mean, and so is its gradient. */
static void check_global_pooling(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = (ebb_dtype[]){EBB_FLOAT32, EBB_FLOAT64, EBB_BFLOAT16}[dim];
    const double tolerance = dtype == EBB_BFLOAT16 ? 1.0 / 128 : 1e-5;
    ebb_tensor x = leaf(draw_reals(shape, dtype));
    ebb_tensor upstream = draw_reals(EBB_SHAPE(shape.sizes[0], 1, 1), dtype);
    ebb_tensor actual = HOLD(ebb_adaptive_avg_pool2d(x, 1, 1));
    ebb_tensor expected = HOLD(ebb_mean_over(wide(x), EBB_INTEGERS(1, 2), true));
    assert_close(wide(actual), expected, tolerance);
    assert_close(gradient_of(actual, x, upstream), gradient_of(expected, x, wide(upstream)),
                 tolerance);
}

static void check_extremes(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_whole(shape, any_dtype(), below(2));
    const int64_t length = shape.sizes[dim], rows = ebb_element_count(x) / length;
    for (int sign = -1; sign <= 1; sign += 2) {
        double *values = read_doubles(x);
        double *places = read_doubles((sign > 0 ? ebb_argmax : ebb_argmin)(x, dim, true));
        double *extremes =
            read_doubles((sign > 0 ? ebb_amax : ebb_amin)(x, EBB_INTEGERS(dim), true));
        for (int64_t row = 0; row < rows; row++) {
            int64_t leader = 0;
            double best = values[place(shape, dim, length, row, 0)];
            for (int64_t at = 1; at < length && !isnan(best); at++) {
                const double value = values[place(shape, dim, length, row, at)];
                if (!(sign * value <= sign * best)) {
                    best = value;
                    leader = at;
                }
            }
            assert_int_equal(places[row], leader);
            assert_true(is_close(extremes[row], best, 0, 0));
        }
        free(values);
        free(places);
        free(extremes);
    }
}

static void check_sums(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = any_dtype();
    ebb_tensor x = draw_whole(shape, dtype, false);
    const int64_t length = shape.sizes[dim], rows = ebb_element_count(x) / length;
    const double tolerance = dtype == EBB_BFLOAT16 ? 1.0 / 256 : 0;
    double *values = read_doubles(x), *running = read_doubles(ebb_cumsum(x, dim));
    double *sums = read_doubles(ebb_sum_over(x, EBB_INTEGERS(dim), true)), all = 0;
    for (int64_t row = 0; row < rows; row++) {
        double total = 0;
        for (int64_t at = 0; at < length; at++) {
            total += values[place(shape, dim, length, row, at)];
            assert_true(is_close(running[place(shape, dim, length, row, at)], total, tolerance, 0));
        }
        assert_true(is_close(sums[row], total, tolerance, 0));
        all += total;
    }
    assert_true(is_close(take_item(ebb_sum(x)), all, tolerance, 0));
    assert_close(wide(ebb_sum_over(x, EBB_INTEGERS(0, 2), true)),
                 ebb_sum_over(ebb_sum_over(wide(x), EBB_INTEGERS(0), true), EBB_INTEGERS(2), true),
                 tolerance);
    free(values);
    free(running);
    free(sums);
}

/* Whole numbers times a power of two, so that sums are exact in double and overflow in float32. */
static void check_huge_sums(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_whole(shape, below(2) ? EBB_FLOAT32 : EBB_BFLOAT16, false);
    x = in_any_layout(ebb_mul_scalar(ebb_clamp_scalar(x, -3, 3), 0x1p126));
    assert_close(wide(ebb_mean_over(x, EBB_INTEGERS(dim), false)),
                 ebb_mean_over(wide(x), EBB_INTEGERS(dim), false),
                 ebb_dtype_of(x) == EBB_FLOAT32 ? 1e-7 : 1.0 / 256);
}

static void check_nansum(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_whole(shape, any_dtype(), true);
    const ebb_integers dims = below(4) ? EBB_INTEGERS(dim) : EBB_INTEGERS(0, 2);
    assert_identical(ebb_nansum(x, dims, dim),
                     ebb_sum_over(ebb_masked_fill(x, ebb_ne(x, x), 0), dims, dim));
}

/* The blocks that are added in float32 must not move with the threads' parts. */
static void sums_keep_their_bits_on_any_threads(void **state)
{
    static const int64_t widths[] = {1, 3, 31, 40, 700, 1025, 50001};
    FOR_EACH_LEVEL {
        for (int draw = 0; draw < 2 * (int)LENGTH(widths); draw++) {
            const ebb_scope scope = ebb_scope_begin(context);
            const ebb_shape shape = EBB_SHAPE(150011 / widths[draw / 2], widths[draw / 2]);
            ebb_tensor x = HOLD(ebb_cast(ebb_randn(context, shape, EBB_FLOAT32),
                                         draw % 2 ? EBB_FLOAT16 : EBB_FLOAT32));
            ebb_tensor tenths = HOLD(ebb_full_like(x, 0.1));
            for (int dim = 0; dim < 2; dim++) {
                ebb_set_threads(context, 1);
                ebb_tensor alone = HOLD(ebb_sum_over(x, EBB_INTEGERS(dim), false));
                ebb_set_threads(context, 3);
                assert_identical(ebb_sum_over(x, EBB_INTEGERS(dim), false), alone);
                assert_close(wide(ebb_mean_over(ebb_abs(x), EBB_INTEGERS(dim), false)),
                             ebb_mean_over(ebb_abs(wide(x)), EBB_INTEGERS(dim), false),
                             draw % 2 ? 1e-3 : 0x1p-22);
                assert_identical(ebb_mean_over(tenths, EBB_INTEGERS(dim), false),
                                 ebb_select(tenths, dim, 0));
            }
            ebb_scope_end(scope);
        }
    }
}

static void check_products(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    ebb_tensor x = in_any_layout(ebb_exp(ebb_mul_scalar(ebb_randn(context, shape, dtype), 0.05)));
    ebb_tensor running = HOLD(ebb_exp(ebb_cumsum(ebb_log(wide(x)), dim)));
    assert_close(wide(ebb_cumprod(x, dim)), running, 1e-6);
    assert_close(wide(ebb_prod(x, EBB_INTEGERS(dim), false)), ebb_select(running, dim, -1), 1e-6);
}

static void check_spreads(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = (ebb_dtype[]){EBB_FLOAT32, EBB_FLOAT64, EBB_FLOAT16}[below(3)];
    const double tolerance = dtype == EBB_FLOAT16 ? 1e-3 : 1e-6;
    const ebb_integers dims = below(4) ? EBB_INTEGERS(dim) : EBB_INTEGERS(0, 2);
    ebb_tensor x = draw_reals(shape, dtype), exact = wide(x);
    ebb_tensor offsets = HOLD(ebb_sub(exact, ebb_mean_over(exact, dims, true)));
    assert_close(wide(ebb_std_over(x, dims, 0, false)),
                 ebb_sqrt(ebb_mean_over(ebb_mul(offsets, offsets), dims, false)), tolerance);
    assert_close(wide(ebb_vector_norm(x, 2, dims, false)),
                 ebb_sqrt(ebb_sum_over(ebb_mul(exact, exact), dims, false)), tolerance);
}

/* NaN is the greatest. */
static bool is_below(double a, double b)
{
    return !isnan(a) && (isnan(b) || a < b);
}

static void check_sorting(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_whole(shape, any_dtype(), below(2));
    if (below(3) == 0) /* keys that differ only in their last bits, beside some that are far off */
        x = HOLD(ebb_add(ebb_mul_scalar(draw_reals(shape, EBB_FLOAT64), 1e-12), wide(x)));
    const int64_t length = shape.sizes[dim], rows = ebb_element_count(x) / length;
    const int64_t k = 1 + below(below(2) ? length : 1 + length / 16);
    const bool descending = below(2);
    ebb_tensor order = HOLD(ebb_argsort(x, dim, descending)), indices;
    double *values = read_doubles(x), *places = read_doubles(order);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t at = 1; at < length; at++) {
            const int64_t first = (int64_t)places[place(shape, dim, length, row, at - 1)];
            const int64_t second = (int64_t)places[place(shape, dim, length, row, at)];
            const double a = values[place(shape, dim, length, row, descending ? second : first)];
            const double b = values[place(shape, dim, length, row, descending ? first : second)];
            assert_true(is_below(a, b) || (!is_below(b, a) && first < second));
        }
    }
    free(values);
    free(places);
    ebb_consume(ebb_topk(x, k, dim, descending, &indices));
    assert_identical(indices, ebb_narrow(order, dim, 0, k));
    ebb_consume(ebb_kthvalue(x, k, dim, true, &indices));
    assert_identical(indices, ebb_narrow(ebb_argsort(x, dim, false), dim, k - 1, 1));
}

static void check_searching(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = any_dtype();
    const int64_t rows = shape.sizes[0];
    ebb_tensor sorted = HOLD(ebb_sort(
        draw_whole((ebb_shape){3, {rows, 1, shape.sizes[1]}}, dtype, false), 2, false, NULL));
    ebb_tensor values = draw_whole((ebb_shape){3, {rows, 1, shape.sizes[2]}}, dtype, false);
    ebb_tensor before = HOLD((dim ? ebb_lt : ebb_le)(ebb_transpose(sorted, 1, 2), values));
    assert_identical(ebb_searchsorted(sorted, values, !dim),
                     ebb_sum_over(before, EBB_INTEGERS(1), true));

    double *flags = read_doubles(before), *listed = read_doubles(ebb_nonzero(before));
    const double *entry = listed;
    for (int64_t position = 0; position < ebb_element_count(before); position++) {
        if (flags[position] == 0)
            continue;
        assert_int_equal((entry[0] * (double)shape.sizes[1] + entry[1]) * (double)shape.sizes[2] +
                             entry[2],
                         position);
        entry += 3;
    }
    free(flags);
    free(listed);
}

static void check_indexing(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = (ebb_dtype[]){EBB_FLOAT32, EBB_FLOAT64, EBB_INT32}[below(3)];
    const int64_t length = shape.sizes[dim];
    ebb_shape own = shape;
    for (int other = 0; other < 3; other++)
        own.sizes[other] = other == dim || below(2) ? shape.sizes[other] : 1;
    ebb_tensor index = ebb_mul_scalar(ebb_rand(context, own, EBB_FLOAT64), (double)length);
    index =
        HOLD(ebb_expand(in_any_layout(ebb_cast(index, below(2) ? EBB_INT64 : EBB_INT32)), shape));
    ebb_tensor x = draw_whole(shape, dtype, false), source = draw_whole(shape, dtype, false);
    double *indices = read_doubles(index), *terms = read_doubles(source);
    enum { GATHER, SCATTER, ADD, AMAX, MOVEMENTS };
    for (int movement = 0; movement < MOVEMENTS; movement++) {
        double *expected = read_doubles(x);
        double *actual = read_doubles(
            movement == GATHER ? ebb_gather(source, dim, index)
            : movement == SCATTER
                ? ebb_scatter(x, dim, index, source)
                : ebb_scatter_reduce(x, dim, index, source,
                                     movement == ADD ? EBB_COMBINE_SUM : EBB_COMBINE_AMAX, true));
        for (int64_t row = 0; row < ebb_element_count(x) / length; row++) {
            for (int64_t at = 0; at < length; at++) {
                const int64_t from = place(shape, dim, length, row, at);
                const int64_t to = place(shape, dim, length, row, (int64_t)indices[from]);
                if (movement == GATHER)
                    expected[from] = terms[to];
                else
                    expected[to] = movement == SCATTER ? terms[from]
                                   : movement == ADD   ? expected[to] + terms[from]
                                                       : fmax(expected[to], terms[from]);
            }
        }
        for (int64_t position = 0, count = ebb_element_count(x); position < count; position++)
            assert_true(actual[position] == expected[position]);
        free(expected);
        free(actual);
    }
    free(indices);
    free(terms);
    x = draw_whole(shape, EBB_BFLOAT16, false);
    source = draw_whole(shape, EBB_BFLOAT16, false);
    ebb_tensor other = HOLD(ebb_remainder(index, ebb_integer_for(index, shape.sizes[1])));
    ebb_tensor first = HOLD(ebb_remainder(index, ebb_integer_for(index, shape.sizes[0])));
    ebb_tensor plane = HOLD(ebb_select(x, 2, 0));
    assert_identical(
        ebb_index_put(plane, EBB_TENSORS(first, other), source, true),
        ebb_cast(ebb_index_put(wide(plane), EBB_TENSORS(first, other), wide(source), true),
                 EBB_BFLOAT16));
    index = HOLD(ebb_narrow(index, dim, 0, 1 + below(length)));
    assert_identical(ebb_scatter_add(x, dim, index, source),
                     ebb_cast(ebb_scatter_add(wide(x), dim, index, wide(source)), EBB_BFLOAT16));
}

static void a_number_is_sought_among_narrow_elements(void **state)
{
    ebb_tensor sorted = HOLD(ebb_cast(VECTOR(1, 2, 3), EBB_BFLOAT16));
    assert_values(ebb_searchsorted(sorted, FLOATS(EBB_SCALAR_SHAPE, 2.5), false), 2);
}

IN_ANY_LAYOUT(softmax)
IN_ANY_LAYOUT(cross_entropy)
IN_ANY_LAYOUT(global_pooling)
IN_ANY_LAYOUT(extremes)
IN_ANY_LAYOUT(sums)
IN_ANY_LAYOUT(huge_sums)
IN_ANY_LAYOUT(nansum)
IN_ANY_LAYOUT(products)
IN_ANY_LAYOUT(spreads)
IN_ANY_LAYOUT(sorting)
IN_ANY_LAYOUT(searching)
IN_ANY_LAYOUT(indexing)

TEST_MAIN(TEST(softmax_in_any_layout), TEST(cross_entropy_in_any_layout),
          TEST(global_pooling_in_any_layout), TEST(extremes_in_any_layout),
          TEST(sums_in_any_layout), TEST(huge_sums_in_any_layout), TEST(nansum_in_any_layout),
          TEST(sums_keep_their_bits_on_any_threads), TEST(products_in_any_layout),
          TEST(spreads_in_any_layout), TEST(sorting_in_any_layout), TEST(searching_in_any_layout),
          TEST(indexing_in_any_layout), TEST(a_number_is_sought_among_narrow_elements))
