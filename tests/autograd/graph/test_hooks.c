#include "support/testing.h"

static ebb_tensor scale(ebb_tensor gradient, void *factor)
{
    return ebb_mul_scalar(gradient, *(double *)factor);
}

static ebb_tensor add_one_in_place(ebb_tensor gradient, void *unused)
{
    ebb_add_scalar_(gradient, 1);
    return EBB_NONE;
}

static ebb_tensor keep_gradient(ebb_tensor gradient, void *place)
{
    *(ebb_tensor *)place = ebb_keep(gradient);
    return EBB_NONE;
}

static void hooks_get_the_whole_gradient_in_order_and_outlive_the_tensor(void **state)
{
    ebb_tensor x = leaf(VECTOR(3)), h = ebb_neg(x), seen = EBB_NONE;
    ebb_add_hook(h, add_one_in_place, NULL, NULL);
    ebb_add_hook(h, scale, &(double){10}, NULL);
    ebb_add_hook(h, keep_gradient, &seen, NULL);
    ebb_backward(ebb_mul(h, h));
    assert_values(ebb_move(seen), -50);
    assert_values(ebb_grad(x), 50);
}

static void a_hook_that_writes_changes_only_its_own_gradient(void **state)
{
    ebb_tensor x = leaf(VECTOR(0, 0)), y = leaf(VECTOR(0, 0));
    ebb_add_hook(x, add_one_in_place, NULL, NULL);
    ebb_add_hook(y, add_one_in_place, NULL, NULL);
    ebb_backward(ebb_sum(ebb_add(x, y)));
    assert_values(ebb_grad(x), 2, 2);
    assert_values(ebb_grad(y), 2, 2);
}

struct removal {
    ebb_hook_id id;
    int calls, deletions;
};

static ebb_tensor remove_self(ebb_tensor gradient, void *argument)
{
    struct removal *removal = argument;
    ebb_remove_hook(context, removal->id);
    removal->calls += removal->deletions == 0;
    return EBB_NONE;
}

static void note_deletion(void *removal)
{
    ((struct removal *)removal)->deletions++;
}

static void a_hook_can_remove_itself_and_its_deleter_runs_once(void **state)
{
    struct removal removal = {0}, with_graph = {0}, refused = {0};
    ebb_tensor x = leaf(VECTOR(1));
    removal.id = ebb_add_hook(x, remove_self, &removal, note_deletion);
    ebb_add_hook(x, scale, &(double){2}, NULL);
    ebb_backward(x);
    ebb_backward(x);
    ebb_remove_hook(context, removal.id);
    assert_true(removal.calls == 1 && removal.deletions == 1);
    assert_values(ebb_grad(x), 4);

    ebb_tensor h = ebb_neg(x);
    ebb_add_hook(h, remove_self, &with_graph, note_deletion);
    ebb_free(h);
    assert_true(with_graph.calls == 0 && with_graph.deletions == 1);
    assert_int_equal(ebb_add_hook(VECTOR(1), remove_self, &refused, note_deletion), 0);
    assert_error(EBB_ERROR_GRADIENT, "add_hook", "needs no gradient");
    assert_int_equal(refused.deletions, 1);
}

static ebb_tensor give_up(ebb_tensor gradient, void *unused)
{
    ebb_fail(context, EBB_ERROR_CALLBACK, "my_hook", NULL, "saw %g", ebb_item(gradient));
    return EBB_NONE;
}

static ebb_tensor reshape_wrongly(ebb_tensor gradient, void *unused)
{
    return ebb_unsqueeze(gradient, 0);
}

static void a_failing_hook_stops_backward_and_the_next_one_works(void **state)
{
    ebb_tensor x = leaf(VECTOR(1));
    ebb_hook_id id = ebb_add_hook(x, give_up, NULL, NULL);
    ebb_backward(ebb_neg(x));
    assert_error(EBB_ERROR_CALLBACK, "my_hook: saw -1");
    ebb_remove_hook(context, id);
    id = ebb_add_hook(x, reshape_wrongly, NULL, NULL);
    ebb_backward(ebb_neg(x));
    assert_error(EBB_ERROR_SHAPE, "hook", "[1, 1]");
    assert_true(ebb_is_none(ebb_grad(x)) && ebb_is_grad_enabled(context));
    ebb_remove_hook(context, id);
    ebb_backward(ebb_neg(x));
    assert_values(ebb_grad(x), -1);
}

static ebb_tensor run_inner_backward(ebb_tensor gradient, void *shared)
{
    ebb_set_grad_enabled(context, true);
    ebb_tensor loss = ebb_mul_scalar(*(ebb_tensor *)shared, 100);
    ebb_set_grad_enabled(context, false);
    ebb_backward_with(loss, (ebb_backward_options){.retain_graph = true});
    return EBB_NONE;
}

static void a_hook_can_run_backward_over_the_same_nodes(void **state)
{
    ebb_tensor x = leaf(VECTOR(3)), shared = HOLD(ebb_mul(x, x)), h = ebb_neg(shared);
    ebb_add_hook(h, run_inner_backward, &shared, NULL);
    ebb_backward(ebb_add(h, ebb_mul_scalar(shared, 2)));
    assert_values(ebb_grad(x), 6 * (100 - 1 + 2));
}

static ebb_tensor free_handle(ebb_tensor gradient, void *handle)
{
    ebb_free(*(ebb_tensor *)handle);
    return EBB_NONE;
}

static void a_hook_can_free_the_leaf_that_it_hangs_on(void **state)
{
    ebb_tensor x = ebb_parameter(VECTOR(3)), y = leaf(VECTOR(2));
    ebb_add_hook(x, free_handle, &x, NULL);
    ebb_backward(ebb_mul(x, ebb_neg(y)));
    assert_false(ebb_is_valid(x));
    assert_values(ebb_grad(y), -3);
}

static ebb_tensor gradient_of(ebb_tensor gradient, void *other)
{
    return ebb_grad(*(ebb_tensor *)other);
}

static void a_hook_can_return_a_gradient_that_is_about_to_change(void **state)
{
    ebb_tensor x = leaf(VECTOR(0)), w = leaf(VECTOR(0)), h = ebb_add(ebb_neg(x), w);
    ebb_set_grad(w, VECTOR(5));
    ebb_add_hook(h, gradient_of, &w, NULL);
    ebb_backward(h);
    assert_values(ebb_grad(x), -5);
    assert_values(ebb_grad(w), 10);
}

TEST_MAIN(TEST(a_hook_can_return_a_gradient_that_is_about_to_change),
          TEST(hooks_get_the_whole_gradient_in_order_and_outlive_the_tensor),
          TEST(a_hook_that_writes_changes_only_its_own_gradient),
          TEST(a_hook_can_remove_itself_and_its_deleter_runs_once),
          TEST(a_failing_hook_stops_backward_and_the_next_one_works),
          TEST(a_hook_can_run_backward_over_the_same_nodes),
          TEST(a_hook_can_free_the_leaf_that_it_hangs_on))
