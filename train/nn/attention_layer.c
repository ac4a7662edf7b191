#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "train/nn/module.h"

enum { QUERY, KEY, VALUE, PARTS };

struct attention {
    int64_t width, heads;
    ebb_attention_layer_options options;
};

/* From projections [..., length, width] to the layer's output. */
static ebb_tensor attend(const ebb_module *module, ebb_tensor *parts, ebb_tensor mask)
{
    const struct attention *layer = ebb_module_settings(module);
    ebb_shape heads = EBB_SHAPE(layer->heads, layer->width / layer->heads);
    for (int part = 0; part < PARTS; part++)
        parts[part] = ebb_transpose(ebb_unflatten(parts[part], -1, heads), -3, -2);
    ebb_tensor mixed = ebb_scaled_dot_product_attention(
        parts[QUERY], parts[KEY], parts[VALUE],
        (ebb_attention_options){mask, module->training ? layer->options.dropout : 0,
                                layer->options.causal});
    return ebb_forward_child(module, "out_proj", ebb_flatten(ebb_transpose(mixed, -3, -2), -2, -1));
}

static ebb_tensor attend_to_itself(const ebb_module *module, ebb_tensor x, ebb_tensor mask)
{
    ebb_tensor parts[PARTS];
    ebb_chunk(ebb_linear(x, ebb_member(module, "in_proj_weight"),
                         ebbi_optional_member(module, "in_proj_bias")),
              PARTS, -1, parts);
    return attend(module, parts, mask);
}

static ebb_tensor attention_forward(const ebb_module *module, ebb_tensor x)
{
    return attend_to_itself(module, x, EBB_NONE);
}

static ebb_tensor part_of(const ebb_module *module, const char *name, int part)
{
    int64_t width = ((const struct attention *)ebb_module_settings(module))->width;
    return ebb_has_member(module, name)
               ? ebb_narrow(ebb_member(module, name), 0, part * width, width)
               : EBB_NONE;
}

/* These masks would often broadcast, and be read along the wrong dimensions. */
static void check_masks(ebb_context *context, ebb_tensor key, ebb_attention_masks masks)
{
    const char *op = "forward_attention";
    ebb_shape keys = ebb_layout_of(key).shape;
    int rank = ebb_is_none(masks.allowed) ? 2 : ebb_rank(masks.allowed);
    if (rank != 2 && rank != keys.rank + 1)
        ebb_fail(context, EBB_ERROR_SHAPE, op, "allowed",
                 "it has %d dimensions, and must be [queries, keys] or have %d, with one for the "
                 "heads; for padding there is key_padding_mask",
                 rank, keys.rank + 1);
    if (ebb_is_none(masks.key_padding_mask))
        return;
    ebb_array padding = ebb_layout_of(masks.key_padding_mask);
    keys.rank -= keys.rank > 0;
    ebb_shape_text own = ebb_format_shape(&padding.shape), needed = ebb_format_shape(&keys);
    if (strcmp(own.text, needed.text) != 0)
        ebb_fail(context, EBB_ERROR_SHAPE, op, "key_padding_mask", "it is %s, and must be %s",
                 own.text, needed.text);
    if (padding.dtype != EBB_BOOL && !ebb_dtype_is_floating(padding.dtype))
        ebb_fail(context, EBB_ERROR_DTYPE, op, "key_padding_mask",
                 "it is %s, and must be bool, or reals to add to the scores",
                 ebb_dtype_name(padding.dtype));
}

/* Borrows both, and gives one mask for the op, or EBB_NONE. */
static ebb_tensor join_masks(ebb_attention_masks masks)
{
    ebb_tensor mask = ebb_borrow(masks.allowed);
    if (ebb_is_none(masks.key_padding_mask))
        return mask;
    ebb_tensor padding = ebb_unsqueeze(ebb_unsqueeze(ebb_borrow(masks.key_padding_mask), -2), -2);
    bool marks = ebb_dtype_of(padding) == EBB_BOOL;
    if (ebb_is_none(mask))
        return marks ? ebb_logical_not(padding) : padding;
    if (ebb_dtype_of(mask) == EBB_BOOL)
        return marks ? ebb_logical_and(mask, ebb_logical_not(padding))
                     : ebb_masked_fill(padding, ebb_logical_not(mask), -INFINITY);
    if (!ebb_dtype_is_floating(ebb_dtype_of(mask))) { /* which the op refuses */
        ebb_free(padding);
        return mask;
    }
    return marks ? ebb_masked_fill(mask, padding, -INFINITY) : ebb_add(mask, padding);
}

ebb_tensor ebb_forward_attention(const ebb_module *module, ebb_tensor query, ebb_tensor key,
                                 ebb_tensor value, ebb_attention_masks masks)
{
    const ebb_tensor inputs[] = {query, key, value, masks.allowed, masks.key_padding_mask};
    ebb_context *context = module ? module->context : ebb_context_of(query);
    ebb_tensor result = ebb_failed(context), parts[PARTS];
    if (ebb_is_valid(key))
        check_masks(context, key, masks);
    if (!module || module->forward != attention_forward) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, "forward_attention", "module",
                 "it is no attention layer");
    } else if (ebb_is_same(query, key) && ebb_is_same(key, value)) {
        result = attend_to_itself(module, ebb_borrow(query), join_masks(masks));
    } else {
        for (int part = 0; part < PARTS; part++) {
            ebb_tensor weight = part_of(module, "in_proj_weight", part);
            parts[part] =
                ebb_linear(ebb_borrow(inputs[part]), weight, part_of(module, "in_proj_bias", part));
        }
        result = attend(module, parts, join_masks(masks));
    }
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        ebb_consume(inputs[index]);
    return result;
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
    const struct attention layer = {width, heads, options};
    ebb_shape weight = EBB_SHAPE(PARTS * width, width);
    ebb_module *module = ebbi_weighted_module(context, "nn_attention", attention_forward, &layer,
                                              sizeof layer, weight, options.dtype);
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
