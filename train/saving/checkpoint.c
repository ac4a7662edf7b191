/* Training checkpoints of the library's own modules, optimizers and batches. */
#include "train/data/batches.h"
#include "train/nn/module.h"
#include "train/optim/optimizer.h"
#include "train/saving/saving.h"

static void check_contexts(ebb_context *context, const char *op, ebb_training training)
{
    if ((training.model && training.model->context != context) ||
        (training.optimizer && training.optimizer->context != context) ||
        (training.batches && training.batches->context != context))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "training", "a part of it is of another context");
}

ebb_status ebb_save_checkpoint(ebb_context *context, const char *path, ebb_training training)
{
    check_contexts(context, "save_checkpoint", training);
    ebb_saving *saving = ebb_saving_create(context);
    if (!saving)
        return ebb_check(context);
    ebb_dict *tensors = ebb_state_dict(training.model);
    ebb_dict *paths = training.optimizer ? ebbi_parameter_paths(training.model) : NULL;
    ebb_saving_add(saving, EBB_SECTION_MODEL, tensors);
    if (training.optimizer)
        ebbi_add_optimizer(saving, training.optimizer, paths);
    if (training.batches)
        ebbi_add_position(saving, training.batches);
    ebb_saving_add(saving, EBB_SECTION_EXTRA, training.extra);
    ebb_saving_write(saving, path);
    ebb_dict_free(paths);
    ebb_dict_free(tensors);
    ebb_saving_free(saving);
    return ebb_check(context);
}

ebb_status ebb_load_checkpoint(ebb_context *context, const char *path, ebb_training training)
{
    check_contexts(context, "load_checkpoint", training);
    ebb_loading *loading = ebb_loading_create(context, path, true);
    if (!loading)
        return ebb_check(context);
    ebb_dict *tensors = ebb_state_dict(training.model);
    ebb_dict *paths = training.optimizer ? ebbi_parameter_paths(training.model) : NULL;
    if (training.model)
        ebb_loading_plan_model(loading, (ebb_model_state){tensors}, (ebb_weights_options){0}, NULL);
    ebb_optimizer *optimizer =
        training.optimizer ? ebbi_plan_optimizer(loading, training.optimizer, paths) : NULL;
    struct position position =
        training.batches ? ebbi_plan_position(loading, training.batches) : (struct position){0};
    ebb_dict *extra = training.extra ? ebb_loading_read_section(loading, EBB_SECTION_EXTRA) : NULL;

    /* Nothing has changed before the commit, and nothing can fail after it. */
    if (ebb_loading_commit(loading) == EBB_OK) {
        if (optimizer)
            ebbi_adopt_optimizer(training.optimizer, optimizer);
        if (training.batches)
            ebbi_adopt_position(training.batches, &position);
        ebb_dict_swap(training.extra, extra);
    }
    ebb_dict_free(extra);
    ebb_free(position.order);
    ebb_optimizer_free(optimizer);
    ebb_dict_free(paths);
    ebb_dict_free(tensors);
    ebb_loading_free(loading);
    return ebb_check(context);
}
