/* Nodes for computations that the caller ran: what autograd.Function is made of. */
#include "support/testing.h"

/* exp(x), from its saved result. */
static void exponential_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0, ebb_mul(ebb_output_gradient(call, 0), ebb_saved_tensor(call, 0)));
}

static const ebb_op exponential = {"exponential", .inputs = {{"x"}},
                                   .backward = exponential_backward};

static void count_deletion(void *deletions)
{
    ++*(int *)deletions;
}

static ebb_tensor record_exponential(ebb_tensors inputs, bool in_place, int *deletions)
{
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_tensor output = HOLD((in_place ? ebb_exp_ : ebb_exp)(inputs.items[0])), result;
    ebb_set_grad_enabled(context, recording);
    ebb_record(context, &exponential,
               (ebb_record_options){inputs,
                                    EBB_TENSORS(output),
                                    EBB_TENSORS(output),
                                    {inputs.items, in_place},
                                    .state = deletions,
                                    deletions ? count_deletion : NULL},
               &result);
    return result;
}

static ebb_tensor both_ways(ebb_tensors inputs, void *unused)
{
    ebb_tensor base = HOLD(record_exponential(inputs, false, NULL)),
               copy = HOLD(ebb_mul_scalar(base, 0.5));
    ebb_consume(
        record_exponential(EBB_TENSORS(HOLD(ebb_slice(copy, 0, 1, EBB_END, 1))), true, NULL));
    return ebb_mul(base, copy);
}

static void a_saved_output_has_its_history_even_through_a_written_view(void **state)
{
    ebb_tensor x = leaf(ebb_cast(VECTOR(0.1, -0.3, 0.2), EBB_FLOAT64));
    ebb_gradcheck(both_ways, EBB_TENSORS(x), NULL, (ebb_gradcheck_options){.order = 3});
    assert_no_error();
}

static void the_state_goes_with_the_node_or_at_once(void **state)
{
    int deletions = 0;
    ebb_scope scope = ebb_scope_begin(context);
    assert_false(
        ebb_requires_grad(record_exponential(EBB_TENSORS(HOLD(VECTOR(1))), false, &deletions)));
    assert_int_equal(deletions, 1);
    ebb_tensor result = record_exponential(EBB_TENSORS(leaf(VECTOR(1))), false, &deletions);
    assert_string_equal(ebb_producer_name(result), "exponential");
    assert_int_equal(deletions, 1);
    ebb_scope_end(scope);
    assert_int_equal(deletions, 2);
    record_exponential(EBB_TENSORS(leaf(VECTOR(1))), true, &deletions);
    assert_error(EBB_ERROR_GRADIENT, "exponential", "leaf");
    assert_int_equal(deletions, 3);
}

static void reverse_gradient(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0, ebb_neg(ebb_output_gradient(call, 0)));
}

static void an_input_that_comes_back_is_a_view_that_refuses_writes(void **state)
{
    static const ebb_op reversal = {"reversal", .inputs = {{"x"}}, .backward = reverse_gradient};
    ebb_tensor x = leaf(VECTOR(1)), h = HOLD(ebb_mul_scalar(x, 2)), result;
    ebb_record(context, &reversal, (ebb_record_options){EBB_TENSORS(h), EBB_TENSORS(h)}, &result);
    ebb_mul_scalar_(result, 2);
    assert_error(EBB_ERROR_GRADIENT, "custom op");
    ebb_backward(ebb_add(ebb_mul_scalar(result, 10), h));
    assert_values(ebb_grad(x), -20 + 2);
}

static void run_both_ways(void *unused)
{
    ebb_backward(ebb_sum(ebb_checkpoint(both_ways, EBB_TENSORS(leaf(VECTOR(1, 2))), NULL, NULL)));
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(run_both_ways, NULL) > 30);
}

TEST_MAIN(TEST(a_saved_output_has_its_history_even_through_a_written_view),
          TEST(the_state_goes_with_the_node_or_at_once),
          TEST(an_input_that_comes_back_is_a_view_that_refuses_writes),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
