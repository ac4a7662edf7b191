/* Optimizers, with PyTorch's arithmetic.
 *
 * A constructor keeps its own handles to the parameters and consumes none. It returns an optimizer
 * that the caller frees, or NULL with an error pending: for an empty list, a parameter that is
 * repeated or is no floating leaf, a setting out of range, or no memory. Every function accepts
 * that NULL. A 16-bit parameter has float32 state, and a remainder so that no update is lost.
 */
#ifndef EBBGRAD_OPTIMIZER_H
#define EBBGRAD_OPTIMIZER_H

#include "update.h"

typedef struct ebb_optimizer ebb_optimizer;

/* The optimizer of any update op (see update.h), which must outlive it. Settings that are not given
 * have their defaults. The three below are this, for the ops sgd_update and adam_update. */
EBB_API ebb_optimizer *ebb_optimizer_create(ebb_context *context, const ebb_op *update,
                                            ebb_tensors parameters, ebb_settings settings);

/* The update op that it applies; NULL for NULL. */
EBB_API const ebb_op *ebb_optimizer_op(const ebb_optimizer *optimizer);

typedef struct ebb_sgd_options {
    double momentum;
    double dampening;
    double weight_decay;
    bool nesterov; /* needs a momentum and no dampening */
} ebb_sgd_options;

/* Stochastic gradient descent. With a momentum it holds one more tensor per parameter. */
EBB_API ebb_optimizer *ebb_sgd(ebb_context *context, ebb_tensors parameters, double learning_rate,
                               ebb_sgd_options options);

typedef struct ebb_adam_options {
    EBB_TAKES_ZERO;
    ebb_optional_real beta1; /* 0.9 unless given */
    ebb_optional_real beta2; /* 0.999 unless given */
    ebb_optional_real eps;   /* 1e-8 unless given */
    double weight_decay;     /* 0 means none, in AdamW too, where PyTorch's default is 0.01 */
} ebb_adam_options;

/* Adam, whose weight decay is added to the gradient. It holds two more tensors per parameter. */
EBB_API ebb_optimizer *ebb_adam(ebb_context *context, ebb_tensors parameters, double learning_rate,
                                ebb_adam_options options);

/* AdamW: Adam whose weight decay shrinks the parameter directly. */
EBB_API ebb_optimizer *ebb_adamw(ebb_context *context, ebb_tensors parameters, double learning_rate,
                                 ebb_adam_options options);

/* What is not given is as in the optimizer's first group, number 0. To turn a setting off, write
 * EBB_GIVEN_REAL(0). */
typedef struct ebb_group_options {
    EBB_TAKES_ZERO;
    ebb_optional_real learning_rate, weight_decay;
    ebb_optional_real momentum;          /* SGD only */
    ebb_optional_real beta1, beta2, eps; /* Adam and AdamW only */
} ebb_group_options;

/* Gives parameters settings of their own, and returns the new group's number. They may be new to
 * the optimizer, or leave group 0. Fails, with -1, as a constructor does, or for one in another
 * group. */
EBB_API int ebb_add_parameter_group(ebb_optimizer *optimizer, ebb_tensors parameters,
                                    ebb_group_options options);

/* The same, with any settings of the optimizer's update op. Fails for one that changes its kind. */
EBB_API int ebb_add_parameter_group_with(ebb_optimizer *optimizer, ebb_tensors parameters,
                                         ebb_settings settings);

/* Releases the parameters' gradients, even while an error is pending. */
EBB_API void ebb_zero_grad(ebb_optimizer *optimizer);

/* Updates each parameter that has a gradient: all of them, or on an error none. It returns the
 * context's pending error, so checking this call checks the whole training step. */
EBB_API ebb_status ebb_step(ebb_optimizer *optimizer);

/* Makes backward update each parameter that now needs a gradient as soon as that is whole, and
 * release it, so that the gradients never all exist. ebb_step then only ends the step. A step that
 * fails may have changed some parameters. Clipping, create_graph and a second gradient for a
 * parameter in one step are errors. Fails if a parameter has a gradient. */
EBB_API ebb_status ebb_set_step_in_backward(ebb_optimizer *optimizer, bool enabled);

/* The number of steps that succeeded. */
EBB_API int64_t ebb_step_count(const ebb_optimizer *optimizer);

/* Sets the rate of group 0, and of the groups that have none of their own. Fails if it is negative
 * or NaN. */
EBB_API ebb_status ebb_set_learning_rate(ebb_optimizer *optimizer, double learning_rate);

/* Group 0's rate, before the schedule's factor. */
EBB_API double ebb_get_learning_rate(const ebb_optimizer *optimizer);

/* The same two for one group. They fail for a number that is no group's. */
EBB_API ebb_status ebb_set_group_learning_rate(ebb_optimizer *optimizer, int group,
                                               double learning_rate);
EBB_API double ebb_get_group_learning_rate(const ebb_optimizer *optimizer, int group);

/* A factor for the learning rates: the product of three parts, each off while its steps are 0. The
 * last two start when the warm-up ends. */
typedef struct ebb_schedule {
    int64_t warmup_steps; /* a line from 1 / warmup_steps at the first step to 1 at the last */
    int64_t cosine_steps; /* half a cosine wave from 1 down to final_factor, where it then stays */
    double final_factor;
    int64_t step_size;       /* every so many steps, times gamma */
    ebb_optional_real gamma; /* 0.1 unless given */
} ebb_schedule;

/* The factor for a step, counted from 0. */
EBB_API double ebb_schedule_factor(ebb_schedule schedule, int64_t step);

/* Makes each step use the factor for ebb_step_count. Fails for a field that is negative. */
EBB_API ebb_status ebb_set_schedule(ebb_optimizer *optimizer, ebb_schedule schedule);

/* Scales the parameters' gradients down, if need be, so that their joint 2-norm is at most
 * `max_norm`. Returns the norm from before, or NaN on failure. Consumes nothing. */
EBB_API double ebb_clip_grad_norm(ebb_tensors parameters, double max_norm);

/* Clamps each element of the gradients to [-limit, limit]. */
EBB_API ebb_status ebb_clip_grad_value(ebb_tensors parameters, double limit);

/* Frees an optimizer, its state and its handles. */
EBB_API void ebb_optimizer_free(ebb_optimizer *optimizer);

#endif
