/* SGD, Adam and AdamW: typed options for the one optimizer of optimizer.c. */
#include "train/optim/optimizer.h"

struct given {
    ebb_setting_value items[EBB_MAX_ATTRIBUTES];
    int count;
};

static void add_if_given(struct given *given, const char *attribute, ebb_optional_real option)
{
    if (option.given || option.value != 0)
        given->items[given->count++] = (ebb_setting_value){attribute, option.value};
}

ebb_optimizer *ebb_sgd(ebb_context *context, ebb_tensors parameters, double learning_rate,
                       ebb_sgd_options options)
{
    return ebbi_optimizer_create(
        context, "sgd", ebb_find_op("sgd_update"), parameters,
        EBB_SETTINGS({"learning_rate", learning_rate}, {"weight_decay", options.weight_decay},
                     {"momentum", options.momentum}, {"dampening", options.dampening},
                     {"nesterov", options.nesterov}));
}

static ebb_optimizer *create_adam(ebb_context *context, ebb_tensors parameters,
                                  double learning_rate, ebb_adam_options options, bool decoupled)
{
    struct given given = {0};
    add_if_given(&given, "learning_rate", EBB_GIVEN_REAL(learning_rate));
    add_if_given(&given, "weight_decay", EBB_GIVEN_REAL(options.weight_decay));
    add_if_given(&given, "decoupled", EBB_GIVEN_REAL(decoupled));
    add_if_given(&given, "beta1", options.beta1);
    add_if_given(&given, "beta2", options.beta2);
    add_if_given(&given, "epsilon", options.eps);
    return ebbi_optimizer_create(context, decoupled ? "adamw" : "adam", ebb_find_op("adam_update"),
                                 parameters, (ebb_settings){given.items, given.count});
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

int ebb_add_parameter_group(ebb_optimizer *optimizer, ebb_tensors parameters,
                            ebb_group_options options)
{
    struct given given = {0};
    add_if_given(&given, "learning_rate", options.learning_rate);
    add_if_given(&given, "weight_decay", options.weight_decay);
    add_if_given(&given, "momentum", options.momentum);
    add_if_given(&given, "beta1", options.beta1);
    add_if_given(&given, "beta2", options.beta2);
    add_if_given(&given, "epsilon", options.eps);
    return ebb_add_parameter_group_with(optimizer, parameters,
                                        (ebb_settings){given.items, given.count});
}
