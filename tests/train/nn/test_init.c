/* nn.init, and padding sequences. */
#include "support/testing.h"

static void assert_spread(ebb_tensor x, double deviation, bool is_uniform)
{
    assert_true(is_close(take_item(ebb_std(x)), deviation, 0.03, 0));
    assert_true(fabs(take_item(ebb_mean(x))) < 0.05 * deviation);
    assert_int_equal(take_item(ebb_max(ebb_abs(x))) < 1.74 * deviation, is_uniform);
}

static void each_scheme_has_its_spread_and_keeps_the_parameter(void **state)
{
    ebb_module *layer = ebb_nn_conv2d(context, 8, 72, 5, 1, 0);
    ebb_tensor weight = ebb_member(layer, "weight");
    const double fan_in = 8 * 25, fan_out = 72 * 25;
    ebb_init_xavier_normal(weight, 2);
    assert_spread(weight, 2 * sqrt(2 / (fan_in + fan_out)), false);
    ebb_init_xavier_uniform(weight, 1);
    assert_spread(weight, sqrt(2 / (fan_in + fan_out)), true);
    ebb_init_kaiming_normal(weight, 3);
    assert_spread(weight, 3 / sqrt(fan_in), false);
    ebb_init_kaiming_uniform(weight, 1);
    assert_spread(weight, 1 / sqrt(fan_in), true);
    ebb_init_uniform(weight, 4, 6);
    assert_spread(HOLD(ebb_sub_scalar(weight, 5)), 1 / sqrt(3), true);
    ebb_init_normal(weight, -3, 0.5);
    assert_spread(HOLD(ebb_add_scalar(weight, 3)), 0.5, false);
    ebb_init_constant(weight, 2);
    assert_values(ebb_min(weight), 2);
    assert_true(ebb_is_leaf(weight) && ebb_requires_grad(weight) && ebb_is_grad_enabled(context));
    ebb_zero_(weight);
    assert_error(EBB_ERROR_GRADIENT, "turn recording off");
    ebb_module_free(layer);
}

static void a_wrong_target_or_spread_changes_nothing(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, 2));
    ebb_init_xavier_normal(x, 1);
    assert_error(EBB_ERROR_SHAPE, "[2]", "2 dimensions");
    ebb_init_uniform(x, 1, 0);
    assert_error(EBB_ERROR_ARGUMENT, "init_uniform", "-1");
    ebb_init_normal(x, NAN, 1);
    assert_error(EBB_ERROR_ARGUMENT, "from nan");
    ebb_init_normal(HOLD(INDICES(1)), 0, 1);
    assert_error(EBB_ERROR_DTYPE, "int64");
    assert_int_equal(ebb_init_normal(EBB_NONE, 0, 1), EBB_ERROR_HANDLE);
    assert_values(x, 1, 2);
}

static void sequences_are_padded_at_their_ends(void **state)
{
    ebb_tensor first = leaf(FLOATS(EBB_SHAPE(1, 2), 1, 2));
    ebb_tensor padded =
        HOLD(ebb_pad_sequence(EBB_TENSORS(first, FLOATS(EBB_SHAPE(2, 2), 3, 4, 5, 6)), true, 9));
    assert_shape(padded, EBB_SHAPE(2, 2, 2));
    assert_values(padded, 1, 2, 9, 9, 3, 4, 5, 6);
    ebb_backward(ebb_sum(ebb_mul(padded, padded)));
    assert_values(ebb_grad(first), 2, 4);
    ebb_pad_sequence(EBB_TENSORS(VECTOR(1), ebb_sum(VECTOR(1))), true, 0);
    assert_error(EBB_ERROR_SHAPE, "number 1 has no length");
    assert_values(ebb_pad_sequence(EBB_TENSORS(INDICES(1, 2), INDICES(3)), false, 0), 1, 3, 2, 0);
    ebb_pad_sequence(EBB_TENSORS(INDICES(1)), false, NAN);
    assert_error(EBB_ERROR_OVERFLOW, "cannot hold nan");
}

TEST_MAIN(TEST(each_scheme_has_its_spread_and_keeps_the_parameter),
          TEST(a_wrong_target_or_spread_changes_nothing), TEST(sequences_are_padded_at_their_ends))
