/* The decoder's weights under transformers' names and under GGUF's. */
#include "models/decoder/lm.h"

struct names {
    const char *path, *gguf;
};

static const struct names outer_parts[] = {
    {"model.embed_tokens", "token_embd"}, {"model.norm", "output_norm"}, {"lm_head", "output"}};

/* The projections come first, and of those the two that RoPE turns. */
static const struct names layer_parts[] = {
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "ffn_norm"},
};

static const char *last_name(const char *path)
{
    return strchr(path, '.') ? strrchr(path, '.') + 1 : path;
}

const char *ebbm_projection_name(int index)
{
    return last_name(layer_parts[index].path);
}

bool ebbm_next_part(const ebb_lm *lm, struct part *part)
{
    do {
        const int number = part->next - LENGTH(outer_parts), index = number % LENGTH(layer_parts);
        *part =
            (struct part){part->next + 1, .layer = number < 0 ? 0 : number / LENGTH(layer_parts)};
        if (part->layer >= lm->config.layers || ebb_check(lm->context))
            return false;
        const struct names *names = number < 0 ? &outer_parts[part->next - 1] : &layer_parts[index];
        part->name = last_name(names->path);
        if (number < 0) {
            snprintf(part->path, sizeof part->path, "%s", names->path);
            snprintf(part->gguf_name, sizeof part->gguf_name, "%s", names->gguf);
            continue;
        }
        snprintf(part->path, sizeof part->path, "model.layers.%d.%s", part->layer, names->path);
        snprintf(part->gguf_name, sizeof part->gguf_name, "blk.%d.%s", part->layer, names->gguf);
        part->projection = 1U << index & ALL_PROJECTIONS;
        part->is_rotated = index < 2;
    } while (!ebb_has_child(lm->decoder, part->path));
    part->module = ebb_child(lm->decoder, part->path);
    if (ebb_has_child(part->module, "base_layer"))
        part->module = ebb_child(part->module, "base_layer");
    return true;
}

ebb_tensor ebbm_weight_rows(const ebb_module *module, ebb_tensor numbers)
{
    ebb_tensor weight = ebb_member(module, "weight");
    const ebb_shape shape = ebb_shape_of(weight);
    ebb_block_type type;
    if (shape.rank == 3 && ebb_block_type_of_weight(&shape, &type))
        return ebb_quantized_embedding(numbers, ebb_flatten(weight, 1, 2), type, EBB_FLOAT32);
    return ebb_cast(ebb_embedding(numbers, weight), EBB_FLOAT32);
}

ebb_tensor ebbm_reordered_rows(const ebb_lm *lm, bool from_interleaved, int64_t first,
                               int64_t count)
{
    const int64_t width = lm->config.head_width, half = width / 2;
    struct buffer numbers = {lm->context};
    for (int64_t row = first; row < first + count; row++) {
        const int64_t at = row % width;
        push_id(&numbers,
                row - at + (from_interleaved ? at % 2 * half + at / 2 : at % half * 2 + at / half));
    }
    ebb_tensor result = ebbm_tensor_of_ids(&numbers);
    free(numbers.data);
    return result;
}
