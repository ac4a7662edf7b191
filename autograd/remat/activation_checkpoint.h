/* Checkpoints.
 *
 * A block is recorded as any code is, so its graph serves every kind of backward. At its end, the
 * slots that hold what it made swap their data for placeholders. To fill them it runs again, and
 * each slot takes the value that its twin saved in that run.
 */
#ifndef AUTOGRAD_REMAT_ACTIVATION_CHECKPOINT_H
#define AUTOGRAD_REMAT_ACTIVATION_CHECKPOINT_H

#include "autograd/graph/node.h"

/* What the open checkpoints must hear of. Each fails only without memory. */
bool ebbi_note_node(ebb_context *context, struct node *node);
bool ebbi_note_read(ebb_context *context, struct storage *storage);

static inline bool note_node(ebb_context *context, struct node *node)
{
    return !context->state->region || ebbi_note_node(context, node);
}

/* The next random key, or in a second run the one that the first drew. */
bool ebbi_next_key(ebb_context *context, ebb_random_key *key);

/* Fills the placeholders of the checkpoint whose node is `owner`. */
void ebbi_recompute(ebb_context *context, struct node *owner);

#endif
