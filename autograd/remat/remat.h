/* Rematerialization: holding less than backward needs, and rebuilding the rest on demand. This
 * is what apply/ and backward/ call; content.h has the model. The lean mode drops only what is
 * cheap to rebuild (lean.c) or fits in a bitmask (bitmask.c). A budget evicts anything that has
 * a recipe (eviction.c) or a file (file_backed.c). */
#ifndef AUTOGRAD_REMAT_REMAT_H
#define AUTOGRAD_REMAT_REMAT_H

#include "autograd/graph/node.h"
#include "autograd/kernel_call.h"

/* Installs the remat hooks, through which runtime/ reports on values. */
void ebbi_remat_open(ebb_context *context);

/* Under a budget, every input is made resident before any is pinned, so that one's rebuild may
 * spill another. `read` is the input or its copy. The second call must follow even if the first
 * fails. */
bool ebbi_await_input(ebb_context *context, struct operand *input, const struct tensor *read);
void ebbi_end_waiting(ebb_context *context, struct operand *input);

/* False for a call that ebbi_begin_recipe would surely pass over, which spares small ops its
 * cost. The two must agree. */
static inline bool may_get_recipe(const ebb_call *call)
{
    const ebb_context *context = call->context;
    return has_budget(&context->memory) ||
           (context->state->grad_enabled &&
            (call->in_place || call->output_count != 1 ||
             array_bytes(call->outputs[0]) >= context->memory.threshold));
}

/* Called before and after a kernel, these keep the call as a recipe if its outputs may ever be
 * dropped. `operands` has the inputs, which are pinned, and then the outputs. ebbi_finish_recipe
 * must follow even if ebbi_begin_recipe fails. */
bool ebbi_begin_recipe(const ebb_call *call, struct operand *operands);
void ebbi_finish_recipe(const ebb_call *call, struct operand *operands, bool succeeded);

/* For a recorded kernel whose inputs are pinned: marks the node's slots in [first, end) for which a
 * bitmask would do. `wanted` has the EBB_GRAD_OF bits of the inputs that need gradients. */
void ebbi_plan_bitmasks(const struct kernel_call *kernel, struct node *node, unsigned wanted,
                        int first, int end);

/* For a value that only grad nodes will hold from now on: packs or drops its data if the lean mode
 * would, and gives the caller the buffer, which still has the elements. Else NULL, with no error.
 */
char *ebbi_yield_buffer(ebb_context *context, struct value *value);

/* Resets the count of repeated work, by which a budget notices thrashing. Each backward ends
 * with this. */
void ebbi_renew_allowance(ebb_context *context);

#endif
