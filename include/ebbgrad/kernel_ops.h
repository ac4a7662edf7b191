/* Ops with kernels or backward formulas of their own. Each consumes its tensors and returns a
 * temporary; a form that ends in _ writes to its first tensor, and returns that. A pointer gets
 * a further result, unless it is NULL. An empty list means PyTorch's default, and for dimensions
 * all of them. ./dev record writes this file from the declarations in ops/. */
#ifndef EBBGRAD_KERNEL_OPS_H
#define EBBGRAD_KERNEL_OPS_H

/* clang-format off */
#include "base.h"
#include "image.h"

/* The angle of the point (y, x): atan(x / y), in the right quadrant. */
EBB_API ebb_tensor ebb_atan2(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_atan2_(ebb_tensor x, ebb_tensor y);

/* 1 with each probability in x, and else 0, in the dtype of x. */
EBB_API ebb_tensor ebb_bernoulli(ebb_tensor x);

/* x << y. A shift that is negative or too long gives 0. */
EBB_API ebb_tensor ebb_bitwise_left_shift(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_left_shift_(ebb_tensor x, ebb_tensor y);

/* x >> y, which keeps the sign. A shift that is negative or too long leaves only that. */
EBB_API ebb_tensor ebb_bitwise_right_shift(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_right_shift_(ebb_tensor x, ebb_tensor y);

/* The lower triangle L with L @ L^T = x, for symmetric positive-definite matrices. It reads only
 * their lower triangle. */
EBB_API ebb_tensor ebb_cholesky(ebb_tensor x);

/* The magnitude of x with the sign of y. */
EBB_API ebb_tensor ebb_copysign(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_copysign_(ebb_tensor x, ebb_tensor y);

/* The determinant of each square matrix. */
EBB_API ebb_tensor ebb_det(ebb_tensor x);

/* The eigenvalues of symmetric matrices in ascending order, and their eigenvectors as columns.
 * It reads only the lower triangle, or the upper. */
EBB_API ebb_tensor ebb_eigh(ebb_tensor x, bool upper, ebb_tensor *eigenvectors);

/* x less its whole part, which keeps the sign. */
EBB_API ebb_tensor ebb_frac(ebb_tensor x);
EBB_API ebb_tensor ebb_frac_(ebb_tensor x);

/* Samples x [n, channels, h, w] at the points of grid [n, rows, columns, 2], each an x and a y
 * from -1 to 1; or likewise volumes. It has no second gradient. */
EBB_API ebb_tensor ebb_grid_sample(ebb_tensor x, ebb_tensor grid, ebb_sample_mode mode,
                                   ebb_border padding_mode, bool align_corners);

/* sqrt(x * x + y * y), with no overflow. */
EBB_API ebb_tensor ebb_hypot(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_hypot_(ebb_tensor x, ebb_tensor y);

/* The inverse of each square matrix. It fails for a singular one. */
EBB_API ebb_tensor ebb_inverse(ebb_tensor x);

/* x + weight * (end - x): linear interpolation. */
EBB_API ebb_tensor ebb_lerp(ebb_tensor x, ebb_tensor end, ebb_tensor weight);
EBB_API ebb_tensor ebb_lerp_(ebb_tensor x, ebb_tensor end, ebb_tensor weight);

/* The recurrence h[i] = x[i] * h[i - 1] + terms[i] along dim, from h[0] = terms[0]. With no
 * terms it is the running product. `reverse` starts at the end. These may be EBB_NONE: terms. */
EBB_API ebb_tensor ebb_linear_scan(ebb_tensor x, ebb_tensor terms, int64_t dim, bool reverse);

/* log(exp(x) + exp(y)), with no overflow. */
EBB_API ebb_tensor ebb_logaddexp(ebb_tensor x, ebb_tensor y);

/* log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first clamped to the range
 * from eps to 1 - eps. */
EBB_API ebb_tensor ebb_logit(ebb_tensor x, double eps);
EBB_API ebb_tensor ebb_logit_(ebb_tensor x, double eps);

/* The pseudoinverse. Singular values up to max(atol, rtol * the greatest) count as 0. An rtol of
 * NaN means 0 if there is an atol, and else the dtype's precision times the longer side. */
EBB_API ebb_tensor ebb_pinv(ebb_tensor x, double atol, double rtol);

/* Derivative number n of digamma. */
EBB_API ebb_tensor ebb_polygamma(ebb_tensor x, int64_t n);
EBB_API ebb_tensor ebb_polygamma_(ebb_tensor x, int64_t n);

/* The int64 index at which each value would go into a sorted vector, or into its own row of
 * sorted ones: before equal elements, or if `right` after them. */
EBB_API ebb_tensor ebb_searchsorted(ebb_tensor sorted_sequence, ebb_tensor x, bool right);

/* sin(pi x) / (pi x), and 1 at 0. */
EBB_API ebb_tensor ebb_sinc(ebb_tensor x);
EBB_API ebb_tensor ebb_sinc_(ebb_tensor x);

/* The sign of each square matrix's determinant, and the logarithm of its magnitude. */
EBB_API ebb_tensor ebb_slogdet(ebb_tensor x, ebb_tensor *logabsdet);

/* The solution of x @ result = b, for square matrices x and right sides b [..., n, k]. It fails
 * for a singular matrix. */
EBB_API ebb_tensor ebb_solve(ebb_tensor x, ebb_tensor b);

/* As solve, and reads only one triangle of x; with `unitriangular`, not even its diagonal, which
 * counts as ones. */
EBB_API ebb_tensor ebb_solve_triangular(ebb_tensor x, ebb_tensor b, bool upper, bool unitriangular);

/* x = U @ diag(S) @ Vh, with the singular values S in descending order. With full_matrices, U
 * and Vh are square. */
EBB_API ebb_tensor ebb_svd(ebb_tensor x, bool full_matrices, ebb_tensor *S, ebb_tensor *Vh);

/* x * log(y), and 0 where x is 0 and y is no NaN. */
EBB_API ebb_tensor ebb_xlogy(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_xlogy_(ebb_tensor x, ebb_tensor y);
/* clang-format on */

#endif
