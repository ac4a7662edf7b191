/* The autograd graph: grad nodes and their saved slots, which PyTorch calls grad_fn and
 * SavedVariable. Edges lead to nodes, and slots hold values and never tensors, so a graph has no
 * cycles and reference counts free it. */
#ifndef AUTOGRAD_GRAPH_NODE_H
#define AUTOGRAD_GRAPH_NODE_H

#include "autograd/autograd.h"
#include "autograd/descriptor.h"

/* A slot is present if it is anything but absent: presence never depends on having data. */
enum slot_state {
    SLOT_ABSENT,
    SLOT_LAYOUT,   /* no_need_buffer */
    SLOT_DATA,     /* backward may read it */
    SLOT_RELEASED, /* it was data, and a backward has passed */
};

/* Stands for data that an activation checkpoint dropped, and can make again. */
struct placeholder {
    struct node *owner;      /* the checkpoint's, held for as long as `slot` is set */
    struct saved_slot *slot; /* NULL once that has let go */
    const ebb_op *op;
    size_t node_number; /* among those that the block records */
    int slot_number;
};

struct saved_slot {
    struct edge edge;    /* where an input's gradient goes; no node if it needs none */
    struct value *value; /* held for SLOT_DATA, and in `keep` mode for SLOT_LAYOUT too */
    struct placeholder *placeholder;
    int64_t *dimensions; /* sizes, then strides */
    int64_t offset;
    uint8_t state, dtype, rank;
    bool preserves;
    bool needs_only_bits; /* its value's bitmask is all that it needs */
    bool is_result;       /* its history is output `edge.output` of this very node */
};

/* One allocation: this struct, the slots, the attributes, and the integers that those point to. */
struct node {
    struct link link; /* among the context's nodes; first, so that it converts */
    const ebb_op *op; /* NULL for a leaf's node, which accumulates */
    int64_t references;
    uint64_t sequence; /* greater than that of every node that it leads to */
    size_t bytes;
    int input_count, output_count;
    int slot_count; /* with those that ebb_record saved */
    int layer;      /* that was running when the node was made */
    ebb_value *attributes;
    void *state;
    ebb_deleter *deleter;
    ebb_random_key key;
    struct hook *hooks;

    struct tensor *leaf; /* not held: the leaf clears it when it goes */
    bool transient;      /* the leaf's gradient goes after its accumulation hooks */
    bool frozen;         /* the leaf needs no gradient for now */

    /* Scratch for walking and for freeing graphs. */
    struct node *next;
    uint64_t walk;
    size_t index;

    struct saved_slot slots[]; /* inputs, outputs, and then the saved ones */
};

/* A node for `call` with room for its layouts, whose slots are all absent; NULL on failure. */
struct node *ebbi_node_create(const ebb_call *call, int attribute_count);

/* The same as a mere copy of the call, for a recipe. It is in no graph, and ebbi_release frees
 * it. */
struct node *ebbi_copy_call(const ebb_call *call, int attribute_count);

/* A node with no attributes and a slot per tensor: SLOT_LAYOUT, or absent for NULL. */
struct node *ebbi_node_over(ebb_context *context, const ebb_op *op, struct tensor *const *tensors,
                            int input_count, int output_count, int slot_count);

struct node *ebbi_leaf_node_create(ebb_context *context, struct tensor *leaf);

/* Makes a slot SLOT_LAYOUT. The layout must have the rank that it had in the call. */
void ebbi_slot_set_layout(struct saved_slot *slot, const ebb_array *layout);
void ebbi_slot_get_layout(const struct saved_slot *slot, ebb_array *layout);

static inline void slot_hold(struct saved_slot *slot, struct value *value)
{
    slot->value = value;
    value->node_holders++;
    value->preservers += slot->preserves;
    value->bitmask.holders += slot->needs_only_bits;
}

/* The descriptor of one of a node's slots. */
const ebb_slot *ebbi_declared_slot(const struct node *node, int slot);

/* Lets go of a slot's value, if it has one, and leaves the rest as it is. */
void ebbi_slot_drop_value(ebb_context *context, struct saved_slot *slot);

/* Lets go of a slot's data for good. */
void ebbi_slot_release(ebb_context *context, struct saved_slot *slot);

/* A tensor over a slot's data, with its history if recording is on. NULL on failure, which is
 * blamed on the node's op and on `name`. */
struct tensor *ebbi_slot_unpack(ebb_context *context, struct node *node, int index,
                                const char *name);

/* Gives a tensor a new edge, to which this adds a reference. */
void ebbi_set_edge(ebb_context *context, struct tensor *tensor, struct edge edge);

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

/* For a node with no reference left. */
void ebbi_node_free(ebb_context *context, struct node *node);

/* Accepts NULL. */
static inline void node_release(ebb_context *context, struct node *node)
{
    if (node && --node->references == 0)
        ebbi_node_free(context, node);
}

#endif
