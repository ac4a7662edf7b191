/* One optimizer step for one parameter, as an op: it gives the new parameter, mostly in place, and
 * updates the state that it is given. Applied in place it allocates nothing, unless a grad node
 * holds the parameter (see ebb_mark_modified) or the gradient shares memory with what is written.
 */
#include "ops/kernels/update.h"

#include <math.h>

#include "ops/elementwise/elementwise.h"

enum { PARAMETER, GRADIENT, VELOCITY, MEAN = VELOCITY, VARIANCE };
enum { LEARNING_RATE, WEIGHT_DECAY, STEP };
enum { MOMENTUM = STEP + 1, DAMPENING, NESTEROV };
enum { BETA1 = STEP + 1, BETA2, EPSILON, DECOUPLED };

#define UPDATE_FLAGS (POINTWISE | EBB_OP_NO_GRADIENT | EBB_OP_HELPER)
#define UPDATE_INPUTS                                                                   \
    [PARAMETER] = {"parameter", MAPPED | EBB_NO_NEED_BUFFER}, [GRADIENT] = {"gradient", \
                                                                            FORWARD_ONLY}
#define UPDATE_ATTRIBUTES                                                    \
    [LEARNING_RATE] = {"learning_rate", EBB_ATTRIBUTE_REAL, {.real = 1e-3}}, \
    [WEIGHT_DECAY] = {"weight_decay", EBB_ATTRIBUTE_REAL},                   \
    [STEP] = {"step", EBB_ATTRIBUTE_INTEGER, {.integer = 1}}

enum { STATE = EBB_WRITTEN | EBB_NO_NEED_BUFFER };

static ebb_status update_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, PARAMETER, ~0u));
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
    for (int input = GRADIENT + 1; input < call->input_count && call->inputs[input]; input++)
        map.operands[++map.updated] = call->inputs[input];
    map.operands[map.updated + 1] = call->inputs[PARAMETER];
    map.operands[map.updated + 2] = call->inputs[GRADIENT];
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

const ebb_op ebbi_op_sgd_update = {
    .name = "sgd_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [VELOCITY] = {"velocity", STATE | EBB_DISPENSABLE}},
    .attributes =
        {
            UPDATE_ATTRIBUTES,
            [MOMENTUM] = {"momentum", EBB_ATTRIBUTE_REAL},
            [DAMPENING] = {"dampening", EBB_ATTRIBUTE_REAL},
            [NESTEROV] = {"nesterov", EBB_ATTRIBUTE_FLAG},
        },
    .infer = update_infer,
    .forward = sgd_forward,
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

const ebb_op ebbi_op_adam_update = {
    .name = "adam_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [MEAN] = {"mean", STATE}, [VARIANCE] = {"variance", STATE}},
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
};
