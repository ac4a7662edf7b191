/* The optimizers' update ops: one fused step of SGD or Adam for one parameter. Each gives the new
 * parameter, mostly in place, and updates the state that it is given. Applied in place it allocates
 * nothing, unless a grad node holds the parameter (see ebb_mark_modified) or the gradient shares
 * memory with what is written. Its `update` tells optimizers its settings and states.
 */
#include "ops/kernels/update.h"

#include <math.h>

#include "ops/elementwise/elementwise.h"
#include "ops/optim/remainder.h"

enum { PARAMETER = EBB_UPDATE_PARAMETER, GRADIENT = EBB_UPDATE_GRADIENT };
enum { VELOCITY = EBB_UPDATE_FIRST_STATE };
enum { MEAN = EBB_UPDATE_FIRST_STATE, VARIANCE };
enum { LEARNING_RATE, WEIGHT_DECAY, STEP };
enum { MOMENTUM = STEP + 1, DAMPENING, NESTEROV };
enum { BETA1 = STEP + 1, BETA2, EPSILON, DECOUPLED };

#define UPDATE_FLAGS (POINTWISE | EBB_OP_NO_GRADIENT | EBB_OP_HELPER)
#define UPDATE_INPUTS                                                                       \
    [PARAMETER] = {"parameter", MAPPED | EBB_NO_NEED_BUFFER | GIVES_DTYPE}, [GRADIENT] = {  \
                                                                                "gradient", \
                                                                                FORWARD_ONLY}
#define UPDATE_ATTRIBUTES                                                    \
    [LEARNING_RATE] = {"learning_rate", EBB_ATTRIBUTE_REAL, {.real = 1e-3}}, \
    [WEIGHT_DECAY] = {"weight_decay", EBB_ATTRIBUTE_REAL},                   \
    [STEP] = {"step", EBB_ATTRIBUTE_INTEGER, {.integer = 1}}
#define UPDATE_SETTINGS \
    [LEARNING_RATE] = {"lr", EBB_SETTING_RATE}, [WEIGHT_DECAY] = {"weight_decay"}

enum { STATE = EBB_WRITTEN | EBB_NO_NEED_BUFFER };

/* clang-format off */
#define REMAINDER_INPUT {"remainder", STATE | EBB_DISPENSABLE}
#define REMAINDER_STATE {"remainder", .is_remainder = true}
/* clang-format on */

static ebb_status update_infer(ebb_call *call)
{
    int remainder = call->input_count - 1;
    TRY(ebbi_check_floating(call, PARAMETER, ~ALSO(remainder)));
    TRY(ebbi_expect_dtype(call, remainder, EBB_INT16));
    for (int input = GRADIENT; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input, &call->inputs[PARAMETER]->shape));
    if (call->attributes[STEP].integer < 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "step", "it is %" PRId64 ", and counts from 1",
                          call->attributes[STEP].integer);
    return ebbi_infer_same(call);
}

static const struct update_kernels *update_kernels(const ebb_call *call)
{
    return KERNELS(update, machine_of(call), call->inputs[PARAMETER]->dtype);
}

static ebb_status run_update(ebb_call *call, map_kernel *kernel, const void *settings)
{
    struct map map = {kernel, settings, {call->outputs[0]}, .costly = true};
    for (int input = GRADIENT + 1; input < call->input_count - 1 && call->inputs[input]; input++)
        map.operands[++map.updated] = call->inputs[input];
    map.operands[map.updated + 1] = call->inputs[PARAMETER];
    map.operands[map.updated + 2] = call->inputs[GRADIENT];
    const ebb_array *remainder = call->inputs[call->input_count - 1];
    if (remainder && is_narrow(call->inputs[PARAMETER]->dtype))
        ebbi_update_with_remainder(machine_of(call), &map, remainder);
    else
        ebbi_map(machine_of(call), &map);
    return EBB_OK;
}

static ebb_status sgd_forward(ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    const struct update_kernels *kernels = update_kernels(call);
    return run_update(call, call->inputs[VELOCITY] ? kernels->momentum : kernels->sgd,
                      &(struct sgd_settings){
                          .learning_rate = attributes[LEARNING_RATE].real,
                          .momentum = attributes[MOMENTUM].real,
                          .dampening = attributes[DAMPENING].real,
                          .weight_decay = attributes[WEIGHT_DECAY].real,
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
            UPDATE_ATTRIBUTES,
            [MOMENTUM] = {"momentum", EBB_ATTRIBUTE_REAL},
            [DAMPENING] = {"dampening", EBB_ATTRIBUTE_REAL},
            [NESTEROV] = {"nesterov", EBB_ATTRIBUTE_FLAG},
        },
    .infer = update_infer,
    .forward = sgd_forward,
    .update = &sgd,
};

static ebb_status adam_forward(ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    double rate = attributes[LEARNING_RATE].real, decay = attributes[WEIGHT_DECAY].real;
    double beta1 = attributes[BETA1].real, beta2 = attributes[BETA2].real;
    double step = (double)attributes[STEP].integer;
    bool decoupled = attributes[DECOUPLED].flag;
    return run_update(call, update_kernels(call)->adam,
                      &(struct adam_settings){
                          .step_size = rate / (1 - pow(beta1, step)),
                          .beta1 = beta1,
                          .beta2 = beta2,
                          .epsilon = attributes[EPSILON].real,
                          .variance_correction = sqrt(1 - pow(beta2, step)),
                          .weight_decay = decoupled ? 0 : decay,
                          .shrink = decoupled ? 1 - rate * decay : 1,
                      });
}

static const ebb_update adam = {
    .settings =
        {
            UPDATE_SETTINGS,
            [STEP] = {.role = EBB_SETTING_STEP},
            [BETA1] = {"betas", .below = 1},
            [BETA2] = {"betas", .below = 1},
            [EPSILON] = {"eps"},
            [DECOUPLED] = {"decoupled_weight_decay", EBB_SETTING_KIND, .kinds = {"Adam", "AdamW"}},
        },
    .states = {[MEAN] = {"exp_avg"}, [VARIANCE] = {"exp_avg_sq"}, REMAINDER_STATE},
};

const ebb_op ebbi_op_adam_update = {
    .name = "adam_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [MEAN] = {"mean", STATE}, [VARIANCE] = {"variance", STATE},
               REMAINDER_INPUT},
    .attributes =
        {
            UPDATE_ATTRIBUTES,
            [BETA1] = {"beta1", EBB_ATTRIBUTE_REAL, {.real = 0.9}},
            [BETA2] = {"beta2", EBB_ATTRIBUTE_REAL, {.real = 0.999}},
            [EPSILON] = {"epsilon", EBB_ATTRIBUTE_REAL, {.real = 1e-8}},
            [DECOUPLED] = {"decoupled", EBB_ATTRIBUTE_FLAG},
        },
    .infer = update_infer,
    .forward = adam_forward,
    .update = &adam,
};
