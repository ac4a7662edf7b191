/* The two walks into which the loops of gather and scatter divide their elements. */
#ifndef OPS_KERNELS_LOOPS_INDEXED_WALKS_H
#define OPS_KERNELS_LOOPS_INDEXED_WALKS_H

#include "ops/kernels/loops/indexed.h"

enum { GATHERED, WHOLE, INDICES };

/* `apart` is what threads can share out, since no two of its positions meet. `along` is the rest.
 */
static inline void plan_walks(const struct indexed *indexed, enum movement movement,
                              struct walk *apart, struct walk *along)
{
    const ebb_array *operands[] = {&indexed->gathered, &indexed->whole, &indexed->indices};
    const unsigned dims = movement == MOVE_GATHER ? 0 : indexed->dims;
    ebbi_plan_walk(apart, operands, INDICES + 1, dims);
    ebbi_plan_walk(along, operands, INDICES + 1, ~dims);
}

#endif
