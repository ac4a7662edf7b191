/* Macros that make an elementwise SIMD kernel for ebbi_map, from an expression in the vectors `x`,
 * `y` and `z` and in PARAMETER(n). Unused lanes hold 1, which sends no function down a slow
 * path. */
#ifndef OPS_KERNELS_VECTOR_POINTWISE_H
#define OPS_KERNELS_VECTOR_POINTWISE_H

#include "ops/kernels/loops/map.h"
#include "ops/kernels/vector/simd.h"

#define PARAMETER(number) ((real)parameters[number])
#define OPERAND(number) load_padded((const real *)operands[number] + index, lanes, 1)

/* The local copies tell the compiler that no store changes the pointers or the parameters. */
#define POINTWISE_KERNEL(name, loads, expression)                                                \
    static void name(const struct chunk *chunk)                                                  \
    {                                                                                            \
        void *operands[MAX_OPERANDS];                                                            \
        double parameters[2] = {0};                                                              \
        memcpy(operands, chunk->operands, sizeof operands);                                      \
        if (chunk->parameters)                                                                   \
            memcpy(parameters, chunk->parameters, sizeof parameters);                            \
        FOR_VECTORS(chunk->count, loads; store((real *)operands[0] + index, expression, lanes)); \
    }

/* A file of long expressions defines SHARED_TAILS. Its kernels then have no second copy of the
 * expression for the tail, which is padded to a whole vector and run through the loop. */
#if defined(SHARED_TAILS) && VECTOR_BYTES

static __attribute__((noinline)) void run_tail(map_kernel *kernel, const struct chunk *chunk,
                                               int inputs)
{
    const int lanes = (int)(chunk->count % LANES);
    const int64_t index = chunk->count - lanes;
    void *const *operands = chunk->operands;
    vector padded[MAX_OPERANDS];
    padded[0] = splat(0);
    struct chunk whole = *chunk;
    whole.operands[0] = padded;
    whole.count = LANES;
    for (int input = 1; input <= inputs; input++) {
        padded[input] = OPERAND(input);
        whole.operands[input] = &padded[input];
    }
    kernel(&whole);
    store((real *)operands[0] + index, padded[0], lanes);
}

#define KERNEL_OF_REALS(name, inputs, loads, expression)                                        \
    static void name(const struct chunk *chunk)                                                 \
    {                                                                                           \
        void *operands[MAX_OPERANDS];                                                           \
        double parameters[2] = {0};                                                             \
        memcpy(operands, chunk->operands, sizeof operands);                                     \
        if (chunk->parameters)                                                                  \
            memcpy(parameters, chunk->parameters, sizeof parameters);                           \
        const int lanes = LANES;                                                                \
        for (int64_t index = 0, count = chunk->count; index + LANES <= count; index += LANES) { \
            loads;                                                                              \
            store((real *)operands[0] + index, expression, lanes);                              \
        }                                                                                       \
        if (chunk->count % LANES)                                                               \
            run_tail(name, chunk, inputs);                                                      \
    }

#else
#define KERNEL_OF_REALS(name, inputs, loads, expression) POINTWISE_KERNEL(name, loads, expression)
#endif

#define UNARY_KERNEL(name, expression) KERNEL_OF_REALS(name, 1, vector x = OPERAND(1), expression)
#define BINARY_KERNEL(name, expression) \
    KERNEL_OF_REALS(name, 2, vector x = OPERAND(1); vector y = OPERAND(2), expression)
#define TERNARY_KERNEL(name, expression)                                   \
    KERNEL_OF_REALS(name, 3, vector x = OPERAND(1); vector y = OPERAND(2); \
                    vector z = OPERAND(3), expression)

#endif
