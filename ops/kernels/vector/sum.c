/* Plain loops that the compiler vectorises without reordering, so every level gives the same bits.
 */
#include "ops/kernels/sum.h"

#include "ops/kernels/vector/simd.h"

enum { PARTIALS = 32 };

static void add_run(union total *total, const void *data, int64_t count, int64_t stride)
{
    const real *x = data;
    int64_t done = 0;
    double sum = 0;
    if (stride == 1 && count >= PARTIALS) {
        double partials[PARTIALS] = {0};
        for (; done + PARTIALS <= count; done += PARTIALS)
            for (int index = 0; index < PARTIALS; index++)
                partials[index] += x[done + index];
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
    for (int64_t row = 0; row < rows; row++) {
        const real *restrict x = (const real *)data + row * row_stride;
        if (column_stride == 1)
            for (int64_t column = 0; column < columns; column++)
                sums[column] += x[column];
        else
            for (int64_t column = 0; column < columns; column++)
                sums[column] += x[column * column_stride];
    }
}

const struct sum_kernels VARIANT(sum) = {add_run, add_columns};
