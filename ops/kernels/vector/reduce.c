/* The inner loops of the sum, max and min reductions. Sums accumulate in double. They are plain
 * loops that the compiler vectorises without reordering, so every CPU level gives the same bits. */
#include "ops/kernels/loops/reduce.h"

#include "ops/kernels/vector/simd.h"

enum { PARTIALS = 32, ROWS_AT_ONCE = 8, AHEAD_BYTES = 2048 };

/* The address may lie past the array, which a prefetch allows and pointer arithmetic does not. */
INLINE void prefetch_ahead(const real *x, int64_t count)
{
    prefetch_run((const real *)((uintptr_t)x + AHEAD_BYTES), count); /* NOLINT(*-int-to-ptr) */
}

static void add_run(union total *total, const void *data, int64_t count, int64_t stride)
{
    const real *x = data;
    int64_t done = 0;
    double sum = 0;
    if (stride == 1 && count >= PARTIALS) {
        double partials[PARTIALS] = {0};
        for (; done + PARTIALS <= count; done += PARTIALS) {
            prefetch_ahead(x + done, PARTIALS);
            for (int index = 0; index < PARTIALS; index++)
                partials[index] += x[done + index];
        }
#pragma GCC unroll 8
        for (int half = PARTIALS / 2; half > 0; half /= 2)
            for (int index = 0; index < half; index++)
                partials[index] += partials[half + index];
        sum = partials[0];
    }
    for (; done < count; done++)
        sum += x[done * stride];
    total->real += sum;
}

static void add_columns(union total *totals, const void *data, int64_t columns,
                        int64_t column_stride, int64_t rows, int64_t row_stride)
{
    double *restrict sums = &totals->real;
    int64_t row = 0;
    /* Several rows at a time keep as many reads from memory under way. */
    for (; column_stride == 1 && row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE) {
        const real *restrict x = (const real *)data + row * row_stride;
        for (int64_t column = 0; column < columns; column++) {
            double sum = sums[column];
#pragma GCC unroll 8
            for (int64_t below = 0; below < ROWS_AT_ONCE; below++)
                sum += x[below * row_stride + column];
            sums[column] = sum;
        }
    }
    for (; row < rows; row++) {
        const real *restrict x = (const real *)data + row * row_stride;
        if (column_stride == 1)
            for (int64_t column = 0; column < columns; column++)
                sums[column] += x[column];
        else
            for (int64_t column = 0; column < columns; column++)
                sums[column] += x[column * column_stride];
    }
}

/* One step of a running max or min, which propagates NaN. */
INLINE double extreme(double so_far, double x, bool greatest)
{
    return (greatest ? x > so_far : x < so_far) || isnan(x) ? x : so_far;
}

INLINE void extreme_of_run(union total *total, const real *x, int64_t count, int64_t stride,
                           bool greatest)
{
    int64_t done = 0;
    if (stride == 1 && count >= 2 * (int64_t)LANES) {
        vector best = load(x, LANES);
        for (done = LANES; done + LANES <= count; done += LANES)
            best = (greatest ? greater : lesser)(best, load(x + done, LANES));
        for (int index = 0; index < LANES; index++)
            total->real = extreme(total->real, lane(best, index), greatest);
    }
    for (; done < count; done++)
        total->real = extreme(total->real, x[done * stride], greatest);
}

#define EXTREME_KERNELS(name, greatest)                                                         \
    static void name##_run(union total *total, const void *data, int64_t count, int64_t stride) \
    {                                                                                           \
        extreme_of_run(total, data, count, stride, greatest);                                   \
    }                                                                                           \
    static void name##_columns(union total *totals, const void *data, int64_t columns,          \
                               int64_t column_stride, int64_t rows, int64_t row_stride)         \
    {                                                                                           \
        double *restrict best = &totals->real;                                                  \
        for (int64_t row = 0; row < rows; row++) {                                              \
            const real *restrict x = (const real *)data + row * row_stride;                     \
            for (int64_t column = 0; column < columns; column++)                                \
                best[column] = extreme(best[column], x[column * column_stride], greatest);      \
        }                                                                                       \
    }

EXTREME_KERNELS(greatest, true)
EXTREME_KERNELS(least, false)

const struct reduce_kernels VARIANT(reduce) = {{
    [REDUCE_SUM] = {add_run, add_columns},
    [REDUCE_GREATEST] = {greatest_run, greatest_columns},
    [REDUCE_LEAST] = {least_run, least_columns},
}};
