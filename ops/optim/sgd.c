/* Stochastic gradient descent, with momentum. */
#include <math.h>

#include "ops/optim/update.h"

enum { VELOCITY = EBB_UPDATE_FIRST_STATE };
enum { MOMENTUM = FIRST_OWN_ATTRIBUTE, DAMPENING, NESTEROV, MAXIMIZE };

static ebb_status sgd_forward(ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    const struct update_kernels *kernels = update_kernels(call);
    return ebbi_run_update(call, call->inputs[VELOCITY] ? kernels->momentum : kernels->sgd,
                           &(struct sgd_settings){
                               .start = ebbi_update_start(call, attributes[MAXIMIZE].flag, false),
                               .learning_rate = attributes[LEARNING_RATE].real,
                               .momentum = attributes[MOMENTUM].real,
                               .dampening = attributes[DAMPENING].real,
                               .nesterov = attributes[NESTEROV].flag,
                               .first = attributes[STEP].integer == 1,
                           });
}

static ebb_status check_nesterov(const ebb_call *call)
{
    double momentum = call->attributes[MOMENTUM].real, dampening = call->attributes[DAMPENING].real;
    if (call->attributes[NESTEROV].flag && (momentum == 0 || dampening != 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "nesterov",
                          "it needs a momentum and no dampening, and they are %g and %g", momentum,
                          dampening);
    return EBB_OK;
}

static const ebb_update sgd = {
    .settings =
        {
            UPDATE_SETTINGS,
            [STEP] = {.role = EBB_SETTING_FIRST_STEP},
            [MOMENTUM] = {"momentum"},
            [DAMPENING] = {"dampening", .least = -INFINITY},
            [NESTEROV] = {"nesterov"},
            [MAXIMIZE] = {"maximize"},
        },
    .states = {[VELOCITY] = {"momentum_buffer", .condition = "momentum"}, REMAINDER_STATE},
    .check = check_nesterov,
};

const ebb_op ebbi_op_sgd_update = {
    .name = "sgd_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [VELOCITY] = {"velocity", STATE | EBB_DISPENSABLE}, REMAINDER_INPUT},
    .attributes =
        {
            UPDATE_ATTRIBUTES(1e-3),
            [MOMENTUM] = {"momentum", EBB_ATTRIBUTE_REAL},
            [DAMPENING] = {"dampening", EBB_ATTRIBUTE_REAL},
            [NESTEROV] = {"nesterov", EBB_ATTRIBUTE_FLAG},
            [MAXIMIZE] = MAXIMIZE_ATTRIBUTE,
        },
    .infer = ebbi_update_infer,
    .forward = sgd_forward,
    .update = &sgd,
};
