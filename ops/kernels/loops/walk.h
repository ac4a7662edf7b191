/* Stepping through several strided arrays together, in as few dimensions as possible. */
#ifndef OPS_KERNELS_LOOPS_WALK_H
#define OPS_KERNELS_LOOPS_WALK_H

#include "ops/kernels/machine.h"

enum { MAX_OPERANDS = 7 };

/* Dimension 0 is the innermost, and there is always one. */
struct walk {
    int rank;
    int64_t count;
    int64_t sizes[EBB_MAX_RANK];
    int64_t strides[MAX_OPERANDS][EBB_MAX_RANK]; /* in elements; 0 where an operand broadcasts */
};

/* Plans a walk over operand 0, in its order in memory, without the dimensions in the mask
 * `skipped`. The other operands broadcast to it. */
void ebbi_plan_walk(struct walk *walk, const ebb_array *const *operands, int operand_count,
                    unsigned skipped);

/* How many elements from its first one an operand is, at a position of the walk. */
static inline int64_t walk_offset(const struct walk *walk, int operand, int64_t position)
{
    int64_t offset = 0;
    for (int dim = 0; dim < walk->rank - 1; dim++) {
        offset += position % walk->sizes[dim] * walk->strides[operand][dim];
        position /= walk->sizes[dim];
    }
    return offset + position * walk->strides[operand][walk->rank - 1];
}

static inline char *element_at(const ebb_array *array, int64_t offset)
{
    return (char *)array->data + offset * item_size(array->dtype);
}

/* Copies `count` elements. Strides count elements, and may be negative. */
void ebbi_copy_run(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                   int64_t count, size_t item_bytes);

#endif
