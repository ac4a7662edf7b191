/* Low-rank adaptation (Hu et al., 2021). */
#include <inttypes.h>
#include <string.h>

#include "train/module.h"

struct lora {
    double scale, dropout;
};

static ebb_tensor lora_forward(const ebb_module *module, ebb_tensor x)
{
    const struct lora *lora = ebb_module_settings(module);
    ebb_tensor base = ebb_forward_child(module, "base_layer", ebb_borrow(x));
    ebb_tensor low =
        ebb_forward_child(module, "lora_A", ebb_dropout(x, lora->dropout, module->training));
    return ebb_add(base, ebb_forward_child(module, "lora_B", ebb_mul_scalar(low, lora->scale)));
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

    ebb_array weight = ebb_layout_of(ebb_member(linear, "weight"));
    const ebb_linear_layer_options thin = {.no_bias = true, weight.dtype};
    ebb_set_child(module, "lora_A", ebb_nn_linear_with(context, weight.shape.sizes[1], rank, thin));
    ebb_module *up = ebb_set_child(module, "lora_B",
                                   ebb_nn_linear_with(context, rank, weight.shape.sizes[0], thin));
    ebb_set_parameter(up, "weight",
                      ebb_zeros(context, EBB_SHAPE(weight.shape.sizes[0], rank), weight.dtype));
    ebb_set_training(module, linear->training);
    if (!ebb_check(context))
        ebb_set_trainable(linear, false);
    return ebbi_module_finish(module);
}

static int wrap_layers(ebb_module *module, const char *name, ebb_lora_options options)
{
    int count = 0;
    for (int index = 0; module && module->forward != lora_forward && index < module->member_count;
         index++) {
        const struct member *member = &module->members[index];
        if (ebbi_is_linear(member->child) && strcmp(member->name, name) == 0)
            count += ebb_set_child(module, name, ebb_nn_lora(member->child, options)) != NULL;
        else
            count += wrap_layers(member->child, name, options);
    }
    return count;
}

int ebb_add_lora(ebb_module *model, const char *name, ebb_lora_options options)
{
    int count = name ? wrap_layers(model, name, options) : 0;
    if (model && !count)
        ebb_fail(model->context, EBB_ERROR_ARGUMENT, "add_lora", "name",
                 "the model has no plain linear layer called \"%.200s\"", name ? name : "");
    return count;
}

/* The correction becomes zero, so a wrapper that someone else holds too stays right. */
static void fold(const ebb_module *wrapper)
{
    const struct lora *lora = ebb_module_settings(wrapper);
    bool recording = ebb_set_grad_enabled(wrapper->context, false);
    ebb_tensor up = ebb_member(wrapper, "lora_B.weight"), zero = ebb_real_like(up, 0);
    ebb_tensor change =
        ebb_matmul(ebb_mul_scalar(up, lora->scale), ebb_member(wrapper, "lora_A.weight"));
    ebb_add_(ebb_member(wrapper, "base_layer.weight"), change);
    ebb_copy_(up, zero);
    ebb_set_grad_enabled(wrapper->context, recording);
}

ebb_status ebb_merge_lora(ebb_module *model)
{
    for (int index = 0; model && index < model->member_count; index++) {
        const struct member *member = &model->members[index];
        if (member->child && member->child->forward == lora_forward) {
            fold(member->child);
            ebb_set_child(model, member->name, ebb_child(member->child, "base_layer"));
        } else if (member->child) {
            ebb_merge_lora(member->child);
        }
    }
    return model ? ebb_check(model->context) : EBB_ERROR_ARGUMENT;
}
