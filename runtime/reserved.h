/* The room at the end of a public struct. It needs only the public API, so any layer may use it. */
#ifndef RUNTIME_RESERVED_H
#define RUNTIME_RESERVED_H

#include "ebbgrad/error.h"

static inline bool all_zero(const uint64_t *words, size_t bytes)
{
    uint64_t bits = 0;
    for (size_t index = 0; index < bytes / sizeof *words; index++)
        bits |= words[index];
    return bits == 0;
}

#define RESERVED_IS_ZERO(value) all_zero((value).reserved, sizeof(value).reserved)

/* Garbage there would turn into options in a later release, and a later release's options must not
 * be ignored by this one. The error sticks, so the call can go on as it does after any other. */
#define CHECK_RESERVED(context, op, argument, value)                                  \
    (RESERVED_IS_ZERO(value)                                                          \
         ? EBB_OK                                                                     \
         : ebb_fail(context, EBB_ERROR_ARGUMENT, op, argument,                        \
                    "its reserved fields are not 0: make it with an initializer, or " \
                    "use the release that the program was built for"))

#endif
