/* Gradient bucketing for DDP: gradients are averaged over the ranks through two reused buffers.
 *
 * The gradients form one stream, from the last parameter to the first, which is about the order in
 * which backward finishes them. Every rank cuts it into the same buckets, and all-reduces each once
 * it is whole. A bucket holds pieces of gradients, each followed by a 1 if this rank has that
 * gradient.
 */
#ifndef TRAIN_DISTRIBUTED_BUCKETS_H
#define TRAIN_DISTRIBUTED_BUCKETS_H

#include "train/distributed/world.h"

/* One parameter's part of the stream. */
struct gradient {
    ebb_tensor parameter; /* kept */
    int64_t count;        /* of its elements; negative while it is frozen */
    bool is_whole;
    ebb_hook_id hook;
    struct buckets *buckets;
};

/* A position in the stream. */
struct cursor {
    int gradient;
    int64_t offset;
};

/* It holds one bucket at a time, while that is all-reduced. */
struct buffer {
    ebb_tensor tensor; /* kept */
    const ebb_array *pinned;
    struct cursor start; /* of the bucket that is in it */
};

struct buckets {
    ebb_world *world;
    struct gradient *gradients;
    int gradient_count;
    int64_t room; /* the elements of a bucket: at least 2 */
    struct buffer buffers[EBB_TRANSPORT_LANES];
    struct cursor next;
    uint64_t sent, received;
};

/* Sends and receives what it can without waiting. */
void ebbi_buckets_advance(struct buckets *buckets);

/* Takes every gradient for whole, and goes on to the end of the stream: with an error pending too,
 * since the other ranks are waiting. Then it starts over. */
void ebbi_buckets_drain(struct buckets *buckets);

#endif
