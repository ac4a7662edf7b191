/* The bookkeeping of optimizers. Their arithmetic is in the ops sgd_update and adam_update. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ebbgrad/ebbgrad.h"

/* The first attributes of both update ops. */
enum { LEARNING_RATE, WEIGHT_DECAY, STEP };
enum { MAX_STATES = 2 };

struct entry {
    ebb_tensor parameter;
    ebb_tensor states[MAX_STATES]; /* made when the parameter first has a gradient */
    ebb_tensor gradient;           /* during a step */
    int64_t steps;
};

struct ebb_optimizer {
    ebb_context *context;
    const ebb_op *update;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    int state_count;
    int entry_count;
    struct entry entries[];
};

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

static ebb_optimizer *create(ebb_context *context, const char *op, ebb_tensors parameters,
                             const ebb_optimizer *settings)
{
    check_setting(context, op, "learning_rate", settings->attributes[LEARNING_RATE].real, INFINITY);
    check_setting(context, op, "weight_decay", settings->attributes[WEIGHT_DECAY].real, INFINITY);
    if (!parameters.items || parameters.count < 1) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "parameters", "the list is empty");
        return NULL;
    }
    for (int index = 0; index < parameters.count; index++)
        check_parameter(context, op, parameters, index);
    if (ebb_check(context))
        return NULL;

    ebb_optimizer *optimizer =
        calloc(1, sizeof *optimizer + (size_t)parameters.count * sizeof(struct entry));
    if (!optimizer) {
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
        return NULL;
    }
    memcpy(optimizer, settings, sizeof *settings);
    optimizer->context = context;
    optimizer->entry_count = parameters.count;
    for (int index = 0; index < parameters.count; index++)
        optimizer->entries[index].parameter = ebb_keep(ebb_borrow(parameters.items[index]));
    if (!ebb_check(context))
        return optimizer;
    ebb_optimizer_free(optimizer);
    return NULL;
}

ebb_optimizer *ebb_sgd(ebb_context *context, ebb_tensors parameters, double learning_rate,
                       ebb_sgd_options options)
{
    check_setting(context, "sgd", "momentum", options.momentum, INFINITY);
    check_setting(context, "sgd", "dampening", options.dampening, INFINITY);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "sgd", "nesterov",
                 "it needs a momentum and no dampening, and they are %g and %g", options.momentum,
                 options.dampening);
    const ebb_optimizer settings = {
        .update = ebb_find_op("sgd_update"),
        .attributes =
            {
                [LEARNING_RATE] = {.real = learning_rate},
                [WEIGHT_DECAY] = {.real = options.weight_decay},
                [STEP + 1] = {.real = options.momentum},
                {.real = options.dampening},
                {.flag = options.nesterov},
            },
        .state_count = options.momentum != 0,
    };
    return create(context, "sgd", parameters, &settings);
}

static ebb_optimizer *create_adam(ebb_context *context, ebb_tensors parameters,
                                  double learning_rate, ebb_adam_options options, bool decoupled)
{
    const char *op = decoupled ? "adamw" : "adam";
    double beta1 = ebb_real_or(options.beta1, 0.9), beta2 = ebb_real_or(options.beta2, 0.999);
    double epsilon = ebb_real_or(options.epsilon, 1e-8);
    check_setting(context, op, "beta1", beta1, 1);
    check_setting(context, op, "beta2", beta2, 1);
    check_setting(context, op, "epsilon", epsilon, INFINITY);
    const ebb_optimizer settings = {
        .update = ebb_find_op("adam_update"),
        .attributes =
            {
                [LEARNING_RATE] = {.real = learning_rate},
                [WEIGHT_DECAY] = {.real = options.weight_decay},
                [STEP + 1] = {.real = beta1},
                {.real = beta2},
                {.real = epsilon},
                {.flag = decoupled},
            },
        .state_count = 2,
    };
    return create(context, op, parameters, &settings);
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
    for (int index = 0; optimizer && index < optimizer->entry_count; index++)
        ebb_set_grad(optimizer->entries[index].parameter, EBB_NONE);
}

/* Does all that can fail before any parameter changes. */
static void prepare(const ebb_optimizer *optimizer, struct entry *entry)
{
    entry->gradient = ebb_grad(entry->parameter);
    if (ebb_is_none(entry->gradient))
        return;
    for (int state = 0; state < optimizer->state_count; state++)
        if (!ebb_is_valid(entry->states[state]))
            entry->states[state] =
                ebb_keep(ebb_zeros(optimizer->context, ebb_shape_of(entry->parameter),
                                   ebb_dtype_of(entry->parameter)));
    /* If a graph still holds the old value, this allocates what the update would. */
    if (!ebb_check(optimizer->context))
        ebb_mark_modified(entry->parameter);
}

static void update(ebb_optimizer *optimizer, struct entry *entry)
{
    const ebb_tensor inputs[] = {entry->parameter, entry->gradient, entry->states[0],
                                 entry->states[1]};
    optimizer->attributes[STEP].integer = ++entry->steps;
    ebb_apply_in_place(optimizer->update, (ebb_tensors){inputs, 2 + optimizer->state_count},
                       optimizer->attributes);
}

ebb_status ebb_step(ebb_optimizer *optimizer)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = optimizer->context;
    ebb_scope scope = ebb_scope_begin(context);
    bool grad_enabled = ebb_set_grad_enabled(context, false);
    for (int index = 0; !ebb_check(context) && index < optimizer->entry_count; index++)
        prepare(optimizer, &optimizer->entries[index]);
    for (int index = 0; !ebb_check(context) && index < optimizer->entry_count; index++)
        if (!ebb_is_none(optimizer->entries[index].gradient))
            update(optimizer, &optimizer->entries[index]);
    ebb_set_grad_enabled(context, grad_enabled);
    ebb_scope_end(scope);
    return ebb_check(context);
}

ebb_status ebb_set_learning_rate(ebb_optimizer *optimizer, double learning_rate)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    check_setting(optimizer->context, "set_learning_rate", "learning_rate", learning_rate,
                  INFINITY);
    if (!ebb_check(optimizer->context))
        optimizer->attributes[LEARNING_RATE].real = learning_rate;
    return ebb_check(optimizer->context);
}

double ebb_get_learning_rate(const ebb_optimizer *optimizer)
{
    return optimizer ? optimizer->attributes[LEARNING_RATE].real : 0;
}

void ebb_optimizer_free(ebb_optimizer *optimizer)
{
    for (int index = 0; optimizer && index < optimizer->entry_count; index++) {
        ebb_free(optimizer->entries[index].parameter);
        for (int state = 0; state < MAX_STATES; state++)
            ebb_free(optimizer->entries[index].states[state]);
    }
    free(optimizer);
}
