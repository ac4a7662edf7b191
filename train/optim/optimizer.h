/* What an optimizer is made of. */
#ifndef TRAIN_OPTIM_OPTIMIZER_H
#define TRAIN_OPTIM_OPTIMIZER_H

#include "ebbgrad/ebbgrad.h"

/* The attributes of the ops sgd_update and adam_update. */
enum { LEARNING_RATE, WEIGHT_DECAY, STEP };
enum { MOMENTUM = STEP + 1, DAMPENING, NESTEROV };
enum { BETA1 = STEP + 1, BETA2, EPSILON, DECOUPLED, ATTRIBUTE_COUNT };
enum { MAX_STATES = 2 };

struct group {
    ebb_value attributes[ATTRIBUTE_COUNT];
    bool has_own_rate;
};

struct entry {
    ebb_tensor parameter;
    ebb_tensor states[MAX_STATES]; /* made when the parameter first has a gradient */
    ebb_tensor gradient;           /* during a step */
    int64_t steps;
    int group;
    bool is_done; /* backward has updated it, in the step that is under way */
};

struct ebb_optimizer {
    ebb_context *context;
    const ebb_op *update;
    bool is_adam;
    int64_t steps;
    ebb_schedule schedule;
    struct group *groups;
    struct entry *entries; /* in the order of their groups, as PyTorch numbers them */
    int group_count, entry_count;
    struct step_hooks *hooks; /* while it steps in backward */
};

static inline int count_states(const ebb_optimizer *optimizer, const struct group *group)
{
    if (optimizer->is_adam)
        return 2;
    return group->attributes[MOMENTUM].real != 0 ? 1 : 0;
}

/* Fails for a setting that is out of range. */
void ebbi_check_group(const ebb_optimizer *optimizer, const char *op, const struct group *group);

struct entry *ebbi_find_entry(const ebb_optimizer *optimizer, ebb_tensor parameter);

/* The two halves of a parameter's step, if it has a gradient. Only the first can fail. */
void ebbi_prepare_update(const ebb_optimizer *optimizer, struct entry *entry);
void ebbi_update(ebb_optimizer *optimizer, struct entry *entry);

#endif
