/* What losses share. */
#ifndef OPS_LOSS_H
#define OPS_LOSS_H

#include "ops/elementwise.h"

enum { DEFAULT_IGNORE_INDEX = -100 };

extern const char *const ebbi_reductions[];

/* clang-format off */
#define IGNORE_ATTRIBUTE {"ignore_index", EBB_ATTRIBUTE_CLASS, {.integer = DEFAULT_IGNORE_INDEX}}
#define REDUCTION_ATTRIBUTE {"reduction", EBB_ATTRIBUTE_CHOICE, .choices = ebbi_reductions}
/* clang-format on */

static inline int class_dim(int logits_rank)
{
    return logits_rank > 1 ? 1 : 0;
}

/* Checks scores in input 0 and class numbers in input 1. */
ebb_status ebbi_check_classes(const ebb_call *call);

static inline ebb_tensor reduce_losses(ebb_tensor losses, ebb_value reduction)
{
    return reduction.integer == EBB_REDUCTION_MEAN  ? ebb_mean(losses)
           : reduction.integer == EBB_REDUCTION_SUM ? ebb_sum(losses)
                                                    : losses;
}

#endif
