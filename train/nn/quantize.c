/* Post-training quantization of a model's linear and embedding layers, all or none. */
#include <stdlib.h>
#include <string.h>

#include "train/blame.h"
#include "train/nn/module.h"

struct candidate {
    uintptr_t identity; /* of its weight */
    ebb_module *layer;
    bool has_type;
    ebb_block_type type;
    ebb_tensor blocks; /* kept */
};

struct plan {
    ebb_context *context;
    ebb_tensor_file *file; /* that gives the types, or NULL */
    ebb_block_type type;
    struct candidate *candidates;
    int count;
    bool has_match; /* some weight is in the file */
};

static struct member *own_weight(const ebb_module *layer)
{
    for (int index = 0; index < layer->member_count; index++)
        if (layer->members[index].kind == PARAMETER &&
            strcmp(layer->members[index].name, "weight") == 0)
            return &layer->members[index];
    return NULL;
}

static int count_modules(const ebb_module *module)
{
    int count = 1;
    for (int index = 0; index < module->child_count; index++)
        count += count_modules(module->members[module->children[index]].child);
    return count;
}

/* `prefix` is the module's path and a dot. */
static void find_candidates(struct plan *plan, ebb_module *module, const char *prefix)
{
    const struct member *weight =
        ebbi_is_linear(module) || ebbi_is_embedding(module) ? own_weight(module) : NULL;
    for (int index = 0; index < module->member_count && !ebb_check(plan->context); index++) {
        const struct member *member = &module->members[index];
        bool is_adapter = ebbi_is_lora(module) && strcmp(member->name, "base_layer") != 0;
        char *path = NULL;
        if (asprintf(&path, "%s%s%s", prefix, member->name, member->child ? "." : "") < 0) {
            ebb_fail(plan->context, EBB_ERROR_MEMORY, "quantize_model", NULL, "out of memory");
            return;
        }
        if (member->child && !is_adapter)
            find_candidates(plan, member->child, path);
        if (member == weight && ebb_rank(weight->tensor) == 2) {
            struct candidate *found = &plan->candidates[plan->count++];
            *found =
                (struct candidate){ebb_identity_of(weight->tensor), module, .type = plan->type};
            plan->has_match |= ebb_tensor_file_has(plan->file, path);
            found->has_type =
                !plan->file || ebb_tensor_file_block_type(plan->file, path, &found->type);
        }
        free(path);
    }
}

/* Tied weights come together, and first the one that has a type. */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->identity != b->identity ? (a->identity > b->identity) - (a->identity < b->identity)
                                      : b->has_type - a->has_type;
}

/* EBB_NONE for a weight that stays as it is. */
static ebb_tensor make_blocks(const struct plan *plan, const struct candidate *candidate)
{
    ebb_tensor weight = ebb_member(candidate->layer, "weight");
    const ebb_block_traits *traits = ebb_block_traits_of(candidate->type);
    if (!candidate->has_type || ebb_size(weight, 1) % traits->values != 0)
        return EBB_NONE;
    ebb_shape shape =
        EBB_SHAPE(ebb_size(weight, 0), ebb_size(weight, 1) / traits->values, traits->bytes);
    if (ebb_device_of(weight) == EBB_DEVICE_CPU && plan->file)
        ebb_fail(plan->context, EBB_ERROR_ARGUMENT, "quantize_model_like", "model",
                 "it has weights, which this would discard: build it on the meta device");
    if (ebb_device_of(weight) == EBB_DEVICE_CPU)
        return ebb_keep(ebb_reshape(ebb_quantize(weight, candidate->type), shape));
    ebb_device device = ebb_set_default_device(plan->context, EBB_DEVICE_META);
    ebb_tensor blocks = ebb_empty(plan->context, shape, EBB_UINT8);
    ebb_set_default_device(plan->context, device);
    return ebb_keep(blocks);
}

static int quantize(struct plan *plan, ebb_module *model, const char *op)
{
    ebb_context *context = plan->context = model->context;
    if (ebb_check(context))
        return 0;
    if (!ebb_block_traits_of(plan->type))
        return !ebb_fail(context, EBB_ERROR_ARGUMENT, op, "type", "it is no block type");
    if (!(plan->candidates = calloc((size_t)count_modules(model), sizeof *plan->candidates)))
        return !ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    find_candidates(plan, model, "");
    struct candidate *first = plan->candidates, *end = first + plan->count;
    qsort(first, (size_t)plan->count, sizeof *first, compare_candidates);
    for (struct candidate *next = first; next < end && !ebb_check(context); next++) {
        bool is_tied = next > first && next[-1].identity == next->identity;
        if (!is_tied)
            next->blocks = make_blocks(plan, next);
        else if (!ebb_is_none(next[-1].blocks))
            next->blocks = ebb_keep(ebb_borrow(next[-1].blocks));
    }
    int count = 0;
    for (struct candidate *next = first; next < end; next++) {
        /* A layer that is shared was listed more than once, and has no such parameter any more. */
        struct member *weight =
            ebb_check(context) || ebb_is_none(next->blocks) ? NULL : own_weight(next->layer);
        ebb_free(weight ? weight->tensor : next->blocks);
        if (weight)
            *weight = (struct member){weight->name, BUFFER, next->blocks};
        count += weight != NULL;
    }
    free(first);
    if (plan->file && !plan->has_match)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "file", "no layer's weight has its name there");
    if (!count && !plan->file)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "model",
                 "it has no plain linear or embedding layer whose rows are a multiple of %d long",
                 ebb_block_traits_of(plan->type)->values);
    return blame(context, op) ? 0 : count;
}

int ebb_quantize_model(ebb_module *model, ebb_block_type type)
{
    return model ? quantize(&(struct plan){.type = type}, model, "quantize_model") : 0;
}

int ebb_quantize_model_like(ebb_module *model, ebb_tensor_file *file)
{
    if (model && !file)
        ebb_fail(model->context, EBB_ERROR_ARGUMENT, "quantize_model_like", "file", "it is NULL");
    return model ? quantize(&(struct plan){.file = file}, model, "quantize_model_like") : 0;
}
