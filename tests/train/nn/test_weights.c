/* Models on the meta device, and quantized ones. */
#include "support/families.h"
#include "support/scratch.h"
#include "support/testing.h"

static ebb_module *build_on_meta(ebb_module *(*build)(ebb_context *context))
{
    assert_int_equal(ebb_set_default_device(context, EBB_DEVICE_META), EBB_DEVICE_CPU);
    assert_int_equal(ebb_get_default_device(context), EBB_DEVICE_META);
    ebb_module *model = build(context);
    ebb_set_default_device(context, EBB_DEVICE_CPU);
    return model;
}

static ebb_tensor seeded_loss(const struct family *family, ebb_module *model, ebb_tensor *batch)
{
    ebb_manual_seed(context, 1);
    return family->loss(model, HOLD(batch[0]), HOLD(batch[1]));
}

static void each_family_is_built_without_data_and_then_loaded(void **state)
{
    for (const struct family *family = families; family->name; family++) {
        ebb_tensor batch[2];
        family->draw(context, 3, batch);
        ebb_module *real = family->build(context);
        ebb_save_weights(real, scratch_path(), (ebb_weights_options){0});
        ebb_tensor expected = HOLD(seeded_loss(family, real, batch));
        for (int lazy = 0; lazy < 2; lazy++) {
            size_t before = live_bytes();
            ebb_module *model = build_on_meta(family->build);
            assert_in_range(live_bytes() - before, 0, 2000 * ebb_parameters(real).count);
            assert_int_equal(ebb_device_of(ebb_parameters(model).items[0]), EBB_DEVICE_META);
            seeded_loss(family, model, batch);
            assert_error(EBB_ERROR_ARGUMENT, "meta");
            ebb_load_weights(model, scratch_path(), (ebb_weights_options){.lazy = lazy});
            assert_identical(seeded_loss(family, model, batch), expected);
            ebb_module_free(model);
        }
        ebb_module_free(real);
    }
}

static ebb_module *build_tied(ebb_context *own)
{
    ebb_module *model =
        ebb_nn_sequential(own, EBB_MODULES(ebb_nn_embedding(own, 9, 32), ebb_nn_linear(own, 32, 5),
                                           ebb_nn_linear(own, 5, 32), ebb_nn_linear(own, 32, 9)));
    ebb_set_parameter(ebb_child(model, "3"), "weight", ebb_member(model, "0.weight"));
    return model;
}

static ebb_tensor run(const ebb_module *model)
{
    return ebb_forward(model, INDICES(8, 0, 3));
}

static void quantized_layers_run_the_quantized_ops(void **state)
{
    ebb_module *model = build_tied(context);
    ebb_tensor table = HOLD(ebb_quantize(ebb_member(model, "0.weight"), EBB_Q4_0));
    ebb_tensor x = ebb_quantized_embedding(INDICES(8, 0, 3), table, EBB_Q4_0, EBB_FLOAT32);
    x = ebb_quantized_linear(x, ebb_quantize(ebb_member(model, "1.weight"), EBB_Q4_0),
                             ebb_member(model, "1.bias"), EBB_Q4_0);
    x = ebb_quantized_linear(ebb_forward_child(model, "2", x), table, ebb_member(model, "3.bias"),
                             EBB_Q4_0);
    assert_int_equal(ebb_quantize_model(model, EBB_Q4_0), 3);
    assert_identical(run(model), x);
    assert_true(ebb_is_same(ebb_member(model, "0.weight"), ebb_member(model, "3.weight")));
    ebb_block_type type = EBB_Q8_0;
    ebb_shape shape = ebb_shape_of(ebb_member(model, "1.weight"));
    assert_true(ebb_block_type_of_weight(&shape, &type));
    assert_string_equal(ebb_block_traits_of(type)->name, "q4_0");
    ebb_quantize_model(model, EBB_Q8_0);
    assert_error(EBB_ERROR_ARGUMENT, "32");
    ebb_module_free(model);
}

static void a_gguf_file_decides_each_layers_type(void **state)
{
    ebb_module *saved = build_tied(context), *model = build_on_meta(build_tied);
    ebb_quantize_model(ebb_child(saved, "1"), EBB_Q8_0);
    ebb_gguf *gguf = ebb_gguf_create(context);
    ebb_dict *tensors = ebb_state_dict(saved);
    ebb_dict_swap(ebb_gguf_tensors(gguf), tensors);
    ebb_save_gguf(gguf, scratch_path());
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    assert_int_equal(ebb_quantize_model_like(model, file), 1);
    ebb_load_weights(model, scratch_path(), (ebb_weights_options){.lazy = true});
    assert_identical(run(model), run(saved));
    ebb_tensor_file_close(file);
    ebb_dict_free(tensors);
    ebb_gguf_free(gguf);
    ebb_module_free(model);
    ebb_module_free(saved);
}

static void lora_trains_on_a_quantized_layer_and_merges(void **state)
{
    ebb_module *model = build_tied(context);
    ebb_set_trainable(model, false);
    ebb_quantize_model(model, EBB_Q8_0);
    ebb_add_lora(model, "3", (ebb_lora_options){0});
    ebb_optimizer *optimizer =
        ebb_adamw(context, ebb_parameters(model), 0.05, (ebb_adam_options){0});
    for (int step = 0; step < 40; step++) {
        ebb_zero_grad(optimizer);
        ebb_backward(ebb_cross_entropy(run(model), INDICES(1, 2, 4)));
        ebb_step(optimizer);
    }
    assert_true(take_item(ebb_cross_entropy(run(model), INDICES(1, 2, 4))) < 0.1);
    ebb_save_weights(model, scratch_path(), (ebb_weights_options){.only_trainable = true});
    ebb_dict *adapter = ebb_load_safetensors(context, scratch_path());
    assert_int_equal(ebb_dict_count(adapter), 2);
    ebb_tensor expected = HOLD(run(model));
    ebb_merge_lora(model);
    assert_close(run(model), expected, 1e-4);
    ebb_dict_free(adapter);
    ebb_optimizer_free(optimizer);
    ebb_module_free(model);
}

TEST_MAIN(TEST(each_family_is_built_without_data_and_then_loaded),
          TEST(quantized_layers_run_the_quantized_ops), TEST(a_gguf_file_decides_each_layers_type),
          TEST(lora_trains_on_a_quantized_layer_and_merges))
