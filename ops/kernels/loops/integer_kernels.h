/* Macros that make the elementwise kernels of an integer type. Arithmetic is unsigned, so that it
 * wraps around. */
#ifndef OPS_KERNELS_LOOPS_INTEGER_KERNELS_H
#define OPS_KERNELS_LOOPS_INTEGER_KERNELS_H

#include <math.h>
#include <string.h>

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/loops.h"
#include "runtime/dtype.h"

/* Dividing the lowest number by -1 would trap. */
static inline int64_t divide_toward_zero(int64_t x, int64_t y)
{
    return y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y;
}

static inline int64_t rest_toward_zero(int64_t x, int64_t y)
{
    return y == -1 ? 0 : x % y;
}

static inline int64_t modulo(int64_t x, int64_t y)
{
    int64_t rest = rest_toward_zero(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline int64_t divide_down(int64_t x, int64_t y)
{
    const int64_t quotient = divide_toward_zero(x, y);
    return quotient - (((uint64_t)quotient * (uint64_t)y != (uint64_t)x) & ((x ^ y) < 0));
}

static inline int64_t sign_of(int64_t x)
{
    return (x > 0) - (x < 0);
}

static inline uint64_t power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
        result *= bits & 1 ? factor : 1;
    return result;
}

/* What integers and bools have alike. */
#define WHOLE_KERNELS(name, type)                                               \
    ORDER_KERNELS(name, type)                                                   \
    LOOP_KERNEL(name##_maximum, type, type, 2, x > y ? x : y)                   \
    LOOP_KERNEL(name##_minimum, type, type, 2, x < y ? x : y)                   \
    LOOP_KERNEL(name##_and, type, type, 2, (x & y))                             \
    LOOP_KERNEL(name##_or, type, type, 2, x | y)                                \
    LOOP_KERNEL(name##_xor, type, type, 2, x ^ y)                               \
    LOOP_KERNEL(name##_same, type, type, 1, x)                                  \
    RUNNING_SUM_KERNEL(name##_cumsum, int64_t, type, uint64_t, index)           \
    static void name##_where(const struct chunk *chunk)                         \
    {                                                                           \
        const uint8_t *condition = chunk->operands[1];                          \
        const type *x = chunk->operands[2], *y = chunk->operands[3];            \
        type *result = chunk->operands[0];                                      \
        for (int64_t index = 0, count = chunk->count; index < count; index++) { \
            const type yes = x[index], no = y[index];                           \
            result[index] = condition[index] ? yes : no;                        \
        }                                                                       \
    }

#define WHOLE_ENTRIES(name)                                                              \
    ORDER_ENTRIES(name),                                                                 \
        .maximum = name##_maximum, .minimum = name##_minimum, .bitwise_and = name##_and, \
        .bitwise_or = name##_or, .bitwise_xor = name##_xor, .cumsum = name##_cumsum,     \
        .where = name##_where, .is_nan = never, .is_infinite = never, .is_finite = always

static inline void never(const struct chunk *chunk)
{
    memset(chunk->operands[0], 0, (size_t)chunk->count);
}

static inline void always(const struct chunk *chunk)
{
    memset(chunk->operands[0], 1, (size_t)chunk->count);
}

/* The kernels that are built for each CPU level. Where an entry is NULL, a portable one serves. */
struct integer_kernels {
    const struct elementwise_kernels *of_int64;
    /* Repeats an element of 4 or 8 bytes. `to` has room for whole vectors. */
    void (*fill)(void *to, const void *element, int64_t count, int64_t item_bytes);
    /* Transposes elements of 4 bytes. Both of the result's sizes are multiples of 16. */
    void (*transpose)(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                      int64_t columns, int64_t rows);
    map_kernel *casts[DTYPE_COUNT][DTYPE_COUNT]; /* from, to */
};

DECLARE_KERNELS(integer);

static inline const struct integer_kernels *integer_kernels_of(struct machine machine)
{
    return KERNELS(integer, machine, EBB_FLOAT32);
}

#define FACTOR ((uint64_t)truncate_real(*(const double *)chunk->parameters))

/* Defines the kernels of an integer type, and `table` with them. */
#define INTEGER_KERNELS(name, type, table)                                                         \
    WHOLE_KERNELS(name, type)                                                                      \
    LOOP_KERNEL(name##_add, type, type, 2, (uint64_t)x + (uint64_t)y)                              \
    LOOP_KERNEL(name##_add_scaled, type, type, 2, (uint64_t)x + FACTOR * (uint64_t)y)              \
    LOOP_KERNEL(name##_sub, type, type, 2, (uint64_t)x - (uint64_t)y)                              \
    LOOP_KERNEL(name##_mul, type, type, 2, (uint64_t)x *(uint64_t)y)                               \
    LOOP_KERNEL(name##_pow, type, type, 2, power(x, y))                                            \
    LOOP_KERNEL(name##_floor_divide, type, type, 2, divide_down(x, y))                             \
    LOOP_KERNEL(name##_trunc_divide, type, type, 2, divide_toward_zero(x, y))                      \
    LOOP_KERNEL(name##_remainder, type, type, 2, modulo(x, y))                                     \
    LOOP_KERNEL(name##_fmod, type, type, 2, rest_toward_zero(x, y))                                \
    LOOP_KERNEL(name##_left, type, type, 2, (uint64_t)y < 64 ? (uint64_t)x << y : 0)               \
    LOOP_KERNEL(name##_right, type, type, 2, (int64_t)x >> ((uint64_t)y < 64 ? y : 63))            \
    LOOP_KERNEL(name##_neg, type, type, 1, 0 - (uint64_t)x)                                        \
    LOOP_KERNEL(name##_abs, type, type, 1, (int64_t)x > 0 ? (uint64_t)x : 0 - (uint64_t)x)         \
    LOOP_KERNEL(name##_sign, type, type, 1, sign_of(x))                                            \
    LOOP_KERNEL(name##_relu, type, type, 1, x > 0 ? x : 0)                                         \
    LOOP_KERNEL(name##_not, type, type, 1, ~(uint64_t)x)                                           \
    static void name##_clamp(const struct chunk *chunk)                                            \
    {                                                                                              \
        const type *x = chunk->operands[1], *low = chunk->operands[2], *high = chunk->operands[3]; \
        type *result = chunk->operands[0];                                                         \
        for (int64_t index = 0, count = chunk->count; index < count; index++)                      \
            result[index] = (type)minimum(maximum(x[index], low[index]), high[index]);             \
    }                                                                                              \
    static const struct elementwise_kernels table = {                                              \
        WHOLE_ENTRIES(name),                                                                       \
        .add = name##_add,                                                                         \
        .add_scaled = name##_add_scaled,                                                           \
        .sub = name##_sub,                                                                         \
        .mul = name##_mul,                                                                         \
        .pow = name##_pow,                                                                         \
        .floor_divide = name##_floor_divide,                                                       \
        .trunc_divide = name##_trunc_divide,                                                       \
        .remainder = name##_remainder,                                                             \
        .fmod = name##_fmod,                                                                       \
        .bitwise_left_shift = name##_left,                                                         \
        .bitwise_right_shift = name##_right,                                                       \
        .trunc = name##_same,                                                                      \
        .neg = name##_neg,                                                                         \
        .abs = name##_abs,                                                                         \
        .sign = name##_sign,                                                                       \
        .relu = name##_relu,                                                                       \
        .bitwise_not = name##_not,                                                                 \
        .floor = name##_same,                                                                      \
        .ceil = name##_same,                                                                       \
        .round = name##_same,                                                                      \
        .clamp = name##_clamp,                                                                     \
    }

#endif
