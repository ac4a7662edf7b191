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

TEST_MAIN(TEST(a_guard_ends_a_program), TEST(arithmetic_on_a_symbol_is_refused),
          TEST(a_host_that_hides_symbols_is_called_once), TEST(a_step_trains_or_is_refused))
