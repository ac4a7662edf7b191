/* Adagrad, Adadelta and RMSprop. */
#include "ops/optim/update.h"

enum { SQUARES = EBB_UPDATE_FIRST_STATE, VELOCITY, MEAN };
enum { EPSILON = FIRST_OWN_ATTRIBUTE, MAXIMIZE, DECAY };
enum { INITIAL = DECAY + 1 };
enum { MOMENTUM = DECAY + 1, CENTERED };

/* clang-format off */
#define ADAPTIVE_SETTINGS \
    UPDATE_SETTINGS, [STEP] = {.role = EBB_SETTING_STEP}, [EPSILON] = {"eps"}, [MAXIMIZE] = {"maximize"}
#define ADAPTIVE_ATTRIBUTES(rate, epsilon) \
    UPDATE_ATTRIBUTES(rate), [EPSILON] = REAL_ATTRIBUTE("epsilon", epsilon), MAXIMIZE_ATTRIBUTE
/* clang-format on */

static struct adaptive_settings settings_of(const ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    return (struct adaptive_settings){ebbi_update_start(call, attributes[MAXIMIZE].flag, false),
                                      attributes[LEARNING_RATE].real, attributes[EPSILON].real,
                                      attributes[DECAY].real};
}

static ebb_status adagrad_forward(ebb_call *call)
{
    struct adaptive_settings settings = settings_of(call);
    const int64_t step = call->attributes[STEP].integer;
    settings.step_size /= 1 + (double)(step - 1) * settings.decay;
    settings.initial = step == 1 ? call->attributes[INITIAL].real : 0;
    return ebbi_run_update(call, update_kernels(call)->adagrad, &settings);
}

static const ebb_update adagrad = {{ADAPTIVE_SETTINGS, {"lr_decay"}, {"initial_accumulator_value"}},
                                   {[SQUARES] = {"sum"}, REMAINDER_STATE}};

const ebb_op ebbi_op_adagrad_update = {
    .name = "adagrad_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [SQUARES] = {"sum", STATE}, REMAINDER_INPUT},
    .attributes = {ADAPTIVE_ATTRIBUTES(1e-2, 1e-10), REAL_ATTRIBUTE("lr_decay", 0),
                   REAL_ATTRIBUTE("initial_accumulator_value", 0)},
    .infer = ebbi_update_infer,
    .forward = adagrad_forward,
    .update = &adagrad,
};

static ebb_status adadelta_forward(ebb_call *call)
{
    const struct adaptive_settings settings = settings_of(call);
    return ebbi_run_update(call, update_kernels(call)->adadelta, &settings);
}

static ebb_status check_rho(const ebb_call *call)
{
    const double rho = call->attributes[DECAY].real;
    return rho <= 1 ? EBB_OK : ebb_reject(call, EBB_ERROR_ARGUMENT, "rho", "%g is above 1", rho);
}

static const ebb_update adadelta = {{ADAPTIVE_SETTINGS, {"rho"}},
                                    {[SQUARES] = {"square_avg"}, {"acc_delta"}, REMAINDER_STATE},
                                    check_rho};

const ebb_op ebbi_op_adadelta_update = {
    .name = "adadelta_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS,
               [SQUARES] = {"mean_square", STATE},
               {"mean_square_step", STATE},
               REMAINDER_INPUT},
    .attributes = {ADAPTIVE_ATTRIBUTES(1, 1e-6), REAL_ATTRIBUTE("rho", 0.9)},
    .infer = ebbi_update_infer,
    .forward = adadelta_forward,
    .update = &adadelta,
};

static ebb_status rmsprop_forward(ebb_call *call)
{
    struct adaptive_settings settings = settings_of(call);
    settings.momentum = call->attributes[MOMENTUM].real;
    settings.has_momentum = call->inputs[VELOCITY] != NULL;
    settings.is_centred = call->inputs[MEAN] != NULL;
    return ebbi_run_update(call, update_kernels(call)->rmsprop, &settings);
}

static const ebb_update rmsprop = {
    {ADAPTIVE_SETTINGS, {"alpha"}, {"momentum"}, {"centered"}},
    {[SQUARES] = {"square_avg"},
     {"momentum_buffer", .condition = "momentum"},
     {"grad_avg", .condition = "centered"},
     REMAINDER_STATE},
};

const ebb_op ebbi_op_rmsprop_update = {
    .name = "rmsprop_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS,
               [SQUARES] = {"mean_square", STATE},
               {"velocity", STATE | EBB_DISPENSABLE},
               {"mean", STATE | EBB_DISPENSABLE},
               REMAINDER_INPUT},
    .attributes = {ADAPTIVE_ATTRIBUTES(1e-2, 1e-8), REAL_ATTRIBUTE("alpha", 0.99),
                   REAL_ATTRIBUTE("momentum", 0), [CENTERED] = {"centered", EBB_ATTRIBUTE_FLAG}},
    .infer = ebbi_update_infer,
    .forward = rmsprop_forward,
    .update = &rmsprop,
};
