/* An optimizer's parameter groups and per-parameter state. */
#ifndef TRAIN_OPTIM_OPTIMIZER_H
#define TRAIN_OPTIM_OPTIMIZER_H

#include "train/optim/settings.h"

struct group {
    ebb_value attributes[EBB_MAX_ATTRIBUTES]; /* of the update op */
    bool has_own_rate;
};

struct entry {
    ebb_tensor parameter;
    ebb_tensor
        states[EBB_MAX_SLOTS]; /* by the input's index; made by the first step that needs it */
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
    struct entry *entries; /* in the order of their groups, as PyTorch numbers them */
    int group_count, entry_count;
    ebb_step_hooks *hooks; /* while it steps in backward */
};

/* ebb_optimizer_create, whose errors name `caller`. */
ebb_optimizer *ebbi_optimizer_create(ebb_context *context, const char *caller, const ebb_op *op,
                                     ebb_tensors parameters, ebb_settings settings);

/* The entries' parameters, borrowed, in a list that the caller frees. Fails with no items. */
ebb_tensors ebbi_list_parameters(const ebb_optimizer *optimizer, const char *caller);

#endif
