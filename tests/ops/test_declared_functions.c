/* A declared op's C function gives what applying its descriptor does, on each of the op's cases.
 */
#include "ops/declared_calls.h"
#include "ops/trial.h"

static void check_case(const struct declared_call *call, const struct op_case *source)
{
    struct instance instance;
    ebb_tensor expected[MAX_OUTPUTS], actual[MAX_OUTPUTS] = {0}, inputs[MAX_INPUTS];
    instantiate(&instance, source, 3, EBB_FLOAT32, 0);
    memcpy(inputs, instance.inputs, sizeof inputs);
    for (int input = 0; input < instance.input_count; input++)
        if (is_state(&instance, input) && !ebb_is_none(inputs[input]))
            inputs[input] = HOLD(ebb_clone(inputs[input]));
    int count = apply_instance(&instance, inputs, false, expected);
    if (source->inputs[0].fill != FILL_LAYOUT)
        inputs[0] = HOLD(ebb_clone(inputs[0]));
    ebb_manual_seed(context, TRIAL_SEED);
    call->function((ebb_tensors){inputs, instance.input_count}, instance.attributes, actual);
    for (int output = 0; output < count; output++)
        assert_identical(actual[output], expected[output] = HOLD(expected[output]));
    assert_identical(inputs[0], call->in_place ? expected[0] : instance.inputs[0]);
}

static void each_function_passes_its_arguments_in_order(void **state)
{
    for (const struct declared_call *call = declared_calls; call->op; call++) {
        int checked = 0;
        for (int list = 0; case_lists[list]; list++) {
            for (const struct op_case *source = case_lists[list]; source->op; source++) {
                if (strcmp(source->op, call->op) == 0) {
                    check_case(call, source);
                    checked++;
                }
            }
        }
        assert_true(checked > 0);
    }
}

static void attention_gives_its_weights_and_the_same_heads(void **state)
{
    ebb_tensor query = HOLD(RANDOM(2, 3, 4)), key = HOLD(RANDOM(5, 3, 4)),
               value = HOLD(RANDOM(5, 3, 4));
    ebb_tensor weight = HOLD(RANDOM(12, 4)), bias = HOLD(RANDOM(12)), mask = HOLD(RANDOM(2, 5));
    ebb_tensor padding = HOLD(RANDOM(3, 5)), weights = EBB_NONE;
    ebb_tensor heads = ebb_multi_head_attention_with_weights(query, key, value, weight, bias, mask,
                                                             padding, 2, 0, false, &weights);
    assert_close(heads,
                 ebb_multi_head_attention(query, key, value, weight, bias, mask, padding, 2, 0,
                                          false, false),
                 1e-5);
    assert_close(ebb_sum_over(weights, EBB_INTEGERS(-1), false), ONES(3, 2, 2), 1e-6);
}

static void a_weighted_loss_takes_its_weight_from_the_options(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, 5)), target = HOLD(VECTOR(0, 2)), weight = HOLD(VECTOR(3, 1));
    assert_values(ebb_mse_loss_with(x, target, (ebb_loss_options){.weight = weight}), 3);
    assert_values(ebb_l1_loss_with(x, target, (ebb_loss_options){.weight = weight}), 1.5);
    assert_values(ebb_huber_loss_with(x, target, (ebb_huber_loss_options){.weight = weight}), 2);
    ebb_mse_loss_with(x, target, (ebb_loss_options){.weight = VECTOR(1)});
    assert_error(EBB_ERROR_SHAPE, "weight", "[1]", "[2]");
}

static void einsum_takes_a_string(void **state)
{
    ebb_tensor x = HOLD(RANDOM(2, 3)), y = HOLD(RANDOM(3, 4));
    assert_close(ebb_einsum("ij, jk -> ki", EBB_TENSORS(x, y)),
                 ebb_transpose(ebb_matmul(x, y), 0, 1), 1e-6);
    ebb_einsum("ij,jk->iz", EBB_TENSORS(x, y));
    assert_error(EBB_ERROR_ARGUMENT, "einsum", "in no operand");
    ebb_einsum(NULL, EBB_TENSORS(ebb_sum(x)));
    assert_error(EBB_ERROR_ARGUMENT, "equation");
}

TEST_MAIN(TEST(einsum_takes_a_string), TEST(each_function_passes_its_arguments_in_order),
          TEST(attention_gives_its_weights_and_the_same_heads),
          TEST(a_weighted_loss_takes_its_weight_from_the_options))
