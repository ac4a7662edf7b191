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

#define UNARY_KERNEL(name, expression) POINTWISE_KERNEL(name, vector x = OPERAND(1), expression)
#define BINARY_KERNEL(name, expression) \
    POINTWISE_KERNEL(name, vector x = OPERAND(1); vector y = OPERAND(2), expression)
#define TERNARY_KERNEL(name, expression)                                 \
    POINTWISE_KERNEL(name, vector x = OPERAND(1); vector y = OPERAND(2); \
                     vector z = OPERAND(3), expression)

#endif
