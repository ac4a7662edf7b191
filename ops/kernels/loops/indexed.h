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

/* Every other movement. */
void ebbi_move_indexed(struct machine machine, const struct indexed *indexed,
                       enum movement movement);

#endif
