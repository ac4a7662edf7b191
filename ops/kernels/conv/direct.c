/* Convolution with no unfolding. Tiles take pixels straight from a padded band of the source, and
 * hold the target's channels in their lanes. So narrow layers run as fast as wide ones, at any
 * stride, and the price is one transposed copy of each band. */
#include <string.h>

#include "ops/kernels/conv/bands.h"
#include "ops/kernels/conv/convolution.h"
#include "ops/kernels/gemm/microkernel.h"
#include "ops/kernels/loops/elementwise.h"

/* A band's two buffers aim at BAND_BYTES, unless that leaves too few pixels to repay reading the
 * weights. An image with a longer row than MAX_BAND_BYTES is unfolded instead. */
enum { BAND_BYTES = 96 << 10, MAX_BAND_BYTES = 2 << 20, MIN_PIXELS = 96 };
enum { RUN = 288, DIRECT_GRAIN = 1 << 18, MAX_OFFSET = 1 << 30 };

/* An item is one band of one group of one image. Sizes count elements. */
struct plan {
    const struct convolution *convolution;
    struct machine machine;
    const struct tiles_kernels *tiles;
    struct bands bands;
    struct phase phases[MAX_PHASES];
    int64_t item_bytes;
    int64_t columns, depth; /* the target's channels; the source's, times the taps */
    int64_t packed_columns, item_count, grain;
    int part_count;
    int64_t tables_size, weights_size, padded_size, turned_size;
    char *weights; /* packed; or each part's totals of their gradient, as [group][depth][columns] */
    char *buffers; /* each part's padded band, and its turned one */
};

static char *advance(const struct plan *plan, const void *data, int64_t elements)
{
    return (char *)data + elements * plan->item_bytes;
}

static bool is_within(const int64_t pair[2], int64_t least, int64_t most)
{
    return minimum(pair[HEIGHT], pair[WIDTH]) >= least &&
           maximum(pair[HEIGHT], pair[WIDTH]) <= most;
}

/* With fewer channels most lanes would be empty. The bounds keep what follows from overflowing. */
static bool may_suit(const struct plan *plan, int64_t channels)
{
    const struct convolution *c = plan->convolution;
    const struct windows *windows = &c->windows;
    return plan->machine.level != EBB_CPU_PORTABLE && !c->needs_im2col &&
           2 * plan->columns >= plan->tiles->lanes && channels > 0 && c->batch > 0 &&
           is_within(windows->stride, 1, MAX_STRIDE) && is_within(windows->input, 1, 1 << 20) &&
           is_within(windows->output, 1, 1 << 20) && is_within(windows->kernel, 1, 1 << 10) &&
           is_within(windows->dilation, 1, 1 << 10) &&
           maximum(channels, plan->columns) <= 1 << 16 && plan->depth * plan->columns < MAX_OFFSET;
}

static void plan_bands(struct plan *plan, int64_t channels)
{
    const struct convolution *c = plan->convolution;
    bool backward = c->result == RESULT_INPUT;
    const int64_t *source = backward ? c->windows.output : c->windows.input;
    const int64_t *target = backward ? c->windows.input : c->windows.output;
    int64_t per_row =
        divide_up(channels * area(source), target[HEIGHT]) + plan->columns * target[WIDTH];
    int64_t rows =
        maximum(BAND_BYTES / plan->item_bytes / per_row,
                divide_up(MIN_PIXELS * (backward ? area(c->windows.stride) : 1), target[WIDTH]));
    /* A few images must still give every thread a band, unless each needs large totals for it. */
    bool costs_totals = c->result == RESULT_WEIGHT &&
                        plan->depth * plan->columns * plan->item_bytes > MAX_BAND_BYTES / 4;
    int64_t least_bands =
        costs_totals ? 1 : divide_up(plan->machine.pool->thread_count, c->batch * c->groups);
    ebbi_plan_bands(&plan->bands, &c->windows, backward, channels,
                    minimum(rows, divide_up(target[HEIGHT], least_bands)));
}

static bool make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    int64_t channels = c->result == RESULT_INPUT ? c->out_channels : c->in_channels;
    *plan = (struct plan){c, machine, KERNELS(tiles, machine, c->dtype),
                          .item_bytes = item_size(c->dtype)};
    plan->columns = c->result == RESULT_INPUT ? c->in_channels : c->out_channels;
    plan->depth = channels * area(c->windows.kernel);
    if (!may_suit(plan, channels))
        return false;
    plan_bands(plan, channels);
    int64_t pixels = plan->bands.rows * plan->bands.target[WIDTH];
    plan->packed_columns = packed_columns(plan->tiles, plan->columns);
    plan->item_count = c->batch * c->groups * plan->bands.count;
    plan->grain = divide_up(divide_up(DIRECT_GRAIN, pixels), plan->depth * plan->columns);
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
    plan->tables_size = round_up(ebbi_table_entries(&plan->bands), LINE);
    plan->weights_size = round_up(c->groups * plan->depth * plan->packed_columns, LINE);
    if (plan->bands.plane_stride > MAX_BAND_BYTES)
        return false;
    plan->padded_size = channels * plan->bands.plane_stride;
    plan->turned_size = round_up(pixels * plan->packed_columns, LINE);
    return (plan->padded_size + plan->turned_size) * plan->item_bytes <= MAX_BAND_BYTES;
}

static int64_t weight_copies(const struct plan *plan)
{
    return plan->convolution->result == RESULT_WEIGHT ? plan->part_count : 1;
}

static struct panels panels_at(const struct plan *plan, const char *data, int64_t depth)
{
    int64_t width = minimum(plan->packed_columns, plan->tiles->panel_width);
    return (struct panels){data, width, width * depth};
}

/* Each row of a phase's panels is one tap of one source channel, for all the target's channels. */
static void pack_weights(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct convolution *c = plan->convolution;
    int64_t stride = plan->bands.backward ? area(c->windows.kernel) : plan->depth;
    int64_t panel_count = divide_up(plan->columns, plan->tiles->panel_width);
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / panel_count, first = item % panel_count * plan->tiles->panel_width;
        int64_t count = minimum(plan->tiles->panel_width, plan->columns - first);
        const char *from =
            advance(plan, c->weight, group * plan->depth * plan->columns + first * stride);
        char *packed = advance(plan, plan->weights, group * plan->depth * plan->packed_columns);
        for (int64_t number = 0; number < area(plan->bands.phases); number++) {
            const struct phase *phase = &plan->phases[number];
            int64_t depth = phase->taps * plan->bands.channels;
            int64_t width = panels_at(plan, packed, depth).row_stride;
            char *panel = advance(plan, packed, first * depth);
            if (count < width)
                memset(panel, 0, (size_t)(depth * width * plan->item_bytes));
            for (int64_t row = 0; row < depth; row++)
                ebbi_copy_run(advance(plan, panel, row * width), 1,
                              advance(plan, from, phase->weight_offsets[row]), stride, count,
                              (size_t)plan->item_bytes);
            packed = advance(plan, packed, depth * plan->packed_columns);
        }
    }
}

/* One item. Both matrices have a row per channel. */
struct band {
    int64_t group, rows;
    struct range source_rows; /* those of the padded copy that lie in the image */
    struct matrix source, target;
};

/* A part's buffers, and what it will read or write once its tiles are done. */
struct worker {
    int part;
    char *padded, *turned;
    struct matrix ahead[2];
};

static struct band band_at(const struct plan *plan, int64_t item)
{
    const struct convolution *c = plan->convolution;
    const struct bands *bands = &plan->bands;
    int64_t slice = item / bands->count, number = item % bands->count;
    int64_t source_row = first_source_row(bands, number), target_row = number * bands->rows;
    struct range inside = steps_inside(source_row, 1, bands->padded[HEIGHT], bands->source[HEIGHT]);
    struct band band = {slice % c->groups, minimum(bands->rows, bands->target[HEIGHT] - target_row),
                        inside};
    source_row = inside.first < inside.end ? source_row + inside.first : 0;
    int64_t source =
        slice * bands->channels * area(bands->source) + source_row * bands->source[WIDTH];
    int64_t target =
        slice * plan->columns * area(bands->target) + target_row * bands->target[WIDTH];
    band.source =
        row_major(advance(plan, bands->backward ? c->output : c->input, source), bands->channels,
                  (inside.end - inside.first) * bands->source[WIDTH], area(bands->source));
    band.target = row_major(advance(plan, bands->backward ? c->input : c->output, target),
                            plan->columns, band.rows * bands->target[WIDTH], area(bands->target));
    return band;
}

/* Leaves zeros in the padding's columns as they are. */
static void copy_source(const struct plan *plan, const struct band *band, char *padded)
{
    const struct bands *bands = &plan->bands;
    int64_t width = bands->padded[WIDTH], height = bands->padded[HEIGHT];
    struct range rows = band->source_rows;
    struct range columns = steps_inside(bands->lead[WIDTH], 1, width, bands->source[WIDTH]);
    for (int64_t channel = 0; channel < bands->channels; channel++) {
        char *plane = advance(plan, padded, channel * bands->plane_stride);
        if (bands->count > 1) {
            memset(plane, 0, (size_t)(rows.first * width * plan->item_bytes));
            memset(advance(plan, plane, rows.end * width), 0,
                   (size_t)((height - rows.end) * width * plan->item_bytes));
        }
        if (rows.first == rows.end || columns.first == columns.end)
            continue;
        int64_t offset = channel * band->source.row_stride + bands->lead[WIDTH] + columns.first;
        struct matrix inside =
            row_major(advance(plan, band->source.data, offset), rows.end - rows.first,
                      columns.end - columns.first, bands->source[WIDTH]);
        plan->tiles->copy(advance(plan, plane, rows.first * width + columns.first), width, &inside);
    }
}

/* Runs a block a part of its depth at a time. It is [done, done + depth) of the band's `whole`
 * depth, and prefetches that share of what lies ahead. */
static void multiply_in_runs(const struct plan *plan, const struct worker *worker,
                             struct block block, int64_t done, int64_t whole)
{
    int64_t end = done + block.depth, run = even_part(block.depth, RUN, 1);
    do {
        block.depth = minimum(run, end - done);
        for (int which = 0; which < 2; which++)
            block.ahead[which] = share_of_rows(worker->ahead[which], plan->item_bytes, done,
                                               done + block.depth, whole);
        plan->tiles->multiply(&block);
        block.adding = true;
        block.depth_offsets += block.depth;
        block.right.data = advance(plan, block.right.data, block.depth * block.right.row_stride);
        done += block.depth;
    } while (done < end);
}

static void make_target(const struct plan *plan, const struct worker *worker,
                        const struct band *band)
{
    const struct convolution *c = plan->convolution;
    int64_t done = 0;
    for (int64_t number = 0; number < area(plan->bands.phases); number++) {
        const struct phase *phase = &plan->phases[number];
        int64_t depth = phase->taps * plan->bands.channels;
        int64_t packed = (band->group * plan->depth + done) * plan->packed_columns;
        struct block block = {
            pixels_of(&plan->bands, phase, band->rows),
            plan->columns,
            depth,
            .result = worker->turned,
            .result_offsets = phase->result_offsets,
            .bias = c->bias ? advance(plan, c->bias, band->group * plan->columns) : NULL,
            .left = worker->padded,
            .row_offsets = phase->pixel_offsets,
            .depth_offsets = phase->depth_offsets,
            .right = panels_at(plan, advance(plan, plan->weights, packed), depth),
        };
        if (block.rows > 0)
            multiply_in_runs(plan, worker, block, done, plan->depth);
        done += depth;
    }
    struct matrix turned =
        row_major(worker->turned, band->target.columns, plan->columns, plan->packed_columns);
    plan->tiles->transpose(band->target.data, band->target.row_stride, &turned);
}

static struct matrix totals_of(const struct plan *plan, int part, int64_t group)
{
    int64_t offset = part * plan->weights_size + group * plan->depth * plan->packed_columns;
    return row_major(advance(plan, plan->weights, offset), plan->depth, plan->columns,
                     plan->packed_columns);
}

/* The same tables serve, with the taps as rows and the pixels as depth. */
static void add_to_totals(const struct plan *plan, const struct worker *worker,
                          const struct band *band)
{
    struct matrix gradient = transposed(band->target);
    struct block block = {
        plan->depth,
        plan->columns,
        gradient.rows,
        .result = totals_of(plan, worker->part, band->group).data,
        .result_stride = plan->packed_columns,
        .adding = true,
        .left = worker->padded,
        .row_offsets = plan->phases[0].depth_offsets,
        .depth_offsets = plan->phases[0].pixel_offsets,
        .right = plan->tiles->pack_panels(worker->turned, &gradient),
    };
    multiply_in_runs(plan, worker, block, 0, block.depth);
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    struct worker worker = {
        part, advance(plan, plan->buffers, part * (plan->padded_size + plan->turned_size))};
    worker.turned = advance(plan, worker.padded, plan->padded_size);
    memset(worker.padded, 0, (size_t)(plan->padded_size * plan->item_bytes));
    if (of_weight)
        memset(totals_of(plan, part, 0).data, 0, (size_t)(plan->weights_size * plan->item_bytes));
    struct band next = band_at(plan, begin);
    for (int64_t item = begin; item < end; item++) {
        const struct band band = next;
        next = item + 1 < end ? band_at(plan, item + 1) : (struct band){0};
        worker.ahead[0] = next.source;
        worker.ahead[1] = of_weight ? next.target : band.target;
        copy_source(plan, &band, worker.padded);
        (of_weight ? add_to_totals : make_target)(plan, &worker, &band);
    }
}

static void finish_weight_gradient(const struct plan *plan)
{
    const struct convolution *c = plan->convolution;
    map_kernel *add = ebbi_elementwise_kernels(plan->machine, c->dtype)->add;
    for (int part = 1; part < plan->part_count; part++)
        add(&(struct chunk){{plan->weights, plan->weights, totals_of(plan, part, 0).data},
                            plan->weights_size});
    for (int64_t group = 0; group < c->groups; group++) {
        struct matrix totals = totals_of(plan, 0, group);
        plan->tiles->transpose(advance(plan, c->weight, group * plan->columns * plan->depth),
                               plan->depth, &totals);
    }
}

int64_t ebbi_direct_scratch(struct machine machine, const struct convolution *convolution)
{
    struct plan plan;
    if (!make_plan(&plan, machine, convolution))
        return 0;
    return plan.tables_size + weight_copies(&plan) * plan.weights_size +
           plan.part_count * (plan.padded_size + plan.turned_size);
}

void ebbi_convolve_directly(struct machine machine, const struct convolution *convolution,
                            void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, convolution);
    plan.weights = advance(&plan, scratch, plan.tables_size);
    plan.buffers = advance(&plan, plan.weights, weight_copies(&plan) * plan.weights_size);
    int64_t taps = area(convolution->windows.kernel), width = plan.tiles->panel_width;
    ebbi_find_phases(&plan.bands, plan.phases, scratch, plan.packed_columns,
                     plan.bands.backward ? plan.columns * taps : taps);
    if (convolution->result != RESULT_WEIGHT)
        ebbi_parallel_for(machine.pool, convolution->groups * divide_up(plan.columns, width),
                          divide_up(COSTLY_GRAIN, plan.depth * width), pack_weights, &plan);
    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
    if (convolution->result == RESULT_WEIGHT)
        finish_weight_gradient(&plan);
}
