/* Modules that take lists, and the parts of a decoder: the KV cache, RoPE and the gated MLP. */
#include "support/testing.h"

static void sum_and_difference(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    ebb_tensor x = inputs.items[0], y = ebb_input_at(inputs, 1);
    y = ebb_is_none(y) ? ebb_member(module, "usual") : y;
    ebb_neg(x); /* a leftover */
    ebb_list_append(results, ebb_add(x, y));
    ebb_list_append(results, ebb_sub(x, y));
}

static void a_list_module_takes_and_gives_several_tensors(void **state)
{
    ebb_module *module = ebb_nn_list_module(context, sum_and_difference, NULL, 0);
    ebb_module *parent = ebb_nn_sequential(context, EBB_MODULES(module));
    ebb_set_buffer(module, "usual", VECTOR(10));
    size_t handles = ebb_get_memory_stats(context).live_handles;
    ebb_list results = {0};
    ebb_forward_list(module, EBB_TENSORS(VECTOR(5), VECTOR(2)), &results);
    ebb_forward_list(module, (ebb_tensors){results.items, results.count}, &results);
    assert_values(results.items[0], 10);
    assert_values(results.items[1], 4);
    ebb_list_free(&results);
    assert_values(ebb_forward(parent, VECTOR(1)), 11);
    assert_values(ebb_forward_child_list(parent, "0", EBB_TENSORS(VECTOR(1), VECTOR(2))), 3);
    ebb_forward_child_list(parent, "0", EBB_TENSORS(VECTOR(1, 2), VECTOR(1, 2, 3)));
    assert_error(EBB_ERROR_SHAPE, "module at 0");
    ebb_forward_list(parent, EBB_TENSORS(VECTOR(1), VECTOR(2)), &results);
    assert_error(EBB_ERROR_ARGUMENT, "at most 1");
    assert_int_equal(ebb_get_memory_stats(context).live_handles, handles);
    ebb_module_free(parent);
}

static void attention_and_recurrent_layers_take_lists(void **state)
{
    ebb_module *lstm = ebb_nn_lstm(context, 4, 4), *attention = ebb_nn_attention(context, 4, 2);
    ebb_tensor x = HOLD(RANDOM(3, 1, 4)), y = HOLD(RANDOM(3, 5, 4));
    ebb_list results = {0};
    ebb_forward_list(lstm, EBB_TENSORS(x), &results);
    assert_int_equal(results.count, 3);
    ebb_forward_list(lstm, EBB_TENSORS(x, results.items[1], results.items[2]), &results);
    assert_close(results.items[0],
                 ebb_narrow(ebb_forward(lstm, ebb_cat(EBB_TENSORS(x, x), 0)), 0, 3, 3), 1e-5);
    ebb_forward_list(attention, EBB_TENSORS(x, y), &results);
    assert_identical(results.items[0],
                     ebb_forward_attention(attention, x, y, y, (ebb_attention_masks){0}));
    ebb_list_free(&results);
    ebb_module_free(lstm);
    ebb_module_free(attention);
}

static void a_cache_gives_what_attention_over_the_whole_sequence_does(void **state)
{
    const ebb_attention_options options = {.causal = true, .grouped = true};
    ebb_tensor query = HOLD(RANDOM(2, 6, 9, 8)), key = HOLD(RANDOM(2, 2, 9, 8));
    ebb_tensor value = HOLD(RANDOM(2, 2, 9, 8)), cache = HOLD(ONES(2, 2, 2, 20, 8));
    ebb_tensor whole = HOLD(ebb_scaled_dot_product_attention(query, key, value, options));
    const int64_t ends[] = {0, 4, 5, 8, 9};
    for (int step = 1; step < LENGTH(ends); step++) {
        int64_t first = ends[step - 1], count = ends[step] - first;
        assert_close(ebb_cached_attention(ebb_narrow(query, 2, first, count),
                                          ebb_narrow(key, 2, first, count),
                                          ebb_narrow(value, 2, first, count),
                                          ebb_narrow(cache, 3, 0, ends[step]), options),
                     ebb_narrow(whole, 2, first, count), 1e-5);
    }
    ebb_cached_attention(query, key, value, ebb_narrow(cache, 3, 0, 8), options);
    assert_error(EBB_ERROR_SHAPE, "does not fit");
}

static void rope_turns_halves_or_neighbours(void **state)
{
    assert_values(ebb_rope(VECTOR(1, 2, 3, 4), VECTOR(0, 1), VECTOR(1, 0), false), -3, 2, 1, 4);
    assert_values(ebb_rope(VECTOR(1, 2, 3, 4), VECTOR(0, 1), VECTOR(1, 0), true), -2, 1, 3, 4);
}

static void a_gated_mlp_holds_its_two_factors_and_not_their_product(void **state)
{
    ebb_module *mlp = ebb_nn_gated_mlp(context, 4, 1024, (ebb_linear_layer_options){0});
    ebb_tensor x = HOLD(RANDOM(256, 4));
    size_t before = live_bytes();
    ebb_tensor y = HOLD(ebb_forward(mlp, x));
    assert_in_range(live_bytes() - before, 2 * MEBIBYTE, 2 * MEBIBYTE + MEBIBYTE / 8);
    ebb_tensor gate = HOLD(ebb_forward_child(mlp, "gate_proj", x)),
               up = HOLD(ebb_forward_child(mlp, "up_proj", x));
    assert_identical(ebb_swiglu(gate, up), ebb_mul(ebb_silu(gate), up));
    assert_identical(y, ebb_forward_child(mlp, "down_proj", ebb_swiglu(gate, up)));
    ebb_module_free(mlp);
}

TEST_MAIN(TEST(a_list_module_takes_and_gives_several_tensors),
          TEST(attention_and_recurrent_layers_take_lists),
          TEST(a_cache_gives_what_attention_over_the_whole_sequence_does),
          TEST(rope_turns_halves_or_neighbours),
          TEST(a_gated_mlp_holds_its_two_factors_and_not_their_product))
