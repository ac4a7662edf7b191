/* Fusing the optimizer step into backward: an accumulation hook updates each parameter as soon as
 * its gradient is whole, and backward then releases that gradient. */
#include <stdlib.h>

#include "ebbgrad/ebbgrad.h"

#define OP "step_in_backward"

struct step_hook {
    ebb_step_hooks *all;
    ebb_tensor parameter; /* kept, if there is a hook */
    ebb_hook_id id;
    bool is_done; /* backward has updated the parameter, in the step that is under way */
};

struct ebb_step_hooks {
    ebb_context *context;
    ebb_parameter_step *step;
    void *user_data;
    ebb_deleter *deleter;
    int references; /* the maker's, and one for each call of `step` in progress */
    int count;
    struct step_hook items[];
};

static void release(ebb_step_hooks *hooks)
{
    if (--hooks->references > 0)
        return;
    if (hooks->deleter)
        hooks->deleter(hooks->user_data);
    free(hooks);
}

static ebb_tensor step_one(ebb_tensor parameter, void *user_data)
{
    struct step_hook *hook = user_data;
    ebb_step_hooks *hooks = hook->all;
    ebb_context *context = hooks->context;
    if (hook->is_done)
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "gradients cannot accumulate, and this is a second backward since the last step "
                 "or zero_grad");
    else if (ebb_is_grad_enabled(context))
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "it cannot serve a backward with create_graph");
    ebb_tensor gradient = ebb_grad(parameter); /* which an earlier hook may have released */
    ebb_free(gradient);
    if (ebb_check(context) || ebb_is_none(gradient))
        return EBB_NONE;
    hooks->references++;
    hooks->step(parameter, (int)(hook - hooks->items), hooks->user_data);
    hook->is_done = !ebb_check(context);
    release(hooks);
    return EBB_NONE;
}

static void add_hook(ebb_step_hooks *hooks, int index, ebb_tensor parameter)
{
    ebb_tensor gradient = ebb_grad(parameter);
    if (!ebb_is_none(gradient) || ebb_has_transient_grad(parameter))
        ebb_fail(hooks->context, EBB_ERROR_GRADIENT, OP, NULL,
                 "parameter %d has a gradient, which cannot accumulate, or another optimizer that "
                 "steps in backward",
                 index);
    ebb_free(gradient);
    struct step_hook *hook = &hooks->items[index];
    *hook =
        (struct step_hook){hooks, .id = ebb_add_accumulation_hook(parameter, step_one, hook, NULL)};
    if (!hook->id)
        return;
    hook->parameter = ebb_keep(ebb_borrow(parameter));
    if (!ebb_check(hooks->context))
        ebb_set_transient_grad(parameter, true);
}

ebb_step_hooks *ebb_step_hooks_create(ebb_context *context, ebb_tensors parameters,
                                      ebb_parameter_step *step, void *user_data,
                                      ebb_deleter *deleter)
{
    int count = parameters.items && parameters.count > 0 ? parameters.count : 0;
    ebb_step_hooks *hooks = calloc(1, sizeof *hooks + (size_t)count * sizeof *hooks->items);
    if (!hooks) {
        ebb_fail(context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
        if (deleter)
            deleter(user_data);
        return NULL;
    }
    *hooks = (ebb_step_hooks){context, step, user_data, deleter, 1, count};
    if (!step)
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "step", "it is NULL");
    for (int index = 0; index < count && !ebb_check(context); index++) {
        ebb_tensor parameter = parameters.items[index];
        if (!ebb_is_valid(parameter) || ebb_context_of(parameter) != context)
            ebb_fail(context, EBB_ERROR_HANDLE, OP, "parameters",
                     "parameter %d is not a valid handle of this context", index);
        else if (ebb_requires_grad(parameter))
            add_hook(hooks, index, parameter);
    }
    if (!ebb_check(context))
        return hooks;
    ebb_step_hooks_free(hooks);
    return NULL;
}

void ebb_step_hooks_reset(ebb_step_hooks *hooks)
{
    for (int index = 0; hooks && index < hooks->count; index++)
        hooks->items[index].is_done = false;
}

void ebb_step_hooks_free(ebb_step_hooks *hooks)
{
    if (!hooks)
        return;
    for (int index = hooks->count; index-- > 0;) {
        const struct step_hook *hook = &hooks->items[index];
        if (!hook->id)
            continue;
        ebb_remove_hook(hooks->context, hook->id);
        if (ebb_is_valid(hook->parameter) && ebb_has_transient_grad(hook->parameter))
            ebb_set_transient_grad(hook->parameter, false);
        ebb_free(hook->parameter);
    }
    release(hooks);
}
