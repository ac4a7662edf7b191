/* The bookkeeping of optimizers. Their arithmetic is in the ops sgd_update and adam_update. */
#include "train/optim/optimizer.h"

#include <math.h>
#include <stdlib.h>

static void check_setting(ebb_context *context, const char *op, const char *name, double value,
                          double limit)
{
    if (!(value >= 0 && value < limit))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, name, "%g must be at least 0 and below %g", value,
                 limit);
}

static void check_parameter(ebb_context *context, const char *op, ebb_tensors parameters, int index)
{
    ebb_tensor parameter = parameters.items[index];
    const char *fault = NULL;
    if (!ebb_is_valid(parameter) || ebb_context_of(parameter) != context)
        fault = "is not a valid handle of this context";
    else if (!ebb_dtype_is_floating(ebb_dtype_of(parameter)) || !ebb_is_leaf(parameter))
        fault = "is not a floating leaf";
    else if (!ebb_is_writable(parameter))
        fault = "is read-only, or has elements that share memory";
    for (int earlier = 0; !fault && earlier < index; earlier++)
        if (ebb_is_same(parameters.items[earlier], parameter))
            fault = "is there twice";
    if (fault)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "parameters", "parameter %d %s", index, fault);
}

void ebbi_check_group(const ebb_optimizer *optimizer, const char *op, const struct group *group)
{
    ebb_context *context = optimizer->context;
    const ebb_value *values = group->attributes;
    for (int index = 0; index < ATTRIBUTE_COUNT; index++) {
        const ebb_attribute *attribute = &optimizer->update->attributes[index];
        bool is_beta = optimizer->is_adam && (index == BETA1 || index == BETA2);
        if (attribute->name && attribute->type == EBB_ATTRIBUTE_REAL)
            check_setting(context, op, attribute->name, values[index].real, is_beta ? 1 : INFINITY);
    }
    if (!optimizer->is_adam && values[NESTEROV].flag &&
        (values[MOMENTUM].real == 0 || values[DAMPENING].real != 0))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "nesterov",
                 "it needs a momentum and no dampening, and they are %g and %g",
                 values[MOMENTUM].real, values[DAMPENING].real);
}

struct entry *ebbi_find_entry(const ebb_optimizer *optimizer, ebb_tensor parameter)
{
    for (int index = 0; index < optimizer->entry_count; index++)
        if (ebb_is_same(optimizer->entries[index].parameter, parameter))
            return &optimizer->entries[index];
    return NULL;
}

static bool make_room(ebb_optimizer *optimizer, int entry_count)
{
    struct group *groups =
        reallocarray(optimizer->groups, (size_t)optimizer->group_count + 1, sizeof *groups);
    optimizer->groups = groups ? groups : optimizer->groups;
    struct entry *entries = reallocarray(
        optimizer->entries, (size_t)optimizer->entry_count + (size_t)entry_count, sizeof *entries);
    optimizer->entries = entries ? entries : optimizer->entries;
    return groups && entries;
}

/* Adds all of it, or nothing. */
static int add_group(ebb_optimizer *optimizer, const char *op, ebb_tensors parameters,
                     struct group group)
{
    ebb_context *context = optimizer->context;
    ebbi_check_group(optimizer, op, &group);
    if (!parameters.items || parameters.count < 1) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "parameters", "the list is empty");
        return -1;
    }
    for (int index = 0; index < parameters.count; index++) {
        check_parameter(context, op, parameters, index);
        const struct entry *known = ebbi_find_entry(optimizer, parameters.items[index]);
        if (known && known->group != 0)
            ebb_fail(context, EBB_ERROR_ARGUMENT, op, "parameters",
                     "parameter %d is in group %d already", index, known->group);
    }
    if (ebb_check(context) || !make_room(optimizer, parameters.count)) {
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
        return -1;
    }
    struct entry *added = optimizer->entries + optimizer->entry_count;
    for (int index = 0; index < parameters.count; index++)
        added[index] = (struct entry){ebb_keep(ebb_borrow(parameters.items[index]))};
    if (ebb_check(context)) {
        for (int index = 0; index < parameters.count; index++)
            ebb_free(added[index].parameter);
        return -1;
    }
    for (int index = 0; index < parameters.count; index++) {
        struct entry *known = ebbi_find_entry(optimizer, added[index].parameter);
        if (known) {
            ebb_free(added[index].parameter);
            added[index] = *known;
            known->parameter = EBB_NONE;
        }
        added[index].group = optimizer->group_count;
    }
    optimizer->entry_count = 0;
    for (const struct entry *entry = optimizer->entries; entry < added + parameters.count; entry++)
        if (!ebb_is_none(entry->parameter))
            optimizer->entries[optimizer->entry_count++] = *entry;
    optimizer->groups[optimizer->group_count] = group;
    return optimizer->group_count++;
}

int ebb_add_parameter_group(ebb_optimizer *optimizer, ebb_tensors parameters,
                            ebb_group_options options)
{
    if (!optimizer)
        return -1;
    const char *op = "add_parameter_group";
    struct group group = optimizer->groups[0];
    group.has_own_rate = !isnan(ebb_real_or(options.learning_rate, NAN));
    const struct {
        const char *name;
        ebb_optional_real option;
        int attribute;
        bool applies;
    } settings[] = {
        {"learning_rate", options.learning_rate, LEARNING_RATE, true},
        {"weight_decay", options.weight_decay, WEIGHT_DECAY, true},
        {"momentum", options.momentum, MOMENTUM, !optimizer->is_adam},
        {"beta1", options.beta1, BETA1, optimizer->is_adam},
        {"beta2", options.beta2, BETA2, optimizer->is_adam},
        {"eps", options.eps, EPSILON, optimizer->is_adam},
    };
    for (size_t index = 0; index < sizeof settings / sizeof *settings; index++) {
        double *value = &group.attributes[settings[index].attribute].real;
        if (settings[index].applies)
            *value = ebb_real_or(settings[index].option, *value);
        else if (!isnan(ebb_real_or(settings[index].option, NAN)))
            ebb_fail(optimizer->context, EBB_ERROR_ARGUMENT, op, settings[index].name,
                     "this optimizer has none");
    }
    return add_group(optimizer, op, parameters, group);
}

static ebb_optimizer *create(ebb_context *context, const char *op, bool is_adam,
                             ebb_tensors parameters, struct group group)
{
    ebb_optimizer *optimizer = calloc(1, sizeof *optimizer);
    if (!optimizer) {
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
        return NULL;
    }
    *optimizer =
        (ebb_optimizer){context, ebb_find_op(is_adam ? "adam_update" : "sgd_update"), is_adam};
    if (add_group(optimizer, op, parameters, group) == 0)
        return optimizer;
    ebb_optimizer_free(optimizer);
    return NULL;
}

ebb_optimizer *ebb_sgd(ebb_context *context, ebb_tensors parameters, double learning_rate,
                       ebb_sgd_options options)
{
    const struct group group = {{
        [LEARNING_RATE] = {.real = learning_rate},
        [WEIGHT_DECAY] = {.real = options.weight_decay},
        [MOMENTUM] = {.real = options.momentum},
        [DAMPENING] = {.real = options.dampening},
        [NESTEROV] = {.flag = options.nesterov},
    }};
    return create(context, "sgd", false, parameters, group);
}

static ebb_optimizer *create_adam(ebb_context *context, ebb_tensors parameters,
                                  double learning_rate, ebb_adam_options options, bool decoupled)
{
    const struct group group = {{
        [LEARNING_RATE] = {.real = learning_rate},
        [WEIGHT_DECAY] = {.real = options.weight_decay},
        [BETA1] = {.real = ebb_real_or(options.beta1, 0.9)},
        [BETA2] = {.real = ebb_real_or(options.beta2, 0.999)},
        [EPSILON] = {.real = ebb_real_or(options.eps, 1e-8)},
        [DECOUPLED] = {.flag = decoupled},
    }};
    return create(context, decoupled ? "adamw" : "adam", true, parameters, group);
}

ebb_optimizer *ebb_adam(ebb_context *context, ebb_tensors parameters, double learning_rate,
                        ebb_adam_options options)
{
    return create_adam(context, parameters, learning_rate, options, false);
}

ebb_optimizer *ebb_adamw(ebb_context *context, ebb_tensors parameters, double learning_rate,
                         ebb_adam_options options)
{
    return create_adam(context, parameters, learning_rate, options, true);
}

void ebb_zero_grad(ebb_optimizer *optimizer)
{
    for (int index = 0; optimizer && index < optimizer->entry_count; index++) {
        ebb_set_grad(optimizer->entries[index].parameter, EBB_NONE);
        optimizer->entries[index].is_done = false;
    }
}

void ebbi_prepare_update(const ebb_optimizer *optimizer, struct entry *entry)
{
    entry->gradient = ebb_grad(entry->parameter);
    if (ebb_is_none(entry->gradient))
        return;
    for (int state = 0; state < count_states(optimizer, &optimizer->groups[entry->group]); state++)
        if (!ebb_is_valid(entry->states[state]))
            entry->states[state] =
                ebb_keep(ebb_zeros(optimizer->context, ebb_shape_of(entry->parameter),
                                   ebb_dtype_of(entry->parameter)));
    if (ebb_is_capturing(optimizer->context)) /* which allows no pin */
        return;
    /* Data that was pinned once is never evicted again. */
    const ebb_tensor operands[] = {entry->gradient, entry->states[0], entry->states[1]};
    for (size_t index = 0; index < sizeof operands / sizeof *operands; index++)
        if (ebb_is_valid(operands[index]) && !ebb_check(optimizer->context))
            ebb_unpin(ebb_pin(operands[index], EBB_READ));
    /* If a graph still holds the old value, this allocates what the update would. */
    if (!ebb_check(optimizer->context))
        ebb_mark_modified(entry->parameter);
}

void ebbi_update(ebb_optimizer *optimizer, struct entry *entry)
{
    const ebb_tensor inputs[] = {entry->parameter, entry->gradient, entry->states[0],
                                 entry->states[1]};
    struct group group = optimizer->groups[entry->group];
    group.attributes[STEP].integer = ++entry->steps;
    group.attributes[LEARNING_RATE].real *=
        ebb_schedule_factor(optimizer->schedule, optimizer->steps);
    ebb_apply_in_place(optimizer->update,
                       (ebb_tensors){inputs, 2 + count_states(optimizer, &group)},
                       group.attributes);
}

ebb_status ebb_step(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = optimizer->context;
    ebb_scope scope = ebb_scope_begin(context);
    bool grad_enabled = ebb_set_grad_enabled(context, false);
    for (int index = 0; !ebb_check(context) && index < optimizer->entry_count; index++)
        ebbi_prepare_update(optimizer, &optimizer->entries[index]);
    for (int index = 0; !ebb_check(context) && index < optimizer->entry_count; index++)
        if (!ebb_is_none(optimizer->entries[index].gradient))
            ebbi_update(optimizer, &optimizer->entries[index]);
    ebb_set_grad_enabled(context, grad_enabled);
    ebb_scope_end(scope);
    for (int index = 0; index < optimizer->entry_count; index++)
        optimizer->entries[index].is_done = false;
    optimizer->steps += !ebb_check(context);
    return ebb_check(context);
}

int64_t ebb_step_count(const ebb_optimizer *optimizer)
{
    return optimizer ? optimizer->steps : 0;
}

static struct group *group_at(const ebb_optimizer *optimizer, const char *op, int group)
{
    if (optimizer && group >= 0 && group < optimizer->group_count)
        return &optimizer->groups[group];
    if (optimizer)
        ebb_fail(optimizer->context, EBB_ERROR_INDEX, op, "group", "%d is outside 0 to %d", group,
                 optimizer->group_count - 1);
    return NULL;
}

ebb_status ebb_set_group_learning_rate(ebb_optimizer *optimizer, int group, double learning_rate)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    struct group *chosen = group_at(optimizer, "set_learning_rate", group);
    check_setting(optimizer->context, "set_learning_rate", "learning_rate", learning_rate,
                  INFINITY);
    if (!chosen || ebb_check(optimizer->context))
        return ebb_check(optimizer->context);
    chosen->has_own_rate = true;
    for (int index = 0; index < optimizer->group_count; index++)
        if (index == group || (group == 0 && !optimizer->groups[index].has_own_rate))
            optimizer->groups[index].attributes[LEARNING_RATE].real = learning_rate;
    return EBB_OK;
}

ebb_status ebb_set_learning_rate(ebb_optimizer *optimizer, double learning_rate)
{
    return ebb_set_group_learning_rate(optimizer, 0, learning_rate);
}

double ebb_get_group_learning_rate(const ebb_optimizer *optimizer, int group)
{
    const struct group *chosen = group_at(optimizer, "get_learning_rate", group);
    return chosen ? chosen->attributes[LEARNING_RATE].real : 0;
}

double ebb_get_learning_rate(const ebb_optimizer *optimizer)
{
    return ebb_get_group_learning_rate(optimizer, 0);
}

void ebb_optimizer_free(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return;
    ebb_set_step_in_backward(optimizer, false);
    for (int index = 0; index < optimizer->entry_count; index++) {
        ebb_free(optimizer->entries[index].parameter);
        for (int state = 0; state < MAX_STATES; state++)
            ebb_free(optimizer->entries[index].states[state]);
    }
    free(optimizer->entries);
    free(optimizer->groups);
    free(optimizer);
}
