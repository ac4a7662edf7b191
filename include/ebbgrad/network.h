/* The ops of neural networks.
 *
 * Each consumes its tensors and returns a temporary. Inputs must be floating, class indices aside,
 * and have the shapes stated. float32 and the 16-bit dtypes mix, and float64 with neither. A
 * `bias`, a norm's `weight` and a tensor in an options struct may be EBB_NONE. A zeroed options
 * struct means PyTorch's defaults.
 */
#ifndef EBBGRAD_NETWORK_H
#define EBBGRAD_NETWORK_H

#include "base.h"

/* [..., n, k] times [..., k, m] gives [..., n, m], with leading dimensions broadcast. A vector [k]
 * counts as one row on the left or one column on the right, which the result then lacks. */
EBB_API ebb_tensor ebb_matmul(ebb_tensor x, ebb_tensor y);

/* The sum of products that an equation in Einstein's notation describes, such as "bij,bjk->bik".
 * It takes up to 64 operands, and contracts them from the left. */
EBB_API ebb_tensor ebb_einsum(const char *equation, ebb_tensors operands);

/* x [..., in], weight [out, in] and bias [out] give [..., out]. */
EBB_API ebb_tensor ebb_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias);

/* Gives the last dimension of `x` mean 0 and variance 1, and then multiplies by `weight` and adds
 * `bias`. If those have more dimensions, it works over as many. PyTorch's `eps` is 1e-5. */
EBB_API ebb_tensor ebb_layer_norm(ebb_tensor x, ebb_tensor weight, ebb_tensor bias, double eps);

/* The same over the last dimensions of `x`, which must have this shape. */
EBB_API ebb_tensor ebb_layer_norm_over(ebb_tensor x, ebb_shape shape, ebb_tensor weight,
                                       ebb_tensor bias, double eps);

/* As those two, with no centring: x / sqrt(mean(x * x) + eps) * weight. An `eps` of NAN means
 * the dtype's precision, as PyTorch's default does. */
EBB_API ebb_tensor ebb_rms_norm(ebb_tensor x, ebb_tensor weight, double eps);
EBB_API ebb_tensor ebb_rms_norm_over(ebb_tensor x, ebb_shape shape, ebb_tensor weight, double eps);

/* Normalises each of `groups` runs of channels in each sample of x [batch, channels, ...]. `weight`
 * and `bias` are [channels]. */
EBB_API ebb_tensor ebb_group_norm(ebb_tensor x, int64_t groups, ebb_tensor weight, ebb_tensor bias,
                                  double eps);

typedef struct ebb_batch_norm_options {
    ebb_tensor running_mean, running_var; /* [channels]; keep or borrow them */
    bool training;
    ebb_optional_real momentum; /* 0.1 unless given */
    ebb_optional_real eps;      /* 1e-5 unless given */
} ebb_batch_norm_options;

/* Normalises each channel of x [batch, channels, ...]. In training it uses the batch's statistics,
 * which need two values at least, and moves the running ones toward them. Else it uses those. */
EBB_API ebb_tensor ebb_batch_norm(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                  ebb_batch_norm_options options);

typedef struct ebb_attention_options {
    /* Broadcasts to [..., queries, keys]. Bools allow a key; reals are added to the scores. */
    ebb_tensor mask;
    double dropout;
    bool causal;             /* query i sees keys 0 to i */
    ebb_optional_real scale; /* of the scores; 1 / sqrt(width) unless given */
    bool grouped; /* dimension -3 is the heads, and a run of queries' shares one of keys' */
    int64_t causal_offset; /* with `causal`: query i sees keys 0 to i + causal_offset */
} ebb_attention_options;

/* softmax(query key^T * scale) value, for query [..., queries, width], key [..., keys, width] and
 * value [..., keys, out], with leading dimensions broadcast. A query that may see no key gives
 * zeros. It holds no [queries, keys] matrix, unless backward is recorded or the mask needs a
 * gradient. */
EBB_API ebb_tensor ebb_scaled_dot_product_attention(ebb_tensor query, ebb_tensor key,
                                                    ebb_tensor value,
                                                    ebb_attention_options options);

/* Causal attention with a KV cache, for generation. `cache` is [2, ..., length, width], the keys
 * and then the values. `key` and `value` are written to its last positions, and each query sees its
 * own position and those before it. So allocate the longest cache once, and pass a view of the
 * positions so far. It sets `causal` and `causal_offset` itself. */
EBB_API ebb_tensor ebb_cached_attention(ebb_tensor query, ebb_tensor key, ebb_tensor value,
                                        ebb_tensor cache, ebb_attention_options options);

/* Rotary position embedding (RoPE): turns each pair of x [..., width] by an angle, whose `cos` and
 * `sin` broadcast to [..., width / 2]. Pair i is elements i and i + width / 2, as in Hugging Face's
 * models, or if `interleaved` elements 2i and 2i + 1. */
EBB_API ebb_tensor ebb_rope(ebb_tensor x, ebb_tensor cos, ebb_tensor sin, bool interleaved);

/* As ebb_multi_head_attention. It also gives `weights`, unless that is NULL, the attention weights
 * [..., heads, queries, keys], which the other never holds. */
EBB_API ebb_tensor ebb_multi_head_attention_with_weights(
    ebb_tensor query, ebb_tensor key, ebb_tensor value, ebb_tensor in_proj_weight,
    ebb_tensor in_proj_bias, ebb_tensor allowed, ebb_tensor key_padding_mask, int64_t num_heads,
    double dropout_p, bool batch_first, ebb_tensor *weights);

#endif
