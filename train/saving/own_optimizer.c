/* An ebb_optimizer's state dict: making one from the optimizer, and an optimizer from one. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/optim/optimizer.h"
#include "train/saving/saving.h"

/* A tensor's name in the file. Its key begins after the section. */
struct name {
    char text[512];
};

static struct name name_of(const char *section, int number, const char *name)
{
    struct name whole;
    snprintf(whole.text, sizeof whole.text, "%s%d.%s", section, number, name);
    return whole;
}

/* The dict's tensor, or EBB_NONE. */
static ebb_tensor look_up(const ebb_dict *dict, int number, const char *name)
{
    struct name key = name_of("", number, name);
    return ebb_dict_has(dict, key.text) ? ebb_dict_get(dict, key.text) : EBB_NONE;
}

static bool counts_steps(const ebb_optimizer *optimizer)
{
    return ebbi_find_role(optimizer->op, EBB_SETTING_STEP) >= 0;
}

static void describe_group(const ebb_optimizer *optimizer, int number, ebb_dict *settings)
{
    ebb_context *context = optimizer->context;
    const ebb_op *op = optimizer->op;
    const struct group *group = &optimizer->groups[number];
    ebbi_put(context, settings,
             ebbi_pack_numbers(context, &(double){group->has_own_rate}, 0, EBB_FLOAT64),
             "%d." HAS_OWN_RATE, number);
    for (int attribute = 0; attribute < EBB_MAX_ATTRIBUTES; attribute++) {
        double numbers[EBB_MAX_ATTRIBUTES];
        int length = ebb_setting_length(op, attribute);
        for (int index = 0; index < length; index++)
            numbers[index] = ebbi_setting_number(op, group->attributes, attribute + index);
        if (length > 0)
            ebbi_put(context, settings,
                     ebbi_pack_numbers(context, numbers, length > 1 ? length : 0, EBB_FLOAT64),
                     "%d.%s", number, op->update->settings[attribute].name);
    }
}

static void describe_entry(const ebb_optimizer *optimizer, int number, ebb_dict *state)
{
    ebb_context *context = optimizer->context;
    const struct parameter_entry *entry = &optimizer->entries[number];
    if (!entry->steps)
        return;
    if (counts_steps(optimizer))
        ebbi_put(context, state, ebbi_pack_numbers(context, &entry->steps, 0, EBB_INT64),
                 "%d." STEP, number);
    /* A parameter that has moved to another group may not have that group's states yet. */
    for (int input = EBB_UPDATE_FIRST_STATE; input < optimizer->input_count; input++)
        if (ebbi_parameter_has_state(optimizer->op, optimizer->groups[entry->group].attributes,
                                     input, entry->parameter))
            ebbi_put(context, state,
                     ebb_is_valid(entry->states[input])
                         ? entry->states[input]
                         : ebbi_initial_state(optimizer->op, input, entry->parameter),
                     "%d.%s", number, optimizer->op->update->states[input].name);
}

/* Whatever happens, free_description must follow. */
static ebb_optimizer_state describe(const ebb_optimizer *optimizer)
{
    ebb_context *context = optimizer->context;
    int64_t *sizes = calloc((size_t)optimizer->group_count, sizeof *sizes);
    if (!sizes)
        ebb_fail(context, EBB_ERROR_MEMORY, "state_dict", NULL, "out of memory");
    ebb_optimizer_state description = {
        .op = optimizer->op,
        .steps = optimizer->steps,
        .parameters = ebbi_list_parameters(optimizer, "state_dict"),
        .group_sizes = {sizes, optimizer->group_count},
        .settings = ebb_dict_create(context),
        .state = ebb_dict_create(context),
    };
    for (int group = 0; group < optimizer->group_count; group++)
        describe_group(optimizer, group, description.settings);
    for (int index = 0; sizes && index < optimizer->entry_count; index++) {
        sizes[optimizer->entries[index].group]++;
        describe_entry(optimizer, index, description.state);
    }
    return description;
}

static void free_description(const ebb_optimizer_state *description)
{
    ebb_dict_free(description->state);
    ebb_dict_free(description->settings);
    free((void *)description->group_sizes.items);
    free((void *)description->parameters.items);
}

void ebbi_add_optimizer(ebb_saving *saving, const ebb_optimizer *optimizer, const ebb_dict *paths)
{
    ebb_optimizer_state description = describe(optimizer);
    if (paths)
        ebb_saving_add_paths(saving, description.parameters, paths);
    ebb_saving_add_optimizer(saving, &description);
    free_description(&description);
}

static void get_setting(ebb_loading *loading, const ebb_dict *settings, int group, const char *name,
                        double *numbers, int length)
{
    ebbi_unpack_numbers(loading, name_of(EBB_SECTION_SETTINGS, group, name).text,
                        look_up(settings, group, name), numbers, length, EBB_FLOAT64);
}

static double setting_or(ebb_loading *loading, const ebb_dict *settings, int group,
                         const char *name, double value)
{
    if (!ebb_is_none(look_up(settings, group, name)))
        get_setting(loading, settings, group, name, &value, 1);
    return value;
}

/* A file may lack a plain flag, such as "maximize". The flag then stays as it is. */
static bool is_optional(const ebb_op *op, int attribute)
{
    return op->attributes[attribute].type == EBB_ATTRIBUTE_FLAG &&
           op->update->settings[attribute].role == EBB_SETTING_PLAIN;
}

static void plan_group(ebb_loading *loading, const ebb_dict *settings, ebb_optimizer *copy,
                       int number)
{
    const ebb_op *op = copy->op;
    double numbers[EBB_MAX_ATTRIBUTES] = {0};
    for (int attribute = 0; attribute < EBB_MAX_ATTRIBUTES; attribute++) {
        const char *name = op->update->settings[attribute].name;
        const int length = ebb_setting_length(op, attribute);
        if (length == 1 && is_optional(op, attribute))
            numbers[attribute] = setting_or(loading, settings, number, name,
                                            copy->groups[number].attributes[attribute].flag);
        else if (length > 0)
            get_setting(loading, settings, number, name, &numbers[attribute], length);
    }
    /* A group holds its rate before any schedule, which a Python scheduler moves to initial_lr. */
    numbers[copy->rate] = setting_or(loading, settings, number, "initial_lr", numbers[copy->rate]);

    ebb_setting_value values[EBB_MAX_ATTRIBUTES];
    int count = 0;
    for (int attribute = 0; attribute < EBB_MAX_ATTRIBUTES; attribute++)
        if (op->update->settings[attribute].name)
            values[count++] =
                (ebb_setting_value){op->attributes[attribute].name, numbers[attribute]};
    struct group *group = &copy->groups[number];
    if (!ebb_check(copy->context) &&
        ebb_resolve_settings(copy->context, "its optimizer", op, NULL,
                             (ebb_settings){values, count}, group->attributes) != EBB_OK) {
        const char *message = ebb_error_message(copy->context);
        ebb_clear_error(copy->context);
        ebb_loading_reject(loading, "%s", message);
    }
    /* Python's groups do not say whether their rate follows group 0's. One that differs does not.
     */
    bool differs = numbers[copy->rate] != copy->groups[0].attributes[copy->rate].real;
    group->has_own_rate =
        setting_or(loading, settings, number, HAS_OWN_RATE, group->has_own_rate || differs) != 0;
}

static void plan_entry(ebb_loading *loading, const ebb_dict *state, ebb_optimizer *copy, int number)
{
    struct parameter_entry *entry = &copy->entries[number];
    const ebb_update_state *states = copy->op->update->states;
    bool has_stepped = counts_steps(copy) && !ebb_is_none(look_up(state, number, STEP));
    for (int input = EBB_UPDATE_FIRST_STATE; input < copy->input_count; input++)
        has_stepped |= !ebb_is_none(look_up(state, number, states[input].name));
    if (!has_stepped)
        return;
    entry->steps = 1; /* all that an op which does not count them needs to know */
    struct name name = name_of(EBB_SECTION_STATE, number, STEP);
    if (counts_steps(copy))
        ebbi_unpack_numbers(loading, name.text, look_up(state, number, STEP), &entry->steps, 0,
                            EBB_INT64);
    if (entry->steps < 0 || entry->steps > MOST_STEPS)
        ebb_loading_reject(loading, "its %s is %" PRId64, name.text, entry->steps);
    if (entry->steps == 0) /* Python's Adagrad has a state before its first step */
        return;
    for (int input = EBB_UPDATE_FIRST_STATE; input < copy->input_count; input++) {
        if (!ebbi_needs_state(copy->op, copy->groups[entry->group].attributes, input))
            continue;
        entry->states[input] = ebb_keep(look_up(state, number, states[input].name));
        if (ebb_is_none(entry->states[input]) && !states[input].condition &&
            !states[input].is_remainder)
            ebb_loading_reject(loading, "it has no tensor \"%s\"",
                               name_of(EBB_SECTION_STATE, number, states[input].name).text);
    }
}

/* A copy that has the same parameters and groups, and no state or hooks. */
static ebb_optimizer *copy_outline(const ebb_optimizer *optimizer)
{
    ebb_optimizer *copy = malloc(sizeof *copy);
    struct group *groups = calloc((size_t)optimizer->group_count, sizeof *groups);
    struct parameter_entry *entries = calloc((size_t)optimizer->entry_count, sizeof *entries);
    if (!copy || !groups || !entries) {
        free(copy);
        free(groups);
        free(entries);
        ebb_fail(optimizer->context, EBB_ERROR_MEMORY, "state_dict", NULL, "out of memory");
        return NULL;
    }
    *copy = *optimizer;
    copy->groups = memcpy(groups, optimizer->groups, (size_t)copy->group_count * sizeof *groups);
    copy->entries = entries;
    copy->members = NULL;
    copy->witness = EBB_NONE;
    copy->hooks = NULL;
    for (int index = 0; index < copy->entry_count; index++)
        entries[index] = (struct parameter_entry){ebb_keep(optimizer->entries[index].parameter),
                                                  .group = optimizer->entries[index].group};
    return copy;
}

ebb_optimizer *ebbi_plan_optimizer(ebb_loading *loading, const ebb_optimizer *optimizer,
                                   const ebb_dict *paths)
{
    const char *required[EBB_MAX_ATTRIBUTES + 1] = {0};
    for (int attribute = 0, count = 0; attribute < EBB_MAX_ATTRIBUTES; attribute++)
        if (ebb_setting_length(optimizer->op, attribute) > 0 &&
            !is_optional(optimizer->op, attribute))
            required[count++] = optimizer->op->update->settings[attribute].name;
    ebb_optimizer_state saved = describe(optimizer);
    ebb_loading_plan_optimizer(loading, &saved, required);
    if (paths)
        ebb_loading_check_paths(loading, saved.parameters, paths);
    ebb_optimizer *copy = ebb_check(optimizer->context) ? NULL : copy_outline(optimizer);
    if (copy) {
        copy->steps = saved.steps;
        for (int group = 0; group < copy->group_count; group++)
            plan_group(loading, saved.settings, copy, group);
        for (int index = 0; index < copy->entry_count; index++)
            plan_entry(loading, saved.state, copy, index);
    }
    free_description(&saved);
    return copy;
}

void ebbi_adopt_optimizer(ebb_optimizer *optimizer, ebb_optimizer *copy)
{
    ebbi_settings_changed(optimizer);
    ebb_optimizer old = *optimizer;
    *optimizer = *copy;
    *copy = old;
    optimizer->hooks = old.hooks;
    copy->hooks = NULL;
    ebb_step_hooks_reset(optimizer->hooks);
}
