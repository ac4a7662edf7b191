/* Layers, initialised as PyTorch's are.
 *
 * A constructor returns a module that the caller frees, or NULL with an error pending: for a
 * negative size, or without memory. Every function accepts that NULL, so constructors nest and one
 * check covers a model. An op's options are checked when it first runs.
 */
#ifndef EBBGRAD_LAYERS_H
#define EBBGRAD_LAYERS_H

#include "network.h"

typedef struct ebb_module ebb_module;

typedef struct ebb_modules {
    ebb_module *const *items;
    int count;
} ebb_modules;

#define EBB_MODULES(...) \
    ((ebb_modules){(ebb_module *const[]){__VA_ARGS__}, EBB_COUNT_OF(ebb_module *, __VA_ARGS__)})

typedef struct ebb_linear_layer_options {
    bool no_bias;
    ebb_dtype dtype;
} ebb_linear_layer_options;

/* ebb_linear, with float32 "weight" [out_features, in_features] and "bias" [out_features]. */
EBB_API ebb_module *ebb_nn_linear(ebb_context *context, int64_t in_features, int64_t out_features);

/* As ebb_nn_linear. Fails unless the dtype is floating. */
EBB_API ebb_module *ebb_nn_linear_with(ebb_context *context, int64_t in_features,
                                       int64_t out_features, ebb_linear_layer_options options);

typedef struct ebb_conv2d_layer_options {
    int64_t kernel_size[2]; /* required; the rest is as in ebb_conv2d_options */
    int64_t stride[2];
    int64_t padding[2];
    int64_t dilation[2];
    int64_t groups;
    bool no_bias;
    ebb_dtype dtype;
} ebb_conv2d_layer_options;

/* ebb_conv2d with a square kernel and a stride of 1, and with float32 "weight" and "bias". */
EBB_API ebb_module *ebb_nn_conv2d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                                  int64_t kernel_size, int64_t padding);

/* As ebb_nn_conv2d. Fails unless the groups divide both channel counts. */
EBB_API ebb_module *ebb_nn_conv2d_with(ebb_context *context, int64_t in_channels,
                                       int64_t out_channels, ebb_conv2d_layer_options options);

/* ebb_max_pool2d with square windows that do not overlap. */
EBB_API ebb_module *ebb_nn_max_pool2d(ebb_context *context, int64_t kernel_size);

/* ebb_max_pool2d. */
EBB_API ebb_module *ebb_nn_max_pool2d_with(ebb_context *context, ebb_pool2d_options options);

/* ebb_relu. */
EBB_API ebb_module *ebb_nn_relu(ebb_context *context);

/* ebb_tanh. */
EBB_API ebb_module *ebb_nn_tanh(ebb_context *context);

/* ebb_softmax along `dim`. */
EBB_API ebb_module *ebb_nn_softmax(ebb_context *context, int dim);

/* ebb_dropout, while the module is training. */
EBB_API ebb_module *ebb_nn_dropout(ebb_context *context, double p);

/* ebb_flatten of all dimensions but the first. */
EBB_API ebb_module *ebb_nn_flatten(ebb_context *context);

/* Runs `layers` in turn. It takes them over, on failure too: do not free them. Fails for a layer
 * that already belongs to a container. */
EBB_API ebb_module *ebb_nn_sequential(ebb_context *context, ebb_modules layers);

/* Consumes `x` and returns the module's output as a temporary. Fails as its ops do. */
EBB_API ebb_tensor ebb_forward(const ebb_module *module, ebb_tensor x);

/* The kept parameters of a module and its children, in order. The module owns list and handles. */
EBB_API ebb_tensors ebb_parameters(const ebb_module *module);

/* Switches a module and its children between training, the default, and evaluation. */
EBB_API void ebb_set_training(ebb_module *module, bool training);

/* Frees a module, its children and its handles. It ignores one that belongs to a container. */
EBB_API void ebb_module_free(ebb_module *module);

#endif
