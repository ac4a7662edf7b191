/* What tells one decoder of the Llama family from another, read from config.json or from GGUF. */
#ifndef MODELS_DECODER_CONFIG_H
#define MODELS_DECODER_CONFIG_H

#include "models/support.h"

enum { MOST_LAYERS = 1024, MOST_HEAD_WIDTH = 1024, MOST_STOPS = 32 };

struct rope {
    enum { ROPE_PLAIN, ROPE_LINEAR, ROPE_LLAMA3, ROPE_YARN } scaling;
    double theta, factor, original_context;
    double fewest_turns,
        most_turns;   /* within the original context: between them, a pair is blended */
    double gain;      /* of the cosines and sines */
    bool truncates;   /* YaRN rounds the ends of that range outward */
    bool interleaved; /* as in ebb_rope; GGUF's llama has its rows in that order */
    float frequencies[MOST_HEAD_WIDTH / 2];
};

struct config {
    const char *architecture; /* GGUF's name for it */
    int64_t vocabulary, width, hidden, layers, heads, key_heads, head_width, context;
    int64_t window; /* in a layer that slides, a query sees this many keys */
    bool slides[MOST_LAYERS];
    double eps, attention_dropout;
    bool tied, qkv_bias, output_bias, mlp_bias, qk_norm;
    struct rope rope;
    int64_t stops[MOST_STOPS]; /* the tokens that end a text */
    int stop_count;
};

/* config.c */
void ebbm_read_config(const struct source *folder, struct config *config);

/* Both fail, naming `key`: unless it is a whole number from 1 to `limit`, or finite and above 0. */
int64_t ebbm_checked_size(const struct source *source, const char *key, double number,
                          int64_t limit);
double ebbm_checked_positive(const struct source *source, const char *key, double number);

void ebbm_add_stop(const struct source *source, struct config *config, double id);

/* Checks that the sizes fit together, and computes the frequencies. */
void ebbm_finish_config(const struct source *source, struct config *config);

/* gguf_config.c */
#define ROPE_DIVISORS "rope_freqs.weight"
void ebbm_read_gguf_config(const struct source *source, const ebb_gguf *gguf,
                           struct config *config);
void ebbm_write_gguf_config(const struct source *source, const struct config *config,
                            ebb_gguf *gguf);

/* frequencies.c: the angle per position of one pair, before and after scaling. */
float ebbm_plain_frequency(const struct config *config, int pair);
float ebbm_scaled_frequency(const struct config *config, int pair);

/* YaRN's usual gain, for a factor and the weight of its logarithm. */
double ebbm_yarn_gain(double factor, double weight);

#endif
