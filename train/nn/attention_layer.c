/* The multi-head attention layer, with the parameters of PyTorch's MultiheadAttention. The
 * arithmetic is in ops/nn/multi_head_attention.c. */
#include <inttypes.h>
#include <math.h>

#include "train/nn/module.h"

struct attention {
    int64_t heads;
    ebb_attention_layer_options options;
};

static ebb_tensor attend(const ebb_module *module, ebb_tensor query, ebb_tensor key,
                         ebb_tensor value, ebb_attention_masks masks)
{
    const struct attention *layer = ebb_module_settings(module);
    ebb_tensor heads = ebb_multi_head_attention(
        query, key, value, ebb_member(module, "in_proj_weight"),
        ebbi_optional_member(module, "in_proj_bias"), masks.allowed, masks.key_padding_mask,
        layer->heads, module->training ? layer->options.dropout : 0, true, layer->options.causal);
    return ebb_forward_child(module, "out_proj", heads);
}

static ebb_tensor attention_forward(const ebb_module *module, ebb_tensor x)
{
    return attend(module, x, x, x, (ebb_attention_masks){0});
}

/* The key defaults to the query, and the value to the key. */
static void attention_list_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    ebbi_expect_inputs(module, inputs, 5);
    ebb_tensor query = inputs.items[0], key = ebb_input_at(inputs, 1),
               value = ebb_input_at(inputs, 2);
    key = ebb_is_none(key) ? query : key;
    const ebb_attention_masks masks = {ebb_input_at(inputs, 3), ebb_input_at(inputs, 4)};
    ebb_list_append(results, attend(module, query, key, ebb_is_none(value) ? key : value, masks));
}

ebb_tensor ebb_forward_attention(const ebb_module *module, ebb_tensor query, ebb_tensor key,
                                 ebb_tensor value, ebb_attention_masks masks)
{
    ebb_name_weights(module);
    if (module && module->forward == attention_forward) {
        struct layer_visit visit = enter_layer(module);
        ebb_tensor result = attend(module, query, key, value, masks);
        leave_layer(visit);
        return result;
    }
    ebb_context *context = module ? module->context : ebb_context_of(query);
    ebb_fail(context, EBB_ERROR_ARGUMENT, "forward_attention", "module",
             "it is no attention layer");
    const ebb_tensor inputs[] = {query, key, value, masks.allowed, masks.key_padding_mask};
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        ebb_consume(inputs[index]);
    return ebb_failed(context);
}

ebb_module *ebb_nn_attention_with(ebb_context *context, int64_t width, int64_t heads,
                                  ebb_attention_layer_options options)
{
    if (width < 1 || width > INT32_MAX || heads < 1 || width % heads != 0) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_attention", "heads",
                 "%" PRId64 " must divide the width of %" PRId64
                 ", and both be positive and below 2^31",
                 heads, width);
        return NULL;
    }
    const struct attention layer = {heads, options};
    ebb_shape weight = EBB_SHAPE(3 * width, width);
    ebb_module *module = ebbi_weighted_module(context, "nn_attention", attention_forward, &layer,
                                              sizeof layer, weight, options.dtype);
    if (module)
        module->list_forward = attention_list_forward;
    ebbi_add_uniform(module, "in_proj_weight", weight, options.dtype,
                     sqrt(6.0 / (double)(weight.sizes[0] + width)));
    ebb_module *out = ebb_set_child(
        module, "out_proj",
        ebb_nn_linear_with(context, width, width, (ebb_linear_layer_options){true, options.dtype}));
    if (!options.no_bias) {
        ebb_set_parameter(module, "in_proj_bias",
                          ebb_zeros(context, EBB_SHAPE(weight.sizes[0]), options.dtype));
        ebb_set_parameter(out, "bias", ebb_zeros(context, EBB_SHAPE(width), options.dtype));
    }
    return ebbi_module_finish(module);
}

ebb_module *ebb_nn_attention(ebb_context *context, int64_t width, int64_t heads)
{
    return ebb_nn_attention_with(context, width, heads, (ebb_attention_layer_options){0});
}
