/* Blocked pairwise summation. Widening every float32 term would cost more than reading it, so a
 * block of vectors is added as a balanced tree first. A term is then rounded three times at most,
 * however long the sum, and a block of equal terms is exact. A block that overflows is added again
 * in double. */
#include "ops/kernels/loops/sums.h"

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES
typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
#else
typedef double doubles;
#endif

/* A vector's lanes as doubles, in as many registers as that takes. */
enum { REGISTERS = LANES * sizeof(double) / sizeof(doubles), PER_REGISTER = LANES / REGISTERS };
#define FOR_REGISTERS _Pragma("GCC unroll 2") for (int half = 0; half < REGISTERS; half++)

INLINE doubles widened(vector x, int half)
{
#if VECTOR_BYTES && PRECISION == 32
    union {
        double __attribute__((vector_size(2 * VECTOR_BYTES))) whole;
        doubles halves[2];
    } wide;
    wide.whole = __builtin_convertvector(x, __typeof__(wide.whole));
    return wide.halves[half];
#else
    return x;
#endif
}

/* A horizontal sum, by pairs. */
INLINE double sum_of_doubles(doubles x)
{
#if VECTOR_BYTES == 64
    x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
    x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
#elif VECTOR_BYTES == 32
    x += __builtin_shufflevector(x, x, 2, 3, 0, 1);
#endif
#if VECTOR_BYTES
    return x[0] + x[1];
#else
    return x;
#endif
}

INLINE vector load_term(const real *x, int lanes, bool skips_nan)
{
    const vector value = load(x, LANES > 1 ? lanes : 1);
    return skips_nan ? choose(is_nan(value), splat(0), value) : value;
}

INLINE vector sum_pair(const real *x, int64_t step, int lanes, bool skips_nan)
{
    return load_term(x, lanes, skips_nan) + load_term(x + step, lanes, skips_nan);
}

INLINE vector sum_tree(const real *x, int64_t step, int lanes, bool skips_nan)
{
    return (sum_pair(x, step, lanes, skips_nan) + sum_pair(x + 2 * step, step, lanes, skips_nan)) +
           (sum_pair(x + 4 * step, step, lanes, skips_nan) +
            sum_pair(x + 6 * step, step, lanes, skips_nan));
}

/* The sum of SUM_BLOCK vectors that are `step` apart. It tests the flag once. */
INLINE vector sum_block(const real *x, int64_t step, int lanes, bool skips_nan)
{
    return skips_nan ? sum_tree(x, step, lanes, true) : sum_tree(x, step, lanes, false);
}

static __attribute__((noinline)) void add_in_double(union total *totals, struct terms terms,
                                                    bool skips_nan)
{
    const struct reducer_kernels *plain = &VARIANT(reduce).of[REDUCE_SUM];
    if (!skips_nan && terms.columns == 1) {
        plain->add_run(totals, terms.x, terms.rows, terms.row_stride);
    } else if (!skips_nan) {
        plain->add_columns(totals, terms.x, terms.columns, terms.column_stride, terms.rows,
                           terms.row_stride);
    } else {
        for (int64_t row = 0; row < terms.rows; row++) {
            const real *line = (const real *)terms.x + row * terms.row_stride;
            for (int64_t column = 0; column < terms.columns; column++) {
                const real term = line[column * terms.column_stride];
                totals[column].real += isnan(term) ? 0 : term;
            }
        }
    }
}

/* Adds columns that are contiguous runs. */
INLINE void add_runs(union total *totals, struct terms terms, bool skips_nan)
{
    const int64_t block = SUM_BLOCK * (int64_t)LANES, pair = 2 * (int64_t)LANES;
    for (int64_t column = 0; column < terms.columns; column++) {
        const real *x = (const real *)terms.x + column * terms.column_stride;
        doubles sums[2] = {0};
        int64_t done = 0;
        for (; done + block <= terms.rows; done += block) {
            const vector partial = sum_block(x + done, LANES, LANES, skips_nan);
            FOR_REGISTERS
            sums[half] += widened(partial, half);
        }
        for (; done + pair <= terms.rows; done += pair) {
            const vector partial = sum_pair(x + done, LANES, LANES, skips_nan);
            FOR_REGISTERS
            sums[half] += widened(partial, half);
        }
        if (done < terms.rows) { /* each lane has two terms at most, so equal ones stay exact */
            const int rest = (int)(terms.rows - done);
            vector partial = load_term(x + done, rest < LANES ? rest : LANES, skips_nan);
            if (rest > LANES)
                partial += load_term(x + done + LANES, rest - LANES, skips_nan);
            FOR_REGISTERS
            sums[half] += widened(partial, half);
        }
        const double sum = sum_of_doubles(sums[0] + sums[1]);
        if (PRECISION == 64 || isfinite(sum))
            totals[column].real += sum;
        else
            add_in_double(totals + column, (struct terms){(const char *)x, 1, 1, terms.rows, 1},
                          skips_nan);
    }
}

/* Adds up to SUM_BLOCK rows of up to LANES neighbouring columns to whole vectors of `totals`. */
INLINE void add_lines(union total *totals, const real *x, int64_t rows, int64_t step, int lanes,
                      bool skips_nan)
{
    doubles sums[REGISTERS];
    FOR_REGISTERS
    memcpy(&sums[half], totals + (ptrdiff_t)half * PER_REGISTER, sizeof *sums);
    const vector partial = rows == SUM_BLOCK ? sum_block(x, step, lanes, skips_nan) : splat(0);
    if (rows == SUM_BLOCK && (PRECISION == 64 || all_lanes(MASK(magnitude(partial) < INFINITY)))) {
        FOR_REGISTERS
        sums[half] += widened(partial, half);
    } else {
        for (int64_t row = 0; row < rows; row++) {
            const vector term = load_term(x + row * step, lanes, skips_nan);
            FOR_REGISTERS
            sums[half] += widened(term, half);
        }
    }
    FOR_REGISTERS
    memcpy(totals + (ptrdiff_t)half * PER_REGISTER, &sums[half], sizeof *sums);
}

/* Adds columns that are neighbours, one in each lane. */
INLINE void add_across(union total *totals, struct terms terms, bool skips_nan)
{
    const int64_t body = terms.columns / LANES * LANES;
    const int rest = (int)(terms.columns - body);
    union total last[LANES] = {0};
    for (int64_t top = 0; top < terms.rows; top += SUM_BLOCK) {
        const real *x = (const real *)terms.x + top * terms.row_stride;
        const int64_t rows = minimum(SUM_BLOCK, terms.rows - top);
        for (int64_t index = 0; index < body; index += LANES)
            add_lines(totals + index, x + index, rows, terms.row_stride, LANES, skips_nan);
        if (rest)
            add_lines(last, x + body, rows, terms.row_stride, rest, skips_nan);
    }
    for (int index = 0; index < rest; index++)
        totals[body + index].real += last[index].real;
}

static void add(union total *totals, const struct terms *terms, bool skips_nan)
{
    if (terms->row_stride == 1 && terms->rows >= SUM_BLOCK)
        add_runs(totals, *terms, skips_nan);
    else if (terms->column_stride == 1 && terms->columns > 1)
        add_across(totals, *terms, skips_nan);
    else
        add_in_double(totals, *terms, skips_nan);
}

static double sum_squares(const void *data, int64_t count)
{
    const real *x = data;
    doubles sums[2] = {0}, others[2] = {0}; /* they take turns, so that neither waits */
    FOR_VECTORS(count, {
        const vector value = load_term(x + index, lanes, false);
        FOR_REGISTERS
        {
            const doubles added = others[half] + widened(value, half) * widened(value, half);
            others[half] = sums[half];
            sums[half] = added;
        }
    });
    return sum_of_doubles((sums[0] + sums[1]) + (others[0] + others[1]));
}

static void finish(void *results, const union total *totals, int64_t count, double divisor)
{
    real *restrict to = results;
    const double *restrict from = &totals->real;
    if (divisor == 1)
        for (int64_t index = 0; index < count; index++)
            to[index] = (real)from[index];
    else
        for (int64_t index = 0; index < count; index++)
            to[index] = (real)(from[index] / divisor);
}

/* In double throughout, and in several parts, so that no multiplication waits for the one before.
 */
static void row_product(const struct chunk *row)
{
    enum { CHAINS = LANES > 1 ? 2 : 8, STEP = CHAINS * LANES };
    const real *x = row->operands[1];
    const int64_t count = row->count;
    double total = 1;
    int64_t done = 0;
    if (count >= STEP) {
        doubles parts[CHAINS][REGISTERS];
#define FOR_PARTS \
    _Pragma("GCC unroll 8") for (int64_t chain = 0; chain < CHAINS; chain++) FOR_REGISTERS
        FOR_PARTS
        parts[chain][half] = widened(load(x + chain * LANES, LANES), half);
        for (done = STEP; done + STEP <= count; done += STEP)
            FOR_PARTS
        parts[chain][half] *= widened(load(x + done + chain * LANES, LANES), half);
        doubles joined = 1 - (doubles){0};
        FOR_PARTS
        joined *= parts[chain][half];
        for (; done < count; done += LANES) {
            const vector rest =
                load_padded(x + done, count - done < LANES ? (int)(count - done) : LANES, 1);
            FOR_REGISTERS
            joined *= widened(rest, half);
        }
        double each[PER_REGISTER];
        memcpy(each, &joined, sizeof each);
        for (int index = 0; index < PER_REGISTER; index++)
            total *= each[index];
    }
    for (; done < count; done++)
        total *= x[done];
    *(real *)row->operands[0] = (real)total;
}

const struct sum_kernels VARIANT(sum) = {add, sum_squares, finish, row_product};
