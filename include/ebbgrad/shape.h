/* Views, and ops that rearrange elements.
 *
 * Each consumes its tensors and returns a temporary. A view shares its storage and version with
 * `x`, and gradients flow through it, even after in-place writes. A dimension counts from the end
 * if negative, and is an error out of range. The data of a `like` argument is never read.
 */
#ifndef EBBGRAD_SHAPE_H
#define EBBGRAD_SHAPE_H

#include "error.h"

/* The same elements in another shape, in which one size may be -1. It is a view where strides
 * allow, else a copy. Fails if the number of elements differs. */
EBB_API ebb_tensor ebb_reshape(ebb_tensor x, ebb_shape shape);

/* As ebb_reshape, but fails where that would copy. */
EBB_API ebb_tensor ebb_view(ebb_tensor x, ebb_shape shape);

/* ebb_reshape to the shape of `like`. */
EBB_API ebb_tensor ebb_reshape_as(ebb_tensor x, ebb_tensor like);

/* ebb_reshape that merges dimensions `start_dim` to `end_dim`, both included. Fails if they are in
 * the wrong order. */
EBB_API ebb_tensor ebb_flatten(ebb_tensor x, int start_dim, int end_dim);

/* A view in which `dim` is split into `sizes`, of which one may be -1. */
EBB_API ebb_tensor ebb_unflatten(ebb_tensor x, int dim, ebb_shape sizes);

/* A view without those of `dims`, or of EBB_ALL_DIMS, that have size 1. */
EBB_API ebb_tensor ebb_squeeze(ebb_tensor x, ebb_integers dims);

/* A view with a new dimension of size 1, which becomes number `dim`. */
EBB_API ebb_tensor ebb_unsqueeze(ebb_tensor x, int dim);

/* A view with two dimensions swapped. */
EBB_API ebb_tensor ebb_transpose(ebb_tensor x, int dim0, int dim1);

/* A view whose dimension i is x's dims[i]. Fails unless each is named once. */
EBB_API ebb_tensor ebb_permute(ebb_tensor x, ebb_integers dims);

/* A view that is broadcast to `shape`, in which -1 keeps a size. Fails if it cannot be. */
EBB_API ebb_tensor ebb_expand(ebb_tensor x, ebb_shape shape);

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

/* The view of `length` entries from `start` along `dim`. Fails if they are not all there. */
EBB_API ebb_tensor ebb_narrow(ebb_tensor x, int dim, int64_t start, int64_t length);

/* These four cut `x` along `dim` into views, which `parts` gets as temporaries: of `size` each but
 * for the last; of the given sizes; as equal as they can be; and one per entry, without that
 * dimension. They fail unless that makes `count` parts. */
EBB_API ebb_status ebb_split(ebb_tensor x, int64_t size, int dim, ebb_tensor *parts, int count);
EBB_API ebb_status ebb_split_with_sizes(ebb_tensor x, ebb_integers sizes, int dim,
                                        ebb_tensor *parts);
EBB_API ebb_status ebb_chunk(ebb_tensor x, int count, int dim, ebb_tensor *parts);
EBB_API ebb_status ebb_unbind(ebb_tensor x, int dim, ebb_tensor *parts, int count);

/* The tensors end to end along `dim`, or side by side along a new one. Dtypes are promoted, and the
 * other sizes must be equal. */
EBB_API ebb_tensor ebb_cat(ebb_tensors tensors, int dim);
EBB_API ebb_tensor ebb_stack(ebb_tensors tensors, int dim);

/* A copy with `x` so many times along each dimension; more counts add dimensions in front. With
 * fewer, ebb_repeat fails and ebb_tile takes them for the last dimensions. */
EBB_API ebb_tensor ebb_repeat(ebb_tensor x, ebb_integers counts);
EBB_API ebb_tensor ebb_tile(ebb_tensor x, ebb_integers counts);

/* A copy with the order along `dims` reversed. */
EBB_API ebb_tensor ebb_flip(ebb_tensor x, ebb_integers dims);

typedef enum ebb_pad_mode {
    EBB_PAD_CONSTANT,
    EBB_PAD_REFLECT, /* takes less than the size */
    EBB_PAD_REPLICATE,
    EBB_PAD_CIRCULAR, /* takes up to the size */
} ebb_pad_mode;

/* A copy with more entries before and after: `amounts` has a pair for the last dimension, then for
 * the one before it, and so on. A negative amount cuts. `value` is for EBB_PAD_CONSTANT, else 0. */
EBB_API ebb_tensor ebb_pad(ebb_tensor x, ebb_integers amounts, ebb_pad_mode mode, double value);

/* A copy of [..., rows, columns] with zeros above, or below, a diagonal: the main one is 0, and the
 * next above it 1. The forms that end in _ work in place, as in elementwise.h. */
EBB_API ebb_tensor ebb_tril(ebb_tensor x, int64_t diagonal);
EBB_API ebb_tensor ebb_tril_(ebb_tensor x, int64_t diagonal);
EBB_API ebb_tensor ebb_triu(ebb_tensor x, int64_t diagonal);
EBB_API ebb_tensor ebb_triu_(ebb_tensor x, int64_t diagonal);

/* A view if `x` is in row-major order with no gaps, else such a copy. */
EBB_API ebb_tensor ebb_contiguous(ebb_tensor x);

/* A view with no history, through which no gradient flows. */
EBB_API ebb_tensor ebb_detach(ebb_tensor x);

#endif
