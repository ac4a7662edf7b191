/* An open language model: its decoder, the files behind it, and its adapter. */
#ifndef MODELS_DECODER_LM_H
#define MODELS_DECODER_LM_H

#include "models/decoder/config.h"

#define ADAPTER_CONFIG "adapter_config.json"
#define ADAPTER_WEIGHTS "adapter_model.safetensors"

struct digest {
    char text[12];
};

struct adapter {
    int64_t rank;
    double alpha, dropout;
    uint8_t targets[MOST_LAYERS]; /* for each layer, a bit for each projection that is adapted */
    ebb_dict *weights;            /* the parameters, by PEFT's names; NULL if there is no adapter */
    /* Of the tuning that wrote them last: its folder, the adapter that it started from, and the sum
     * of their version counters. While that sum stands, the same run may resume over them. */
    struct {
        uint64_t device, inode, versions;
        struct digest start;
    } run;
};

struct ebb_lm {
    ebb_context *context;
    struct source source; /* with an absolute path, since the tokenizer is read later */
    bool is_gguf;
    int holders;
    struct config config;
    ebb_module *decoder;
    ebb_tokenizer *tokenizer;
    struct adapter adapter;
};

/* decoder.c: on the default device. */
ebb_module *ebbm_make_decoder(ebb_context *context, const struct config *config);

/* parts.c: the modules that have weights, by their names in both kinds of file. */

enum { PROJECTION_COUNT = 7, ALL_PROJECTIONS = (1 << PROJECTION_COUNT) - 1 };

struct part {
    int next;
    char path[64], gguf_name[40];
    const char *name; /* the last of its path */
    int layer;
    unsigned projection; /* its bit, or 0 if it is no projection of a layer */
    bool is_rotated;     /* RoPE turns its outputs, so the order of its rows depends on the file */
    ebb_module *module;  /* within any LoRA wrapper */
};

/* Steps to the next, from a zeroed one. False after the last, and while an error is pending. */
bool ebbm_next_part(const ebb_lm *lm, struct part *part);

/* The name of a projection, by the number of its bit. */
const char *ebbm_projection_name(int index);

/* Rows of a weight that may be quantized, in float32. It reads no others, and consumes `numbers`.
 */
ebb_tensor ebbm_weight_rows(const ebb_module *module, ebb_tensor numbers);

/* The numbers that rows [first, first + count) have in the other of RoPE's two orders. */
ebb_tensor ebbm_reordered_rows(const ebb_lm *lm, bool from_interleaved, int64_t first,
                               int64_t count);

/* adapter.c */

static inline bool is_adapted(const struct adapter *adapter, const struct part *part)
{
    return part->projection && (adapter->targets[part->layer] & part->projection);
}

/* Takes any adapter out again, even while an error is pending. */
void ebbm_remove_adapter(ebb_lm *lm);

/* An adapted part's lora_A or lora_B, borrowed. */
ebb_tensor ebbm_adapter_weight(const ebb_lm *lm, const struct part *part, char letter);

/* The bits of a list such as "q_proj,v_proj". */
unsigned ebbm_parse_targets(const struct source *source, const char *targets);

/* loss.c: the summed cross-entropy of the next tokens times `scale`, or with NAN their mean. */
ebb_tensor ebbm_scaled_loss(const ebb_lm *lm, ebb_tensor ids, ebb_tensor labels, double scale);

#endif
