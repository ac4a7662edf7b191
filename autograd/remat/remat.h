/* Keeping less than backward needs, and making it again: what the rest of autograd calls.
 * content.h has the model. */
#ifndef AUTOGRAD_REMAT_REMAT_H
#define AUTOGRAD_REMAT_REMAT_H

#include "autograd/graph/node.h"
#include "autograd/kernel_call.h"

/* Installs the remat hooks, through which runtime/ reports on values. */
void ebbi_remat_open(ebb_context *context);

/* A quick test, for the many calls that the two below would do nothing for. */
static inline bool may_get_recipe(const ebb_call *call)
{
    const ebb_context *context = call->context;
    return has_budget(&context->memory) ||
           (context->state->grad_enabled &&
            (call->in_place || call->output_count != 1 ||
             array_bytes(call->outputs[0]) >= context->memory.threshold));
}

/* Around a kernel: notes the call as a recipe, if that may be of use. `operands` has its inputs,
 * which are pinned, and then its outputs. The second must follow, even if the first fails. */
bool ebbi_begin_recipe(const ebb_call *call, struct operand *operands);
void ebbi_finish_recipe(const ebb_call *call, struct operand *operands, bool succeeded);

/* After a recorded kernel: marks the node's slots that need only a bit per element. */
void ebbi_plan_bitmasks(const struct kernel_call *kernel, struct node *node, unsigned wanted);

/* Forgets the replays so far, of which a budget allows only so many. */
void ebbi_renew_allowance(ebb_context *context);

#endif
