/* The decoder-only transformer of the Llama family: pre-norm RMSNorm, RoPE, grouped-query attention
 * and a gated MLP. Modules have transformers' names. Activations are float32 whatever the weights
 * are.
 *
 * In the shapes, B is the batch, T the new positions, S all positions so far, C the model's width,
 * H the heads, K the key heads and D a head's width. */
#include "models/decoder/lm.h"

/* The inputs of a layer, and of its attention. The last three may be EBB_NONE. */
enum { X, COS, SIN, WINDOW, CACHE, ROWS };

struct attention {
    int64_t head_width;
    double dropout;
    bool interleaved;
};

/* [B, T, C] gives [B, H or K, T, D]. */
static ebb_tensor project_heads(const ebb_module *module, const char *name, const char *norm,
                                ebb_tensor x)
{
    const struct attention *settings = ebb_module_settings(module);
    x = ebb_unflatten(ebb_forward_child(module, name, x), -1, EBB_SHAPE(-1, settings->head_width));
    if (norm && ebb_has_child(module, norm))
        x = ebb_forward_child(module, norm, x);
    return ebb_transpose(x, 1, 2);
}

static void attention_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    const struct attention *settings = ebb_module_settings(module);
    ebb_tensor x = inputs.items[X], cos = ebb_input_at(inputs, COS),
               sin = ebb_input_at(inputs, SIN);
    ebb_tensor query =
        ebb_rope(project_heads(module, "q_proj", "q_norm", x), cos, sin, settings->interleaved);
    ebb_tensor key =
        ebb_rope(project_heads(module, "k_proj", "k_norm", x), cos, sin, settings->interleaved);
    ebb_tensor value = project_heads(module, "v_proj", NULL, x);

    const ebb_attention_options options = {.mask = ebb_input_at(inputs, WINDOW), /* [T, S] */
                                           .dropout =
                                               ebb_is_training(module) ? settings->dropout : 0,
                                           .causal = true,
                                           .grouped = true};
    ebb_tensor cache = ebb_input_at(inputs, CACHE); /* [2, B, K, S, D] */
    ebb_tensor heads =
        ebb_is_none(cache)
            ? ebb_scaled_dot_product_attention(query, key, value, options)
            : ebb_cached_attention(query, key, value, cache, options); /* [B, H, T, D] */
    ebb_list_append(results, ebb_forward_child(module, "o_proj",
                                               ebb_flatten(ebb_transpose(heads, 1, 2), 2, 3)));
}

static void layer_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    ebb_tensor x = inputs.items[X]; /* [B, T, C] */
    ebb_tensor normal = ebb_forward_child(module, "input_layernorm", x);
    x = ebb_add(ebb_forward_child_list(
                    module, "self_attn",
                    EBB_TENSORS(normal, ebb_input_at(inputs, COS), ebb_input_at(inputs, SIN),
                                ebb_input_at(inputs, WINDOW), ebb_input_at(inputs, CACHE))),
                x);
    if (!ebb_is_none(ebb_input_at(inputs, ROWS))) /* the last layer's MLP can skip the others */
        x = ebb_index_select(ebb_flatten(x, 0, 1), 0, inputs.items[ROWS]);
    normal = ebb_forward_child(module, "post_attention_layernorm", ebb_borrow(x));
    ebb_list_append(results, ebb_add(ebb_forward_child(module, "mlp", normal), x));
}

static ebb_tensor positions(ebb_context *context, int64_t first, int64_t end, ebb_dtype dtype)
{
    return ebb_arange(context, (double)first, (double)end, 1, dtype);
}

/* [T, S], true where a key is recent enough; or EBB_NONE if all are. */
static ebb_tensor window_mask(ebb_context *context, const struct config *config, int64_t first,
                              int64_t end)
{
    if (!config->window || end <= config->window)
        return EBB_NONE;
    ebb_tensor too_old =
        positions(context, first - config->window, end - config->window, EBB_INT64);
    return ebb_lt(ebb_unsqueeze(too_old, 1), positions(context, 0, end, EBB_INT64));
}

/* Ids [B, T], and perhaps a cache [layers, 2, B, K, S, D], give [B, T, C]. With a third input,
 * the numbers of the rows that are wanted among all B * T, it gives [rows, C]. */
static void body_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    const struct config *config = ebb_module_settings(module);
    ebb_tensor ids = inputs.items[0], cache = ebb_input_at(inputs, 1);
    ebb_context *context = ebb_context_of(ids);
    if (ebb_rank(ids) != 2 || inputs.count > 3) {
        ebb_fail(context, EBB_ERROR_SHAPE, "decoder", "ids",
                 "it takes ids [batch, length], and perhaps a cache");
        return;
    }
    const int64_t end = ebb_is_none(cache) ? ebb_size(ids, 1) : ebb_size(cache, -2),
                  first = end - ebb_size(ids, 1);
    ebb_tensor frequencies = ebb_from_data(context, config->rope.frequencies,
                                           EBB_SHAPE(config->head_width / 2), EBB_FLOAT32);
    ebb_tensor angles = ebb_mul(ebb_unsqueeze(positions(context, first, end, EBB_FLOAT32), 1),
                                frequencies); /* [T, D / 2] */
    ebb_tensor cos = ebb_mul_scalar(ebb_cos(ebb_borrow(angles)), config->rope.gain);
    ebb_tensor sin = ebb_mul_scalar(ebb_sin(angles), config->rope.gain);
    ebb_tensor window = window_mask(context, config, first, end);

    ebb_tensor x =
        ebb_cast(ebb_forward_child(module, "embed_tokens", ids), EBB_FLOAT32); /* [B, T, C] */
    for (int layer = 0; layer < config->layers && !ebb_check(context); layer++) {
        char path[24];
        snprintf(path, sizeof path, "layers.%d", layer);
        x = ebb_forward_child_list(
            module, path,
            EBB_TENSORS(x, ebb_borrow(cos), ebb_borrow(sin),
                        config->slides[layer] ? ebb_borrow(window) : EBB_NONE,
                        ebb_is_none(cache) ? EBB_NONE : ebb_select(cache, 0, layer),
                        layer + 1 < config->layers ? EBB_NONE : ebb_input_at(inputs, 2)));
    }
    ebb_list_append(results, ebb_forward_child(module, "norm", x));
}

static void decoder_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    ebb_list_append(results, ebb_forward_child(module, "lm_head",
                                               ebb_forward_child_list(module, "model", inputs)));
}

static ebb_module *make_norm(ebb_context *context, const struct config *config, int64_t width)
{
    return ebb_nn_rms_norm_with(context, EBB_SHAPE(width),
                                (ebb_norm_layer_options){.eps = EBB_GIVEN_REAL(config->eps)});
}

static ebb_module *make_linear(ebb_context *context, int64_t inputs, int64_t outputs, bool has_bias)
{
    return ebb_nn_linear_with(context, inputs, outputs,
                              (ebb_linear_layer_options){.no_bias = !has_bias});
}

static ebb_module *make_attention(ebb_context *context, const struct config *config)
{
    const struct attention settings = {config->head_width, config->attention_dropout,
                                       config->rope.interleaved};
    const int64_t queries = config->heads * config->head_width,
                  keys = config->key_heads * config->head_width;
    ebb_module *module = ebb_nn_list_module(context, attention_forward, &settings, sizeof settings);
    ebb_set_child(module, "q_proj", make_linear(context, config->width, queries, config->qkv_bias));
    ebb_set_child(module, "k_proj", make_linear(context, config->width, keys, config->qkv_bias));
    ebb_set_child(module, "v_proj", make_linear(context, config->width, keys, config->qkv_bias));
    ebb_set_child(module, "o_proj",
                  make_linear(context, queries, config->width, config->output_bias));
    if (config->qk_norm) {
        ebb_set_child(module, "q_norm", make_norm(context, config, config->head_width));
        ebb_set_child(module, "k_norm", make_norm(context, config, config->head_width));
    }
    return module;
}

static ebb_module *make_layer(ebb_context *context, const struct config *config)
{
    ebb_module *layer = ebb_nn_list_module(context, layer_forward, NULL, 0);
    ebb_set_child(layer, "self_attn", make_attention(context, config));
    ebb_set_child(layer, "mlp",
                  ebb_nn_gated_mlp(context, config->width, config->hidden,
                                   (ebb_linear_layer_options){.no_bias = !config->mlp_bias}));
    ebb_set_child(layer, "input_layernorm", make_norm(context, config, config->width));
    ebb_set_child(layer, "post_attention_layernorm", make_norm(context, config, config->width));
    return layer;
}

ebb_module *ebbm_make_decoder(ebb_context *context, const struct config *config)
{
    ebb_module *decoder = ebb_nn_list_module(context, decoder_forward, NULL, 0);
    ebb_module *body = ebb_set_child(
        decoder, "model", ebb_nn_list_module(context, body_forward, config, sizeof *config));
    ebb_set_child(body, "embed_tokens",
                  ebb_nn_embedding(context, config->vocabulary, config->width));
    ebb_module *layers = ebb_set_child(body, "layers", ebb_nn_module(context, NULL));
    for (int layer = 0; layer < config->layers && !ebb_check(context); layer++)
        ebb_append(layers, make_layer(context, config));
    ebb_set_child(body, "norm", make_norm(context, config, config->width));
    ebb_set_child(decoder, "lm_head",
                  make_linear(context, config->width, config->vocabulary, false));
    return decoder;
}

ebb_tensor ebb_lm_logits(const ebb_lm *lm, ebb_tensor ids, ebb_tensor cache)
{
    ebb_context *context = lm ? lm->context : ebb_context_of(ids);
    ebb_list results = {0};
    ebb_forward_list(lm ? lm->decoder : NULL, EBB_TENSORS(ids, cache), &results);
    ebb_tensor logits = results.count ? ebb_move(results.items[0]) : ebb_failed(context);
    ebb_list_free(&results);
    return logits;
}

ebb_tensor ebb_lm_cache(const ebb_lm *lm, int64_t batch, int64_t length)
{
    if (!lm)
        return ebb_failed(NULL);
    const struct config *config = &lm->config;
    return ebb_zeros(
        lm->context,
        EBB_SHAPE(config->layers, 2, batch, config->key_heads, length, config->head_width),
        EBB_FLOAT32);
}
