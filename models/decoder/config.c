/* Reading config.json, with transformers' defaults. A key that is set and unknown is refused, since
 * it may change what the model computes. */
#include "models/decoder/config.h"

static const struct family {
    const char *name, *architecture;
    double context, key_heads, head_width; /* the defaults; 0 follows from the other sizes */
    enum { WINDOW_NEVER, WINDOW_ALWAYS, WINDOW_BY_LAYER } window;
    bool qkv_bias, qk_norm;
    const char *flags; /* that it reads */
} families[] = {
    {"llama", "llama", 2048, .flags = "attention_bias mlp_bias"},
    {"mistral", "llama", 131072, 8, .window = WINDOW_ALWAYS, .flags = ""},
    {"qwen2", "qwen2", 32768, 32, .window = WINDOW_BY_LAYER, .qkv_bias = true,
     .flags = "use_sliding_window"},
    {"qwen3", "qwen3", 32768, 32, 128, WINDOW_BY_LAYER, .qk_norm = true,
     .flags = "attention_bias use_sliding_window"},
};

#define READ_KEYS                                                                               \
    "model_type architectures vocab_size hidden_size intermediate_size num_hidden_layers "      \
    "num_attention_heads num_key_value_heads head_dim max_position_embeddings rms_norm_eps "    \
    "hidden_act attention_dropout tie_word_embeddings rope_theta rope_scaling rope_parameters " \
    "original_max_position_embeddings partial_rotary_factor eos_token_id layer_types"

/* These tell how a model was made, stored or run, and change none of its results. */
#define HARMLESS_KEYS                                                                             \
    "bos_token_id pad_token_id unk_token_id sep_token_id initializer_range pretraining_tp dtype " \
    "torch_dtype transformers_version transformers.js_config use_cache is_llama_config "          \
    "unsloth_version unsloth_fixed return_dict output_attentions output_hidden_states id2label "  \
    "label2id num_labels problem_type task_specific_params tokenizer_class model_name "           \
    "name_or_path max_length max_sequence_length model_max_length gradient_checkpointing "        \
    "attn_implementation use_flash_attention_2 chunk_size_feed_forward is_decoder is_causal"

int64_t ebbm_checked_size(const struct source *source, const char *key, double number,
                          int64_t limit)
{
    if (number >= 1 && number <= (double)limit && number == floor(number))
        return (int64_t)number;
    ebbm_reject(source, EBB_ERROR_FORMAT,
                "its \"%s\" is missing, or no whole number from 1 to %" PRId64, key, limit);
    return 1;
}

double ebbm_checked_positive(const struct source *source, const char *key, double number)
{
    if (!(number > 0 && number < 1e30))
        ebbm_reject(source, EBB_ERROR_FORMAT, "its \"%s\" is missing, or no number above 0", key);
    return number;
}

void ebbm_add_stop(const struct source *source, struct config *config, double id)
{
    if (config->stop_count == MOST_STOPS)
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED, "over %d tokens end a text", MOST_STOPS);
    else if (id >= 0 && id < (double)config->vocabulary)
        config->stops[config->stop_count++] = (int64_t)id;
}

void ebbm_finish_config(const struct source *source, struct config *config)
{
    if (config->heads % config->key_heads || config->head_width % 2)
        ebbm_reject(source, EBB_ERROR_FORMAT,
                    "its %" PRId64 " key heads must divide its %" PRId64
                    " heads, and their width, %" PRId64 ", must be even",
                    config->key_heads, config->heads, config->head_width);
    for (int pair = 0; pair < config->head_width / 2 && !ebb_check(source->context); pair++)
        config->rope.frequencies[pair] = ebbm_scaled_frequency(config, pair);
}

static int64_t size_in(const struct source *source, const json_t *object, const char *key,
                       double usual, int64_t limit)
{
    return ebbm_checked_size(source, key, number_in(object, key, usual), limit);
}

static double positive_in(const struct source *source, const json_t *object, const char *key,
                          double usual)
{
    return ebbm_checked_positive(source, key, number_in(object, key, usual));
}

static bool flag_in(const struct source *source, const json_t *object, const char *key, bool usual)
{
    const json_t *value = member_of(object, key);
    if (value && !json_is_boolean(value))
        ebbm_reject(source, EBB_ERROR_FORMAT, "its \"%s\" is neither true nor false", key);
    return value ? json_is_true(value) : usual;
}

static void read_yarn(const struct source *source, const json_t *settings, struct rope *rope)
{
    const double weight = number_in(settings, "mscale", 0),
                 divisor = number_in(settings, "mscale_all_dim", 0);
    rope->gain = positive_in(source, settings, "attention_factor",
                             weight != 0 && divisor != 0 ? ebbm_yarn_gain(rope->factor, weight) /
                                                               ebbm_yarn_gain(rope->factor, divisor)
                                                         : ebbm_yarn_gain(rope->factor, 1));
    rope->fewest_turns = positive_in(source, settings, "beta_slow", 1);
    rope->most_turns = positive_in(source, settings, "beta_fast", 32);
    rope->truncates = flag_in(source, settings, "truncate", true);
}

static void read_rope(const struct source *source, json_t *root, struct config *config)
{
#define COMMON_KEYS "type rope_type rope_theta partial_rotary_factor"
#define SCALING_KEYS COMMON_KEYS " factor original_max_position_embeddings"
    static const char *const names[] = {"default", "linear", "llama3", "yarn"};
    static const char *const keys[] = {
        COMMON_KEYS, SCALING_KEYS, SCALING_KEYS " low_freq_factor high_freq_factor",
        SCALING_KEYS
        " attention_factor mscale mscale_all_dim beta_fast beta_slow truncate finetuned"};
    json_t *settings = member_of(root, "rope_scaling");
    if (!settings || (json_is_object(settings) && !json_object_size(settings)))
        settings = member_of(root, "rope_parameters");
    const char *key = member_of(settings, "rope_type") ? "rope_type" : "type";
    const char *name = member_of(settings, key) ? text_in(settings, key) : "default";
    int scaling = 0;
    while (scaling < LENGTH(names) && strcmp(names[scaling], name) != 0)
        scaling++;
    if (scaling == LENGTH(names) || (settings && !json_is_object(settings))) {
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its rope_scaling (rope_type \"%.100s\") is not implemented: linear, llama3 "
                    "and yarn are",
                    name);
        return;
    }
    ebbm_refuse_unknown(source, settings, keys[scaling]);
    if (number_in(settings, "partial_rotary_factor", number_in(root, "partial_rotary_factor", 1)) !=
        1)
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its \"partial_rotary_factor\" is not implemented, unless it is 1");
    struct rope *rope = &config->rope;
    key = "original_max_position_embeddings";
    *rope = (struct rope){
        scaling, positive_in(source, settings, "rope_theta", number_in(root, "rope_theta", 10000)),
        1, positive_in(source, root, key, number_in(settings, key, (double)config->context)),
        .gain = 1};
    if (scaling != ROPE_PLAIN)
        rope->factor = positive_in(
            source, settings, "factor",
            scaling == ROPE_YARN ? (double)config->context / rope->original_context : NAN);
    if (scaling == ROPE_YARN) {
        read_yarn(source, settings, rope);
    } else if (scaling == ROPE_LLAMA3) {
        rope->fewest_turns = positive_in(source, settings, "low_freq_factor", NAN);
        rope->most_turns = positive_in(source, settings, "high_freq_factor", NAN);
    }
}

static void read_window(const struct source *source, const json_t *root,
                        const struct family *family, struct config *config)
{
    const bool has_window =
        !json_is_null(json_object_get(root, "sliding_window")) &&
        (family->window == WINDOW_BY_LAYER ? flag_in(source, root, "use_sliding_window", false)
                                           : family->window);
    const double first =
        family->window == WINDOW_BY_LAYER ? number_in(root, "max_window_layers", 28) : 0;
    const json_t *types = member_of(root, "layer_types");
    config->window = has_window ? size_in(source, root, "sliding_window", 4096, INT32_MAX) : 0;
    for (int layer = 0; layer < config->layers; layer++) {
        const char *usual = has_window && layer >= first ? "sliding_attention" : "full_attention";
        const char *type = types ? text_of_json(json_array_get(types, (size_t)layer)).data : usual;
        config->slides[layer] = strcmp(type, "sliding_attention") == 0;
        if (has_window && family->window == WINDOW_BY_LAYER
                ? !ebbm_is_among(type, "sliding_attention full_attention")
                : strcmp(type, usual) != 0)
            ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                        "its \"layer_types\" has \"%.100s\", which is not implemented with its "
                        "other settings",
                        type);
    }
}

static void read_stops(const struct source *source, const json_t *root, struct config *config)
{
    const json_t *ids = member_of(root, "eos_token_id");
    for (size_t index = 0; index < json_array_size(ids); index++)
        if (json_is_integer(json_array_get(ids, index)))
            ebbm_add_stop(source, config, json_number_value(json_array_get(ids, index)));
    if (json_is_integer(ids))
        ebbm_add_stop(source, config, json_number_value(ids));
}

static void refuse_the_rest(const struct source *source, json_t *root, const struct family *family)
{
    struct buffer known = {source->context};
    ebbm_print(&known, READ_KEYS " " HARMLESS_KEYS "%s%s %s",
               family->window ? " sliding_window" : "",
               family->window == WINDOW_BY_LAYER ? " max_window_layers" : "", family->flags);
    if (known.data)
        ebbm_refuse_unknown(source, root, known.data);
    free(known.data);
    const json_t *class = json_array_get(member_of(root, "architectures"), 0);
    if (class && !ebbm_ends_with(text_of_json(class).data, "ForCausalLM"))
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its \"architectures\" has \"%.100s\", which is no causal language model",
                    text_of_json(class).data);
    if (member_of(root, "hidden_act") && !ebbm_is_among(text_in(root, "hidden_act"), "silu swish"))
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its \"hidden_act\" \"%.100s\" is not implemented: silu is",
                    text_in(root, "hidden_act"));
    if (!flag_in(source, root, "is_causal", true))
        ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                    "its \"is_causal\" is not implemented, unless it is true");
}

static void read_decoder(const struct source *source, json_t *root, const struct family *family,
                         struct config *config)
{
    enum { MOST = 1 << 24 };
    refuse_the_rest(source, root, family);
    config->architecture = family->architecture;
    config->vocabulary = size_in(source, root, "vocab_size", NAN, MOST);
    config->width = size_in(source, root, "hidden_size", NAN, MOST);
    config->hidden = size_in(source, root, "intermediate_size", NAN, MOST);
    config->layers = size_in(source, root, "num_hidden_layers", NAN, MOST_LAYERS);
    config->heads = size_in(source, root, "num_attention_heads", NAN, MOST);
    const bool follows_heads =
        family->key_heads == 0 || json_object_get(root, "num_key_value_heads");
    config->key_heads = size_in(source, root, "num_key_value_heads",
                                follows_heads ? (double)config->heads : family->key_heads, MOST);
    config->head_width =
        size_in(source, root, "head_dim",
                family->head_width != 0 ? family->head_width
                                        : floor((double)config->width / (double)config->heads),
                MOST_HEAD_WIDTH);
    config->context = size_in(source, root, "max_position_embeddings", family->context, INT32_MAX);
    config->eps = positive_in(source, root, "rms_norm_eps", 1e-6);
    config->attention_dropout = number_in(root, "attention_dropout", 0);
    if (!(config->attention_dropout >= 0 && config->attention_dropout < 1))
        ebbm_reject(source, EBB_ERROR_FORMAT, "its \"attention_dropout\" is no number from 0 to 1");
    config->tied = flag_in(source, root, "tie_word_embeddings", false);
    config->output_bias = flag_in(source, root, "attention_bias", false);
    config->qkv_bias = family->qkv_bias || config->output_bias;
    config->mlp_bias = flag_in(source, root, "mlp_bias", false);
    config->qk_norm = family->qk_norm;
    read_window(source, root, family, config);
    read_rope(source, root, config);
    read_stops(source, root, config);
    ebbm_finish_config(source, config);
}

void ebbm_read_config(const struct source *folder, struct config *config)
{
    struct source file = file_in(folder, "config.json");
    json_t *root = ebbm_read_json(&file);
    const struct family *family = families;
    while (family < families + LENGTH(families) &&
           strcmp(family->name, text_in(root, "model_type")) != 0)
        family++;
    if (family < families + LENGTH(families))
        read_decoder(&file, root, family, config);
    else
        ebbm_reject(
            &file, EBB_ERROR_UNSUPPORTED,
            "its \"model_type\" \"%.100s\" is not implemented: llama, mistral, qwen2 and qwen3 are",
            text_in(root, "model_type"));
    json_decref(root);
    file = file_in(folder, "generation_config.json");
    root = ebbm_read_json_if_present(&file);
    read_stops(&file, root, config);
    json_decref(root);
}
