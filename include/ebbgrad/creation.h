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

#endif
