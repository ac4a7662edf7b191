/* Parallel reductions, with a deterministic order of sums. Threads share out the results if
 * there are enough of them. Otherwise they share out the terms, and their partial totals are
 * added in a fixed order. */
#include "ops/kernels/loops/reduce.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/reducers.h"
#include "ops/kernels/loops/sums.h"

/* 16-bit terms are widened WIDENED at a time. */
enum { WIDENED = 4 * TILE_COLUMNS };
/* Fewer than SHORT_RUN terms are not worth a call per result. A dense matrix with so few columns
 * has FOLD rows taken as one, to fill the vectors. */
enum { SHORT_RUN = 32, FOLD = 16 };
/* Results that are summed as runs go so many to a tile, or more if they are short, to share the
 * cost of finding their places.
 */
enum { TILE_RUNS = 16 };
/* A kernel is given a segment of about this many elements at most. Threads' parts begin where
 * segments do, so the blocks that are added in float32 are the same for any number of threads. */
enum { SEGMENT = 1 << 14 };

/* A tile is one result, or a few neighbours when those are closer in memory than the terms are. */
struct plan {
    const struct reduction *reduction;
    struct machine machine;
    const struct reducer_kernels *kernels, *of_totals;
    const struct sum_kernels *sums; /* NULL, or what adds the terms in place of `kernels` */
    bool skips_nan;
    union total start;
    struct walk results, terms; /* operand 0 is x, and operand 1 the result */
    bool by_columns;            /* else each result of a tile is summed as runs of its own */
    int64_t tile_width, tiles_per_row, tile_count;
    int64_t term_grain, segment;
    int term_parts;
    union total *partials; /* [term_parts][tile_count][tile_width] */
};

struct tile {
    int64_t first, width;
};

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
    plan->kernels = &ebbi_reducers_for(machine, reduction->x->dtype)->of[reduction->reducer];
    plan->of_totals =
        &ebbi_reducers_for(machine, floating ? EBB_FLOAT64 : EBB_INT64)->of[reduction->reducer];
    /* A float64 result of narrower terms, such as a variance's mean, keeps all of its digits. */
    const bool is_blocked =
        floating && reduction->reducer == REDUCE_SUM && !reduction->squared &&
        (reduction->result->dtype != EBB_FLOAT64 || reduction->x->dtype == EBB_FLOAT64);
    plan->sums = is_blocked ? KERNELS(sum, machine, reduction->x->dtype) : NULL;
    ebbi_plan_walk(&plan->results, (const ebb_array *[]){reduction->x, reduction->result}, 2,
                   reduction->dims);
    ebbi_plan_walk(&plan->terms, &reduction->x, 1, ~reduction->dims);

    int64_t row = maximum(plan->results.sizes[0], 1);
    bool is_short =
        plan->terms.count < SHORT_RUN && plan->results.strides[0][0] >= plan->terms.strides[0][0];
    plan->by_columns = is_short || plan->terms.count == 1 ||
                       plan->results.strides[0][0] < plan->terms.strides[0][0];
    const int64_t runs =
        minimum(plan->results.count / (8 * (int64_t)machine.pool->thread_count),
                maximum(TILE_RUNS, WIDENED / maximum(plan->terms.count, SHORT_RUN)));
    plan->tile_width = minimum(row, plan->by_columns ? TILE_COLUMNS : runs >= TILE_RUNS ? runs : 1);
    const int64_t width = plan->by_columns ? plan->tile_width : 1;
    const int64_t block = width < SHORT_RUN ? FOLD * SUM_BLOCK : SUM_BLOCK;
    plan->segment = is_blocked ? divide_up(SEGMENT / width, block) * block : INT64_MAX;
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

static void add_matrix(const struct plan *plan, struct terms terms, union total *totals,
                       const double *centres)
{
    if (plan->sums)
        plan->sums->add(totals, &terms, plan->skips_nan);
    else if (plan->reduction->squared && !plan->reduction->centres && terms.columns == 1 &&
             terms.row_stride == 1)
        totals->real += KERNELS(sum, plan->machine, plan->reduction->x->dtype)
                            ->sum_squares(terms.x, terms.rows);
    else if (plan->reduction->squared)
        ebbi_reducers_for(plan->machine, plan->reduction->x->dtype)
            ->add_squares(totals, terms.x, terms.columns, terms.column_stride, terms.rows,
                          terms.row_stride, centres);
    else if (terms.columns == 1)
        plan->kernels->add_run(totals, terms.x, terms.rows, terms.row_stride);
    else
        plan->kernels->add_columns(totals, terms.x, terms.columns, terms.column_stride, terms.rows,
                                   terms.row_stride);
}

/* As add_matrix, a column at a time. */
static void add_runs(const struct plan *plan, struct terms terms, union total *totals,
                     const double *centres)
{
    if (plan->sums && terms.row_stride == 1 && terms.rows >= SUM_BLOCK) {
        plan->sums->add(totals, &terms, plan->skips_nan);
        return;
    }
    const int64_t step = terms.column_stride * item_size(computed_as(plan->reduction->x->dtype));
    for (int64_t run = 0; run < terms.columns; run++)
        add_matrix(plan, (struct terms){terms.x + run * step, 1, 1, terms.rows, terms.row_stride},
                   totals + run, centres + run);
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

/* Adds the columns of a 16-bit matrix whose rows are apart, a strip at a time. */
SLOW_PATH void add_narrow_strips(const struct plan *plan, struct terms given, union total *totals,
                                 const double *centres)
{
    _Alignas(64) float terms[WIDENED];
    const ebb_dtype dtype = plan->reduction->x->dtype;
    const int64_t strip = minimum(given.columns, WIDENED / SUM_BLOCK);
    const int64_t pitch = divide_up(strip, 16) * 16,
                  height = WIDENED / pitch / SUM_BLOCK * SUM_BLOCK;
    for (int64_t top = 0; top < given.rows; top += height) {
        for (int64_t left = 0; left < given.columns; left += strip) {
            const struct terms part = {(const char *)terms, minimum(strip, given.columns - left), 1,
                                       minimum(height, given.rows - top), pitch};
            for (int64_t row = 0; row < part.rows; row++) {
                const int64_t offset = (top + row) * given.row_stride + left * given.column_stride;
                ebbi_widen_run(plan->machine, terms + row * pitch,
                               given.x + offset * item_size(dtype), dtype, given.column_stride,
                               part.columns);
            }
            add_matrix(plan, part, totals + left, centres + left);
        }
    }
}

/* Adds `count` terms, `stride` apart, to each of `width` totals, whose terms are interleaved with
 * no gaps. */
SLOW_PATH void add_narrow_terms(const struct plan *plan, int64_t width, const char *x,
                                int64_t count, int64_t stride, union total *totals,
                                const double *centres)
{
    _Alignas(64) float terms[WIDENED];
    ebb_dtype dtype = plan->reduction->x->dtype;
    const int64_t step = stride * item_size(dtype);
    for (int64_t done = 0, part = 0; done < count;
         done += part, x += done < count ? part * step : 0) {
        part = minimum(WIDENED / width, count - done);
        ebbi_widen_run(plan->machine, terms, x, dtype, width == 1 ? stride : 1, part * width);
        add_folded(plan, (struct terms){(const char *)terms, width, 1, part, width}, totals,
                   centres);
    }
}

/* The same for `width` totals whose runs lie end to end, and are widened several at a time. */
SLOW_PATH void add_narrow_runs(const struct plan *plan, int64_t width, const char *x, int64_t count,
                               union total *totals, const double *centres)
{
    _Alignas(64) float terms[WIDENED];
    const ebb_dtype dtype = plan->reduction->x->dtype;
    for (int64_t done = 0, runs = 0; done < width; done += runs) {
        runs = minimum(WIDENED / count, width - done);
        ebbi_widen_run(plan->machine, terms, x + done * count * item_size(dtype), dtype, 1,
                       runs * count);
        (plan->by_columns ? add_matrix : add_runs)(
            plan, (struct terms){(const char *)terms, runs, count, count, 1}, totals + done,
            centres + done);
    }
}

static void add_terms(const struct plan *plan, struct tile tile, int64_t begin, int64_t end,
                      union total *totals)
{
    const struct walk *terms = &plan->terms;
    const ebb_dtype dtype = plan->reduction->x->dtype;
    int64_t start = walk_offset(&plan->results, 0, tile.first), stride = terms->strides[0][0];
    if (plan->start.integer == 0)
        memset(totals, 0, (size_t)tile.width * sizeof *totals);
    else
        for (int64_t column = 0; column < tile.width; column++)
            totals[column] = plan->start;
    const double *given = plan->reduction->centres;
    double centres[TILE_COLUMNS];
    if (given)
        given += walk_offset(&plan->results, 1, tile.first);
    if (plan->reduction->squared && given)
        ebbi_copy_run(centres, 1, given, plan->results.strides[1][0], tile.width, sizeof *centres);
    else if (plan->reduction->squared)
        memset(centres, 0, (size_t)tile.width * sizeof *centres);
    const int64_t spacing = plan->results.strides[0][0];
    for (int64_t count = 0; begin < end; begin += count) {
        count =
            minimum(minimum(end - begin, plan->segment), terms->sizes[0] - begin % terms->sizes[0]);
        const char *x = element_at(plan->reduction->x, start + walk_offset(terms, 0, begin));
        const struct terms matrix = {x, tile.width, spacing, count, stride};
        const bool across = plan->by_columns && tile.width > 1;
        if (!is_narrow(dtype))
            (across ? add_folded : add_runs)(plan, matrix, totals, centres);
        else if (across && tile.width < SHORT_RUN && spacing == 1 && stride == tile.width)
            add_narrow_terms(plan, tile.width, x, count, stride, totals, centres);
        else if (stride == 1 && spacing == count && count <= WIDENED)
            add_narrow_runs(plan, tile.width, x, count, totals, centres);
        else if (across)
            add_narrow_strips(plan, matrix, totals, centres);
        else
            for (int64_t column = 0; column < tile.width; column++)
                add_narrow_terms(plan, 1, x + column * spacing * item_size(dtype), count, stride,
                                 totals + column, centres + column);
    }
}

static void store_reals(const struct plan *plan, void *first, int64_t stride,
                        const union total *totals, int64_t count)
{
    const ebb_dtype dtype = plan->reduction->result->dtype;
    const bool is_direct = stride == 1 && !is_narrow(dtype);
    union {
        float singles[TILE_COLUMNS];
        double doubles[TILE_COLUMNS];
    } rounded;
    KERNELS(sum, plan->machine, dtype)
        ->finish(is_direct ? first : &rounded, totals, count, plan->reduction->divisor);
    if (is_narrow(dtype))
        ebbi_narrow_run(plan->machine, first, dtype, stride, rounded.singles, count);
    else if (!is_direct)
        ebbi_copy_run(first, stride, &rounded, 1, count, (size_t)item_size(dtype));
}

static void store(const struct plan *plan, struct tile tile, const union total *totals)
{
    const ebb_array *result = plan->reduction->result;
    void *first = element_at(result, walk_offset(&plan->results, 1, tile.first));
    const int64_t stride = plan->results.strides[1][0], step = stride * item_size(result->dtype);
    if (is_floating(result->dtype))
        store_reals(plan, first, stride, totals, tile.width);
    else if (result->dtype == EBB_BOOL)
        for (int64_t column = 0, width = tile.width; column < width; column++)
            ((uint8_t *)first)[column * stride] = totals[column].integer != 0;
    else if (item_size(result->dtype) == sizeof *totals)
        ebbi_copy_run(first, stride, totals, 1, tile.width, sizeof *totals);
    else
        for (int64_t column = 0; column < tile.width; column++)
            ebbi_store_integer((char *)first + column * step, result->dtype,
                               totals[column].integer);
}

static void reduce_tiles(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    _Alignas(64) union total totals[TILE_COLUMNS];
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

/* The first term of the segment that a term is in. */
static int64_t segment_start(const struct plan *plan, int64_t term)
{
    return plan->sums ? term - term % plan->terms.sizes[0] % plan->segment : term;
}

static void reduce_some_terms(void *job, int64_t begin, int64_t end, int part)
{
    /* Added up on the stack, since neighbouring partials share a cache line. */
    const struct plan *plan = job;
    _Alignas(64) union total totals[TILE_COLUMNS];
    for (int64_t index = 0; index < plan->tile_count; index++) {
        struct tile tile = tile_at(plan, index);
        add_terms(plan, tile, segment_start(plan, begin), segment_start(plan, end), totals);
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

static void reduce(struct machine machine, const struct reduction *reduction, bool skips_nan,
                   union total *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, reduction);
    plan.skips_nan = skips_nan;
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

void ebbi_reduce(struct machine machine, const struct reduction *reduction, union total *scratch)
{
    reduce(machine, reduction, false, scratch);
}

void ebbi_sum_skipping_nan(struct machine machine, const struct reduction *reduction,
                           union total *scratch)
{
    reduce(machine, reduction, true, scratch);
}
