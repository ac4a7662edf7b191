/* Parallel reductions, with a deterministic order of sums. Threads share out the results if
 * there are enough of them. Otherwise they share out the terms, and their partial totals are
 * added in a fixed order. */
#include "ops/kernels/loops/reduce.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/codec.h"

/* 16-bit terms are widened WIDENED at a time. */
enum { TILE_COLUMNS = 1024, WIDENED = 4 * TILE_COLUMNS };

/* `combined` is made of `total` and `x`, which is `term` of an element. */
#define INTEGER_REDUCER(name, type, term, combined)                                             \
    static void name##_columns(union total *totals, const void *data, int64_t columns,          \
                               int64_t column_stride, int64_t rows, int64_t row_stride)         \
    {                                                                                           \
        for (int64_t row = 0; row < rows; row++) {                                              \
            for (int64_t column = 0; column < columns; column++) {                              \
                type element = ((const type *)data)[row * row_stride + column * column_stride]; \
                int64_t x = (term), total = totals[column].integer;                             \
                totals[column].integer = (combined);                                            \
            }                                                                                   \
        }                                                                                       \
    }                                                                                           \
    static void name##_run(union total *total, const void *x, int64_t count, int64_t stride)    \
    {                                                                                           \
        union total local = *total;                                                             \
        if (stride == 1) /* as a constant, which lets the loop be vectorised */                 \
            name##_columns(&local, x, 1, 0, count, 1);                                          \
        else                                                                                    \
            name##_columns(&local, x, 1, 0, count, stride);                                     \
        *total = local;                                                                         \
    }

#define INTEGER_REDUCERS(name, type, term)                                            \
    INTEGER_REDUCER(name##_sum, type, term, (int64_t)((uint64_t)total + (uint64_t)x)) \
    INTEGER_REDUCER(name##_greatest, type, term, maximum(total, x))                   \
    INTEGER_REDUCER(name##_least, type, term, minimum(total, x))                      \
    static const struct reduce_kernels name##_reducers = {{                           \
        [REDUCE_SUM] = {name##_sum_run, name##_sum_columns},                          \
        [REDUCE_GREATEST] = {name##_greatest_run, name##_greatest_columns},           \
        [REDUCE_LEAST] = {name##_least_run, name##_least_columns},                    \
    }}

#define REDUCERS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_INTEGER_##class(INTEGER_REDUCERS(name, type, element);)
EBB_FOR_EACH_DTYPE(REDUCERS_OF_DTYPE)
INTEGER_REDUCERS(boolean, uint8_t, element != 0);

/* A tile is one result, or a few neighbours when those are closer in memory than the terms are. */
struct plan {
    const struct reduction *reduction;
    struct machine machine;
    const struct reducer_kernels *kernels, *of_totals;
    union total start;
    struct walk results, terms; /* operand 0 is x, and operand 1 the result */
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
#define ENTRY(constant, name, kind, class, ...) IF_INTEGER_##class([constant] = &name##_reducers, )
    static const struct reduce_kernels *const of_integers[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ENTRY)[EBB_BOOL] = &boolean_reducers
    };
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
    bool by_columns =
        plan->terms.count == 1 || plan->results.strides[0][0] < plan->terms.strides[0][0];
    plan->tile_width = by_columns ? minimum(row, TILE_COLUMNS) : 1;
    plan->tiles_per_row = divide_up(row, plan->tile_width);
    plan->tile_count = plan->results.count / row * plan->tiles_per_row;
    plan->term_grain = divide_up(CHEAP_GRAIN, maximum(plan->results.count, 1));
    bool few_tiles = plan->tile_count < 4 * (int64_t)machine.pool->thread_count;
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

/* Adds `count` terms, `stride` apart, to each of a tile's totals. */
SLOW_PATH void add_narrow_terms(const struct plan *plan, int64_t width, const char *x,
                                int64_t count, int64_t stride, union total *totals)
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
        if (width == 1)
            plan->kernels->add_run(totals, terms, part, 1);
        else
            plan->kernels->add_columns(totals, terms, width, 1, part, width);
    }
}

static void add_terms(const struct plan *plan, struct tile tile, int64_t begin, int64_t end,
                      union total *totals)
{
    const struct walk *terms = &plan->terms;
    int64_t start = walk_offset(&plan->results, 0, tile.first), stride = terms->strides[0][0];
    for (int64_t column = 0; column < tile.width; column++)
        totals[column] = plan->start;
    while (begin < end) {
        int64_t count = minimum(end - begin, terms->sizes[0] - begin % terms->sizes[0]);
        const char *x = element_at(plan->reduction->x, start + walk_offset(terms, 0, begin));
        if (is_narrow(plan->reduction->x->dtype))
            add_narrow_terms(plan, tile.width, x, count, stride, totals);
        else if (plan->tile_width == 1)
            plan->kernels->add_run(totals, x, count, stride);
        else
            plan->kernels->add_columns(totals, x, tile.width, plan->results.strides[0][0], count,
                                       stride);
        begin += count;
    }
}

static void store(const struct plan *plan, struct tile tile, const union total *totals)
{
    const ebb_array *result = plan->reduction->result;
    void *first = element_at(result, walk_offset(&plan->results, 1, tile.first));
    for (int64_t column = 0; column < tile.width; column++) {
        int64_t offset = column * plan->results.strides[1][0];
        if (result->dtype == EBB_FLOAT32)
            ((float *)first)[offset] = (float)(totals[column].real / plan->reduction->divisor);
        else if (result->dtype == EBB_FLOAT64)
            ((double *)first)[offset] = totals[column].real / plan->reduction->divisor;
        else if (is_narrow(result->dtype))
            ebbi_store_real((char *)first + offset * item_size(result->dtype), result->dtype,
                            totals[column].real / plan->reduction->divisor);
        else
            ebbi_store_integer((char *)first + offset * item_size(result->dtype), result->dtype,
                               totals[column].integer);
    }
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
