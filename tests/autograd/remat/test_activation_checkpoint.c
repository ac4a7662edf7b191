/* Blocks that run again in backward. */
#include "support/testing.h"

struct layer {
    ebb_tensor weight, running_mean, running_var;
    int runs, deletions;
    bool changes;
};

static void count_deletion(void *layer)
{
    ((struct layer *)layer)->deletions++;
}

static ebb_tensor deep_block(ebb_tensors inputs, void *user_data)
{
    struct layer *layer = user_data;
    ebb_tensor h = inputs.items[0];
    layer->runs++;
    for (int depth = 0; depth < 4 + (layer->changes && layer->runs > 1); depth++)
        h = ebb_dropout(ebb_tanh(ebb_mul(h, layer->weight)), 0.2, true);
    return h;
}

static ebb_tensor two_blocks(ebb_tensors inputs, void *layer)
{
    ebb_tensor h = ebb_sin(ebb_checkpoint(deep_block, inputs, layer, NULL));
    return ebb_checkpoint(deep_block, EBB_TENSORS(h), layer, NULL);
}

static void a_checkpoint_keeps_only_its_inputs_and_gives_the_same_bits(void **state)
{
    ebb_set_memory_mode(context, EBB_MEMORY_FLAGS);
    ebb_tensor x = leaf(RANDOM(1 << 18)), gradients[2][2], later[2];
    for (int used = 0; used < 2; used++) {
        struct layer layer = {leaf(VECTOR(1.5))};
        ebb_manual_seed(context, 3);
        size_t before = live_bytes();
        ebb_tensor loss =
            ebb_sum(used ? ebb_checkpoint(deep_block, EBB_TENSORS(x), &layer, count_deletion)
                         : deep_block(EBB_TENSORS(x), &layer));
        assert_true(used ? live_bytes() - before < MEBIBYTE / 8
                         : live_bytes() - before > 7 * MEBIBYTE);
        ebb_differentiate_all(EBB_TENSORS(loss), EBB_TENSORS(x, layer.weight), gradients[used],
                              (ebb_backward_options){0});
        later[used] = RANDOM(4);
        assert_int_equal(layer.runs, 1 + used);
        assert_int_equal(layer.deletions, used);
    }
    assert_identical(gradients[1][0], gradients[0][0]);
    assert_identical(gradients[1][1], gradients[0][1]);
    assert_identical(later[1], later[0]);
}

static ebb_tensor drop_scaled(ebb_tensors inputs, void *unused)
{
    ebb_tensor mask = ebb_dropout(ebb_ones_like(inputs.items[0]), 0.5, true);
    return ebb_mul(inputs.items[0], mask);
}

static void recomputed_dropout_of_ones_has_its_output_as_gradient(void **state)
{
    ebb_tensor x = leaf(ONES(100)),
               output = HOLD(ebb_checkpoint(drop_scaled, EBB_TENSORS(x), NULL, NULL));
    ebb_consume(RANDOM(1));
    ebb_backward(ebb_sum(output));
    assert_identical(ebb_grad(x), output);
}

static ebb_tensor normalise(ebb_tensors inputs, void *user_data)
{
    struct layer *layer = user_data;
    assert_int_equal(ebb_is_recomputing(context), layer->runs++ > 0);
    return ebb_batch_norm(
        inputs.items[0], layer->weight, EBB_NONE,
        (ebb_batch_norm_options){layer->running_mean, layer->running_var, .training = true});
}

static void recomputed_batch_norm_moves_its_statistics_once(void **state)
{
    struct layer layer = {leaf(VECTOR(1)), HOLD(VECTOR(0)), HOLD(VECTOR(1))};
    ebb_backward(ebb_sum(
        ebb_checkpoint(normalise, EBB_TENSORS(FLOATS(EBB_SHAPE(2, 1), 1, 3)), &layer, NULL)));
    assert_int_equal(layer.runs, 2);
    assert_values(layer.running_mean, 0.2);
    assert_values(layer.running_var, 1.1);
}

static ebb_tensor square_scaled(ebb_tensors inputs, void *layer)
{
    ebb_tensor h = ebb_add(inputs.items[0], ((struct layer *)layer)->weight);
    return ebb_mul(h, h);
}

static void a_captured_weight_gets_its_gradient_though_the_input_needs_none(void **state)
{
    struct layer layer = {leaf(VECTOR(2))};
    ebb_backward(ebb_checkpoint(square_scaled, EBB_TENSORS(VECTOR(3)), &layer, NULL));
    assert_values(ebb_grad(layer.weight), 10);
}

static void what_would_make_the_second_run_differ_is_an_error(void **state)
{
    struct layer layer = {HOLD(VECTOR(2))};
    ebb_tensor x = leaf(VECTOR(3)), h = HOLD(ebb_mul_scalar(x, 1));
    ebb_tensor root = ebb_checkpoint(square_scaled, EBB_TENSORS(x), &layer, NULL);
    ebb_add_scalar_(layer.weight, 1);
    ebb_backward(root);
    assert_error(EBB_ERROR_VERSION, "checkpoint", "changed in place");
    root = ebb_checkpoint(square_scaled, EBB_TENSORS(h), &layer, NULL);
    ebb_add_scalar_(h, 1);
    ebb_backward(root);
    assert_error(EBB_ERROR_VERSION, "checkpoint: an input");
    layer.changes = true;
    ebb_backward(ebb_checkpoint(deep_block, EBB_TENSORS(x), &layer, NULL));
    assert_error(EBB_ERROR_GRADIENT, "checkpoint", "second run");
    ebb_checkpoint_end(context);
    assert_error(EBB_ERROR_ARGUMENT, "none has begun");
}

static ebb_tensor nested(ebb_tensors inputs, void *layer)
{
    return ebb_checkpoint(two_blocks, inputs, layer, NULL);
}

static void nested_checkpoints_have_gradients_of_every_order(void **state)
{
    struct layer layer = {leaf(ebb_cast(VECTOR(1.5, -0.7, 1), EBB_FLOAT64))};
    ebb_tensor x = leaf(ebb_cast(VECTOR(0.3, 0.2, -0.4), EBB_FLOAT64));
    ebb_gradcheck(nested, EBB_TENSORS(x, layer.weight), &layer,
                  (ebb_gradcheck_options){.order = 3});
    assert_no_error();

    ebb_tensor large = leaf(ebb_cast(RANDOM(1 << 16, 1), EBB_FLOAT64));
    size_t before = live_bytes();
    ebb_tensor loss = HOLD(ebb_sum(nested(EBB_TENSORS(large), &layer)));
    ebb_consume(
        ebb_differentiate(loss, layer.weight, (ebb_backward_options){.retain_graph = true}));
    assert_true(live_bytes() - before < MEBIBYTE / 8);
}

static void a_long_chain_of_checkpoints_is_freed_without_recursion(void **state)
{
    struct layer layer = {HOLD(VECTOR(0))};
    ebb_tensor h = leaf(VECTOR(1));
    for (int block = 0; block < 100000; block++)
        h = ebb_checkpoint(square_scaled, EBB_TENSORS(h), &layer, NULL);
    assert_values(h, 1);
}

static void run_nested(void *unused)
{
    struct layer layer = {leaf(VECTOR(1.5))};
    ebb_backward(ebb_checkpoint(two_blocks, EBB_TENSORS(VECTOR(1)), &layer, count_deletion));
    assert_int_equal(layer.deletions, 1);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(run_nested, NULL) > 100);
}

TEST_MAIN(TEST(a_checkpoint_keeps_only_its_inputs_and_gives_the_same_bits),
          TEST(recomputed_dropout_of_ones_has_its_output_as_gradient),
          TEST(recomputed_batch_norm_moves_its_statistics_once),
          TEST(a_captured_weight_gets_its_gradient_though_the_input_needs_none),
          TEST(what_would_make_the_second_run_differ_is_an_error),
          TEST(nested_checkpoints_have_gradients_of_every_order),
          TEST(a_long_chain_of_checkpoints_is_freed_without_recursion),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
