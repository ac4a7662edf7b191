/* The optimizers' update ops: one fused step for one parameter. Each gives the new parameter,
 * mostly in place, and updates the state that it is given. Applied in place it allocates nothing,
 * unless a grad node holds the parameter (see ebb_mark_modified) or the gradient shares memory with
 * what is written. Its `update` tells optimizers its settings and states. */
#ifndef OPS_OPTIM_UPDATE_H
#define OPS_OPTIM_UPDATE_H

#include "ops/elementwise/elementwise.h"
#include "ops/kernels/update.h"

enum { PARAMETER = EBB_UPDATE_PARAMETER, GRADIENT = EBB_UPDATE_GRADIENT };
enum { LEARNING_RATE, WEIGHT_DECAY, STEP, FIRST_OWN_ATTRIBUTE };

#define UPDATE_FLAGS (EBB_OP_ELEMENTWISE | EBB_OP_IN_PLACE | EBB_OP_NO_GRADIENT | EBB_OP_HELPER)
#define UPDATE_INPUTS                                                                       \
    [PARAMETER] = {"parameter", MAPPED | EBB_NO_NEED_BUFFER | GIVES_DTYPE}, [GRADIENT] = {  \
                                                                                "gradient", \
                                                                                FORWARD_ONLY}
#define UPDATE_ATTRIBUTES(rate)                                                \
    [LEARNING_RATE] = {"learning_rate", EBB_ATTRIBUTE_REAL, {.real = (rate)}}, \
    [WEIGHT_DECAY] = {"weight_decay", EBB_ATTRIBUTE_REAL},                     \
    [STEP] = {"step", EBB_ATTRIBUTE_INTEGER, {.integer = 1}}
#define UPDATE_SETTINGS \
    [LEARNING_RATE] = {"lr", EBB_SETTING_RATE}, [WEIGHT_DECAY] = {"weight_decay"}

enum { STATE = EBB_WRITTEN | EBB_NO_NEED_BUFFER };

/* clang-format off */
#define REMAINDER_INPUT {"remainder", STATE | EBB_DISPENSABLE}
#define REMAINDER_STATE {"remainder", .is_remainder = true}
#define REAL_ATTRIBUTE(name, usual) {name, EBB_ATTRIBUTE_REAL, {.real = (usual)}}
#define MAXIMIZE_ATTRIBUTE {"maximize", EBB_ATTRIBUTE_FLAG}
/* clang-format on */

ebb_status ebbi_update_infer(ebb_call *call);

static inline const struct update_kernels *update_kernels(const ebb_call *call)
{
    return KERNELS(update, machine_of(call), call->inputs[PARAMETER]->dtype);
}

/* A `decoupled` decay shrinks the parameter, and does not pass through the gradient. */
struct update_start ebbi_update_start(const ebb_call *call, bool maximize, bool decoupled);

/* Runs a kernel on the states that the call has. */
ebb_status ebbi_run_update(ebb_call *call, map_kernel *kernel, const void *settings);

#endif
