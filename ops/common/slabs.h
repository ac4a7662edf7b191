/* Running a float32 kernel on 16-bit operands, one slab at a time. A slab is some units of the
 * work, such as rows or channels, that need no others. Its parts of the inputs are widened into
 * scratch, the kernel runs on a call of that size, and its results are rounded into their places.
 */
#ifndef OPS_COMMON_SLABS_H
#define OPS_COMMON_SLABS_H

#include "ops/common/common.h"

/* How an operand is cut. */
enum cut {
    CUT_NEVER, /* a small input is widened once; an output is the sum of each slab's */
    CUT_DIM_0, /* a dimension's size is a multiple of the units */
    CUT_DIM_1,
    CUT_LEADING, /* it is contiguous, and all but its last `kept_dims` dimensions count the units */
    CUT_AS_STORED, /* the kernel takes it whole, in its own dtype */
};

enum { MOST_SLAB_OPERANDS = 8 };

struct slabs {
    ebb_status (*forward)(ebb_call *call);
    int64_t units;
    int64_t least_units; /* of a slab, where fewer would slow the kernel */
    int kept_dims;
    enum cut inputs[MOST_SLAB_OPERANDS], outputs[MOST_SLAB_OPERANDS];
};

/* Calls `forward`: in slabs if an operand is of 16 bits, and else once. */
ebb_status ebbi_run_in_slabs(ebb_call *call, const struct slabs *slabs);

/* A contiguous array in scratch, of this shape and in the dtype that `like` is computed in. The
 * second has the elements too. Both have no data on failure. */
ebb_array ebbi_wide_scratch(ebb_call *call, const ebb_array *like);
ebb_array ebbi_wide_copy(ebb_call *call, const ebb_array *array);

/* An array's indices [first, first + count) along a dimension. */
static inline ebb_array slice_of(ebb_array array, int dim, int64_t first, int64_t count)
{
    if (array.data && element_count(&array.shape) > 0)
        array.data = element_at(&array, first * array.strides[dim]);
    array.shape.sizes[dim] = count;
    return array;
}

bool ebbi_has_narrow_operand(const ebb_call *call);

#endif
