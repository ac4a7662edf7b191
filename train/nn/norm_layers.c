/* Normalisation layers. */
#include <inttypes.h>
#include <math.h>

#include "train/nn/module.h"

struct norm {
    ebb_norm_layer_options options;
    ebb_shape shape; /* of the weight */
    int64_t groups;
};

static ebb_module *create(ebb_context *context, const char *op, ebb_module_forward *forward,
                          struct norm norm)
{
    ebb_dtype dtype = norm.options.dtype;
    ebb_module *module =
        ebbi_weighted_module(context, op, forward, &norm, sizeof norm, norm.shape, dtype);
    if (!norm.options.no_affine)
        ebb_set_parameter(module, "weight", ebb_ones(context, norm.shape, dtype));
    if (!norm.options.no_affine && !norm.options.no_bias)
        ebb_set_parameter(module, "bias", ebb_zeros(context, norm.shape, dtype));
    return ebbi_module_finish(module);
}

static ebb_tensor layer_norm_forward(const ebb_module *module, ebb_tensor x)
{
    const struct norm *norm = ebb_module_settings(module);
    return ebb_layer_norm_over(x, norm->shape, ebbi_optional_member(module, "weight"),
                               ebbi_optional_member(module, "bias"),
                               ebb_real_or(norm->options.eps, 1e-5));
}

ebb_module *ebb_nn_layer_norm_with(ebb_context *context, ebb_shape shape,
                                   ebb_norm_layer_options options)
{
    return create(context, "nn_layer_norm", layer_norm_forward, (struct norm){options, shape});
}

ebb_module *ebb_nn_layer_norm(ebb_context *context, int64_t width)
{
    return ebb_nn_layer_norm_with(context, EBB_SHAPE(width), (ebb_norm_layer_options){0});
}

static ebb_tensor rms_norm_forward(const ebb_module *module, ebb_tensor x)
{
    const struct norm *norm = ebb_module_settings(module);
    return ebb_rms_norm_over(x, norm->shape, ebbi_optional_member(module, "weight"),
                             ebb_real_or(norm->options.eps, NAN));
}

ebb_module *ebb_nn_rms_norm_with(ebb_context *context, ebb_shape shape,
                                 ebb_norm_layer_options options)
{
    options.no_bias = true;
    return create(context, "nn_rms_norm", rms_norm_forward, (struct norm){options, shape});
}

ebb_module *ebb_nn_rms_norm(ebb_context *context, int64_t width)
{
    return ebb_nn_rms_norm_with(context, EBB_SHAPE(width), (ebb_norm_layer_options){0});
}

static ebb_tensor group_norm_forward(const ebb_module *module, ebb_tensor x)
{
    const struct norm *norm = ebb_module_settings(module);
    return ebb_group_norm(x, norm->groups, ebbi_optional_member(module, "weight"),
                          ebbi_optional_member(module, "bias"),
                          ebb_real_or(norm->options.eps, 1e-5));
}

ebb_module *ebb_nn_group_norm_with(ebb_context *context, int64_t groups, int64_t channels,
                                   ebb_norm_layer_options options)
{
    if (groups < 1 || channels % groups != 0)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_group_norm", "groups",
                 "%" PRId64 " must be positive and divide %" PRId64 " channels", groups, channels);
    return create(context, "nn_group_norm", group_norm_forward,
                  (struct norm){options, EBB_SHAPE(channels), groups});
}

ebb_module *ebb_nn_group_norm(ebb_context *context, int64_t groups, int64_t channels)
{
    return ebb_nn_group_norm_with(context, groups, channels, (ebb_norm_layer_options){0});
}

static ebb_tensor batch_norm_forward(const ebb_module *module, ebb_tensor x)
{
    const ebb_norm_layer_options *options =
        &((const struct norm *)ebb_module_settings(module))->options;
    if (module->training && !options->no_running_stats && !ebb_is_recomputing(module->context)) {
        ebb_tensor count = ebb_member(module, "num_batches_tracked");
        ebb_add_(count, ebb_integer_for(count, 1));
    }
    return ebb_batch_norm(x, ebbi_optional_member(module, "weight"),
                          ebbi_optional_member(module, "bias"),
                          (ebb_batch_norm_options){ebbi_optional_member(module, "running_mean"),
                                                   ebbi_optional_member(module, "running_var"),
                                                   module->training || options->no_running_stats,
                                                   options->momentum, options->eps});
}

ebb_module *ebb_nn_batch_norm_with(ebb_context *context, int64_t channels,
                                   ebb_norm_layer_options options)
{
    ebb_shape shape = EBB_SHAPE(channels);
    ebb_module *module =
        create(context, "nn_batch_norm", batch_norm_forward, (struct norm){options, shape});
    if (!options.no_running_stats) {
        ebb_set_buffer(module, "running_mean", ebb_zeros(context, shape, options.dtype));
        ebb_set_buffer(module, "running_var", ebb_ones(context, shape, options.dtype));
        ebb_set_buffer(module, "num_batches_tracked",
                       ebb_zeros(context, EBB_SCALAR_SHAPE, EBB_INT64));
    }
    return ebbi_module_finish(module);
}

ebb_module *ebb_nn_batch_norm(ebb_context *context, int64_t channels)
{
    return ebb_nn_batch_norm_with(context, channels, (ebb_norm_layer_options){0});
}
