/* What batches need of a world in order to shard an epoch over its ranks. Every world begins with
 * this table, so data/ calls nothing in distributed/, which stands above it. */
#ifndef TRAIN_DATA_RANKS_H
#define TRAIN_DATA_RANKS_H

#include "ebbgrad/ebbgrad.h"

struct ranks {
    ebb_context *context;
    int rank, size;
    /* A world's reference count. */
    void (*hold)(ebb_world *world);
    void (*release)(ebb_world *world);
    /* Collective. Gives every rank the random state of rank 0. Fails on all ranks, with false,
     * unless they have the same `settings`. */
    bool (*agree)(ebb_world *world, const char *op, ebb_integers settings, ebb_random_key *state);
};

/* NULL for no world. */
static inline const struct ranks *ranks_of(const ebb_world *world)
{
    return (const struct ranks *)world;
}

#endif
