#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "train/module.h"

enum { WEIGHT, BIAS };

static void add_uniform_parameter(ebb_module *module, ebb_shape shape, ebb_dtype dtype,
                                  double bound)
{
    ebb_tensor unit = ebb_rand(module->context, shape, dtype);
    module->parameters[module->parameter_count++] =
        ebb_parameter(ebb_sub_scalar(ebb_mul_scalar(unit, 2 * bound), bound));
}

/* PyTorch's default: weight and bias are uniform within 1 / sqrt(fan_in) of 0. */
static ebb_module *weighted_layer(ebb_context *context, const char *name, module_forward *forward,
                                  ebb_shape weight, ebb_dtype dtype, bool no_bias)
{
    double fan_in = 1;
    for (int dim = 0; dim < weight.rank; dim++) {
        if (weight.sizes[dim] < 0)
            ebb_fail(context, EBB_ERROR_SHAPE, name, "weight", "%s has a negative size",
                     ebb_format_shape(&weight).text);
        fan_in *= dim > 0 ? (double)weight.sizes[dim] : 1;
    }
    if (!ebb_dtype_is_floating(dtype))
        ebb_fail(context, EBB_ERROR_DTYPE, name, "dtype",
                 "it must be float32 or float64, and is %s",
                 ebb_dtype_name(dtype) ? ebb_dtype_name(dtype) : "no dtype");
    ebb_module *module = ebbi_module_create(context, name, forward, BIAS + 1, 0);
    if (!module)
        return NULL;
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    add_uniform_parameter(module, weight, dtype, bound);
    if (!no_bias)
        add_uniform_parameter(module, EBB_SHAPE(weight.sizes[0]), dtype, bound);
    return ebbi_module_finish(module);
}

static ebb_tensor bias_of(const ebb_module *module)
{
    return module->parameter_count > BIAS ? module->parameters[BIAS] : EBB_NONE;
}

static ebb_tensor linear_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_linear(x, module->parameters[WEIGHT], bias_of(module));
}

ebb_module *ebb_nn_linear_with(ebb_context *context, int64_t in_features, int64_t out_features,
                               ebb_linear_layer_options options)
{
    return weighted_layer(context, "nn_linear", linear_forward,
                          EBB_SHAPE(out_features, in_features), options.dtype, options.no_bias);
}

ebb_module *ebb_nn_linear(ebb_context *context, int64_t in_features, int64_t out_features)
{
    return ebb_nn_linear_with(context, in_features, out_features, (ebb_linear_layer_options){0});
}

static ebb_tensor conv2d_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_conv2d(x, module->parameters[WEIGHT], bias_of(module), module->settings.convolution);
}

ebb_module *ebb_nn_conv2d_with(ebb_context *context, int64_t in_channels, int64_t out_channels,
                               ebb_conv2d_layer_options options)
{
    int64_t groups = options.groups ? options.groups : 1;
    if (groups < 0 || in_channels % groups != 0 || out_channels % groups != 0) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_conv2d", "groups",
                 "%" PRId64 " must be positive and divide %" PRId64 " and %" PRId64 " channels",
                 groups, in_channels, out_channels);
        return NULL;
    }
    const int64_t *kernel = options.kernel_size;
    if (kernel[0] < 1 || kernel[1] < 1)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_conv2d", "kernel_size",
                 "both of [%" PRId64 ", %" PRId64 "] must be positive", kernel[0], kernel[1]);
    ebb_module *module =
        weighted_layer(context, "nn_conv2d", conv2d_forward,
                       EBB_SHAPE(out_channels, in_channels / groups, kernel[0], kernel[1]),
                       options.dtype, options.no_bias);
    if (module) {
        ebb_conv2d_options *settings = &module->settings.convolution;
        memcpy(settings->stride, options.stride, sizeof options.stride);
        memcpy(settings->padding, options.padding, sizeof options.padding);
        memcpy(settings->dilation, options.dilation, sizeof options.dilation);
        settings->groups = groups;
    }
    return module;
}

ebb_module *ebb_nn_conv2d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                          int64_t kernel_size, int64_t padding)
{
    return ebb_nn_conv2d_with(context, in_channels, out_channels,
                              (ebb_conv2d_layer_options){
                                  .kernel_size = {kernel_size, kernel_size},
                                  .padding = {padding, padding},
                              });
}

static ebb_tensor max_pool2d_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_max_pool2d(x, module->settings.pooling);
}

ebb_module *ebb_nn_max_pool2d_with(ebb_context *context, ebb_pool2d_options options)
{
    ebb_module *module = ebbi_module_create(context, "nn_max_pool2d", max_pool2d_forward, 0, 0);
    if (module)
        module->settings.pooling = options;
    return module;
}

ebb_module *ebb_nn_max_pool2d(ebb_context *context, int64_t kernel_size)
{
    return ebb_nn_max_pool2d_with(context,
                                  (ebb_pool2d_options){.kernel_size = {kernel_size, kernel_size}});
}

static ebb_tensor relu_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_relu(x);
}

ebb_module *ebb_nn_relu(ebb_context *context)
{
    return ebbi_module_create(context, "nn_relu", relu_forward, 0, 0);
}

static ebb_tensor tanh_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_tanh(x);
}

ebb_module *ebb_nn_tanh(ebb_context *context)
{
    return ebbi_module_create(context, "nn_tanh", tanh_forward, 0, 0);
}

static ebb_tensor softmax_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_softmax(x, module->settings.dim);
}

ebb_module *ebb_nn_softmax(ebb_context *context, int dim)
{
    ebb_module *module = ebbi_module_create(context, "nn_softmax", softmax_forward, 0, 0);
    if (module)
        module->settings.dim = dim;
    return module;
}

static ebb_tensor dropout_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_dropout(x, module->settings.probability, module->training);
}

ebb_module *ebb_nn_dropout(ebb_context *context, double p)
{
    ebb_module *module = ebbi_module_create(context, "nn_dropout", dropout_forward, 0, 0);
    if (module)
        module->settings.probability = p;
    return module;
}

static ebb_tensor flatten_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_flatten(x, 1, -1);
}

ebb_module *ebb_nn_flatten(ebb_context *context)
{
    return ebbi_module_create(context, "nn_flatten", flatten_forward, 0, 0);
}
