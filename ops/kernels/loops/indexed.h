/* Moving elements between an array and the places in another that a third one names. */
#ifndef OPS_KERNELS_LOOPS_INDEXED_H
#define OPS_KERNELS_LOOPS_INDEXED_H

#include "ops/kernels/loops/walk.h"

enum movement {
    MOVE_PICK, /* from `whole` to `picked` */
    MOVE_PUT,  /* back; of the elements for one place, the last stays */
    MOVE_ADD,  /* back, adding in a fixed order */
};

/* The other two arrays broadcast to `picked`. An element of `picked` belongs with the one of
 * `whole` at the same index, moved on by its place times `place_stride`. */
struct indexed {
    ebb_array picked, whole;
    ebb_array places; /* int64, and in range */
    int64_t place_stride;
    unsigned dims; /* the mask of those along which `whole` does not move, and places can repeat */
};

void ebbi_move_indexed(struct machine machine, const struct indexed *indexed,
                       enum movement movement);

#endif
