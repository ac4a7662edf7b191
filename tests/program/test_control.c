/* cond and while_loop: their gradients, their memory and their errors. */
#include "autograd/remat/measuring.h"
#include "program/programs.h"

FUNCTION(square_first)
{
    RETURN(ebb_mul(INPUT(0), INPUT(0)));
}

FUNCTION(triple_second)
{
    RETURN(ebb_mul_scalar(INPUT(1), 3));
}

FUNCTION(branching)
{
    ebb_cond(ebb_gt_scalar(ebb_sum(INPUT(0)), 0), square_first, triple_second, inputs, NULL,
             results);
}

static void the_gradient_goes_to_the_branch_that_ran(void **state)
{
    ebb_program *program =
        ebb_capture(context, branching, EBB_TENSORS(ONES(1), ONES(1)), EBB_STATIC, NULL);
    assert_ops(program, "sum gt cond mul mul");
    for (int sign = -1; sign <= 1; sign += 2) {
        ebb_tensor x = leaf(VECTOR(2.0 * sign)), y = leaf(VECTOR(5));
        ebb_backward(result_of(program, EBB_TENSORS(x, y), 0));
        assert_true(ebb_is_none(ebb_grad(sign > 0 ? y : x)));
        assert_values(ebb_grad(sign > 0 ? x : y), sign > 0 ? 4 : 3);
    }
    ebb_program_free(program);
}

/* The loop's variables are the iterations left, a state and a weight. */
FUNCTION(has_passes_left)
{
    RETURN(ebb_gt_scalar(INPUT(0), 0));
}

FUNCTION(recur)
{
    RETURN(ebb_sub_scalar(INPUT(0), 1));
    RETURN(ebb_tanh(ebb_matmul(INPUT(1), INPUT(2))));
    RETURN(INPUT(2));
}

FUNCTION(looping)
{
    ebb_while_loop(context, has_passes_left, recur, inputs, NULL, results);
}

static void a_loop_holds_a_state_per_iteration_and_never_a_weight(void **state)
{
    ebb_tensor h = HOLD(RANDOM(1, 256)), weight = leaf(ebb_mul_scalar(RANDOM(256, 256), 0.06));
    ebb_program *program =
        ebb_capture(context, looping, EBB_TENSORS(VECTOR(1), h, weight), EBB_STATIC, NULL);
    ebb_tensor narrow = leaf(ONES(1, 1));
    size_t base = live_bytes();
    ebb_list graph = {0};
    looping(EBB_TENSORS(VECTOR(100), ONES(1, 1), narrow), &graph, NULL);
    size_t of_nodes = live_bytes() - base;
    ebb_list_free(&graph);
    ebb_tensor last = result_of(program, EBB_TENSORS(VECTOR(100), h, weight), 1);
    assert_in_range(live_bytes() - base - of_nodes, 95 << 10, 105 << 10);
    ebb_free(last);

    ebb_set_grad_enabled(context, false);
    size_t peaks[2];
    for (int index = 0; index < 2; index++) {
        base = start_measuring();
        ebb_free(result_of(program, EBB_TENSORS(VECTOR(index ? 1000 : 3), h, weight), 1));
        peaks[index] = peak_above(base);
    }
    assert_int_equal(peaks[1], peaks[0]);
    ebb_program_free(program);
}

FUNCTION(double_rows)
{
    RETURN(ebb_sub_scalar(INPUT(0), 1));
    RETURN(ebb_cat(EBB_TENSORS(INPUT(1), INPUT(1)), 0));
}

FUNCTION(growing)
{
    ebb_while_loop(context, has_passes_left, double_rows, inputs, NULL, results);
}

static void count_warning(const char *message, void *count)
{
    ++*(int *)count;
    assert_non_null(strstr(message, "variable 1 from [2, 3] to [4, 3]"));
}

static void a_loop_warns_once_if_a_known_shape_changes(void **state)
{
    int warnings = 0;
    ebb_set_warning_callback(context, count_warning, &warnings);
    ebb_tensors inputs = EBB_TENSORS(HOLD(VECTOR(3)), HOLD(ONES(2, 3)));
    ebb_list eager = {0};
    growing(inputs, &eager, NULL);
    ebb_list_free(&eager);
    assert_int_equal(warnings, 1);
    for (int dynamic = 0; dynamic <= 1; dynamic++) {
        ebb_program *program =
            ebb_capture(context, growing, inputs, dynamic ? EBB_DYNAMIC({1, 0}) : EBB_STATIC, NULL);
        assert_shape(result_of(program, EBB_TENSORS(VECTOR(2), ONES(2, 3)), 1), EBB_SHAPE(8, 3));
        assert_int_equal(warnings, 2);
        ebb_program_free(program);
    }
}

FUNCTION(nested)
{
    if ((*(int *)user_data)-- > 0)
        ebb_cond(INPUT(0), nested, square_first, inputs, user_data, results);
    else
        RETURN(INPUT(0));
}

static void nesting_has_a_limit(void **state)
{
    ebb_program *program =
        ebb_capture(context, nested, EBB_TENSORS(ONES(1)), EBB_STATIC, &(int){32});
    assert_values(ebb_program_forward(program, VECTOR(3)), 3);
    ebb_program_free(program);
    assert_null(ebb_capture(context, nested, EBB_TENSORS(ONES(1)), EBB_STATIC, &(int){33}));
    assert_error(EBB_ERROR_CAPTURE, "at most 32 deep");
}

static void bad_arguments_are_named(void **state)
{
    ebb_list results = {0};
    ebb_cond(ONES(2), square_first, square_first, EBB_TENSORS(ONES(1)), NULL, &results);
    assert_error(EBB_ERROR_SHAPE, "predicate", "[2]");
    ebb_cond(ONES(1), NULL, NULL, EBB_TENSORS(ONES(1)), NULL, &results);
    assert_error(EBB_ERROR_ARGUMENT, "NULL");
    ebb_cond(ONES(1), square_first, NULL, EBB_TENSORS(ONES(1)), NULL, NULL);
    assert_error(EBB_ERROR_ARGUMENT, "NULL");
    ebb_while_loop(context, has_passes_left, square_first, EBB_TENSORS(ONES(1), ONES(1)), NULL,
                   &results);
    assert_error(EBB_ERROR_ARGUMENT, "1 values for 2 variables");
    ebb_while_loop(context, double_rows, square_first, EBB_TENSORS(ONES(1), ONES(1)), NULL,
                   &results);
    assert_error(EBB_ERROR_ARGUMENT, "condition");
    ebb_while_loop(context, has_passes_left, double_rows, EBB_TENSORS(INDICES(1), ONES(1)), NULL,
                   &results);
    assert_error(EBB_ERROR_DTYPE, "variable 0 from int64 [1] into float32 [1]");
    assert_int_equal(results.count, 0);
}

FUNCTION(with_gradient)
{
    ebb_list looped = {0}, chosen = {0};
    looping(inputs, &looped, NULL);
    if (looped.count)
        branching((ebb_tensors){looped.items + 1, 2}, &chosen, NULL);
    if (chosen.count)
        RETURN(ebb_differentiate(ebb_sum(chosen.items[0]), INPUT(2), (ebb_backward_options){0}));
    ebb_list_free(&looped);
    ebb_list_free(&chosen);
}

static void attempt_capture(void *unused)
{
    ebb_tensors inputs = EBB_TENSORS(HOLD(VECTOR(2)), HOLD(ONES(2, 2)), leaf(ONES(2, 2)));
    ebb_program *program = ebb_capture(context, with_gradient, inputs, EBB_DYNAMIC({1, 0}), NULL);
    result_of(program, inputs, 0);
    ebb_program_free(program);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(attempt_capture, NULL) > 200);
}

TEST_MAIN(TEST(the_gradient_goes_to_the_branch_that_ran),
          TEST(a_loop_holds_a_state_per_iteration_and_never_a_weight),
          TEST(a_loop_warns_once_if_a_known_shape_changes), TEST(nesting_has_a_limit),
          TEST(bad_arguments_are_named), TEST(running_out_of_memory_anywhere_leaks_nothing))
