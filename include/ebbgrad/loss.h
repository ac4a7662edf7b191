/* Losses. They treat their arguments as network.h says. With no reduction there is one loss per
 * target. */
#ifndef EBBGRAD_LOSS_H
#define EBBGRAD_LOSS_H

#include "base.h"

typedef enum ebb_reduction {
    EBB_REDUCTION_MEAN,
    EBB_REDUCTION_SUM,
    EBB_REDUCTION_NONE,
} ebb_reduction;

typedef struct ebb_cross_entropy_options {
    ebb_reduction reduction;
    ebb_optional_integer ignore_index; /* targets that do not count; -100 unless given */
    ebb_tensor weight;                 /* [classes], and consumed; a mean is weighted too */
    double label_smoothing; /* the share of each target that is spread over all classes */
} ebb_cross_entropy_options;

/* The mean of -log softmax(logits)[target], of rank 0. Logits are [classes] or [n, classes, ...];
 * `target` is int64 or uint8, and has their shape without the classes. Or it has their very shape
 * and dtype, and holds probabilities. Fails for a target that is no class and is not ignored. */
EBB_API ebb_tensor ebb_cross_entropy(ebb_tensor logits, ebb_tensor target);

/* As ebb_cross_entropy. */
EBB_API ebb_tensor ebb_cross_entropy_with(ebb_tensor logits, ebb_tensor target,
                                          ebb_cross_entropy_options options);

/* The cross-entropy of ebb_linear(x, weight, bias), which never holds all of those logits, except
 * under create_graph. `x` is [..., features], and `target` [...] has class numbers. */
EBB_API ebb_tensor ebb_linear_cross_entropy(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                            ebb_tensor target, ebb_cross_entropy_options options);

typedef struct ebb_nll_loss_options {
    ebb_reduction reduction;
    ebb_optional_integer ignore_index;
    ebb_tensor weight;
} ebb_nll_loss_options;

/* As ebb_cross_entropy, from log-probabilities and class numbers. */
EBB_API ebb_tensor ebb_nll_loss(ebb_tensor x, ebb_tensor target);
EBB_API ebb_tensor ebb_nll_loss_with(ebb_tensor x, ebb_tensor target, ebb_nll_loss_options options);

typedef struct ebb_loss_options {
    ebb_reduction reduction;
    ebb_tensor
        weight; /* of each loss, in the shape of `x`; consumed. A mean divides by their sum */
} ebb_loss_options;

/* The difference of `x` and `target`, squared or absolute. They broadcast, with a warning if that
 * pairs each element of one with several of the other, both ways: [n, 1] and [n] give [n, n]. */
EBB_API ebb_tensor ebb_mse_loss(ebb_tensor x, ebb_tensor target);
EBB_API ebb_tensor ebb_mse_loss_with(ebb_tensor x, ebb_tensor target, ebb_loss_options options);
EBB_API ebb_tensor ebb_l1_loss(ebb_tensor x, ebb_tensor target);
EBB_API ebb_tensor ebb_l1_loss_with(ebb_tensor x, ebb_tensor target, ebb_loss_options options);

typedef struct ebb_huber_loss_options {
    ebb_reduction reduction;
    ebb_optional_real delta; /* 1 unless given; it must be positive */
    ebb_tensor weight;       /* as above, but a mean divides by the count */
} ebb_huber_loss_options;

/* Likewise: half its square up to `delta`, and growing in a line from there. */
EBB_API ebb_tensor ebb_huber_loss(ebb_tensor x, ebb_tensor target);
EBB_API ebb_tensor ebb_huber_loss_with(ebb_tensor x, ebb_tensor target,
                                       ebb_huber_loss_options options);

/* The tensors are consumed, and broadcast to the logits. */
typedef struct ebb_binary_loss_options {
    ebb_reduction reduction;
    ebb_tensor weight;     /* of each loss */
    ebb_tensor pos_weight; /* of its part for a target of 1 */
} ebb_binary_loss_options;

/* The cross-entropy of sigmoid(logits) and a `target` of their shape. */
EBB_API ebb_tensor ebb_binary_cross_entropy_with_logits(ebb_tensor logits, ebb_tensor target);
EBB_API ebb_tensor ebb_binary_cross_entropy_with_logits_with(ebb_tensor logits, ebb_tensor target,
                                                             ebb_binary_loss_options options);

/* The same from probabilities, with each logarithm held above -100. Fails for an element of either
 * outside [0, 1], and for a pos_weight. The form with logits keeps more digits. */
EBB_API ebb_tensor ebb_binary_cross_entropy(ebb_tensor x, ebb_tensor target);
EBB_API ebb_tensor ebb_binary_cross_entropy_with(ebb_tensor x, ebb_tensor target,
                                                 ebb_binary_loss_options options);

#endif
