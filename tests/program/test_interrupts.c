/* The interrupt callback: wherever it stops the work, nothing leaks and no parameter has changed.
 */
#include "program/programs.h"

static int polls_left;

/* Once it has asked to stop it goes on asking, as a signal's flag would. */
static bool count_down(void *unused)
{
    return polls_left-- <= 0;
}

static void interrupt_after(int polls)
{
    polls_left = polls;
    ebb_set_interrupt_callback(context, polls < 0 ? NULL : count_down, NULL);
}

struct training {
    ebb_module *model;
    ebb_optimizer *optimizer;
    ebb_tensor x;
    ebb_program *program;
};

static struct training begin_training(void)
{
    ebb_module *model =
        ebb_nn_sequential(context, EBB_MODULES(ebb_nn_linear(context, 3, 4), ebb_nn_relu(context),
                                               ebb_nn_linear(context, 4, 2)));
    return (struct training){model,
                             ebb_sgd(context, ebb_parameters(model), 0.1, (ebb_sgd_options){0}),
                             HOLD(RANDOM(5, 3))};
}

static void end_training(const struct training *training)
{
    ebb_program_free(training->program);
    ebb_optimizer_free(training->optimizer);
    ebb_module_free(training->model);
}

static ebb_tensor all_parameters(const struct training *training)
{
    const ebb_tensors parameters = ebb_parameters(training->model);
    ebb_tensor flat[4];
    for (int index = 0; index < 4; index++)
        flat[index] = ebb_reshape(ebb_detach(parameters.items[index]), EBB_SHAPE(-1));
    return ebb_cat((ebb_tensors){flat, 4}, 0);
}

static void eager_step(struct training *training)
{
    ebb_backward(ebb_sum(ebb_tanh(ebb_forward(training->model, training->x))));
    ebb_step(training->optimizer);
    ebb_zero_grad(training->optimizer);
}

/* Interrupts the step at each poll in turn, and returns how many there were. */
static int interrupt_everywhere(void (*step)(struct training *), struct training *training)
{
    const ebb_tensor before = HOLD(all_parameters(training));
    const size_t bytes = live_bytes();
    for (int polls = 0;; polls++) {
        interrupt_after(polls);
        step(training);
        interrupt_after(-1);
        if (!ebb_check(context)) {
            assert_true(take_item(ebb_any(ebb_ne(all_parameters(training), before))));
            return polls;
        }
        assert_error(EBB_ERROR_INTERRUPTED, "interrupted");
        ebb_zero_grad(training->optimizer);
        assert_int_equal(live_bytes(), bytes);
        assert_identical(all_parameters(training), before);
    }
}

static void a_step_stops_at_each_op_and_node(void **state)
{
    struct training training = begin_training();
    eager_step(&training);
    assert_true(interrupt_everywhere(eager_step, &training) >= 5 + 5 + 4); /* and four leaves */
    end_training(&training);
}

static void a_backward_that_has_stepped_a_parameter_runs_to_its_end(void **state)
{
    struct training training = begin_training();
    ebb_set_step_in_backward(training.optimizer, true);
    eager_step(&training);
    const int polls = interrupt_everywhere(eager_step, &training);
    assert_true(polls > 5);
    assert_int_equal(interrupt_everywhere(eager_step, &training), polls);
    end_training(&training);
}

/* Ops that compute come between its writes. It reads a size, so that its capture is checked. */
static void shrink_parameters(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    const ebb_tensors parameters = ebb_parameters(((struct training *)user_data)->model);
    ebb_tensor rate = HOLD(
        ebb_div_scalar(ebb_mean(ebb_slice(INPUT(0), 0, 0, ebb_symbolic_size(INPUT(0), 0), 1)), 8));
    const bool recording = ebb_set_grad_enabled(context, false);
    for (int index = 0; index < parameters.count; index++)
        ebb_sub_(parameters.items[index], ebb_mul(parameters.items[index], rate));
    ebb_set_grad_enabled(context, recording);
    RETURN(rate);
}

static void run_captured(struct training *training)
{
    ebb_free(ebb_program_forward(training->program, training->x));
}

static ebb_program *capture_shrinking(struct training *training)
{
    return ebb_capture(context, shrink_parameters, EBB_TENSORS(training->x), EBB_DYNAMIC({0, 0}),
                       training);
}

static void a_program_that_has_written_a_weight_runs_to_its_end(void **state)
{
    struct training training = begin_training();
    training.program = capture_shrinking(&training);
    run_captured(&training); /* which gives x a view group, for as long as x lives */
    const int polls = interrupt_everywhere(run_captured, &training);
    assert_true(polls >= 3);
    assert_int_equal(interrupt_everywhere(run_captured, &training), polls);
    end_training(&training);
}

static void a_capture_never_hides_an_interrupt(void **state)
{
    int polls = 0;
    for (bool finished = false; !finished; polls++) {
        struct training training = begin_training();
        interrupt_after(polls);
        training.program = capture_shrinking(&training);
        finished = polls_left >= 0;
        interrupt_after(-1);
        if (!finished)
            assert_error(EBB_ERROR_INTERRUPTED, "interrupted");
        end_training(&training);
    }
    assert_true(polls > 30);
}

FUNCTION(first_input)
{
    RETURN(INPUT(0));
}

FUNCTION(spin)
{
    ebb_while_loop(context, first_input, first_input, inputs, NULL, results);
}

static void an_endless_loop_with_no_op_stops(void **state)
{
    ebb_program *program = ebb_capture(context, spin, EBB_TENSORS(VECTOR(0)), EBB_STATIC, NULL);
    ebb_tensor one = VECTOR(1);
    interrupt_after(100);
    ebb_program_forward(program, one);
    interrupt_after(-1);
    assert_error(EBB_ERROR_INTERRUPTED, "while_loop");
    ebb_program_free(program);
}

TEST_MAIN(TEST(a_step_stops_at_each_op_and_node),
          TEST(a_backward_that_has_stepped_a_parameter_runs_to_its_end),
          TEST(a_program_that_has_written_a_weight_runs_to_its_end),
          TEST(a_capture_never_hides_an_interrupt), TEST(an_endless_loop_with_no_op_stops))
