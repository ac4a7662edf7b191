/* Update ops, and the parts that an optimizer is built from.
 *
 * An update op makes one optimizer step for one parameter. It works in place. Its inputs are the
 * parameter, the gradient and then the state tensors, which are EBB_WRITTEN. Its attributes are the
 * settings (hyperparameters). Its descriptor's `update` names both, and that is all that
 * ebb_optimizer_create, training checkpoints and the hosts need. docs/training.md has an example.
 *
 * The functions here serve a host that keeps its own parameter groups and state, as Python does.
 */
#ifndef EBBGRAD_UPDATE_H
#define EBBGRAD_UPDATE_H

#include "op.h"

/* The inputs of an update op. */
enum { EBB_UPDATE_PARAMETER, EBB_UPDATE_GRADIENT, EBB_UPDATE_FIRST_STATE };

typedef enum ebb_setting_role {
    EBB_SETTING_PLAIN,
    /* The learning rate, a real, which schedules scale. Every update op has one. */
    EBB_SETTING_RATE,
    /* A flag that tells two optimizers apart. Neither loads the other's training checkpoint. */
    EBB_SETTING_KIND,
    /* An integer that no user sets, and that has no name: which of the parameter's steps this is,
     * from 1. It is saved among the state, as "step". */
    EBB_SETTING_STEP,
    /* Likewise, for an op that asks only whether it is 1. It is not saved: a parameter that has any
     * state is past its first step. */
    EBB_SETTING_FIRST_STEP,
} ebb_setting_role;

/* What an optimizer knows of a real, integer or flag attribute. The default is the attribute's. */
typedef struct ebb_setting {
    /* PyTorch's, for the hosts and for files. Neighbours with one name form a tuple, as "betas"
     * does. An attribute with none keeps its default. */
    const char *name;
    ebb_setting_role role;
    double least, below; /* the range of a number, which must be finite; `below` 0 means no limit */
    const char *kinds[2]; /* EBB_SETTING_KIND: the optimizer's name with the flag off, and on */
} ebb_setting;

/* A state tensor. It starts as ebb_zero_state gives it, when its parameter first has a gradient. */
typedef struct ebb_update_state {
    const char *name; /* PyTorch's */
    /* For an EBB_DISPENSABLE input: the name of a setting. While that is 0, the input is omitted.
     */
    const char *condition;
    /* An EBB_DISPENSABLE input, the last, that only a 16-bit parameter has. It starts as
     * ebb_zero_remainder gives it, and keeps what rounding the parameter loses. An op with no such
     * state takes no 16-bit parameter. */
    bool is_remainder;
} ebb_update_state;

typedef struct ebb_update {
    ebb_setting settings[EBB_MAX_ATTRIBUTES]; /* by the attribute's index */
    ebb_update_state states[EBB_MAX_SLOTS];   /* by the input's index */
    /* Optional: calls ebb_reject for settings that do not go together. The call has no tensors. */
    ebb_status (*check)(const ebb_call *call);
} ebb_update;

/* How many attributes, from this one on, make up one setting: 2 at the first of Adam's betas. It is
 * 0 at the later ones of a tuple, and at one that has no name or is out of range. */
EBB_API int ebb_setting_length(const ebb_op *op, int attribute);

/* A number for the attribute of that name. A flag is on unless it is 0. */
typedef struct ebb_setting_value {
    const char *attribute;
    double value;
} ebb_setting_value;

typedef struct ebb_settings {
    const ebb_setting_value *items;
    int count;
} ebb_settings;

/* EBB_SETTINGS({"learning_rate", 0.01}, {"beta1", 0}) */
#define EBB_SETTINGS(...)                                         \
    ((ebb_settings){EBB_ARRAY_OF(ebb_setting_value, __VA_ARGS__), \
                    EBB_COUNT_OF(ebb_setting_value, __VA_ARGS__)})

/* Fills `attributes` with `settings`, and the others from `base`, or if that is NULL with their
 * defaults. Fails, in the name of `caller`, for an op that is no well-formed update op, a setting
 * that it lacks, or one that is out of range. */
EBB_API ebb_status ebb_resolve_settings(ebb_context *context, const char *caller, const ebb_op *op,
                                        const ebb_value *base, ebb_settings settings,
                                        ebb_value attributes[EBB_MAX_ATTRIBUTES]);

/* A temporary of zeros that can be a state of `parameter`: of its shape, and in the dtype that it
 * is computed in. Consumes nothing. */
EBB_API ebb_tensor ebb_zero_state(ebb_tensor parameter);

/* Likewise for a remainder, which is int16. It counts 65,536ths of the step between two
 * neighbouring values of the parameter's dtype, so it stays within half a step even if the
 * parameter is set anew. */
EBB_API ebb_tensor ebb_zero_remainder(ebb_tensor parameter);

/* What ebb_apply_in_place takes. */
typedef struct ebb_arguments {
    ebb_tensors inputs; /* at most EBB_MAX_SLOTS */
    const ebb_value *attributes;
    bool is_repeat; /* a call with these layouts has succeeded, so this one needs no check ahead */
} ebb_arguments;

/* Applies any in-place op once for each of `calls`, with recording off: to all, or on an error to
 * none. Consumes nothing. It checks every call by the shape rule, rebuilds dropped inputs and
 * copies what graphs still hold before it writes anything. Only a call that then fails on its own
 * leaves the earlier ones done: in its kernel, or for the cast or copy of an input. */
EBB_API ebb_status ebb_apply_together(ebb_context *context, const ebb_op *op,
                                      const ebb_arguments *calls, int count);

/* The accumulation hooks of an optimizer that steps in backward. */
typedef struct ebb_step_hooks ebb_step_hooks;

/* Updates a parameter, which is borrowed and has a gradient. `index` is its index in the list that
 * the hooks were made for. To fail, it calls ebb_fail. */
typedef void ebb_parameter_step(ebb_tensor parameter, int index, void *user_data);

/* Makes backward call `step` for each parameter that now needs a gradient, as soon as that is
 * whole, and then release it. Clipping, create_graph and a second gradient for a parameter in one
 * step are errors. Consumes nothing. Fails, with NULL, if a parameter has a gradient or such a
 * hook. Unless it is NULL, `deleter` gets `user_data` when the hooks go, or at once on failure. */
EBB_API ebb_step_hooks *ebb_step_hooks_create(ebb_context *context, ebb_tensors parameters,
                                              ebb_parameter_step *step, void *user_data,
                                              ebb_deleter *deleter);

/* Ends a step, so that each parameter may get a gradient again. Accepts NULL, and cannot fail. */
EBB_API void ebb_step_hooks_reset(ebb_step_hooks *hooks);

/* Removes the hooks and frees them. Accepts NULL, and is legal from inside `step`. */
EBB_API void ebb_step_hooks_free(ebb_step_hooks *hooks);

#endif
