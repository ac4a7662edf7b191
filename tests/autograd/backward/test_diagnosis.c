/* Anomaly detection and gradcheck. */
#include "support/testing.h"

static void the_first_op_to_make_a_nan_is_named(void **state)
{
    assert_false(ebb_set_anomaly_detection(context, true));
    ebb_exp(ebb_sqrt(ebb_neg(VECTOR(1))));
    assert_error(EBB_ERROR_ANOMALY, "sqrt: output:", "NaN");
    ebb_mse_loss_with(VECTOR(INFINITY), VECTOR(INFINITY), (ebb_loss_options){EBB_REDUCTION_SUM});
    assert_error(EBB_ERROR_ANOMALY, "mse_loss: sub:");
    ebb_var_over(VECTOR(1), EBB_ALL_DIMS, 1, false);
    assert_error(EBB_ERROR_ANOMALY, "var: output:");
    /* One that was there already is not the op's doing. */
    assert_values(ebb_masked_fill(ebb_neg(VECTOR(NAN)), ebb_isnan(VECTOR(NAN)), 0), 0);
}

static void the_first_rule_to_give_a_nan_is_named(void **state)
{
    ebb_tensor x = leaf(VECTOR(0));
    ebb_set_anomaly_detection(context, true);
    ebb_backward(ebb_pow_scalar(x, 0));
    assert_values(ebb_grad(x), 0);
    ebb_backward(ebb_mul_scalar(ebb_sqrt(ebb_tanh(x)), 0));
    assert_error(EBB_ERROR_ANOMALY, "sqrt: x:", "backward");
    assert_true(ebb_set_anomaly_detection(context, false));
    ebb_backward(ebb_mul_scalar(ebb_sqrt(x), 0));
    assert_values(ebb_grad(x), NAN);
}

/* x^2, whose slope is right and has no history, or is wrong. */
static ebb_tensor false_square(ebb_tensors inputs, void *slope)
{
    ebb_tensor x = inputs.items[0], fixed = HOLD(ebb_detach(x));
    return ebb_add_scaled(ebb_mul(fixed, fixed), ebb_mul(ebb_sub(x, fixed), fixed),
                          *(double *)slope);
}

static ebb_tensor square_of_captured(ebb_tensors unused, void *x)
{
    return false_square(EBB_TENSORS(*(ebb_tensor *)x), &(double){1});
}

static void gradcheck_names_the_first_wrong_entry_of_each_order(void **state)
{
    ebb_tensor x = leaf(ebb_slice(ebb_cast(VECTOR(0, 9, 3), EBB_FLOAT64), 0, 0, EBB_END, 2));
    const ebb_gradcheck_options usual = {0};
    assert_int_equal(ebb_gradcheck(false_square, EBB_TENSORS(x), &(double){2}, usual), EBB_OK);
    ebb_gradcheck(false_square, EBB_TENSORS(x), &(double){1}, usual);
    assert_error(EBB_ERROR_GRADIENT, "order 1", "result 1 in element 1 of input 0 is 3,", "give 6");
    ebb_gradcheck(false_square, EBB_TENSORS(x), &(double){2}, (ebb_gradcheck_options){.order = 2});
    assert_error(EBB_ERROR_GRADIENT, "order 2");
    ebb_gradcheck(square_of_captured, EBB_TENSORS(x), &x, usual);
    assert_error(EBB_ERROR_GRADIENT, "order 1");
    assert_values(x, 0, 3);
    assert_true(ebb_is_none(ebb_grad(x)));
    ebb_gradcheck(false_square, EBB_TENSORS(leaf(VECTOR(1))), &(double){2}, usual);
    assert_error(EBB_ERROR_DTYPE, "float64");
    ebb_gradcheck(false_square, EBB_TENSORS(HOLD(VECTOR(1))), &(double){2}, usual);
    assert_error(EBB_ERROR_ARGUMENT, "none needs a gradient");
}

TEST_MAIN(TEST(the_first_op_to_make_a_nan_is_named), TEST(the_first_rule_to_give_a_nan_is_named),
          TEST(gradcheck_names_the_first_wrong_entry_of_each_order))
