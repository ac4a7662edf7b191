/* The ops of neural networks.
 *
 * Each consumes its tensors and returns a temporary. Inputs must be floating and of one dtype,
 * class indices aside, and have the shapes stated; anything else is an error. A `bias` may be
 * EBB_NONE. A zeroed options struct means PyTorch's defaults.
 */
#ifndef EBBGRAD_NETWORK_H
#define EBBGRAD_NETWORK_H

#include "base.h"

/* [..., n, k] times [..., k, m] gives [..., n, m], with leading dimensions broadcast. A vector [k]
 * counts as one row on the left or one column on the right, which the result then lacks. */
EBB_API ebb_tensor ebb_matmul(ebb_tensor x, ebb_tensor y);

/* x [..., in], weight [out, in] and bias [out] give [..., out]. */
EBB_API ebb_tensor ebb_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias);

/* Pairs are {height, width}. */
typedef struct ebb_conv2d_options {
    int64_t stride[2];   /* {0, 0} means 1 */
    int64_t padding[2];  /* zeros on both sides */
    int64_t dilation[2]; /* {0, 0} means 1 */
    int64_t groups;      /* 0 means 1 */
} ebb_conv2d_options;

/* x [batch, in, h, w], weight [out, in / groups, kh, kw] and bias [out] give [batch, out, h', w'].
 * The batch dimension may be missing. Fails if the kernel is larger than the padded image. */
EBB_API ebb_tensor ebb_conv2d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                              ebb_conv2d_options options);

/* Pairs are {height, width}. */
typedef struct ebb_pool2d_options {
    int64_t kernel_size[2]; /* required */
    int64_t stride[2];      /* {0, 0} means the kernel size */
    int64_t padding[2];     /* at most half the kernel size */
    int64_t dilation[2];    /* {0, 0} means 1 */
    bool ceil_mode;         /* keeps a last window that hangs over the edge */
} ebb_pool2d_options;

/* The greatest element of each window: [batch, channels, h, w] gives [batch, channels, h', w']. The
 * batch dimension may be missing. Of equal elements the first gets the gradient; NaN wins. */
EBB_API ebb_tensor ebb_max_pool2d(ebb_tensor x, ebb_pool2d_options options);

/* If `training`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p). Else
 * gives a view. Fails unless `p` is in [0, 1]. */
EBB_API ebb_tensor ebb_dropout(ebb_tensor x, double p, bool training);

/* exp(x) / sum(exp(x)) along `dim`, which must be in range. */
EBB_API ebb_tensor ebb_softmax(ebb_tensor x, int dim);

typedef enum ebb_reduction {
    EBB_REDUCTION_MEAN,
    EBB_REDUCTION_SUM,
    EBB_REDUCTION_NONE,
} ebb_reduction;

typedef struct ebb_cross_entropy_options {
    ebb_reduction reduction;
    ebb_optional_integer ignore_index; /* targets that do not count; -100 unless given */
} ebb_cross_entropy_options;

/* The mean of -log softmax(logits)[target], of rank 0. Logits are [classes] or [n, classes, ...];
 * `target` is int64 or uint8, and has their shape without the classes. Fails for a target that is
 * no class and is not ignored. */
EBB_API ebb_tensor ebb_cross_entropy(ebb_tensor logits, ebb_tensor target);

/* As ebb_cross_entropy. With no reduction the result has the target's shape. */
EBB_API ebb_tensor ebb_cross_entropy_with(ebb_tensor logits, ebb_tensor target,
                                          ebb_cross_entropy_options options);

#endif
