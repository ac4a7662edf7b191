#include "train/module.h"

/* Each result is a temporary, so the next layer can take its buffer over. */
static ebb_tensor sequential_forward(const ebb_module *module, ebb_tensor x)
{
    for (int child = 0; child < module->child_count; child++)
        x = ebb_forward(module->children[child], x);
    return module->child_count ? x : ebb_temporary(x);
}

static bool is_repeat(ebb_modules layers, int index)
{
    for (int earlier = 0; earlier < index; earlier++)
        if (layers.items[earlier] == layers.items[index])
            return true;
    return false;
}

static void check_layer(ebb_context *context, ebb_modules layers, int index)
{
    const ebb_module *layer = layers.items[index];
    const char *fault = NULL;
    if (!layer)
        fault = "is NULL";
    else if (layer->context != context)
        fault = "belongs to another context";
    else if (layer->contained || is_repeat(layers, index))
        fault = "already belongs to a container";
    if (fault)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_sequential", "layers", "layer %d %s", index,
                 fault);
}

/* From the back, so that no layer is looked at after a repeat of it was freed. */
static void free_layers(ebb_modules layers)
{
    for (int index = layers.count - 1; index >= 0; index--)
        if (!is_repeat(layers, index))
            ebb_module_free(layers.items[index]);
}

ebb_module *ebb_nn_sequential(ebb_context *context, ebb_modules layers)
{
    if (!layers.items || layers.count < 0)
        layers.count = 0;
    int parameter_count = 0;
    for (int index = 0; index < layers.count; index++) {
        check_layer(context, layers, index);
        parameter_count += ebb_parameters(layers.items[index]).count;
    }
    ebb_module *module = ebbi_module_create(context, "nn_sequential", sequential_forward,
                                            parameter_count, layers.count);
    if (!module) {
        free_layers(layers);
        return NULL;
    }
    for (int index = 0; index < layers.count; index++) {
        ebb_module *layer = module->children[module->child_count++] = layers.items[index];
        layer->contained = true; /* NOLINT(clang-analyzer-core.NullDereference): checked above */
        for (int parameter = 0; parameter < layer->parameter_count; parameter++)
            module->parameters[module->parameter_count++] = ebb_keep(layer->parameters[parameter]);
    }
    return ebbi_module_finish(module);
}
