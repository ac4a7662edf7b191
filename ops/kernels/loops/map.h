/* The driver of elementwise kernels. It deals with threads, strides and broadcasting, so a kernel
 * sees only contiguous runs, and an element's result never depends on its layout. It also
 * converts 16-bit floats, a chunk at a time, so a kernel sees those as float32. */
#ifndef OPS_KERNELS_LOOPS_MAP_H
#define OPS_KERNELS_LOOPS_MAP_H

#include "ops/kernels/loops/walk.h"

struct chunk {
    void *operands[MAX_OPERANDS]; /* the result first */
    int64_t count;
    int64_t position; /* of the first element, in the result's order in memory */
    const void *parameters;
    void *workspace; /* for a kernel of rows that asked for one */
};

typedef void map_kernel(const struct chunk *chunk);

struct map {
    map_kernel *kernel;
    const void *parameters;
    const ebb_array *operands[MAX_OPERANDS]; /* the result first; NULL ends the list */
    int updated;                             /* how many after the result are written too */
    bool costly;                             /* more than a few instructions per element */
    bool as_stored;                          /* the kernel takes 16-bit floats as they are */
};

void ebbi_map(struct machine machine, const struct map *map);

#endif
