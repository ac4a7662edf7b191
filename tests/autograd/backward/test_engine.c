#include "support/testing.h"

static void gradients_accumulate_in_place_until_released(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2));
    ebb_backward(ebb_sum(ebb_mul(x, x)));
    ebb_tensor gradient = HOLD(ebb_grad(x));
    ebb_backward(ebb_sum(x));
    assert_values(gradient, 3, 5);
    ebb_set_grad(x, EBB_NONE);
    assert_true(ebb_is_none(ebb_grad(x)));
    ebb_set_grad(x, VECTOR(10, 20));
    ebb_backward(ebb_sum(x));
    assert_values(ebb_grad(x), 11, 21);
    ebb_set_grad(x, ebb_expand_as(VECTOR(7), x));
    ebb_backward(ebb_sum(x));
    assert_values(ebb_grad(x), 8, 8);
    ebb_set_grad(x, VECTOR(1));
    assert_error(EBB_ERROR_SHAPE, "set_grad", "[1]", "[2]");
}

static void a_second_backward_needs_retain_graph(void **state)
{
    ebb_tensor x = leaf(VECTOR(3)), loss = HOLD(ebb_mul(x, x));
    ebb_backward_with(loss, (ebb_backward_options){.retain_graph = true});
    ebb_backward(loss);
    assert_values(ebb_grad(x), 12);
    ebb_backward(loss);
    assert_error(EBB_ERROR_GRADIENT, "mul", "retain_graph");
}

static void a_root_must_need_a_gradient_and_have_one(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2));
    ebb_backward(ebb_sum(ebb_detach(x)));
    assert_error(EBB_ERROR_GRADIENT, "needs no gradient");
    ebb_backward(ebb_neg(x));
    assert_error(EBB_ERROR_SHAPE, "backward: root:", "[2]");
    ebb_backward_with(ebb_neg(x), (ebb_backward_options){VECTOR(1, 2, 3)});
    assert_error(EBB_ERROR_SHAPE, "[3]", "[2]");
    ebb_backward_with(x, (ebb_backward_options){INDICES(5, 6)});
    assert_values(ebb_grad(x), 5, 6);
}

static void detach_cuts_one_path_only(void **state)
{
    ebb_tensor x = leaf(VECTOR(3));
    ebb_backward(ebb_mul(x, ebb_detach(x)));
    assert_values(ebb_grad(x), 3);
}

static void only_floating_leaves_can_change_whether_they_need_gradients(void **state)
{
    ebb_tensor x = HOLD(VECTOR(2));
    assert_false(ebb_requires_grad(x));
    ebb_set_requires_grad(x, true);
    ebb_tensor y = HOLD(ebb_mul(x, x));
    assert_true(ebb_is_leaf(x) && !ebb_is_leaf(y) && ebb_requires_grad(y));
    ebb_set_requires_grad(y, false);
    assert_error(EBB_ERROR_GRADIENT, "ebb_detach");
    ebb_parameter(INDICES(1));
    assert_error(EBB_ERROR_DTYPE, "parameter", "int64");

    /* As when a GAN freezes its critic for the generator's turn. */
    ebb_set_requires_grad(x, false);
    assert_false(ebb_requires_grad(ebb_neg(x)));
    ebb_set_requires_grad(x, true);
    ebb_backward(y);
    assert_values(ebb_grad(x), 4);
}

static void a_shared_operand_gets_every_path(void **state)
{
    ebb_tensor x = leaf(VECTOR(1)), y = leaf(VECTOR(2));
    ebb_backward(ebb_div(x, ebb_add(x, y)));
    assert_values(ebb_grad(x), 2.0 / 9);
    assert_values(ebb_grad(y), -1.0 / 9);
}

static void leaves_never_share_a_gradient_buffer(void **state)
{
    for (int lent = 0; lent <= 1; lent++) {
        ebb_tensor x = leaf(VECTOR(1, 1)), y = leaf(VECTOR(2, 2)), supplied = VECTOR(3, 4);
        ebb_backward_with(ebb_add(x, y), (ebb_backward_options){ebb_borrow_if(supplied, lent)});
        ebb_mul_scalar_(ebb_grad(x), 10);
        assert_values(ebb_grad(x), 30, 40);
        assert_values(ebb_grad(y), 3, 4);
        if (lent)
            assert_values(supplied, 3, 4);
    }
}

static void a_leafs_own_gradient_can_be_the_upstream_one(void **state)
{
    ebb_tensor x = leaf(VECTOR(0)), y = leaf(VECTOR(0));
    ebb_set_grad(x, VECTOR(5));
    ebb_backward_with(ebb_add(x, ebb_neg(y)), (ebb_backward_options){ebb_grad(x)});
    assert_values(ebb_grad(x), 10);
    assert_values(ebb_grad(y), -5);
}

static void a_broadcast_gradient_takes_one_reduction_and_an_equal_one_none(void **state)
{
    ebb_tensor y = leaf(VECTOR(1, 2, 4)), loss = ebb_sum(ebb_div(ONES(2, 3), y));
    count_op("reduce_as");
    ebb_backward(loss);
    assert_int_equal(op_count(), 1);
    assert_values(ebb_grad(y), -2, -0.5, -0.125);

    ebb_tensor x = leaf(ONES(2, 3)), upstream = RANDOM(2, 3), sum = ebb_add(x, ONES(2, 3));
    const ebb_array *pinned = ebb_pin(upstream, EBB_READ);
    uintptr_t address = (uintptr_t)pinned->data;
    ebb_unpin(pinned);
    count_op("reduce_as");
    ebb_backward_with(sum, (ebb_backward_options){upstream});
    assert_int_equal(op_count(), 0);
    pinned = ebb_pin(ebb_grad(x), EBB_READ);
    assert_int_equal((uintptr_t)pinned->data, address);
    ebb_unpin(pinned);
}

static void mixed_dtypes_give_each_leaf_a_gradient_of_its_own(void **state)
{
    ebb_tensor narrow = leaf(VECTOR(2)),
               wide = leaf(tensor_of(EBB_FLOAT64, EBB_SHAPE(1), NUMBERS(3)));
    ebb_backward(ebb_mul(narrow, wide));
    assert_int_equal(ebb_dtype_of(ebb_grad(narrow)), EBB_FLOAT32);
    assert_values(ebb_grad(narrow), 3);
    assert_values(ebb_grad(wide), 2);
}

static void a_callers_buffer_can_be_refilled_before_backward(void **state)
{
    float buffer[] = {1, -2};
    ebb_tensor weight = leaf(ONES(1, 2));
    ebb_tensor x = ebb_wrap(context, buffer, EBB_SHAPE(2), EBB_FLOAT32, (ebb_wrap_options){0});
    ebb_tensor loss = ebb_linear(ebb_neg(x), weight, EBB_NONE);
    assert_true(buffer[0] == 1);
    buffer[0] = buffer[1] = 99;
    ebb_backward(loss);
    assert_values(ebb_grad(weight), -1, 2);

    x = HOLD(ebb_wrap(context, buffer, EBB_SHAPE(2), EBB_FLOAT32, (ebb_wrap_options){0}));
    loss = ebb_linear(x, weight, EBB_NONE);
    ebb_mark_modified(x);
    ebb_backward(loss);
    assert_error(EBB_ERROR_VERSION, "linear: x:");
}

static void the_users_tensors_are_never_overwritten_by_backward(void **state)
{
    ebb_tensor x = leaf(FLOATS(EBB_SHAPE(1, 2), 0, 0)), p = HOLD(ebb_softmax(x, 1));
    ebb_tensor loss = HOLD(ebb_cross_entropy(p, INDICES(0)));
    ebb_backward(loss);
    assert_values(loss, 0.693147);
    assert_values(ebb_grad(x), -0.25, 0.25);
    assert_values(p, 0.5, 0.5);
}

TEST_MAIN(TEST(gradients_accumulate_in_place_until_released),
          TEST(a_second_backward_needs_retain_graph),
          TEST(a_root_must_need_a_gradient_and_have_one), TEST(detach_cuts_one_path_only),
          TEST(only_floating_leaves_can_change_whether_they_need_gradients),
          TEST(a_shared_operand_gets_every_path), TEST(leaves_never_share_a_gradient_buffer),
          TEST(a_leafs_own_gradient_can_be_the_upstream_one),
          TEST(a_broadcast_gradient_takes_one_reduction_and_an_equal_one_none),
          TEST(mixed_dtypes_give_each_leaf_a_gradient_of_its_own),
          TEST(a_callers_buffer_can_be_refilled_before_backward),
          TEST(the_users_tensors_are_never_overwritten_by_backward))
