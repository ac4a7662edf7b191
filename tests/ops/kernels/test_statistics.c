/* The paths that large inputs take through order statistics, scans and blockwise composites,
 * against the same results from a sort or from plain ops. */
#include "ops/kernels/layouts.h"

/* A matrix, contiguous or transposed. Its elements are all apart, or tie more or less often. */
static ebb_tensor draw(int64_t rows, int64_t columns, ebb_dtype dtype)
{
    const bool is_transposed = below(2);
    ebb_tensor x = ebb_randn(
        context, is_transposed ? EBB_SHAPE(columns, rows) : EBB_SHAPE(rows, columns), EBB_FLOAT32);
    if (below(2) || !ebb_dtype_is_floating(dtype))
        x = ebb_cast(ebb_mul_scalar(x, below(2) ? 1 : 1e4), EBB_INT64);
    x = ebb_cast(x, dtype);
    return HOLD(is_transposed ? ebb_transpose(x, 0, 1) : x);
}

static ebb_tensor with_nans(ebb_tensor x, double share)
{
    if (!ebb_dtype_is_floating(ebb_dtype_of(x)))
        return x;
    return HOLD(ebb_masked_fill(
        x, ebb_lt_scalar(ebb_rand(context, ebb_layout_of(x).shape, EBB_FLOAT32), share), NAN));
}

static void repeat(int draws, void (*check)(void))
{
    FOR_EACH_LEVEL {
        for (int turn = 0; turn < draws; turn++) {
            const ebb_scope scope = ebb_scope_begin(context);
            ebb_set_threads(context, 1 + 2 * (turn % 2));
            check();
            assert_no_error();
            ebb_scope_end(scope);
        }
    }
}

static void check_selection(void)
{
    const int64_t length = 8190 + below(below(2) ? 6 : 20000);
    ebb_tensor x = with_nans(draw(2, length, any_dtype()), below(2) ? 0 : 0.4), indices;
    ebb_tensor order = HOLD(ebb_argsort(x, 1, false));
    const int64_t ranks[] = {256, 257, 1 + below(length), length / 2, length};
    for (int index = 0; index < (int)LENGTH(ranks); index++) {
        ebb_consume(ebb_kthvalue(x, ranks[index], 1, true, &indices));
        assert_identical(indices, ebb_narrow(order, 1, ranks[index] - 1, 1));
    }
}

/* Two quantiles at once are read from a sort. */
static void check_quantile(void)
{
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    ebb_tensor x = with_nans(draw(5, 30 + below(40), dtype), 0.005);
    ebb_tensor both =
        HOLD(ebb_full(context, EBB_SHAPE(2), (double)below(9) / 8 * (below(3) ? 1 : 0.9), dtype));
    for (ebb_quantile_method method = 0; method <= EBB_QUANTILE_NEAREST; method++)
        assert_identical(ebb_quantile(x, ebb_select(both, 0, 0), 1, false, method, false),
                         ebb_select(ebb_quantile(x, both, 1, false, method, false), 0, 0));
}

static void check_running_extremes(void)
{
    const int64_t length = 1 + below(below(2) ? 4 : 700), rows = 1 + below(70);
    const int dim = (int)below(2), sign = below(2) ? 1 : -1;
    ebb_tensor x = with_nans(
                   dim ? draw(rows, length, any_dtype()) : draw(length, rows, any_dtype()), 0.002),
               indices;
    ebb_tensor result = HOLD((sign > 0 ? ebb_cummax : ebb_cummin)(x, dim, &indices));
    indices = HOLD(indices);
    assert_identical(result, ebb_gather(x, dim, indices));
    double *values = read_doubles(ebb_transpose(x, dim, 1)),
           *places = read_doubles(ebb_transpose(indices, dim, 1));
    for (int64_t row = 0; row < rows; row++) {
        const double *own = values + row * length;
        for (int64_t at = 0, leader = 0; at < length; at++) {
            leader = isnan(own[at]) || sign * own[at] >= sign * own[leader] ? at : leader;
            assert_int_equal(places[row * length + at], leader);
        }
    }
    free(values);
    free(places);
}

static void check_short_rows(void)
{
    ebb_tensor x = draw(32760 + below(9000), 1 + below(8), EBB_FLOAT32);
    const ebb_integers last = EBB_INTEGERS(1);
    ebb_tensor counts = HOLD(ebb_count_nonzero(x, last)), exact = HOLD(ebb_cast(x, EBB_FLOAT64));
    assert_identical(ebb_any_over(x, last, false), ebb_gt_scalar(counts, 0));
    assert_identical(ebb_all_over(x, last, false), ebb_eq_scalar(counts, (double)ebb_size(x, 1)));
    ebb_tensor offsets = HOLD(ebb_sub(exact, ebb_mean_over(exact, last, true)));
    assert_close(ebb_var_over(x, last, 0, false),
                 ebb_cast(ebb_mean_over(ebb_mul(offsets, offsets), last, false), EBB_FLOAT32),
                 1e-6);
    ebb_tensor tests = HOLD(ebb_narrow(ebb_select(x, 1, 0), 0, 0, 3));
    assert_identical(ebb_isin(x, tests, false, false),
                     ebb_any_over(ebb_eq(ebb_unsqueeze(x, 2), tests), EBB_INTEGERS(2), false));
    ebb_tensor narrow = HOLD(ebb_cast(x, EBB_BFLOAT16));
    assert_identical(ebb_histc(narrow, 999, 0, 0),
                     ebb_cast(ebb_histc(ebb_cast(narrow, EBB_FLOAT32), 999, 0, 0), EBB_BFLOAT16));
}

/* An input whose gradient is recorded is taken whole. */
static void check_blocks(void)
{
    ebb_tensor x = draw(300 + below(50), 250, EBB_FLOAT32), indices, expected;
    ebb_tensor target = HOLD(ebb_argmax(draw(ebb_size(x, 0), 250, EBB_FLOAT32), 1, false));
    assert_identical(
        ebb_multi_margin_loss(x, target, EBB_NONE, 2, 1, EBB_REDUCTION_NONE),
        ebb_multi_margin_loss(leaf(ebb_clone(x)), target, EBB_NONE, 2, 1, EBB_REDUCTION_NONE));

    ebb_tensor volumes =
        HOLD(ebb_randn(context, EBB_SHAPE(2, 31 + below(9), 6, 15, 14), EBB_FLOAT32));
    const ebb_integers two = EBB_INTEGERS(2), one = EBB_INTEGERS(1);
    assert_identical(ebb_max_pool3d_with_indices(volumes, two, two, one, one, false, &indices),
                     ebb_max_pool3d_with_indices(leaf(ebb_clone(volumes)), two, two, one, one,
                                                 false, &expected));
    assert_identical(indices, expected);

    const int64_t width = below(2) ? 9 : 130;
    const double p = (double[]){1, 2, 3, INFINITY}[below(4)];
    ebb_tensor a = draw(40 + 3000 / width, width, EBB_FLOAT64), b = draw(100, width, EBB_FLOAT64);
    ebb_tensor distances =
        HOLD(ebb_vector_norm(ebb_sub(ebb_unsqueeze(a, 1), b), p, EBB_INTEGERS(2), false));
    assert_close(ebb_cdist(a, b, p, false), distances, 1e-12);
    assert_close(ebb_cdist(a, leaf(ebb_clone(b)), p, false), distances, 1e-12);
}

static void check_short_norms(void)
{
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    const ebb_shape row = EBB_SHAPE(1 + below(7)), shape = EBB_SHAPE(1 + below(5000), row.sizes[0]);
    const ebb_integers last = EBB_INTEGERS(1);
    const bool centred = below(2);
    ebb_tensor inputs[] = {leaf(ebb_randn(context, shape, dtype)),
                           leaf(ebb_randn(context, row, dtype))};
    ebb_tensor bias =
        HOLD(centred ? ebb_randn(context, row, dtype) : ebb_zeros(context, row, dtype));
    ebb_tensor actual = HOLD(centred ? ebb_layer_norm(inputs[0], inputs[1], bias, 0.1)
                                     : ebb_rms_norm(inputs[0], inputs[1], 0.1));
    ebb_tensor x = HOLD(ebb_cast(inputs[0], EBB_FLOAT64));
    x = centred ? HOLD(ebb_sub(x, ebb_mean_over(x, last, true))) : x;
    x = ebb_mul(x, ebb_rsqrt(ebb_add_scalar(ebb_mean_over(ebb_mul(x, x), last, true), 0.1)));
    ebb_tensor expected = HOLD(ebb_cast(ebb_add(ebb_mul(x, inputs[1]), bias), dtype));
    const double tolerance = dtype == EBB_FLOAT32 ? 1e-4 : 1e-11;
    const ebb_backward_options options = {HOLD(ebb_randn(context, shape, dtype)),
                                          .retain_graph = true};
    assert_close(actual, expected, tolerance);
    for (int input = 0; input < 2; input++)
        assert_close(ebb_differentiate(actual, inputs[input], options),
                     ebb_differentiate(expected, inputs[input], options), tolerance);
}

#define AT_RANDOM(name, draws)                 \
    static void name##_at_random(void **state) \
    {                                          \
        repeat(draws, check_##name);           \
    }

AT_RANDOM(selection, 16)
AT_RANDOM(quantile, 30)
AT_RANDOM(running_extremes, 30)
AT_RANDOM(short_rows, 3)
AT_RANDOM(blocks, 3)
AT_RANDOM(short_norms, 20)

TEST_MAIN(TEST(selection_at_random), TEST(quantile_at_random), TEST(running_extremes_at_random),
          TEST(short_rows_at_random), TEST(blocks_at_random), TEST(short_norms_at_random))
