/* The elementwise kernels of integers and bools. Arithmetic is unsigned, so that it wraps around.
 */
#include "ops/kernels/elementwise.h"

#define LOOP_KERNEL(name, result_type, type, last_operand, expression)          \
    static void name(const struct chunk *chunk)                                 \
    {                                                                           \
        void *result = chunk->operands[0];                                      \
        const type *xs = chunk->operands[1];                                    \
        const type *ys = chunk->operands[last_operand];                         \
        for (int64_t index = 0, count = chunk->count; index < count; index++) { \
            type x = xs[index], y = ys[index];                                  \
            (void)y;                                                            \
            ((result_type *)result)[index] = (result_type)(expression);         \
        }                                                                       \
    }

#define INTEGER_KERNELS(name, type, unsigned_type)             \
    LOOP_KERNEL(name##_add, type, unsigned_type, 2, x + y)     \
    LOOP_KERNEL(name##_sub, type, unsigned_type, 2, x - y)     \
    LOOP_KERNEL(name##_mul, type, unsigned_type, 2, x *y)      \
    LOOP_KERNEL(name##_eq, uint8_t, type, 2, x == y)           \
    LOOP_KERNEL(name##_neg, type, unsigned_type, 1, 0 - x)     \
    LOOP_KERNEL(name##_relu, type, type, 1, x > 0 ? x : 0)     \
    static void name##_argmax(const struct chunk *chunk)       \
    {                                                          \
        const type *x = chunk->operands[1];                    \
        int64_t best = 0;                                      \
        for (int64_t index = 1; index < chunk->count; index++) \
            best = x[index] > x[best] ? index : best;          \
        *(int64_t *)chunk->operands[0] = best;                 \
    }                                                          \
    static const struct elementwise_kernels name##_kernels = { \
        .add = name##_add,                                     \
        .sub = name##_sub,                                     \
        .mul = name##_mul,                                     \
        .eq = name##_eq,                                       \
        .neg = name##_neg,                                     \
        .relu = name##_relu,                                   \
        .argmax = name##_argmax,                               \
    }

INTEGER_KERNELS(int64, int64_t, uint64_t);
INTEGER_KERNELS(int32, int32_t, uint32_t);
INTEGER_KERNELS(uint8, uint8_t, uint8_t);

LOOP_KERNEL(bool_add, uint8_t, uint8_t, 2, x || y)
LOOP_KERNEL(bool_mul, uint8_t, uint8_t, 2, x &&y)
LOOP_KERNEL(bool_eq, uint8_t, uint8_t, 2, !x == !y)

static const struct elementwise_kernels bool_kernels = {
    .add = bool_add,
    .mul = bool_mul,
    .eq = bool_eq,
};

const struct elementwise_kernels *ebbi_elementwise_kernels(struct machine machine, ebb_dtype dtype)
{
    switch (dtype) {
    case EBB_INT64:
        return &int64_kernels;
    case EBB_INT32:
        return &int32_kernels;
    case EBB_UINT8:
        return &uint8_kernels;
    case EBB_BOOL:
        return &bool_kernels;
    default:
        return KERNELS(elementwise, machine, dtype);
    }
}
