/* Deferring elementwise kernels into a chain, and the hooks through which the runtime runs it. */
#include "ops/common/fusion.h"

#include "ops/common/launch.h"
#include "runtime/deferral.h"

static void run(ebb_context *context)
{
    struct fusion *fusion = context->deferral.fusion;
    context->deferral.pending = NULL;
    context->deferral.retains_blocks = false;
    ebbi_chain_run((struct machine){&context->threads, context->cpu_level}, &fusion->chain);
    while (fusion->retained_count > 0) {
        const int last = --fusion->retained_count;
        context->memory.live_bytes += fusion->retained[last].bytes; /* they were counted as free */
        ebbi_release(context, fusion->retained[last].block, fusion->retained[last].bytes);
    }
}

static bool uses(const ebb_context *context, const void *block, size_t bytes)
{
    return ebbi_chain_uses(&context->deferral.fusion->chain, block, bytes);
}

static bool retains(ebb_context *context, void *block, size_t bytes)
{
    struct fusion *fusion = context->deferral.fusion;
    if (ebbi_chain_contract(&fusion->chain, block, bytes))
        return false;
    fusion->retained[fusion->retained_count].block = block;
    fusion->retained[fusion->retained_count++].bytes = bytes;
    context->deferral.retains_blocks = true;
    return true;
}

void ebbi_launch_map(ebb_call *call, const struct map *map)
{
    static const struct deferral_hooks hooks = {run, uses, retains};
    ebb_context *context = call->context;
    if (context->deferral.allowed) {
        struct chain *chain = &context->deferral.fusion->chain;
        bool appended = ebbi_chain_append(chain, map);
        if (!appended && context->deferral.pending) {
            run(context);
            appended = ebbi_chain_append(chain, map);
        }
        if (appended) {
            context->deferral.pending = &hooks;
            return;
        }
    }
    ebbi_map(machine_of(call), map);
}
