/* Elementwise ops.
 *
 * Each consumes its tensors and returns a temporary. Operands broadcast and dtypes are promoted as
 * in PyTorch; shapes that do not broadcast are an error. A name that ends in _ writes into its
 * first argument, does not consume it and returns it; ebb_apply_in_place lists its errors.
 */
#ifndef EBBGRAD_ELEMENTWISE_H
#define EBBGRAD_ELEMENTWISE_H

#include "base.h"

/* x + y. */
EBB_API ebb_tensor ebb_add(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_add_(ebb_tensor x, ebb_tensor y);

/* x - y. Fails for bool. */
EBB_API ebb_tensor ebb_sub(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_sub_(ebb_tensor x, ebb_tensor y);

/* x * y. */
EBB_API ebb_tensor ebb_mul(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_mul_(ebb_tensor x, ebb_tensor y);

/* x / y. Integers give float32. */
EBB_API ebb_tensor ebb_div(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_div_(ebb_tensor x, ebb_tensor y);

/* The same four with ebb_real_like(x, y), so an integer `x` gives float32. */
EBB_API ebb_tensor ebb_add_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_add_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_sub_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_sub_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_mul_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_mul_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_div_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_div_scalar_(ebb_tensor x, double y);

/* -x. Fails for bool. */
EBB_API ebb_tensor ebb_neg(ebb_tensor x);
EBB_API ebb_tensor ebb_neg_(ebb_tensor x);

/* max(x, 0). NaN stays NaN. Fails for bool. */
EBB_API ebb_tensor ebb_relu(ebb_tensor x);
EBB_API ebb_tensor ebb_relu_(ebb_tensor x);

/* The hyperbolic tangent. Integers give float32. */
EBB_API ebb_tensor ebb_tanh(ebb_tensor x);
EBB_API ebb_tensor ebb_tanh_(ebb_tensor x);

/* x == y, as bool. */
EBB_API ebb_tensor ebb_eq(ebb_tensor x, ebb_tensor y);

/* `x` in another dtype, or a view if it has that one. Reals are rounded toward 0. */
EBB_API ebb_tensor ebb_cast(ebb_tensor x, ebb_dtype dtype);

/* A copy with its own storage. Gradients flow through it. */
EBB_API ebb_tensor ebb_clone(ebb_tensor x);

/* Overwrites `x` with `source`, broadcast to its shape and cast to its dtype. */
EBB_API ebb_tensor ebb_copy_(ebb_tensor x, ebb_tensor source);

#endif
