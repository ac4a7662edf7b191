/* Reductions. Each consumes its tensors and returns a temporary. A dimension counts from the end if
 * negative; one that is out of range or repeated is an error. Sums accumulate in 64 bits. */
#ifndef EBBGRAD_REDUCTION_H
#define EBBGRAD_REDUCTION_H

#include "base.h"

/* The sum of all elements, of rank 0. Integers and bools give int64. */
EBB_API ebb_tensor ebb_sum(ebb_tensor x);

/* The sum over `dims`, such as EBB_INTEGERS(0, 2); EBB_ALL_DIMS means all. They are dropped from
 * the shape, or left with size 1 by `keepdim`. */
EBB_API ebb_tensor ebb_sum_over(ebb_tensor x, ebb_integers dims, bool keepdim);

/* The mean of all elements, of rank 0; NaN if there are none. Fails unless `x` is floating. */
EBB_API ebb_tensor ebb_mean(ebb_tensor x);

/* The mean over `dims`, shaped as by ebb_sum_over. */
EBB_API ebb_tensor ebb_mean_over(ebb_tensor x, ebb_integers dims, bool keepdim);

/* Sums `x` down to the shape of `like`, whose data is not read: the reverse of broadcasting. Equal
 * shapes give a view. Fails unless `like` broadcasts to `x` and `x` is floating. */
EBB_API ebb_tensor ebb_reduce_as(ebb_tensor x, ebb_tensor like);

/* ebb_reduce_as, to a shape. */
EBB_API ebb_tensor ebb_sum_to_size(ebb_tensor x, ebb_shape shape);

/* The variance over `dims`, and its root. The squares' sum is divided by their number less
 * `correction`, which is 1 for PyTorch's default. They fail unless `x` is floating. */
EBB_API ebb_tensor ebb_var_over(ebb_tensor x, ebb_integers dims, double correction, bool keepdim);
EBB_API ebb_tensor ebb_std_over(ebb_tensor x, ebb_integers dims, double correction, bool keepdim);

/* The same over all elements, of rank 0, with a correction of 1. */
EBB_API ebb_tensor ebb_var(ebb_tensor x);
EBB_API ebb_tensor ebb_std(ebb_tensor x);

/* log(sum(exp(x))) over `dims`, with no overflow. Integers give float32. */
EBB_API ebb_tensor ebb_logsumexp(ebb_tensor x, ebb_integers dims, bool keepdim);

/* sum(|x|^order)^(1 / order) over `dims`. An order of 0 counts what is not 0, and the infinities
 * give the greatest and least |x|. Fails unless `x` is floating. */
EBB_API ebb_tensor ebb_vector_norm(ebb_tensor x, double order, ebb_integers dims, bool keepdim);

/* Whether any element over `dims` is not 0, or all are; as bool. */
EBB_API ebb_tensor ebb_any_over(ebb_tensor x, ebb_integers dims, bool keepdim);
EBB_API ebb_tensor ebb_all_over(ebb_tensor x, ebb_integers dims, bool keepdim);

/* The same over all elements, of rank 0. */
EBB_API ebb_tensor ebb_any(ebb_tensor x);
EBB_API ebb_tensor ebb_all(ebb_tensor x);

/* The running sum along `dim`, in the shape of `x`. Integers and bools give int64. */
EBB_API ebb_tensor ebb_cumsum(ebb_tensor x, int dim);

/* What ebb_quantile gives where a quantile lies between two elements. */
typedef enum ebb_quantile_method {
    EBB_QUANTILE_LINEAR,
    EBB_QUANTILE_LOWER,
    EBB_QUANTILE_HIGHER,
    EBB_QUANTILE_MIDPOINT,
    EBB_QUANTILE_NEAREST,
} ebb_quantile_method;

/* From here on NaN counts as the extreme that is sought, and it is an error to seek one among no
 * elements. `indices`, unless NULL, gets int64 indices as a temporary. */

/* The greatest or least over `dims`. Equal elements share the gradient. */
EBB_API ebb_tensor ebb_amax(ebb_tensor x, ebb_integers dims, bool keepdim);
EBB_API ebb_tensor ebb_amin(ebb_tensor x, ebb_integers dims, bool keepdim);

/* The same over all elements, of rank 0. */
EBB_API ebb_tensor ebb_max(ebb_tensor x);
EBB_API ebb_tensor ebb_min(ebb_tensor x);

/* The int64 index of the first greatest or least element along `dim`. */
EBB_API ebb_tensor ebb_argmax(ebb_tensor x, int dim, bool keepdim);
EBB_API ebb_tensor ebb_argmin(ebb_tensor x, int dim, bool keepdim);

/* That element, which alone gets the gradient. */
EBB_API ebb_tensor ebb_max_along(ebb_tensor x, int dim, bool keepdim, ebb_tensor *indices);
EBB_API ebb_tensor ebb_min_along(ebb_tensor x, int dim, bool keepdim, ebb_tensor *indices);

/* `x` in order along `dim`, with NaN as the greatest; or only the indices. Equal elements keep
 * their order. */
EBB_API ebb_tensor ebb_sort(ebb_tensor x, int dim, bool descending, ebb_tensor *indices);
EBB_API ebb_tensor ebb_argsort(ebb_tensor x, int dim, bool descending);

/* The first `k` of that order, from the greatest on if `largest`. Fails if there are fewer. */
EBB_API ebb_tensor ebb_topk(ebb_tensor x, int64_t k, int dim, bool largest, ebb_tensor *indices);

#endif
