/* Asking a program about itself, and printing it. */
#include "support/captured_text.h"

/* The slope is an attribute, which each run reads from the third input. */
static void leaky_difference(ebb_tensors inputs, ebb_list *results, void *unused)
{
    double slope = ebb_symbolic_real(inputs.items[2]);
    ebb_list_append(results, ebb_leaky_relu(ebb_sub(inputs.items[0], inputs.items[1]), slope));
    ebb_list_append(results, ebb_neg(inputs.items[1]));
}

static ebb_program *capture_sample(void)
{
    return ebb_capture(context, leaky_difference, EBB_TENSORS(ONES(2), ONES(2), VECTOR(0.5)),
                       EBB_STATIC, NULL);
}

static void a_symbolic_real_is_read_anew_in_each_run(void **state)
{
    assert_true(ebb_symbolic_real(VECTOR(2.5)) == 2.5);
    ebb_program *program = capture_sample();
    ebb_list results = {0};
    ebb_program_run(program, EBB_TENSORS(VECTOR(1, 9), VECTOR(5, 2), VECTOR(0.25)), &results);
    assert_no_error();
    assert_values(results.items[0], -1, 7);
    ebb_list_free(&results);
    ebb_program_free(program);
}

static void a_program_counts_its_inputs_and_outputs(void **state)
{
    ebb_program *program = capture_sample();
    assert_int_equal(ebb_program_input_count(program), 3);
    assert_int_equal(ebb_program_output_count(program), 2);
    ebb_program_free(program);
}

static void the_structure_is_copied_and_a_pruned_program_has_none(void **state)
{
    char text[] = "a pair";
    ebb_program *program = capture_sample();
    assert_string_equal(ebb_program_structure(program), "");
    assert_int_equal(ebb_program_set_structure(program, text), EBB_OK);
    text[0] = 'A';
    assert_string_equal(ebb_program_structure(program), "a pair");
    ebb_program *pruned = ebb_program_prune(program, EBB_INTEGERS(1), EBB_INTEGERS(1));
    assert_no_error();
    assert_string_equal(ebb_program_structure(pruned), "");
    ebb_program_free(pruned);
    ebb_program_free(program);
}

static void printing_gives_a_line_per_op(void **state)
{
    ebb_program *program = capture_sample();
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_program_print(program, stream), EBB_OK);
    fclose(stream);
    assert_captured("program(%0: float32 [2], %1: float32 [2], %2: float32 [1]):\n");
    assert_captured(" = sub(%0, %1");
    assert_captured(" = neg(%1)\n");
    ebb_program_free(program);
}

TEST_MAIN(TEST(a_symbolic_real_is_read_anew_in_each_run),
          TEST(a_program_counts_its_inputs_and_outputs),
          TEST(the_structure_is_copied_and_a_pruned_program_has_none),
          TEST(printing_gives_a_line_per_op))
