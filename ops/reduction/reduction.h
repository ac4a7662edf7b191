/* What reductions share. Their first two attributes are the dimensions and keepdim. */
#ifndef OPS_REDUCTION_REDUCTION_H
#define OPS_REDUCTION_REDUCTION_H

#include "ops/elementwise/elementwise.h"

enum { DIMS, KEEPDIM };

/* clang-format off */
#define DIMS_ATTRIBUTE {"dim", EBB_ATTRIBUTE_DIMS}
#define REDUCTION_ATTRIBUTES DIMS_ATTRIBUTE, {"keepdim", EBB_ATTRIBUTE_FLAG}
/* clang-format on */

#define REDUCTION_VALUES(dims, keepdim) EBB_VALUES({.integers = (dims)}, {.flag = (keepdim)})

/* The reduced dimensions as a mask. An empty list means all. */
ebb_status ebbi_reduced_dims(const ebb_call *call, const ebb_shape *shape, unsigned *dims);

/* The shape rules of a reduction that keeps input 0's dtype: any, or only a floating one. */
ebb_status ebbi_infer_reduced(ebb_call *call);
ebb_status ebbi_infer_reduced_real(ebb_call *call);

/* A view of a result of the node's, or of its gradient, in the shape of input 0. */
static inline ebb_tensor unreduced(ebb_backward_call *call, ebb_tensor result)
{
    return APPLY(unreduce, call->attributes, result, ebb_input_like(call, 0));
}

/* How many elements of `like` go into each result, as a tensor: no call's size is then frozen. */
static inline ebb_tensor term_count(ebb_tensor like, const ebb_value *attributes)
{
    return APPLY(reduced_count, attributes, like);
}

/* A contiguous array at `data` of the results of reducing `x`, with size 1 in the mask `dims`. */
static inline ebb_array kept_results(void *data, ebb_dtype dtype, const ebb_array *x, unsigned dims)
{
    ebb_array kept = {.data = data, .dtype = dtype, .shape = x->shape};
    for (int dim = 0; dim < x->shape.rank; dim++)
        if (dims >> dim & 1)
            kept.shape.sizes[dim] = 1;
    ebbi_set_contiguous(&kept);
    return kept;
}

/* Makes a reduction's terms from a part of `x` and the same part of `centre`. It consumes both. */
typedef ebb_tensor term_function(const ebb_call *call, ebb_tensor x, ebb_tensor centre);

/* For a composed forward: the sum of such terms, over the call's dimensions and with its keepdim.
 * `centre` is EBB_NONE, or has x's shape. A 16-bit `x` is widened a block at a time, so that terms
 * and sum are float32. Borrows `x`, and consumes `centre`. */
ebb_tensor ebbi_sum_terms(ebb_call *call, ebb_tensor x, ebb_tensor centre, term_function *term);

/* For a composed forward: a sum over the call's dimensions and with its keepdim, in one pass with
 * no tensor of terms and no gradient. It is of x's squares, in float32 at least, or of its elements
 * other than NaN. `x` must be floating and have values, and is borrowed. */
enum direct_terms { SQUARES, NUMBERS };
ebb_tensor ebbi_sum_directly(ebb_call *call, ebb_tensor x, enum direct_terms kind);

/* The shape of a reduction's result. */
ebb_status ebbi_reduced_shape(const ebb_call *call, const ebb_shape *shape, ebb_shape *result);

/* Whether a float32 or float64 kernel takes the rows of `x`. A 16-bit row is widened only if it is
 * short, since a row may be a whole tensor. */
static inline bool has_real_rows(const ebb_array *x, int dim)
{
    return is_floating(x->dtype) && (!is_narrow(x->dtype) || size_along(x, dim) <= 4096);
}

/* For each element, the product of the others along a dimension. */
ebb_tensor ebbi_product_of_others(ebb_tensor x, int64_t dim);

#endif
