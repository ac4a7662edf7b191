/* Updating each parameter as soon as its gradient is whole. */
#include <stdlib.h>

#include "train/optim/optimizer.h"

#define OP "step_in_backward"

struct step_hooks {
    int count;
    struct {
        ebb_hook_id id;
        ebb_tensor parameter;
    } items[];
};

static ebb_tensor step_one(ebb_tensor parameter, void *user_data)
{
    ebb_optimizer *optimizer = user_data;
    ebb_context *context = optimizer->context;
    struct entry *entry = ebbi_find_entry(optimizer, parameter);
    if (entry->is_done)
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "gradients cannot accumulate, and this is a second backward since the last step "
                 "or zero_grad");
    else if (ebb_is_grad_enabled(context))
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "it cannot serve a backward with create_graph");
    else
        ebbi_prepare_update(optimizer, entry);
    if (!ebb_check(context) && !ebb_is_none(entry->gradient)) {
        ebbi_update(optimizer, entry);
        entry->is_done = true;
    }
    return EBB_NONE;
}

static void remove_hooks(ebb_optimizer *optimizer)
{
    struct step_hooks *hooks = optimizer->hooks;
    for (int index = hooks ? hooks->count : 0; index-- > 0;) {
        ebb_remove_hook(optimizer->context, hooks->items[index].id);
        if (ebb_has_transient_grad(hooks->items[index].parameter))
            ebb_set_transient_grad(hooks->items[index].parameter, false);
        ebb_free(hooks->items[index].parameter);
    }
    free(hooks);
    optimizer->hooks = NULL;
}

static void add_hook(ebb_optimizer *optimizer, int index)
{
    ebb_tensor parameter = optimizer->entries[index].parameter, gradient = ebb_grad(parameter);
    if (!ebb_is_none(gradient) || ebb_has_transient_grad(parameter))
        ebb_fail(optimizer->context, EBB_ERROR_GRADIENT, OP, NULL,
                 "parameter %d has a gradient, which cannot accumulate, or another optimizer that "
                 "steps in backward",
                 index);
    ebb_free(gradient);
    ebb_hook_id id = ebb_add_accumulation_hook(parameter, step_one, optimizer, NULL);
    if (!id)
        return;
    struct step_hooks *hooks = optimizer->hooks;
    hooks->items[hooks->count].id = id;
    hooks->items[hooks->count++].parameter = ebb_keep(ebb_borrow(parameter));
    if (!ebb_check(optimizer->context))
        ebb_set_transient_grad(parameter, true);
}

ebb_status ebb_set_step_in_backward(ebb_optimizer *optimizer, bool enabled)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = optimizer->context;
    remove_hooks(optimizer);
    if (!enabled)
        return EBB_OK;
    optimizer->hooks = calloc(1, sizeof *optimizer->hooks + (size_t)optimizer->entry_count *
                                                                sizeof *optimizer->hooks->items);
    if (!optimizer->hooks)
        return ebb_fail(context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
    for (int index = 0; index < optimizer->entry_count && !ebb_check(context); index++)
        if (ebb_requires_grad(optimizer->entries[index].parameter))
            add_hook(optimizer, index);
    if (ebb_check(context))
        remove_hooks(optimizer);
    return ebb_check(context);
}
