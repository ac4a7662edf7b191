/* Reductions. Each consumes its tensors and returns a temporary. A dimension counts from the end if
 * negative; one that is out of range or repeated is an error. Sums accumulate in 64 bits. */
#ifndef EBBGRAD_REDUCTION_H
#define EBBGRAD_REDUCTION_H

#include "base.h"

/* The sum of all elements, of rank 0. Integers and bools give int64. */
EBB_API ebb_tensor ebb_sum(ebb_tensor x);

/* The sum over `dims`, such as EBB_INTEGERS(0, 2); an empty list means all. They are dropped from
 * the shape, or left with size 1 by `keepdim`. */
EBB_API ebb_tensor ebb_sum_over(ebb_tensor x, ebb_integers dims, bool keepdim);

/* The mean of all elements, of rank 0; NaN if there are none. Fails unless `x` is floating. */
EBB_API ebb_tensor ebb_mean(ebb_tensor x);

/* The mean over `dims`, shaped as by ebb_sum_over. */
EBB_API ebb_tensor ebb_mean_over(ebb_tensor x, ebb_integers dims, bool keepdim);

/* Sums `x` down to the shape of `like`, whose data is not read: the reverse of broadcasting. Equal
 * shapes give a view. Fails unless `like` broadcasts to `x` and `x` is floating. */
EBB_API ebb_tensor ebb_reduce_as(ebb_tensor x, ebb_tensor like);

/* The int64 place of the first greatest element along `dim`; NaN counts as greatest. Fails for
 * bool, and if that dimension is empty. */
EBB_API ebb_tensor ebb_argmax(ebb_tensor x, int dim, bool keepdim);

#endif
