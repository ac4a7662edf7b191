#include <float.h>

#include "support/testing.h"

static ebb_tensor start(void)
{
    return leaf(tensor_of(EBB_FLOAT64, EBB_SHAPE(3), NUMBERS(1, -2, 0.5)));
}

static void check_five_steps(ebb_tensor p, ebb_optimizer *optimizer, struct numbers expected)
{
    for (int step = 0; step < 5; step++) {
        ebb_zero_grad(optimizer);
        ebb_backward(ebb_sum(ebb_mul(ebb_mul(p, p), p)));
        assert_int_equal(ebb_step(optimizer), EBB_OK);
    }
    assert_close(p, tensor_of(EBB_FLOAT64, EBB_SHAPE(3), expected), 1e-13);
    ebb_optimizer_free(optimizer);
}

/* The numbers in these two tests are PyTorch 2.10's. */
static void sgd_follows_pytorch(void **state)
{
    ebb_tensor p = start();
    check_five_steps(p, ebb_sgd(context, EBB_TENSORS(p), 0.01, (ebb_sgd_options){0}),
                     NUMBERS(0.866274015991699, -2.78110261966705, 0.464637213646575));
    p = start();
    ebb_sgd_options damped = {.momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1};
    check_five_steps(p, ebb_sgd(context, EBB_TENSORS(p), 0.01, damped),
                     NUMBERS(0.686880179900458, -3.74049593746162, 0.414617218244044));
    p = start();
    ebb_sgd_options nesterov = {.momentum = 0.9, .nesterov = true};
    check_five_steps(p, ebb_sgd(context, EBB_TENSORS(p), 0.01, nesterov),
                     NUMBERS(0.595703007675421, -5.68627696430903, 0.387646990500098));
}

static void adam_and_adamw_follow_pytorch(void **state)
{
    ebb_tensor p = start();
    check_five_steps(p, ebb_adam(context, EBB_TENSORS(p), 0.01, (ebb_adam_options){0}),
                     NUMBERS(0.950096512913019, -2.05004094688058, 0.450213631302301));
    p = start();
    ebb_adam_options unusual = {
        .beta1 = EBB_GIVEN_REAL(0), EBB_GIVEN_REAL(0.9), EBB_GIVEN_REAL(0.1), .weight_decay = 0.3};
    check_five_steps(p, ebb_adam(context, EBB_TENSORS(p), 0.01, unusual),
                     NUMBERS(0.952326700597501, -2.05002770148488, 0.456528672596937));
    p = start();
    check_five_steps(
        p, ebb_adamw(context, EBB_TENSORS(p), 0.01, (ebb_adam_options){.weight_decay = 0.3}),
        NUMBERS(0.935517499751688, -2.01989721353507, 0.443095409313139));
}

/* Halves the states of an update op, by a step with a gradient of 0. */
static void halve(const char *name, ebb_tensor first, ebb_tensor second, double epsilon)
{
    const ebb_op *op = ebb_find_op(name);
    ebb_value values[EBB_MAX_ATTRIBUTES];
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        const char *setting = op->attributes[index].name;
        values[index] = op->attributes[index].default_value;
        if (strncmp(setting, "beta", 4) == 0 || strcmp(setting, "momentum") == 0)
            values[index].real = 0.5;
        else if (strcmp(setting, "epsilon") == 0)
            values[index].real = epsilon;
        else if (strcmp(setting, "step") == 0)
            values[index].integer = 2;
    }
    ebb_tensor parameter = HOLD(ebb_ones_like(first));
    ebb_apply_in_place(op, EBB_TENSORS(parameter, ebb_zeros_like(first), first, second), values);
}

static void a_moment_that_decays_to_a_subnormal_is_stored_as_0(void **state)
{
    FOR_EACH_LEVEL {
        for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
            const double least = dtype == EBB_FLOAT32 ? FLT_MIN : DBL_MIN;
            const ebb_shape shape = EBB_SHAPE(9, 2); /* whole vectors and a tail */
            ebb_tensor pair = tensor_of(dtype, EBB_SHAPE(2), NUMBERS(least, 2 * least));
            ebb_tensor before = HOLD(ebb_mul(ebb_ones(context, shape, dtype), pair));
            ebb_tensor flushed = HOLD(ebb_sub_scalar(before, least));
            for (int is_usual = 0; is_usual < 2; is_usual++) {
                ebb_tensor mean = HOLD(ebb_neg(before)), variance = HOLD(ebb_clone(before));
                halve("adam_update", mean, variance, is_usual ? 1e-10 : 1e-11);
                assert_true(ebb_allclose(mean, ebb_neg(flushed), 0, 0));
                assert_true(
                    ebb_allclose(variance, is_usual ? flushed : ebb_mul_scalar(before, 0.5), 0, 0));
            }
            ebb_tensor velocity = HOLD(ebb_clone(before));
            halve("sgd_update", velocity, EBB_NONE, 0);
            assert_true(ebb_allclose(velocity, flushed, 0, 0));
        }
    }
}

static void a_step_skips_what_has_no_gradient_and_waits_on_an_error(void **state)
{
    ebb_tensor used = leaf(VECTOR(1)), unused = leaf(VECTOR(1));
    ebb_optimizer *optimizer =
        ebb_sgd(context, EBB_TENSORS(used, unused), 1, (ebb_sgd_options){.weight_decay = 1});
    ebb_set_learning_rate(optimizer, ebb_get_learning_rate(optimizer) / 4);
    ebb_backward(used);
    ebb_neg(EBB_NONE);
    ebb_add(ONES(2), ONES(3));
    assert_int_equal(ebb_step(optimizer), EBB_ERROR_SHAPE);
    ebb_clear_error(context);
    assert_values(used, 1);
    ebb_step(optimizer);
    assert_values(used, 0.5);
    assert_values(unused, 1);
    ebb_optimizer_free(optimizer);
}

static void a_step_makes_an_older_graph_stale(void **state)
{
    ebb_tensor p = leaf(VECTOR(3)), loss = HOLD(ebb_mul(p, p));
    ebb_optimizer *optimizer = ebb_sgd(context, EBB_TENSORS(p), 0.1, (ebb_sgd_options){0});
    ebb_backward_with(loss, (ebb_backward_options){.retain_graph = true});
    ebb_step(optimizer);
    ebb_backward(loss);
    assert_error(EBB_ERROR_VERSION, "mul");
    ebb_optimizer_free(optimizer);
}

static void a_step_that_runs_out_of_memory_changes_no_parameter(void **state)
{
    use_failing_allocator();
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        ebb_tensor a = leaf(VECTOR(1)), b = leaf(VECTOR(2));
        ebb_optimizer *optimizer = ebb_adam(context, EBB_TENSORS(a, b), 0.5, (ebb_adam_options){0});
        ebb_backward_with(HOLD(ebb_mul(a, b)), (ebb_backward_options){.retain_graph = true});
        fail_after(failures);
        failed = ebb_step(optimizer) != EBB_OK;
        fail_after(-1);
        if (failed) {
            assert_error(EBB_ERROR_MEMORY, "out of memory");
            assert_true(ebb_item(a) == 1 && ebb_item(b) == 2);
            ebb_step(optimizer);
        }
        assert_values(a, 0.5);
        assert_values(b, 1.5);
        ebb_optimizer_free(optimizer);
    }
    assert_true(failures > 10);
}

static void bad_settings_and_parameters_are_refused(void **state)
{
    ebb_tensor p = leaf(VECTOR(1));
    assert_null(ebb_sgd(context, EBB_TENSORS(p), -1, (ebb_sgd_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "sgd: learning_rate: -1");
    assert_null(ebb_sgd(context, EBB_TENSORS(p), 1, (ebb_sgd_options){.nesterov = true}));
    assert_error(EBB_ERROR_ARGUMENT, "nesterov");
    assert_null(
        ebb_adamw(context, EBB_TENSORS(p), 1, (ebb_adam_options){.beta2 = EBB_GIVEN_REAL(1)}));
    assert_error(EBB_ERROR_ARGUMENT, "adamw: beta2: 1");
    assert_null(ebb_adam(context, (ebb_tensors){0}, 1, (ebb_adam_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "empty");
    assert_null(ebb_adam(context, EBB_TENSORS(p, ebb_temporary(p)), 1, (ebb_adam_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "parameter 1 is there twice");
    assert_null(ebb_adam(context, EBB_TENSORS(ebb_neg(p)), 1, (ebb_adam_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "parameter 0 is not a floating leaf");
    assert_null(
        ebb_adam(context, EBB_TENSORS(leaf(ebb_expand_as(p, ONES(2)))), 1, (ebb_adam_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "share memory");
}

static void settings_follow_the_update_ops_descriptor(void **state)
{
    const ebb_op *adam = ebb_find_op("adam_update");
    ebb_value values[EBB_MAX_ATTRIBUTES], changed[EBB_MAX_ATTRIBUTES];
    ebb_resolve_settings(context, "mine", adam, NULL, EBB_SETTINGS({"beta1", 0}), values);
    ebb_resolve_settings(context, "mine", adam, values, EBB_SETTINGS({"learning_rate", 2}),
                         changed);
    assert_true(changed[0].real == 2 && changed[3].real == 0 && changed[4].real == 0.999);
    assert_true(ebb_setting_length(adam, 0) == 1 && ebb_setting_length(adam, 2) == 0 &&
                ebb_setting_length(adam, 3) == 2 && ebb_setting_length(adam, 4) == 0);
    ebb_resolve_settings(context, "mine", adam, NULL, EBB_SETTINGS({"step", 3}), values);
    assert_error(EBB_ERROR_ARGUMENT, "mine: step: this optimizer has none");

    ebb_tensor p = leaf(VECTOR(1));
    ebb_optimizer *optimizer =
        ebb_optimizer_create(context, adam, EBB_TENSORS(p), (ebb_settings){0});
    assert_int_equal(
        ebb_add_parameter_group_with(optimizer, EBB_TENSORS(p), EBB_SETTINGS({"decoupled", 1})),
        -1);
    assert_error(EBB_ERROR_ARGUMENT, "another kind");
    ebb_optimizer_free(optimizer);

    assert_null(
        ebb_optimizer_create(context, ebb_find_op("add"), EBB_TENSORS(p), (ebb_settings){0}));
    assert_error(EBB_ERROR_ARGUMENT, "an update op");
    ebb_op op = *adam;
    ebb_update update = *adam->update;
    op.update = &update;
    update.states[3].name = NULL;
    assert_null(ebb_optimizer_create(context, &op, EBB_TENSORS(p), (ebb_settings){0}));
    assert_error(EBB_ERROR_ARGUMENT, "state 3 of adam_update");
    update.settings[1].role = EBB_SETTING_STEP;
    assert_null(ebb_optimizer_create(context, &op, EBB_TENSORS(p), (ebb_settings){0}));
    assert_error(EBB_ERROR_ARGUMENT, "setting 1 of adam_update");
}

static void an_op_applies_to_all_or_to_none(void **state)
{
    const ebb_op *mul = ebb_find_op("mul");
    ebb_tensor a = leaf(VECTOR(1, 2)), b = leaf(VECTOR(3)), two = VECTOR(2);
    ebb_arguments calls[] = {{EBB_TENSORS(a, two)}, {EBB_TENSORS(b, a)}};
    ebb_apply_together(context, mul, calls, 2);
    assert_error(EBB_ERROR_SHAPE, "it is [1], and the result is [2]");
    calls[1].inputs = EBB_TENSORS(ebb_expand_as(b, a), two);
    ebb_apply_together(context, mul, calls, 2);
    assert_error(EBB_ERROR_ARGUMENT, "share memory");
    assert_values(a, 1, 2);
    calls[1].inputs = EBB_TENSORS(b, two);
    assert_int_equal(ebb_apply_together(context, mul, calls, 2), EBB_OK);
    assert_values(ebb_cat(EBB_TENSORS(a, b, two, ebb_zero_state(a)), 0), 2, 4, 6, 2, 0, 0);
    assert_true(ebb_is_grad_enabled(context) && ebb_is_leaf(a));
    ebb_apply_together(context, ebb_find_op("sum"), calls, 1);
    assert_error(EBB_ERROR_ARGUMENT, "no in-place op");
}

struct steps_seen {
    ebb_step_hooks *hooks;
    double gradients[3];
    bool quits, is_deleted;
};

static void note_step(ebb_tensor parameter, int index, void *user_data)
{
    struct steps_seen *seen = user_data;
    seen->gradients[index] += take_item(ebb_grad(parameter));
    if (seen->quits)
        ebb_step_hooks_free(seen->hooks);
    assert_false(seen->is_deleted);
}

static void note_deletion(void *user_data)
{
    ((struct steps_seen *)user_data)->is_deleted = true;
}

static void step_hooks_serve_any_optimizer_and_may_end_themselves(void **state)
{
    ebb_tensor a = leaf(VECTOR(2)), b = leaf(VECTOR(3));
    struct steps_seen seen = {0};
    seen.hooks =
        ebb_step_hooks_create(context, EBB_TENSORS(a, ONES(1), b), note_step, &seen, note_deletion);
    ebb_backward(ebb_mul(a, b));
    assert_true(seen.gradients[0] == 3 && seen.gradients[2] == 2 && ebb_is_none(ebb_grad(a)));
    ebb_step_hooks_reset(seen.hooks);
    seen.quits = true;
    ebb_backward(a);
    assert_true(seen.gradients[0] == 4 && seen.is_deleted);
    ebb_backward(b);
    assert_values(ebb_grad(b), 1);
    assert_true(ebb_identity_of(a) == ebb_identity_of(ebb_temporary(a)) &&
                ebb_identity_of(a) != ebb_identity_of(ebb_detach(a)) && !ebb_identity_of(EBB_NONE));
}

static void a_16_bit_parameter_keeps_what_rounding_loses(void **state)
{
    ebb_tensor w = leaf(ebb_cast(VECTOR(1, -2), EBB_BFLOAT16));
    ebb_optimizer *optimizer = ebb_sgd(context, EBB_TENSORS(w), 1e-3, (ebb_sgd_options){0});
    for (int step = 0; step < 100; step++) {
        ebb_zero_grad(optimizer);
        ebb_backward(ebb_sum(w));
        ebb_step(optimizer);
    }
    assert_identical(w, ebb_cast(VECTOR(0.9, -2.1), EBB_BFLOAT16));
    assert_int_equal(ebb_dtype_of(ebb_zero_state(w)), EBB_FLOAT32);
    assert_identical(ebb_zero_remainder(w), ebb_zeros(context, EBB_SHAPE(2), EBB_INT16));
    ebb_optimizer_free(optimizer);
}

TEST_MAIN(TEST(sgd_follows_pytorch), TEST(a_16_bit_parameter_keeps_what_rounding_loses),
          TEST(adam_and_adamw_follow_pytorch),
          TEST(a_moment_that_decays_to_a_subnormal_is_stored_as_0),
          TEST(a_step_skips_what_has_no_gradient_and_waits_on_an_error),
          TEST(a_step_makes_an_older_graph_stale),
          TEST(a_step_that_runs_out_of_memory_changes_no_parameter),
          TEST(bad_settings_and_parameters_are_refused),
          TEST(settings_follow_the_update_ops_descriptor), TEST(an_op_applies_to_all_or_to_none),
          TEST(step_hooks_serve_any_optimizer_and_may_end_themselves))
