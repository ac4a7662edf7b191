/* Ops that are composites of others. Each consumes its tensors and returns a temporary; a form
 * that ends in _ writes to its first tensor, and returns that. ./dev record writes this file
 * from the COMPOSITE_OP declarations in ops/. */
#ifndef EBBGRAD_COMPOSITE_H
#define EBBGRAD_COMPOSITE_H

/* clang-format off */
#include "base.h"
#include "init.h"
#include "loss.h"

/* The factor, in float64, that brings a norm down to max_norm: min(max_norm / (norm + 1e-6), 1). */
EBB_API ebb_tensor ebb_clip_coefficient(ebb_tensor norm, double max_norm);

/* Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and the
 * rest are divided by 1 - p. */
EBB_API ebb_tensor ebb_dropout2d(ebb_tensor x, double p, bool training);
EBB_API ebb_tensor ebb_dropout2d_(ebb_tensor x, double p, bool training);

/* Clamps each element to the range from min_val to max_val. */
EBB_API ebb_tensor ebb_hardtanh(ebb_tensor x, double min_val, double max_val);
EBB_API ebb_tensor ebb_hardtanh_(ebb_tensor x, double min_val, double max_val);

/* Whether |x - y| <= atol + rtol * |y|, for each pair of elements. An infinity is close only to
 * itself, and a NaN to a NaN only with equal_nan. */
EBB_API ebb_tensor ebb_isclose(ebb_tensor x, ebb_tensor y, double rtol, double atol,
                               bool equal_nan);

/* Adds a low-rank correction to `base`, the output of a frozen layer for x: base + linear(scale
 * * linear(dropout(x), lora_a), lora_b). */
EBB_API ebb_tensor ebb_lora(ebb_tensor base, ebb_tensor x, ebb_tensor lora_a, ebb_tensor lora_b,
                            double scale, double dropout_p, bool training);

/* A weight with its low-rank correction folded in: weight + scale * lora_b @ lora_a, in the
 * weight's dtype. */
EBB_API ebb_tensor ebb_lora_merged_weight(ebb_tensor weight, ebb_tensor lora_a, ebb_tensor lora_b,
                                          double scale);

/* The elements of x where the bool mask is true, as a vector in row-major order. The two
 * broadcast. */
EBB_API ebb_tensor ebb_masked_select(ebb_tensor x, ebb_tensor mask);

/* Attention with several heads, before the output projection. Each of query, key and value is
 * [..., length, width], or without batch_first [length, batch, width]. in_proj_weight, [3 *
 * width, width], projects them first if it is given. `allowed` is true where a query may see a
 * key, and key_padding_mask, [..., keys], where none may; either may hold reals to add to the
 * scores instead. These may be EBB_NONE: in_proj_weight, in_proj_bias, allowed,
 * key_padding_mask. */
EBB_API ebb_tensor ebb_multi_head_attention(ebb_tensor query, ebb_tensor key, ebb_tensor value,
                                            ebb_tensor in_proj_weight, ebb_tensor in_proj_bias,
                                            ebb_tensor allowed, ebb_tensor key_padding_mask,
                                            int64_t num_heads, double dropout_p, bool batch_first,
                                            bool is_causal);

/* Normal draws with this mean and standard deviation, in the shape and dtype of `like`. */
EBB_API ebb_tensor ebb_normal_like(ebb_tensor like, double mean, double std);

/* x / max(the p-norm of x over dim, eps). */
EBB_API ebb_tensor ebb_normalize(ebb_tensor x, double p, ebb_integers dim, double eps);

/* Clamps each element to the range from 0 to 6. */
EBB_API ebb_tensor ebb_relu6(ebb_tensor x);
EBB_API ebb_tensor ebb_relu6_(ebb_tensor x);

/* The Huber loss with delta = beta, divided by beta: quadratic for a difference below beta, and
 * the L1 loss less beta / 2 from there on. */
EBB_API ebb_tensor ebb_smooth_l1_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction,
                                      double beta);

/* The norm of all the tensors' elements, as if they were one vector, in at least float32. */
EBB_API ebb_tensor ebb_total_norm(ebb_tensors tensors, double norm_type);

/* Uniform draws from low to high, in the shape and dtype of `like`. */
EBB_API ebb_tensor ebb_uniform_like(ebb_tensor like, double low, double high);

/* Draws for a weight like [out, in, ...], with mean 0 and a standard deviation of gain /
 * sqrt(fan). With fan_avg that is Xavier initialisation, and otherwise Kaiming's. */
EBB_API ebb_tensor ebb_variance_scaling(ebb_tensor like, double gain, ebb_fan mode, bool uniform);
/* clang-format on */

#endif
