/* The elementwise kernels of integers and bools. Arithmetic is unsigned, so that it wraps around.
 */
#include "ops/kernels/loops/elementwise.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/loops/loops.h"
#include "runtime/dtype.h"

/* Dividing the lowest number by -1 would trap. */
static int64_t divide_toward_zero(int64_t x, int64_t y)
{
    return y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y;
}

static int64_t rest_toward_zero(int64_t x, int64_t y)
{
    return y == -1 ? 0 : x % y;
}

static int64_t modulo(int64_t x, int64_t y)
{
    int64_t rest = rest_toward_zero(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static int64_t divide_down(int64_t x, int64_t y)
{
    return divide_toward_zero(x, y) - (modulo(x, y) != 0 && (x < 0) != (y < 0));
}

static int64_t sign_of(int64_t x)
{
    return (x > 0) - (x < 0);
}

static uint64_t power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
        result *= bits & 1 ? factor : 1;
    return result;
}

/* What integers and bools have alike. */
#define WHOLE_KERNELS(name, type)                                                         \
    ORDER_KERNELS(name, type)                                                             \
    LOOP_KERNEL(name##_maximum, type, type, 2, x > y ? x : y)                             \
    LOOP_KERNEL(name##_minimum, type, type, 2, x < y ? x : y)                             \
    LOOP_KERNEL(name##_and, type, type, 2, (x & y))                                       \
    LOOP_KERNEL(name##_or, type, type, 2, x | y)                                          \
    LOOP_KERNEL(name##_xor, type, type, 2, x ^ y)                                         \
    LOOP_KERNEL(name##_same, type, type, 1, x)                                            \
    RUNNING_SUM_KERNEL(name##_cumsum, int64_t, type, uint64_t, index)                     \
    static void name##_where(const struct chunk *chunk)                                   \
    {                                                                                     \
        const uint8_t *condition = chunk->operands[1];                                    \
        const type *x = chunk->operands[2], *y = chunk->operands[3];                      \
        for (int64_t index = 0, count = chunk->count; index < count; index++)             \
            ((type *)chunk->operands[0])[index] = condition[index] ? x[index] : y[index]; \
    }

#define WHOLE_ENTRIES(name)                                                              \
    ORDER_ENTRIES(name),                                                                 \
        .maximum = name##_maximum, .minimum = name##_minimum, .bitwise_and = name##_and, \
        .bitwise_or = name##_or, .bitwise_xor = name##_xor, .cumsum = name##_cumsum,     \
        .where = name##_where, .is_nan = never, .is_infinite = never, .is_finite = always

static void never(const struct chunk *chunk)
{
    memset(chunk->operands[0], 0, (size_t)chunk->count);
}

static void always(const struct chunk *chunk)
{
    memset(chunk->operands[0], 1, (size_t)chunk->count);
}

#define FACTOR ((uint64_t)truncate_real(*(const double *)chunk->parameters))

#define INTEGER_KERNELS(name, type)                                                                \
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
    LOOP_KERNEL(name##_abs, type, type, 1, (uint64_t)sign_of(x) * (uint64_t)x)                     \
    LOOP_KERNEL(name##_sign, type, type, 1, sign_of(x))                                            \
    LOOP_KERNEL(name##_relu, type, type, 1, x > 0 ? x : 0)                                         \
    LOOP_KERNEL(name##_not, type, type, 1, ~(uint64_t)x)                                           \
    static void name##_clamp(const struct chunk *chunk)                                            \
    {                                                                                              \
        const type *x = chunk->operands[1], *low = chunk->operands[2], *high = chunk->operands[3]; \
        for (int64_t index = 0, count = chunk->count; index < count; index++)                      \
            ((type *)chunk->operands[0])[index] =                                                  \
                (type)minimum(maximum(x[index], low[index]), high[index]);                         \
    }                                                                                              \
    static const struct elementwise_kernels name##_kernels = {                                     \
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

#define KERNELS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_INTEGER_##class(INTEGER_KERNELS(name, type);)
EBB_FOR_EACH_DTYPE(KERNELS_OF_DTYPE)

WHOLE_KERNELS(flag, uint8_t)
LOOP_KERNEL(flag_not, uint8_t, uint8_t, 1, !x)

static const struct elementwise_kernels bool_kernels = {
    WHOLE_ENTRIES(flag), .add = flag_or,          .mul = flag_and,
    .sign = flag_same,   .bitwise_not = flag_not,
};

const struct elementwise_kernels *ebbi_elementwise_kernels(struct machine machine, ebb_dtype dtype)
{
#define ENTRY(constant, name, kind, class, ...) IF_INTEGER_##class([constant] = &name##_kernels, )
    static const struct elementwise_kernels *const of_integers[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ENTRY)[EBB_BOOL] = &bool_kernels
    };
    return of_integers[dtype] ? of_integers[dtype] : KERNELS(elementwise, machine, dtype);
}

#define NARROW_ROW_KERNELS(name, type)                                                          \
    ARG_KERNEL(name##_argmax, type, widen_##name, >)                                            \
    ARG_KERNEL(name##_argmin, type, widen_##name, <)                                            \
    CODED_RUNNING_SUM_KERNEL(name##_cumsum, type, narrow_to_##name, type, widen_##name, double, \
                             index)                                                             \
    CODED_RUNNING_SUM_KERNEL(name##_reverse_cumsum, type, narrow_to_##name, type, widen_##name, \
                             double, count - 1 - index)                                         \
    static const struct elementwise_kernels name##_rows = {.argmax = name##_argmax,             \
                                                           .argmin = name##_argmin,             \
                                                           .cumsum = name##_cumsum,             \
                                                           .reverse_cumsum =                    \
                                                               name##_reverse_cumsum};
#define ROWS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_NARROW_##class(NARROW_ROW_KERNELS(name, type))
EBB_FOR_EACH_DTYPE(ROWS_OF_DTYPE) /* NOLINT(*-narrowing-conversions) */

const struct elementwise_kernels *ebbi_row_kernels(struct machine machine, ebb_dtype dtype)
{
#define ROWS_ENTRY(constant, name, kind, class, ...) IF_NARROW_##class([constant] = &name##_rows, )
    static const struct elementwise_kernels *const of_narrow[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ROWS_ENTRY)
    };
    return of_narrow[dtype] ? of_narrow[dtype] : ebbi_elementwise_kernels(machine, dtype);
}

void ebbi_add_to(struct machine machine, const ebb_array *total, const ebb_array *term)
{
    ebbi_map(machine, &(struct map){.kernel = ebbi_elementwise_kernels(machine, total->dtype)->add,
                                    .operands = {total, total, term}});
}
