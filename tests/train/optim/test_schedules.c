/* Parameter groups, schedules and clipping. */
#include "support/testing.h"

static void step_on_ones(ebb_optimizer *optimizer, ebb_tensor a, ebb_tensor b)
{
    ebb_zero_grad(optimizer);
    ebb_backward(ebb_sum(ebb_add(a, b)));
    assert_int_equal(ebb_step(optimizer), EBB_OK);
}

static void a_group_has_its_own_settings_and_inherits_the_rest(void **state)
{
    ebb_tensor a = leaf(VECTOR(1)), b = leaf(VECTOR(1)), c = leaf(VECTOR(1));
    ebb_optimizer *optimizer =
        ebb_sgd(context, EBB_TENSORS(a, b), 0.5, (ebb_sgd_options){.weight_decay = 1});
    assert_int_equal(
        ebb_add_parameter_group(optimizer, EBB_TENSORS(b),
                                (ebb_group_options){.weight_decay = EBB_GIVEN_REAL(0)}),
        1);
    assert_int_equal(
        ebb_add_parameter_group(optimizer, EBB_TENSORS(c),
                                (ebb_group_options){.learning_rate = EBB_GIVEN_REAL(2)}),
        2);
    step_on_ones(optimizer, a, ebb_add(b, c));
    assert_values(ebb_cat(EBB_TENSORS(a, b, c), 0), 0, 0.5, -3);

    ebb_set_learning_rate(optimizer, 0.25);
    assert_true(ebb_get_group_learning_rate(optimizer, 1) == 0.25 &&
                ebb_get_group_learning_rate(optimizer, 2) == 2);
    assert_int_equal(ebb_add_parameter_group(optimizer, EBB_TENSORS(a, c), (ebb_group_options){0}),
                     -1);
    assert_error(EBB_ERROR_ARGUMENT, "group");
    ebb_add_parameter_group(optimizer, EBB_TENSORS(a),
                            (ebb_group_options){.beta1 = EBB_GIVEN_REAL(0.5)});
    assert_error(EBB_ERROR_ARGUMENT, "beta1");
    ebb_set_group_learning_rate(optimizer, 3, 1);
    assert_error(EBB_ERROR_INDEX, "group");
    ebb_optimizer_free(optimizer);
}

static void check_factors(ebb_schedule schedule, struct numbers expected)
{
    for (int step = 0; step < expected.count; step++)
        assert_true(is_close(ebb_schedule_factor(schedule, step), expected.items[step], 1e-6, 1));
}

static void schedules_warm_up_and_then_decay(void **state)
{
    check_factors((ebb_schedule){0}, NUMBERS(1, 1));
    check_factors((ebb_schedule){.warmup_steps = 4}, NUMBERS(0.25, 0.5, 0.75, 1, 1));
    check_factors((ebb_schedule){.step_size = 2}, NUMBERS(1, 1, 0.1, 0.1, 0.01));
    check_factors((ebb_schedule){.cosine_steps = 4}, NUMBERS(1, 0.853553, 0.5, 0.146447, 0, 0));
    check_factors((ebb_schedule){.warmup_steps = 2, .cosine_steps = 2, .final_factor = 0.2},
                  NUMBERS(0.5, 1, 1, 0.6, 0.2, 0.2));
}

static void a_schedule_scales_every_group(void **state)
{
    ebb_tensor a = leaf(VECTOR(0)), b = leaf(VECTOR(0));
    ebb_optimizer *optimizer = ebb_sgd(context, EBB_TENSORS(a), 1, (ebb_sgd_options){0});
    ebb_add_parameter_group(optimizer, EBB_TENSORS(b),
                            (ebb_group_options){.learning_rate = EBB_GIVEN_REAL(4)});
    ebb_set_schedule(optimizer, (ebb_schedule){.step_size = 1, .gamma = EBB_GIVEN_REAL(0.5)});
    for (int step = 0; step < 3; step++)
        step_on_ones(optimizer, a, b);
    assert_values(ebb_cat(EBB_TENSORS(a, b), 0), -1.75, -7);
    assert_int_equal(ebb_step_count(optimizer), 3);
    ebb_set_schedule(optimizer, (ebb_schedule){.warmup_steps = -1});
    assert_error(EBB_ERROR_ARGUMENT, "schedule");
    ebb_optimizer_free(optimizer);
}

static void clipping_takes_all_gradients_as_one_vector(void **state)
{
    ebb_tensor a = leaf(VECTOR(0, 0)), b = leaf(VECTOR(0)), unused = leaf(VECTOR(0));
    ebb_backward(ebb_sum(ebb_mul(ebb_cat(EBB_TENSORS(a, b), 0), VECTOR(3, -4, 12))));
    assert_true(is_close(ebb_clip_grad_norm(EBB_TENSORS(a, b, unused), 20), 13, 1e-6, 1));
    assert_values(ebb_grad(a), 3, -4);
    assert_true(is_close(ebb_clip_grad_norm(EBB_TENSORS(a, b, unused), 6.5), 13, 1e-6, 1));
    assert_values(ebb_cat(EBB_TENSORS(ebb_grad(a), ebb_grad(b)), 0), 1.5, -2, 6);
    ebb_clip_grad_value(EBB_TENSORS(a, b, unused), 1.75);
    assert_values(ebb_cat(EBB_TENSORS(ebb_grad(a), ebb_grad(b)), 0), 1.5, -1.75, 1.75);
    assert_true(isnan(ebb_clip_grad_norm(EBB_TENSORS(a), -1)));
    assert_error(EBB_ERROR_ARGUMENT, "at least 0");
}

TEST_MAIN(TEST(a_group_has_its_own_settings_and_inherits_the_rest),
          TEST(schedules_warm_up_and_then_decay), TEST(a_schedule_scales_every_group),
          TEST(clipping_takes_all_gradients_as_one_vector))
