/* An optimizer's parameter groups and per-parameter state. */
#ifndef TRAIN_OPTIM_OPTIMIZER_H
#define TRAIN_OPTIM_OPTIMIZER_H

#include "train/optim/settings.h"

struct group {
    ebb_value attributes[EBB_MAX_ATTRIBUTES]; /* of the update op */
    bool has_own_rate;
};

struct parameter_entry {
    ebb_tensor parameter;
    /* By the input's index. Each is made by the first step that needs it. */
    ebb_tensor states[EBB_MAX_SLOTS];
    int64_t steps;
    int group;
};

struct ebb_optimizer {
    ebb_context *context;
    const ebb_op *op;
    int input_count;
    int rate, step; /* the attributes that have these roles; `step` may be -1 */
    int64_t steps;
    ebb_schedule schedule;
    struct group *groups;
    struct parameter_entry *entries; /* in the order of their groups, as PyTorch numbers them */
    int group_count, entry_count;
    void *members;         /* a cache: a tsearch tree from each parameter to its group, or NULL */
    ebb_tensor witness;    /* made by a captured step, and modified with the settings */
    ebb_step_hooks *hooks; /* while it steps in backward */
};

/* ebb_optimizer_create, whose errors name `caller`. */
ebb_optimizer *ebbi_optimizer_create(ebb_context *context, const char *caller, const ebb_op *op,
                                     ebb_tensors parameters, ebb_settings settings);

/* groups.c: adds all of a group and gives its number, or adds nothing and fails with -1. A
 * parameter of group 0 moves to the new one, with its state. */
int ebbi_add_group(ebb_optimizer *optimizer, const char *caller, ebb_tensors parameters,
                   struct group group);
void ebbi_forget_members(ebb_optimizer *optimizer);

/* Follows any change to the settings, which ends the programs that captured a step. */
void ebbi_settings_changed(ebb_optimizer *optimizer);

/* The entries' parameters, borrowed, in a list that the caller frees. Fails with no items. */
ebb_tensors ebbi_list_parameters(const ebb_optimizer *optimizer, const char *caller);

#endif
