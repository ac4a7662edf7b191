/* Direct convolution, as an implicit GEMM: no im2col matrix is built.
 *
 * The GEMM microkernel reads A straight from a padded band of the source image, through the offset
 * tables of bands.h. For the output and for the input's gradient, M is the band's pixels, N is the
 * target's channels, K is the source's channels times the taps, and B is the packed weight.
 *
 * The vector lanes hold channels and not pixels, so neither a narrow image nor a stride leaves
 * lanes empty. The price is that C comes out channels-last, and each band is transposed once into
 * NCHW. A channels-last input stays channels-last in the padded band: only the tables differ. */
#include <string.h>

#include "ops/kernels/conv/bands.h"
#include "ops/kernels/conv/convolution.h"
#include "ops/kernels/gemm/pairs.h"
#include "ops/kernels/loops/elementwise.h"

/* A band's padded source and channels-last target together aim at BAND_BYTES. A band grows towards
 * MIN_PIXELS pixels per phase even so, since fewer would not repay reading the weights. If the two
 * buffers exceed MAX_BAND_BYTES, the convolution goes to im2col. */
enum { BAND_BYTES = 96 << 10, MAX_BAND_BYTES = 2 << 20, MIN_PIXELS = 96 };
/* KC bounds the K of one call to the macrokernel. MAX_OFFSET keeps offsets within int32_t. */
enum { KC = 288, DIRECT_GRAIN = 1 << 18, MAX_OFFSET = 1 << 30 };

/* An item, the unit of parallel work, is one band of one group of one image. Sizes count
 * elements. */
struct plan {
    const struct convolution *convolution;
    struct machine machine;
    const struct gemm_kernels *kernels;
    struct bands bands;
    struct phase phases[MAX_PHASES];
    int64_t item_bytes;
    int64_t strides[4];    /* of the source */
    bool is_channels_last; /* the source, and so its padded copy */
    int64_t columns, k;    /* N and K: the target's channels; the source's times the taps */
    int64_t packed_columns, item_count, grain;
    int part_count;
    int64_t tables_size, weights_size, padded_size, channels_last_size;
    /* The packed weights. For RESULT_WEIGHT it is each part's partial sum of the weight's gradient
     * instead, as [group][k][packed_columns]. */
    char *weights;
    char *buffers; /* each part's padded source band, and then its channels-last target band */
};

static char *advance(const struct plan *plan, const void *data, int64_t elements)
{
    return (char *)data + elements * plan->item_bytes;
}

/* The target's channels must fill at least half a vector, or most lanes would be empty. The upper
 * bounds keep the plan's arithmetic from overflowing. */
static bool may_suit(const struct plan *plan, int64_t channels)
{
    const struct convolution *c = plan->convolution;
    const struct windows *windows = &c->windows;
    return plan->machine.level != EBB_CPU_PORTABLE && !c->needs_im2col &&
           2 * plan->columns >= plan->kernels->lanes && channels > 0 && c->batch > 0 &&
           is_within(windows->stride, 1, MAX_STRIDE) && is_within(windows->input, 1, 1 << 20) &&
           is_within(windows->output, 1, 1 << 20) && is_within(windows->kernel, 1, 1 << 10) &&
           is_within(windows->dilation, 1, 1 << 10) &&
           maximum(channels, plan->columns) <= 1 << 16 && plan->k * plan->columns < MAX_OFFSET;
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
    /* A small batch is cut into enough bands to give every thread one, unless each thread would
     * then need a large partial sum of the weight's gradient. */
    bool has_large_partials = c->result == RESULT_WEIGHT &&
                              plan->k * plan->columns * plan->item_bytes > MAX_BAND_BYTES / 4;
    int64_t least_bands =
        has_large_partials ? 1 : divide_up(plan->machine.pool->thread_count, c->batch * c->groups);
    ebbi_plan_bands(&plan->bands, &c->windows, backward, channels,
                    minimum(rows, divide_up(target[HEIGHT], least_bands)));
}

/* The source must have contiguous rows, or contiguous channels. */
static bool plan_source(struct plan *plan)
{
    const struct convolution *c = plan->convolution;
    struct bands *bands = &plan->bands;
    const int64_t pixels = area(bands->source);
    const int64_t dense[4] = {c->groups * bands->channels * pixels, pixels, bands->source[WIDTH],
                              1};
    memcpy(plan->strides, bands->backward ? dense : c->input_strides, sizeof plan->strides);
    plan->is_channels_last = plan->strides[COLUMN_STRIDE] != 1;
    if (bands->plane_stride > MAX_BAND_BYTES)
        return false;
    plan->padded_size = bands->channels * bands->plane_stride;
    return !plan->is_channels_last || plan->strides[CHANNEL_STRIDE] == 1;
}

/* Pixels that lie a power of two apart would compete for a few cache sets. */
static void lay_out_channels_last(struct plan *plan)
{
    struct bands *bands = &plan->bands;
    bands->plane_stride = 1;
    bands->pixel_stride = bands->channels + (bands->channels % (4L * LINE) ? 0 : LINE);
    plan->padded_size = round_up(area(bands->padded) * bands->pixel_stride, LINE);
}

static bool make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    int64_t channels = c->result == RESULT_INPUT ? c->out_channels : c->in_channels;
    *plan = (struct plan){c, machine, ebbi_gemm_kernels(machine, c->dtype, c->of_pairs),
                          .item_bytes = item_size(c->dtype)};
    plan->columns = c->result == RESULT_INPUT ? c->in_channels : c->out_channels;
    plan->k = channels * area(c->windows.kernel);
    if (!may_suit(plan, channels))
        return false;
    plan_bands(plan, channels);
    if (!plan_source(plan))
        return false;
    int64_t pixels = plan->bands.rows * plan->bands.target[WIDTH];
    plan->packed_columns = packed_columns(plan->kernels, plan->columns);
    plan->item_count = c->batch * c->groups * plan->bands.count;
    plan->grain = divide_up(divide_up(DIRECT_GRAIN, pixels), plan->k * plan->columns);
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
    plan->tables_size = round_up(ebbi_table_entries(&plan->bands), LINE);
    plan->weights_size = round_up(c->groups * plan->k * plan->packed_columns, LINE);
    plan->channels_last_size = round_up(pixels * plan->packed_columns, LINE);
    if ((plan->padded_size + plan->channels_last_size) * plan->item_bytes > MAX_BAND_BYTES)
        return false;
    if (plan->is_channels_last)
        lay_out_channels_last(plan);
    return true;
}

static int64_t weight_copies(const struct plan *plan)
{
    return plan->convolution->result == RESULT_WEIGHT ? plan->part_count : 1;
}

static struct panels panels_at(const struct plan *plan, const char *data, int64_t k)
{
    int64_t width = minimum(plan->packed_columns, plan->kernels->panel_width);
    return (struct panels){data, width, width * k};
}

/* Packs the weights as B, a set of panels per group and phase. A row of B is one tap of one source
 * channel, and its columns are the target's channels. */
static void pack_weights(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct convolution *c = plan->convolution;
    int64_t stride = plan->bands.backward ? area(c->windows.kernel) : plan->k;
    int64_t panel_count = divide_up(plan->columns, plan->kernels->panel_width);
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / panel_count, first = item % panel_count * plan->kernels->panel_width;
        int64_t count = minimum(plan->kernels->panel_width, plan->columns - first);
        const char *from =
            advance(plan, c->weight, group * plan->k * plan->columns + first * stride);
        char *packed = advance(plan, plan->weights, group * plan->k * plan->packed_columns);
        for (int64_t number = 0; number < area(plan->bands.phases); number++) {
            const struct phase *phase = &plan->phases[number];
            int64_t k = phase->taps * plan->bands.channels;
            int64_t width = panels_at(plan, packed, k).row_stride;
            char *panel = advance(plan, packed, first * k);
            if (count < width)
                memset(panel, 0, (size_t)(k * width * plan->item_bytes));
            /* With one phase, a target channel's weights lie in runs, which are transposed. */
            int64_t run = area(plan->bands.phases) == 1 ? stride : 1;
            for (int64_t row = 0; row < k; row += run) {
                char *to = advance(plan, panel, row * width);
                char *weights = advance(plan, from, phase->weight_offsets[row]);
                if (run > 1)
                    plan->kernels->transpose(to, width,
                                             &(struct matrix){weights, count, run, stride, 1});
                else
                    ebbi_copy_run(to, 1, weights, stride, count, (size_t)plan->item_bytes);
            }
            packed = advance(plan, packed, k * plan->packed_columns);
        }
    }
}

/* One item. `target` views its image in place, with a row per channel. `source` is only for
 * prefetching, and is empty unless the source's rows adjoin. */
struct band {
    int64_t group, rows;
    struct range source_rows; /* the padded copy's rows that lie inside the image */
    char *first_source;
    struct matrix source, target;
};

/* A part's buffers, and the memory to prefetch while its GEMMs run: what the part will read or
 * write right after them. */
struct worker {
    int part;
    char *padded, *channels_last;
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
    const int64_t *strides = plan->strides, rows = inside.end - inside.first;
    int64_t source = slice / c->groups * strides[IMAGE_STRIDE] +
                     band.group * bands->channels * strides[CHANNEL_STRIDE] +
                     source_row * strides[ROW_STRIDE];
    int64_t target =
        slice * plan->columns * area(bands->target) + target_row * bands->target[WIDTH];
    band.first_source = advance(plan, bands->backward ? c->output : c->input, source);
    if (strides[ROW_STRIDE] == bands->source[WIDTH] * strides[COLUMN_STRIDE])
        band.source = plan->is_channels_last
                          ? row_major(band.first_source, rows * bands->source[WIDTH],
                                      bands->channels, strides[COLUMN_STRIDE])
                          : row_major(band.first_source, bands->channels,
                                      rows * bands->source[WIDTH], strides[CHANNEL_STRIDE]);
    band.target = row_major(advance(plan, bands->backward ? c->input : c->output, target),
                            plan->columns, band.rows * bands->target[WIDTH], area(bands->target));
    return band;
}

/* Copies a band's source rows into the padded buffer. The padding columns are the same for every
 * band, so run_items zeroes them once. The padding rows differ between the bands of an image, and
 * are zeroed here. */
static void copy_source(const struct plan *plan, const struct band *band, char *padded)
{
    const struct bands *bands = &plan->bands;
    int64_t width = bands->padded[WIDTH], height = bands->padded[HEIGHT];
    struct range rows = band->source_rows;
    struct range columns = steps_inside(bands->lead[WIDTH], 1, width, bands->source[WIDTH]);
    const int64_t *strides = plan->strides, line = width * bands->pixel_stride;
    const int64_t planes = plan->is_channels_last ? 1 : bands->channels;
    for (int64_t plane = 0; plane < planes && bands->count > 1; plane++) {
        char *first = advance(plan, padded, plane * bands->plane_stride);
        memset(first, 0, (size_t)(rows.first * line * plan->item_bytes));
        memset(advance(plan, first, rows.end * line), 0,
               (size_t)((height - rows.end) * line * plan->item_bytes));
    }
    if (rows.first == rows.end || columns.first == columns.end)
        return;
    char *to = advance(plan, padded, rows.first * line + columns.first * bands->pixel_stride);
    char *from = advance(plan, band->first_source,
                         (bands->lead[WIDTH] + columns.first) * strides[COLUMN_STRIDE]);
    const int64_t row_count = rows.end - rows.first, column_count = columns.end - columns.first;
    if (plan->is_channels_last)
        for (int64_t row = 0; row < row_count; row++)
            plan->kernels->copy(advance(plan, to, row * line), bands->pixel_stride,
                                &(struct matrix){advance(plan, from, row * strides[ROW_STRIDE]),
                                                 column_count, bands->channels,
                                                 strides[COLUMN_STRIDE], 1});
    else
        for (int64_t plane = 0; plane < planes; plane++)
            plan->kernels->copy(
                advance(plan, to, plane * bands->plane_stride), width,
                &(struct matrix){advance(plan, from, plane * strides[CHANNEL_STRIDE]), row_count,
                                 column_count, strides[ROW_STRIDE], 1});
}

/* Multiplies a block in slices of at most KC along K. The block is steps [done, done + block.k) of
 * the `whole` K that the band has over all phases, and each slice prefetches the same fraction of
 * the worker's `ahead`. */
static void multiply_by_k_blocks(const struct plan *plan, const struct worker *worker,
                                 struct gemm_block block, int64_t done, int64_t whole)
{
    int64_t end = done + block.k, kc = even_part(block.k, KC, 1);
    do {
        block.k = minimum(kc, end - done);
        for (int which = 0; which < 2; which++)
            block.ahead[which] =
                share_of_rows(worker->ahead[which], plan->item_bytes, done, done + block.k, whole);
        plan->kernels->macrokernel(&block);
        block.adding = true;
        block.k_offsets += block.k;
        block.right.data = advance(plan, block.right.data, block.k * block.right.row_stride);
        done += block.k;
    } while (done < end);
}

/* One band of the output or of the input's gradient: a GEMM per phase, and then the transposition
 * from channels-last. */
static void make_target(const struct plan *plan, const struct worker *worker,
                        const struct band *band)
{
    const struct convolution *c = plan->convolution;
    int64_t done = 0;
    for (int64_t number = 0; number < area(plan->bands.phases); number++) {
        const struct phase *phase = &plan->phases[number];
        int64_t k = phase->taps * plan->bands.channels;
        int64_t packed = (band->group * plan->k + done) * plan->packed_columns;
        struct gemm_block block = {
            pixels_of(&plan->bands, phase, band->rows),
            plan->columns,
            k,
            .result = worker->channels_last,
            .result_offsets = phase->result_offsets,
            .bias = c->bias ? advance(plan, c->bias, band->group * plan->columns) : NULL,
            .left = worker->padded,
            .row_offsets = phase->pixel_offsets,
            .k_offsets = phase->k_offsets,
            .right = panels_at(plan, advance(plan, plan->weights, packed), k),
        };
        if (block.rows > 0)
            multiply_by_k_blocks(plan, worker, block, done, plan->k);
        done += k;
    }
    struct matrix channels_last =
        row_major(worker->channels_last, band->target.columns, plan->columns, plan->packed_columns);
    plan->kernels->transpose(band->target.data, band->target.row_stride, &channels_last);
}

static struct matrix partial_of(const struct plan *plan, int part, int64_t group)
{
    int64_t offset = part * plan->weights_size + group * plan->k * plan->packed_columns;
    return row_major(advance(plan, plan->weights, offset), plan->k, plan->columns,
                     plan->packed_columns);
}

/* Adds one band to the part's sum of the weight's gradient. The two offset tables swap roles: M is
 * the input's channels times the taps, and K is the band's pixels. B is the output's gradient,
 * packed into the channels-last buffer. */
static void add_to_partial(const struct plan *plan, const struct worker *worker,
                           const struct band *band)
{
    struct matrix gradient = transposed(band->target);
    struct gemm_block block = {
        plan->k,
        plan->columns,
        gradient.rows,
        .result = partial_of(plan, worker->part, band->group).data,
        .result_stride = plan->packed_columns,
        .adding = true,
        .left = worker->padded,
        .row_offsets = plan->phases[0].k_offsets,
        .k_offsets = plan->phases[0].pixel_offsets,
        .right = plan->kernels->pack_panels(worker->channels_last, &gradient),
    };
    multiply_by_k_blocks(plan, worker, block, 0, block.k);
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    struct worker worker = {
        part, advance(plan, plan->buffers, part * (plan->padded_size + plan->channels_last_size))};
    worker.channels_last = advance(plan, worker.padded, plan->padded_size);
    memset(worker.padded, 0, (size_t)(plan->padded_size * plan->item_bytes));
    if (of_weight)
        memset(partial_of(plan, part, 0).data, 0, (size_t)(plan->weights_size * plan->item_bytes));
    struct band next = band_at(plan, begin);
    for (int64_t item = begin; item < end; item++) {
        const struct band band = next;
        next = item + 1 < end ? band_at(plan, item + 1) : (struct band){0};
        worker.ahead[0] = next.source;
        worker.ahead[1] = of_weight ? next.target : band.target;
        copy_source(plan, &band, worker.padded);
        (of_weight ? add_to_partial : make_target)(plan, &worker, &band);
    }
}

/* Adds up the parts' partial sums in a fixed order, and transposes them into the weight's
 * layout. */
static void finish_weight_gradient(const struct plan *plan)
{
    const struct convolution *c = plan->convolution;
    map_kernel *add = ebbi_elementwise_kernels(plan->machine, c->dtype)->add;
    for (int part = 1; part < plan->part_count; part++)
        add(&(struct chunk){{plan->weights, plan->weights, partial_of(plan, part, 0).data},
                            plan->weights_size});
    for (int64_t group = 0; group < c->groups; group++) {
        struct matrix total = partial_of(plan, 0, group);
        plan->kernels->transpose(advance(plan, c->weight, group * plan->columns * plan->k), plan->k,
                                 &total);
    }
}

int64_t ebbi_direct_scratch(struct machine machine, const struct convolution *convolution)
{
    struct plan plan;
    if (!make_plan(&plan, machine, convolution))
        return 0;
    return plan.tables_size + weight_copies(&plan) * plan.weights_size +
           plan.part_count * (plan.padded_size + plan.channels_last_size);
}

void ebbi_convolve_directly(struct machine machine, const struct convolution *convolution,
                            void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, convolution);
    plan.weights = advance(&plan, scratch, plan.tables_size);
    plan.buffers = advance(&plan, plan.weights, weight_copies(&plan) * plan.weights_size);
    int64_t taps = area(convolution->windows.kernel), width = plan.kernels->panel_width;
    ebbi_find_phases(&plan.bands, plan.phases, scratch, plan.packed_columns,
                     plan.bands.backward ? plan.columns * taps : taps);
    if (convolution->result != RESULT_WEIGHT)
        ebbi_parallel_for(machine.pool, convolution->groups * divide_up(plan.columns, width),
                          divide_up(COSTLY_GRAIN, plan.k * width), pack_weights, &plan);
    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
    if (convolution->result == RESULT_WEIGHT)
        finish_weight_gradient(&plan);
}
