/* The settings that decide how a kernel rounds. Whatever is computed a second time uses those of
 * its first run, so that it has the same bits even if the user has changed them since. */
#ifndef AUTOGRAD_ARITHMETIC_H
#define AUTOGRAD_ARITHMETIC_H

#include "runtime/context.h"

struct arithmetic {
    uint16_t thread_count; /* which fixes the order of sums */
    uint8_t cpu_level;
};

static inline struct arithmetic arithmetic_of(const ebb_context *context)
{
    return (struct arithmetic){(uint16_t)context->threads.thread_count,
                               (uint8_t)context->cpu_level};
}

/* Returns the settings to restore. */
static inline struct arithmetic swap_arithmetic(ebb_context *context, struct arithmetic wanted)
{
    struct arithmetic previous = arithmetic_of(context);
    context->threads.thread_count = wanted.thread_count;
    context->cpu_level = wanted.cpu_level;
    return previous;
}

#endif
