/* The fast elementwise paths, each against a plainer one: 16-bit twins, one-pass kernels, packed
 * bools and random draws. */
#include <float.h>

#include "support/testing.h"

static const ebb_dtype dtypes[] = {EBB_FLOAT16, EBB_BFLOAT16, EBB_FLOAT32, EBB_FLOAT64};
static uint64_t seed = 1;

static int below(int limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int)(seed >> 33) % limit;
}

/* A borrowed matrix of normal draws and special numbers. It may be transposed or have gaps, and
 * if it `broadcasts` may be a row or a column. */
static ebb_tensor draw(int64_t rows, int64_t columns, ebb_dtype dtype, bool broadcasts)
{
    const int layout = below(broadcasts ? 6 : 4);
    const ebb_shape shape = layout == 0   ? EBB_SHAPE(columns, rows)
                            : layout == 1 ? EBB_SHAPE(rows, columns + 3)
                            : layout == 4 ? EBB_SHAPE(rows, 1)
                            : layout == 5 ? EBB_SHAPE(1, columns)
                                          : EBB_SHAPE(rows, columns);
    const double specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0, 0.3, -0.3, 2.5, 65504, 1e-7};
    ebb_tensor x = ebb_randn(context, shape, EBB_FLOAT32);
    ebb_tensor kinds = HOLD(ebb_randint(context, 0, 40, shape));
    for (int kind = 0; kind < LENGTH(specials); kind++)
        x = ebb_masked_fill(x, ebb_eq_scalar(kinds, kind), specials[kind]);
    x = ebb_cast(x, dtype);
    return HOLD(layout == 0   ? ebb_transpose(x, 0, 1)
                : layout == 1 ? ebb_narrow(x, 1, 2, columns)
                              : x);
}

/* Zeros must have one sign, and NaNs need not. */
static void check_bits(ebb_tensor actual, ebb_tensor expected, int number)
{
    assert_no_error();
    assert_int_equal(ebb_dtype_of(actual), ebb_dtype_of(expected));
    const int64_t count = ebb_element_count(expected);
    assert_int_equal(ebb_element_count(actual), count);
    double *ours = read_doubles(actual), *exact = read_doubles(expected);
    for (int64_t at = 0; at < count; at++)
        if (isnan(exact[at]) ? !isnan(ours[at])
                             : ours[at] != exact[at] || !signbit(ours[at]) != !signbit(exact[at]))
            fail_msg("op %d: element %d is %.17g, not %.17g", number, (int)at, ours[at], exact[at]);
    free(ours);
    free(exact);
}

enum { COMPOSITES = 11, TWINS = COMPOSITES + 25 };

/* The composites come first. The bound is a number of every dtype, or for `is_exact` false none. */
static ebb_tensor apply(int number, ebb_tensor x, ebb_tensor y, ebb_tensor z, bool is_exact)
{
    const double bound = is_exact ? 0.5 : 0.3;
    /* clang-format off */
    switch (number) {
    case 0: return ebb_hardshrink(x, bound);
    case 1: return ebb_softshrink(x, bound);
    case 2: return ebb_threshold(x, bound, -0.7);
    case 3: return ebb_threshold_(ebb_clone(x), -bound, 3);
    case 4: return ebb_nan_to_num(x, 0.1, 7, -9);
    case 5: return ebb_round_decimals(x, 2);
    case 6: return ebb_round_decimals(x, -1);
    case 7: return ebb_prelu(x, ebb_select(ebb_expand(y, ebb_shape_of(x)), 0, 0));
    case 8: return ebb_fmax(x, y);
    case 9: return ebb_fmin(y, x);
    case 10: return is_exact ? ebb_frac(x) : ebb_glu(ebb_cat(EBB_TENSORS(x, ebb_neg(x)), 1), 1);
    case 11: return ebb_add(x, y);
    case 12: return ebb_add_scaled(x, y, -0.3);
    case 13: return ebb_sub(y, x);
    case 14: return ebb_mul_(ebb_clone(x), y);
    case 15: return ebb_div(x, y);
    case 16: return ebb_maximum(x, y);
    case 17: return ebb_minimum(x, y);
    case 18: return ebb_clamp(x, y, z);
    case 19: return ebb_relu(x);
    case 20: return ebb_floor(x);
    case 21: return ebb_ceil(x);
    case 22: return ebb_round(x);
    case 23: return ebb_trunc(x);
    case 24: return ebb_sign(x);
    case 25: return ebb_where(ebb_gt(y, z), x, y);
    case 26: return ebb_pow_scalar(x, 2);
    case 27: return ebb_pow_scalar(x, 3);
    case 28: return ebb_sqrt(x);
    case 29: return ebb_rsqrt(x);
    case 30: return ebb_reciprocal(x);
    case 31: return ebb_leaky_relu(x, 0.3);
    case 32: return ebb_lerp(x, y, z);
    case 33: return ebb_copysign(x, y);
    case 34: return ebb_mul_scalar(x, 0.3);
    default: return ebb_apply(ebb_find_op("huber"), EBB_TENSORS(x), EBB_VALUES({.real = 0.3}));
    }
    /* clang-format on */
}

static ebb_tensor widened(ebb_tensor x)
{
    return HOLD(ebb_cast(x, EBB_FLOAT32));
}

static void a_16_bit_result_is_the_float32_one_rounded(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 12; trial++) {
            const ebb_dtype dtype = dtypes[trial % 2];
            const int64_t rows = 1 + below(20), columns = 1 + below(trial < 4 ? 20 : 200);
            ebb_tensor x = draw(rows, columns, dtype, false), y = draw(rows, columns, dtype, true);
            ebb_tensor z = draw(rows, columns, dtype, true);
            ebb_tensor wide[] = {widened(x), widened(y), widened(z)};
            for (int number = 0; number < TWINS; number++)
                check_bits(apply(number, x, y, z, true),
                           ebb_cast(apply(number, wide[0], wide[1], wide[2], true), dtype), number);
            check_bits(ebb_mul(x, wide[1]), ebb_mul(wide[0], wide[1]), TWINS);
            check_bits(ebb_neg(x), ebb_cast(ebb_neg(wide[0]), dtype), TWINS + 1);
            check_bits(ebb_abs(x), ebb_cast(ebb_abs(wide[0]), dtype), TWINS + 2);
        }
    }
}

static void a_number_or_a_column_gives_the_bits_of_its_expansion(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 8; trial++) {
            const int64_t rows = 2 + below(20), columns = 240 + below(300);
            ebb_tensor x = draw(rows, columns, EBB_FLOAT32, false);
            ebb_tensor y = draw(trial % 4 ? rows : 1, 1, EBB_FLOAT32, false);
            ebb_tensor whole = HOLD(ebb_contiguous(ebb_expand_as(y, x)));
            for (int number = COMPOSITES; number < COMPOSITES + 7; number++)
                check_bits(apply(number, x, y, y, true), apply(number, x, whole, y, true), number);
            check_bits(ebb_sub(x, y), ebb_sub(x, whole), -1);
            check_bits(ebb_mul(y, x), ebb_mul(whole, x), -2);
            check_bits(ebb_trunc_divide(x, y), ebb_trunc_divide(x, whole), -3);
        }
    }
}

static void one_pass_gives_the_bits_of_the_recorded_composition(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 12; trial++) {
            const ebb_dtype dtype = dtypes[trial % 4];
            const int64_t rows = 1 + below(20), columns = 1 + below(100);
            ebb_tensor x = draw(rows, columns, dtype, false), y = draw(rows, columns, dtype, true);
            ebb_tensor recorded = leaf(ebb_clone(x));
            for (int number = 0; number < COMPOSITES; number++)
                check_bits(apply(number, x, y, y, false),
                           ebb_detach(apply(number, recorded, y, y, false)), number);
            check_bits(ebb_renorm(x, 2, trial % 2, 2.3),
                       ebb_detach(ebb_renorm(recorded, 2, trial % 2, 2.3)), -2);
            check_bits(ebb_signbit(x), ebb_lt_scalar(ebb_copysign(ebb_ones_like(x), x), 0), -1);
            /* Operands of two dtypes are compared by the composition. */
            ebb_tensor other = HOLD(ebb_cast(y, dtype == EBB_FLOAT64 ? EBB_FLOAT32 : EBB_FLOAT64));
            check_bits(ebb_isclose(x, ebb_cast(other, dtype), 0.5, 0.1, trial % 3),
                       ebb_isclose(x, other, 0.5, 0.1, trial % 3), -2);
            ebb_tensor weight =
                HOLD(ebb_full(context, EBB_SCALAR_SHAPE, 0.13 * trial - 0.2, dtype));
            check_bits(ebb_lerp(x, y, weight), ebb_lerp(x, y, ebb_unsqueeze(weight, 0)), -4);
            ebb_tensor scaled = ebb_mul_scalar(dtype == EBB_FLOAT64 ? x : widened(x), 100);
            check_bits(ebb_round_decimals(x, 2),
                       ebb_cast(ebb_div_scalar(ebb_round(scaled), 100), dtype), -5);
            check_bits(ebb_hardshrink(x, 0.3),
                       ebb_masked_fill(x, ebb_le_scalar(ebb_abs(x), 0.3), 0), -3);
        }
    }
}

static void edges_of_the_domain_are_those_of_libm(void **state)
{
    FOR_EACH_LEVEL {
        assert_values(ebb_atanh(VECTOR(1, -1, 2, -INFINITY, NAN, 0)), INFINITY, -INFINITY, NAN, NAN,
                      NAN, 0);
        assert_values(ebb_logit(VECTOR(0, 1, 2, NAN), NAN), -INFINITY, INFINITY, NAN, NAN);
        assert_values(ebb_logit(VECTOR(0, 2, NAN), 0.25), -log(3), log(3), NAN);
        assert_values(ebb_sinc(VECTOR(0, 1e-30, 0.5, INFINITY)), 1, 1, M_2_PI, NAN);
        assert_values(ebb_nan_to_num(VECTOR(NAN, INFINITY, -INFINITY, 2), 1, NAN, NAN), 1, FLT_MAX,
                      -FLT_MAX, 2);
    }
}

static void a_mask_comes_back_from_its_bits(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 4; trial++) {
            const int64_t count = 300032 + (trial ? below(64) : 0);
            ebb_tensor x = ebb_keep(ebb_randn(context, EBB_SHAPE(count), EBB_FLOAT16));
            ebb_tensor weight = leaf(ebb_ones_like(x));
            ebb_backward(ebb_sum(ebb_masked_fill(weight, ebb_gt_scalar(x, 0), 0)));
            assert_true(
                ebb_allclose(ebb_grad(weight), ebb_cast(ebb_le_scalar(x, 0), EBB_FLOAT16), 0, 0));
            ebb_free(x);
        }
    }
}

/* The portable level, which comes first, calls libm for every number. */
static void normal_draws_are_the_same_at_every_level(void **state)
{
    ebb_tensor expected = EBB_NONE;
    FOR_EACH_LEVEL {
        ebb_manual_seed(context, 7);
        ebb_tensor draws = ebb_randn(context, EBB_SHAPE(400003), EBB_FLOAT32);
        if (level == EBB_CPU_PORTABLE)
            expected = HOLD(draws);
        else
            check_bits(draws, expected, (int)level);
    }
}

static ebb_tensor seeded_uniform(ebb_shape shape, ebb_dtype dtype)
{
    ebb_manual_seed(context, 3);
    ebb_tensor draws = HOLD(ebb_rand(context, shape, dtype == EBB_FLOAT64 ? dtype : EBB_FLOAT32));
    ebb_manual_seed(context, 3);
    return draws;
}

static void bernoulli_and_exponential_draws_follow_from_uniform_ones(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 8; trial++) {
            const ebb_dtype dtype = dtypes[trial % 4];
            const ebb_shape shape = EBB_SHAPE(1 + below(40), 1 + below(200));
            ebb_tensor chances = HOLD(ebb_transpose(
                ebb_rand(context, EBB_SHAPE(shape.sizes[1], shape.sizes[0]), dtype), 0, 1));
            ebb_tensor uniform = seeded_uniform(shape, dtype);
            check_bits(ebb_bernoulli(chances), ebb_cast(ebb_lt(uniform, chances), dtype), 0);
            uniform = seeded_uniform(shape, dtype);
            check_bits(ebb_exponential_like(chances, 0.3),
                       ebb_cast(ebb_div_scalar(ebb_log(uniform), -0.3), dtype), 1);
        }
        ebb_bernoulli(VECTOR(0.5, NAN));
        assert_error(EBB_ERROR_ARGUMENT, "probability");
    }
}

static void gamma_quantiles_agree_with_the_scalar_ones(void **state)
{
    const ebb_shape shape = EBB_SHAPE(6001);
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        ebb_tensor shapes = HOLD(ebb_exp(ebb_mul_scalar(ebb_randn(context, shape, dtype), 2.5)));
        ebb_tensor levels = HOLD(ebb_sigmoid(ebb_mul_scalar(ebb_randn(context, shape, dtype), 4)));
        const ebb_op *op = ebb_find_op("gamma_quantile");
        double *expected = NULL;
        FOR_EACH_LEVEL {
            ebb_tensor result = HOLD(ebb_apply(op, EBB_TENSORS(shapes, levels), NULL));
            expected = expected ? expected : read_doubles(result);
            double *actual = read_doubles(result);
            for (int at = 0; at < shape.sizes[0]; at++)
                if (!is_close(actual[at], expected[at], dtype == EBB_FLOAT32 ? 2e-7 : 1e-10, 0))
                    fail_msg("element %d is %.17g, and not %.17g", at, actual[at], expected[at]);
            free(actual);
            /* A lane's result does not depend on its neighbours. */
            ebb_tensor rest[] = {ebb_narrow(shapes, 0, 3, 999), ebb_narrow(levels, 0, 3, 999)};
            check_bits(ebb_apply(op, (ebb_tensors){rest, 2}, NULL), ebb_narrow(result, 0, 3, 999),
                       0);
        }
        free(expected);
    }
}

/* In both 16-bit dtypes 0.3 rounds up, and 0.2 up in bfloat16 alone. */
static void a_threshold_is_not_rounded_to_16_bits(void **state)
{
    for (int trial = 0; trial < 8; trial++) {
        const double bound = trial & 2 ? 0.3 : 0.2;
        ebb_tensor x = HOLD(ebb_full(context, EBB_SHAPE(1), bound, dtypes[trial % 2]));
        const double element = ebb_item(x);
        ebb_set_requires_grad(x, trial >= 4);
        assert_true(ebb_item(HOLD(ebb_threshold(x, bound, 7))) == (element > bound ? element : 7));
    }
}

TEST_MAIN(TEST(a_threshold_is_not_rounded_to_16_bits),
          TEST(a_16_bit_result_is_the_float32_one_rounded),
          TEST(a_number_or_a_column_gives_the_bits_of_its_expansion),
          TEST(one_pass_gives_the_bits_of_the_recorded_composition),
          TEST(edges_of_the_domain_are_those_of_libm), TEST(a_mask_comes_back_from_its_bits),
          TEST(normal_draws_are_the_same_at_every_level),
          TEST(bernoulli_and_exponential_draws_follow_from_uniform_ones),
          TEST(gamma_quantiles_agree_with_the_scalar_ones))
