/* Which kernel calls may be deferred, and so fused. runtime/deferral.h states the rules. */
#ifndef AUTOGRAD_FUSIBLE_H
#define AUTOGRAD_FUSIBLE_H

#include "autograd/autograd.h"
#include "runtime/deferral.h"

/* An op flag of built-in ops: the forward touches data only through ebbi_launch_map, or after
 * run_deferred. But it may read inputs of rank 0, and a call with a bitmask is never deferred. */
enum { FUSIBLE = 1 << 22 };

/* A trace times each kernel, and under a budget an eviction must free its block at once. So no
 * kernel is deferred with either. */
static inline bool may_defer(const ebb_call *call)
{
    const ebb_context *context = call->context;
    return context->deferral.windows > 0 && (call->op->flags & FUSIBLE) && !call->in_place &&
           element_count(&call->outputs[0]->shape) >= LEAST_DEFERRED_ELEMENTS &&
           !context->autograd->trace && !has_budget(&context->memory) &&
           is_built_in(context, call->op);
}

static inline ebb_status call_forward(ebb_call *call, bool defers)
{
    call->context->deferral.allowed = defers;
    const ebb_status status = call->op->forward(call);
    call->context->deferral.allowed = false;
    return status;
}

#endif
