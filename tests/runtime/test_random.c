#include "support/testing.h"

enum { DRAWS = 200000 };

/* Philox4x32-10's published result for a counter and key of 0 is 6627e8d5 e169c58d bc57ac4c
 * 9b00dbd8. A block holds the first two words at its start and the others in its middle. */
static void the_generator_is_philox(void **state)
{
    for (ebb_cpu_level level = 0; ebb_cpu_level_name(level); level++) {
        if (!ebb_cpu_supports(level))
            continue;
        ebb_set_cpu_level(context, level);
        ebb_manual_seed(context, 0);
        double *draws = read_doubles(ebb_rand(context, EBB_SHAPE(32), EBB_FLOAT64));
        assert_int_equal((uint64_t)(draws[0] * 0x1p53), UINT64_C(0xe169c58d6627e8d5) >> 11);
        assert_int_equal((uint64_t)(draws[16] * 0x1p53), UINT64_C(0x9b00dbd8bc57ac4c) >> 11);
        free(draws);
    }
}

static void draws_depend_only_on_seed_stream_and_position(void **state)
{
    ebb_random_key start = {UINT64_C(0x123456789abcdef0), UINT64_C(0xfedcba9876543210)};
    ebb_set_random_state(context, start);
    ebb_tensor first = HOLD(RANDOM(DRAWS)), second = HOLD(RANDOM(DRAWS));
    assert_true(take_item(ebb_sum(ebb_eq(first, second))) < 3);
    assert_int_equal(ebb_get_random_state(context).stream, start.stream + 2);

    ebb_set_random_state(context, start);
    ebb_set_threads(context, 7);
    ebb_set_cpu_level(context, EBB_CPU_PORTABLE);
    assert_identical(RANDOM(1001), ebb_slice(first, 0, 0, 1001, 1));
    assert_identical(RANDOM(DRAWS), second);
}

static double moment(ebb_tensor x, int power)
{
    ebb_tensor product = x = HOLD(ebb_cast(x, EBB_FLOAT64));
    while (--power > 0)
        product = ebb_mul(product, x);
    return take_item(ebb_mean(product));
}

static void draws_follow_their_distributions(void **state)
{
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        ebb_tensor uniform = HOLD(ebb_rand(context, EBB_SHAPE(DRAWS), dtype));
        assert_float_equal(moment(uniform, 1), 0.5, 0.003);
        assert_float_equal(moment(uniform, 2), 1.0 / 3, 0.003);
        ebb_tensor normal = HOLD(ebb_randn(context, EBB_SHAPE(DRAWS), dtype));
        assert_float_equal(moment(normal, 1), 0, 0.01);
        assert_float_equal(moment(normal, 2), 1, 0.015);
        assert_float_equal(moment(normal, 4), 3, 0.1);
    }
    ebb_tensor dice = HOLD(ebb_randint(context, -2, 3, EBB_SHAPE(DRAWS, 1)));
    assert_close(ebb_mean_over(ebb_cast(ebb_eq(dice, INDICES(-3, -2, -1, 0, 1, 2, 3)), EBB_FLOAT32),
                               EBB_INTEGERS(0), false),
                 VECTOR(0, 0.2, 0.2, 0.2, 0.2, 0.2, 0), 0.02);
}

static void every_order_of_a_shuffle_is_as_likely(void **state)
{
    int counts[27] = {0};
    for (int round = 0; round < 6000; round++)
        counts[(int)take_item(ebb_sum(ebb_mul(ebb_randperm(context, 3), INDICES(9, 3, 1))))]++;
    const int orders[] = {5, 7, 11, 15, 19, 21};
    for (int index = 0; index < LENGTH(orders); index++)
        assert_in_range(counts[orders[index]], 880, 1120);
}

static void dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(void **state)
{
    ebb_tensor x = leaf(ONES(DRAWS)), y = HOLD(ebb_dropout(x, 0.25, true));
    ebb_tensor dropped = ebb_cast(ebb_eq(y, VECTOR(0)), EBB_FLOAT32);
    assert_float_equal(moment(dropped, 1), 0.25, 0.004);
    assert_float_equal(moment(ebb_detach(y), 1), 1, 0.005);
    uint64_t stream = ebb_get_random_state(context).stream;
    ebb_backward(ebb_sum(y));
    assert_identical(ebb_grad(x), y);

    assert_values(ebb_dropout(VECTOR(1, 2), 0.9, false), 1, 2);
    assert_int_equal(ebb_get_random_state(context).stream, stream);
    assert_values(ebb_dropout(VECTOR(1, NAN), 1, true), 0, NAN);
}

TEST_MAIN(TEST(the_generator_is_philox), TEST(draws_depend_only_on_seed_stream_and_position),
          TEST(draws_follow_their_distributions), TEST(every_order_of_a_shuffle_is_as_likely),
          TEST(dropout_keeps_the_mean_and_its_gradient_has_the_same_mask))
