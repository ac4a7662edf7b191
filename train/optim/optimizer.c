/* The one optimizer: parameter groups, per-parameter state and the step. Its arithmetic is an
 * update op, whose descriptor names the settings and the states. */
#include "train/optim/optimizer.h"

#include <stdlib.h>
#include <string.h>

int ebb_add_parameter_group_with(ebb_optimizer *optimizer, ebb_tensors parameters,
                                 ebb_settings settings)
{
    if (!optimizer)
        return -1;
    const char *caller = "add_parameter_group";
    const ebb_op *op = optimizer->op;
    const ebb_value *first = optimizer->groups[0].attributes;
    struct group group = {0};
    if (ebb_resolve_settings(optimizer->context, caller, op, first, settings, group.attributes))
        return -1;
    int kind = ebbi_find_role(op, EBB_SETTING_KIND);
    if (kind >= 0 && group.attributes[kind].flag != first[kind].flag)
        ebb_fail(optimizer->context, EBB_ERROR_ARGUMENT, caller, op->attributes[kind].name,
                 "it would make the group another kind of optimizer");
    for (int index = 0; settings.items && index < settings.count; index++)
        group.has_own_rate |=
            strcmp(settings.items[index].attribute, op->attributes[optimizer->rate].name) == 0;
    return ebbi_add_group(optimizer, caller, parameters, group);
}

ebb_optimizer *ebbi_optimizer_create(ebb_context *context, const char *caller, const ebb_op *op,
                                     ebb_tensors parameters, ebb_settings settings)
{
    struct group group = {0};
    if (ebb_resolve_settings(context, caller, op, NULL, settings, group.attributes))
        return NULL;
    ebb_optimizer *optimizer = malloc(sizeof *optimizer);
    if (!optimizer) {
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
        return NULL;
    }
    int step = ebbi_find_role(op, EBB_SETTING_STEP);
    *optimizer =
        (ebb_optimizer){context, op, .rate = ebbi_find_role(op, EBB_SETTING_RATE),
                        .step = step >= 0 ? step : ebbi_find_role(op, EBB_SETTING_FIRST_STEP)};
    while (optimizer->input_count < EBB_MAX_SLOTS && op->inputs[optimizer->input_count].name)
        optimizer->input_count++;
    if (ebbi_add_group(optimizer, caller, parameters, group) == 0)
        return optimizer;
    ebb_optimizer_free(optimizer);
    return NULL;
}

ebb_optimizer *ebb_optimizer_create(ebb_context *context, const ebb_op *update,
                                    ebb_tensors parameters, ebb_settings settings)
{
    return ebbi_optimizer_create(context, "optimizer_create", update, parameters, settings);
}

const ebb_op *ebb_optimizer_op(const ebb_optimizer *optimizer)
{
    return optimizer ? optimizer->op : NULL;
}

ebb_tensors ebbi_list_parameters(const ebb_optimizer *optimizer, const char *caller)
{
    ebb_tensor *items = calloc((size_t)optimizer->entry_count, sizeof *items);
    if (!items)
        ebb_fail(optimizer->context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
    for (int index = 0; items && index < optimizer->entry_count; index++)
        items[index] = ebb_borrow(optimizer->entries[index].parameter);
    return (ebb_tensors){items, items ? optimizer->entry_count : 0};
}

void ebb_zero_grad(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return;
    for (int index = 0; index < optimizer->entry_count; index++)
        ebb_set_grad(optimizer->entries[index].parameter, EBB_NONE);
    ebb_step_hooks_reset(optimizer->hooks);
}

/* What the arguments of one parameter's update point to. */
struct update {
    struct parameter_entry *entry;
    ebb_tensor inputs[EBB_MAX_SLOTS];
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
};

/* Also makes the state that the parameter lacks. `factor` is the schedule's. */
static ebb_arguments plan_update(const ebb_optimizer *optimizer, struct parameter_entry *entry,
                                 ebb_tensor gradient, double factor, struct update *update)
{
    update->entry = entry;
    memcpy(update->attributes, optimizer->groups[entry->group].attributes,
           sizeof update->attributes);
    update->inputs[EBB_UPDATE_PARAMETER] = entry->parameter;
    update->inputs[EBB_UPDATE_GRADIENT] = gradient;
    for (int input = EBB_UPDATE_FIRST_STATE; input < optimizer->input_count; input++) {
        bool is_needed =
            ebbi_parameter_has_state(optimizer->op, update->attributes, input, entry->parameter);
        if (is_needed && !ebb_is_valid(entry->states[input]))
            entry->states[input] =
                ebb_keep(ebbi_initial_state(optimizer->op, input, entry->parameter));
        update->inputs[input] = is_needed ? entry->states[input] : EBB_NONE;
    }
    update->attributes[optimizer->rate].real *= factor;
    if (optimizer->step >= 0)
        update->attributes[optimizer->step].integer = entry->steps + 1;
    return (ebb_arguments){
        {update->inputs, optimizer->input_count}, update->attributes, entry->steps > 0};
}

static bool has_schedule(const ebb_optimizer *optimizer)
{
    const ebb_schedule *schedule = &optimizer->schedule;
    return schedule->warmup_steps || schedule->cosine_steps || schedule->step_size;
}

/* Updates those of the entries that have gradients: all, or none. The two arrays have room for as
 * many as there are entries. */
static void step_entries(ebb_optimizer *optimizer, struct parameter_entry *entries, int entry_count,
                         struct update *updates, ebb_arguments *calls)
{
    ebb_context *context = optimizer->context;
    ebb_scope scope = ebb_scope_begin(context);
    double factor = ebb_schedule_factor(optimizer->schedule, optimizer->steps);
    if (ebb_is_capturing(context) && has_schedule(optimizer))
        ebb_fail(context, EBB_ERROR_CAPTURE, "step", NULL,
                 "the optimizer has a schedule, and the program would keep the example's rate: "
                 "return the gradients, and step outside");
    if (ebb_is_capturing(context) && !ebb_is_valid(optimizer->witness))
        optimizer->witness = ebb_keep(ebb_empty(context, EBB_SCALAR_SHAPE, EBB_BOOL));
    if (ebb_is_capturing(context))
        ebb_guard_program(optimizer->witness, "its optimizer's settings or state have changed");
    int count = 0;
    for (int index = 0; index < entry_count && !ebb_check(context); index++) {
        ebb_tensor gradient = ebb_grad(entries[index].parameter);
        if (ebb_is_none(gradient))
            continue;
        calls[count] = plan_update(optimizer, &entries[index], gradient, factor, &updates[count]);
        count++;
    }
    if (ebb_apply_together(context, optimizer->op, calls, count) == EBB_OK)
        for (int index = 0; index < count; index++)
            updates[index].entry->steps++;
    ebb_scope_end(scope);
}

ebb_status ebb_step(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = optimizer->context;
    size_t count = (size_t)optimizer->entry_count;
    struct update *updates = malloc(count * (sizeof *updates + sizeof(ebb_arguments)));
    if (updates)
        step_entries(optimizer, optimizer->entries, optimizer->entry_count, updates,
                     (ebb_arguments *)(updates + count));
    else
        ebb_fail(context, EBB_ERROR_MEMORY, "step", NULL, "out of memory");
    free(updates);
    ebb_step_hooks_reset(optimizer->hooks);
    optimizer->steps += !ebb_check(context);
    return ebb_check(context);
}

static struct parameter_entry *find_entry(const ebb_optimizer *optimizer, ebb_tensor parameter)
{
    struct parameter_entry *entry = optimizer->entries;
    while (!ebb_is_same(entry->parameter, parameter))
        entry++;
    return entry;
}

/* A group that was added since the hooks were may have moved the parameter's entry. */
static void step_one(ebb_tensor parameter, int index, void *user_data)
{
    ebb_optimizer *optimizer = user_data;
    struct parameter_entry *entry = &optimizer->entries[index];
    struct update update;
    ebb_arguments call;
    step_entries(optimizer,
                 ebb_is_same(entry->parameter, parameter) ? entry
                                                          : find_entry(optimizer, parameter),
                 1, &update, &call);
}

ebb_status ebb_set_step_in_backward(ebb_optimizer *optimizer, bool enabled)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    ebb_step_hooks_free(optimizer->hooks);
    optimizer->hooks = NULL;
    if (!enabled)
        return EBB_OK;
    ebb_tensors parameters = ebbi_list_parameters(optimizer, "step_in_backward");
    optimizer->hooks =
        ebb_step_hooks_create(optimizer->context, parameters, step_one, optimizer, NULL);
    free((void *)parameters.items);
    return ebb_check(optimizer->context);
}

int64_t ebb_step_count(const ebb_optimizer *optimizer)
{
    return optimizer ? optimizer->steps : 0;
}

static struct group *group_at(const ebb_optimizer *optimizer, const char *caller, int group)
{
    if (optimizer && group >= 0 && group < optimizer->group_count)
        return &optimizer->groups[group];
    if (optimizer)
        ebb_fail(optimizer->context, EBB_ERROR_INDEX, caller, "group", "%d is outside 0 to %d",
                 group, optimizer->group_count - 1);
    return NULL;
}

ebb_status ebb_set_group_learning_rate(ebb_optimizer *optimizer, int group, double learning_rate)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    struct group *chosen = group_at(optimizer, "set_learning_rate", group);
    ebbi_check_range(optimizer->context, "set_learning_rate", optimizer->op, optimizer->rate,
                     learning_rate);
    if (!chosen || ebb_check(optimizer->context))
        return ebb_check(optimizer->context);
    if (chosen->attributes[optimizer->rate].real != learning_rate)
        ebbi_settings_changed(optimizer);
    if (ebb_check(optimizer->context))
        return ebb_check(optimizer->context);
    chosen->has_own_rate = true;
    for (int index = 0; index < optimizer->group_count; index++)
        if (index == group || (group == 0 && !optimizer->groups[index].has_own_rate))
            optimizer->groups[index].attributes[optimizer->rate].real = learning_rate;
    return EBB_OK;
}

ebb_status ebb_set_learning_rate(ebb_optimizer *optimizer, double learning_rate)
{
    return ebb_set_group_learning_rate(optimizer, 0, learning_rate);
}

double ebb_get_group_learning_rate(const ebb_optimizer *optimizer, int group)
{
    const struct group *chosen = group_at(optimizer, "get_learning_rate", group);
    return chosen ? chosen->attributes[optimizer->rate].real : 0;
}

double ebb_get_learning_rate(const ebb_optimizer *optimizer)
{
    return ebb_get_group_learning_rate(optimizer, 0);
}

void ebb_optimizer_free(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return;
    ebb_step_hooks_free(optimizer->hooks);
    for (int index = 0; index < optimizer->entry_count; index++) {
        ebb_free(optimizer->entries[index].parameter);
        for (int input = EBB_UPDATE_FIRST_STATE; input < optimizer->input_count; input++)
            ebb_free(optimizer->entries[index].states[input]);
    }
    ebb_free(optimizer->witness);
    ebbi_forget_members(optimizer);
    free(optimizer->entries);
    free(optimizer->groups);
    free(optimizer);
}
