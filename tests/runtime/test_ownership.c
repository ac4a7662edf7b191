#include "support/testing.h"

static size_t live_handles(void)
{
    return ebb_get_memory_stats(context).live_handles;
}

static void nested_calls_leave_only_the_result(void **state)
{
    ebb_tensor result = ebb_sum(ebb_mul(ebb_relu(VECTOR(1, -2)), VECTOR(3, 4)));
    assert_int_equal(live_handles(), 1);
    assert_values(result, 3);
    assert_int_equal(live_bytes(), 0);
}

static void one_handle_can_fill_two_slots(void **state)
{
    ebb_tensor x = VECTOR(2, 3), y = VECTOR(2, 3);
    assert_values(ebb_mul(x, x), 4, 9);
    assert_values(ebb_mul(y, ebb_borrow(y)), 4, 9);
    assert_int_equal(live_handles(), 0);
}

static void a_consumed_handle_names_its_consumer_and_the_remedy(void **state)
{
    ebb_tensor x = VECTOR(1, 2);
    ebb_tensor y = ebb_tanh(x);
    for (int step = 0; step < 3000; step++)
        y = ebb_neg(y);
    assert_true(ebb_is_failed(ebb_add(y, x)));
    assert_string_equal(ebb_get_error(context)->op, "add");
    assert_string_equal(ebb_get_error(context)->argument, "y");
    assert_error(EBB_ERROR_HANDLE, "consumed by tanh", "ebb_borrow");
    assert_int_equal(live_bytes(), 0);
}

static void a_freed_handle_never_reaches_the_next_tensor_in_its_slot(void **state)
{
    ebb_tensor stale = ONES(2);
    ebb_free(stale);
    ebb_tensor fresh = ONES(2);
    assert_ptr_equal(fresh.slot, stale.slot);
    ebb_free(stale);
    ebb_mul_scalar(stale, 2);
    assert_error(EBB_ERROR_HANDLE, "mul: x:", "freed");
    assert_values(fresh, 1, 1);
}

static void kept_and_borrowed_handles_survive_ops_and_scopes(void **state)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor kept = ebb_keep(VECTOR(1, -2)), temporary = VECTOR(5);
    assert_values(ebb_relu(kept), 1, 0);
    assert_values(ebb_neg(ebb_borrow(temporary)), -5);
    ebb_free(ebb_borrow(temporary));
    assert_true(ebb_is_valid(temporary));
    ebb_scope_end(scope);
    assert_false(ebb_is_valid(temporary));
    assert_values(kept, 1, -2);

    ebb_tensor second = ebb_keep(kept);
    assert_true(ebb_is_same(kept, second));
    ebb_free(kept);
    assert_values(ebb_move(second), 1, -2);
    assert_int_equal(live_handles(), 0);
}

static void a_scope_frees_only_its_own_and_can_return_one(void **state)
{
    ebb_tensor before = VECTOR(1);
    ebb_scope outer = ebb_scope_begin(context);
    ebb_scope inner = ebb_scope_begin(context);
    VECTOR(2);
    ebb_tensor result = ebb_scope_return(inner, VECTOR(3));
    assert_int_equal(live_handles(), 2);
    assert_values(ebb_borrow(result), 3);
    ebb_scope_end(outer);
    assert_false(ebb_is_valid(result));
    assert_values(before, 1);
}

static void the_first_error_sticks_and_flows_on(void **state)
{
    ebb_tensor w = leaf(ONES(2)), target = HOLD(VECTOR(1)), loss = ebb_sum(w);
    size_t before = live_handles();
    ebb_tensor bad = ebb_matmul(ONES(2, 3), ONES(4, 5));
    ebb_tensor later = ebb_linear(ONES(2), ONES(2, 2), bad);
    assert_true(ebb_is_failed(later));
    assert_false(ebb_is_none(later));
    ebb_add_scalar_(target, 1);
    assert_int_equal(ebb_backward(loss), EBB_ERROR_SHAPE);
    assert_int_equal(live_handles(), before - 1);
    assert_error(EBB_ERROR_SHAPE, "matmul", "[2, 3]", "[4, 5]");

    assert_true(ebb_is_none(ebb_grad(w)));
    assert_values(target, 1);
    ebb_linear(ONES(2), ONES(2, 2), bad);
    assert_error(EBB_ERROR_HANDLE, "linear: bias:", "failed");
    assert_values(ebb_sum(ONES(3)), 3);
}

static void handles_of_another_context_are_refused(void **state)
{
    ebb_context *other = ebb_context_create();
    ebb_add(ONES(2), ebb_ones(other, EBB_SHAPE(2), EBB_FLOAT32));
    assert_error(EBB_ERROR_HANDLE, "add: y:", "another context");
    assert_int_equal(ebb_check(other), EBB_OK);
    ebb_context_free(other);
}

static void calls_with_no_context_fail_quietly(void **state)
{
    assert_true(ebb_is_failed(ebb_relu(ebb_zeros(NULL, EBB_SHAPE(2), EBB_FLOAT32))));
    assert_true(ebb_is_failed(ebb_add(EBB_NONE, EBB_NONE)));
    assert_true(ebb_is_failed(ebb_parameter(EBB_NONE)));
    assert_true(isnan(ebb_item(EBB_NONE)));
    assert_int_not_equal(ebb_backward(EBB_NONE), EBB_OK);
    assert_int_not_equal(ebb_set_threads(NULL, 2), EBB_OK);
    assert_int_not_equal(ebb_set_requires_grad(EBB_NONE, true), EBB_OK);
    assert_int_not_equal(ebb_step(ebb_sgd(NULL, ebb_parameters(ebb_nn_linear(NULL, 2, 2)), 0.1,
                                          (ebb_sgd_options){0})),
                         EBB_OK);
    assert_int_equal(ebb_check(NULL), EBB_ERROR_MEMORY);
    ebb_context_free(NULL);
}

static void thread_states_keep_grad_mode_errors_and_scopes_apart(void **state)
{
    ebb_thread_state *other = ebb_thread_state_create(context);
    ebb_scope scope = ebb_scope_begin(context);
    ebb_set_grad_enabled(context, false);
    ebb_fail(context, EBB_ERROR_CALLBACK, "mine", NULL, "first thread");

    assert_null(ebb_thread_state_swap(context, other));
    assert_true(ebb_is_grad_enabled(context));
    ebb_tensor theirs = VECTOR(4);
    assert_ptr_equal(ebb_thread_state_swap(context, NULL), other);

    assert_false(ebb_is_grad_enabled(context));
    assert_error(EBB_ERROR_CALLBACK, "mine: first thread");
    ebb_scope_end(scope);
    assert_true(ebb_is_valid(theirs));
    ebb_thread_state_free(other);
    assert_false(ebb_is_valid(theirs));
}

TEST_MAIN(TEST(nested_calls_leave_only_the_result), TEST(one_handle_can_fill_two_slots),
          TEST(a_consumed_handle_names_its_consumer_and_the_remedy),
          TEST(a_freed_handle_never_reaches_the_next_tensor_in_its_slot),
          TEST(kept_and_borrowed_handles_survive_ops_and_scopes),
          TEST(a_scope_frees_only_its_own_and_can_return_one),
          TEST(the_first_error_sticks_and_flows_on), TEST(handles_of_another_context_are_refused),
          TEST(calls_with_no_context_fail_quietly),
          TEST(thread_states_keep_grad_mode_errors_and_scopes_apart))
