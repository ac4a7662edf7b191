/* Layers, with PyTorch's initial values and names for their tensors. module.h has their rules.
 *
 * A constructor fails for a negative size or a dtype that is not floating; the default is float32.
 * An op's options are checked when it first runs. Each has a short form, and most a form that ends
 * in _with and takes options.
 */
#ifndef EBBGRAD_LAYERS_H
#define EBBGRAD_LAYERS_H

#include "files.h"
#include "image.h"
#include "module.h"
#include "op.h"
#include "recurrent.h"
#include "shape.h"

typedef struct ebb_linear_layer_options {
    bool no_bias;
    ebb_dtype dtype;
} ebb_linear_layer_options;

/* ebb_linear, with float32 "weight" [out_features, in_features] and "bias" [out_features]. */
EBB_API ebb_module *ebb_nn_linear(ebb_context *context, int64_t in_features, int64_t out_features);

/* As ebb_nn_linear. Fails unless the dtype is floating. */
EBB_API ebb_module *ebb_nn_linear_with(ebb_context *context, int64_t in_features,
                                       int64_t out_features, ebb_linear_layer_options options);

/* down_proj(ebb_swiglu(gate_proj(x), up_proj(x))), with linear layers of those names. */
EBB_API ebb_module *ebb_nn_gated_mlp(ebb_context *context, int64_t width, int64_t hidden,
                                     ebb_linear_layer_options options);

typedef struct ebb_embedding_layer_options {
    EBB_TAKES_ZERO;
    ebb_optional_integer padding_idx; /* such as EBB_GIVEN(0): a row of zeros, with no gradient */
    bool scale_grad_by_freq;
    ebb_dtype dtype;
    bool counts_from_one; /* its ids do, as in Lua; padding_idx still counts from 0 */
} ebb_embedding_layer_options;

/* ebb_embedding, with "weight" [count, width]. */
EBB_API ebb_module *ebb_nn_embedding(ebb_context *context, int64_t count, int64_t width);
EBB_API ebb_module *ebb_nn_embedding_with(ebb_context *context, int64_t count, int64_t width,
                                          ebb_embedding_layer_options options);

typedef struct ebb_conv2d_layer_options {
    int64_t kernel_size[2]; /* required; the rest is as in ebb_conv2d_options */
    int64_t stride[2];
    int64_t padding[2];
    int64_t dilation[2];
    int64_t groups;
    bool no_bias;
    ebb_dtype dtype;
    bool same_padding;
    ebb_pad_mode padding_mode;
    int64_t output_padding[2]; /* for the transposed one, which takes neither of the last two */
} ebb_conv2d_layer_options;

/* ebb_conv2d with the same numbers for height and width, and with "weight" and "bias". */
EBB_API ebb_module *ebb_nn_conv2d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                                  int64_t kernel_size, int64_t stride, int64_t padding);

/* As ebb_nn_conv2d. Fails unless the groups divide both channel counts. */
EBB_API ebb_module *ebb_nn_conv2d_with(ebb_context *context, int64_t in_channels,
                                       int64_t out_channels, ebb_conv2d_layer_options options);

/* Likewise for ebb_conv_transpose2d. */
EBB_API ebb_module *ebb_nn_conv_transpose2d(ebb_context *context, int64_t in_channels,
                                            int64_t out_channels, int64_t kernel_size,
                                            int64_t stride, int64_t padding);
EBB_API ebb_module *ebb_nn_conv_transpose2d_with(ebb_context *context, int64_t in_channels,
                                                 int64_t out_channels,
                                                 ebb_conv2d_layer_options options);

typedef struct ebb_conv1d_layer_options {
    int64_t kernel_size, stride, padding, dilation, groups;
    bool no_bias;
    ebb_dtype dtype;
    bool same_padding;
    ebb_pad_mode padding_mode;
} ebb_conv1d_layer_options;

/* Likewise for ebb_conv1d. */
EBB_API ebb_module *ebb_nn_conv1d(ebb_context *context, int64_t in_channels, int64_t out_channels,
                                  int64_t kernel_size, int64_t stride, int64_t padding);
EBB_API ebb_module *ebb_nn_conv1d_with(ebb_context *context, int64_t in_channels,
                                       int64_t out_channels, ebb_conv1d_layer_options options);

typedef struct ebb_norm_layer_options {
    EBB_TAKES_ZERO;
    ebb_optional_real eps; /* 1e-5 unless given; for RMS norm, the input dtype's precision */
    bool no_affine;        /* neither "weight" nor "bias" */
    bool no_bias;
    ebb_dtype dtype;
    ebb_optional_real momentum; /* batch norm only: 0.1 unless given */
    bool no_running_stats;      /* batch norm only: it always uses the batch's */
} ebb_norm_layer_options;

/* ebb_layer_norm over the last dimension, or over those of `shape`. */
EBB_API ebb_module *ebb_nn_layer_norm(ebb_context *context, int64_t width);
EBB_API ebb_module *ebb_nn_layer_norm_with(ebb_context *context, ebb_shape shape,
                                           ebb_norm_layer_options options);

/* Likewise for ebb_rms_norm, which has no bias. */
EBB_API ebb_module *ebb_nn_rms_norm(ebb_context *context, int64_t width);
EBB_API ebb_module *ebb_nn_rms_norm_with(ebb_context *context, ebb_shape shape,
                                         ebb_norm_layer_options options);

/* ebb_group_norm. Fails unless the groups divide the channels. */
EBB_API ebb_module *ebb_nn_group_norm(ebb_context *context, int64_t groups, int64_t channels);
EBB_API ebb_module *ebb_nn_group_norm_with(ebb_context *context, int64_t groups, int64_t channels,
                                           ebb_norm_layer_options options);

/* ebb_batch_norm for inputs of any rank, with the buffers "running_mean", "running_var" and
 * "num_batches_tracked". */
EBB_API ebb_module *ebb_nn_batch_norm(ebb_context *context, int64_t channels);
EBB_API ebb_module *ebb_nn_batch_norm_with(ebb_context *context, int64_t channels,
                                           ebb_norm_layer_options options);

typedef struct ebb_recurrent_layer_options {
    int64_t layers; /* 0 means 1; at most 1000 */
    double dropout;
    bool bidirectional, batch_first, no_bias;
    ebb_dtype dtype;
} ebb_recurrent_layer_options;

/* ebb_lstm and ebb_gru, with "weight_ih_l0" and its kind. ebb_forward starts from zero states. */
EBB_API ebb_module *ebb_nn_lstm(ebb_context *context, int64_t in_features, int64_t width);
EBB_API ebb_module *ebb_nn_lstm_with(ebb_context *context, int64_t in_features, int64_t width,
                                     ebb_recurrent_layer_options options);
EBB_API ebb_module *ebb_nn_gru(ebb_context *context, int64_t in_features, int64_t width);
EBB_API ebb_module *ebb_nn_gru_with(ebb_context *context, int64_t in_features, int64_t width,
                                    ebb_recurrent_layer_options options);

/* One step of them, with "weight_ih" and its kind. The output is the next hidden state. */
EBB_API ebb_module *ebb_nn_lstm_cell(ebb_context *context, int64_t in_features, int64_t width);
EBB_API ebb_module *ebb_nn_lstm_cell_with(ebb_context *context, int64_t in_features, int64_t width,
                                          ebb_linear_layer_options options);
EBB_API ebb_module *ebb_nn_gru_cell(ebb_context *context, int64_t in_features, int64_t width);
EBB_API ebb_module *ebb_nn_gru_cell_with(ebb_context *context, int64_t in_features, int64_t width,
                                         ebb_linear_layer_options options);

/* ebb_forward for one of those four. It consumes `state`, and puts the next one there. */
EBB_API ebb_tensor ebb_forward_recurrent(const ebb_module *module, ebb_tensor x,
                                         ebb_recurrent_state *state);

typedef struct ebb_attention_layer_options {
    double dropout;
    bool causal, no_bias;
    ebb_dtype dtype;
} ebb_attention_layer_options;

/* PyTorch's MultiheadAttention with batch_first, for [..., length, width]: "in_proj_weight",
 * "in_proj_bias" and the child "out_proj". ebb_forward lets x attend to itself. Fails unless the
 * heads divide the width. */
EBB_API ebb_module *ebb_nn_attention(ebb_context *context, int64_t width, int64_t heads);
EBB_API ebb_module *ebb_nn_attention_with(ebb_context *context, int64_t width, int64_t heads,
                                          ebb_attention_layer_options options);

/* Either may be EBB_NONE. Reals are added to the scores. */
typedef struct ebb_attention_masks {
    /* [queries, keys], or of full rank and broadcast to [..., heads, queries, keys]. As in
     * ebb_attention_options, true allows a key. */
    ebb_tensor allowed;
    ebb_tensor key_padding_mask; /* [..., keys]. True marks padding, which no query sees */
} ebb_attention_masks;

/* Consumes its tensors, and the masks. */
EBB_API ebb_tensor ebb_forward_attention(const ebb_module *module, ebb_tensor query, ebb_tensor key,
                                         ebb_tensor value, ebb_attention_masks masks);

/* Any op of one input, built in or your own, with a copy of these attributes; NULL means the
 * defaults. */
EBB_API ebb_module *ebb_nn_op(ebb_context *context, const ebb_op *op, const ebb_value *attributes);

/* The ops of the same names. */
EBB_API ebb_module *ebb_nn_relu(ebb_context *context);
EBB_API ebb_module *ebb_nn_leaky_relu(ebb_context *context, double negative_slope);
EBB_API ebb_module *ebb_nn_elu(ebb_context *context, double alpha);
EBB_API ebb_module *ebb_nn_gelu(ebb_context *context);
EBB_API ebb_module *ebb_nn_gelu_tanh(ebb_context *context);
EBB_API ebb_module *ebb_nn_silu(ebb_context *context);
EBB_API ebb_module *ebb_nn_softplus(ebb_context *context, double beta, double threshold);
EBB_API ebb_module *ebb_nn_sigmoid(ebb_context *context);
EBB_API ebb_module *ebb_nn_tanh(ebb_context *context);
EBB_API ebb_module *ebb_nn_softmax(ebb_context *context, int dim);
EBB_API ebb_module *ebb_nn_log_softmax(ebb_context *context, int dim);
EBB_API ebb_module *ebb_nn_unflatten(ebb_context *context, int dim, ebb_shape sizes);
EBB_API ebb_module *ebb_nn_adaptive_avg_pool1d(ebb_context *context, int64_t length);
EBB_API ebb_module *ebb_nn_adaptive_avg_pool2d(ebb_context *context, int64_t height, int64_t width);
EBB_API ebb_module *ebb_nn_interpolate(ebb_context *context, ebb_interpolate_options options);

/* Pooling with square windows that do not overlap, or with any. */
EBB_API ebb_module *ebb_nn_max_pool1d(ebb_context *context, int64_t kernel_size);
EBB_API ebb_module *ebb_nn_max_pool1d_with(ebb_context *context, ebb_pool1d_options options);
EBB_API ebb_module *ebb_nn_avg_pool1d(ebb_context *context, int64_t kernel_size);
EBB_API ebb_module *ebb_nn_avg_pool1d_with(ebb_context *context, ebb_avg_pool1d_options options);
EBB_API ebb_module *ebb_nn_max_pool2d(ebb_context *context, int64_t kernel_size);
EBB_API ebb_module *ebb_nn_max_pool2d_with(ebb_context *context, ebb_pool2d_options options);
EBB_API ebb_module *ebb_nn_avg_pool2d(ebb_context *context, int64_t kernel_size);
EBB_API ebb_module *ebb_nn_avg_pool2d_with(ebb_context *context, ebb_avg_pool2d_options options);

/* ebb_dropout, while the module is training. */
EBB_API ebb_module *ebb_nn_dropout(ebb_context *context, double p);

/* ebb_flatten of all dimensions but the first. */
EBB_API ebb_module *ebb_nn_flatten(ebb_context *context);

/* Gives its input. */
EBB_API ebb_module *ebb_nn_identity(ebb_context *context);

/* Quantizes the weight of each linear and embedding layer in `model`, which may be one itself, to
 * EBB_Q8_0 or EBB_Q4_0, and returns how many. The layers stay the same modules. Each "weight"
 * becomes a buffer of blocks (see quantized.h), and tied ones stay tied. LoRA's adapters stay as
 * they are, and so does a layer whose rows are no whole number of blocks. Fails, and changes
 * nothing, if it finds no layer. On the meta device it takes any type. */
EBB_API int ebb_quantize_model(ebb_module *model, ebb_block_type type);

/* For a model on the meta device, before it is loaded from a GGUF file: gives each such layer the
 * block type that its weight has there, if any. */
EBB_API int ebb_quantize_model_like(ebb_module *model, ebb_tensor_file *file);

typedef struct ebb_lora_options {
    int64_t rank;            /* 0 means 8 */
    ebb_optional_real alpha; /* the rank unless given */
    double dropout;          /* on the correction's input */
} ebb_lora_options;

/* Takes over a linear layer, freezes it, and adds a trainable correction of low rank, which starts
 * as zero: base_layer(x) + lora_B(lora_A(x)) * alpha / rank. Those are its children, named as in
 * PEFT. They are float32 beside a 16-bit or quantized layer. */
EBB_API ebb_module *ebb_nn_lora(ebb_module *linear, ebb_lora_options options);

/* So wraps each linear layer whose path in `model` ends in `name`, such as "proj" or "attn.proj",
 * and returns how many. Fails if there is none. It freezes no other layer: call ebb_set_trainable
 * first. */
EBB_API int ebb_add_lora(ebb_module *model, const char *name, ebb_lora_options options);

/* Replaces each wrapper inside `model` with a new linear layer, whose own weight includes the
 * correction. Whatever shared the old layer or its weight keeps them as they were. A quantized
 * layer's new weight is float32. */
EBB_API ebb_status ebb_merge_lora(ebb_module *model);

#endif
