/* 3x3 convolutions with a stride of 1 by Winograd's F(4x4, 3x3), which needs a quarter of direct
 * convolution's multiplications. winograd.h has the formulas.
 *
 * A patch is a rectangle of tiles of one image. A thread transforms a few patches at a time, and
 * then runs a GEMM for each of the 36 points: [tiles, source channels] times [source channels,
 * target channels]. The input's gradient is the same convolution with the filters flipped. For the
 * weight's gradient the GEMMs sum over the tiles instead. */
#include "ops/kernels/conv/winograd.h"

#include <string.h>

#include "ops/kernels/conv/convolution.h"
#include "ops/kernels/conv/lanes.h"
#include "ops/kernels/gemm/microkernel.h"
#include "ops/kernels/loops/elementwise.h"

/* With fewer than LEAST_CHANNELS source channels, the transforms cost more than they save. A sum
 * over them is one chain of FMAs, which MOST_CHANNELS keeps short. The transformed weights are four
 * times as large as the weights, so the target's channels are taken in slices of about SLICE_PAIRS
 * filters. */
enum { LEAST_CHANNELS = 16, MOST_CHANNELS = 512, SLICE_PAIRS = 1 << 14, SLICE_STEP = 32 };
/* The points of the tiles that are transformed together aim at CHUNK_BYTES. Fewer than LEAST_TILES
 * would not repay reading the weights. */
enum { CHUNK_BYTES = 192 << 10, LEAST_TILES = 18, MOST_TILES = 48, PATCH_COLUMNS = 16 };
enum { MOST_AHEAD = 12 };
enum { TAPS = FILTER_SIDE * FILTER_SIDE, FILTER_RUN = 16, WINOGRAD_GRAIN = 1 << 13 };

/* The images on one side of the convolution. */
struct side {
    struct planes planes; /* whole, and from the first on; `per_image` is the channels */
    int64_t lead[2];      /* the coordinates at which the first tile begins */
    int64_t halo;         /* the pixels by which neighbouring tiles overlap */
    int64_t width;        /* the channels, rounded up to whole vectors */
    int64_t point_stride, buffer_size;
};

enum { SOURCE, TARGET };

/* An item, the unit of parallel work, is one patch. Sizes count elements. */
struct plan {
    const struct convolution *convolution;
    const struct winograd_kernels *transforms;
    const struct lanes_kernels *interleaving;
    const struct gemm_kernels *gemm;
    map_kernel *add;
    struct side sides[2];          /* the target is one slice */
    int64_t columns, first_column; /* all the target's channels; the slice's first */
    int64_t lanes, tiles[2], patch[2], patches[2], chunk_patches, item_count, grain;
    int part_count;
    /* So few tiles are transformed once for all slices, and smaller slices then cost nothing. */
    bool is_one_chunk;
    int64_t weight_stride; /* between the points of the transformed weights */
    int64_t part_size;
    float *weights; /* transformed; or each part's partial sum of their transformed gradient */
    float *buffers;
    bool failed[EBB_MAX_THREADS]; /* a part wrote a number that is not finite */
};

/* One side of a patch. `planes` is the part that lies inside the image, from its first channel. */
struct patch {
    int64_t tiles[2];
    struct range inside[2];
    struct planes planes;
};

struct worker {
    struct patch ahead[2][MOST_AHEAD]; /* of each side: the patches that it will move next */
    int64_t ahead_count[2];
    float *pixels[2], *points[2];
    struct range filled[2][2]; /* each side's pixels are 0 outside these rows and columns */
};

/* The choice depends on neither the batch nor the threads. At least 60% of the tiles' pixels must
 * lie in the image. */
static bool suits(struct machine machine, const struct convolution *c)
{
    const struct windows *windows = &c->windows;
    const int64_t *size = windows->output;
    const int64_t channels = c->result == RESULT_INPUT ? c->out_channels : c->in_channels;
    return machine.level != EBB_CPU_PORTABLE && c->dtype == EBB_FLOAT32 && c->groups == 1 &&
           c->batch > 0 && is_within(windows->kernel, FILTER_SIDE, FILTER_SIDE) &&
           is_within(windows->stride, 1, 1) && is_within(windows->dilation, 1, 1) &&
           is_within(size, POINT_SIDE + 1, 1 << 20) && is_within(windows->input, 1, 1 << 20) &&
           channels >= LEAST_CHANNELS && channels <= MOST_CHANNELS &&
           minimum(c->in_channels, c->out_channels) > 1 &&
           5 * area(size) >=
               3 * round_up(size[HEIGHT], TILE_SIDE) * round_up(size[WIDTH], TILE_SIDE);
}

static void describe_sides(struct plan *plan)
{
    const struct convolution *c = plan->convolution;
    const struct windows *windows = &c->windows;
    const bool backward = c->result == RESULT_INPUT;
    const int64_t *strides = c->input_strides, pixels = area(windows->output);
    plan->sides[backward].planes = (struct planes){c->input,
                                                   c->input_dtype,
                                                   0,
                                                   c->in_channels,
                                                   windows->input[HEIGHT],
                                                   windows->input[WIDTH],
                                                   strides[IMAGE_STRIDE],
                                                   strides[CHANNEL_STRIDE],
                                                   strides[ROW_STRIDE],
                                                   strides[COLUMN_STRIDE]};
    plan->sides[!backward].planes = (struct planes){c->output,
                                                    c->output_dtype,
                                                    0,
                                                    c->out_channels,
                                                    windows->output[HEIGHT],
                                                    windows->output[WIDTH],
                                                    c->out_channels * pixels,
                                                    pixels,
                                                    windows->output[WIDTH],
                                                    1};
    struct side *source = &plan->sides[SOURCE];
    source->halo = FILTER_SIDE - 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        source->lead[axis] =
            backward ? windows->padding[axis] - source->halo : -windows->padding[axis];
    const struct planes *target = &plan->sides[TARGET].planes;
    plan->is_one_chunk =
        c->result != RESULT_WEIGHT &&
        c->batch * divide_up(target->rows, TILE_SIDE) * divide_up(target->columns, TILE_SIDE) <=
            LEAST_TILES;
    const int64_t pairs = plan->is_one_chunk ? SLICE_PAIRS / 2 : SLICE_PAIRS;
    const int64_t most = maximum(pairs / source->planes.per_image / SLICE_STEP, 1) * SLICE_STEP;
    plan->columns = plan->sides[TARGET].planes.per_image;
    plan->sides[TARGET].planes.per_image =
        even_part(plan->columns, minimum(most, MOST_CHANNELS), SLICE_STEP);
    for (int which = SOURCE; which <= TARGET; which++)
        plan->sides[which].width = round_up(plan->sides[which].planes.per_image, plan->lanes);
}

/* A small batch is cut into lower patches, to give every thread one. */
static void plan_patches(struct plan *plan, int thread_count)
{
    const struct side *source = &plan->sides[SOURCE], *target = &plan->sides[TARGET];
    const int64_t tile_bytes = POINTS * (source->width + target->width) * (int64_t)sizeof(float);
    const int64_t most = minimum(maximum(CHUNK_BYTES / tile_bytes, LEAST_TILES), MOST_TILES);
    plan->tiles[HEIGHT] = divide_up(target->planes.rows, TILE_SIDE);
    plan->tiles[WIDTH] = divide_up(target->planes.columns, TILE_SIDE);
    plan->patch[WIDTH] = maximum(even_part(plan->tiles[WIDTH], PATCH_COLUMNS, 1), 1);
    plan->patches[WIDTH] = divide_up(plan->tiles[WIDTH], plan->patch[WIDTH]);
    const int64_t strips = plan->convolution->batch * plan->patches[WIDTH];
    const int64_t rows =
        minimum(divide_up(most, plan->patch[WIDTH]), plan->tiles[HEIGHT] * strips / thread_count);
    plan->patch[HEIGHT] = maximum(even_part(plan->tiles[HEIGHT], maximum(rows, 1), 1), 1);
    plan->patches[HEIGHT] = divide_up(plan->tiles[HEIGHT], plan->patch[HEIGHT]);
    plan->item_count = strips * plan->patches[HEIGHT];
    plan->chunk_patches = plan->is_one_chunk
                              ? plan->item_count
                              : minimum(divide_up(most - MR, area(plan->patch)), plan->item_count);
    plan->grain = divide_up(WINOGRAD_GRAIN, area(plan->patch) * source->width * target->width);
}

static void make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    *plan = (struct plan){c, KERNELS(winograd, machine, EBB_FLOAT32),
                          KERNELS(lanes, machine, EBB_FLOAT32), KERNELS(gemm, machine, EBB_FLOAT32),
                          ebbi_elementwise_kernels(machine, EBB_FLOAT32)->add};
    plan->lanes = plan->gemm->lanes;
    describe_sides(plan);
    plan_patches(plan, machine.pool->thread_count);
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
    plan->weight_stride =
        spread_stride(plan->sides[SOURCE].planes.per_image * plan->sides[TARGET].width);
    for (int which = SOURCE; which <= TARGET; which++) {
        struct side *side = &plan->sides[which];
        const int64_t pixels = (plan->patch[HEIGHT] * TILE_SIDE + side->halo) *
                               (plan->patch[WIDTH] * TILE_SIDE + side->halo);
        side->buffer_size = round_up(pixels * plan->lanes, LINE);
        side->point_stride = spread_stride(plan->chunk_patches * area(plan->patch) * side->width);
        plan->part_size += side->buffer_size + POINTS * side->point_stride;
    }
}

/* Moves between the weights and their transform, a vector of target channels by FILTER_RUN source
 * channels at a time. */
static void convert_weights(void *job, int64_t begin, int64_t end, int part)
{
    struct plan *plan = job;
    const struct convolution *c = plan->convolution;
    const int64_t channels = plan->sides[SOURCE].planes.per_image,
                  width = plan->sides[TARGET].width;
    const int64_t columns = plan->sides[TARGET].planes.per_image, blocks = width / plan->lanes;
    const bool backward = c->result == RESULT_INPUT;
    _Alignas(64) float taps[FILTER_RUN * TAPS * LINE];
    for (int64_t item = begin; item < end; item++) {
        const int64_t channel = item / blocks * FILTER_RUN, column = item % blocks * plan->lanes;
        struct planes filters = {NULL,
                                 c->weight_dtype,
                                 minimum(plan->lanes, columns - column),
                                 columns,
                                 minimum(FILTER_RUN, channels - channel),
                                 TAPS,
                                 .plane_stride = backward ? TAPS : channels * TAPS,
                                 .row_stride = backward ? plan->columns * TAPS : TAPS,
                                 .column_stride = 1};
        filters.data =
            (char *)c->weight +
            item_size(filters.dtype) * ((plan->first_column + column) * filters.plane_stride +
                                        channel * filters.row_stride);
        const struct tile_grid grid = {filters.rows,
                                       1,
                                       taps,
                                       TAPS,
                                       plan->weights + channel * width + column,
                                       width,
                                       plan->weight_stride,
                                       .is_flipped = backward};
        if (c->result == RESULT_WEIGHT) {
            plan->failed[part] |= !plan->transforms->to_filters(&grid);
            plan->interleaving->deinterleave(&filters, taps, TAPS);
        } else {
            plan->interleaving->interleave(taps, TAPS, &filters);
            plan->transforms->from_filters(&grid);
        }
    }
}

/* Adds up the parts' partial sums in a fixed order, for some of the points. */
static void add_partials(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t point = begin; point < end; point++) {
        float *total = plan->weights + point * plan->weight_stride;
        for (int64_t other = 1; other < plan->part_count; other++)
            plan->add(
                &(struct chunk){{total, total, total + other * POINTS * plan->weight_stride},
                                plan->sides[SOURCE].planes.per_image * plan->sides[TARGET].width});
    }
}

/* Zeroes a side's buffer, unless the pixels that are about to be copied cover all that it holds. */
static void clear_padding(const struct plan *plan, struct worker *worker, int which,
                          const struct range inside[2])
{
    struct range *filled = worker->filled[which];
    bool is_covered = true;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        is_covered &=
            inside[axis].first <= filled[axis].first && inside[axis].end >= filled[axis].end;
    if (!is_covered)
        memset(worker->pixels[which], 0, (size_t)plan->sides[which].buffer_size * sizeof(float));
    memcpy(filled, inside, 2 * sizeof *inside);
}

static struct patch patch_at(const struct plan *plan, int which, int64_t item)
{
    const struct side *side = &plan->sides[which];
    const int64_t size[2] = {side->planes.rows, side->planes.columns};
    const int64_t strides[2] = {side->planes.row_stride, side->planes.column_stride};
    struct patch patch = {.planes = side->planes};
    int64_t offset = 0;
    for (int axis = WIDTH; axis >= HEIGHT; item /= plan->patches[axis--]) {
        const int64_t first = item % plan->patches[axis] * plan->patch[axis];
        const int64_t start = first * TILE_SIDE + side->lead[axis];
        patch.tiles[axis] = minimum(plan->patch[axis], plan->tiles[axis] - first);
        patch.inside[axis] =
            steps_inside(start, 1, patch.tiles[axis] * TILE_SIDE + side->halo, size[axis]);
        offset += (start + patch.inside[axis].first) * strides[axis];
    }
    patch.planes.rows = length_of(patch.inside[HEIGHT]);
    patch.planes.columns = length_of(patch.inside[WIDTH]);
    offset = patch.planes.rows > 0 && patch.planes.columns > 0
                 ? offset + item * side->planes.image_stride
                 : 0;
    patch.planes.data = (char *)side->planes.data + offset * item_size(side->planes.dtype);
    return patch;
}

/* Transforms one side of a patch into the points from `first_tile` on, or out of them into a
 * target that is computed. Returns the patch's tiles. */
static int64_t transform_patch(struct plan *plan, struct worker *worker, int part, int which,
                               int64_t item, int64_t first_tile)
{
    const struct side *side = &plan->sides[which];
    const bool is_result = which == TARGET && plan->convolution->result != RESULT_WEIGHT;
    const struct patch patch = patch_at(plan, which, item);
    const int64_t *tiles = patch.tiles;
    const struct range *inside = patch.inside;
    struct planes planes = patch.planes;
    _Alignas(64) float bias[LINE] = {0};
    struct tile_grid grid = {tiles[HEIGHT],
                             tiles[WIDTH],
                             worker->pixels[which],
                             plan->patch[WIDTH] * TILE_SIDE + side->halo,
                             NULL,
                             side->width,
                             side->point_stride,
                             bias};
    if (!is_result)
        clear_padding(plan, worker, which, inside);
    for (int64_t channel = 0; channel < planes.per_image; channel += plan->lanes) {
        planes.count = minimum(plan->lanes, planes.per_image - channel);
        grid.points = worker->points[which] + first_tile * side->width + channel;
        planes.data =
            (char *)patch.planes.data + channel * planes.plane_stride * item_size(planes.dtype);
        if (is_result) {
            if (plan->convolution->bias)
                memcpy(bias, (const float *)plan->convolution->bias + plan->first_column + channel,
                       (size_t)planes.count * sizeof *bias);
            plan->failed[part] |= !plan->transforms->to_results(&grid);
            plan->interleaving->deinterleave(&planes, grid.pixels, grid.row_stride);
            continue;
        }
        const int64_t first = inside[HEIGHT].first * grid.row_stride + inside[WIDTH].first;
        if (planes.rows > 0 && planes.columns > 0)
            plan->interleaving->interleave(grid.pixels + first * plan->lanes, grid.row_stride,
                                           &planes);
        (which == SOURCE ? plan->transforms->from_sources
                         : plan->transforms->from_gradients)(&grid);
    }
    return area(tiles);
}

/* The share of some patches' pixels to prefetch during one point's GEMM: some channels if a patch's
 * rows adjoin, and otherwise one row. */
static struct matrix share_of_patches(const struct patch *patches, int64_t count, int64_t point)
{
    if (count == 0)
        return (struct matrix){0};
    const int64_t shares = divide_up(POINTS, count), share = point % shares;
    const struct planes *planes = &patches[point / shares].planes;
    struct matrix row =
        row_major(planes->data, planes->per_image, planes->columns, planes->plane_stride);
    if (planes->dtype != EBB_FLOAT32 || planes->column_stride != 1 || planes->columns == 0)
        return (struct matrix){0};
    if (planes->row_stride == planes->columns) {
        row.columns *= planes->rows;
        return share_of_rows(row, sizeof(float), share, share + 1, shares);
    }
    const int64_t cuts = maximum(shares / maximum(planes->rows, 1), 1);
    if (share / cuts >= planes->rows)
        return (struct matrix){0};
    row.data = (float *)row.data + share / cuts * planes->row_stride;
    return share_of_rows(row, sizeof(float), share % cuts, share % cuts + 1, cuts);
}

/* B is row-major, which is a set of panels that share their rows. */
static void multiply_points(const struct plan *plan, const struct worker *worker, int part,
                            int64_t tiles, bool is_first)
{
    const struct side *source = &plan->sides[SOURCE], *target = &plan->sides[TARGET];
    const bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    const int64_t channels = source->planes.per_image;
    for (int64_t point = 0; point < POINTS; point++) {
        float *weights = plan->weights +
                         ((of_weight ? (int64_t)part * POINTS : 0) + point) * plan->weight_stride;
        float *targets = worker->points[TARGET] + point * target->point_stride;
        const struct gemm_block block = {
            of_weight ? channels : tiles,
            target->width,
            of_weight ? tiles : channels,
            .result = of_weight ? weights : targets,
            .result_stride = target->width,
            .adding = of_weight && !is_first,
            .left = worker->points[SOURCE] + point * source->point_stride,
            .row_stride = of_weight ? 1 : source->width,
            .k_stride = of_weight ? source->width : 1,
            .right = {of_weight ? targets : weights, target->width, plan->gemm->panel_width},
            .ahead = {share_of_patches(worker->ahead[SOURCE], worker->ahead_count[SOURCE], point),
                      share_of_patches(worker->ahead[TARGET], worker->ahead_count[TARGET], point)},
        };
        plan->gemm->macrokernel(&block);
    }
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    struct plan *plan = job;
    const bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    struct worker worker = {0};
    float *next = plan->buffers + part * plan->part_size;
    for (int which = SOURCE; which <= TARGET; which++) {
        worker.pixels[which] = next;
        worker.points[which] = next + plan->sides[which].buffer_size;
        worker.filled[which][HEIGHT].end = INT64_MAX; /* so that the first patch clears it */
        next = worker.points[which] + POINTS * plan->sides[which].point_stride;
    }
    for (int64_t first = begin; first < end; first += plan->chunk_patches) {
        const int64_t last = minimum(first + plan->chunk_patches, end);
        int64_t tiles = 0;
        for (int64_t item = first; item < last; item++) {
            if (of_weight)
                transform_patch(plan, &worker, part, TARGET, item, tiles);
            tiles += plan->is_one_chunk && plan->first_column > 0
                         ? area(patch_at(plan, SOURCE, item).tiles)
                         : transform_patch(plan, &worker, part, SOURCE, item, tiles);
        }
        for (int which = SOURCE; which <= TARGET; which++) {
            const int64_t soon = which == TARGET && !of_weight ? first : last;
            worker.ahead_count[which] =
                minimum(minimum(plan->chunk_patches, MOST_AHEAD), end - soon);
            for (int64_t index = 0; index < worker.ahead_count[which]; index++)
                worker.ahead[which][index] = patch_at(plan, which, soon + index);
        }
        multiply_points(plan, &worker, part, tiles, first == begin);
        tiles = 0;
        for (int64_t item = first; item < last && !of_weight; item++)
            tiles += transform_patch(plan, &worker, part, TARGET, item, tiles);
    }
}

static int64_t weights_size(const struct plan *plan)
{
    return (plan->convolution->result == RESULT_WEIGHT ? plan->part_count : 1) *
           plan->weight_stride * POINTS;
}

int64_t ebbi_winograd_scratch(struct machine machine, const struct convolution *convolution)
{
    if (!suits(machine, convolution))
        return 0;
    struct plan plan;
    make_plan(&plan, machine, convolution);
    return weights_size(&plan) + plan.part_count * plan.part_size;
}

static void convolve_slice(struct thread_pool *pool, struct plan *plan)
{
    const bool of_weight = plan->convolution->result == RESULT_WEIGHT;
    const int64_t runs = divide_up(plan->sides[SOURCE].planes.per_image, FILTER_RUN) *
                         (plan->sides[TARGET].width / plan->lanes);
    if (!of_weight)
        ebbi_parallel_for(pool, runs, 2, convert_weights, plan);
    ebbi_parallel_for(pool, plan->item_count, plan->grain, run_items, plan);
    if (!of_weight)
        return;
    ebbi_parallel_for(pool, POINTS, divide_up(CHEAP_GRAIN, plan->part_count * plan->weight_stride),
                      add_partials, plan);
    ebbi_parallel_for(pool, runs, 2, convert_weights, plan);
}

bool ebbi_convolve_winograd(struct machine machine, const struct convolution *convolution,
                            void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, convolution);
    plan.weights = scratch;
    plan.buffers = plan.weights + weights_size(&plan);
    struct side *target = &plan.sides[TARGET];
    const struct planes first = target->planes;
    for (; plan.first_column < plan.columns; plan.first_column += first.per_image) {
        target->planes.data =
            (char *)first.data + plan.first_column * first.plane_stride * item_size(first.dtype);
        target->planes.per_image = minimum(first.per_image, plan.columns - plan.first_column);
        target->width = round_up(target->planes.per_image, plan.lanes);
        convolve_slice(machine.pool, &plan);
    }
    return !memchr(plan.failed, true, sizeof plan.failed);
}
