/* Ops that are composites of others. Each consumes its tensors and returns a temporary; a form
 * that ends in _ writes to its first tensor, and returns that. A pointer gets a further result,
 * unless it is NULL. An empty list means PyTorch's default, and for dimensions all of them.
 * ./dev record writes this file from the declarations in ops/. */
#ifndef EBBGRAD_COMPOSITE_H
#define EBBGRAD_COMPOSITE_H

/* clang-format off */
#include "base.h"
#include "index.h"
#include "init.h"
#include "loss.h"
#include "reduction.h"

/* The means of as many windows of a volume as give the result these sizes. */
EBB_API ebb_tensor ebb_adaptive_avg_pool3d(ebb_tensor x, ebb_integers output_size);

/* The greatest element of as many windows as give the last dimensions these sizes, and each
 * winner's int64 index among those dimensions. */
EBB_API ebb_tensor ebb_adaptive_max_pool(ebb_tensor x, ebb_integers output_size,
                                         ebb_tensor *indices);

/* x + value * tensor1 / tensor2. */
EBB_API ebb_tensor ebb_addcdiv(ebb_tensor x, ebb_tensor tensor1, ebb_tensor tensor2, double value);
EBB_API ebb_tensor ebb_addcdiv_(ebb_tensor x, ebb_tensor tensor1, ebb_tensor tensor2, double value);

/* x + value * tensor1 * tensor2. */
EBB_API ebb_tensor ebb_addcmul(ebb_tensor x, ebb_tensor tensor1, ebb_tensor tensor2, double value);
EBB_API ebb_tensor ebb_addcmul_(ebb_tensor x, ebb_tensor tensor1, ebb_tensor tensor2, double value);

/* beta * x + alpha * mat1 @ mat2, for two matrices. */
EBB_API ebb_tensor ebb_addmm(ebb_tensor x, ebb_tensor mat1, ebb_tensor mat2, double beta,
                             double alpha);
EBB_API ebb_tensor ebb_addmm_(ebb_tensor x, ebb_tensor mat1, ebb_tensor mat2, double beta,
                              double alpha);

/* beta * x + alpha * mat @ vec, for a matrix and a vector. */
EBB_API ebb_tensor ebb_addmv(ebb_tensor x, ebb_tensor mat, ebb_tensor vec, double beta,
                             double alpha);
EBB_API ebb_tensor ebb_addmv_(ebb_tensor x, ebb_tensor mat, ebb_tensor vec, double beta,
                              double alpha);

/* The grid for grid_sample that affine maps theta [n, 2, 3] make for images of `size`, [n,
 * channels, h, w]; or likewise for volumes. */
EBB_API ebb_tensor ebb_affine_grid(ebb_tensor theta, ebb_integers size, bool align_corners);

/* Dropout that keeps the mean and variance of SELU's results: a dropped element takes SELU's
 * lowest value. */
EBB_API ebb_tensor ebb_alpha_dropout(ebb_tensor x, double p, bool training);
EBB_API ebb_tensor ebb_alpha_dropout_(ebb_tensor x, double p, bool training);

/* A view of the storage of x with these sizes and strides. The offset counts from the start of
 * the storage, and a negative one means that of x. A view that needs a gradient must lie within
 * x. */
EBB_API ebb_tensor ebb_as_strided(ebb_tensor x, ebb_integers size, ebb_integers stride,
                                  int64_t storage_offset);

/* The mean of each window of a volume. */
EBB_API ebb_tensor ebb_avg_pool3d(ebb_tensor x, ebb_integers kernel_size, ebb_integers stride,
                                  ebb_integers padding, bool ceil_mode, bool count_include_pad,
                                  int64_t divisor_override);

/* beta * x + alpha * batch1 @ batch2, for two batches of as many matrices. */
EBB_API ebb_tensor ebb_baddbmm(ebb_tensor x, ebb_tensor batch1, ebb_tensor batch2, double beta,
                               double alpha);
EBB_API ebb_tensor ebb_baddbmm_(ebb_tensor x, ebb_tensor batch1, ebb_tensor batch2, double beta,
                                double alpha);

/* x @ weight[k] @ y + bias[k] for each k: x [..., m], y [..., n] and weight [out, m, n] give
 * [..., out]. These may be EBB_NONE: bias. */
EBB_API ebb_tensor ebb_bilinear(ebb_tensor x, ebb_tensor y, ebb_tensor weight, ebb_tensor bias);

/* How often each number from 0 to the greatest occurs in a vector of integers, or the sum of its
 * weights. The result has minlength entries at least. These may be EBB_NONE: weights. */
EBB_API ebb_tensor ebb_bincount(ebb_tensor x, ebb_tensor weights, int64_t minlength);

/* A matrix with these along its diagonal, and zeros elsewhere. A vector counts as one row. */
EBB_API ebb_tensor ebb_block_diag(ebb_tensors tensors);

/* The p-norm of the difference of each row of x1 [..., m, k] and each of x2 [..., n, k], as
 * [..., m, n]. `by_matmul` is for a p of 2: it is faster, and loses digits for rows that are
 * close. */
EBB_API ebb_tensor ebb_cdist(ebb_tensor x1, ebb_tensor x2, double p, bool by_matmul);

/* x if that is positive, else alpha * (exp(x / alpha) - 1). */
EBB_API ebb_tensor ebb_celu(ebb_tensor x, double alpha);
EBB_API ebb_tensor ebb_celu_(ebb_tensor x, double alpha);

/* Interleaves the groups of channels of [n, channels, ...]. */
EBB_API ebb_tensor ebb_channel_shuffle(ebb_tensor x, int64_t groups);

/* The solution of A @ result = x, from the Cholesky factor of A. */
EBB_API ebb_tensor ebb_cholesky_solve(ebb_tensor x, ebb_tensor factor, bool upper);

/* The factor, in float64, that brings a norm down to max_norm: min(max_norm / (norm + 1e-6), 1). */
EBB_API ebb_tensor ebb_clip_coefficient(ebb_tensor norm, double max_norm);

/* The reverse of im2col: adds each column to its window of images of output_size. It is
 * PyTorch's nn.functional.fold. */
EBB_API ebb_tensor ebb_col2im(ebb_tensor x, ebb_integers output_size, ebb_integers kernel_size,
                              ebb_integers dilation, ebb_integers padding, ebb_integers stride);

/* conv2d with a depth: x [batch, in, d, h, w] and weight [out, in / groups, kd, kh, kw]. These
 * may be EBB_NONE: bias. */
EBB_API ebb_tensor ebb_conv3d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias, ebb_integers stride,
                              ebb_integers padding, ebb_integers dilation, int64_t groups,
                              bool same_padding);

/* conv_transpose2d for x [batch, in, length] and weight [in, out / groups, k]. These may be
 * EBB_NONE: bias. */
EBB_API ebb_tensor ebb_conv_transpose1d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                        ebb_integers stride, ebb_integers padding,
                                        ebb_integers output_padding, int64_t groups,
                                        ebb_integers dilation);

/* conv_transpose2d with a depth: x [batch, in, d, h, w] and weight [in, out / groups, kd, kh,
 * kw]. These may be EBB_NONE: bias. */
EBB_API ebb_tensor ebb_conv_transpose3d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                        ebb_integers stride, ebb_integers padding,
                                        ebb_integers output_padding, int64_t groups,
                                        ebb_integers dilation);

/* For the cosine of each pair of rows: 1 - that where the target is 1, and max(0, that - margin)
 * where it is -1. */
EBB_API ebb_tensor ebb_cosine_embedding_loss(ebb_tensor input1, ebb_tensor input2,
                                             ebb_tensor target, double margin,
                                             ebb_reduction reduction);

/* The cosine of the angle between the vectors along dim. The two broadcast, and no norm counts
 * as less than eps. */
EBB_API ebb_tensor ebb_cosine_similarity(ebb_tensor x1, ebb_tensor x2, int64_t dim, double eps);

/* How many elements over dim are not 0, as int64. */
EBB_API ebb_tensor ebb_count_nonzero(ebb_tensor x, ebb_integers dim);

/* The cross products of vectors of three elements along dim. */
EBB_API ebb_tensor ebb_cross(ebb_tensor x, ebb_tensor y, int64_t dim);

/* The CTC loss of log_probs [steps, n, classes], for targets [n, longest] or end to end. A mean
 * divides each loss by its target's length. With through_softmax the gradient is PyTorch's,
 * which is right once it has passed back through log_softmax. It has no second gradient. */
EBB_API ebb_tensor ebb_ctc_loss(ebb_tensor log_probs, ebb_tensor targets, ebb_tensor input_lengths,
                                ebb_tensor target_lengths, int64_t blank, ebb_reduction reduction,
                                bool zero_infinity, bool through_softmax);

/* The greatest element so far along dim, and its index. */
EBB_API ebb_tensor ebb_cummax(ebb_tensor x, int64_t dim, ebb_tensor *indices);

/* The least element so far along dim, and its index. */
EBB_API ebb_tensor ebb_cummin(ebb_tensor x, int64_t dim, ebb_tensor *indices);

/* The running product along dim. Integers and bools give int64. */
EBB_API ebb_tensor ebb_cumprod(ebb_tensor x, int64_t dim);
EBB_API ebb_tensor ebb_cumprod_(ebb_tensor x, int64_t dim);

/* Degrees as radians. */
EBB_API ebb_tensor ebb_deg2rad(ebb_tensor x);
EBB_API ebb_tensor ebb_deg2rad_(ebb_tensor x);

/* A vector as a diagonal matrix, or a copy of a matrix's diagonal. */
EBB_API ebb_tensor ebb_diag(ebb_tensor x, int64_t diagonal);

/* Matrices in dim1 and dim2 that have the last dimension of x on a diagonal, and zeros
 * elsewhere. */
EBB_API ebb_tensor ebb_diag_embed(ebb_tensor x, int64_t offset, int64_t dim1, int64_t dim2);

/* A view of the diagonals of the matrices in dim1 and dim2, as its last dimension. A positive
 * offset is above the main one. */
EBB_API ebb_tensor ebb_diagonal(ebb_tensor x, int64_t offset, int64_t dim1, int64_t dim2);

/* The differences of neighbours along dim, taken n times over. For bools, whether they differ. */
EBB_API ebb_tensor ebb_diff(ebb_tensor x, int64_t n, int64_t dim);

/* The derivative of lgamma. */
EBB_API ebb_tensor ebb_digamma(ebb_tensor x);
EBB_API ebb_tensor ebb_digamma_(ebb_tensor x);

/* Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and the
 * rest are divided by 1 - p. */
EBB_API ebb_tensor ebb_dropout2d(ebb_tensor x, double p, bool training);
EBB_API ebb_tensor ebb_dropout2d_(ebb_tensor x, double p, bool training);

/* Combines the rows of `weight` that the vector x names, in bags that begin at `offsets`. Each
 * row may first be scaled. An empty bag gives zeros, and row padding_idx, unless that is
 * negative, does not count. These may be EBB_NONE: per_sample_weights. */
EBB_API ebb_tensor ebb_embedding_bag(ebb_tensor x, ebb_tensor weight, ebb_tensor offsets,
                                     ebb_tensor per_sample_weights, ebb_combiner mode,
                                     int64_t padding_idx);

/* Draws from the exponential distribution with this rate, in the shape and dtype of `like`. None
 * is 0. */
EBB_API ebb_tensor ebb_exponential_like(ebb_tensor like, double rate);

/* The greater of x and y, or the other where one is NaN. */
EBB_API ebb_tensor ebb_fmax(ebb_tensor x, ebb_tensor y);

/* The lesser of x and y, or the other where one is NaN. */
EBB_API ebb_tensor ebb_fmin(ebb_tensor x, ebb_tensor y);

/* The negative log-likelihood of targets, for normal distributions with means x and variances of
 * at least eps. `full` adds the constant term. */
EBB_API ebb_tensor ebb_gaussian_nll_loss(ebb_tensor x, ebb_tensor target, ebb_tensor var, bool full,
                                         double eps, ebb_reduction reduction);

/* The gated linear unit: the first half of x along dim, times the sigmoid of the second. */
EBB_API ebb_tensor ebb_glu(ebb_tensor x, int64_t dim);

/* A product for each group, as a mixture of experts needs. An operand of rank 3 has a matrix per
 * group, and one of rank 2 is cut where `offs` says each group ends: x by rows, y by columns,
 * and if both are, along the sum. What lies past the last group gives zeros. These may be
 * EBB_NONE: offs. */
EBB_API ebb_tensor ebb_grouped_mm(ebb_tensor x, ebb_tensor y, ebb_tensor offs);

/* A draw from the Gumbel-softmax distribution with temperature tau. If `hard` it is one-hot, and
 * has the soft draw's gradient. */
EBB_API ebb_tensor ebb_gumbel_softmax(ebb_tensor logits, double tau, bool hard, int64_t dim);

/* 0 where |x| is at most lambd, and else x. */
EBB_API ebb_tensor ebb_hardshrink(ebb_tensor x, double lambd);

/* Clamps each element to the range from min_val to max_val. */
EBB_API ebb_tensor ebb_hardtanh(ebb_tensor x, double min_val, double max_val);
EBB_API ebb_tensor ebb_hardtanh_(ebb_tensor x, double min_val, double max_val);

/* 0 where x is negative, 1 where it is positive, and `values` where it is 0. */
EBB_API ebb_tensor ebb_heaviside(ebb_tensor x, ebb_tensor values);

/* x where the target is 1, and max(0, margin - x) where it is -1. */
EBB_API ebb_tensor ebb_hinge_embedding_loss(ebb_tensor x, ebb_tensor target, double margin,
                                            ebb_reduction reduction);

/* How many elements fall into each of so many equal bins from min to max, in the dtype of x.
 * Equal bounds mean the least and greatest element. */
EBB_API ebb_tensor ebb_histc(ebb_tensor x, int64_t bins, double min, double max);

/* Joins vectors end to end, and other tensors along dimension 1. */
EBB_API ebb_tensor ebb_hstack(ebb_tensors tensors);

/* The windows of [batch, channels, h, w] as columns: [batch, channels * kh * kw, windows]. It is
 * PyTorch's nn.functional.unfold. */
EBB_API ebb_tensor ebb_im2col(ebb_tensor x, ebb_integers kernel_size, ebb_integers dilation,
                              ebb_integers padding, ebb_integers stride);

/* x with alpha times each entry of `source` along dim added to the entry that `index` names for
 * it. */
EBB_API ebb_tensor ebb_index_add(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor source,
                                 double alpha);
EBB_API ebb_tensor ebb_index_add_(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor source,
                                  double alpha);

/* x with the entries `index` along dim replaced by those of `source`. */
EBB_API ebb_tensor ebb_index_copy(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor source);
EBB_API ebb_tensor ebb_index_copy_(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor source);

/* x with `value`, of rank 0, in the entries `index` along dim. */
EBB_API ebb_tensor ebb_index_fill(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor value);
EBB_API ebb_tensor ebb_index_fill_(ebb_tensor x, int64_t dim, ebb_tensor index, ebb_tensor value);

/* Normalises each channel of each sample of x [batch, channels, ...] by its own statistics, and
 * moves the running ones toward their mean over the batch. Without use_input_stats it uses the
 * running ones. These may be EBB_NONE: running_mean, running_var, weight, bias. */
EBB_API ebb_tensor ebb_instance_norm(ebb_tensor x, ebb_tensor running_mean, ebb_tensor running_var,
                                     ebb_tensor weight, ebb_tensor bias, bool use_input_stats,
                                     double momentum, double eps);

/* Whether |x - y| <= atol + rtol * |y|, for each pair of elements. An infinity is close only to
 * itself, and a NaN to a NaN only with equal_nan. */
EBB_API ebb_tensor ebb_isclose(ebb_tensor x, ebb_tensor y, double rtol, double atol,
                               bool equal_nan);

/* Whether each of `elements` is among test_elements; or with `invert`, whether it is not. */
EBB_API ebb_tensor ebb_isin(ebb_tensor elements, ebb_tensor test_elements, bool assume_unique,
                            bool invert);

/* Whether each element is minus infinity. */
EBB_API ebb_tensor ebb_isneginf(ebb_tensor x);

/* Whether each element is infinity. */
EBB_API ebb_tensor ebb_isposinf(ebb_tensor x);

/* The Kullback-Leibler divergence target * (log(target) - x), where x holds log-probabilities;
 * with log_target, so does the target. */
EBB_API ebb_tensor ebb_kl_div(ebb_tensor x, ebb_tensor target, ebb_reduction reduction,
                              bool log_target);

/* The Kronecker product: a copy of y for each element of x, times that. */
EBB_API ebb_tensor ebb_kron(ebb_tensor x, ebb_tensor y);

/* The k-th smallest element along dim, counting from 1, and its index. */
EBB_API ebb_tensor ebb_kthvalue(ebb_tensor x, int64_t k, int64_t dim, bool keepdim,
                                ebb_tensor *indices);

/* x times 2 to the power y. */
EBB_API ebb_tensor ebb_ldexp(ebb_tensor x, ebb_tensor y);

/* x / (k + alpha * the mean square over `size` neighbouring channels) ^ beta, for [batch,
 * channels, ...]. */
EBB_API ebb_tensor ebb_local_response_norm(ebb_tensor x, int64_t size, double alpha, double beta,
                                           double k);

/* The logarithm of each square matrix's determinant; NaN if that is negative. */
EBB_API ebb_tensor ebb_logdet(ebb_tensor x);

/* Adds a low-rank correction to `base`, the output of a frozen layer for x: base + linear(scale
 * * linear(dropout(x), lora_a), lora_b). */
EBB_API ebb_tensor ebb_lora(ebb_tensor base, ebb_tensor x, ebb_tensor lora_a, ebb_tensor lora_b,
                            double scale, double dropout_p, bool training);

/* A weight with its low-rank correction folded in: weight + scale * lora_b @ lora_a, in the
 * weight's dtype. */
EBB_API ebb_tensor ebb_lora_merged_weight(ebb_tensor weight, ebb_tensor lora_a, ebb_tensor lora_b,
                                          double scale);

/* max(0, margin - target * (input1 - input2)), for targets of 1 or -1. */
EBB_API ebb_tensor ebb_margin_ranking_loss(ebb_tensor input1, ebb_tensor input2, ebb_tensor target,
                                           double margin, ebb_reduction reduction);

/* x with the first elements of `source`, in row-major order, where the bool mask is true. x and
 * the mask broadcast. */
EBB_API ebb_tensor ebb_masked_scatter(ebb_tensor x, ebb_tensor mask, ebb_tensor source);
EBB_API ebb_tensor ebb_masked_scatter_(ebb_tensor x, ebb_tensor mask, ebb_tensor source);

/* The elements of x where the bool mask is true, as a vector in row-major order. The two
 * broadcast. */
EBB_API ebb_tensor ebb_masked_select(ebb_tensor x, ebb_tensor mask);

/* A norm of the matrices in the last two dimensions. An order of 1 or infinity gives the
 * greatest sum of magnitudes in a column or a row, and 2 the greatest singular value; their
 * negatives give the least. `nuclear` sums the singular values instead. */
EBB_API ebb_tensor ebb_matrix_norm(ebb_tensor x, double ord, bool nuclear);

/* Each square matrix to the power n. A negative power is that of the inverse. */
EBB_API ebb_tensor ebb_matrix_power(ebb_tensor x, int64_t n);

/* The greatest element of each window of a volume. */
EBB_API ebb_tensor ebb_max_pool3d(ebb_tensor x, ebb_integers kernel_size, ebb_integers stride,
                                  ebb_integers padding, ebb_integers dilation, bool ceil_mode);

/* max_pool3d, and each winner's int64 index in its volume. */
EBB_API ebb_tensor ebb_max_pool3d_with_indices(ebb_tensor x, ebb_integers kernel_size,
                                               ebb_integers stride, ebb_integers padding,
                                               ebb_integers dilation, bool ceil_mode,
                                               ebb_tensor *indices);

/* The middle of all elements, or the lower of two; NaN if any is, or if there are none. Equal
 * elements share the gradient. */
EBB_API ebb_tensor ebb_median(ebb_tensor x);

/* The middle element along dim, or the lower of two, and its index. It is NaN if any is. */
EBB_API ebb_tensor ebb_median_along(ebb_tensor x, int64_t dim, bool keepdim, ebb_tensor *indices);

/* A view in which the dimensions `source` stand at `destination`, and the others keep their
 * order. */
EBB_API ebb_tensor ebb_movedim(ebb_tensor x, ebb_integers source, ebb_integers destination);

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

/* For scores [n, classes]: the sum over the other classes of max(0, margin - the target's score
 * + theirs) ^ p, over the number of classes, times the target's weight. These may be EBB_NONE:
 * weight. */
EBB_API ebb_tensor ebb_multi_margin_loss(ebb_tensor x, ebb_tensor target, ebb_tensor weight,
                                         int64_t p, double margin, ebb_reduction reduction);

/* The binary cross-entropy of logits, weighted, and averaged over the last dimension. These may
 * be EBB_NONE: weight. */
EBB_API ebb_tensor ebb_multilabel_soft_margin_loss(ebb_tensor x, ebb_tensor target,
                                                   ebb_tensor weight, ebb_reduction reduction);

/* x with numbers in place of NaN and the infinities. For those, a NaN means the dtype's largest
 * and lowest. */
EBB_API ebb_tensor ebb_nan_to_num(ebb_tensor x, double nan, double posinf, double neginf);
EBB_API ebb_tensor ebb_nan_to_num_(ebb_tensor x, double nan, double posinf, double neginf);

/* The mean over dim of the elements that are not NaN. */
EBB_API ebb_tensor ebb_nanmean(ebb_tensor x, ebb_integers dim, bool keepdim);

/* The sum over dim, in which NaN counts as 0. */
EBB_API ebb_tensor ebb_nansum(ebb_tensor x, ebb_integers dim, bool keepdim);

/* Brings a matrix near to the closest orthogonal one, by so many steps of X = a X + (b G + c G
 * G) X with G = X X^T, as the Muon optimizer does. */
EBB_API ebb_tensor ebb_newton_schulz(ebb_tensor x, int64_t steps, double a, double b, double c,
                                     double eps);

/* Normal draws with this mean and standard deviation, in the shape and dtype of `like`. */
EBB_API ebb_tensor ebb_normal_like(ebb_tensor like, double mean, double std);

/* x / max(the p-norm of x over dim, eps). */
EBB_API ebb_tensor ebb_normalize(ebb_tensor x, double p, ebb_integers dim, double eps);

/* A random matrix with orthonormal rows or columns, times the gain, in the shape and dtype of
 * `like`, whose later dimensions count as one. */
EBB_API ebb_tensor ebb_orthogonal_like(ebb_tensor like, double gain);

/* The matrix of each element of one vector times each of another. */
EBB_API ebb_tensor ebb_outer(ebb_tensor x, ebb_tensor vec2);

/* The p-norm of x1 - x2 + eps along the last dimension. */
EBB_API ebb_tensor ebb_pairwise_distance(ebb_tensor x1, ebb_tensor x2, double p, double eps,
                                         bool keepdim);

/* Rearranges [..., channels * r * r, h, w] as [..., channels, h * r, w * r], where r is the
 * factor. */
EBB_API ebb_tensor ebb_pixel_shuffle(ebb_tensor x, int64_t upscale_factor);

/* The inverse of pixel_shuffle. */
EBB_API ebb_tensor ebb_pixel_unshuffle(ebb_tensor x, int64_t downscale_factor);

/* The negative log-likelihood of Poisson counts, for rates x or with log_input their logarithms.
 * `full` adds Stirling's term for log(target!). */
EBB_API ebb_tensor ebb_poisson_nll_loss(ebb_tensor x, ebb_tensor target, bool log_input, bool full,
                                        double eps, ebb_reduction reduction);

/* x if that is positive, else weight * x. There is one weight, or one for each channel of [n,
 * channels, ...]. */
EBB_API ebb_tensor ebb_prelu(ebb_tensor x, ebb_tensor weight);

/* The product over dim. Integers and bools give int64. */
EBB_API ebb_tensor ebb_prod(ebb_tensor x, ebb_integers dim, bool keepdim);

/* x = Q @ R, where Q has orthonormal columns and R is upper triangular. If `complete`, Q is
 * square. */
EBB_API ebb_tensor ebb_qr(ebb_tensor x, bool complete, ebb_tensor *R);

/* The quantiles q, a number or a vector from 0 to 1, along dim. A vector gives the result a new
 * first dimension. It is NaN if any element is, unless ignore_nan. */
EBB_API ebb_tensor ebb_quantile(ebb_tensor x, ebb_tensor q, int64_t dim, bool keepdim,
                                ebb_quantile_method interpolation, bool ignore_nan);

/* Radians as degrees. */
EBB_API ebb_tensor ebb_rad2deg(ebb_tensor x);
EBB_API ebb_tensor ebb_rad2deg_(ebb_tensor x);

/* Clamps each element to the range from 0 to 6. */
EBB_API ebb_tensor ebb_relu6(ebb_tensor x);
EBB_API ebb_tensor ebb_relu6_(ebb_tensor x);

/* Scales each entry along dim down, where its p-norm is above maxnorm. */
EBB_API ebb_tensor ebb_renorm(ebb_tensor x, double p, int64_t dim, double maxnorm);
EBB_API ebb_tensor ebb_renorm_(ebb_tensor x, double p, int64_t dim, double maxnorm);

/* A copy with each entry along dim as many times in a row as `repeats` says for it. */
EBB_API ebb_tensor ebb_repeat_each(ebb_tensor x, ebb_tensor repeats, int64_t dim);

/* A copy with each entry along dim so many times in a row. */
EBB_API ebb_tensor ebb_repeat_interleave(ebb_tensor x, int64_t repeats, int64_t dim);

/* Each step's state tanh(linear(x[t]) + linear(the state before)), or with relu, for x [steps,
 * batch, in] and a first state [batch, width]. `reverse` starts at the end. These may be
 * EBB_NONE: input_bias, hidden_bias. */
EBB_API ebb_tensor ebb_rnn_layer(ebb_tensor x, ebb_tensor hidden, ebb_tensor input_weight,
                                 ebb_tensor hidden_weight, ebb_tensor input_bias,
                                 ebb_tensor hidden_bias, bool relu, bool reverse);

/* A copy whose entries are moved on by `shifts` along `dims`, and wrap around. With no
 * dimensions, x counts as a vector. */
EBB_API ebb_tensor ebb_roll(ebb_tensor x, ebb_integers shifts, ebb_integers dims);

/* A copy that is turned k quarter turns, from the first of two dimensions toward the second. */
EBB_API ebb_tensor ebb_rot90(ebb_tensor x, int64_t k, ebb_integers dims);

/* Rounds to so many decimal places, with ties to even. A negative number counts places before
 * the point. */
EBB_API ebb_tensor ebb_round_decimals(ebb_tensor x, int64_t decimals);
EBB_API ebb_tensor ebb_round_decimals_(ebb_tensor x, int64_t decimals);

/* As scatter, but combines all of the elements for one position, with the one that is there if
 * include_self. */
EBB_API ebb_tensor ebb_scatter_reduce(ebb_tensor x, int64_t dim, ebb_tensor index,
                                      ebb_tensor source, ebb_combiner reduce, bool include_self);
EBB_API ebb_tensor ebb_scatter_reduce_(ebb_tensor x, int64_t dim, ebb_tensor index,
                                       ebb_tensor source, ebb_combiner reduce, bool include_self);

/* The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733). */
EBB_API ebb_tensor ebb_selu(ebb_tensor x);
EBB_API ebb_tensor ebb_selu_(ebb_tensor x);

/* Whether each element has its sign bit set, as -0 does. */
EBB_API ebb_tensor ebb_signbit(ebb_tensor x);

/* The Huber loss with delta = beta, divided by beta: quadratic for a difference below beta, and
 * the L1 loss less beta / 2 from there on. */
EBB_API ebb_tensor ebb_smooth_l1_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction,
                                      double beta);

/* log(1 + exp(-target * x)), for targets of 1 or -1. */
EBB_API ebb_tensor ebb_soft_margin_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction);

/* x moved toward 0 by lambd, and no further than to 0. */
EBB_API ebb_tensor ebb_softshrink(ebb_tensor x, double lambd);

/* x / (1 + |x|). */
EBB_API ebb_tensor ebb_softsign(ebb_tensor x);

/* Draws from the gamma distributions with these concentrations and a rate of 1. They have the
 * gradient of the implicit reparameterisation. */
EBB_API ebb_tensor ebb_standard_gamma(ebb_tensor x);

/* gather, with x and the indices broadcast in every other dimension. A negative index counts
 * from the end. */
EBB_API ebb_tensor ebb_take_along_dim(ebb_tensor x, ebb_tensor indices, int64_t dim);

/* x - tanh(x). */
EBB_API ebb_tensor ebb_tanhshrink(ebb_tensor x);

/* The sum of products over pairs of dimensions, one of x and one of y. The result has the other
 * dimensions of x, and then those of y. */
EBB_API ebb_tensor ebb_tensordot(ebb_tensor x, ebb_tensor y, ebb_integers dims_x,
                                 ebb_integers dims_y);

/* x where that is above the threshold, and else `value`. */
EBB_API ebb_tensor ebb_threshold(ebb_tensor x, double threshold, double value);
EBB_API ebb_tensor ebb_threshold_(ebb_tensor x, double threshold, double value);

/* The norm of all the tensors' elements, as if they were one vector, in at least float32. */
EBB_API ebb_tensor ebb_total_norm(ebb_tensors tensors, double norm_type);

/* The sum of a matrix's diagonal. */
EBB_API ebb_tensor ebb_trace(ebb_tensor x);

/* max(0, margin + the anchor's distance from the positive - that from the negative). With
 * `swap`, the positive's distance from the negative counts if it is less. */
EBB_API ebb_tensor ebb_triplet_margin_loss(ebb_tensor anchor, ebb_tensor positive,
                                           ebb_tensor negative, double margin, double p, double eps,
                                           bool swap, ebb_reduction reduction);

/* Normal draws with this mean and standard deviation, given that they lie from low to high, in
 * the shape and dtype of `like`. */
EBB_API ebb_tensor ebb_truncated_normal_like(ebb_tensor like, double mean, double std, double low,
                                             double high);

/* A view of the windows of `size` entries along a dimension, `step` apart. A new last dimension
 * runs along each window. */
EBB_API ebb_tensor ebb_unfold(ebb_tensor x, int64_t dimension, int64_t size, int64_t step);

/* Uniform draws from low to high, in the shape and dtype of `like`. */
EBB_API ebb_tensor ebb_uniform_like(ebb_tensor like, double low, double high);

/* The distinct entries along dimension 0, in order; each entry's index among those; and how
 * often each occurs. If `consecutive`, only neighbours are merged. */
EBB_API ebb_tensor ebb_unique(ebb_tensor x, bool consecutive, ebb_tensor *inverse,
                              ebb_tensor *counts);

/* Draws for a weight like [out, in, ...], with mean 0 and a standard deviation of gain /
 * sqrt(fan). With fan_avg that is Xavier initialisation, and otherwise Kaiming's. */
EBB_API ebb_tensor ebb_variance_scaling(ebb_tensor like, double gain, ebb_fan mode, bool uniform);

/* Joins tensors along dimension 0. A vector counts as one row. */
EBB_API ebb_tensor ebb_vstack(ebb_tensors tensors);
/* clang-format on */

#endif
