/* Tracing a function into a program: dead-code elimination, symbolic sizes, what is refused, and
 * liveness in a run. */
#include "autograd/remat/measuring.h"
#include "program/programs.h"

FUNCTION(doubled_and_rectified)
{
    RETURN(ebb_relu_(ebb_mul_scalar(INPUT(0), 2)));
}

static void an_output_that_was_written_needs_no_op_to_protect_it(void **state)
{
    ebb_program *program =
        ebb_capture(context, doubled_and_rectified, EBB_TENSORS(ONES(2)), EBB_STATIC, NULL);
    assert_ops(program, "mul relu_");
    assert_values(ebb_program_forward(program, VECTOR(-1, 2)), 0, 4);
    ebb_program_forward(program, ONES(3));
    assert_error(EBB_ERROR_SHAPE, "input 0", "float32 [3], and must be float32 [2]");
    ebb_program_forward(program, INDICES(1, 2));
    assert_error(EBB_ERROR_DTYPE, "int64 [2]");
    result_of(program, EBB_TENSORS(ONES(2), ONES(2)), 0);
    assert_error(EBB_ERROR_ARGUMENT, "there are 2, and it takes 1");
    result_of(program, EBB_TENSORS(EBB_NONE), 0);
    assert_error(EBB_ERROR_ARGUMENT, "input 0");
    ebb_program_free(program);
}

FUNCTION(read_then_written)
{
    ebb_tensor y = ebb_mul_scalar(INPUT(0), 2);
    RETURN(ebb_add_scalar(ebb_borrow(y), 1));
    RETURN(ebb_add_scalar_(y, 10));
}

static void pruning_follows_the_last_writer(void **state)
{
    ebb_program *whole =
        ebb_capture(context, read_then_written, EBB_TENSORS(ONES(1)), EBB_STATIC, NULL);
    const char *ops[] = {"mul add", "mul add_"};
    for (int output = 0; output < 2; output++) {
        ebb_program *program = ebb_program_prune(whole, EBB_INTEGERS(0), EBB_INTEGERS(output));
        assert_ops(program, ops[output]);
        assert_values(ebb_program_forward(program, ONES(1)), output ? 12 : 3);
        ebb_program_free(program);
    }
    assert_null(ebb_program_prune(whole, (ebb_integers){0}, EBB_INTEGERS(0)));
    assert_error(EBB_ERROR_ARGUMENT, "need input 0");
    assert_null(ebb_program_prune(whole, EBB_INTEGERS(0, 0), EBB_INTEGERS(0)));
    assert_error(EBB_ERROR_ARGUMENT, "twice");
    assert_null(ebb_program_prune(whole, EBB_INTEGERS(0), EBB_INTEGERS(2)));
    assert_error(EBB_ERROR_INDEX, "outputs");
    ebb_program_free(whole);
}

FUNCTION(added_to_a_constant)
{
    RETURN(ebb_add_(ebb_from_data(context, (float[]){1, 2}, EBB_SHAPE(2), EBB_FLOAT32), INPUT(0)));
    ebb_tensor filled = ebb_empty(context, EBB_SHAPE(1), EBB_FLOAT32);
    const ebb_array *array = ebb_pin(filled, EBB_WRITE);
    *(float *)array->data = 7;
    ebb_unpin(array);
    RETURN(filled);
}

static void each_run_finds_a_constant_as_new(void **state)
{
    ebb_program *program =
        ebb_capture(context, added_to_a_constant, EBB_TENSORS(ONES(2)), EBB_STATIC, NULL);
    for (int run = 0; run < 2; run++) {
        assert_values(result_of(program, EBB_TENSORS(VECTOR(10, 20)), 0), 11, 22);
        assert_values(ebb_add_scalar_(result_of(program, EBB_TENSORS(ONES(2)), 1), 1), 8);
    }
    assert_int_equal(ebb_program_weights(program).count, 0);
    ebb_program_free(program);
}

FUNCTION(with_sizes)
{
    ebb_tensor x = INPUT(0), rows = ebb_size_tensor(x, 0);
    int64_t twice = ebb_symbolic_integer(ebb_mul(rows, ebb_integer_for(rows, ebb_size(x, 1))));
    ebb_tensor steps = ebb_arange(context, 0, (double)twice, 1, EBB_FLOAT32);
    RETURN(ebb_div_scalar(ebb_add(ebb_reshape(x, EBB_SHAPE(twice)), steps),
                          (double)ebb_symbolic_size(x, 0)));
}

static void a_size_stays_symbolic_as_a_size_and_as_a_number(void **state)
{
    ebb_program *program =
        ebb_capture(context, with_sizes, EBB_TENSORS(ONES(1, 2)), EBB_DYNAMIC({0, 0, 1, 4}), NULL);
    assert_values(ebb_program_forward(program, ONES(2, 2)), 0.5, 1, 1.5, 2);
    ebb_program_forward(program, ONES(5, 2));
    assert_error(EBB_ERROR_SHAPE, "dimension 0 has size 5", "out of range", "at most 4");
    ebb_program_forward(program, ONES(0, 2));
    assert_error(EBB_ERROR_SHAPE, "at least 1");
    ebb_program_free(program);
    ebb_list eager = {0};
    with_sizes(EBB_TENSORS(HOLD(ONES(2, 2))), &eager, NULL);
    assert_values(eager.items[0], 0.5, 1, 1.5, 2);
    ebb_list_free(&eager);
}

static ebb_tensor leave_alone(ebb_tensor gradient, void *unused)
{
    return EBB_NONE;
}

FUNCTION(unrepeatable)
{
    ebb_tensor x = INPUT(0), parts[1];
    switch (*(int *)user_data) {
    case 0:
        ebb_item(ebb_sum(x));
        break;
    case 1:
        ebb_size(ebb_neg(x), 0);
        break;
    case 2:
        ebb_shape_of(x);
        break;
    case 3:
        ebb_zeros(context, EBB_SHAPE(ebb_symbolic_size(x, 0) + 1), EBB_FLOAT32);
        break;
    case 4:
        ebb_unbind(x, 0, parts, 1);
        break;
    case 5:
        ebb_squeeze(x, EBB_ALL_DIMS);
        break;
    case 6:
        ebb_add_hook(leaf(x), leave_alone, NULL, NULL);
        break;
    case 7:
        ebb_manual_seed(context, 1);
        break;
    case 8:
        ebb_sum_over(x, EBB_INTEGERS(ebb_symbolic_size(x, 0)), false);
        break;
    default:
        ebb_capture(context, doubled_and_rectified, inputs, EBB_STATIC, NULL);
    }
}

static void what_a_program_could_not_repeat_is_refused(void **state)
{
    const char *phrases[] = {"Branch with cond",      "ebb_symbolic_size", "dynamic", "arithmetic",
                             "number of its results", "rank depends",      "hook",    "seed",
                             "same in every run",     "in progress"};
    for (int kind = 0; kind < LENGTH(phrases); kind++) {
        assert_null(ebb_capture(context, unrepeatable, EBB_TENSORS(ONES(1, 2)), EBB_DYNAMIC({0, 0}),
                                &kind));
        assert_error(EBB_ERROR_CAPTURE, phrases[kind]);
        assert_false(ebb_is_capturing(context));
    }
    const ebb_dynamic_dim wrong[] = {{1, 0}, {0, 2}, {0, 1, 3}, {0, 1, 0, 1}, {0, 0, -1}};
    for (int index = 0; index < LENGTH(wrong); index++) {
        assert_null(ebb_capture(context, doubled_and_rectified, EBB_TENSORS(ONES(1, 2)),
                                (ebb_dynamic_dims){&wrong[index], 1}, NULL));
        assert_error(index < 2 ? EBB_ERROR_INDEX : EBB_ERROR_ARGUMENT, "dynamic");
    }
}

FUNCTION(long_chain)
{
    ebb_tensor first = ebb_neg(INPUT(0)), h = ebb_exp(ebb_borrow(first));
    for (int step = 0; step < 20; step++)
        h = ebb_tanh(h);
    RETURN(ebb_reshape_as(h, first));
}

static void a_run_frees_each_value_after_its_last_read_and_reuses_its_buffer(void **state)
{
    ebb_tensor x = HOLD(RANDOM(SQUARE));
    ebb_program *program =
        ebb_capture(context, long_chain, EBB_TENSORS(ONES(1, 512)), EBB_DYNAMIC({0, 0}), NULL);
    size_t base = start_measuring();
    ebb_free(ebb_program_forward(program, x));
    assert_mebibytes(peak_above(base), 1);
    assert_int_equal(live_bytes(), base);
    ebb_program_free(program);
}

struct training {
    ebb_module *model;
    ebb_optimizer *optimizer;
};

FUNCTION(training_step)
{
    const struct training *training = user_data;
    ebb_zero_grad(training->optimizer);
    ebb_tensor logits = ebb_forward(training->model, INPUT(0));
    RETURN(ebb_borrow(logits));
    ebb_backward(ebb_cross_entropy(logits, INPUT(1)));
    ebb_step(training->optimizer);
    ebb_tensors parameters = ebb_parameters(training->model);
    for (int index = 0; index < parameters.count; index++)
        RETURN(parameters.items[index]);
}

static struct training create_training(void)
{
    ebb_manual_seed(context, 4);
    ebb_module *first = ebb_nn_linear(context, 3, 4), *last = ebb_nn_linear(context, 4, 2);
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(first, ebb_nn_relu(context), last));
    return (struct training){model,
                             ebb_sgd(context, ebb_parameters(model), 0.1, (ebb_sgd_options){0})};
}

static void free_training(struct training training)
{
    ebb_optimizer_free(training.optimizer);
    ebb_module_free(training.model);
}

static void a_training_step_trains_and_prunes_to_its_logits(void **state)
{
    struct training eager = create_training(), captured = create_training();
    ebb_tensors small = EBB_TENSORS(HOLD(RANDOM(1, 3)), HOLD(INDICES(1))),
                large = EBB_TENSORS(HOLD(RANDOM(3, 3)), HOLD(INDICES(0, 1, 1)));
    ebb_program *step =
        ebb_capture(context, training_step, small, EBB_DYNAMIC({0, 0}, {1, 0}), &captured);
    ebb_list expected = {0};
    training_step(small, &expected, &eager);
    for (int run = 0; run < 3; run++) {
        ebb_list_free(&expected);
        training_step(large, &expected, &eager);
        assert_identical(result_of(step, large, 0), expected.items[0]);
    }
    ebb_list_free(&expected);
    ebb_program *logits = ebb_program_prune(step, EBB_INTEGERS(0), EBB_INTEGERS(0));
    assert_ops(logits, "linear relu linear");
    assert_identical(ebb_program_forward(logits, large.items[0]),
                     ebb_forward(eager.model, large.items[0]));
    ebb_program_free(logits);
    ebb_program_free(step);
    free_training(eager);
    free_training(captured);
}

static void attempt_capture(void *unused)
{
    struct training training = create_training();
    ebb_tensors inputs = EBB_TENSORS(HOLD(RANDOM(2, 3)), HOLD(INDICES(0, 1)));
    ebb_program *program =
        ebb_capture(context, training_step, inputs, EBB_DYNAMIC({0, 0}, {1, 0}), &training);
    result_of(program, inputs, 0);
    ebb_program_free(program);
    free_training(training);
    program = ebb_capture(context, with_sizes, EBB_TENSORS(ONES(1, 2)), EBB_DYNAMIC({0, 0}), NULL);
    ebb_program_forward(program, ONES(2, 2));
    ebb_program_free(program);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(attempt_capture, NULL) > 200);
}

TEST_MAIN(TEST(an_output_that_was_written_needs_no_op_to_protect_it),
          TEST(pruning_follows_the_last_writer), TEST(each_run_finds_a_constant_as_new),
          TEST(a_size_stays_symbolic_as_a_size_and_as_a_number),
          TEST(what_a_program_could_not_repeat_is_refused),
          TEST(a_run_frees_each_value_after_its_last_read_and_reuses_its_buffer),
          TEST(a_training_step_trains_and_prunes_to_its_logits),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
