/* An optimizer's hyperparameters: their defaults and ranges, from its update op's descriptor. */
#include "train/optim/settings.h"

#include <math.h>
#include <string.h>

/* Up to here a double holds every integer. */
#define MOST_WHOLE 0x1p53

int ebbi_find_role(const ebb_op *op, ebb_setting_role role)
{
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        if (op->update->settings[index].role == role)
            return index;
    return -1;
}

static bool is_called(const ebb_op *op, int attribute, const char *name)
{
    const char *own = op->update->settings[attribute].name;
    return own && strcmp(own, name) == 0;
}

static int find_setting(const ebb_op *op, const char *name)
{
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        if (is_called(op, index, name))
            return index;
    return -1;
}

int ebb_setting_length(const ebb_op *op, int attribute)
{
    if (!op || !op->update || attribute < 0 || attribute >= EBB_MAX_ATTRIBUTES)
        return 0;
    const char *name = op->update->settings[attribute].name;
    if (!name || (attribute > 0 && is_called(op, attribute - 1, name)))
        return 0;
    int end = attribute + 1;
    while (end < EBB_MAX_ATTRIBUTES && is_called(op, end, name))
        end++;
    return end - attribute;
}

double ebbi_setting_number(const ebb_op *op, const ebb_value *attributes, int attribute)
{
    switch (op->attributes[attribute].type) {
    case EBB_ATTRIBUTE_REAL:
        return attributes[attribute].real;
    case EBB_ATTRIBUTE_FLAG:
        return attributes[attribute].flag;
    default:
        return (double)attributes[attribute].integer;
    }
}

bool ebbi_needs_state(const ebb_op *op, const ebb_value *attributes, int input)
{
    const ebb_update_state *state = &op->update->states[input];
    return state->name &&
           (!state->condition ||
            ebbi_setting_number(op, attributes, find_setting(op, state->condition)) != 0);
}

static bool fits_its_attribute(const ebb_op *op, int index)
{
    const ebb_setting *setting = &op->update->settings[index];
    ebb_attribute_type type = op->attributes[index].type;
    if (!setting->name && setting->role == EBB_SETTING_PLAIN)
        return true;
    if (!op->attributes[index].name ||
        (setting->role && ebbi_find_role(op, setting->role) != index))
        return false;
    switch (setting->role) {
    case EBB_SETTING_PLAIN:
        return type == EBB_ATTRIBUTE_REAL || type == EBB_ATTRIBUTE_FLAG ||
               type == EBB_ATTRIBUTE_INTEGER;
    case EBB_SETTING_RATE:
        return setting->name && type == EBB_ATTRIBUTE_REAL;
    case EBB_SETTING_KIND:
        return setting->name && type == EBB_ATTRIBUTE_FLAG && setting->kinds[0] &&
               setting->kinds[1];
    default:
        return !setting->name && type == EBB_ATTRIBUTE_INTEGER;
    }
}

static bool fits_its_input(const ebb_op *op, int index)
{
    const ebb_update_state *state = &op->update->states[index];
    const ebb_slot *input = &op->inputs[index];
    if (index < EBB_UPDATE_FIRST_STATE)
        return input->name && !state->name;
    if (!input->name || !state->name)
        return !input->name && !state->name;
    return (input->flags & EBB_WRITTEN) &&
           (!state->condition ||
            ((input->flags & EBB_DISPENSABLE) && find_setting(op, state->condition) >= 0));
}

static bool check_descriptor(ebb_context *context, const char *caller, const ebb_op *op)
{
    if (!op || !op->name || !op->update || !(op->flags & EBB_OP_IN_PLACE) ||
        ebbi_find_role(op, EBB_SETTING_RATE) < 0) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "op",
                 "an update op works in place, and has an `update` with a learning rate");
        return false;
    }
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        if (!fits_its_attribute(op, index))
            ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "op",
                     "setting %d of %s does not fit its attribute, or repeats a role", index,
                     op->name);
    for (int index = 0; index < EBB_MAX_SLOTS; index++)
        if (!fits_its_input(op, index))
            ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "op",
                     "state %d of %s does not fit its input", index, op->name);
    return !ebb_check(context);
}

void ebbi_check_range(ebb_context *context, const char *caller, const ebb_op *op, int attribute,
                      double value)
{
    const ebb_setting *setting = &op->update->settings[attribute];
    double below = setting->below != 0 ? setting->below : INFINITY;
    if (!(isfinite(value) && value >= setting->least && value < below))
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, op->attributes[attribute].name,
                 "%g must be at least %g and below %g", value, setting->least, below);
}

static void assign(ebb_context *context, const char *caller, const ebb_op *op,
                   ebb_setting_value given, ebb_value *attributes)
{
    int index = 0;
    while (index < EBB_MAX_ATTRIBUTES &&
           !(op->update->settings[index].name && given.attribute &&
             strcmp(op->attributes[index].name, given.attribute) == 0))
        index++;
    if (index == EBB_MAX_ATTRIBUTES)
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, given.attribute, "this optimizer has none");
    else if (op->attributes[index].type == EBB_ATTRIBUTE_REAL)
        attributes[index] = (ebb_value){.real = given.value};
    else if (op->attributes[index].type == EBB_ATTRIBUTE_FLAG)
        attributes[index] = (ebb_value){.flag = given.value != 0};
    else if (fabs(given.value) <= MOST_WHOLE && given.value == floor(given.value))
        attributes[index] = (ebb_value){.integer = (int64_t)given.value};
    else
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, given.attribute, "%g is no integer",
                 given.value);
}

ebb_status ebb_resolve_settings(ebb_context *context, const char *caller, const ebb_op *op,
                                const ebb_value *base, ebb_settings settings,
                                ebb_value attributes[EBB_MAX_ATTRIBUTES])
{
    if (ebb_check(context) || !check_descriptor(context, caller, op))
        return ebb_check(context);
    if (!attributes)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "attributes", "it is NULL");
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++)
        attributes[index] = base ? base[index] : op->attributes[index].default_value;
    for (int index = 0; settings.items && index < settings.count; index++)
        assign(context, caller, op, settings.items[index], attributes);
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        if (op->update->settings[index].name && op->attributes[index].type != EBB_ATTRIBUTE_FLAG)
            ebbi_check_range(context, caller, op, index,
                             ebbi_setting_number(op, attributes, index));
    if (ebb_check(context) || !op->update->check)
        return ebb_check(context);

    const ebb_call call = {context, op, .attributes = attributes};
    ebb_status status = op->update->check(&call);
    if (!status && !ebb_check(context))
        return EBB_OK;
    ebb_reject(&call, status, NULL, "its settings do not go together");
    ebb_error error = *ebb_get_error(context);
    error.op = caller;
    ebb_clear_error(context);
    return ebb_raise(context, error);
}
