/* Gather, scatter and advanced indexing: reading and writing by tensors of indices.
 *
 * Each consumes its tensors and returns a copy, as a temporary; a name that ends in _ works in
 * place, as in elementwise.h. Indices are int64 or int32, and one out of range is an error, with
 * nothing written. Only ebb_index and ebb_index_put take negative ones, which count from the end.
 */
#ifndef EBBGRAD_INDEX_H
#define EBBGRAD_INDEX_H

#include "base.h"

/* The entries `index` [n] along `dim`, whose size becomes n. */
EBB_API ebb_tensor ebb_index_select(ebb_tensor x, int dim, ebb_tensor index);

/* For dim 1, result[i][j] = x[i][index[i][j]]. `index` has the rank of `x`, is no larger in the
 * other dimensions, and gives the result its shape. */
EBB_API ebb_tensor ebb_gather(ebb_tensor x, int dim, ebb_tensor index);

/* The reverse: x[i][index[i][j]] = source[i][j], or +=. `source` has x's dtype and is no smaller
 * than `index`, or is of rank 0. NumPy calls the first put_along_axis. */
EBB_API ebb_tensor ebb_scatter(ebb_tensor x, int dim, ebb_tensor index, ebb_tensor source);
EBB_API ebb_tensor ebb_scatter_(ebb_tensor x, int dim, ebb_tensor index, ebb_tensor source);
EBB_API ebb_tensor ebb_scatter_add(ebb_tensor x, int dim, ebb_tensor index, ebb_tensor source);
EBB_API ebb_tensor ebb_scatter_add_(ebb_tensor x, int dim, ebb_tensor index, ebb_tensor source);

/* How ebb_scatter_reduce and ebb_embedding_bag combine elements. */
typedef enum ebb_combiner {
    EBB_COMBINE_SUM,
    EBB_COMBINE_MEAN,
    EBB_COMBINE_AMAX,
    EBB_COMBINE_AMIN,
    EBB_COMBINE_PROD,
} ebb_combiner;

/* NumPy's x[i, :, j] is EBB_TENSORS(i, EBB_NONE, j). The indices broadcast together, and their
 * shape stands in place of their dimensions, or first if those are not neighbours. A bool mask
 * stands for the indices where it holds, in as many dimensions as it has. */
EBB_API ebb_tensor ebb_index(ebb_tensor x, ebb_tensors indices);

/* `x` with `values` written to those elements, or added to them. `values` broadcasts to the shape
 * that ebb_index gives. */
EBB_API ebb_tensor ebb_index_put(ebb_tensor x, ebb_tensors indices, ebb_tensor values,
                                 bool accumulate);
EBB_API ebb_tensor ebb_index_put_(ebb_tensor x, ebb_tensors indices, ebb_tensor values,
                                  bool accumulate);

/* int64 [n, rank]: the index of each element that is not 0, in row-major order. */
EBB_API ebb_tensor ebb_nonzero(ebb_tensor x);

typedef struct ebb_embedding_options {
    EBB_TAKES_ZERO;
    ebb_optional_integer padding_idx; /* such as EBB_GIVEN(0): a row that gets no gradient */
    bool scale_grad_by_freq;          /* divides a row's gradient by the number of its uses */
} ebb_embedding_options;

/* The rows `ids` [...] of `weight` [count, width], as [..., width]. */
EBB_API ebb_tensor ebb_embedding(ebb_tensor ids, ebb_tensor weight);
EBB_API ebb_tensor ebb_embedding_with(ebb_tensor ids, ebb_tensor weight,
                                      ebb_embedding_options options);

#endif
