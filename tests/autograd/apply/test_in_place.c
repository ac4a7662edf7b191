#include "support/testing.h"

#define FOR_EACH_MODE              \
    for (ebb_memory_mode mode = 0; \
         ebb_memory_mode_name(mode) && !ebb_set_memory_mode(context, mode); mode++)

static void versions_are_checked_on_data_slots_only(void **state)
{
    FOR_EACH_MODE {
        ebb_tensor x = leaf(VECTOR(1, 2)), h = HOLD(ebb_mul_scalar(x, 2));
        ebb_tensor shifted = ebb_add_scalar(h, 1), squared = ebb_mul(h, h);
        ebb_add_scalar_(h, 5);
        ebb_backward(ebb_sum(shifted));
        assert_values(ebb_grad(x), 2, 2);
        ebb_backward(ebb_sum(squared));
        assert_error(EBB_ERROR_VERSION, "mul:", "saved at version 0", "now at version 1");
    }
}

static void a_changed_output_is_an_error_even_after_its_handle_goes(void **state)
{
    FOR_EACH_MODE {
        ebb_tensor y = ebb_relu(leaf(VECTOR(-1, 2)));
        ebb_backward(ebb_sum(ebb_add_scalar_(y, 5)));
        assert_error(EBB_ERROR_VERSION, "relu: output:");
    }
}

static void a_write_through_any_alias_is_seen(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), constant = HOLD(VECTOR(3, 4));
    ebb_tensor loss = ebb_sum(ebb_mul(x, constant));
    ebb_neg_(ebb_select(ebb_detach(constant), 0, 1));
    ebb_backward(loss);
    assert_error(EBB_ERROR_VERSION, "mul: y:");
}

static void an_operand_that_overlaps_the_target_is_read_first(void **state)
{
    ebb_tensor a = HOLD(FLOATS(EBB_SHAPE(2, 2), 0, 1, 2, 3));
    assert_values(ebb_add_(a, ebb_transpose(a, 0, 1)), 0, 3, 3, 6);
    assert_values(ebb_sub_(a, ebb_select(a, 0, 0)), 0, 0, 3, 3);

    float buffer[100];
    for (int index = 0; index < LENGTH(buffer); index++)
        buffer[index] = (float)index;
    ebb_tensor front = ebb_wrap(context, buffer, EBB_SHAPE(99), EBB_FLOAT32, (ebb_wrap_options){0});
    ebb_add_(ebb_wrap(context, buffer + 1, EBB_SHAPE(99), EBB_FLOAT32, (ebb_wrap_options){0}),
             front);
    for (int index = 1; index < LENGTH(buffer); index++)
        assert_int_equal(buffer[index], 2 * index - 1);
}

static void an_op_that_needs_its_old_target_saves_a_copy(void **state)
{
    ebb_tensor x = leaf(VECTOR(2, 3)), h = ebb_clone(x);
    ebb_mul_(h, h);
    assert_values(ebb_borrow(h), 4, 9);
    ebb_backward(ebb_sum(ebb_div_(h, x)));
    assert_values(ebb_grad(x), 1, 1);
}

static void a_write_through_a_view_reaches_the_base_and_the_other_views(void **state)
{
    ebb_tensor x = leaf(VECTOR(-1, 2, -3, 4)), w = leaf(VECTOR(10));
    ebb_tensor base = HOLD(ebb_clone(x));
    ebb_relu_(ebb_slice(base, 0, 0, 2, 1));
    ebb_backward_with(base, (ebb_backward_options){VECTOR(1, 2, 3, 4), .retain_graph = true});
    assert_values(ebb_grad(x), 0, 2, 3, 4);

    ebb_set_grad(x, EBB_NONE);
    base = HOLD(ebb_clone(x));
    ebb_tensor tail = HOLD(ebb_slice(base, 0, 1, 4, 1));
    ebb_mul_(ebb_slice(base, 0, 0, 2, 1), w);
    ebb_backward_with(tail, (ebb_backward_options){VECTOR(1, 2, 3)});
    assert_values(ebb_grad(x), 0, 10, 2, 3);
    assert_values(ebb_grad(w), 2);
}

static void filling_a_plain_buffer_gives_it_a_history(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)),
               buffer = HOLD(ebb_zeros(context, EBB_SHAPE(3, 2), EBB_FLOAT32));
    ebb_tensor column = HOLD(ebb_select(buffer, 1, 0));
    for (int row = 0; row < 3; row++)
        ebb_copy_(ebb_select(buffer, 0, row), ebb_mul_scalar(x, row + 1));
    assert_true(ebb_requires_grad(buffer) && ebb_requires_grad(column) && !ebb_is_leaf(buffer));
    ebb_backward(ebb_sum(column));
    assert_values(ebb_grad(x), 6, 0);
}

static void writes_that_would_lose_a_gradient_are_refused(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), h = HOLD(ebb_neg(x));
    ebb_add_scalar_(x, 1);
    assert_error(EBB_ERROR_GRADIENT, "add_: x:", "leaf");
    ebb_relu_(ebb_select(x, 0, 0));
    assert_error(EBB_ERROR_GRADIENT, "leaf");
    ebb_apply_in_place(ebb_find_op("sgd_update"), EBB_TENSORS(h, ONES(2)), NULL);
    assert_error(EBB_ERROR_GRADIENT, "this write has none");

    ebb_set_grad_enabled(context, false);
    ebb_tensor unrecorded = ebb_select(h, 0, 0);
    assert_values(ebb_add_scalar_(x, 1), 2, 3);
    ebb_set_grad_enabled(context, true);
    ebb_mul_scalar_(unrecorded, 2);
    assert_error(EBB_ERROR_GRADIENT, "recording off");
    assert_values(h, -1, -2);
}

static void a_result_must_fit_its_target(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, 2)), integers = HOLD(INDICES(1, 2));
    ebb_add_(x, ONES(2, 2));
    assert_error(EBB_ERROR_SHAPE, "add_: x:", "[2]", "[2, 2]");
    ebb_div_(integers, integers);
    assert_error(EBB_ERROR_DTYPE, "int64", "float32");
    ebb_neg_(ebb_expand_as(x, ONES(3, 2)));
    assert_error(EBB_ERROR_ARGUMENT, "share memory");
    ebb_apply_in_place(ebb_find_op("sum"), EBB_TENSORS(x), NULL);
    assert_error(EBB_ERROR_ARGUMENT, "no in-place form");
    assert_values(x, 1, 2);
    assert_int_equal(ebb_version_of(x), 0);
}

static void a_wider_operand_is_computed_wide_and_stored_narrow(void **state)
{
    ebb_tensor x = leaf(VECTOR(2, 3)),
               wide = leaf(tensor_of(EBB_FLOAT64, EBB_SHAPE(2), NUMBERS(5, 7)));
    ebb_tensor h = ebb_mul_(ebb_clone(x), wide);
    assert_int_equal(ebb_dtype_of(h), EBB_FLOAT32);
    assert_values(ebb_borrow(h), 10, 21);
    ebb_backward(ebb_sum(h));
    assert_values(ebb_grad(x), 5, 7);
    assert_values(ebb_grad(wide), 2, 3);
}

static void a_failed_write_does_not_strand_its_target(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2));
    size_t before = live_bytes();
    assert_true(ebb_is_failed(ebb_sum(ebb_relu_(ebb_add_(ebb_tanh(x), ONES(3))))));
    assert_error(EBB_ERROR_SHAPE, "add_");
    assert_int_equal(live_bytes(), before);
}

static void an_unrecorded_view_of_a_rewritten_base_is_no_constant(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), h = HOLD(ebb_neg(x));
    ebb_set_grad_enabled(context, false);
    ebb_tensor view = ebb_select(h, 0, 0);
    ebb_set_grad_enabled(context, true);
    ebb_mul_(h, x);
    ebb_mul(view, x);
    assert_error(EBB_ERROR_GRADIENT, "mul:", "recording off", "make the view again");
}

static void write_through_view(void *base)
{
    ebb_tensor target = *(ebb_tensor *)base;
    ebb_mul_(ebb_select(target, 0, 0), ebb_select(target, 0, 1));
}

static void a_write_that_runs_out_of_memory_changes_nothing(void **state)
{
    use_failing_allocator();
    ebb_tensor x = leaf(VECTOR(2, 3)), base = HOLD(ebb_clone(x));
    ebb_free(ebb_select(base, 0, 0));
    assert_true(fail_each_allocation(write_through_view, &base) > 5);
    assert_values(base, 6, 3);
    ebb_backward(ebb_sum(base));
    assert_values(ebb_grad(x), 3, 3);
}

static void data_that_pytorch_does_not_save_survives_a_write(void **state)
{
    for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
        ebb_set_memory_mode(context, mode);
        ebb_tensor x = leaf(VECTOR(0, 0)), logits = HOLD(ebb_mul_scalar(x, 1));
        ebb_tensor loss = ebb_cross_entropy(logits, ebb_select(INDICES(0), 0, 0));
        ebb_add_(logits, VECTOR(50, 0));
        ebb_backward(ebb_add(loss, ebb_sum(logits)));
        assert_values(ebb_grad(x), 0.5, 1.5);
        assert_values(logits, 50, 0);
    }
}

TEST_MAIN(TEST(data_that_pytorch_does_not_save_survives_a_write),
          TEST(a_failed_write_does_not_strand_its_target),
          TEST(an_unrecorded_view_of_a_rewritten_base_is_no_constant),
          TEST(versions_are_checked_on_data_slots_only),
          TEST(a_changed_output_is_an_error_even_after_its_handle_goes),
          TEST(a_write_through_any_alias_is_seen),
          TEST(an_operand_that_overlaps_the_target_is_read_first),
          TEST(an_op_that_needs_its_old_target_saves_a_copy),
          TEST(a_write_through_a_view_reaches_the_base_and_the_other_views),
          TEST(filling_a_plain_buffer_gives_it_a_history),
          TEST(writes_that_would_lose_a_gradient_are_refused), TEST(a_result_must_fit_its_target),
          TEST(a_wider_operand_is_computed_wide_and_stored_narrow),
          TEST(a_write_that_runs_out_of_memory_changes_nothing))
