/* The ops of networks at their edges, and through their C functions. */
#include "support/testing.h"

static void a_query_that_may_see_no_key_gives_zeros_and_gets_none(void **state)
{
    for (int recorded = 0; recorded < 2; recorded++) {
        ebb_tensor query = leaf(RANDOM(2, 4)), value = leaf(FLOATS(EBB_SHAPE(2, 1), 3, 5));
        ebb_tensor mask = tensor_of(EBB_BOOL, EBB_SHAPE(2, 2), NUMBERS(0, 0, 1, 0));
        ebb_tensor output = HOLD(ebb_scaled_dot_product_attention(query, RANDOM(2, 4), value,
                                                                  (ebb_attention_options){mask}));
        assert_values(output, 0, 3);
        ebb_backward_with(output, (ebb_backward_options){FLOATS(EBB_SHAPE(2, 1), 7, 2),
                                                         .create_graph = recorded});
        assert_values(ebb_select(ebb_grad(query), 0, 0), 0, 0, 0, 0);
        assert_values(ebb_grad(value), 2, 0);
    }
}

static void attention_holds_no_length_by_length_matrix(void **state)
{
    enum { LENGTH = 2048 }; /* such a matrix would take 16 MiB */
    ebb_set_threads(context, 2);
    ebb_tensor x = leaf(RANDOM(2, LENGTH, 8));
    size_t before = live_bytes();
    ebb_reset_peak(context);
    ebb_backward(ebb_sum(ebb_scaled_dot_product_attention(
        x, x, x, (ebb_attention_options){.dropout = 0.1, .causal = true})));
    assert_no_error();
    assert_true(ebb_get_memory_stats(context).peak_bytes < before + 2 * MEBIBYTE);
}

/* Several tiles per head, against the rule and against plain ops that draw the same numbers. */
static void tiled_attention_is_the_plain_formula_with_the_same_dropout(void **state)
{
    ebb_tensor x[3], upstream = HOLD(RANDOM(2, 150, 6)), gradients[3][3], outputs[3];
    for (int input = 0; input < 3; input++)
        x[input] = leaf(RANDOM(2, 150, 6));
    ebb_tensor later = HOLD(ebb_triu(ebb_ones(context, EBB_SHAPE(150, 150), EBB_BOOL), 1));
    for (int way = 0; way < 3; way++) {
        ebb_manual_seed(context, 5);
        ebb_tensor scores =
            ebb_masked_fill(ebb_matmul(x[0], ebb_transpose(x[1], 1, 2)), later, -INFINITY);
        outputs[way] =
            HOLD(way == 0 ? ebb_matmul(ebb_dropout(ebb_softmax(scores, -1), 0.3, true), x[2])
                          : ebb_scaled_dot_product_attention(
                                x[0], x[1], x[2],
                                (ebb_attention_options){.dropout = 0.3, true, EBB_GIVEN_REAL(1)}));
        ebb_differentiate_all(EBB_TENSORS(outputs[way]), (ebb_tensors){x, 3}, gradients[way],
                              (ebb_backward_options){upstream, .create_graph = way == 2});
        assert_close(outputs[way], outputs[0], 1e-5);
        for (int input = 0; input < 3; input++)
            assert_close(HOLD(gradients[way][input]), HOLD(gradients[0][input]), 1e-5);
    }
}

static void strides_change_no_gradient_through_linear_norm_and_linear(void **state)
{
    ebb_tensor values = HOLD(RANDOM(5, 8)), upstream = HOLD(RANDOM(5, 3)), gradients[2][4];
    ebb_tensor first = leaf(RANDOM(8, 8)), gain = leaf(RANDOM(8)), second = leaf(RANDOM(3, 8));
    for (int strided = 0; strided < 2; strided++) {
        ebb_tensor x =
            leaf(strided ? ebb_transpose(ebb_contiguous(ebb_transpose(values, 0, 1)), 0, 1)
                         : ebb_clone(values));
        ebb_tensor h = ebb_linear(x, first, EBB_NONE);
        if (strided)
            h = ebb_transpose(ebb_contiguous(ebb_transpose(h, 0, 1)), 0, 1);
        h = ebb_linear(ebb_layer_norm(h, gain, EBB_NONE, 1e-5), second, EBB_NONE);
        ebb_differentiate_all(EBB_TENSORS(h), EBB_TENSORS(x, first, gain, second),
                              gradients[strided], (ebb_backward_options){upstream});
    }
    for (int input = 0; input < 4; input++)
        assert_close(gradients[1][input], gradients[0][input], 1e-5);
}

static ebb_recurrent_weights random_weights(int64_t gates, int64_t inputs, int64_t width)
{
    return (ebb_recurrent_weights){leaf(RANDOM(gates * width, inputs)),
                                   leaf(RANDOM(gates * width, width)), leaf(RANDOM(gates * width))};
}

static void a_recurrent_layer_is_its_cell_step_by_step(void **state)
{
    ebb_tensor x = HOLD(RANDOM(3, 2, 4));
    ebb_recurrent_weights lstm = random_weights(4, 4, 5), gru = random_weights(3, 4, 5);
    ebb_recurrent_state last = {0}, last_of_gru = {0}, stepped = {0};
    ebb_tensor hidden = EBB_NONE, output = ebb_lstm(x, &last, &lstm, 1, (ebb_recurrent_options){0});
    ebb_consume(ebb_gru(ebb_transpose(x, 0, 1), &last_of_gru, &gru, 1,
                        (ebb_recurrent_options){.batch_first = true}));
    for (int step = 0; step < 3; step++) {
        stepped = ebb_lstm_cell(ebb_select(x, 0, step), stepped, lstm);
        hidden = ebb_gru_cell(ebb_select(x, 0, step), hidden, gru);
    }
    assert_close(ebb_select(output, 0, -1), stepped.hidden, 1e-5);
    assert_close(ebb_select(last.cell, 0, 0), stepped.cell, 1e-5);
    assert_close(ebb_select(last_of_gru.hidden, 0, 0), hidden, 1e-5);
    lstm.hidden = EBB_NONE;
    ebb_lstm(x, NULL, &lstm, 1, (ebb_recurrent_options){0});
    assert_error(EBB_ERROR_ARGUMENT, "lstm:", "hidden_weight", "required");
    ebb_gru(x, NULL, &gru, 1, (ebb_recurrent_options){.bidirectional = true});
    assert_error(EBB_ERROR_ARGUMENT, "gru: weights:", "each layer has 8");
}

static void an_lstm_keeps_its_gates_and_no_state(void **state)
{
    ebb_tensor x =
        HOLD(RANDOM(64, 64, 8)); /* with a width of 64, a state of all steps takes 1 MiB */
    ebb_recurrent_weights weights = random_weights(4, 8, 64);
    size_t before = live_bytes();
    ebb_tensor loss = ebb_sum(ebb_lstm(x, NULL, &weights, 1, (ebb_recurrent_options){0}));
    assert_in_range(live_bytes() - before, 4 * MEBIBYTE, 4 * MEBIBYTE + MEBIBYTE / 8);
    ebb_reset_peak(context);
    ebb_backward(loss);
    assert_true(ebb_get_memory_stats(context).peak_bytes < before + 6 * MEBIBYTE + MEBIBYTE / 2);
}

static void the_c_functions_pass_their_options_on(void **state)
{
    ebb_tensor line = HOLD(FLOATS(EBB_SHAPE(1, 3), 1, 2, 4)), image = HOLD(ebb_unsqueeze(line, 0)),
               places;
    assert_values(
        ebb_conv1d(line, ONES(1, 1, 2), EBB_NONE, (ebb_conv1d_options){.same_padding = true}), 3, 6,
        4);
    assert_values(
        ebb_conv_transpose2d(image, ONES(1, 1, 1, 1), VECTOR(1),
                             (ebb_conv_transpose2d_options){{1, 2}, .output_padding = {0, 1}}),
        2, 1, 3, 1, 5, 1);
    assert_values(ebb_max_pool1d(line, (ebb_pool1d_options){2, .ceil_mode = true}), 2, 4);
    assert_values(ebb_max_pool2d_with_indices(image, (ebb_pool2d_options){{1, 2}, {1, 1}}, &places),
                  2, 4);
    assert_values(places, 1, 2);
    assert_values(
        ebb_avg_pool1d(line, (ebb_avg_pool1d_options){2, .padding = 1, .exclude_padding = true}), 1,
        3);
    assert_values(ebb_avg_pool2d(image, (ebb_avg_pool2d_options){{1, 3}, .divisor = 2}), 3.5);
    assert_values(ebb_adaptive_avg_pool1d(line, 2), 1.5, 3);
    assert_values(ebb_adaptive_avg_pool2d(image, 2, 1), 7. / 3, 7. / 3);
    assert_values(
        ebb_interpolate(image,
                        (ebb_interpolate_options){{1, 5}, .mode = EBB_INTERPOLATE_BILINEAR, true}),
        1, 1.5, 2, 3, 4);
    assert_values(ebb_rms_norm(VECTOR(3, -3), VECTOR(1, 2), 0), 1, -2);
    assert_values(
        ebb_group_norm(FLOATS(EBB_SHAPE(1, 4), 1, 3, 9, 5), 2, EBB_NONE, VECTOR(0, 0, 0, 7), 0), -1,
        1, 1, 6);
    assert_values(
        ebb_batch_norm(line, VECTOR(1, 1, 3), EBB_NONE,
                       (ebb_batch_norm_options){ONES(3), ONES(3), .eps = EBB_GIVEN_REAL(3)}),
        0, 0.5, 4.5);
    assert_values(
        ebb_nll_loss_with(line, INDICES(2),
                          (ebb_nll_loss_options){EBB_REDUCTION_SUM, .weight = VECTOR(1, 1, 2)}),
        -8);
    assert_values(ebb_cross_entropy_with(
                      ONES(1, 2), INDICES(1),
                      (ebb_cross_entropy_options){EBB_REDUCTION_SUM, .weight = VECTOR(1, 3), 1}),
                  2 * log(2));
    assert_values(
        ebb_huber_loss_with(line, VECTOR(0),
                            (ebb_huber_loss_options){EBB_REDUCTION_NONE, EBB_GIVEN_REAL(2)}),
        0.5, 2, 6);
    assert_values(ebb_l1_loss(line, VECTOR(2)), 1);
    assert_values(ebb_binary_cross_entropy_with_logits_with(
                      VECTOR(0, -200), VECTOR(0, 1),
                      (ebb_binary_loss_options){EBB_REDUCTION_NONE, .pos_weight = VECTOR(2)}),
                  log(2), 400);
    ebb_tensor table = leaf(ONES(3, 1));
    ebb_backward(ebb_sum(ebb_embedding_with(
        INDICES(0, 1, 1, 2), table, (ebb_embedding_options){.padding_idx = EBB_GIVEN(0), true})));
    assert_values(ebb_grad(table), 0, 1, 1);
}

static void attention_copies_no_long_keys_per_thread(void **state)
{
    ebb_set_threads(context, 4);
    ebb_tensor query = HOLD(RANDOM(128, 64)), key = HOLD(RANDOM(8192, 64)); /* 2 MiB */
    size_t before = live_bytes();
    ebb_reset_peak(context);
    ebb_scaled_dot_product_attention(query, key, key, (ebb_attention_options){0});
    assert_no_error();
    assert_true(ebb_get_memory_stats(context).peak_bytes < before + 3 * MEBIBYTE);
}

static void a_certain_and_wrong_probability_has_a_finite_loss_and_a_gradient(void **state)
{
    ebb_tensor x = leaf(VECTOR(0, 1, 0.5));
    ebb_binary_loss_options each = {EBB_REDUCTION_NONE};
    ebb_tensor losses = HOLD(ebb_binary_cross_entropy_with(x, VECTOR(1, 1, 0), each));
    assert_values(losses, 100, 0, log(2));
    ebb_backward(ebb_sum(losses));
    assert_values(ebb_grad(x), -1e12, 0, 2);
    ebb_binary_cross_entropy(VECTOR(0.5, 1.5), VECTOR(1, 1));
    assert_error(EBB_ERROR_ARGUMENT, "x: 1.5, at place 1");
}

static void a_column_beside_a_row_is_refused(void **state)
{
    assert_values(ebb_mse_loss(ONES(3, 3), VECTOR(1, 1, 4)), 3);
    ebb_mse_loss(ONES(3, 1), VECTOR(1, 1, 4));
    assert_error(EBB_ERROR_SHAPE, "it is [3], and would enlarge x, which is [3, 1]");
}

static void the_usual_mistakes_are_told_how_to_mend(void **state)
{
    ebb_cross_entropy(ONES(2, 4, 3), ebb_cast(ONES(2, 4), EBB_INT64));
    assert_error(EBB_ERROR_SHAPE, "second dimension");
    ebb_gather(ONES(2, 3), 1, INDICES(0, 1));
    assert_error(EBB_ERROR_SHAPE, "ranks must be equal");
    ebb_tensor x = HOLD(ONES(2, 3));
    ebb_scaled_dot_product_attention(x, x, x, (ebb_attention_options){INDICES(1, 0)});
    assert_error(EBB_ERROR_DTYPE, "must be bool");
}

TEST_MAIN(TEST(a_query_that_may_see_no_key_gives_zeros_and_gets_none),
          TEST(attention_holds_no_length_by_length_matrix),
          TEST(tiled_attention_is_the_plain_formula_with_the_same_dropout),
          TEST(strides_change_no_gradient_through_linear_norm_and_linear),
          TEST(a_recurrent_layer_is_its_cell_step_by_step),
          TEST(an_lstm_keeps_its_gates_and_no_state), TEST(the_c_functions_pass_their_options_on),
          TEST(attention_copies_no_long_keys_per_thread),
          TEST(a_certain_and_wrong_probability_has_a_finite_loss_and_a_gradient),
          TEST(a_column_beside_a_row_is_refused), TEST(the_usual_mistakes_are_told_how_to_mend))
