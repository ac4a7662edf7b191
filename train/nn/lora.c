/* LoRA layers (low-rank adaptation; Hu et al., 2021): wrapping linear layers, and merging them
 * again. The arithmetic is in ops/nn/lora.c. */
#include <inttypes.h>
#include <string.h>

#include "train/nn/module.h"

struct lora {
    double scale, dropout;
};

static ebb_tensor lora_forward(const ebb_module *module, ebb_tensor x)
{
    const struct lora *lora = ebb_module_settings(module);
    ebb_tensor base = ebb_forward_child(module, "base_layer", ebb_borrow(x));
    return ebb_lora(base, x, ebb_member(module, "lora_A.weight"),
                    ebb_member(module, "lora_B.weight"), lora->scale, lora->dropout,
                    module->training);
}

bool ebbi_is_lora(const ebb_module *module)
{
    return module && module->forward == lora_forward;
}

/* The shape of a linear layer's values, and the dtype that it computes in. */
static ebb_array describe_weight(const ebb_module *linear)
{
    ebb_array weight = ebb_layout_of(ebb_member(linear, "weight"));
    ebb_block_type type;
    if (ebbi_is_quantized(ebb_member(linear, "weight"), &type))
        weight.shape.sizes[1] *= ebb_block_traits_of(type)->values;
    weight.dtype = drawn_as(weight.dtype);
    return weight;
}

ebb_module *ebb_nn_lora(ebb_module *linear, ebb_lora_options options)
{
    if (!linear)
        return NULL;
    ebb_context *context = linear->context;
    int64_t rank = options.rank ? options.rank : 8;
    if (!ebbi_is_linear(linear))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_lora", "linear", "it is no linear layer");
    if (rank < 0 || !(options.dropout >= 0 && options.dropout <= 1))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_lora", "options",
                 "the rank, %" PRId64 ", must be positive, and the dropout, %g, from 0 to 1", rank,
                 options.dropout);
    const struct lora lora = {ebb_real_or(options.alpha, (double)rank) / (double)rank,
                              options.dropout};
    ebb_module *module = ebb_nn_module_with(context, lora_forward, &lora, sizeof lora);
    if (!ebb_set_child(module, "base_layer", linear))
        return ebbi_module_finish(module);

    ebb_array weight = describe_weight(linear);
    const ebb_device device = ebb_get_default_device(context);
    if (ebb_device_of(ebb_member(linear, "weight")) == EBB_DEVICE_CPU)
        ebb_set_default_device(context, EBB_DEVICE_CPU);
    const ebb_linear_layer_options thin = {.no_bias = true, weight.dtype};
    ebb_set_child(module, "lora_A", ebb_nn_linear_with(context, weight.shape.sizes[1], rank, thin));
    ebb_module *up = ebb_set_child(module, "lora_B",
                                   ebb_nn_linear_with(context, rank, weight.shape.sizes[0], thin));
    ebb_set_parameter(up, "weight",
                      ebb_zeros(context, EBB_SHAPE(weight.shape.sizes[0], rank), weight.dtype));
    ebb_set_default_device(context, device);
    ebb_set_training(module, linear->training);
    if (!ebb_check(context))
        ebb_set_trainable(linear, false);
    return ebbi_module_finish(module);
}

/* The names that lead to a member, from its own backwards. */
struct trail {
    const char *name;
    const struct trail *before;
};

/* Whether the trail's last names, joined by dots, are the first `length` bytes of `suffix`. */
static bool ends_with(const struct trail *trail, const char *suffix, size_t length)
{
    size_t own = trail ? strlen(trail->name) : 0;
    if (!trail || own > length || memcmp(suffix + length - own, trail->name, own) != 0)
        return false;
    return own == length ||
           (suffix[length - own - 1] == '.' && ends_with(trail->before, suffix, length - own - 1));
}

static int wrap_layers(ebb_module *module, const struct trail *before, const char *suffix,
                       ebb_lora_options options)
{
    int count = 0;
    for (int index = 0; module && module->forward != lora_forward && index < module->member_count;
         index++) {
        const struct member *member = &module->members[index];
        const struct trail trail = {member->name, before};
        if (ebbi_is_linear(member->child) && ends_with(&trail, suffix, strlen(suffix)))
            count +=
                ebb_set_child(module, member->name, ebb_nn_lora(member->child, options)) != NULL;
        else
            count += wrap_layers(member->child, &trail, suffix, options);
    }
    return count;
}

int ebb_add_lora(ebb_module *model, const char *name, ebb_lora_options options)
{
    int count = name ? wrap_layers(model, NULL, name, options) : 0;
    if (model && !count)
        ebb_fail(model->context, EBB_ERROR_ARGUMENT, "add_lora", "name",
                 "the model has no plain linear layer called \"%.200s\"", name ? name : "");
    return count;
}

/* A new layer with a new weight, since others may hold the wrapper, its base or the base's weight.
 */
static ebb_module *merged(const ebb_module *wrapper)
{
    const struct lora *lora = ebb_module_settings(wrapper);
    const ebb_module *base = ebb_child(wrapper, "base_layer");
    if (!ebbi_is_linear(base)) {
        ebb_fail(wrapper->context, EBB_ERROR_ARGUMENT, "merge_lora", "model",
                 "a base_layer is no linear layer");
        return NULL;
    }
    ebb_module *layer = ebb_nn_module(wrapper->context, base->forward);
    ebb_set_training(layer, base->training);
    for (int index = 0; index < base->member_count; index++) {
        const struct member *member = &base->members[index];
        if (member->kind == CHILD)
            ebb_set_child(layer, member->name, member->child);
        else if (member->kind == PARAMETER || strcmp(member->name, "weight") != 0)
            (member->kind == BUFFER ? ebb_set_buffer : ebb_set_parameter)(layer, member->name,
                                                                          member->tensor);
    }
    bool recording = ebb_set_grad_enabled(wrapper->context, false);
    ebb_tensor old = ebb_member(base, "weight");
    bool was_trained = ebb_requires_grad(old);
    ebb_block_type type;
    if (ebbi_unfold_blocks(&old, &type))
        old = ebb_dequantize(old, type, EBB_FLOAT32);
    ebb_tensor weight = ebb_set_parameter(
        layer, "weight",
        ebb_lora_merged_weight(old, ebb_member(wrapper, "lora_A.weight"),
                               ebb_member(wrapper, "lora_B.weight"), lora->scale));
    ebb_set_requires_grad(weight, was_trained);
    ebb_set_grad_enabled(wrapper->context, recording);
    return ebbi_module_finish(layer);
}

ebb_status ebb_merge_lora(ebb_module *model)
{
    for (int index = 0; model && index < model->member_count; index++) {
        const struct member *member = &model->members[index];
        if (member->child && member->child->forward == lora_forward)
            ebb_set_child(model, member->name, merged(member->child));
        else if (member->child)
            ebb_merge_lora(member->child);
    }
    return model ? ebb_check(model->context) : EBB_ERROR_ARGUMENT;
}
