/* A model's state dict in a weight file or training checkpoint: adapters, tied weights, and the
 * strict check for missing and unexpected keys. */
#include <stdlib.h>
#include <string.h>

#include "train/nn/module.h"
#include "train/saving/saving.h"

/* A quantized layer's weight is a buffer, and as frozen as a parameter can be. */
static bool is_frozen(ebb_model_state model, const char *path)
{
    if (ebb_dict_has(model.parameters, path))
        return !ebb_requires_grad(ebb_dict_get(model.parameters, path));
    const char *dot = strrchr(path, '.');
    ebb_block_type type;
    return strcmp(dot ? dot + 1 : path, "weight") == 0 &&
           ebbi_is_quantized(ebb_dict_get(model.tensors, path), &type);
}

/* The tensors to save or load, under the names that they have in the file. */
static ebb_dict *choose_tensors(ebb_context *context, ebb_model_state model, const char *section,
                                bool only_trainable)
{
    ebb_dict *chosen = ebb_dict_create(context);
    const char *path = NULL;
    for (int index = 0; (path = ebb_dict_name(model.tensors, index)); index++)
        if (!only_trainable || !is_frozen(model, path))
            ebbi_put(context, chosen, ebb_dict_get(model.tensors, path), "%s%s", section, path);
    return chosen;
}

static bool has_trainable(const ebb_dict *parameters)
{
    const char *path = NULL;
    for (int index = 0; (path = ebb_dict_name(parameters, index)); index++)
        if (ebb_requires_grad(ebb_dict_get(parameters, path)))
            return true;
    return false;
}

/* A tied tensor goes under its first name alone, and the metadata maps each other name to that. The
 * reference library's load_model wants it so. */
static ebb_dict *without_repeats(ebb_context *context, ebb_dict *all)
{
    struct aliases aliases = ebbi_index_aliases(context, all);
    ebb_dict *dict = ebb_dict_create(context);
    const char *name = NULL;
    for (int index = 0; !ebb_check(context) && (name = ebb_dict_name(all, index)); index++) {
        const char *first = ebbi_first_alias(aliases, ebb_dict_get(all, name));
        if (strcmp(first, name) == 0)
            ebb_dict_set(dict, name, ebb_dict_get(all, name));
        else
            ebb_dict_set_metadata(dict, name, first);
    }
    free(aliases.items);
    ebb_dict_free(all);
    return dict;
}

ebb_status ebb_save_model_state(ebb_context *context, ebb_model_state model, const char *path,
                                ebb_weights_options options)
{
    const char *op = "save_weights";
    if (!model.tensors)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "model", "it has no state dict");
    if (options.only_trainable && !has_trainable(model.parameters))
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "only_trainable",
                        "the model has no trainable parameter to save");
    ebb_dict *dict =
        without_repeats(context, choose_tensors(context, model, "", options.only_trainable));
    if (path && strlen(path) > 5 && strcmp(path + strlen(path) - 5, ".gguf") == 0)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "path", "it writes safetensors: use save_gguf");
    ebb_dict_set_metadata(dict, "format", "pt"); /* the layouts are PyTorch's */
    ebbi_save_as(context, op, dict, path);
    ebb_dict_free(dict);
    return ebb_check(context);
}

/* The keys of one kind that do not match. `names` lists as many as a message has room for. */
struct mismatch {
    const char *kind;
    int count, listed;
    char names[240];
};

enum { LONGEST_LIST = 200 };

static void note_mismatch(struct mismatch *mismatch, const char *path, ebb_dict *report)
{
    if (report)
        ebb_dict_set_metadata(report, path, mismatch->kind);
    size_t used = strlen(mismatch->names);
    mismatch->count++;
    if (used && used + strlen(path) > LONGEST_LIST)
        return;
    snprintf(mismatch->names + used, sizeof mismatch->names - used, "%s\"%.*s\"", used ? ", " : "",
             LONGEST_LIST, path);
    mismatch->listed++;
}

static const char *rest_of(const struct mismatch *mismatch)
{
    return mismatch->listed < mismatch->count ? " and more" : "";
}

static void reject_mismatches(ebb_loading *loading, const struct mismatch *missing,
                              const struct mismatch *unexpected)
{
    char lacks[320] = "", has[320] = "";
    if (missing)
        snprintf(lacks, sizeof lacks, "%d missing: it has no tensor %s%s", missing->count,
                 missing->names, rest_of(missing));
    if (unexpected)
        snprintf(has, sizeof has, "%d unexpected: it has %s%s, which the model lacks",
                 unexpected->count, unexpected->names, rest_of(unexpected));
    if (missing || unexpected)
        ebb_loading_reject(loading, "%s%s%s", lacks, missing && unexpected ? "; " : "", has);
}

/* Else one copy would overwrite the other, and an embedding would silently become the head. */
static void check_tied_copies(ebb_loading *loading, struct aliases filled)
{
    const char *name = NULL;
    for (int index = 0;
         !ebb_check(loading->context) && (name = ebb_dict_name(loading->targets, index)); index++) {
        const char *first = ebbi_first_alias(filled, ebb_dict_get(loading->targets, name));
        if (strcmp(first, name) != 0 && !ebb_tensor_file_same(loading->file, first, name))
            ebb_loading_reject(loading,
                               "\"%.200s\" and \"%.200s\" differ there, and are one tied tensor in "
                               "the model: untie them",
                               first, name);
    }
}

/* Older versions of PyTorch's batch norm had no count, and many published weights still lack it. */
static bool is_optional(const char *key)
{
    const char *dot = strrchr(key, '.');
    return strcmp(dot ? dot + 1 : key, "num_batches_tracked") == 0;
}

ebb_status ebb_loading_plan_model(ebb_loading *loading, ebb_model_state model,
                                  ebb_weights_options options, ebb_dict *mismatches)
{
    if (!loading)
        return EBB_ERROR_ARGUMENT;
    if (!model.tensors)
        ebb_fail(loading->context, EBB_ERROR_ARGUMENT, loading->op, "model",
                 "it has no state dict");
    if (options.lazy)
        ebb_loading_set_lazy(loading);
    const char *section = loading->is_checkpoint ? EBB_SECTION_MODEL : "", *name = NULL;
    ebb_dict *own = choose_tensors(loading->context, model, section, options.only_trainable);
    for (int index = 0; (name = ebb_dict_name(own, index)); index++)
        if (ebb_tensor_file_has(loading->file, name))
            ebb_dict_set(loading->targets, name, ebb_dict_get(own, name));

    struct mismatch missing = {"missing"}, unexpected = {"unexpected"};
    struct aliases filled = ebbi_index_aliases(loading->context, loading->targets);
    for (int index = 0; (name = ebb_dict_name(own, index)); index++)
        if (!ebbi_first_alias(filled, ebb_dict_get(own, name)) && !is_optional(name))
            note_mismatch(&missing, ebbi_key_in(section, name), mismatches);
    for (int index = 0; (name = ebb_tensor_file_name(loading->file, index)); index++)
        if (ebbi_key_in(section, name) && !ebb_dict_has(own, name))
            note_mismatch(&unexpected, ebbi_key_in(section, name), mismatches);
    for (int index = 0; (name = ebb_dict_name(own, index)); index++)
        if (is_optional(name) && !ebb_tensor_file_has(loading->file, name) &&
            ebb_device_of(ebb_dict_get(own, name)) == EBB_DEVICE_META)
            ebb_dict_set(loading->zeroed, name, ebb_dict_get(own, name));
    reject_mismatches(loading, missing.count && !options.allow_missing ? &missing : NULL,
                      unexpected.count && !options.allow_unexpected ? &unexpected : NULL);
    if (!options.allow_unexpected)
        check_tied_copies(loading, filled);
    free(filled.items);
    ebb_dict_free(own);
    return ebbi_loading_status(loading);
}

ebb_status ebb_save_weights(const ebb_module *model, const char *path, ebb_weights_options options)
{
    if (!model)
        return EBB_ERROR_ARGUMENT;
    ebb_dict *tensors = ebb_state_dict(model);
    ebb_dict *parameters = options.only_trainable ? ebbi_parameter_paths(model) : NULL;
    ebb_save_model_state(model->context, (ebb_model_state){tensors, parameters}, path, options);
    ebb_dict_free(parameters);
    ebb_dict_free(tensors);
    return ebb_check(model->context);
}

ebb_status ebb_load_weights(ebb_module *model, const char *path, ebb_weights_options options)
{
    if (!model)
        return EBB_ERROR_ARGUMENT;
    ebb_loading *loading = ebb_loading_create(model->context, path, false);
    ebb_dict *tensors = ebb_state_dict(model);
    ebb_dict *parameters = options.only_trainable ? ebbi_parameter_paths(model) : NULL;
    ebb_loading_plan_model(loading, (ebb_model_state){tensors, parameters}, options, NULL);
    ebb_loading_commit(loading);
    ebb_dict_free(parameters);
    ebb_dict_free(tensors);
    ebb_loading_free(loading);
    return ebb_check(model->context);
}
