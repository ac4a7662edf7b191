/* What a backward formula can learn of the gradients that have, and have not, arrived. */
#include "support/testing.h"

static ebb_status compose_pair(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    outputs[0] = ebb_mul_scalar(inputs[1], 2);
    outputs[1] = ebb_mul_scalar(inputs[1], 3);
    return ebb_check(call->context);
}

static bool arrived[2];
static double partial;

static void backward_pair(ebb_backward_call *call)
{
    ebb_tensor so_far = ebb_take_partial_gradient(call, 1);
    partial = ebb_is_none(so_far) ? NAN : ebb_item(so_far);
    for (int output = 0; output < 2; output++)
        arrived[output] = ebb_has_output_gradient(call, output);
    ebb_tensor own = ebb_add(ebb_mul_scalar(ebb_output_gradient(call, 0), 2),
                             ebb_mul_scalar(ebb_output_gradient(call, 1), 3));
    ebb_give_gradient(call, 1, ebb_is_none(so_far) ? own : ebb_add(so_far, own));
}

static const ebb_op pair = {
    .name = "pair",
    .inputs = {{"unused", EBB_SHAPE_ONLY}, {"x", EBB_NO_NEED_BUFFER}},
    .outputs = {{"twice", EBB_NO_NEED_BUFFER}, {"thrice", EBB_NO_NEED_BUFFER}},
    .compose = compose_pair,
    .backward = backward_pair,
};

static ebb_tensor thrice(ebb_tensor x)
{
    ebb_tensor outputs[2];
    ebb_apply_with(&pair, EBB_TENSORS(ONES(2), x), NULL,
                   &(ebb_apply_options){.outputs = outputs, .output_count = 2});
    return outputs[1];
}

static void only_an_output_that_was_used_has_a_gradient(void **state)
{
    ebb_tensor x = leaf(VECTOR(1));
    ebb_backward(thrice(x));
    assert_false(arrived[0]);
    assert_true(arrived[1]);
    assert_true(isnan(partial));
    assert_values(ebb_grad(x), 3);
}

static void a_formula_takes_what_later_nodes_gave_its_input(void **state)
{
    ebb_tensor x = leaf(VECTOR(1)), hidden = HOLD(ebb_mul_scalar(x, 10));
    ebb_tensor earlier = thrice(hidden), later = ebb_mul_scalar(hidden, 5);
    ebb_backward(ebb_add(earlier, later));
    assert_true(partial == 5);
    assert_values(ebb_grad(x), 80);
}

TEST_MAIN(TEST(only_an_output_that_was_used_has_a_gradient),
          TEST(a_formula_takes_what_later_nodes_gave_its_input))
