/* A decoder's settings in GGUF's keys, read and written. Each key begins with the architecture's
 * name, and what tensors there are tells of biases and tying. */
#include "models/decoder/config.h"

struct key {
    char text[64];
};

static struct key key_of(const struct config *config, const char *name)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s.%s", config->architecture, name);
    return key;
}

static const struct size_key {
    const char *name;
    size_t offset;
    int64_t limit;
} size_keys[] = {
    {"context_length", offsetof(struct config, context), INT32_MAX},
    {"embedding_length", offsetof(struct config, width), 1 << 24},
    {"feed_forward_length", offsetof(struct config, hidden), 1 << 24},
    {"block_count", offsetof(struct config, layers), MOST_LAYERS},
    {"attention.head_count", offsetof(struct config, heads), 1 << 24},
};

/* Each must be the heads' width, if it is there. */
static const char *const width_keys[] = {"attention.key_length", "attention.value_length",
                                         "rope.dimension_count"};

#define KNOWN_KEYS                                                                              \
    "context_length embedding_length feed_forward_length block_count vocab_size "               \
    "attention.head_count attention.head_count_kv attention.key_length attention.value_length " \
    "attention.layer_norm_rms_epsilon attention.causal rope.dimension_count rope.freq_base "    \
    "rope.scale_linear rope.scaling.type rope.scaling.factor rope.scaling.finetuned "           \
    "rope.scaling.original_context_length"

static void refuse_unknown(const struct source *source, const ebb_gguf *gguf,
                           const struct config *config)
{
    const struct key prefix = key_of(config, "");
    const size_t length = strlen(prefix.text);
    const char *key = NULL;
    for (int index = 0; (key = ebb_gguf_key(gguf, index)); index++)
        if (strncmp(key, prefix.text, length) == 0 &&
            (strcmp(key + length, "attention.causal") == 0
                 ? ebbm_gguf_number(gguf, key, 1) != 1
                 : !ebbm_is_among(key + length, KNOWN_KEYS) && ebbm_gguf_number(gguf, key, 0) != 0))
            ebbm_reject(source, EBB_ERROR_UNSUPPORTED, "the setting \"%.100s\" is not implemented",
                        key);
}

static double positive_at(const struct source *source, const ebb_gguf *gguf, struct key key,
                          double usual)
{
    return ebbm_checked_positive(source, key.text, ebbm_gguf_number(gguf, key.text, usual));
}

static int64_t size_at(const struct source *source, const ebb_gguf *gguf, struct key key,
                       double usual, int64_t limit)
{
    return ebbm_checked_size(source, key.text, ebbm_gguf_number(gguf, key.text, usual), limit);
}

static void read_rope(const struct source *source, const ebb_gguf *gguf, struct config *config)
{
    const char *type = ebbm_gguf_text(gguf, key_of(config, "rope.scaling.type").text);
    if (*type && !ebbm_is_among(type, "none linear yarn"))
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its rope.scaling.type \"%.100s\" is not implemented: linear and yarn are",
                    type);
    struct rope *rope = &config->rope;
    *rope = (struct rope){
        .scaling = strcmp(type, "yarn") == 0   ? ROPE_YARN
                   : strcmp(type, "none") == 0 ? ROPE_PLAIN
                                               : ROPE_LINEAR,
        .theta = positive_at(source, gguf, key_of(config, "rope.freq_base"), 10000),
        .factor = 1,
        .original_context =
            positive_at(source, gguf, key_of(config, "rope.scaling.original_context_length"),
                        (double)config->context),
        .fewest_turns = 1,
        .most_turns = 32,
        .truncates = true,
        .interleaved = strcmp(config->architecture, "llama") == 0,
    };
    if (rope->scaling != ROPE_PLAIN)
        rope->factor =
            positive_at(source, gguf, key_of(config, "rope.scaling.factor"),
                        ebbm_gguf_number(gguf, key_of(config, "rope.scale_linear").text, 1));
    rope->gain = rope->scaling == ROPE_YARN ? ebbm_yarn_gain(rope->factor, 1) : 1;
}

/* Llama 3's scaling is stored as a divisor for each pair. */
static void divide_frequencies(const struct source *source, const ebb_dict *tensors,
                               struct config *config)
{
    float divisors[MOST_HEAD_WIDTH / 2];
    if (!ebb_dict_has(tensors, ROPE_DIVISORS) || ebb_check(source->context))
        return;
    ebb_tensor given = ebb_dict_get(tensors, ROPE_DIVISORS);
    if (ebb_dtype_of(given) != EBB_FLOAT32 || ebb_element_count(given) != config->head_width / 2)
        ebbm_reject(source, EBB_ERROR_FORMAT,
                    "its " ROPE_DIVISORS " must have a float32 for each pair of a head");
    else if (!ebb_read(given, divisors, (size_t)config->head_width / 2 * sizeof *divisors))
        for (int pair = 0; pair < config->head_width / 2; pair++)
            config->rope.frequencies[pair] /=
                (float)ebbm_checked_positive(source, ROPE_DIVISORS, divisors[pair]);
}

void ebbm_read_gguf_config(const struct source *source, const ebb_gguf *gguf, struct config *config)
{
    static const char *const architectures[] = {"llama", "qwen2", "qwen3"};
    const char *name = ebbm_gguf_text(gguf, "general.architecture");
    const ebb_dict *tensors = ebb_gguf_tensors(gguf);
    for (int index = 0; index < LENGTH(architectures); index++)
        config->architecture =
            strcmp(name, architectures[index]) == 0 ? architectures[index] : config->architecture;
    if (strcmp(ebbm_gguf_text(gguf, "general.type"), "adapter") == 0)
        ebbm_reject(source, EBB_ERROR_FORMAT, "it is an adapter, and no model");
    if (!config->architecture)
        ebbm_reject(
            source, EBB_ERROR_UNSUPPORTED,
            "its general.architecture \"%.100s\" is not implemented: llama, qwen2 and qwen3 are",
            name);
    if (!ebb_dict_has(tensors, "token_embd.weight") ||
        ebb_rank(ebb_dict_get(tensors, "token_embd.weight")) != 2)
        ebbm_reject(source, EBB_ERROR_FORMAT, "it has no matrix \"token_embd.weight\"");
    if (ebb_check(source->context))
        return;
    refuse_unknown(source, gguf, config);
    for (const struct size_key *row = size_keys; row < size_keys + LENGTH(size_keys); row++)
        *(int64_t *)((char *)config + row->offset) =
            size_at(source, gguf, key_of(config, row->name), NAN, row->limit);
    config->vocabulary =
        ebbm_checked_size(source, "token_embd.weight",
                          (double)ebb_size(ebb_dict_get(tensors, "token_embd.weight"), 0), 1 << 24);
    config->key_heads = size_at(source, gguf, key_of(config, "attention.head_count_kv"),
                                (double)config->heads, 1 << 24);
    config->head_width =
        size_at(source, gguf, key_of(config, width_keys[0]),
                floor((double)config->width / (double)config->heads), MOST_HEAD_WIDTH);
    for (int index = 0; index < LENGTH(width_keys); index++)
        if (size_at(source, gguf, key_of(config, width_keys[index]), (double)config->head_width,
                    MOST_HEAD_WIDTH) != config->head_width)
            ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                        "its %s is not implemented, unless it is the keys' width",
                        width_keys[index]);
    config->eps =
        positive_at(source, gguf, key_of(config, "attention.layer_norm_rms_epsilon"), NAN);
    config->qkv_bias = ebb_dict_has(tensors, "blk.0.attn_q.bias");
    config->output_bias = ebb_dict_has(tensors, "blk.0.attn_output.bias");
    config->mlp_bias = ebb_dict_has(tensors, "blk.0.ffn_up.bias");
    config->qk_norm = strcmp(name, "qwen3") == 0;
    config->tied = true; /* unless it has a head */
    ebbm_add_stop(source, config, ebbm_gguf_number(gguf, "tokenizer.ggml.eot_token_id", -1));
    ebbm_add_stop(source, config, ebbm_gguf_number(gguf, "tokenizer.ggml.eom_token_id", -1));
    read_rope(source, gguf, config);
    ebbm_finish_config(source, config);
    divide_frequencies(source, tensors, config);
}

static void write_rope(const struct source *source, const struct config *config, ebb_gguf *gguf)
{
    const struct rope *rope = &config->rope;
    const bool is_usual_yarn = rope->fewest_turns == 1 && rope->most_turns == 32 &&
                               rope->truncates &&
                               fabs(rope->gain - ebbm_yarn_gain(rope->factor, 1)) < 1e-6;
    if ((rope->scaling == ROPE_YARN && !is_usual_yarn) ||
        (rope->scaling == ROPE_LLAMA3 && strcmp(config->architecture, "llama") != 0))
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "GGUF cannot hold its rope_scaling: export a folder");
    ebbm_set_gguf_number(gguf, key_of(config, "rope.freq_base").text, EBB_GGUF_FLOAT32,
                         rope->theta);
    if (rope->scaling == ROPE_LLAMA3) {
        float divisors[MOST_HEAD_WIDTH / 2];
        for (int pair = 0; pair < config->head_width / 2; pair++)
            divisors[pair] = ebbm_plain_frequency(config, pair) / rope->frequencies[pair];
        ebb_dict_set(ebb_gguf_tensors(gguf), ROPE_DIVISORS,
                     ebb_from_data(source->context, divisors, EBB_SHAPE(config->head_width / 2),
                                   EBB_FLOAT32));
    } else if (rope->scaling != ROPE_PLAIN) {
        ebbm_set_gguf_text(gguf, key_of(config, "rope.scaling.type").text,
                           rope->scaling == ROPE_YARN ? "yarn" : "linear");
        ebbm_set_gguf_number(gguf, key_of(config, "rope.scaling.factor").text, EBB_GGUF_FLOAT32,
                             rope->factor);
        ebbm_set_gguf_number(gguf, key_of(config, "rope.scaling.original_context_length").text,
                             EBB_GGUF_UINT32, fmin(rope->original_context, INT32_MAX));
    }
}

void ebbm_write_gguf_config(const struct source *source, const struct config *config,
                            ebb_gguf *gguf)
{
    if (strcmp(config->architecture, "qwen3") == 0 && config->qkv_bias)
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "GGUF's qwen3 has no attention_bias: export a folder");
    ebbm_set_gguf_text(gguf, "general.architecture", config->architecture);
    for (const struct size_key *row = size_keys; row < size_keys + LENGTH(size_keys); row++)
        ebbm_set_gguf_number(gguf, key_of(config, row->name).text, EBB_GGUF_UINT32,
                             (double)*(const int64_t *)((const char *)config + row->offset));
    /* These architectures have no sliding window in GGUF, so the model is the same only within one.
     */
    if (memchr(config->slides, true, (size_t)config->layers))
        ebbm_set_gguf_number(gguf, key_of(config, "context_length").text, EBB_GGUF_UINT32,
                             (double)least(config->context, config->window));
    for (int index = 0; index < LENGTH(width_keys); index++)
        ebbm_set_gguf_number(gguf, key_of(config, width_keys[index]).text, EBB_GGUF_UINT32,
                             (double)config->head_width);
    ebbm_set_gguf_number(gguf, key_of(config, "vocab_size").text, EBB_GGUF_UINT32,
                         (double)config->vocabulary);
    ebbm_set_gguf_number(gguf, key_of(config, "attention.head_count_kv").text, EBB_GGUF_UINT32,
                         (double)config->key_heads);
    ebbm_set_gguf_number(gguf, key_of(config, "attention.layer_norm_rms_epsilon").text,
                         EBB_GGUF_FLOAT32, config->eps);
    write_rope(source, config, gguf);
}
