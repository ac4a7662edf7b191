/* Elementwise ops.
 *
 * Each consumes its tensors and returns a temporary. Operands broadcast and dtypes are promoted as
 * in PyTorch; shapes that do not broadcast are an error. A name that ends in _ writes into its
 * first argument, does not consume it and returns it; ebb_apply_in_place lists its errors.
 * A _scalar form takes ebb_real_for(x, y) as its second operand.
 */
#ifndef EBBGRAD_ELEMENTWISE_H
#define EBBGRAD_ELEMENTWISE_H

#include "error.h"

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

/* The same four. An integer `x` gives float32. */
EBB_API ebb_tensor ebb_add_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_add_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_sub_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_sub_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_mul_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_mul_scalar_(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_div_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_div_scalar_(ebb_tensor x, double y);

/* The first three with ebb_integer_for(x, y), which leaves an integer `x` an integer. */
EBB_API ebb_tensor ebb_add_integer(ebb_tensor x, int64_t y);
EBB_API ebb_tensor ebb_add_integer_(ebb_tensor x, int64_t y);
EBB_API ebb_tensor ebb_sub_integer(ebb_tensor x, int64_t y);
EBB_API ebb_tensor ebb_sub_integer_(ebb_tensor x, int64_t y);
EBB_API ebb_tensor ebb_mul_integer(ebb_tensor x, int64_t y);
EBB_API ebb_tensor ebb_mul_integer_(ebb_tensor x, int64_t y);

/* x + alpha * y. Fails for integers unless `alpha` is whole. */
EBB_API ebb_tensor ebb_add_scaled(ebb_tensor x, ebb_tensor y, double alpha);
EBB_API ebb_tensor ebb_add_scaled_(ebb_tensor x, ebb_tensor y, double alpha);

/* x / y rounded down, or toward 0, in their own dtype; and what each leaves, which has the
 * sign of y, or of x. They fail for bool, and for an integer y of 0. */
EBB_API ebb_tensor ebb_floor_divide(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_floor_divide_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_trunc_divide(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_trunc_divide_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_remainder(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_remainder_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_fmod(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_fmod_(ebb_tensor x, ebb_tensor y);

/* x to the power y. Fails for bool, and for integers if y is negative and of rank 0. */
EBB_API ebb_tensor ebb_pow(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_pow_(ebb_tensor x, ebb_tensor y);

/* The same. */
EBB_API ebb_tensor ebb_pow_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_pow_scalar_(ebb_tensor x, double y);

/* The greater or the lesser; NaN if either is. Equal operands share the gradient. */
EBB_API ebb_tensor ebb_maximum(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_maximum_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_minimum(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_minimum_(ebb_tensor x, ebb_tensor y);

/* min(max(x, low), high). One bound may be EBB_NONE. Fails for bool. */
EBB_API ebb_tensor ebb_clamp(ebb_tensor x, ebb_tensor low, ebb_tensor high);
EBB_API ebb_tensor ebb_clamp_(ebb_tensor x, ebb_tensor low, ebb_tensor high);

/* The same; write INFINITY for no bound. */
EBB_API ebb_tensor ebb_clamp_scalar(ebb_tensor x, double low, double high);
EBB_API ebb_tensor ebb_clamp_scalar_(ebb_tensor x, double low, double high);

/* -x and |x|. They fail for bool. */
EBB_API ebb_tensor ebb_neg(ebb_tensor x);
EBB_API ebb_tensor ebb_neg_(ebb_tensor x);
EBB_API ebb_tensor ebb_abs(ebb_tensor x);
EBB_API ebb_tensor ebb_abs_(ebb_tensor x);

/* -1, 0 or 1; 0 for NaN. */
EBB_API ebb_tensor ebb_sign(ebb_tensor x);
EBB_API ebb_tensor ebb_sign_(ebb_tensor x);

/* To a whole number: down, up, the nearest with ties to even, or toward 0. They fail for bool. */
EBB_API ebb_tensor ebb_floor(ebb_tensor x);
EBB_API ebb_tensor ebb_floor_(ebb_tensor x);
EBB_API ebb_tensor ebb_ceil(ebb_tensor x);
EBB_API ebb_tensor ebb_ceil_(ebb_tensor x);
EBB_API ebb_tensor ebb_round(ebb_tensor x);
EBB_API ebb_tensor ebb_round_(ebb_tensor x);
EBB_API ebb_tensor ebb_trunc(ebb_tensor x);
EBB_API ebb_tensor ebb_trunc_(ebb_tensor x);

/* As in math.h, with rsqrt(x) = 1 / sqrt(x) and reciprocal(x) = 1 / x. Integers give float32. */
EBB_API ebb_tensor ebb_sqrt(ebb_tensor x);
EBB_API ebb_tensor ebb_sqrt_(ebb_tensor x);
EBB_API ebb_tensor ebb_rsqrt(ebb_tensor x);
EBB_API ebb_tensor ebb_rsqrt_(ebb_tensor x);
EBB_API ebb_tensor ebb_reciprocal(ebb_tensor x);
EBB_API ebb_tensor ebb_reciprocal_(ebb_tensor x);
EBB_API ebb_tensor ebb_exp(ebb_tensor x);
EBB_API ebb_tensor ebb_exp_(ebb_tensor x);
EBB_API ebb_tensor ebb_expm1(ebb_tensor x);
EBB_API ebb_tensor ebb_expm1_(ebb_tensor x);
EBB_API ebb_tensor ebb_log(ebb_tensor x);
EBB_API ebb_tensor ebb_log_(ebb_tensor x);
EBB_API ebb_tensor ebb_log1p(ebb_tensor x);
EBB_API ebb_tensor ebb_log1p_(ebb_tensor x);
EBB_API ebb_tensor ebb_sin(ebb_tensor x);
EBB_API ebb_tensor ebb_sin_(ebb_tensor x);
EBB_API ebb_tensor ebb_cos(ebb_tensor x);
EBB_API ebb_tensor ebb_cos_(ebb_tensor x);
EBB_API ebb_tensor ebb_erf(ebb_tensor x);
EBB_API ebb_tensor ebb_erf_(ebb_tensor x);
EBB_API ebb_tensor ebb_acos(ebb_tensor x);
EBB_API ebb_tensor ebb_acos_(ebb_tensor x);
EBB_API ebb_tensor ebb_acosh(ebb_tensor x);
EBB_API ebb_tensor ebb_acosh_(ebb_tensor x);
EBB_API ebb_tensor ebb_asin(ebb_tensor x);
EBB_API ebb_tensor ebb_asin_(ebb_tensor x);
EBB_API ebb_tensor ebb_asinh(ebb_tensor x);
EBB_API ebb_tensor ebb_asinh_(ebb_tensor x);
EBB_API ebb_tensor ebb_atan(ebb_tensor x);
EBB_API ebb_tensor ebb_atan_(ebb_tensor x);
EBB_API ebb_tensor ebb_atanh(ebb_tensor x);
EBB_API ebb_tensor ebb_atanh_(ebb_tensor x);
EBB_API ebb_tensor ebb_cosh(ebb_tensor x);
EBB_API ebb_tensor ebb_cosh_(ebb_tensor x);
EBB_API ebb_tensor ebb_erfc(ebb_tensor x);
EBB_API ebb_tensor ebb_erfc_(ebb_tensor x);
EBB_API ebb_tensor ebb_exp2(ebb_tensor x);
EBB_API ebb_tensor ebb_exp2_(ebb_tensor x);
EBB_API ebb_tensor ebb_log10(ebb_tensor x);
EBB_API ebb_tensor ebb_log10_(ebb_tensor x);
EBB_API ebb_tensor ebb_log2(ebb_tensor x);
EBB_API ebb_tensor ebb_log2_(ebb_tensor x);
EBB_API ebb_tensor ebb_sinh(ebb_tensor x);
EBB_API ebb_tensor ebb_sinh_(ebb_tensor x);
EBB_API ebb_tensor ebb_tan(ebb_tensor x);
EBB_API ebb_tensor ebb_tan_(ebb_tensor x);
EBB_API ebb_tensor ebb_lgamma(ebb_tensor x);
EBB_API ebb_tensor ebb_lgamma_(ebb_tensor x);

/* The inverse of erf. */
EBB_API ebb_tensor ebb_erfinv(ebb_tensor x);
EBB_API ebb_tensor ebb_erfinv_(ebb_tensor x);

/* `x` in another dtype, or a view if it has that one. Reals are rounded toward 0. */
EBB_API ebb_tensor ebb_cast(ebb_tensor x, ebb_dtype dtype);

/* A copy with its own storage. Gradients flow through it. */
EBB_API ebb_tensor ebb_clone(ebb_tensor x);

/* Overwrites `x` with `source`, broadcast to its shape and cast to its dtype. */
EBB_API ebb_tensor ebb_copy_(ebb_tensor x, ebb_tensor source);

/* As ebb_copy_, and consumes `target` too, for a view that is made only to be written:
 * ebb_copy_into(ebb_narrow(cache, 0, step, 1), row). */
EBB_API ebb_status ebb_copy_into(ebb_tensor target, ebb_tensor source);

/* Overwrites every element with `value`, or with 0. An integer dtype rounds it toward 0, and fails
 * if it cannot hold that. */
EBB_API ebb_tensor ebb_fill_(ebb_tensor x, double value);
EBB_API ebb_tensor ebb_zero_(ebb_tensor x);

/* `x` where the bool `condition` holds, and `y` elsewhere. */
EBB_API ebb_tensor ebb_where(ebb_tensor condition, ebb_tensor x, ebb_tensor y);

/* `x`, with `value` where the bool `mask` holds. */
EBB_API ebb_tensor ebb_masked_fill(ebb_tensor x, ebb_tensor mask, double value);
EBB_API ebb_tensor ebb_masked_fill_(ebb_tensor x, ebb_tensor mask, double value);

#endif
