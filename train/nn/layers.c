/* Linear, embedding and convolution layers. */
#include <inttypes.h>
#include <math.h>

#include "train/nn/module.h"

ebb_module *ebbi_weighted_module(ebb_context *context, const char *op, ebb_module_forward *forward,
                                 const void *settings, size_t bytes, ebb_shape weight,
                                 ebb_dtype dtype)
{
    for (int dim = 0; dim < weight.rank && dim < EBB_MAX_RANK; dim++)
        if (weight.sizes[dim] < 0)
            ebb_fail(context, EBB_ERROR_SHAPE, op, "weight", "%s has a negative size",
                     ebb_format_shape(&weight).text);
    if (!ebb_dtype_is_floating(dtype))
        ebb_fail(context, EBB_ERROR_DTYPE, op, "dtype", "it must be floating, and is %s",
                 ebb_dtype_name(dtype) ? ebb_dtype_name(dtype) : "no dtype");
    return ebb_nn_module_with(context, forward, settings, bytes);
}

void ebbi_add_uniform(ebb_module *module, const char *name, ebb_shape shape, ebb_dtype dtype,
                      double bound)
{
    if (!module)
        return;
    ebb_tensor unit = ebb_rand(module->context, shape, drawn_as(dtype));
    ebb_set_parameter(module, name,
                      ebb_cast(ebb_sub_scalar(ebb_mul_scalar(unit, 2 * bound), bound), dtype));
}

/* PyTorch's default: weight and bias are uniform within 1 / sqrt(fan_in) of 0. A negative `outputs`
 * means no bias. */
static ebb_module *initialise(ebb_module *module, ebb_shape weight, int64_t outputs,
                              ebb_dtype dtype)
{
    double fan_in = 1;
    for (int dim = 1; dim < weight.rank; dim++)
        fan_in *= (double)weight.sizes[dim];
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    ebbi_add_uniform(module, "weight", weight, dtype, bound);
    if (outputs >= 0)
        ebbi_add_uniform(module, "bias", EBB_SHAPE(outputs), dtype, bound);
    return ebbi_module_finish(module);
}

bool ebbi_is_quantized(ebb_tensor weight, ebb_block_type *type)
{
    if (ebb_dtype_of(weight) != EBB_UINT8)
        return false;
    ebb_shape shape = ebb_shape_of(weight);
    return shape.rank == 3 && ebb_block_type_of_weight(&shape, type);
}

bool ebbi_unfold_blocks(ebb_tensor *weight, ebb_block_type *type)
{
    if (!ebbi_is_quantized(*weight, type))
        return false;
    *weight = ebb_flatten(*weight, 1, 2);
    return true;
}

static ebb_tensor linear_forward(const ebb_module *module, ebb_tensor x)
{
    ebb_tensor weight = ebb_member(module, "weight"), bias = ebbi_optional_member(module, "bias");
    ebb_block_type type;
    return ebbi_unfold_blocks(&weight, &type) ? ebb_quantized_linear(x, weight, bias, type)
                                              : ebb_linear(x, weight, bias);
}

bool ebbi_is_linear(const ebb_module *module)
{
    return module && module->forward == linear_forward;
}

ebb_module *ebb_nn_linear_with(ebb_context *context, int64_t in_features, int64_t out_features,
                               ebb_linear_layer_options options)
{
    ebb_shape weight = EBB_SHAPE(out_features, in_features);
    ebb_module *module =
        ebbi_weighted_module(context, "nn_linear", linear_forward, NULL, 0, weight, options.dtype);
    return initialise(module, weight, options.no_bias ? -1 : out_features, options.dtype);
}

ebb_module *ebb_nn_linear(ebb_context *context, int64_t in_features, int64_t out_features)
{
    return ebb_nn_linear_with(context, in_features, out_features, (ebb_linear_layer_options){0});
}

static ebb_tensor embedding_forward(const ebb_module *module, ebb_tensor ids)
{
    const ebb_embedding_layer_options *options = ebb_module_settings(module);
    if (options->counts_from_one) {
        ids = ebb_dtype_of(ids) == EBB_UINT8 ? ebb_cast(ids, EBB_INT64) : ids;
        ebb_tensor one = ebb_integer_for(ids, 1);
        ids = ebb_sub(ids, one);
    }
    ebb_tensor weight = ebb_member(module, "weight");
    ebb_block_type type;
    if (ebbi_unfold_blocks(&weight, &type))
        return ebb_quantized_embedding(ids, weight, type, options->dtype);
    return ebb_embedding_with(
        ids, weight,
        (ebb_embedding_options){.padding_idx = options->padding_idx,
                                .scale_grad_by_freq = options->scale_grad_by_freq});
}

bool ebbi_is_embedding(const ebb_module *module)
{
    return module && module->forward == embedding_forward;
}

ebb_module *ebb_nn_embedding_with(ebb_context *context, int64_t count, int64_t width,
                                  ebb_embedding_layer_options options)
{
    ebb_module *module =
        ebbi_weighted_module(context, "nn_embedding", embedding_forward, &options, sizeof options,
                             EBB_SHAPE(count, width), options.dtype);
    ebb_tensor weight = ebb_cast(
        ebb_randn(context, EBB_SHAPE(count, width), drawn_as(options.dtype)), options.dtype);
    if (options.padding_idx.given || options.padding_idx.value) {
        ebb_tensor row = ebb_select(ebb_borrow(weight), 0, options.padding_idx.value);
        ebb_free(ebb_zero_(row));
    }
    ebb_set_parameter(module, "weight", weight);
    return ebbi_module_finish(module);
}

ebb_module *ebb_nn_embedding(ebb_context *context, int64_t count, int64_t width)
{
    return ebb_nn_embedding_with(context, count, width, (ebb_embedding_layer_options){0});
}

/* Pads the last `axes` dimensions unless that is with zeros, and gives what is left to the op. A
 * layer of one axis uses the second of each pair. */
static ebb_conv2d_options pad_input(const ebb_conv2d_layer_options *layer, int axes, ebb_tensor *x)
{
    ebb_conv2d_options options = {{layer->stride[0], layer->stride[1]},
                                  {0},
                                  {layer->dilation[0], layer->dilation[1]},
                                  layer->groups};
    int64_t amounts[2][2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t span =
            (layer->dilation[axis] ? layer->dilation[axis] : 1) * (layer->kernel_size[axis] - 1);
        amounts[1 - axis][0] = layer->same_padding ? span / 2 : layer->padding[axis];
        amounts[1 - axis][1] = layer->same_padding ? span - span / 2 : layer->padding[axis];
        options.padding[axis] = layer->padding_mode == EBB_PAD_CONSTANT ? layer->padding[axis] : 0;
    }
    options.same_padding = layer->same_padding && layer->padding_mode == EBB_PAD_CONSTANT;
    if (layer->padding_mode != EBB_PAD_CONSTANT)
        *x = ebb_pad(*x,
                     (ebb_integers){(const int64_t[]){amounts[0][0], amounts[0][1], amounts[1][0],
                                                      amounts[1][1]},
                                    2 * axes},
                     layer->padding_mode, 0);
    return options;
}

static ebb_tensor conv1d_forward(const ebb_module *module, ebb_tensor x)
{
    ebb_conv2d_options pairs = pad_input(ebb_module_settings(module), 1, &x);
    return ebb_conv1d(x, ebb_member(module, "weight"), ebbi_optional_member(module, "bias"),
                      (ebb_conv1d_options){pairs.stride[1], pairs.padding[1], pairs.dilation[1],
                                           pairs.groups, pairs.same_padding});
}

static ebb_tensor conv2d_forward(const ebb_module *module, ebb_tensor x)
{
    ebb_conv2d_options options = pad_input(ebb_module_settings(module), 2, &x);
    return ebb_conv2d(x, ebb_member(module, "weight"), ebbi_optional_member(module, "bias"),
                      options);
}

static ebb_tensor conv_transpose2d_forward(const ebb_module *module, ebb_tensor x)
{
    const ebb_conv2d_layer_options *layer = ebb_module_settings(module);
    return ebb_conv_transpose2d(
        x, ebb_member(module, "weight"), ebbi_optional_member(module, "bias"),
        (ebb_conv_transpose2d_options){{layer->stride[0], layer->stride[1]},
                                       {layer->padding[0], layer->padding[1]},
                                       {layer->dilation[0], layer->dilation[1]},
                                       layer->groups,
                                       {layer->output_padding[0], layer->output_padding[1]}});
}

static void check_convolution(ebb_context *context, const char *op,
                              const ebb_conv2d_layer_options *options, bool transposed)
{
    for (int axis = 0; axis < 2; axis++) {
        if (options->kernel_size[axis] < 1 || options->kernel_size[axis] > INT32_MAX)
            ebb_fail(context, EBB_ERROR_ARGUMENT, op, "kernel_size",
                     "%" PRId64 " must be positive, and below 2^31", options->kernel_size[axis]);
        if (options->dilation[axis] < 0 || options->dilation[axis] > INT32_MAX)
            ebb_fail(context, EBB_ERROR_ARGUMENT, op, "dilation",
                     "%" PRId64 " must be positive, and below 2^31", options->dilation[axis]);
        if (options->padding[axis] < 0 ||
            (options->same_padding && (options->stride[axis] > 1 || options->padding[axis])))
            ebb_fail(context, EBB_ERROR_ARGUMENT, op, "padding",
                     "it cannot be negative, and same_padding goes with no padding or stride");
        if (transposed ? options->same_padding || options->padding_mode
                       : options->output_padding[axis] != 0)
            ebb_fail(context, EBB_ERROR_ARGUMENT, op, "options", "it takes no %s",
                     transposed ? "same_padding or padding_mode" : "output_padding");
    }
}

static ebb_module *convolution(ebb_context *context, const char *op, ebb_module_forward *forward,
                               int64_t in_channels, int64_t out_channels,
                               ebb_conv2d_layer_options options)
{
    int64_t groups = options.groups ? options.groups : 1;
    if (groups < 0 || in_channels % groups != 0 || out_channels % groups != 0) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "groups",
                 "%" PRId64 " must be positive and divide %" PRId64 " and %" PRId64 " channels",
                 groups, in_channels, out_channels);
        return NULL;
    }
    bool transposed = forward == conv_transpose2d_forward;
    check_convolution(context, op, &options, transposed);
    ebb_shape weight = transposed ? EBB_SHAPE(in_channels, out_channels / groups)
                                  : EBB_SHAPE(out_channels, in_channels / groups);
    for (int axis = forward == conv1d_forward; axis < 2; axis++)
        weight.sizes[weight.rank++] = options.kernel_size[axis];
    ebb_module *module =
        ebbi_weighted_module(context, op, forward, &options, sizeof options, weight, options.dtype);
    return initialise(module, weight, options.no_bias ? -1 : out_channels, options.dtype);
}

ebb_module *ebb_nn_conv2d_with(ebb_context *context, int64_t in_channels, int64_t out_channels,
                               ebb_conv2d_layer_options options)
{
    return convolution(context, "nn_conv2d", conv2d_forward, in_channels, out_channels, options);
}

static ebb_conv2d_layer_options square(int64_t kernel_size, int64_t stride, int64_t padding)
{
    return (ebb_conv2d_layer_options){
        {kernel_size, kernel_size}, {stride, stride}, {padding, padding}};
}

ebb_module *ebb_nn_conv2d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                          int64_t kernel_size, int64_t stride, int64_t padding)
{
    return ebb_nn_conv2d_with(context, in_channels, out_channels,
                              square(kernel_size, stride, padding));
}

ebb_module *ebb_nn_conv_transpose2d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                                    int64_t kernel_size, int64_t stride, int64_t padding)
{
    return ebb_nn_conv_transpose2d_with(context, in_channels, out_channels,
                                        square(kernel_size, stride, padding));
}

ebb_module *ebb_nn_conv_transpose2d_with(ebb_context *context, int64_t in_channels,
                                         int64_t out_channels, ebb_conv2d_layer_options options)
{
    return convolution(context, "nn_conv_transpose2d", conv_transpose2d_forward, in_channels,
                       out_channels, options);
}

ebb_module *ebb_nn_conv1d_with(ebb_context *context, int64_t in_channels, int64_t out_channels,
                               ebb_conv1d_layer_options options)
{
    return convolution(context, "nn_conv1d", conv1d_forward, in_channels, out_channels,
                       (ebb_conv2d_layer_options){{1, options.kernel_size},
                                                  {1, options.stride},
                                                  {0, options.padding},
                                                  {1, options.dilation},
                                                  options.groups,
                                                  options.no_bias,
                                                  options.dtype,
                                                  options.same_padding,
                                                  options.padding_mode});
}

ebb_module *ebb_nn_conv1d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                          int64_t kernel_size, int64_t stride, int64_t padding)
{
    return ebb_nn_conv1d_with(context, in_channels, out_channels,
                              (ebb_conv1d_layer_options){kernel_size, stride, padding});
}
