/* The error bound of each function that a vector kernel approximates, at every CPU level. */
#include <float.h>

#include "support/testing.h"

/* The largest error of `actual`, in units of the last place, against long double. Results below
 * `floor` count in its units. */
static double worst_error(ebb_tensor actual, ebb_tensor x, long double (*exact)(long double),
                          long double floor)
{
    bool single = ebb_dtype_of(x) == EBB_FLOAT32;
    int64_t count = ebb_element_count(x);
    double *inputs = read_doubles(x), *results = read_doubles(actual), worst = 0;
    for (int64_t index = 0; index < count; index++) {
        long double expected = exact(inputs[index]);
        long double unit =
            fmaxl(ldexpl(single ? FLT_EPSILON : DBL_EPSILON, ilogbl(fmaxl(fabsl(expected), floor))),
                  single ? FLT_TRUE_MIN : DBL_TRUE_MIN);
        double error = (double)(fabsl(results[index] - expected) / unit);
        worst = error > worst || isnan(error) ? error : worst;
    }
    free(inputs);
    free(results);
    return worst;
}

static void tanh_and_exp_keep_their_error_bounds(void **state)
{
    const double ranges[] = {1e-30, 1e-3, 0.5, 2, 25};
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        FOR_EACH_LEVEL {
            for (int index = 0; index < LENGTH(ranges); index++) {
                ebb_tensor x = HOLD(
                    ebb_mul_scalar(ebb_randn(context, EBB_SHAPE(50000), dtype), ranges[index]));
                assert_true(worst_error(ebb_tanh(x), x, tanhl, 0) <= 4);
            }
            /* Beside a logit of 0, a much lower one's softmax is its exponential and nothing else.
             */
            ebb_tensor unit = ebb_rand(context, EBB_SHAPE(100000, 1), dtype);
            ebb_tensor x =
                HOLD(ebb_sub_scalar(ebb_mul_scalar(unit, dtype == EBB_FLOAT32 ? -80 : -720), 40));
            ebb_tensor pairs = ebb_softmax(ebb_mul(x, VECTOR(1, 0)), 1);
            assert_true(worst_error(ebb_select(pairs, 1, 0), x, expl, 0) <= 2);
        }
    }
}

static long double logistic(long double x)
{
    return 1 / (1 + expl(-x));
}

static long double normal_cdf(long double x)
{
    return erfcl(-x / sqrtl(2)) / 2;
}

static long double exact_gelu(long double x)
{
    return x * normal_cdf(x);
}

static long double exact_gelu_slope(long double x)
{
    return normal_cdf(x) + x * expl(-x * x / 2) / sqrtl(8 * atanl(1));
}

static ebb_tensor gelu_slope(ebb_tensor x)
{
    x = leaf(x);
    return ebb_differentiate(ebb_sum(ebb_gelu(x)), x, (ebb_backward_options){0});
}

static void the_other_functions_keep_theirs(void **state)
{
    const struct {
        ebb_tensor (*function)(ebb_tensor x);
        long double (*exact)(long double x);
        double low, high, floor;
    } rows[] = {
        {ebb_exp, expl, -80, 80},
        {ebb_expm1, expm1l, -2, 2},
        {ebb_log, logl, 1e-3, 30},
        {ebb_log1p, log1pl, -0.9, 3},
        {ebb_sin, sinl, -100, 100},
        {ebb_cos, cosl, -100, 100},
        {ebb_erf, erfl, -5, 5},
        {ebb_sigmoid, logistic, -80, 30},
        {ebb_gelu, exact_gelu, -4, 20, 1},
        {gelu_slope, exact_gelu_slope, -20, 20, 1},
    };
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        FOR_EACH_LEVEL {
            for (int row = 0; row < LENGTH(rows); row++) {
                ebb_tensor x =
                    HOLD(ebb_linspace(context, rows[row].low, rows[row].high, 20011, dtype));
                assert_true(
                    worst_error(rows[row].function(x), x, rows[row].exact, rows[row].floor) <= 4);
            }
        }
    }
}

static void gelu_ends_in_zero_and_in_its_input(void **state)
{
    FOR_EACH_LEVEL {
        assert_values(ebb_gelu(VECTOR(-1e30, -20, 0, 20, 1e30, NAN, -INFINITY)), 0, 0, 0, 20, 1e30,
                      NAN, NAN);
        assert_true(isinf(take_item(ebb_gelu(VECTOR(INFINITY)))));
        assert_values(gelu_slope(VECTOR(-1e30, 0, 1e30)), 0, 0.5, 1);
    }
}

TEST_MAIN(TEST(tanh_and_exp_keep_their_error_bounds), TEST(the_other_functions_keep_theirs),
          TEST(gelu_ends_in_zero_and_in_its_input))
