/* Ops that make tensors. Each returns a temporary, and fails as tensor.h says. */
#ifndef EBBGRAD_CREATION_H
#define EBBGRAD_CREATION_H

#include "base.h"

/* Every element is `value`. Fails if an integer dtype cannot hold it. */
EBB_API ebb_tensor ebb_full(ebb_context *context, ebb_shape shape, double value, ebb_dtype dtype);

/* Every element is 0. */
EBB_API ebb_tensor ebb_zeros(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* Every element is 1. */
EBB_API ebb_tensor ebb_ones(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* Uniform in [0, 1). Fails unless the dtype is floating. */
EBB_API ebb_tensor ebb_rand(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* Normal with mean 0 and variance 1. Fails unless the dtype is floating. */
EBB_API ebb_tensor ebb_randn(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* int64, uniform in [low, high). Fails if that range is empty. */
EBB_API ebb_tensor ebb_randint(ebb_context *context, int64_t low, int64_t high, ebb_shape shape);

/* int64 [count]: 0 to count - 1, shuffled. */
EBB_API ebb_tensor ebb_randperm(ebb_context *context, int64_t count);

/* As ebb_empty and the first five above, with the shape and dtype of `like`, which is consumed and
 * whose data is not read. All but the random ones have its order in memory too. */
EBB_API ebb_tensor ebb_empty_like(ebb_tensor like);
EBB_API ebb_tensor ebb_full_like(ebb_tensor like, double value);
EBB_API ebb_tensor ebb_zeros_like(ebb_tensor like);
EBB_API ebb_tensor ebb_ones_like(ebb_tensor like);
EBB_API ebb_tensor ebb_rand_like(ebb_tensor like);
EBB_API ebb_tensor ebb_randn_like(ebb_tensor like);

/* start, start + step and so on, short of `end`. Fails unless the steps lead toward `end`. */
EBB_API ebb_tensor ebb_arange(ebb_context *context, double start, double end, double step,
                              ebb_dtype dtype);

/* `steps` evenly spaced numbers from `start` to `end`, both included. */
EBB_API ebb_tensor ebb_linspace(ebb_context *context, double start, double end, int64_t steps,
                                ebb_dtype dtype);

/* [rows, columns], with ones on the diagonal and zeros elsewhere. */
EBB_API ebb_tensor ebb_eye(ebb_context *context, int64_t rows, int64_t columns, ebb_dtype dtype);

/* Consumes `weights`, [classes] or [n, classes], and draws `count` int64 indices from each row, in
 * proportion. Fails for a weight that is negative or not finite, for a row of zeros, and without
 * replacement for more draws than classes. */
EBB_API ebb_tensor ebb_multinomial(ebb_tensor weights, int64_t count, bool replacement);

/* Consumes int64 `classes` [...], and gives int64 [..., count] with a 1 at each one's index. A
 * count of -1 means one more than the greatest. Fails for a class out of range. */
EBB_API ebb_tensor ebb_one_hot(ebb_tensor classes, int64_t count);

#endif
