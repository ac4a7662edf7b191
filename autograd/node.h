/* Grad nodes and their saved slots. Edges lead to nodes and slots hold values, never tensors, so a
 * graph has no cycles and reference counts free it. */
#ifndef AUTOGRAD_NODE_H
#define AUTOGRAD_NODE_H

#include "autograd/autograd.h"
#include "autograd/descriptor.h"

/* A slot is present if it is anything but absent: presence never depends on having data. */
enum slot_state {
    SLOT_ABSENT,
    SLOT_LAYOUT,   /* no_need_buffer */
    SLOT_DATA,     /* backward may read it */
    SLOT_RELEASED, /* it was data, and a backward has passed */
};

struct saved_slot {
    struct edge edge;    /* where an input's gradient goes; no node if it needs none */
    struct value *value; /* held for SLOT_DATA, and in `keep` mode for SLOT_LAYOUT too */
    int64_t *dimensions; /* sizes, then strides */
    int64_t offset;
    uint8_t state, dtype, rank;
};

/* One allocation: this struct, the slots, the attributes, and the integers that those point to. */
struct node {
    const ebb_op *op; /* NULL for a leaf's node, which accumulates */
    int64_t references;
    uint64_t sequence; /* greater than that of every node that it leads to */
    size_t bytes;
    int input_count, output_count;
    ebb_value *attributes;
    ebb_random_key key;
    struct hook *hooks;

    struct tensor *leaf; /* not held: the leaf clears it when it goes */
    bool frozen;         /* the leaf needs no gradient for now */

    /* Scratch for walking and for freeing graphs. */
    struct node *next;
    uint64_t walk;
    size_t place;

    struct saved_slot slots[]; /* inputs, then outputs */
};

/* A node for `call` with room for its layouts, whose slots are all absent; NULL on failure. */
struct node *ebbi_node_create(const ebb_call *call, int attribute_count);

struct node *ebbi_leaf_node_create(ebb_context *context, struct tensor *leaf);

/* Makes a slot SLOT_LAYOUT. The layout must have the rank that it had in the call. */
void ebbi_slot_set_layout(struct saved_slot *slot, const ebb_array *layout);
void ebbi_slot_get_layout(const struct saved_slot *slot, ebb_array *layout);

/* Lets go of a slot's value, if it has one. */
void ebbi_slot_release(ebb_context *context, struct saved_slot *slot);

static inline struct edge edge_retain(struct edge edge)
{
    if (edge.node)
        edge.node->references++;
    return edge;
}

static inline bool edge_is_live(struct edge edge)
{
    return edge.node && !edge.node->frozen;
}

/* Accepts NULL. */
void ebbi_node_release(ebb_context *context, struct node *node);

#endif
