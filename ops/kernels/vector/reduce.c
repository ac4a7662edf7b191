/* The inner loops of the sum, sum of squares, max and min reductions. These sums widen every
 * term to double, and take what sums.c does not. They are plain loops that the compiler vectorises
 * without reordering, so every CPU level gives the same bits. */
#include "ops/kernels/loops/reduce.h"

#include "ops/kernels/vector/columns.h"

enum { PARTIALS = 32, FEW_PARTIALS = 8, ROWS_AT_ONCE = 8, AHEAD_BYTES = 2048 };

/* The address may lie past the array, which a prefetch allows and pointer arithmetic does not. */
INLINE void prefetch_ahead(const real *x, int64_t count)
{
    prefetch_run((const real *)((uintptr_t)x + AHEAD_BYTES), count); /* NOLINT(*-int-to-ptr) */
}

/* An element, or its squared distance from a centre. */
INLINE double term(real x, bool squared, const double *centres, int64_t column)
{
    return squared ? (x - centres[column]) * (x - centres[column]) : x;
}

/* Sums `count` elements, which are whole groups of `width`. */
INLINE double sum_groups(const real *x, int64_t count, int width, bool squared, double centre)
{
    double partials[PARTIALS] = {0};
    for (int64_t done = 0; done < count; done += width) {
        if (width == PARTIALS)
            prefetch_ahead(x + done, PARTIALS);
        for (int index = 0; index < width; index++)
            partials[index] += term(x[done + index], squared, &centre, 0);
    }
#pragma GCC unroll 8
    for (int half = width / 2; half > 0; half /= 2)
        for (int index = 0; index < half; index++)
            partials[index] += partials[half + index];
    return partials[0];
}

/* The three parts are summed apart, so that their chains of additions overlap. */
INLINE double sum_run(const real *x, int64_t count, int64_t stride, bool squared, double centre)
{
    const int64_t body = stride == 1 ? count & -PARTIALS : 0;
    const int64_t grouped = stride == 1 ? count & -FEW_PARTIALS : 0;
    const double sum = body ? sum_groups(x, body, PARTIALS, squared, centre) : 0;
    double rest = 0;
    for (int64_t done = grouped; done < count; done++)
        rest += term(x[done * stride], squared, &centre, 0);
    if (grouped > body)
        rest += sum_groups(x + body, grouped - body, FEW_PARTIALS, squared, centre);
    return sum + rest;
}

INLINE void sum_columns(double *restrict sums, const real *data, int64_t columns,
                        int64_t column_stride, int64_t rows, int64_t row_stride, bool squared,
                        const double *restrict centres)
{
    if (column_stride != 1) {
        for (int64_t top = 0; top < rows; top += PARTIALS) {
            const int64_t bottom = minimum(top + PARTIALS, rows);
            for (int64_t column = 0; column < columns; column++) {
                double sum = sums[column];
                FOR_LINES
                    sum += term(data[line * row_stride + column * column_stride], squared, centres,
                                column);
                sums[column] = sum;
            }
        }
        return;
    }
    int64_t row = 0;
    /* Several rows at a time keep as many reads from memory under way. */
    for (; row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE) {
        const real *restrict x = data + row * row_stride;
        for (int64_t column = 0; column < columns; column++) {
            double sum = sums[column];
#pragma GCC unroll 8
            for (int64_t below = 0; below < ROWS_AT_ONCE; below++)
                sum += term(x[below * row_stride + column], squared, centres, column);
            sums[column] = sum;
        }
    }
    for (; row < rows; row++) {
        const real *restrict x = data + row * row_stride;
        for (int64_t column = 0; column < columns; column++)
            sums[column] += term(x[column], squared, centres, column);
    }
}

static void add_run(union total *total, const void *x, int64_t count, int64_t stride)
{
    total->real += sum_run(x, count, stride, false, 0);
}

static void add_columns(union total *totals, const void *x, int64_t columns, int64_t column_stride,
                        int64_t rows, int64_t row_stride)
{
    sum_columns(&totals->real, x, columns, column_stride, rows, row_stride, false, NULL);
}

static void add_squares(union total *totals, const void *x, int64_t columns, int64_t column_stride,
                        int64_t rows, int64_t row_stride, const double *centres)
{
    if (columns == 1)
        totals->real += sum_run(x, rows, row_stride, true, *centres);
    else
        sum_columns(&totals->real, x, columns, column_stride, rows, row_stride, true, centres);
}

/* A max or min that propagates NaN. A NaN is noted apart, so that the comparison is one instruction
 * and no branch. */
INLINE double extreme_of(double so_far, const real *x, int64_t count, int64_t stride, bool greatest)
{
    bool has_nan = false;
#pragma GCC unroll 1
    for (int64_t index = 0; index < count; index++) {
        const double value = x[index * stride];
        has_nan |= isnan(value) != 0;
        so_far = (greatest ? value > so_far : value < so_far) ? value : so_far;
    }
    return has_nan ? NAN : so_far;
}

INLINE void extreme_of_run(union total *total, const real *x, int64_t count, int64_t stride,
                           bool greatest)
{
    if (stride != 1 || count < 2 * (int64_t)LANES) {
        total->real = extreme_of(total->real, x, count, stride, greatest);
        return;
    }
    vector best = load(x + count - LANES, LANES); /* an element may count twice */
    mask has_nan = is_nan(best);
    vector other = best; /* two leaders take turns, so that neither waits */
#pragma GCC unroll 2
    for (int64_t done = 0; done + LANES <= count; done += LANES) {
        const vector value = load(x + done, LANES);
        const vector leader = greatest ? at_least(other, value) : at_most(other, value);
        other = best;
        best = leader;
        has_nan |= is_nan(value);
    }
    real each[LANES];
    store(each, greatest ? at_least(best, other) : at_most(best, other), LANES);
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int index = 0; index < half; index++) {
            const real a = each[index], b = each[half + index];
            each[index] = (greatest ? b > a : b < a) ? b : a;
        }
    total->real = all_lanes(~has_nan) ? extreme_of(total->real, each, 1, 1, greatest) : NAN;
}

INLINE void extremes_of_columns(double *best, const real *x, int64_t columns, int64_t column_stride,
                                int64_t rows, int64_t row_stride, bool greatest)
{
    if (column_stride != 1) {
        for (int64_t top = 0; top < rows; top += PARTIALS)
            for (int64_t column = 0; column < columns; column++)
                best[column] =
                    extreme_of(best[column], x + top * row_stride + column * column_stride,
                               minimum(PARTIALS, rows - top), row_stride, greatest);
        return;
    }
    real leaders[TILE_COLUMNS];
    for (int64_t index = 0; index < columns; index += LANES)
        store(leaders + index, splat(greatest ? -INFINITY : INFINITY), LANES);
    FOR_LINE_BLOCKS(rows, columns, {
        vector leader = load(leaders + index, LANES);
        FOR_LINES {
            const vector value = load(x + line * row_stride + index, lanes);
            leader = greatest ? greater(leader, value) : lesser(leader, value);
        }
        store(leaders + index, leader, LANES);
    })
    for (int64_t column = 0; column < columns; column++)
        best[column] = extreme_of(best[column], leaders + column, 1, 1, greatest);
}

#define EXTREME_KERNELS(name, greatest)                                                         \
    static void name##_run(union total *total, const void *data, int64_t count, int64_t stride) \
    {                                                                                           \
        extreme_of_run(total, data, count, stride, greatest);                                   \
    }                                                                                           \
    static void name##_columns(union total *totals, const void *data, int64_t columns,          \
                               int64_t column_stride, int64_t rows, int64_t row_stride)         \
    {                                                                                           \
        extremes_of_columns(&totals->real, data, columns, column_stride, rows, row_stride,      \
                            greatest);                                                          \
    }

EXTREME_KERNELS(greatest, true)
EXTREME_KERNELS(least, false)

/* Signed integers of the size of `real`. Their sums wrap around. */
#define WHOLE_KERNELS(name, total_type, combined)                                                \
    static void name##_run(union total *result, const void *data, int64_t count, int64_t stride) \
    {                                                                                            \
        total_type total = (total_type)result->integer;                                          \
        for (int64_t index = 0; index < count; index++) {                                        \
            const total_type x = (total_type)((const real_bits *)data)[index * stride];          \
            total = (combined);                                                                  \
        }                                                                                        \
        result->integer = (int64_t)total;                                                        \
    }                                                                                            \
    static void name##_columns(union total *totals, const void *data, int64_t columns,           \
                               int64_t column_stride, int64_t rows, int64_t row_stride)          \
    {                                                                                            \
        int64_t *restrict results = &totals->integer;                                            \
        for (int64_t row = 0; row < rows; row++) {                                               \
            const real_bits *restrict line = (const real_bits *)data + row * row_stride;         \
            for (int64_t column = 0; column < columns; column++) {                               \
                const total_type x = (total_type)line[column * column_stride],                   \
                                 total = (total_type)results[column];                            \
                results[column] = (int64_t)(combined);                                           \
            }                                                                                    \
        }                                                                                        \
    }

WHOLE_KERNELS(whole_sum, uint64_t, total + x)
WHOLE_KERNELS(whole_greatest, int64_t, x > total ? x : total)
WHOLE_KERNELS(whole_least, int64_t, x < total ? x : total)

static const struct reduce_kernels of_integers = {{
    [REDUCE_SUM] = {whole_sum_run, whole_sum_columns},
    [REDUCE_GREATEST] = {whole_greatest_run, whole_greatest_columns},
    [REDUCE_LEAST] = {whole_least_run, whole_least_columns},
}};

const struct reduce_kernels VARIANT(reduce) = {
    {
        [REDUCE_SUM] = {add_run, add_columns},
        [REDUCE_GREATEST] = {greatest_run, greatest_columns},
        [REDUCE_LEAST] = {least_run, least_columns},
    },
    add_squares,
    &of_integers,
};
