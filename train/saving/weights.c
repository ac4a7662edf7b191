#include <stdarg.h>
#include <string.h>

#include "train/errors.h"
#include "train/nn/module.h"
#include "train/saving/saving.h"

/* Makes a pending error name the function that the user called. */
static ebb_status blame(ebb_context *context, const char *op)
{
    if (!ebb_check(context))
        return EBB_OK;
    ebb_error error = *ebb_get_error(context);
    ebb_clear_error(context);
    return ebb_fail(context, error.code, op, error.argument, "%s", cause_of(&error));
}

void ebbi_save_as(const char *op, ebb_context *context, const ebb_dict *dict, const char *path)
{
    if (!ebb_check(context) && ebb_save_safetensors(dict, path) != EBB_OK)
        blame(context, op);
}

bool ebbi_loading_begin(struct loading *loading)
{
    if (ebb_check(loading->context))
        return false;
    loading->file = ebb_tensor_file_open(loading->context, loading->path);
    loading->targets = ebb_dict_create(loading->context);
    const char *version =
        ebb_dict_get_metadata(ebb_tensor_file_metadata(loading->file), EBB_CHECKPOINT_KEY);
    loading->is_checkpoint = version != NULL;
    if (version && strcmp(version, CHECKPOINT_VERSION) != 0)
        ebbi_loading_reject(loading,
                            "it is a checkpoint of version %.20s, and this ebbgrad reads "
                            "version " CHECKPOINT_VERSION,
                            version);
    if (ebb_check(loading->context))
        ebbi_loading_end(loading);
    return !ebb_check(loading->context);
}

ebb_status ebbi_loading_end(struct loading *loading)
{
    ebb_dict_free(loading->targets);
    ebb_tensor_file_close(loading->file);
    return blame(loading->context, loading->op);
}

void ebbi_loading_reject(const struct loading *loading, const char *format, ...)
{
    char cause[512];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    ebb_fail(loading->context, EBB_ERROR_FORMAT, loading->op, "path", "%.400s: %s", loading->path,
             cause);
}

/* The state dict, under a prefix. */
static ebb_dict *chosen_tensors(const ebb_module *model, const char *prefix, bool only_trainable)
{
    ebb_dict *all = ebb_dict_create(model->context);
    ebbi_add_members(all, model, prefix, PARAMETER | BUFFER, false);
    if (!only_trainable)
        return all;
    ebb_dict *chosen = ebb_dict_create(model->context), *buffers = ebb_dict_create(model->context);
    ebbi_add_members(buffers, model, prefix, BUFFER, false);
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(all, index)); index++)
        if (ebb_dict_has(buffers, name) || ebb_requires_grad(ebb_dict_get(all, name)))
            ebb_dict_set(chosen, name, ebb_dict_get(all, name));
    ebb_dict_free(buffers);
    ebb_dict_free(all);
    return chosen;
}

static bool is_target(const struct loading *loading, ebb_tensor x)
{
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(loading->targets, index)); index++)
        if (ebb_is_same(ebb_dict_get(loading->targets, name), x))
            return true;
    return false;
}

void ebbi_plan_weights(struct loading *loading, const ebb_module *model, const char *prefix,
                       ebb_weights_options options)
{
    ebb_dict *own = chosen_tensors(model, prefix, options.only_trainable);
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(own, index)); index++)
        if (ebb_tensor_file_has(loading->file, name))
            ebb_dict_set(loading->targets, name, ebb_dict_get(own, name));
    for (int index = 0; !options.allow_missing && (name = ebb_dict_name(own, index)); index++)
        if (!ebb_tensor_file_has(loading->file, name) &&
            !is_target(loading, ebb_dict_get(own, name)))
            ebbi_loading_reject(loading, "it has no tensor \"%.200s\"", name);
    for (int index = 0;
         !options.allow_unexpected && (name = ebb_tensor_file_name(loading->file, index)); index++)
        if (strncmp(name, prefix, strlen(prefix)) == 0 && !ebb_dict_has(own, name))
            ebbi_loading_reject(loading, "it has a tensor \"%.200s\", which the model lacks", name);
    ebb_dict_free(own);
}

ebb_status ebb_load_weights(ebb_module *model, const char *path, ebb_weights_options options)
{
    if (!model)
        return EBB_ERROR_ARGUMENT;
    struct loading loading = {model->context, "load_weights", path};
    if (!ebbi_loading_begin(&loading))
        return ebb_check(model->context);
    ebbi_plan_weights(&loading, model, loading.is_checkpoint ? MODEL_PREFIX : "", options);
    ebb_tensor_file_fill(loading.file, loading.targets);
    return ebbi_loading_end(&loading);
}

static bool has_trainable(const ebb_module *model)
{
    ebb_tensors parameters = ebb_parameters(model);
    for (int index = 0; index < parameters.count; index++)
        if (ebb_requires_grad(parameters.items[index]))
            return true;
    return false;
}

ebb_status ebb_save_weights(const ebb_module *model, const char *path, ebb_weights_options options)
{
    if (!model)
        return EBB_ERROR_ARGUMENT;
    if (options.only_trainable && !has_trainable(model))
        return ebb_fail(model->context, EBB_ERROR_ARGUMENT, "save_weights", "only_trainable",
                        "the model has no trainable parameter to save");
    ebb_dict *dict = chosen_tensors(model, "", options.only_trainable);
    ebb_dict_set_metadata(dict, "format", "pt"); /* the layouts are PyTorch's */
    ebbi_save_as("save_weights", model->context, dict, path);
    ebb_dict_free(dict);
    return ebb_check(model->context);
}
