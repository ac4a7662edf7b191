/* Deferred kernels, by which chains of elementwise ops are fused.
 *
 * While the library itself applies ops, as in a composite op, a backward, a rebuild or a program,
 * a fusible op does everything but run its kernel, which joins a chain. The chain later runs a
 * cache-sized chunk at a time. Nothing can tell, since three invariants hold:
 *
 * - Any other access to a buffer that the chain uses runs the chain first.
 * - A buffer that is freed while the chain has yet to read it is counted as free at once, and
 * really goes before the next large allocation. So byte counts and the true peak are as without
 * fusion.
 * - The chain runs when the outermost window closes, so the user's own calls are never deferred. */
#ifndef RUNTIME_DEFERRAL_H
#define RUNTIME_DEFERRAL_H

#include "runtime/context.h"
#include "runtime/tensor.h"

/* Smaller results stay in the cache between two kernels anyway. */
enum { LEAST_DEFERRED_ELEMENTS = 1 << 17 };

/* The chain's side, which the layer of ops provides. */
struct deferral_hooks {
    void (*run)(ebb_context *context);
    bool (*uses)(const ebb_context *context, const void *block, size_t bytes);
    /* A block is being released. True if the chain needs it, and will release it itself. */
    bool (*retains)(ebb_context *context, void *block, size_t bytes);
};

static inline void run_deferred(ebb_context *context)
{
    if (context->deferral.pending)
        context->deferral.pending->run(context);
}

/* Comes before any access to a buffer's data, other than by a deferred kernel. */
static inline void await_buffer(ebb_context *context, const struct buffer *buffer)
{
    const struct deferral_hooks *hooks = context->deferral.pending;
    if (hooks && hooks->uses(context, buffer->data, buffer->bytes))
        hooks->run(context);
}

static inline void open_deferral_window(ebb_context *context)
{
    context->deferral.windows++;
}

static inline void close_deferral_window(ebb_context *context)
{
    if (--context->deferral.windows == 0)
        run_deferred(context);
}

/* ebbi_tensor_pin for a caller that calls await_buffer itself, unless it defers its kernel. */
ebb_array *ebbi_tensor_pin_unawaited(ebb_context *context, struct tensor *tensor);

#endif
