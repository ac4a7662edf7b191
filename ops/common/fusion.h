/* The chain of deferred elementwise kernels of a context. runtime/deferral.h states the rules. */
#ifndef OPS_COMMON_FUSION_H
#define OPS_COMMON_FUSION_H

#include "ebbgrad/op.h"
#include "ops/kernels/loops/chain.h"

struct fusion {
    struct chain chain;
    /* Released blocks that the chain has yet to read. Each holds one of its arrays or more. */
    int retained_count;
    struct {
        void *block;
        size_t bytes;
    } retained[MOST_CHAIN_ARRAYS];
};

/* Runs a map from an op's forward, or defers it where the op is FUSIBLE and that is allowed. The
 * map must be of the kind that ebbi_chain_append takes, and the forward's last use of data. */
void ebbi_launch_map(ebb_call *call, const struct map *map);

#endif
