/* Parallel reductions, with a deterministic order of sums. Threads share out the results if
 * there are enough of them. Otherwise they share out the terms, and their partial totals are
 * added in a fixed order. */
#include "ops/kernels/loops/reduce.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/codec.h"

/* 16-bit terms are widened WIDENED at a time. */
enum { WIDENED = 4 * TILE_COLUMNS };
/* Fewer than SHORT_RUN terms are not worth a call per result. A dense matrix with so few columns
 * has FOLD rows taken as one, to fill the vectors. */
enum { SHORT_RUN = 32, FOLD = 16 };
/* Results that are summed as runs go so many to a tile, to share the cost of finding their places.
 */
enum { TILE_RUNS = 16 };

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

/* A tile is one result, or a few neighbours when those are closer in memory than the terms are. */
struct plan {
    const struct reduction *reduction;
    struct machine machine;
    const struct reducer_kernels *kernels, *of_totals;
    union total start;
    struct walk results, terms; /* operand 0 is x, and operand 1 the result */
    bool by_columns;            /* else each result of a tile is summed as runs of its own */
    int64_t tile_width, tiles_per_row, tile_count;
    int64_t term_grain;
    int term_parts;
    union total *partials; /* [term_parts][tile_count][tile_width] */
};

struct tile {
    int64_t first, width;
};

static const struct reduce_kernels *kernels_for(struct machine machine, ebb_dtype dtype)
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

static void make_plan(struct plan *plan, struct machine machine, const struct reduction *reduction)
{
    static const union total starts[2][REDUCER_COUNT] = {
        {[REDUCE_GREATEST].integer = INT64_MIN, [REDUCE_LEAST].integer = INT64_MAX},
        {[REDUCE_GREATEST].real = -INFINITY, [REDUCE_LEAST].real = INFINITY},
    };
    bool floating = ebb_dtype_is_floating(reduction->x->dtype);
    plan->reduction = reduction;
    plan->machine = machine;
    plan->start = starts[floating][reduction->reducer];
    plan->kernels = &kernels_for(machine, reduction->x->dtype)->of[reduction->reducer];
    plan->of_totals =
        &kernels_for(machine, floating ? EBB_FLOAT64 : EBB_INT64)->of[reduction->reducer];
    ebbi_plan_walk(&plan->results, (const ebb_array *[]){reduction->x, reduction->result}, 2,
                   reduction->dims);
    ebbi_plan_walk(&plan->terms, &reduction->x, 1, ~reduction->dims);

    int64_t row = maximum(plan->results.sizes[0], 1);
    bool is_short =
        plan->terms.count < SHORT_RUN && plan->results.strides[0][0] >= plan->terms.strides[0][0];
    plan->by_columns = is_short || plan->terms.count == 1 ||
                       plan->results.strides[0][0] < plan->terms.strides[0][0];
    bool many_results = plan->results.count >= 8 * (int64_t)TILE_RUNS * machine.pool->thread_count;
    plan->tile_width = minimum(row, plan->by_columns ? TILE_COLUMNS : many_results ? TILE_RUNS : 1);
    plan->tiles_per_row = divide_up(row, plan->tile_width);
    plan->tile_count = plan->results.count / row * plan->tiles_per_row;
    plan->term_grain = divide_up(CHEAP_GRAIN, maximum(plan->results.count, 1));
    bool few_tiles = !is_short && plan->tile_count < 4 * (int64_t)machine.pool->thread_count;
    plan->term_parts =
        few_tiles ? ebbi_part_count(machine.pool, plan->terms.count, plan->term_grain) : 1;
}

static struct tile tile_at(const struct plan *plan, int64_t index)
{
    int64_t row = plan->results.sizes[0];
    int64_t column = index % plan->tiles_per_row * plan->tile_width;
    return (struct tile){index / plan->tiles_per_row * row + column,
                         minimum(plan->tile_width, row - column)};
}

/* A matrix of terms, with a column for each total. */
struct terms {
    const char *x;
    int64_t columns, column_stride, rows, row_stride;
};

static void add_matrix(const struct plan *plan, struct terms terms, union total *totals,
                       const double *centres)
{
    if (plan->reduction->squared)
        kernels_for(plan->machine, plan->reduction->x->dtype)
            ->add_squares(totals, terms.x, terms.columns, terms.column_stride, terms.rows,
                          terms.row_stride, centres);
    else if (terms.columns == 1)
        plan->kernels->add_run(totals, terms.x, terms.rows, terms.row_stride);
    else
        plan->kernels->add_columns(totals, terms.x, terms.columns, terms.column_stride, terms.rows,
                                   terms.row_stride);
}

static void add_folded(const struct plan *plan, struct terms terms, union total *totals,
                       const double *centres)
{
    const int64_t columns = terms.columns, width = FOLD * columns, rows = terms.rows / FOLD;
    if (columns > 1 && columns < SHORT_RUN && terms.column_stride == 1 &&
        terms.row_stride == columns && rows >= FOLD) {
        union total folded[FOLD * SHORT_RUN];
        double repeated[FOLD * SHORT_RUN];
        for (int64_t column = 0; column < width; column++) {
            folded[column] = plan->start;
            repeated[column] = plan->reduction->squared ? centres[column % columns] : 0;
        }
        add_matrix(plan, (struct terms){terms.x, width, 1, rows, width}, folded, repeated);
        plan->of_totals->add_columns(totals, folded, columns, 1, FOLD, columns);
        terms.x += rows * width * item_size(computed_as(plan->reduction->x->dtype));
        terms.rows %= FOLD;
    }
    add_matrix(plan, terms, totals, centres);
}

/* Adds `count` terms, `stride` apart, to each of a tile's totals. */
SLOW_PATH void add_narrow_terms(const struct plan *plan, int64_t width, const char *x,
                                int64_t count, int64_t stride, union total *totals,
                                const double *centres)
{
    float terms[WIDENED];
    ebb_dtype dtype = plan->reduction->x->dtype;
    int64_t column_stride = plan->results.strides[0][0], step = stride * item_size(dtype);
    bool is_dense = width == 1 || (column_stride == 1 && stride == width);
    for (int64_t done = 0, part = 0; done < count;
         done += part, x += done < count ? part * step : 0) {
        part = minimum(WIDENED / width, count - done);
        if (is_dense)
            ebbi_widen_run(plan->machine, terms, x, dtype, width == 1 ? stride : 1, part * width);
        for (int64_t row = 0; !is_dense && row < part; row++)
            ebbi_widen_run(plan->machine, terms + row * width, x + row * step, dtype, column_stride,
                           width);
        add_folded(plan, (struct terms){(const char *)terms, width, 1, part, width}, totals,
                   centres);
    }
}

/* The same for `width` totals whose runs lie end to end, and are widened several at a time. */
SLOW_PATH void add_narrow_runs(const struct plan *plan, int64_t width, const char *x, int64_t count,
                               union total *totals, const double *centres)
{
    float terms[WIDENED];
    const ebb_dtype dtype = plan->reduction->x->dtype;
    for (int64_t done = 0, runs = 0; done < width; done += runs) {
        runs = minimum(WIDENED / count, width - done);
        ebbi_widen_run(plan->machine, terms, x + done * count * item_size(dtype), dtype, 1,
                       runs * count);
        for (int64_t run = 0; run < runs; run++)
            add_matrix(plan, (struct terms){(const char *)(terms + run * count), 1, 1, count, 1},
                       totals + done + run, centres + done + run);
    }
}

static void add_terms(const struct plan *plan, struct tile tile, int64_t begin, int64_t end,
                      union total *totals)
{
    const struct walk *terms = &plan->terms;
    const ebb_dtype dtype = plan->reduction->x->dtype;
    int64_t start = walk_offset(&plan->results, 0, tile.first), stride = terms->strides[0][0];
    for (int64_t column = 0; column < tile.width; column++)
        totals[column] = plan->start;
    const double *given = plan->reduction->centres;
    double centres[TILE_COLUMNS];
    if (given)
        given += walk_offset(&plan->results, 1, tile.first);
    for (int64_t column = 0; plan->reduction->squared && column < tile.width; column++)
        centres[column] = given ? given[column * plan->results.strides[1][0]] : 0;
    while (begin < end) {
        int64_t count = minimum(end - begin, terms->sizes[0] - begin % terms->sizes[0]);
        const char *x = element_at(plan->reduction->x, start + walk_offset(terms, 0, begin));
        const int64_t width = plan->by_columns ? tile.width : 1,
                      spacing = plan->results.strides[0][0];
        if (is_narrow(dtype) && !plan->by_columns && stride == 1 && spacing == count &&
            count <= WIDENED) {
            add_narrow_runs(plan, tile.width, x, count, totals, centres);
            begin += count;
            continue;
        }
        for (int64_t column = 0; column < tile.width; column += width) {
            const char *first = x + column * spacing * item_size(dtype);
            const struct terms matrix = {first, width, spacing, count, stride};
            if (is_narrow(dtype))
                add_narrow_terms(plan, width, first, count, stride, totals + column,
                                 centres + column);
            else if (width > 1)
                add_folded(plan, matrix, totals, centres);
            else
                add_matrix(plan, matrix, totals + column, centres + column);
        }
        begin += count;
    }
}

static void store(const struct plan *plan, struct tile tile, union total *totals)
{
    const ebb_array *result = plan->reduction->result;
    void *first = element_at(result, walk_offset(&plan->results, 1, tile.first));
    const int64_t stride = plan->results.strides[1][0], step = stride * item_size(result->dtype);
    const double divisor = plan->reduction->divisor;
    if (is_floating(result->dtype) && divisor != 1)
        for (int64_t column = 0; column < tile.width; column++)
            totals[column].real /= divisor;
    if (result->dtype == EBB_FLOAT32)
        for (int64_t column = 0; column < tile.width; column++)
            ((float *)first)[column * stride] = (float)totals[column].real;
    else if (item_size(result->dtype) == sizeof *totals)
        ebbi_copy_run(first, stride, totals, 1, tile.width, sizeof *totals);
    else if (is_narrow(result->dtype))
        for (int64_t column = 0; column < tile.width; column++)
            ebbi_store_real((char *)first + column * step, result->dtype, totals[column].real);
    else
        for (int64_t column = 0; column < tile.width; column++)
            ebbi_store_integer((char *)first + column * step, result->dtype,
                               totals[column].integer);
}

static void reduce_tiles(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    union total totals[TILE_COLUMNS];
    for (int64_t index = begin; index < end; index++) {
        struct tile tile = tile_at(plan, index);
        add_terms(plan, tile, 0, plan->terms.count, totals);
        store(plan, tile, totals);
    }
}

static union total *partial(const struct plan *plan, int part, int64_t tile)
{
    return plan->partials + (part * plan->tile_count + tile) * plan->tile_width;
}

static void reduce_some_terms(void *job, int64_t begin, int64_t end, int part)
{
    /* Added up on the stack, since neighbouring partials share a cache line. */
    const struct plan *plan = job;
    union total totals[TILE_COLUMNS];
    for (int64_t index = 0; index < plan->tile_count; index++) {
        struct tile tile = tile_at(plan, index);
        add_terms(plan, tile, begin, end, totals);
        memcpy(partial(plan, part, index), totals, (size_t)tile.width * sizeof *totals);
    }
}

static void join_partials(const struct plan *plan, int64_t index)
{
    struct tile tile = tile_at(plan, index);
    union total *totals = partial(plan, 0, index);
    plan->of_totals->add_columns(totals, partial(plan, 1, index), tile.width, 1,
                                 plan->term_parts - 1, plan->tile_count * plan->tile_width);
    store(plan, tile, totals);
}

int64_t ebbi_reduce_scratch(struct machine machine, const struct reduction *reduction)
{
    if (element_count(&reduction->x->shape) < CHEAP_GRAIN)
        return 0;
    struct plan plan;
    make_plan(&plan, machine, reduction);
    return plan.term_parts > 1 ? plan.term_parts * plan.tile_count * plan.tile_width : 0;
}

void ebbi_reduce(struct machine machine, const struct reduction *reduction, union total *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, reduction);
    if (!scratch) {
        int64_t grain = divide_up(CHEAP_GRAIN, maximum(plan.terms.count, 1) * plan.tile_width);
        ebbi_parallel_for(machine.pool, plan.tile_count, grain, reduce_tiles, &plan);
        return;
    }
    plan.partials = scratch;
    ebbi_parallel_for(machine.pool, plan.terms.count, plan.term_grain, reduce_some_terms, &plan);
    for (int64_t index = 0; index < plan.tile_count; index++)
        join_partials(&plan, index);
}
