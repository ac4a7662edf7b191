/* Activation checkpointing (gradient checkpointing), as in PyTorch's non-reentrant form.
 *
 * The user's block is recorded as any code is, so its graph serves every kind of backward. When
 * the block ends, each saved slot that holds data made inside the block swaps that data for a
 * placeholder. When backward needs one, the block runs a second time, and each placeholder takes
 * the value that the matching slot, its twin, saved in that run.
 */
#ifndef AUTOGRAD_REMAT_ACTIVATION_CHECKPOINT_H
#define AUTOGRAD_REMAT_ACTIVATION_CHECKPOINT_H

#include "autograd/graph/node.h"

/* Fills the placeholders of the checkpoint whose node is `owner`. */
void ebbi_recompute(ebb_context *context, struct node *owner);

/* ebbi_slot_unpack, for a slot whose data a checkpoint may have dropped. */
static inline struct tensor *unpack_or_recompute(ebb_context *context, struct node *node, int index,
                                                 const char *name)
{
    const struct saved_slot *slot = &node->slots[index];
    if (slot->placeholder && !slot->value)
        ebbi_recompute(context, slot->placeholder->owner);
    return ebbi_slot_unpack(context, node, index, name);
}

#endif
