/* Threads share out the results if there are enough of them. Otherwise they share out the terms,
 * and their partial totals are added in a fixed order. */
#include "ops/kernels/sum.h"

#include <string.h>

#include "runtime/dtype.h"

enum { TILE_COLUMNS = 256 };

#define INTEGER_SUM(name, type, term)                                                            \
    static void name##_add_columns(union total *totals, const void *data, int64_t columns,       \
                                   int64_t column_stride, int64_t rows, int64_t row_stride)      \
    {                                                                                            \
        for (int64_t row = 0; row < rows; row++) {                                               \
            for (int64_t column = 0; column < columns; column++) {                               \
                type x = ((const type *)data)[row * row_stride + column * column_stride];        \
                totals[column].integer += (uint64_t)(term);                                      \
            }                                                                                    \
        }                                                                                        \
    }                                                                                            \
    static void name##_add_run(union total *total, const void *x, int64_t count, int64_t stride) \
    {                                                                                            \
        union total local = *total;                                                              \
        name##_add_columns(&local, x, 1, 0, count, stride);                                      \
        *total = local;                                                                          \
    }                                                                                            \
    static const struct sum_kernels name##_sum = {name##_add_run, name##_add_columns}

INTEGER_SUM(int64, int64_t, x);
INTEGER_SUM(int32, int32_t, x);
INTEGER_SUM(uint8, uint8_t, x);
INTEGER_SUM(boolean, uint8_t, x != 0);

/* A tile is one result, or a few neighbours when those are closer in memory than the terms are. */
struct plan {
    const struct sum *sum;
    const struct sum_kernels *kernels;
    struct walk results, terms; /* operand 0 is x, and operand 1 the result */
    int64_t tile_width, tiles_per_row, tile_count;
    int64_t term_grain;
    int term_parts;
    union total *partials; /* [term_parts][tile_count][tile_width] */
};

struct tile {
    int64_t first, width;
};

static void make_plan(struct plan *plan, struct machine machine, const struct sum *sum)
{
    static const struct sum_kernels *const of_integers[DTYPE_COUNT] = {
        [EBB_INT64] = &int64_sum,
        [EBB_INT32] = &int32_sum,
        [EBB_UINT8] = &uint8_sum,
        [EBB_BOOL] = &boolean_sum,
    };
    ebb_dtype dtype = sum->x->dtype;
    plan->sum = sum;
    plan->kernels = of_integers[dtype] ? of_integers[dtype] : KERNELS(sum, machine, dtype);
    ebbi_plan_walk(&plan->results, (const ebb_array *[]){sum->x, sum->result}, 2, sum->dims);
    ebbi_plan_walk(&plan->terms, &sum->x, 1, ~sum->dims);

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

static void add_terms(const struct plan *plan, struct tile tile, int64_t begin, int64_t end,
                      union total *totals)
{
    const struct walk *terms = &plan->terms;
    int64_t start = walk_offset(&plan->results, 0, tile.first), stride = terms->strides[0][0];
    memset(totals, 0, (size_t)tile.width * sizeof *totals);
    while (begin < end) {
        int64_t count = minimum(end - begin, terms->sizes[0] - begin % terms->sizes[0]);
        const char *x = element_at(plan->sum->x, start + walk_offset(terms, 0, begin));
        if (plan->tile_width == 1)
            plan->kernels->add_run(totals, x, count, stride);
        else
            plan->kernels->add_columns(totals, x, tile.width, plan->results.strides[0][0], count,
                                       stride);
        begin += count;
    }
}

static void store(const struct plan *plan, struct tile tile, const union total *totals)
{
    const ebb_array *result = plan->sum->result;
    void *first = element_at(result, walk_offset(&plan->results, 1, tile.first));
    for (int64_t column = 0; column < tile.width; column++) {
        int64_t offset = column * plan->results.strides[1][0];
        if (result->dtype == EBB_FLOAT32)
            ((float *)first)[offset] = (float)(totals[column].real / plan->sum->divisor);
        else if (result->dtype == EBB_FLOAT64)
            ((double *)first)[offset] = totals[column].real / plan->sum->divisor;
        else
            ((uint64_t *)first)[offset] = totals[column].integer;
    }
}

static void sum_tiles(void *job, int64_t begin, int64_t end, int part)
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

static void sum_some_terms(void *job, int64_t begin, int64_t end, int part)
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
    bool floating = ebb_dtype_is_floating(plan->sum->result->dtype);
    for (int part = 1; part < plan->term_parts; part++) {
        const union total *others = partial(plan, part, index);
        for (int64_t column = 0; column < tile.width; column++) {
            if (floating)
                totals[column].real += others[column].real;
            else
                totals[column].integer += others[column].integer;
        }
    }
    store(plan, tile, totals);
}

int64_t ebbi_sum_scratch(struct machine machine, const struct sum *sum)
{
    if (element_count(&sum->x->shape) < CHEAP_GRAIN)
        return 0;
    struct plan plan;
    make_plan(&plan, machine, sum);
    return plan.term_parts > 1 ? plan.term_parts * plan.tile_count * plan.tile_width : 0;
}

void ebbi_sum(struct machine machine, const struct sum *sum, union total *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, sum);
    if (!scratch) {
        int64_t grain = divide_up(CHEAP_GRAIN, maximum(plan.terms.count, 1) * plan.tile_width);
        ebbi_parallel_for(machine.pool, plan.tile_count, grain, sum_tiles, &plan);
        return;
    }
    plan.partials = scratch;
    ebbi_parallel_for(machine.pool, plan.terms.count, plan.term_grain, sum_some_terms, &plan);
    for (int64_t index = 0; index < plan.tile_count; index++)
        join_partials(&plan, index);
}
