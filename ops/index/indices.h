/* What ops with an input of indices share. */
#ifndef OPS_INDEX_INDICES_H
#define OPS_INDEX_INDICES_H

#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/indexed.h"

enum { INDEX_SLOT = EBB_NO_GRADIENT | EBB_INDICES | EBB_ANY_STRIDES };

ebb_status ebbi_check_index_dtype(const ebb_call *call, int input, const char *name);

/* Gives an input as int64 indices along dimension `dim` of `whole`, and checks that each is in
 * range. With `from_end`, negative ones are moved there. The result has any strides, and is a copy
 * only if it must be. */
ebb_status ebbi_read_indices(ebb_call *call, const ebb_array *index, const char *name,
                             const ebb_shape *whole, int dim, bool from_end, ebb_array *indices);

/* Copies what ebbi_read_indices gave to scratch, unless it is contiguous. */
ebb_status ebbi_make_indices_contiguous(ebb_call *call, ebb_array *indices);

/* The inputs of the op `put`, and of put_add, which adds `values` to `x` at the indices. */
enum { PUT_X, PUT_VALUES, PUT_INDICES };

/* Gives input `x` the gradient of gathering its entries `index` along `dim`. */
void ebbi_give_gathered(ebb_backward_call *call, int x, int dim, ebb_tensor index,
                        ebb_tensor gradient);

/* Copies the entries `indices` of `whole` along `dim` to output 0, which has their shape in its
 * position. */
void ebbi_gather_along(ebb_call *call, const ebb_array *whole, int dim, const ebb_array *indices);

/* For each position below `count`, how many of the `boundaries`, a vector of integers, are at or
 * before it: the number of its run. It takes linear time, where a search for each would not. */
ebb_tensor ebbi_number_runs(const ebb_call *call, ebb_tensor boundaries, int64_t count);

/* Moves elements. A scatter starts its output as the input `first`, once nothing can fail. */
ebb_status ebbi_run_movement(ebb_call *call, int first, const struct indexed *indexed,
                             enum movement movement);

#endif
