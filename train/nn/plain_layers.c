/* Layers with no tensors of their own. */
#include <string.h>

#include "train/nn/module.h"

/* NAME(context), whose forward is this expression of `x`. */
#define PLAIN_LAYER(name, expression)                                        \
    static ebb_tensor name##_forward(const ebb_module *module, ebb_tensor x) \
    {                                                                        \
        return expression;                                                   \
    }                                                                        \
    ebb_module *ebb_nn_##name(ebb_context *context)                          \
    {                                                                        \
        return ebb_nn_module(context, name##_forward);                       \
    }

/* NAME(context, parameter), whose forward is op(x, parameter). */
#define LAYER_WITH(name, op, type, parameter)                                             \
    static ebb_tensor name##_forward(const ebb_module *module, ebb_tensor x)              \
    {                                                                                     \
        return op(x, *(const type *)ebb_module_settings(module));                         \
    }                                                                                     \
    ebb_module *ebb_nn_##name(ebb_context *context, type parameter)                       \
    {                                                                                     \
        return ebb_nn_module_with(context, name##_forward, &parameter, sizeof parameter); \
    }

PLAIN_LAYER(relu, ebb_relu(x))
PLAIN_LAYER(gelu, ebb_gelu(x))
PLAIN_LAYER(gelu_tanh, ebb_gelu_tanh(x))
PLAIN_LAYER(silu, ebb_silu(x))
PLAIN_LAYER(sigmoid, ebb_sigmoid(x))
PLAIN_LAYER(tanh, ebb_tanh(x))
PLAIN_LAYER(flatten, ebb_flatten(x, 1, -1))
PLAIN_LAYER(identity, ebb_temporary(x))
LAYER_WITH(leaky_relu, ebb_leaky_relu, double, negative_slope)
LAYER_WITH(elu, ebb_elu, double, alpha)
LAYER_WITH(softmax, ebb_softmax, int, dim)
LAYER_WITH(log_softmax, ebb_log_softmax, int, dim)
LAYER_WITH(max_pool1d_with, ebb_max_pool1d, ebb_pool1d_options, options)
LAYER_WITH(avg_pool1d_with, ebb_avg_pool1d, ebb_avg_pool1d_options, options)
LAYER_WITH(adaptive_avg_pool1d, ebb_adaptive_avg_pool1d, int64_t, length)
LAYER_WITH(interpolate, ebb_interpolate, ebb_interpolate_options, options)
LAYER_WITH(max_pool2d_with, ebb_max_pool2d, ebb_pool2d_options, options)
LAYER_WITH(avg_pool2d_with, ebb_avg_pool2d, ebb_avg_pool2d_options, options)

ebb_module *ebb_nn_max_pool1d(ebb_context *context, int64_t kernel_size)
{
    return ebb_nn_max_pool1d_with(context, (ebb_pool1d_options){kernel_size});
}

ebb_module *ebb_nn_avg_pool1d(ebb_context *context, int64_t kernel_size)
{
    return ebb_nn_avg_pool1d_with(context, (ebb_avg_pool1d_options){kernel_size});
}

ebb_module *ebb_nn_max_pool2d(ebb_context *context, int64_t kernel_size)
{
    return ebb_nn_max_pool2d_with(context, (ebb_pool2d_options){{kernel_size, kernel_size}});
}

ebb_module *ebb_nn_avg_pool2d(ebb_context *context, int64_t kernel_size)
{
    return ebb_nn_avg_pool2d_with(context, (ebb_avg_pool2d_options){{kernel_size, kernel_size}});
}

ebb_module *ebb_nn_adaptive_avg_pool2d(ebb_context *context, int64_t height, int64_t width)
{
    return ebb_nn_op(context, ebb_find_op("adaptive_avg_pool2d"),
                     EBB_VALUES({.integers = EBB_INTEGERS(height, width)}));
}

ebb_module *ebb_nn_unflatten(ebb_context *context, int dim, ebb_shape sizes)
{
    if (sizes.rank < 0 || sizes.rank > EBB_MAX_RANK) {
        ebb_fail(context, EBB_ERROR_SHAPE, "nn_unflatten", "sizes",
                 "its rank of %d is outside 0 to %d", sizes.rank, EBB_MAX_RANK);
        return NULL;
    }
    return ebb_nn_op(context, ebb_find_op("unflatten"),
                     EBB_VALUES({.integer = dim}, {.integers = {sizes.sizes, sizes.rank}}));
}

ebb_module *ebb_nn_softplus(ebb_context *context, double beta, double threshold)
{
    return ebb_nn_op(context, ebb_find_op("softplus"),
                     EBB_VALUES({.real = beta}, {.real = threshold}));
}

static ebb_tensor dropout_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_dropout(x, *(const double *)ebb_module_settings(module), module->training);
}

ebb_module *ebb_nn_dropout(ebb_context *context, double p)
{
    return ebb_nn_module_with(context, dropout_forward, &p, sizeof p);
}

struct op_layer {
    const ebb_op *op;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    int64_t lists[EBB_MAX_ATTRIBUTES][2 * EBB_MAX_RANK];
};

static ebb_tensor op_forward(const ebb_module *module, ebb_tensor x)
{
    const struct op_layer *layer = ebb_module_settings(module);
    return ebb_apply(layer->op, EBB_TENSORS(x), layer->attributes);
}

ebb_module *ebb_nn_op(ebb_context *context, const ebb_op *op, const ebb_value *attributes)
{
    if (!op) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_op", "op", "it is NULL");
        return NULL;
    }
    ebb_module *module =
        ebb_nn_module_with(context, op_forward, &(struct op_layer){op}, sizeof(struct op_layer));
    struct op_layer *layer = module ? (struct op_layer *)module->settings : NULL;
    for (int index = 0; layer && index < EBB_MAX_ATTRIBUTES && op->attributes[index].name;
         index++) {
        const ebb_attribute *attribute = &op->attributes[index];
        ebb_value *value = &layer->attributes[index];
        *value = attributes ? attributes[index] : attribute->default_value;
        if (!attributes && attribute->required)
            ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_op", attribute->name, "it has no default");
        if (attribute->type != EBB_ATTRIBUTE_INTEGERS && attribute->type != EBB_ATTRIBUTE_SIZES &&
            attribute->type != EBB_ATTRIBUTE_DIMS)
            continue;
        if (value->integers.count > 2 * EBB_MAX_RANK)
            ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_op", attribute->name,
                     "it has more than %d numbers", 2 * EBB_MAX_RANK);
        else if (value->integers.count > 0 && value->integers.items)
            value->integers.items = memcpy(layer->lists[index], value->integers.items,
                                           (size_t)value->integers.count * sizeof(int64_t));
    }
    return ebbi_module_finish(module);
}
