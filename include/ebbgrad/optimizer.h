/* Optimizers, with PyTorch's arithmetic.
 *
 * A constructor keeps its own handles to the parameters and consumes none. It returns an optimizer
 * that the caller frees, or NULL with an error pending: for an empty list, a parameter that is
 * repeated or is no floating leaf, a setting out of range, or no memory. Every function accepts
 * that NULL.
 */
#ifndef EBBGRAD_OPTIMIZER_H
#define EBBGRAD_OPTIMIZER_H

#include "error.h"

typedef struct ebb_optimizer ebb_optimizer;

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
    ebb_optional_real beta1;   /* 0.9 unless given */
    ebb_optional_real beta2;   /* 0.999 unless given */
    ebb_optional_real epsilon; /* 1e-8 unless given */
    double weight_decay;       /* 0 means none, in AdamW too, where PyTorch's default is 0.01 */
} ebb_adam_options;

/* Adam, whose weight decay is added to the gradient. It holds two more tensors per parameter. */
EBB_API ebb_optimizer *ebb_adam(ebb_context *context, ebb_tensors parameters, double learning_rate,
                                ebb_adam_options options);

/* AdamW: Adam whose weight decay shrinks the parameter directly. */
EBB_API ebb_optimizer *ebb_adamw(ebb_context *context, ebb_tensors parameters, double learning_rate,
                                 ebb_adam_options options);

/* Releases the parameters' gradients, even while an error is pending. */
EBB_API void ebb_zero_grad(ebb_optimizer *optimizer);

/* Updates each parameter that has a gradient: all of them, or on an error none. It returns the
 * context's pending error, so checking this call checks the whole training step. */
EBB_API ebb_status ebb_step(ebb_optimizer *optimizer);

/* Sets the rate for the steps to come. Fails if it is negative or NaN. */
EBB_API ebb_status ebb_set_learning_rate(ebb_optimizer *optimizer, double learning_rate);

/* The current rate. */
EBB_API double ebb_get_learning_rate(const ebb_optimizer *optimizer);

/* Frees an optimizer, its state and its handles. */
EBB_API void ebb_optimizer_free(ebb_optimizer *optimizer);

#endif
