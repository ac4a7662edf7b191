/* A gradient that serves only a leaf's accumulation hooks. */
#include "support/testing.h"

static ebb_tensor note_gradient(ebb_tensor x, void *seen)
{
    *(double *)seen = take_item(ebb_grad(x));
    return EBB_NONE;
}

static void backward_releases_it_after_the_hooks(void **state)
{
    double seen = 0;
    ebb_tensor x = leaf(VECTOR(1)), other = leaf(VECTOR(2));
    ebb_add_accumulation_hook(x, note_gradient, &seen, NULL);
    assert_int_equal(ebb_set_transient_grad(x, true), EBB_OK);
    assert_true(ebb_has_transient_grad(x));
    assert_false(ebb_has_transient_grad(other));
    ebb_backward(ebb_mul(x, other));
    assert_true(seen == 2);
    assert_true(ebb_is_none(ebb_grad(x)));
    assert_values(ebb_grad(other), 1);

    assert_int_equal(ebb_set_transient_grad(x, false), EBB_OK);
    assert_false(ebb_has_transient_grad(x));
    ebb_backward(ebb_mul_scalar(x, 3));
    assert_values(ebb_grad(x), 3);
}

static void only_a_leaf_can_have_one(void **state)
{
    ebb_set_transient_grad(HOLD(ebb_neg(leaf(VECTOR(1)))), true);
    assert_error(EBB_ERROR_GRADIENT, "leaf");
}

TEST_MAIN(TEST(backward_releases_it_after_the_hooks), TEST(only_a_leaf_can_have_one))
