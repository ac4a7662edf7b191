/* Layers' constructors pass each argument on to the right parameter or attribute. */
#include "support/testing.h"

/* Frees the layer. */
static ebb_tensor run_once(ebb_module *layer, ebb_tensor x)
{
    ebb_tensor y = ebb_forward(layer, x);
    ebb_module_free(layer);
    return y;
}

static void activation_layers_are_their_ops(void **state)
{
    ebb_tensor x = HOLD(VECTOR(-1, 0.5, 2));
    assert_identical(run_once(ebb_nn_sigmoid(context), x), ebb_sigmoid(x));
    assert_identical(run_once(ebb_nn_silu(context), x), ebb_silu(x));
    assert_values(run_once(ebb_nn_elu(context, 3), x), 3 * expm1(-1), 0.5, 2);
    assert_values(run_once(ebb_nn_softplus(context, 2, 3), x), log1p(exp(-2)) / 2,
                  log1p(exp(1)) / 2, 2);
}

static void a_layer_of_any_op_copies_its_attributes(void **state)
{
    int64_t dims[] = {1};
    ebb_module *layer =
        ebb_nn_op(context, ebb_find_op("sum"), EBB_VALUES({.integers = {dims, 1}}, {.flag = true}));
    dims[0] = 0;
    assert_identical(run_once(layer, FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 4, 5, 6)),
                     FLOATS(EBB_SHAPE(2, 1), 6, 15));
}

static void pooling_layers_of_one_dimension_pass_their_options_on(void **state)
{
    ebb_tensor x = HOLD(RANDOM(2, 3, 21));
    ebb_pool1d_options max = {4, .stride = 3, .padding = 1, .dilation = 2, .ceil_mode = true};
    assert_identical(run_once(ebb_nn_max_pool1d_with(context, max), x), ebb_max_pool1d(x, max));
    for (int flag = 0; flag < 2; flag++) {
        ebb_avg_pool1d_options mean = {4, 3, 1, .ceil_mode = flag, .exclude_padding = !flag};
        assert_identical(run_once(ebb_nn_avg_pool1d_with(context, mean), x),
                         ebb_avg_pool1d(x, mean));
    }
    assert_values(
        run_once(ebb_nn_adaptive_avg_pool1d(context, 2), FLOATS(EBB_SHAPE(1, 1, 4), 1, 3, 5, 9)), 2,
        7);
}

static void pooling_layers_of_two_dimensions_pass_their_options_on(void **state)
{
    ebb_tensor x = HOLD(RANDOM(2, 3, 14, 21));
    ebb_pool2d_options max = {{4, 5}, {3, 2}, {2, 1}, .dilation = {1, 3}, .ceil_mode = true};
    assert_identical(run_once(ebb_nn_max_pool2d_with(context, max), x), ebb_max_pool2d(x, max));
    const ebb_avg_pool2d_options means[] = {
        {{4, 5}, {3, 2}, {2, 1}, .ceil_mode = true},
        {{4, 5}, {3, 2}, {2, 1}, .exclude_padding = true},
        {{4, 5}, .divisor = 7},
    };
    for (int index = 0; index < LENGTH(means); index++)
        assert_identical(run_once(ebb_nn_avg_pool2d_with(context, means[index]), x),
                         ebb_avg_pool2d(x, means[index]));
    assert_values(run_once(ebb_nn_avg_pool2d(context, 2),
                           FLOATS(EBB_SHAPE(1, 1, 2, 4), 1, 2, 3, 4, 5, 6, 7, 8)),
                  3.5, 5.5);
}

static void an_interpolation_layer_takes_a_size_or_a_scale(void **state)
{
    ebb_tensor x = HOLD(RANDOM(1, 2, 3, 4));
    const ebb_interpolate_options options[] = {
        {.size = {5, 7}, .mode = EBB_INTERPOLATE_BILINEAR, .align_corners = true},
        {.scale = {2, 1.5}},
    };
    for (int index = 0; index < LENGTH(options); index++)
        assert_identical(run_once(ebb_nn_interpolate(context, options[index]), x),
                         ebb_interpolate(x, options[index]));
}

static void group_norm_takes_the_groups_and_then_the_channels(void **state)
{
    ebb_tensor x = HOLD(RANDOM(3, 6, 5));
    ebb_module *layer = ebb_nn_group_norm(context, 2, 6);
    assert_shape(ebb_member(layer, "weight"), EBB_SHAPE(6));
    assert_close(run_once(layer, x), ebb_group_norm(x, 2, EBB_NONE, EBB_NONE, 1e-5), 1e-6);
}

static void rms_norm_takes_a_shape_and_an_eps(void **state)
{
    ebb_module *layer = ebb_nn_rms_norm_with(context, EBB_SHAPE(1, 2),
                                             (ebb_norm_layer_options){.eps = EBB_GIVEN_REAL(4)});
    assert_shape(ebb_member(layer, "weight"), EBB_SHAPE(1, 2));
    assert_false(ebb_has_member(layer, "bias"));
    assert_values(run_once(layer, FLOATS(EBB_SHAPE(1, 1, 2), 1, 3)), 1. / 3, 1);
}

static void batch_norm_tells_eps_from_momentum(void **state)
{
    ebb_module *layer = ebb_nn_batch_norm_with(
        context, 1,
        (ebb_norm_layer_options){
            .eps = EBB_GIVEN_REAL(5), .momentum = EBB_GIVEN_REAL(0.25), .no_affine = true});
    assert_false(ebb_has_member(layer, "weight"));
    /* The mean is 4, and the variance 4, or 8 if unbiased. */
    assert_values(ebb_forward(layer, FLOATS(EBB_SHAPE(2, 1), 2, 6)), -2. / 3, 2. / 3);
    assert_values(ebb_member(layer, "running_mean"), 1);
    assert_values(ebb_member(layer, "running_var"), 2.75);
    ebb_module_free(layer);
}

static ebb_recurrent_weights weights_of(const ebb_module *cell)
{
    return (ebb_recurrent_weights){ebb_member(cell, "weight_ih"), ebb_member(cell, "weight_hh"),
                                   ebb_member(cell, "bias_ih"), ebb_member(cell, "bias_hh")};
}

static void cells_take_the_input_and_then_the_width(void **state)
{
    ebb_tensor x = HOLD(RANDOM(2, 3));
    ebb_module *lstm = ebb_nn_lstm_cell(context, 3, 5), *gru = ebb_nn_gru_cell(context, 3, 5);
    assert_shape(ebb_member(lstm, "weight_ih"), EBB_SHAPE(4 * 5L, 3));
    assert_shape(ebb_member(gru, "weight_ih"), EBB_SHAPE(3 * 5L, 3));
    assert_identical(ebb_forward(lstm, x),
                     ebb_lstm_cell(x, (ebb_recurrent_state){0}, weights_of(lstm)).hidden);
    assert_identical(ebb_forward(gru, x), ebb_gru_cell(x, EBB_NONE, weights_of(gru)));
    ebb_module_free(lstm);
    ebb_module_free(gru);
}

TEST_MAIN(TEST(activation_layers_are_their_ops), TEST(a_layer_of_any_op_copies_its_attributes),
          TEST(pooling_layers_of_one_dimension_pass_their_options_on),
          TEST(pooling_layers_of_two_dimensions_pass_their_options_on),
          TEST(an_interpolation_layer_takes_a_size_or_a_scale),
          TEST(group_norm_takes_the_groups_and_then_the_channels),
          TEST(rms_norm_takes_a_shape_and_an_eps), TEST(batch_norm_tells_eps_from_momentum),
          TEST(cells_take_the_input_and_then_the_width))
