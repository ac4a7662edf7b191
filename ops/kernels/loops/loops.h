/* Kernels that are the same plain loop for every dtype. */
#ifndef OPS_KERNELS_LOOPS_LOOPS_H
#define OPS_KERNELS_LOOPS_LOOPS_H

#include "ops/kernels/loops/map.h"

/* `expression` is in `x` and in `y`, which is operand `last_operand`. */
#define LOOP_KERNEL(name, result_type, type, last_operand, expression)            \
    static void name(const struct chunk *chunk)                                   \
    {                                                                             \
        result_type *result = chunk->operands[0];                                 \
        const type *xs = chunk->operands[1], *ys = chunk->operands[last_operand]; \
        for (int64_t index = 0, count = chunk->count; index < count; index++) {   \
            type x = xs[index], y = ys[index];                                    \
            (void)y;                                                              \
            result[index] = (result_type)(expression);                            \
        }                                                                         \
    }

/* The position of a row's first element that no later one `beats`. The first NaN wins. `decode`
 * gives an element's value, and may be empty. */
#define ARG_KERNEL(name, type, decode, beats)                                                 \
    static void name(const struct chunk *row)                                                 \
    {                                                                                         \
        const type *x = row->operands[1];                                                     \
        int64_t best = 0;                                                                     \
        __typeof__(decode(*x) + 0) top = row->count ? decode(*x) : 0;                         \
        for (int64_t index = 1; index < row->count && !isnan((double)top); index++)           \
            if (__builtin_expect_with_probability(                                            \
                    decode(x[index]) beats top || isnan((double)decode(x[index])), 0, 0.999)) \
                top = decode(x[best = index]);                                                \
        *(int64_t *)row->operands[0] = best;                                                  \
    }

#define CODED_RUNNING_SUM_KERNEL(name, result_type, encode, type, decode, total_type, position) \
    static void name(const struct chunk *row)                                                   \
    {                                                                                           \
        total_type total = 0;                                                                   \
        for (int64_t index = 0, count = row->count; index < count; index++) {                   \
            total += (total_type)decode(((const type *)row->operands[1])[position]);            \
            ((result_type *)row->operands[0])[position] = (result_type)encode(total);           \
        }                                                                                       \
    }
#define RUNNING_SUM_KERNEL(name, result_type, type, total_type, position) \
    CODED_RUNNING_SUM_KERNEL(name, result_type, , type, , total_type, position)

#define ORDER_KERNELS(name, type)                    \
    LOOP_KERNEL(name##_eq, uint8_t, type, 2, x == y) \
    LOOP_KERNEL(name##_ne, uint8_t, type, 2, x != y) \
    LOOP_KERNEL(name##_lt, uint8_t, type, 2, x < y)  \
    LOOP_KERNEL(name##_le, uint8_t, type, 2, x <= y) \
    LOOP_KERNEL(name##_gt, uint8_t, type, 2, x > y)  \
    LOOP_KERNEL(name##_ge, uint8_t, type, 2, x >= y) \
    ARG_KERNEL(name##_argmax, type, , >)             \
    ARG_KERNEL(name##_argmin, type, , <)

#define ORDER_ENTRIES(name)                                                              \
    .eq = name##_eq, .ne = name##_ne, .lt = name##_lt, .le = name##_le, .gt = name##_gt, \
    .ge = name##_ge, .argmax = name##_argmax, .argmin = name##_argmin

#endif
