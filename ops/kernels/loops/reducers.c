/* The reductions of bools and small integers, and the choice of a dtype's kernels. */
#include "ops/kernels/loops/reducers.h"

#include <string.h>

#include "runtime/dtype.h"

/* `term` is an expression in `element`, and `identity` is what `combine` ignores. */
#define INTEGER_REDUCER(name, type, term, combine, identity)                                    \
    static void name##_columns(union total *totals, const void *data, int64_t columns,          \
                               int64_t column_stride, int64_t rows, int64_t row_stride)         \
    {                                                                                           \
        for (int64_t row = 0; row < rows; row++) {                                              \
            for (int64_t column = 0; column < columns; column++) {                              \
                type element = ((const type *)data)[row * row_stride + column * column_stride]; \
                totals[column].integer = combine(totals[column].integer, (term));               \
            }                                                                                   \
        }                                                                                       \
    }                                                                                           \
    static void name##_run(union total *total, const void *data, int64_t count, int64_t stride) \
    {                                                                                           \
        int64_t own = total->integer, other = identity, done = 0;                               \
        const type *x = data;                                                                   \
        /* An extreme is sought in two halves, so that no step waits for the one before. A sum  \
         * stays one loop: the compiler vectorises that, and GCC 12 miscompiles several sums of \
         * bytes. */                                                                            \
        for (const int64_t half = (identity) ? count / 2 : 0; done < half; done++) {            \
            type element = x[done * stride];                                                    \
            own = combine(own, (term));                                                         \
            element = x[(done + half) * stride];                                                \
            other = combine(other, (term));                                                     \
        }                                                                                       \
        for (done *= 2; done < count; done++) {                                                 \
            type element = x[done * stride];                                                    \
            own = combine(own, (term));                                                         \
        }                                                                                       \
        total->integer = combine(own, other);                                                   \
    }

static inline int64_t wrapping_sum(int64_t total, int64_t x)
{
    return (int64_t)((uint64_t)total + (uint64_t)x);
}

#define INTEGER_REDUCERS(name, type, term)                                  \
    INTEGER_REDUCER(name##_sum, type, term, wrapping_sum, 0)                \
    INTEGER_REDUCER(name##_greatest, type, term, maximum, INT64_MIN)        \
    INTEGER_REDUCER(name##_least, type, term, minimum, INT64_MAX)           \
    static const struct reduce_kernels name##_reducers = {{                 \
        [REDUCE_SUM] = {name##_sum_run, name##_sum_columns},                \
        [REDUCE_GREATEST] = {name##_greatest_run, name##_greatest_columns}, \
        [REDUCE_LEAST] = {name##_least_run, name##_least_columns},          \
    }}

#define REDUCERS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_INTEGER_##class(INTEGER_REDUCERS(name, type, element);)
EBB_FOR_EACH_DTYPE(REDUCERS_OF_DTYPE)
INTEGER_REDUCER(flag_sum, uint8_t, element != 0, wrapping_sum, 0)
INTEGER_REDUCER(flag_greatest, uint8_t, element != 0, maximum, INT64_MIN)
INTEGER_REDUCER(flag_least, uint8_t, element != 0, minimum, INT64_MAX)

/* Bools are counted in bytes, as many at a time as a byte can count. */
enum { BYTE_COUNT = 240 };

static void count_run(union total *total, const void *data, int64_t count, int64_t stride)
{
    const uint8_t *flags = data;
    if (stride != 1) {
        flag_sum_run(total, data, count, stride);
        return;
    }
    for (int64_t done = 0; done < count; done += BYTE_COUNT) {
        uint8_t sum = 0;
        for (int64_t index = done, end = minimum(done + BYTE_COUNT, count); index < end; index++)
            sum += flags[index] != 0;
        total->integer += sum;
    }
}

static void count_columns(union total *totals, const void *data, int64_t columns,
                          int64_t column_stride, int64_t rows, int64_t row_stride)
{
    if (column_stride != 1) {
        flag_sum_columns(totals, data, columns, column_stride, rows, row_stride);
        return;
    }
    uint8_t sums[TILE_COLUMNS];
    for (int64_t done = 0; done < rows; done += BYTE_COUNT) {
        memset(sums, 0, (size_t)columns);
        for (int64_t row = done; row < minimum(done + BYTE_COUNT, rows); row++)
            for (int64_t column = 0; column < columns; column++)
                sums[column] += ((const uint8_t *)data)[row * row_stride + column] != 0;
        for (int64_t column = 0; column < columns; column++)
            totals[column].integer += sums[column];
    }
}

static const struct reduce_kernels boolean_reducers = {{
    [REDUCE_SUM] = {count_run, count_columns},
    [REDUCE_GREATEST] = {flag_greatest_run, flag_greatest_columns},
    [REDUCE_LEAST] = {flag_least_run, flag_least_columns},
}};

const struct reduce_kernels *ebbi_reducers_for(struct machine machine, ebb_dtype dtype)
{
    /* The wider integers have kernels at each CPU level. */
#define ENTRY(constant, name, kind, class, type, ...) \
    IF_INTEGER_##class([constant] = sizeof(type) < 4 ? &name##_reducers : NULL, )
    static const struct reduce_kernels *const of_integers[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ENTRY)[EBB_BOOL] = &boolean_reducers
    };
    if (dtype == EBB_INT64 || dtype == EBB_INT32)
        return KERNELS(reduce, machine, dtype == EBB_INT64 ? EBB_FLOAT64 : EBB_FLOAT32)
            ->of_integers;
    return of_integers[dtype] ? of_integers[dtype] : KERNELS(reduce, machine, dtype);
}
