/* Checkpoints.
 *
 * A block is recorded as any code is, so its graph serves every kind of backward. At its end, the
 * slots that hold what it made swap their data for placeholders. To fill them it runs again, and
 * each slot takes the value that its twin saved in that run.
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
