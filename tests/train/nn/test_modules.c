#include "support/testing.h"

static void check_names(ebb_dict *dict, const char *expected)
{
    char names[512] = "";
    for (int index = 0; index < ebb_dict_count(dict); index++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s ",
                 ebb_dict_name(dict, index));
    assert_string_equal(names, expected);
    ebb_dict_free(dict);
}

static ebb_tensor scaled_forward(const ebb_module *module, ebb_tensor x)
{
    const double *shift = ebb_module_settings(module);
    return ebb_add_scalar(ebb_mul(ebb_forward_child(module, "body", x), ebb_member(module, "gain")),
                          *shift);
}

static ebb_module *make_scaled(void)
{
    ebb_module *model = ebb_nn_module_with(context, scaled_forward, &(double){10}, sizeof(double));
    ebb_set_child(model, "body",
                  ebb_nn_sequential(context, EBB_MODULES(ebb_nn_linear(context, 2, 2),
                                                         ebb_nn_batch_norm(context, 2))));
    ebb_set_parameter(model, "gain", VECTOR(2, 3));
    ebb_set_buffer(model, "seen", INDICES(0));
    return model;
}

static void members_have_pytorchs_paths_and_order(void **state)
{
    ebb_module *model = make_scaled();
    check_names(ebb_named_parameters(model),
                "gain body.0.weight body.0.bias body.1.weight body.1.bias ");
    check_names(ebb_named_buffers(model),
                "seen body.1.running_mean body.1.running_var body.1.num_batches_tracked ");
    check_names(ebb_state_dict(ebb_child(model, "body.1")),
                "weight bias running_mean running_var num_batches_tracked ");
    assert_true(ebb_is_same(ebb_parameters(model).items[1], ebb_member(model, "body.0.weight")));
    assert_string_equal(ebb_child_name(ebb_child(model, "body"), 1), "1");
    assert_null(ebb_child_name(model, 1));
    assert_true(ebb_has_child(model, "body.0") && !ebb_has_child(model, "body.2") &&
                !ebb_has_member(model, "body"));

    ebb_tensor x = HOLD(RANDOM(4, 2));
    assert_identical(
        ebb_forward(model, x),
        ebb_add_scalar(ebb_mul(ebb_forward_child(model, "body", x), VECTOR(2, 3)), 10));
    ebb_module_free(model);
}

static void a_change_deep_inside_reaches_every_list(void **state)
{
    ebb_module *model = make_scaled();
    assert_int_equal(ebb_parameters(model).count, 5);
    ebb_append(ebb_child(model, "body"), ebb_nn_layer_norm(context, 2));
    assert_int_equal(ebb_parameters(model).count, 7);
    ebb_set_child(ebb_child(model, "body"), "0", ebb_nn_identity(context));
    assert_int_equal(ebb_parameters(model).count, 5);
    ebb_set_training(model, false);
    assert_false(ebb_is_training(ebb_child(model, "body.1")));
    ebb_module_free(model);
}

static void what_is_shared_is_trained_once(void **state)
{
    ebb_module *layer =
        ebb_nn_linear_with(context, 1, 1, (ebb_linear_layer_options){.no_bias = true});
    ebb_tensor weight = ebb_set_parameter(layer, "weight", FLOATS(EBB_SHAPE(1, 1), 3));
    ebb_module *tied =
        ebb_nn_linear_with(context, 1, 1, (ebb_linear_layer_options){.no_bias = true});
    ebb_set_parameter(tied, "weight", weight);
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(layer, layer, tied));
    check_names(ebb_named_parameters(model), "0.weight ");
    check_names(ebb_state_dict(model), "0.weight 1.weight 2.weight ");
    ebb_backward(ebb_sum(ebb_forward(model, ONES(1, 1))));
    assert_values(ebb_grad(weight), 27);

    ebb_module_keep(layer);
    ebb_module_free(model);
    assert_values(ebb_forward(layer, ONES(1, 1)), 3);
    ebb_module_free(layer);
}

static void a_frozen_layer_stays_where_it_is(void **state)
{
    ebb_module *model = make_scaled();
    ebb_optimizer *optimizer =
        ebb_adamw(context, ebb_parameters(model), 0.1, (ebb_adam_options){.weight_decay = 0.5});
    ebb_backward(ebb_sum(ebb_forward(model, RANDOM(4, 2))));
    ebb_set_trainable(ebb_child(model, "body"), false);
    ebb_tensor weight = ebb_member(model, "body.0.weight"), before = HOLD(ebb_clone(weight));
    ebb_backward(ebb_sum(ebb_forward(model, RANDOM(4, 2))));
    assert_int_equal(ebb_step(optimizer), EBB_OK);
    assert_identical(weight, before);
    assert_true(take_item(ebb_sum(ebb_member(model, "gain"))) < 4.99);
    ebb_set_trainable(model, true);
    assert_true(ebb_requires_grad(weight));
    ebb_optimizer_free(optimizer);
    ebb_module_free(model);
}

static void bad_names_and_loops_are_refused(void **state)
{
    ebb_module *model = make_scaled();
    const char *const names[] = {"", "a.b", "gain", NULL};
    for (int index = 0; index < LENGTH(names); index++) {
        assert_null(ebb_set_child(model, names[index], ebb_nn_relu(context)));
        assert_error(EBB_ERROR_ARGUMENT, "name");
    }
    assert_null(ebb_append(ebb_child(model, "body"), model));
    assert_error(EBB_ERROR_ARGUMENT, "child");
    ebb_member(model, "body.0.wieght");
    assert_error(EBB_ERROR_ARGUMENT, "body.0.wieght");
    ebb_forward_child(model, "head", ONES(1));
    assert_error(EBB_ERROR_ARGUMENT, "head");
    ebb_set_buffer(model, "bad", leaf(ONES(1)));
    assert_error(EBB_ERROR_GRADIENT, "must not need a gradient");
    assert_int_equal(ebb_parameters(model).count, 5);
    ebb_module_free(model);
}

static ebb_module *make_adapted(void)
{
    ebb_module *model = ebb_nn_sequential(context, (ebb_modules){0});
    for (int index = 0; index < 2; index++) {
        ebb_module *block = ebb_append(model, ebb_nn_sequential(context, (ebb_modules){0}));
        ebb_set_child(block, "query", ebb_nn_linear(context, 3, 3));
        ebb_set_child(block, "out", ebb_nn_linear(context, 3, 3));
    }
    return model;
}

static void lora_starts_as_its_base_and_merges_into_it(void **state)
{
    ebb_module *model = make_adapted();
    ebb_tensor x = HOLD(RANDOM(5, 3)), before = HOLD(ebb_forward(model, x));
    assert_int_equal(ebb_add_lora(model, "query", (ebb_lora_options){2, EBB_GIVEN_REAL(6)}), 2);
    assert_identical(ebb_forward(model, x), before);
    ebb_module *lora = ebb_child(model, "0.query");
    check_names(ebb_named_parameters(lora),
                "base_layer.weight base_layer.bias lora_A.weight lora_B.weight ");
    assert_false(ebb_requires_grad(ebb_member(lora, "base_layer.weight")));

    ebb_tensor b = ebb_set_parameter(ebb_child(lora, "lora_B"), "weight", RANDOM(3, 2));
    ebb_tensor correction =
        ebb_matmul(x, ebb_transpose(ebb_matmul(b, ebb_member(lora, "lora_A.weight")), 0, 1));
    assert_close(ebb_forward(lora, x),
                 ebb_add(ebb_forward_child(lora, "base_layer", x), ebb_mul_scalar(correction, 3)),
                 1e-5);
    ebb_tensor adapted = HOLD(ebb_forward(model, x));
    assert_int_equal(ebb_merge_lora(model), EBB_OK);
    assert_true(ebb_has_member(model, "0.query.weight"));
    assert_close(ebb_forward(model, x), adapted, 1e-5);

    ebb_add_lora(model, "key", (ebb_lora_options){0});
    assert_error(EBB_ERROR_ARGUMENT, "key");
    assert_null(ebb_nn_lora(ebb_nn_relu(context), (ebb_lora_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "linear");
    ebb_module_free(model);
}

static void build_and_adapt(void *unused)
{
    ebb_module *model = make_adapted();
    ebb_append(model, ebb_nn_lstm_with(context, 3, 2, (ebb_recurrent_layer_options){.layers = 2}));
    ebb_append(model, ebb_nn_attention(context, 2, 1));
    ebb_append(model, make_scaled());
    ebb_add_lora(model, "out", (ebb_lora_options){0});
    ebb_backward(ebb_sum(ebb_forward(model, RANDOM(2, 2, 3))));
    ebb_merge_lora(model);
    ebb_dict_free(ebb_state_dict(model));
    ebb_module_free(model);
}

static void any_allocation_of_a_model_can_fail(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(build_and_adapt, NULL) > 100);
}

static void tying_does_not_thaw(void **state)
{
    ebb_module *tokens = ebb_nn_embedding(context, 3, 2), *head = ebb_nn_linear(context, 2, 3);
    ebb_set_trainable(tokens, false);
    ebb_tensor weight = ebb_set_parameter(head, "weight", ebb_member(tokens, "weight"));
    assert_true(ebb_is_same(weight, ebb_member(tokens, "weight")) && !ebb_requires_grad(weight));
    assert_true(ebb_requires_grad(ebb_set_parameter(head, "weight", ONES(3, 2))));
    ebb_set_parameter(head, "count", HOLD(INDICES(1)));
    assert_error(EBB_ERROR_DTYPE, "int64");
    ebb_module_free(head);
    ebb_module_free(tokens);
}

static void merging_leaves_shared_layers_and_tied_weights_right(void **state)
{
    ebb_module *shared = ebb_nn_linear(context, 3, 3), *tied = ebb_nn_linear(context, 3, 3);
    ebb_set_parameter(tied, "weight", ebb_member(shared, "weight"));
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(shared, shared, shared, tied));
    for (int index = 0; index < 2; index++) {
        const char *name = ebb_child_name(model, index);
        ebb_add_lora(model, name, (ebb_lora_options){2});
        ebb_set_parameter(ebb_child(ebb_child(model, name), "lora_B"), "weight", RANDOM(3, 2));
    }
    ebb_tensor x = HOLD(RANDOM(5, 3)), adapted = HOLD(ebb_forward(model, x));
    assert_int_equal(ebb_merge_lora(model), EBB_OK);
    assert_close(ebb_forward(model, x), adapted, 1e-4);
    assert_false(ebb_requires_grad(ebb_member(model, "0.weight")));
    ebb_module_free(model);
}

static void lora_finds_layers_by_the_ends_of_their_paths(void **state)
{
    ebb_module *model = make_adapted();
    const char *const strangers[] = {"uery", ".query", "query.", "0.0.query", "0_query", ""};
    for (int index = 0; index < LENGTH(strangers); index++) {
        ebb_add_lora(model, strangers[index], (ebb_lora_options){0});
        assert_error(EBB_ERROR_ARGUMENT, "no plain linear layer");
    }
    assert_int_equal(ebb_add_lora(model, "1.query", (ebb_lora_options){0}), 1);
    assert_true(ebb_has_child(model, "1.query.lora_A") && ebb_has_member(model, "0.query.weight"));
    ebb_module_free(model);
}

static void an_error_ends_in_the_path_of_its_layer(void **state)
{
    ebb_module *model = ebb_nn_module(context, NULL);
    ebb_module *inner = ebb_nn_sequential(context, EBB_MODULES(ebb_nn_lstm(context, 3, 3)));
    ebb_set_child(model, "body",
                  ebb_nn_sequential(context, EBB_MODULES(ebb_nn_relu(context), inner)));
    ebb_forward_child(model, "body", ONES(2, 5));
    ebb_error error = *ebb_get_error(context);
    assert_string_equal(error.module, "body.1.0");
    assert_null(strstr(error.cause, "module at"));
    assert_error(EBB_ERROR_SHAPE, "x: it has 5 features", "[12, 3] (in the module at body.1.0)");
    error.op = "mine";
    error.cause = "another cause";
    assert_int_equal(ebb_raise(context, error), EBB_ERROR_SHAPE);
    assert_error(EBB_ERROR_SHAPE, "mine: another cause (in the module at body.1.0)");
    ebb_module_free(model);
}

static void modules_nest_to_a_limit_from_either_end(void **state)
{
    ebb_module *top = ebb_nn_module(context, NULL), *bottom = top;
    for (int depth = 1; depth < 256; depth++)
        bottom = ebb_append(bottom, ebb_nn_module(context, NULL));
    assert_no_error();
    ebb_append(bottom, ebb_nn_relu(context));
    assert_error(EBB_ERROR_ARGUMENT, "limit of 256");
    assert_null(ebb_nn_sequential(context, EBB_MODULES(top)));
    assert_error(EBB_ERROR_ARGUMENT, "limit of 256");
}

TEST_MAIN(TEST(members_have_pytorchs_paths_and_order),
          TEST(a_change_deep_inside_reaches_every_list), TEST(what_is_shared_is_trained_once),
          TEST(a_frozen_layer_stays_where_it_is), TEST(bad_names_and_loops_are_refused),
          TEST(lora_starts_as_its_base_and_merges_into_it),
          TEST(any_allocation_of_a_model_can_fail), TEST(tying_does_not_thaw),
          TEST(merging_leaves_shared_layers_and_tied_weights_right),
          TEST(lora_finds_layers_by_the_ends_of_their_paths),
          TEST(an_error_ends_in_the_path_of_its_layer),
          TEST(modules_nest_to_a_limit_from_either_end))
