/* Gradients for chosen inputs, from several roots, and of gradients. */
#include "support/testing.h"

#define OPTIONS(...) ((ebb_backward_options){__VA_ARGS__})

static void only_the_paths_to_the_inputs_run_and_no_leaf_accumulates(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), w = leaf(VECTOR(3, 4));
    ebb_tensor side = HOLD(ebb_tanh(w)), middle = HOLD(ebb_mul(x, x));
    ebb_tensor root = HOLD(ebb_sum(ebb_add(ebb_mul_scalar(middle, 3), side)));
    count_op("tanh_backward");
    assert_values(ebb_differentiate(root, middle, OPTIONS(.retain_graph = true)), 3, 3);
    assert_values(ebb_differentiate(root, x, OPTIONS(0)), 6, 12);
    assert_int_equal(op_count(), 0);
    assert_true(ebb_is_none(ebb_grad(x)) && ebb_is_none(ebb_grad(w)));
    /* The path that did not run still has its data. */
    ebb_backward(ebb_sum(side));
    assert_int_equal(op_count(), 1);
}

static void a_result_is_a_view_of_the_given_gradient_only_if_that_is_allowed(void **state)
{
    for (int allowed = 0; allowed <= 1; allowed++) {
        ebb_tensor x = leaf(VECTOR(1, 2)), given = leaf(VECTOR(3, 4));
        ebb_backward_options options = {.gradient = given, .allow_views = allowed};
        ebb_tensor result = HOLD(ebb_differentiate(ebb_add_scalar(x, 1), x, options));
        ebb_tensor product = HOLD(ebb_differentiate(ebb_mul_scalar(x, 2), x, options));
        assert_false(ebb_requires_grad(result));
        ebb_free(ebb_mul_scalar_(ebb_detach(given), 2));
        assert_values(result, allowed ? 6 : 3, allowed ? 8 : 4);
        assert_values(product, 6, 8);
    }
}

static void an_input_that_gets_no_gradient_is_an_error_unless_allowed(void **state)
{
    ebb_tensor x = leaf(VECTOR(1)), unused = leaf(VECTOR(2)), results[3];
    ebb_tensors inputs = EBB_TENSORS(x, unused, x);
    ebb_differentiate_all(EBB_TENSORS(ebb_mul(x, x)), inputs, results, OPTIONS(0));
    assert_error(EBB_ERROR_GRADIENT, "differentiate: input:", "number 1", "allow_unused");
    assert_true(ebb_is_failed(results[0]));
    ebb_differentiate_all(EBB_TENSORS(ebb_mul(x, x)), inputs, results,
                          OPTIONS(.allow_unused = true));
    assert_true(ebb_is_none(results[1]));
    assert_values(ebb_add_scalar_(results[0], 5), 7);
    assert_values(results[2], 2);
    ebb_differentiate(ebb_mul(x, x), VECTOR(1), OPTIONS(.allow_unused = true));
    assert_error(EBB_ERROR_GRADIENT, "needs no gradient");
}

static void several_roots_add_up_even_when_one_leads_to_another(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), square = HOLD(ebb_mul(x, x));
    ebb_backward_all(
        EBB_TENSORS(square, ebb_sum(ebb_mul(square, x)), square, x),
        OPTIONS(.gradients = EBB_TENSORS(VECTOR(1, 0), EBB_NONE, VECTOR(0, 10), VECTOR(100, 100))));
    assert_values(ebb_grad(x), 2 + 3 + 100, 12 + 40 + 100);
    ebb_backward_all(EBB_TENSORS(x, x), OPTIONS(.gradients = EBB_TENSORS(VECTOR(1, 1))));
    assert_error(EBB_ERROR_ARGUMENT, "there are 1, for 2 roots");
}

static void backward_can_be_held_to_some_inputs(void **state)
{
    ebb_tensor x = leaf(VECTOR(2)), w = leaf(VECTOR(3)), product = HOLD(ebb_mul(x, w));
    ebb_backward_with(ebb_mul(product, product), OPTIONS(.inputs = EBB_TENSORS(w, product)));
    assert_true(ebb_is_none(ebb_grad(x)));
    assert_values(ebb_grad(w), 24);
    assert_values(ebb_grad(product), 12);
}

static void a_quotient_has_its_second_derivatives(void **state)
{
    ebb_tensor x = leaf(VECTOR(3)), y = leaf(VECTOR(2));
    ebb_backward(ebb_differentiate(ebb_div(x, y), y, OPTIONS(.create_graph = true)));
    assert_values(ebb_grad(y), 0.75);
    assert_values(ebb_grad(x), -0.25);
}

static void gradients_can_be_taken_to_any_order(void **state)
{
    ebb_tensor x = leaf(VECTOR(0, 2)), value = ebb_pow_scalar(x, 3);
    const double expected[][2] = {{0, 12}, {0, 12}, {6, 6}, {0, 0}, {0, 0}, {0, 0}};
    for (int order = 0; order < LENGTH(expected); order++) {
        value = ebb_differentiate(ebb_sum(value), x, OPTIONS(.create_graph = true));
        assert_values(ebb_borrow(value), expected[order][0], expected[order][1]);
    }
}

static void a_rectified_network_has_a_second_derivative_of_zero(void **state)
{
    ebb_tensor x = leaf(VECTOR(-1, 2));
    ebb_tensor slope = ebb_differentiate(ebb_sum(ebb_leaky_relu(ebb_relu(x), 0.1)), x,
                                         OPTIONS(.create_graph = true));
    assert_values(ebb_differentiate(ebb_sum(slope), x, OPTIONS(0)), 0, 0);
}

static void a_leafs_gradient_with_a_history_is_replaced_and_never_written(void **state)
{
    ebb_tensor x = leaf(VECTOR(3));
    ebb_backward_with(ebb_exp(ebb_sub_scalar(x, 3)), OPTIONS(.create_graph = true));
    ebb_tensor first = HOLD(ebb_grad(x));
    ebb_backward(ebb_mul(first, first));
    assert_values(first, 1);
    assert_values(ebb_grad(x), 1 + 2);
}

static void a_created_graph_can_release_the_old_one(void **state)
{
    ebb_tensor x = leaf(VECTOR(3)), root = HOLD(ebb_mul(x, x));
    ebb_tensor slope =
        ebb_differentiate(root, x, OPTIONS(.create_graph = true, .release_graph = true));
    assert_values(ebb_differentiate(slope, x, OPTIONS(0)), 2);
    ebb_backward(root);
    assert_error(EBB_ERROR_GRADIENT, "retain_graph");
}

static ebb_tensor double_it(ebb_tensor gradient, void *unused)
{
    return ebb_mul_scalar(gradient, 2);
}

static void a_retained_gradient_comes_after_hooks_and_adds_up(void **state)
{
    ebb_tensor x = leaf(VECTOR(1)), h = HOLD(ebb_mul_scalar(x, 3));
    ebb_retain_grad(h);
    ebb_retain_grad(h);
    ebb_add_hook(h, double_it, NULL, NULL);
    for (int pass = 0; pass < 2; pass++)
        ebb_backward_with(ebb_mul_scalar(h, 5), OPTIONS(.retain_graph = true));
    assert_values(ebb_grad(h), 20);
    assert_values(ebb_grad(x), 60);
    assert_true(ebb_retains_grad(h) && !ebb_retains_grad(x));
    ebb_retain_grad(HOLD(VECTOR(1)));
    assert_error(EBB_ERROR_GRADIENT, "retain_grad", "needs no gradient");
}

static void a_retained_gradient_follows_writes_and_holds_no_tensor(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 1)), h = HOLD(ebb_mul_scalar(x, 3)), gone = ebb_mul_scalar(x, 0);
    ebb_retain_grad(h);
    ebb_retain_grad(gone);
    ebb_tensor first = ebb_mul_scalar_(ebb_select(h, 0, 0), 7);
    ebb_backward(ebb_add(ebb_mul_scalar(first, 2), ebb_sum(gone)));
    assert_values(ebb_grad(h), 2, 0);
    assert_values(ebb_grad(x), 42, 0);
}

static ebb_tensor step_and_release(ebb_tensor parameter, void *calls)
{
    ++*(int *)calls;
    ebb_sub_(parameter, ebb_grad(parameter));
    ebb_set_grad(parameter, EBB_NONE);
    return EBB_NONE;
}

static void an_accumulation_hook_runs_once_with_the_whole_gradient(void **state)
{
    ebb_tensor w = leaf(VECTOR(3));
    int calls = 0;
    ebb_add_accumulation_hook(w, step_and_release, &calls, NULL);
    ebb_consume(ebb_differentiate(ebb_mul(w, w), w, OPTIONS(0)));
    ebb_backward(ebb_add(ebb_mul(w, w), w));
    assert_int_equal(calls, 1);
    assert_values(w, 3 - 7);
    assert_true(ebb_is_none(ebb_grad(w)));
    ebb_add_accumulation_hook(HOLD(ebb_neg(w)), step_and_release, &calls, NULL);
    assert_error(EBB_ERROR_GRADIENT, "no leaf");
}

static void new_data_keeps_a_leafs_graph_and_hooks(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), root = ebb_sum(ebb_mul(x, x)), old = ebb_detach(x);
    ebb_add_hook(x, double_it, NULL, NULL);
    ebb_set_data(x, ebb_cast(VECTOR(7, 7), EBB_FLOAT64));
    ebb_backward(root);
    assert_int_equal(ebb_dtype_of(HOLD(ebb_grad(x))), EBB_FLOAT64);
    assert_values(ebb_grad(x), 4, 8);
    assert_values(old, 1, 2);
    root = ebb_sum(x);
    ebb_set_data(x, VECTOR(1, 2, 3));
    ebb_backward(root);
    assert_error(EBB_ERROR_SHAPE, "[2]", "[3]");
    ebb_set_data(x, INDICES(1));
    assert_error(EBB_ERROR_GRADIENT, "set_data", "int64");
}

static void take_two_orders(void *unused)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), h = HOLD(ebb_gelu(x)), results[2];
    ebb_retain_grad(h);
    ebb_differentiate_all(EBB_TENSORS(ebb_sum(h), ebb_sum(ebb_mul(h, x))), EBB_TENSORS(x, h),
                          results, OPTIONS(.create_graph = true));
    ebb_backward_with(ebb_sum(ebb_mul(results[0], results[1])), OPTIONS(.create_graph = true));
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(take_two_orders, NULL) > 100);
}

TEST_MAIN(TEST(a_result_is_a_view_of_the_given_gradient_only_if_that_is_allowed),
          TEST(only_the_paths_to_the_inputs_run_and_no_leaf_accumulates),
          TEST(an_input_that_gets_no_gradient_is_an_error_unless_allowed),
          TEST(several_roots_add_up_even_when_one_leads_to_another),
          TEST(backward_can_be_held_to_some_inputs), TEST(a_quotient_has_its_second_derivatives),
          TEST(gradients_can_be_taken_to_any_order),
          TEST(a_rectified_network_has_a_second_derivative_of_zero),
          TEST(a_leafs_gradient_with_a_history_is_replaced_and_never_written),
          TEST(a_created_graph_can_release_the_old_one),
          TEST(a_retained_gradient_comes_after_hooks_and_adds_up),
          TEST(a_retained_gradient_follows_writes_and_holds_no_tensor),
          TEST(an_accumulation_hook_runs_once_with_the_whole_gradient),
          TEST(new_data_keeps_a_leafs_graph_and_hooks),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
