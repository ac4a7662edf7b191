/* Direct convolution for depthwise layers, and for others with few channels per group.
 *
 * A group's channels are too few to fill a vector, so each lane holds a group of its own (lanes.h).
 * If the groups are too few as well, the lanes hold those of several images. A tile of the source
 * is interleaved into a padded buffer, which the microkernel reads through the offset tables of
 * bands.h. A tile is a band that may also be cut along the width, so that a long 1-D signal needs
 * no more scratch than an image. */
#include <string.h>

#include "ops/kernels/conv/bands.h"
#include "ops/kernels/conv/convolution.h"
#include "ops/kernels/conv/lanes.h"
#include "ops/kernels/gemm/microkernel.h"
#include "ops/kernels/loops/elementwise.h"

/* A tile's two buffers together aim at TILE_VECTORS, and im2col takes over beyond MAX_VECTORS. A
 * tile is cut along the width where fewer than LEAST_ROWS whole rows would fit. */
enum { TILE_VECTORS = 1536, MAX_VECTORS = 1 << 15, LEAST_ROWS = 4, LEAST_COLUMNS = 16 };
enum { MOST_PAIRS = 64, MOST_PHASES = 256, DEPTHWISE_GRAIN = 1 << 13 };

/* A block is the groups that share a vector. An item, the unit of parallel work, is one tile of one
 * block, in the images that share the vector. Sizes count vectors. */
struct plan {
    const struct convolution *convolution;
    const struct lanes_kernels *kernels;
    const struct lane_arithmetic_kernels *arithmetic;
    int64_t item_bytes, vector_bytes;
    int64_t channels, columns, k; /* of a group: the source's; the target's; channels times taps */
    struct windows tile;          /* the geometry, with the target as wide as a tile */
    struct bands bands;
    struct phase *phases;
    int64_t source[2], target[2];
    int64_t block_groups, block_images, column_tiles, tile_pixels, items_per_block;
    int64_t item_count, grain;
    int part_count;
    int64_t tables_size, padded_size, weights_size, part_size;
    char *buffers;  /* each part's padded source, target, and weights followed by biases */
    char *partials; /* a partial weight gradient for each part but the first */
};

struct worker {
    char *padded, *target, *weights, *partial;
    struct range filled[2]; /* the padded buffer is 0 outside these rows and columns */
};

static char *advance(const struct plan *plan, const void *data, int64_t elements)
{
    return (char *)data + elements * plan->item_bytes;
}

static char *vector_at(const struct plan *plan, const void *buffer, int64_t index)
{
    return (char *)buffer + index * plan->vector_bytes;
}

static int64_t weight_count(const struct plan *plan)
{
    return plan->convolution->groups * plan->columns * plan->k;
}

/* Where a group's target channels fill half a vector, direct.c is the faster, unless the groups
 * fill it better. The upper bounds keep the plan's arithmetic from overflowing. */
static bool may_suit(const struct plan *plan)
{
    const struct convolution *c = plan->convolution;
    const struct windows *windows = &c->windows;
    const int64_t lanes = plan->kernels->lanes;
    if (c->needs_im2col || c->groups < 3 || c->batch == 0 || plan->channels == 0 ||
        maximum(plan->channels, plan->columns) > MOST_PAIRS)
        return false;
    const int64_t pairs = plan->channels * plan->columns;
    const bool fills_lanes = 2 * plan->columns < lanes || pairs <= 4 ||
                             (plan->columns < lanes && 2 * c->groups >= lanes);
    return fills_lanes && pairs <= MOST_PAIRS && is_within(windows->stride, 1, MOST_PHASES) &&
           area(windows->stride) <= MOST_PHASES && is_within(windows->input, 1, 1 << 28) &&
           is_within(windows->output, 1, 1 << 28) && is_within(windows->kernel, 1, 1 << 12) &&
           is_within(windows->dilation, 1, 1 << 12);
}

/* The tiles depend on neither the batch nor the threads. */
static void plan_tiles(struct plan *plan, bool backward)
{
    const struct windows *windows = &plan->convolution->windows;
    const int64_t phases = backward ? windows->stride[WIDTH] : 1;
    const int64_t per_pixel = 1 + plan->channels * (backward ? 1 : area(windows->stride));
    const int64_t pixels = maximum(TILE_VECTORS / per_pixel, 1);
    const int64_t reach = (windows->kernel[HEIGHT] - 1) * windows->dilation[HEIGHT];
    const int64_t least_rows =
        maximum(minimum(plan->target[HEIGHT], maximum(LEAST_ROWS, reach)), 1);
    const int64_t width = maximum(
        even_part(plan->target[WIDTH], maximum(pixels / least_rows, LEAST_COLUMNS), phases), 1);
    plan->tile = *windows;
    (backward ? plan->tile.input : plan->tile.output)[WIDTH] = width;
    ebbi_plan_bands(&plan->bands, &plan->tile, backward, plan->channels,
                    maximum(pixels / width, least_rows));
    plan->bands.plane_stride = area(plan->bands.padded) | 1;
    plan->column_tiles = divide_up(plan->target[WIDTH], width);
    plan->tile_pixels = plan->bands.rows * width;
}

static bool make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    const bool backward = c->result == RESULT_INPUT;
    *plan = (struct plan){c, KERNELS(lanes, machine, c->dtype),
                          KERNELS(lane_arithmetic, machine, c->dtype), item_size(c->dtype)};
    plan->vector_bytes = plan->kernels->lanes * plan->item_bytes;
    plan->channels = backward ? c->out_channels : c->in_channels;
    plan->columns = backward ? c->in_channels : c->out_channels;
    if (!may_suit(plan))
        return false;
    plan->k = plan->channels * area(c->windows.kernel);
    memcpy(plan->source, backward ? c->windows.output : c->windows.input, sizeof plan->source);
    memcpy(plan->target, backward ? c->windows.input : c->windows.output, sizeof plan->target);
    plan_tiles(plan, backward);
    plan->padded_size = plan->channels * plan->bands.plane_stride;
    plan->weights_size = plan->columns * plan->k;
    plan->part_size = plan->padded_size + plan->tile_pixels + plan->weights_size + plan->columns;
    if (plan->part_size > MAX_VECTORS)
        return false;
    plan->part_size = round_up(plan->part_size, LINE);
    plan->tables_size =
        round_up(divide_up(area(plan->bands.phases) * (int64_t)sizeof(struct phase) +
                               ebbi_table_entries(&plan->bands) * (int64_t)sizeof(int32_t),
                           plan->vector_bytes),
                 LINE);
    plan->block_groups = minimum(c->groups, plan->kernels->lanes);
    plan->block_images = plan->kernels->lanes / plan->block_groups;
    plan->items_per_block =
        divide_up(c->batch, plan->block_images) * plan->bands.count * plan->column_tiles;
    plan->item_count = divide_up(c->groups, plan->block_groups) * plan->items_per_block;
    plan->grain = divide_up(DEPTHWISE_GRAIN, maximum(plan->tile_pixels * plan->weights_size, 1));
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
    return true;
}

static int64_t groups_of(const struct plan *plan, int64_t block)
{
    return minimum(plan->block_groups, plan->convolution->groups - block * plan->block_groups);
}

/* Interleaves one element of each of a block's groups, once for each image that shares the
 * vector. */
static void pack_vector(const struct plan *plan, int64_t block, char *to, const void *from,
                        int64_t group_stride)
{
    const int64_t groups = groups_of(plan, block);
    from = advance(plan, from, block * plan->block_groups * group_stride);
    for (int64_t image = 0; image < plan->block_images; image++)
        ebbi_copy_run(advance(plan, to, image * groups), 1, from, group_stride, groups,
                      (size_t)plan->item_bytes);
}

/* Packs a block's weights by target channel, phase and step of K, and then its biases. For the
 * weight's gradient, the same buffer holds sums, which start at 0. */
static void begin_block(const struct plan *plan, const struct worker *worker, int64_t block)
{
    const struct convolution *c = plan->convolution;
    memset(worker->weights, 0, (size_t)((plan->weights_size + plan->columns) * plan->vector_bytes));
    if (c->result == RESULT_WEIGHT)
        return;
    const int64_t column_stride = plan->bands.backward ? area(c->windows.kernel) : plan->k;
    for (int64_t column = 0, packed = 0; column < plan->columns; column++) {
        for (int64_t number = 0; number < area(plan->bands.phases); number++) {
            const struct phase *phase = &plan->phases[number];
            for (int64_t step = 0; step < phase->taps * plan->channels; step++)
                pack_vector(
                    plan, block, vector_at(plan, worker->weights, packed++),
                    advance(plan, c->weight, column * column_stride + phase->weight_offsets[step]),
                    plan->weights_size);
        }
        if (c->bias)
            pack_vector(plan, block, vector_at(plan, worker->weights, plan->weights_size + column),
                        advance(plan, c->bias, column), plan->columns);
    }
}

/* Adds each lane's sums to its group's place in the part's weight gradient. */
static void end_block(const struct plan *plan, const struct worker *worker, int64_t block)
{
    const int64_t groups = groups_of(plan, block), lanes = plan->kernels->lanes;
    for (int64_t lane = 0; lane < groups * plan->block_images; lane++) {
        const int64_t first = (block * plan->block_groups + lane % groups) * plan->weights_size;
        for (int64_t index = 0; index < plan->weights_size; index++)
            if (plan->item_bytes == sizeof(float))
                ((float *)worker->partial)[first + index] +=
                    ((const float *)worker->weights)[index * lanes + lane];
            else
                ((double *)worker->partial)[first + index] +=
                    ((const double *)worker->weights)[index * lanes + lane];
    }
}

/* One item. A slice is one group of one image, and the item's lanes hold consecutive slices. */
struct tile {
    int64_t image, group, slices;
    int64_t source[2]; /* the coordinates at which the padded copy begins */
    int64_t target[2], size[2];
};

static struct tile tile_at(const struct plan *plan, int64_t item)
{
    const struct convolution *c = plan->convolution;
    const struct bands *bands = &plan->bands;
    const int64_t block = item / plan->items_per_block, within = item % plan->items_per_block;
    const int64_t band = within / plan->column_tiles % bands->count;
    const int64_t image = within / plan->column_tiles / bands->count * plan->block_images;
    const int64_t row = band * bands->rows, stride = c->windows.stride[WIDTH];
    const int64_t column = within % plan->column_tiles * bands->target[WIDTH];
    return (struct tile){
        image,
        block * plan->block_groups,
        groups_of(plan, block) * minimum(plan->block_images, c->batch - image),
        {first_source_row(bands, band),
         bands->lead[WIDTH] + (bands->backward ? column / stride : column * stride)},
        {row, column},
        {minimum(bands->rows, plan->target[HEIGHT] - row),
         minimum(bands->target[WIDTH], plan->target[WIDTH] - column)},
    };
}

/* A rectangle of one channel of a tile's slices, in the input or in the output. */
static struct planes planes_of(const struct plan *plan, const struct tile *tile, bool of_input,
                               int64_t channel, const int64_t corner[2], const int64_t size[2])
{
    const struct convolution *c = plan->convolution;
    const int64_t channels = of_input ? c->in_channels : c->out_channels;
    const int64_t pixels = area(c->windows.output);
    const int64_t dense[4] = {c->groups * channels * pixels, pixels, c->windows.output[WIDTH], 1};
    const int64_t *strides = of_input ? c->input_strides : dense;
    const ebb_dtype dtype = of_input ? c->input_dtype : c->output_dtype;
    const int64_t offset = tile->image * strides[IMAGE_STRIDE] +
                           (tile->group * channels + channel) * strides[CHANNEL_STRIDE] +
                           corner[HEIGHT] * strides[ROW_STRIDE] +
                           corner[WIDTH] * strides[COLUMN_STRIDE];
    return (struct planes){(char *)(of_input ? c->input : c->output) + offset * item_size(dtype),
                           dtype,
                           tile->slices,
                           c->groups,
                           size[HEIGHT],
                           size[WIDTH],
                           strides[IMAGE_STRIDE],
                           channels * strides[CHANNEL_STRIDE],
                           strides[ROW_STRIDE],
                           strides[COLUMN_STRIDE]};
}

/* Zeroes the pixels of the padded buffer that the last tile filled and this one will not. */
static void clear_padding(const struct plan *plan, struct worker *worker,
                          const struct range inside[2])
{
    const struct range rows = worker->filled[HEIGHT], columns = worker->filled[WIDTH];
    const bool is_narrower = inside[WIDTH].first > columns.first || inside[WIDTH].end < columns.end;
    const int64_t width = plan->bands.padded[WIDTH];
    for (int64_t row = rows.first; row < rows.end; row++) {
        if (!is_narrower && row >= inside[HEIGHT].first && row < inside[HEIGHT].end)
            continue;
        for (int64_t channel = 0; channel < plan->channels; channel++)
            memset(
                vector_at(plan, worker->padded, channel * plan->bands.plane_stride + row * width),
                0, (size_t)(width * plan->vector_bytes));
    }
    memcpy(worker->filled, inside, sizeof worker->filled);
}

static void copy_source(const struct plan *plan, struct worker *worker, const struct tile *tile)
{
    const struct bands *bands = &plan->bands;
    struct range inside[2];
    int64_t corner[2], size[2];
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        inside[axis] = steps_inside(tile->source[axis], 1, bands->padded[axis], plan->source[axis]);
        corner[axis] = tile->source[axis] + inside[axis].first;
        size[axis] = inside[axis].end - inside[axis].first;
    }
    clear_padding(plan, worker, inside);
    const int64_t first = inside[HEIGHT].first * bands->padded[WIDTH] + inside[WIDTH].first;
    for (int64_t channel = 0; channel < plan->channels && area(size) > 0; channel++) {
        const struct planes planes = planes_of(plan, tile, !bands->backward, channel, corner, size);
        plan->kernels->interleave(
            vector_at(plan, worker->padded, channel * bands->plane_stride + first),
            bands->padded[WIDTH], &planes);
    }
}

/* One channel of a tile of the output or of the input's gradient. */
static void make_target(const struct plan *plan, const struct worker *worker,
                        const struct tile *tile, int64_t column)
{
    const char *weights = vector_at(plan, worker->weights, column * plan->k);
    for (int64_t number = 0; number < area(plan->bands.phases); number++) {
        const struct phase *phase = &plan->phases[number];
        const struct lane_product product = {
            pixels_of(&plan->bands, phase, tile->size[HEIGHT]),
            phase->taps * plan->channels,
            .result = worker->target,
            .result_offsets = phase->result_offsets,
            .bias = vector_at(plan, worker->weights, plan->weights_size + column),
            .left = worker->padded,
            .right = weights,
            .row_offsets = phase->pixel_offsets,
            .k_offsets = phase->k_offsets,
        };
        plan->arithmetic->multiply(&product);
        weights = vector_at(plan, weights, product.k);
    }
    const struct planes planes =
        planes_of(plan, tile, plan->bands.backward, column, tile->target, tile->size);
    plan->kernels->deinterleave(&planes, worker->target, plan->bands.target[WIDTH]);
}

/* Adds one output channel of a tile to the block's sums. The two offset tables swap roles, as in
 * direct.c. A tile that is narrower than the tables is added a row at a time. */
static void add_to_sums(const struct plan *plan, const struct worker *worker,
                        const struct tile *tile, int64_t column)
{
    const int64_t width = plan->bands.target[WIDTH];
    const struct planes planes = planes_of(plan, tile, false, column, tile->target, tile->size);
    plan->kernels->interleave(worker->target, width, &planes);
    const int64_t rows = planes.columns == width ? planes.rows : 1;
    for (int64_t row = 0; row < planes.rows; row += rows)
        plan->arithmetic->multiply(&(struct lane_product){
            plan->k,
            rows * planes.columns,
            .result = vector_at(plan, worker->weights, column * plan->k),
            .adding = true,
            .left = worker->padded,
            .right = vector_at(plan, worker->target, row * width),
            .row_offsets = plan->phases[0].k_offsets,
            .k_offsets = plan->phases[0].pixel_offsets + row * width,
        });
}

static char *partial_of(const struct plan *plan, int part)
{
    return part ? advance(plan, plan->partials, (part - 1) * weight_count(plan))
                : plan->convolution->weight;
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    struct worker worker = {vector_at(plan, plan->buffers, part * plan->part_size)};
    worker.target = vector_at(plan, worker.padded, plan->padded_size);
    worker.weights = vector_at(plan, worker.target, plan->tile_pixels);
    memset(worker.padded, 0, (size_t)(plan->padded_size * plan->vector_bytes));
    if (of_weight) {
        worker.partial = partial_of(plan, part);
        memset(worker.partial, 0, (size_t)(weight_count(plan) * plan->item_bytes));
    }
    for (int64_t item = begin; item < end;) {
        const int64_t block = item / plan->items_per_block;
        begin_block(plan, &worker, block);
        for (; item < minimum(end, (block + 1) * plan->items_per_block); item++) {
            const struct tile tile = tile_at(plan, item);
            copy_source(plan, &worker, &tile);
            for (int64_t column = 0; column < plan->columns; column++)
                (of_weight ? add_to_sums : make_target)(plan, &worker, &tile, column);
        }
        if (of_weight)
            end_block(plan, &worker, block);
    }
}

int64_t ebbi_depthwise_scratch(struct machine machine, const struct convolution *convolution)
{
    struct plan plan;
    if (!make_plan(&plan, machine, convolution))
        return 0;
    const int64_t partials = convolution->result == RESULT_WEIGHT ? plan.part_count - 1 : 0;
    return (plan.tables_size + plan.part_count * plan.part_size) * plan.kernels->lanes +
           partials * weight_count(&plan);
}

void ebbi_convolve_depthwise(struct machine machine, const struct convolution *convolution,
                             void *scratch)
{
    struct plan plan;
    if (!make_plan(&plan, machine, convolution))
        return;
    const int64_t taps = area(convolution->windows.kernel);
    plan.phases = scratch;
    plan.buffers = vector_at(&plan, scratch, plan.tables_size);
    plan.partials = vector_at(&plan, plan.buffers, plan.part_count * plan.part_size);
    ebbi_find_phases(&plan.bands, plan.phases, (int32_t *)(plan.phases + area(plan.bands.phases)),
                     1, plan.bands.backward ? plan.columns * taps : taps);
    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
    map_kernel *add = ebbi_elementwise_kernels(machine, convolution->dtype)->add;
    for (int part = 1; convolution->result == RESULT_WEIGHT && part < plan.part_count; part++)
        add(&(struct chunk){{convolution->weight, convolution->weight, partial_of(&plan, part)},
                            weight_count(&plan)});
}
