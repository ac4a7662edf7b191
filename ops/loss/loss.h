/* What losses share. */
#ifndef OPS_LOSS_LOSS_H
#define OPS_LOSS_LOSS_H

#include "ops/elementwise/elementwise.h"
#include "runtime/dtype.h"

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

/* A sum on its way to a mean, which in 16 bits would overflow. */
static inline ebb_tensor wide_sum(ebb_tensor x)
{
    return is_narrow(ebb_dtype_of(x)) ? APPLY(wide_sum, NULL, x) : ebb_sum(x);
}

/* The sum of the losses over `total`, in their dtype. */
static inline ebb_tensor mean_over(ebb_tensor losses, ebb_tensor total)
{
    ebb_dtype dtype = ebb_dtype_of(losses);
    ebb_tensor mean = ebb_div(wide_sum(losses), total);
    return ebb_dtype_of(mean) == dtype ? mean : ebb_cast(mean, dtype);
}

#endif
