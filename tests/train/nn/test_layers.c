#include "support/testing.h"

static void weights_are_uniform_within_one_over_root_fan_in(void **state)
{
    ebb_module *layer = ebb_nn_conv2d_with(
        context, 8, 2000,
        (ebb_conv2d_layer_options){.kernel_size = {5, 5}, .groups = 2, .dtype = EBB_FLOAT64});
    ebb_tensors parameters = ebb_parameters(layer);
    assert_int_equal(parameters.count, 2);
    assert_shape(parameters.items[0], EBB_SHAPE(2000, 4, 5, 5));
    for (int index = 0; index < parameters.count; index++) {
        ebb_tensor p = parameters.items[index];
        assert_true(ebb_requires_grad(p) && ebb_is_leaf(p) && ebb_dtype_of(p) == EBB_FLOAT64);
        double *values = read_doubles(p), lowest = 0, highest = 0;
        for (int64_t place = 0; place < ebb_element_count(p); place++) {
            lowest = fmin(lowest, values[place]);
            highest = fmax(highest, values[place]);
        }
        free(values);
        assert_true(lowest >= -0.1 && lowest < -0.099 && highest > 0.099 && highest <= 0.1);
    }
    ebb_module_free(layer);
}

static void layers_are_their_ops_and_dropout_follows_the_mode(void **state)
{
    ebb_conv2d_layer_options convolution = {
        {3, 2}, .stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}};
    ebb_module *features = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_conv2d_with(context, 2, 3, convolution), ebb_nn_tanh(context),
                             ebb_nn_max_pool2d(context, 2), ebb_nn_flatten(context),
                             ebb_nn_dropout(context, 0.5)));
    ebb_module *head =
        ebb_nn_linear_with(context, 18, 4, (ebb_linear_layer_options){.no_bias = true});
    ebb_module *model = ebb_nn_sequential(
        context, EBB_MODULES(features, head, ebb_nn_relu(context), ebb_nn_softmax(context, -1)));
    const ebb_tensor *p = ebb_parameters(model).items;
    assert_int_equal(ebb_parameters(model).count, 3);

    ebb_tensor x = HOLD(RANDOM(5, 2, 8, 8));
    for (int training = 1; training >= 0; training--) {
        ebb_manual_seed(context, 3);
        ebb_tensor h =
            ebb_tanh(ebb_conv2d(x, p[0], p[1], (ebb_conv2d_options){{2, 1}, {1, 0}, {1, 2}}));
        h = ebb_flatten(ebb_max_pool2d(h, (ebb_pool2d_options){{2, 2}}), 1, 3);
        h = ebb_softmax(ebb_relu(ebb_linear(ebb_dropout(h, 0.5, training), p[2], EBB_NONE)), 1);
        ebb_manual_seed(context, 3);
        assert_identical(ebb_forward(model, x), h);
        ebb_set_training(model, false);
    }
    ebb_module_free(head); /* the container's, so ignored */
    ebb_module_free(model);
}

static void one_check_covers_a_model_that_failed_to_build(void **state)
{
    ebb_module *good = ebb_nn_linear(context, 2, 2), *bad = ebb_nn_linear(context, -2, 2);
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(good, bad));
    assert_null(model);
    assert_true(ebb_is_failed(ebb_forward(model, ONES(2))));
    assert_error(EBB_ERROR_SHAPE, "nn_linear", "[2, -2]");

    ebb_module *twice = ebb_nn_linear(context, 2, 2);
    assert_null(ebb_nn_sequential(context, EBB_MODULES(twice, NULL, twice)));
    assert_error(EBB_ERROR_ARGUMENT, "\"1\" is NULL");
    assert_null(ebb_nn_conv2d_with(context, 3, 4, (ebb_conv2d_layer_options){{1, 1}, .groups = 2}));
    assert_error(EBB_ERROR_ARGUMENT, "nn_conv2d: groups: 2");
}

static ebb_module *small_network(void)
{
    ebb_module *convolution = ebb_nn_conv2d(context, 1, 4, 3, 1, 1);
    return ebb_nn_sequential(
        context, EBB_MODULES(convolution, ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2),
                             ebb_nn_flatten(context), ebb_nn_dropout(context, 0.1),
                             ebb_nn_linear(context, 36, 3)));
}

/* Learns which of three patterns lies under the noise, and returns the last loss. */
static double train(int epochs)
{
    ebb_tensor labels = ebb_randint(context, 0, 3, EBB_SHAPE(60)), batch[2];
    ebb_tensor images = ebb_index_select(RANDOM(3, 1, 6, 6), 0, ebb_borrow(labels));
    images = ebb_add(images, ebb_mul_scalar(RANDOM(60, 1, 6, 6), 0.3));
    ebb_batches *batches =
        ebb_batches_create(context, EBB_TENSORS(images, labels), 32, (ebb_batch_options){true});
    ebb_module *model = small_network();
    ebb_optimizer *optimizer =
        ebb_adamw(context, ebb_parameters(model), 0.02, (ebb_adam_options){0});
    double last = NAN;
    for (int epoch = 0; epoch < epochs; epoch++) {
        while (ebb_next_batch(batches, batch)) {
            ebb_zero_grad(optimizer);
            ebb_tensor loss = ebb_cross_entropy(ebb_forward(model, batch[0]), batch[1]);
            last = ebb_item(loss);
            ebb_backward(loss);
            ebb_step(optimizer);
        }
    }
    ebb_optimizer_free(optimizer);
    ebb_module_free(model);
    ebb_batches_free(batches);
    return last;
}

static void a_network_learns_alike_in_every_mode(void **state)
{
    double flags = train(20);
    assert_true(flags < 0.05);
    ebb_manual_seed(context, 0);
    ebb_set_memory_mode(context, EBB_MEMORY_KEEP);
    assert_true(train(20) == flags);
    assert_int_equal(ebb_get_memory_stats(context).live_handles, 0);
}

static void train_once(void *unused)
{
    train(1);
}

static void any_allocation_of_a_training_run_can_fail(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(train_once, NULL) > 300);
}

#define MEMBER(name) ebb_member(layer, name)

static void each_layer_gives_its_op_its_tensors_and_options(void **state)
{
    ebb_tensor x = HOLD(RANDOM(2, 4, 5)), image = HOLD(RANDOM(2, 4, 5, 5));
    ebb_module *all = ebb_nn_module(context, NULL);
    ebb_module *layer = ebb_append(
        all,
        ebb_nn_conv1d_with(context, 4, 6,
                           (ebb_conv1d_layer_options){3, .stride = 2, .padding = 1, .groups = 2}));
    assert_identical(ebb_forward(layer, x),
                     ebb_conv1d(x, MEMBER("weight"), MEMBER("bias"),
                                (ebb_conv1d_options){.stride = 2, .padding = 1, .groups = 2}));
    layer = ebb_append(
        all, ebb_nn_conv_transpose2d_with(
                 context, 4, 6,
                 (ebb_conv2d_layer_options){{2, 3}, .stride = {2, 2}, .output_padding = {1, 0}}));
    assert_shape(MEMBER("weight"), EBB_SHAPE(4, 6, 2, 3));
    assert_shape(ebb_forward(layer, image), EBB_SHAPE(2, 6, 11, 11));
    layer = ebb_append(
        all, ebb_nn_embedding_with(context, 3, 2,
                                   (ebb_embedding_layer_options){.padding_idx = EBB_GIVEN(-1)}));
    assert_values(ebb_forward(layer, INDICES(2)), 0, 0);
    ebb_backward(ebb_sum(ebb_forward(layer, INDICES(0, 2, 0))));
    assert_values(ebb_grad(MEMBER("weight")), 2, 2, 0, 0, 0, 0);
    layer =
        ebb_append(all, ebb_nn_layer_norm_with(context, EBB_SHAPE(2),
                                               (ebb_norm_layer_options){.eps = EBB_GIVEN_REAL(3)}));
    assert_values(ebb_forward(layer, VECTOR(1, 3)), -0.5, 0.5);
    assert_values(ebb_forward(ebb_append(all, ebb_nn_rms_norm(context, 2)), VECTOR(1, 7)), 0.2,
                  1.4);
    layer = ebb_append(all, ebb_nn_group_norm_with(
                                context, 2, 4, (ebb_norm_layer_options){.eps = EBB_GIVEN_REAL(0)}));
    assert_values(ebb_forward(layer, FLOATS(EBB_SHAPE(1, 4), 1, 3, 9, 5)), -1, 1, 1, -1);
    assert_identical(ebb_forward(ebb_append(all, ebb_nn_gelu_tanh(context)), x), ebb_gelu_tanh(x));
    assert_values(ebb_forward(ebb_append(all, ebb_nn_leaky_relu(context, 0.5)), VECTOR(-2, 2)), -1,
                  2);
    assert_identical(ebb_forward(ebb_append(all, ebb_nn_log_softmax(context, 1)), x),
                     ebb_log_softmax(x, 1));
    assert_shape(ebb_forward(ebb_append(all, ebb_nn_adaptive_avg_pool2d(context, 1, 3)), image),
                 EBB_SHAPE(2, 4, 1, 3));
    ebb_module_free(all);
}

static void batch_norm_learns_its_statistics_and_then_uses_them(void **state)
{
    ebb_module *layer = ebb_nn_batch_norm(context, 1);
    ebb_free(ebb_forward(layer, FLOATS(EBB_SHAPE(2, 1), 1, 3)));
    ebb_set_training(layer, false);
    assert_values(ebb_forward(layer, FLOATS(EBB_SHAPE(1, 1), 1.3)), 1.1 / sqrt(1.10001));
    assert_values(MEMBER("running_mean"), 0.2);
    assert_values(MEMBER("num_batches_tracked"), 1);
    ebb_module_free(layer);
}

static void cells_step_through_what_their_layers_do_at_once(void **state)
{
    const char *const names[][2] = {{"weight_ih", "weight_ih_l0"},
                                    {"weight_hh", "weight_hh_l0"},
                                    {"bias_ih", "bias_ih_l0"},
                                    {"bias_hh", "bias_hh_l0"}};
    for (int is_lstm = 0; is_lstm < 2; is_lstm++) {
        ebb_module *layer = (is_lstm ? ebb_nn_lstm_with : ebb_nn_gru_with)(
            context, 3, 4, (ebb_recurrent_layer_options){.batch_first = true});
        ebb_module *cell = (is_lstm ? ebb_nn_lstm_cell_with : ebb_nn_gru_cell_with)(
            context, 3, 4, (ebb_linear_layer_options){0});
        for (int index = 0; index < LENGTH(names); index++)
            ebb_set_parameter(cell, names[index][0], MEMBER(names[index][1]));
        ebb_tensor x = HOLD(RANDOM(2, 5, 3)), all = HOLD(ebb_forward(layer, x));
        ebb_recurrent_state carried = {0};
        for (int time = 0; time < 5; time++)
            assert_close(ebb_forward_recurrent(cell, ebb_select(x, 1, time), &carried),
                         ebb_select(all, 1, time), 1e-5);
        ebb_module_free(cell);
        ebb_module_free(layer);
    }
}

static void causal_attention_sees_no_later_token(void **state)
{
    ebb_module *layer =
        ebb_nn_attention_with(context, 6, 2, (ebb_attention_layer_options){.causal = true});
    ebb_tensor x = HOLD(RANDOM(2, 5, 6)), start = HOLD(ebb_narrow(x, 1, 0, 3));
    assert_close(ebb_narrow(ebb_forward(layer, x), 1, 0, 3),
                 ebb_forward_attention(layer, start, ebb_clone(start), ebb_clone(start),
                                       (ebb_attention_masks){0}),
                 1e-5);
    ebb_module_free(layer);
    assert_null(ebb_nn_attention(context, 6, 4));
    assert_error(EBB_ERROR_ARGUMENT, "heads");
}

static void padded_keys_change_nothing_under_any_kind_of_mask(void **state)
{
    ebb_module *layer = ebb_nn_attention(context, 4, 2);
    ebb_tensor x = HOLD(RANDOM(2, 3, 4)), real = HOLD(ebb_narrow(x, 1, 0, 2));
    ebb_tensor padding = HOLD(ebb_cast(FLOATS(EBB_SHAPE(2, 3), 0, 0, 1, 0, 0, 1), EBB_BOOL));
    ebb_tensor allowed = HOLD(ebb_cast(ebb_tril(ONES(3, 3), 0), EBB_BOOL));
    const ebb_tensor paddings[] = {padding, HOLD(ebb_log(ebb_logical_not(padding)))};
    const ebb_tensor masks[] = {EBB_NONE, allowed, HOLD(ebb_log(allowed))};
    for (int kind = 0; kind < LENGTH(paddings) * LENGTH(masks); kind++) {
        ebb_attention_masks both = {masks[kind / 2], paddings[kind % 2]};
        ebb_attention_masks cut = {kind < 2 ? EBB_NONE : ebb_narrow(allowed, 1, 0, 2)};
        assert_close(ebb_forward_attention(layer, x, x, x, both),
                     ebb_forward_attention(layer, x, real, real, cut), 1e-5);
    }
    /* With as many heads as examples, this one would broadcast. */
    ebb_forward_attention(layer, x, x, x, (ebb_attention_masks){ebb_unsqueeze(padding, 1)});
    assert_error(EBB_ERROR_SHAPE, "allowed: it has 3 dimensions", "key_padding_mask");
    ebb_forward_attention(layer, x, x, x,
                          (ebb_attention_masks){EBB_NONE, ebb_select(padding, 0, 0)});
    assert_error(EBB_ERROR_SHAPE, "key_padding_mask: it is [3], and must be [2, 3]");
    ebb_forward_attention(layer, x, x, x,
                          (ebb_attention_masks){EBB_NONE, ebb_cast(padding, EBB_INT64)});
    assert_error(EBB_ERROR_DTYPE, "must be bool");
    ebb_module_free(layer);
}

static void the_short_constructors_take_pytorchs_order(void **state)
{
    ebb_module *model = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_conv1d(context, 1, 4, 3, 2, 1), ebb_nn_max_pool1d(context, 2),
                             ebb_nn_avg_pool1d(context, 2), ebb_nn_gru(context, 4, 6),
                             ebb_nn_unflatten(context, 2, EBB_SHAPE(2, 3)),
                             ebb_nn_conv_transpose2d(context, 4, 1, 4, 2, 1),
                             ebb_nn_conv2d(context, 1, 1, 3, 2, 0)));
    assert_shape(ebb_forward(model, ONES(5, 1, 32)), EBB_SHAPE(5, 1, 1, 2));
    ebb_module_free(model);
}

TEST_MAIN(TEST(weights_are_uniform_within_one_over_root_fan_in),
          TEST(layers_are_their_ops_and_dropout_follows_the_mode),
          TEST(one_check_covers_a_model_that_failed_to_build),
          TEST(a_network_learns_alike_in_every_mode),
          TEST(any_allocation_of_a_training_run_can_fail),
          TEST(each_layer_gives_its_op_its_tensors_and_options),
          TEST(batch_norm_learns_its_statistics_and_then_uses_them),
          TEST(cells_step_through_what_their_layers_do_at_once),
          TEST(causal_attention_sees_no_later_token),
          TEST(padded_keys_change_nothing_under_any_kind_of_mask),
          TEST(the_short_constructors_take_pytorchs_order))
