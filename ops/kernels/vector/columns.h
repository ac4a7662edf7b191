/* Loops over a row-major matrix in which each lane of a vector keeps to one column. No lane meets
 * another, so a column's result does not depend on how the columns are cut among threads. */
#ifndef OPS_KERNELS_VECTOR_COLUMNS_H
#define OPS_KERNELS_VECTOR_COLUMNS_H

#include "ops/kernels/vector/simd.h"

/* Lines are taken this many at a time, so that a column's running value stays in a register. */
enum { LINES_AT_ONCE = 16 };

/* `totals` has room for a whole vector. */
INLINE void add_to_totals(double *totals, vector terms)
{
#if VECTOR_BYTES
    typedef double wide __attribute__((vector_size(LANES * sizeof(double))));
    wide sums;
    memcpy(&sums, totals, sizeof sums);
    sums += __builtin_convertvector(terms, wide);
    memcpy(totals, &sums, sizeof sums);
#else
    *totals += terms;
#endif
}

/* Runs `statement` for each vector of each block of lines, which is [top, bottom). `index` and
 * `lanes` are as for FOR_VECTORS. */
#define FOR_LINE_BLOCKS(height, width, statement)                                         \
    for (int64_t top = 0, lines = (height); top < lines; top += LINES_AT_ONCE) {          \
        const int64_t bottom = lines - top < LINES_AT_ONCE ? lines : top + LINES_AT_ONCE; \
        FOR_VECTORS(width, statement);                                                    \
    }

#define FOR_LINES _Pragma("GCC unroll 1") for (int64_t line = top; line < bottom; line++)

/* Blocked summation of each column into the doubles `totals`, which have room for whole vectors.
 * `term` is a vector expression in `line`, `index` and `lanes`. */
#define ADD_UP_COLUMNS(totals, height, width, term) \
    FOR_LINE_BLOCKS(height, width, {                \
        vector partial = splat(0);                  \
        FOR_LINES                                   \
            partial += (term);                      \
        add_to_totals((totals) + index, partial);   \
    })

/* Stores `value`, an expression like such a term, in a matrix whose lines are `step` apart. */
#define STORE_COLUMNS(result, step, height, width, value)          \
    for (int64_t line = 0, lines = (height); line < lines; line++) \
    FOR_VECTORS(width, store((result) + line * (step) + index, value, lanes))

#endif
