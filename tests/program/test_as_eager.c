/* A capture gives a program that does what its function does, or it is refused. */
#include "support/testing.h"

enum use { AS_IT_IS, DOUBLED, INVERTED, IS_ONE, IS_TWO, IS_EVEN, IS_LARGE, CAPPED };

static void scale(ebb_tensors inputs, ebb_list *results, void *use)
{
    ebb_tensor x = inputs.items[0];
    int64_t n = ebb_symbolic_size(x, 0);
    const double factors[] = {(double)n,      2.0 * (double)n,        1.0 / (double)n,
                              n == 1 ? 5 : 7, n == 2 ? 5 : 7,         n % 2 ? 5 : 7,
                              n > 64 ? 5 : 7, (double)(n < 8 ? n : 8)};
    ebb_free(ebb_dropout(ebb_borrow(x), 0.5, true)); /* dead code, which draws a key */
    ebb_list_append(results, ebb_mul_scalar(x, factors[*(enum use *)use]));
}

static void arithmetic_on_a_symbol_is_refused(void **state)
{
    for (enum use use = AS_IT_IS; use <= CAPPED; use++) {
        ebb_program *program =
            ebb_capture(context, scale, EBB_TENSORS(ONES(3)), EBB_DYNAMIC({0, 0}), &use);
        if (use == AS_IT_IS)
            assert_values(ebb_program_forward(program, ONES(2)), 2, 2);
        else
            assert_error(EBB_ERROR_CAPTURE, "dynamic size");
        ebb_program_free(program);
    }
}

static void count_and_scale(ebb_tensors inputs, ebb_list *results, void *calls)
{
    ++*(int *)calls;
    double n = ebb_symbolic_real(ebb_size_tensor(inputs.items[0], 0));
    ebb_list_append(results, ebb_mul_scalar(inputs.items[0], n));
}

static void a_host_that_hides_symbols_is_called_once(void **state)
{
    for (int opaque = 0; opaque <= 1; opaque++) {
        int calls = 0;
        ebb_program *program =
            ebb_capture_with(context, count_and_scale, EBB_TENSORS(ONES(3)), EBB_DYNAMIC({0, 0}),
                             &calls, (ebb_capture_options){.opaque_symbols = opaque});
        assert_int_equal(calls, opaque ? 1 : 6);
        assert_values(ebb_program_forward(program, ONES(2)), 2, 2);
        ebb_program_free(program);
    }
}

struct run {
    ebb_tensor weight;
    ebb_optimizer *optimizer;
};

static void step(ebb_tensors inputs, ebb_list *results, void *argument)
{
    const struct run *run = argument;
    ebb_zero_grad(run->optimizer);
    ebb_tensor loss = ebb_sum(ebb_mul(inputs.items[0], run->weight));
    ebb_backward(ebb_borrow(loss));
    ebb_step(run->optimizer);
    ebb_list_append(results, loss);
}

static ebb_program *capture_step(struct run *run)
{
    return ebb_capture(context, step, EBB_TENSORS(ONES(1)), EBB_STATIC, run);
}

static void step_eagerly(const struct run *run)
{
    ebb_backward(ebb_sum(run->weight));
    ebb_step(run->optimizer);
}

static void a_step_trains_or_is_refused(void **state)
{
    struct run run = {leaf(VECTOR(10))};
    run.optimizer = ebb_sgd(context, EBB_TENSORS(run.weight), 1, (ebb_sgd_options){0});
    ebb_program *program = capture_step(&run);
    assert_values(ebb_program_forward(program, ONES(1)), 9);
    assert_values(ebb_program_forward(program, ONES(1)), 8);
    ebb_set_requires_grad(run.weight, false);
    ebb_program_forward(program, ONES(1));
    assert_error(EBB_ERROR_CAPTURE, "frozen");
    ebb_set_requires_grad(run.weight, true);
    ebb_set_learning_rate(run.optimizer, 0);
    ebb_program_forward(program, ONES(1));
    assert_error(EBB_ERROR_CAPTURE, "settings", "capture it again");
    ebb_program_free(program);
    ebb_set_schedule(run.optimizer, (ebb_schedule){.warmup_steps = 5});
    assert_null(capture_step(&run));
    assert_error(EBB_ERROR_CAPTURE, "schedule");
    ebb_optimizer_free(run.optimizer);

    run.optimizer =
        ebb_sgd(context, EBB_TENSORS(run.weight), 1, (ebb_sgd_options){.momentum = 0.5});
    assert_null(capture_step(&run));
    assert_error(EBB_ERROR_CAPTURE, "first step");
    ebb_optimizer_free(run.optimizer);

    run.optimizer = ebb_adam(context, EBB_TENSORS(run.weight), 1, (ebb_adam_options){0});
    step_eagerly(&run);
    assert_null(capture_step(&run));
    assert_error(EBB_ERROR_CAPTURE, "counts its steps");
    ebb_optimizer_free(run.optimizer);
}

static void guard_and_negate(ebb_tensors inputs, ebb_list *results, void *witness)
{
    ebb_guard_program(*(ebb_tensor *)witness, "it is stale");
    ebb_list_append(results, ebb_neg(inputs.items[0]));
}

static void a_guard_ends_a_program(void **state)
{
    ebb_tensor witness = HOLD(ONES(1));
    ebb_program *program =
        ebb_capture(context, guard_and_negate, EBB_TENSORS(ONES(1)), EBB_STATIC, &witness);
    assert_values(ebb_program_forward(program, ONES(1)), -1);
    ebb_mark_modified(witness);
    ebb_program_forward(program, ONES(1));
    assert_error(EBB_ERROR_CAPTURE, "it is stale");
    ebb_program_free(program);
}

static void drop_unless_single(ebb_tensors inputs, ebb_list *results, void *unused)
{
    const bool is_single = ebb_symbolic_size(inputs.items[0], 0) == 1;
    ebb_list_append(results, is_single ? ebb_clone(inputs.items[0])
                                       : ebb_dropout(inputs.items[0], 0.5, true));
}

static void a_draw_that_depends_on_a_size_is_refused(void **state)
{
    assert_null(
        ebb_capture(context, drop_unless_single, EBB_TENSORS(ONES(3)), EBB_DYNAMIC({0, 0}), NULL));
    assert_error(EBB_ERROR_CAPTURE, "dynamic sizes are 1");
}

enum making { A_CACHE, A_TOTAL, A_DRAW, A_REPLACEMENT, A_PARAMETER, A_LAYER };

struct lazy_model {
    ebb_module *module;
    enum making making;
};

static void make_and_add(ebb_tensors inputs, ebb_list *results, void *argument)
{
    const struct lazy_model *model = argument;
    ebb_module *module = model->module;
    const enum making making = model->making;
    if (making == A_LAYER && !ebb_has_child(module, "head"))
        ebb_set_child(module, "head", ebb_nn_linear(context, 2, 2));
    if (!ebb_has_member(module, "state"))
        (making == A_PARAMETER ? ebb_set_parameter : ebb_set_buffer)(
            module, "state",
            making == A_DRAW ? ebb_randn(context, EBB_SHAPE(2), EBB_FLOAT32) : ONES(2));
    if (making == A_TOTAL)
        ebb_add_(ebb_member(module, "state"), inputs.items[0]);
    if (making == A_REPLACEMENT)
        ebb_set_buffer(module, "state", ebb_add(ebb_member(module, "state"), inputs.items[0]));
    ebb_list_append(results, ebb_add(ebb_member(module, "state"), inputs.items[0]));
}

static void state_that_a_first_call_makes_must_change_no_later_one(void **state)
{
    for (enum making making = A_CACHE; making <= A_LAYER; making++) {
        struct lazy_model model = {ebb_nn_module(context, NULL), making};
        ebb_program *program =
            ebb_capture(context, make_and_add, EBB_TENSORS(VECTOR(0, 0)), EBB_STATIC, &model);
        if (making == A_CACHE)
            assert_values(ebb_program_forward(program, ONES(2)), 2, 2);
        else
            assert_error(EBB_ERROR_CAPTURE,
                         making >= A_PARAMETER ? "new parameters" : "sets state");
        ebb_program_free(program);
        ebb_module_free(model.module);
    }
}

static void scale_by_calls(ebb_tensors inputs, ebb_list *results, void *calls)
{
    ebb_note_host_state(context, "the count");
    ebb_list_append(results, ebb_mul_scalar(inputs.items[0], ++*(int *)calls));
}

static void a_host_may_ask_for_the_check(void **state)
{
    assert_int_equal(ebb_note_host_state(context, "outside a capture"), EBB_OK);
    assert_null(ebb_capture(context, scale_by_calls, EBB_TENSORS(ONES(1)), EBB_STATIC, &(int){0}));
    assert_error(EBB_ERROR_CAPTURE, "sets the count");
}

TEST_MAIN(TEST(state_that_a_first_call_makes_must_change_no_later_one),
          TEST(a_host_may_ask_for_the_check), TEST(a_draw_that_depends_on_a_size_is_refused),
          TEST(a_guard_ends_a_program), TEST(arithmetic_on_a_symbol_is_refused),
          TEST(a_host_that_hides_symbols_is_called_once), TEST(a_step_trains_or_is_refused))
