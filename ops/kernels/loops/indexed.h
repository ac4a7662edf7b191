/* Moving elements between an array and the indices in another that a third one names. */
#ifndef OPS_KERNELS_LOOPS_INDEXED_H
#define OPS_KERNELS_LOOPS_INDEXED_H

#include "ops/kernels/loops/walk.h"

enum movement {
    MOVE_GATHER,      /* from `whole` to `gathered` */
    MOVE_SCATTER,     /* back; of the elements for one position, the last stays */
    MOVE_SCATTER_ADD, /* back, adding in a fixed order */
    /* Back, and likewise multiplying or keeping an extreme, which a NaN is. */
    MOVE_SCATTER_MUL,
    MOVE_SCATTER_MAX,
    MOVE_SCATTER_MIN,
};

/* The other two arrays broadcast to `gathered`. An element of `gathered` belongs with the one of
 * `whole` at the same index, moved on by its index times `index_stride`. */
struct indexed {
    ebb_array gathered, whole;
    ebb_array indices; /* int64, and in range */
    int64_t index_stride;
    unsigned dims; /* the mask of those along which `whole` does not move, and indices can repeat */
    int64_t index_count; /* how many elements the indices can name, if evenly spaced; or 0 */
};

/* A scatter-add of 16-bit floats makes each sum in float32, and rounds it
 * once. It needs this many of `struct ordered_term` as scratch. */
struct ordered_term {
    int64_t index, position;
};
int64_t ebbi_count_ordered_terms(const struct indexed *indexed);
void ebbi_scatter_add_narrow(struct machine machine, const struct indexed *indexed,
                             struct ordered_term *scratch);

/* The same for single elements of a contiguous `whole`, by an array of indices for each of its
 * dimensions. Those and the terms broadcast to `shape`. It needs this many floats as scratch. */
int64_t ebbi_count_half_sums(const ebb_array *whole);
void ebbi_add_to_elements(struct machine machine, const ebb_array *whole, const ebb_array *terms,
                          const ebb_array *indices, const ebb_shape *shape, float *sums);

/* Every other movement. */
void ebbi_move_indexed(struct machine machine, const struct indexed *indexed,
                       enum movement movement);

#endif
