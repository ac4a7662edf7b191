/* Regions: the stretches of recording that activation checkpoints enclose. While a region is
 * open, it is told of each grad node, each read of older data and each random key, so that
 * remat/activation_checkpoint.c can run its block again and match the two runs. */
#ifndef AUTOGRAD_GRAPH_REGION_H
#define AUTOGRAD_GRAPH_REGION_H

#include "autograd/arithmetic.h"
#include "autograd/graph/node.h"

struct growing_array {
    void *items;
    size_t count, bytes;
};

/* One run of a checkpoint's block. The region of a first run is the state of its owner, a grad
 * node that saves the block's inputs. */
struct region {
    ebb_context *context;
    struct region *outer;
    struct node *owner;         /* NULL in a second run */
    struct region *repeats;     /* the first run, in a second */
    uint64_t last_outside;      /* the serial of the newest storage from before it began */
    struct growing_array nodes; /* held while it is open */
    struct growing_array keys;
    struct growing_array reads; /* values from outside, which must be the same in a second run */
    struct growing_array placeholders;
    size_t node_count, keys_used;
    bool grad_enabled;
    struct arithmetic arithmetic;
    ebb_block *block;
    void *user_data;
    ebb_deleter *deleter;
};

/* Appends a copy of `item`. Fails only without memory. */
bool ebbi_array_push(ebb_context *context, struct growing_array *array, const void *item,
                     size_t item_bytes);
void ebbi_array_clear(ebb_context *context, struct growing_array *array);

/* Tell the open regions of a new grad node, and of a storage that an op reads. Each fails only
 * without memory. */
bool ebbi_note_node(ebb_context *context, struct node *node);
bool ebbi_note_read(ebb_context *context, struct storage *storage);

static inline bool note_node(ebb_context *context, struct node *node)
{
    return !context->state->region || ebbi_note_node(context, node);
}

/* The next random key, or in a second run the one that the first drew. */
bool ebbi_next_key(ebb_context *context, ebb_random_key *key);

/* Raises the error for a second run that strays from the first, and returns false. */
bool ebbi_report_difference(ebb_context *context);

#endif
