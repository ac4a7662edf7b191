/* Activations. They treat their arguments as elementwise.h says, and fail unless `x` is floating,
 * where nothing else is said. */
#ifndef EBBGRAD_ACTIVATION_H
#define EBBGRAD_ACTIVATION_H

#include "base.h"

/* max(x, 0). NaN stays NaN. It takes integers too. */
EBB_API ebb_tensor ebb_relu(ebb_tensor x);
EBB_API ebb_tensor ebb_relu_(ebb_tensor x);

/* x if that is positive, else negative_slope * x. */
EBB_API ebb_tensor ebb_leaky_relu(ebb_tensor x, double negative_slope);
EBB_API ebb_tensor ebb_leaky_relu_(ebb_tensor x, double negative_slope);

/* x if that is positive, else alpha * (exp(x) - 1). */
EBB_API ebb_tensor ebb_elu(ebb_tensor x, double alpha);
EBB_API ebb_tensor ebb_elu_(ebb_tensor x, double alpha);

/* The hyperbolic tangent, and 1 / (1 + exp(-x)). Integers give float32. */
EBB_API ebb_tensor ebb_tanh(ebb_tensor x);
EBB_API ebb_tensor ebb_tanh_(ebb_tensor x);
EBB_API ebb_tensor ebb_sigmoid(ebb_tensor x);
EBB_API ebb_tensor ebb_sigmoid_(ebb_tensor x);

/* x * sigmoid(x). */
EBB_API ebb_tensor ebb_silu(ebb_tensor x);
EBB_API ebb_tensor ebb_silu_(ebb_tensor x);

/* x * tanh(softplus(x)), and log(sigmoid(x)). */
EBB_API ebb_tensor ebb_mish(ebb_tensor x);
EBB_API ebb_tensor ebb_mish_(ebb_tensor x);
EBB_API ebb_tensor ebb_logsigmoid(ebb_tensor x);
EBB_API ebb_tensor ebb_logsigmoid_(ebb_tensor x);

/* clamp(x + 3, 0, 6) / 6, and x times that. */
EBB_API ebb_tensor ebb_hardsigmoid(ebb_tensor x);
EBB_API ebb_tensor ebb_hardsigmoid_(ebb_tensor x);
EBB_API ebb_tensor ebb_hardswish(ebb_tensor x);
EBB_API ebb_tensor ebb_hardswish_(ebb_tensor x);

/* silu(gate) * up, the product of a gated MLP. Its node keeps only those two, and the lean mode
 * rebuilds the product from them. */
EBB_API ebb_tensor ebb_swiglu(ebb_tensor gate, ebb_tensor up);

/* x times the normal distribution's function of x. */
EBB_API ebb_tensor ebb_gelu(ebb_tensor x);
EBB_API ebb_tensor ebb_gelu_(ebb_tensor x);

/* Its approximation by tanh, which GPT-2 uses. */
EBB_API ebb_tensor ebb_gelu_tanh(ebb_tensor x);

/* log(1 + exp(beta * x)) / beta, or x where beta * x is above `threshold`. PyTorch's defaults are 1
 * and 20. */
EBB_API ebb_tensor ebb_softplus(ebb_tensor x, double beta, double threshold);

/* exp(x) / sum(exp(x)) along `dim`, which must be in range; and its logarithm. */
EBB_API ebb_tensor ebb_softmax(ebb_tensor x, int dim);
EBB_API ebb_tensor ebb_log_softmax(ebb_tensor x, int dim);

/* If `training`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p). Else
 * gives a view. Fails unless `p` is in [0, 1]. */
EBB_API ebb_tensor ebb_dropout(ebb_tensor x, double p, bool training);

#endif
