/* Views, and ops that rearrange elements.
 *
 * Each consumes its tensors and returns a temporary. A view shares its storage and version with
 * `x`, and gradients flow through it, even after in-place writes. A dimension counts from the end
 * if negative, and is an error out of range. The data of a `like` argument is never read.
 */
#ifndef EBBGRAD_SHAPE_H
#define EBBGRAD_SHAPE_H

#include "base.h"

/* The same elements in another shape, in which one size may be -1. It is a view where strides
 * allow, else a copy. Fails if the number of elements differs. */
EBB_API ebb_tensor ebb_reshape(ebb_tensor x, ebb_shape shape);

/* ebb_reshape to the shape of `like`. */
EBB_API ebb_tensor ebb_reshape_as(ebb_tensor x, ebb_tensor like);

/* ebb_reshape that merges dimensions `start_dim` to `end_dim`, both included. Fails if they are in
 * the wrong order. */
EBB_API ebb_tensor ebb_flatten(ebb_tensor x, int start_dim, int end_dim);

/* A view with a new dimension of size 1, which becomes number `dim`. */
EBB_API ebb_tensor ebb_unsqueeze(ebb_tensor x, int dim);

/* A view with two dimensions swapped. */
EBB_API ebb_tensor ebb_transpose(ebb_tensor x, int dim0, int dim1);

/* A view that is broadcast to the shape of `like`. Fails if it cannot be. */
EBB_API ebb_tensor ebb_expand_as(ebb_tensor x, ebb_tensor like);

/* As a slice's `end`: up to the last element. */
#define EBB_END INT64_MAX

/* The view start:end:step along `dim`. As in Python, negative bounds count from the end and bounds
 * are clamped. Fails unless `step` is positive. */
EBB_API ebb_tensor ebb_slice(ebb_tensor x, int dim, int64_t start, int64_t end, int64_t step);

/* The view at `index` along `dim`, without that dimension. A negative index counts from the end;
 * one out of range is an error. */
EBB_API ebb_tensor ebb_select(ebb_tensor x, int dim, int64_t index);

/* A copy of the entries `index` [n], int64 or int32, along `dim`, whose size becomes n. Fails for
 * an index that is negative or too large. */
EBB_API ebb_tensor ebb_index_select(ebb_tensor x, int dim, ebb_tensor index);

/* A view if `x` is in row-major order with no gaps, else such a copy. */
EBB_API ebb_tensor ebb_contiguous(ebb_tensor x);

/* A view with no history, through which no gradient flows. */
EBB_API ebb_tensor ebb_detach(ebb_tensor x);

#endif
