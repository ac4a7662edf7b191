/* Cuts resampling and max pooling into tiles. Each tile's source is interleaved, the arithmetic
 * runs with a plane per lane, and the result is deinterleaved into place. A result depends on
 * neither the tiles nor the threads. */
#include "ops/kernels/conv/planewise.h"

#include "ops/kernels/conv/lanes.h"
#include "ops/kernels/gemm/microkernel.h"

/* The larger of a tile's source and result aims at TILE_PIXELS, in TILE_ROWS rows or more. Its
 * source may not exceed MAX_PIXELS, which only a very large window does. */
enum { TILE_PIXELS = 512, TILE_ROWS = 4, MAX_PIXELS = 1 << 13, PLANEWISE_GRAIN = 2048 };
/* A weighted sum is one chain of FMAs, which keeps its digits up to MOST_TERMS terms. Images of
 * fewer than LEAST_CHANNELS channels may leave most lanes empty, and suit only if they are small.
 */
enum { MOST_TERMS = 128, LEAST_CHANNELS = 3, SMALL_PLANE = 64 * 64 };

/* A block is the planes that share a vector, and never straddles two runs of planes. An item, the
 * unit of parallel work, is one tile of one block. Sizes count vectors. */
struct plan {
    const struct planewise *work;
    const struct lanes_kernels *kernels;
    const struct lane_arithmetic_kernels *arithmetic;
    int64_t vector_bytes;
    struct planes from; /* its whole planes, from the first on */
    int64_t plane_count, run, block_planes, blocks_per_run;
    int64_t to_size[2], tile[2], tiles[2];
    int64_t source_size, result_size, part_size, item_count, grain;
    char *buffers;
};

/* The source indices that some indices of the result read along an axis. */
static struct range span_of(const struct planewise *work, int axis, struct range to)
{
    const struct windows *windows = work->windows;
    if (windows) {
        const int64_t start = tap_coordinate(windows, axis, to.first, 0);
        const int64_t last = tap_coordinate(windows, axis, to.end - 1, windows->kernel[axis] - 1);
        const int64_t first = minimum(maximum(start, 0), windows->input[axis]);
        return (struct range){first, maximum(minimum(last + 1, windows->input[axis]), first)};
    }
    const struct sources *sources = work->sources[axis];
    while (to.first < to.end && sources[to.first].count == 0)
        to.first++;
    while (to.first < to.end && sources[to.end - 1].count == 0)
        to.end--;
    if (to.first == to.end)
        return (struct range){0};
    return (struct range){sources[to.first].first,
                          sources[to.end - 1].first + sources[to.end - 1].count};
}

/* The longest span of the tiles along an axis, if each has `length` indices of the result. */
static int64_t longest_span(const struct plan *plan, int axis, int64_t length)
{
    const int64_t size = plan->to_size[axis];
    int64_t longest = 1;
    for (int64_t first = 0; first < size; first += length) {
        const struct range to = {first, minimum(first + length, size)};
        longest = maximum(longest, length_of(span_of(plan->work, axis, to)));
    }
    return longest;
}

/* Where the result skips most rows of the source, a tile is one row, so as not to read those. */
static bool plan_tiles(struct plan *plan)
{
    const int64_t *to = plan->to_size, from[2] = {plan->from.rows, plan->from.columns};
    const int64_t window[2] = {longest_span(plan, HEIGHT, 1), longest_span(plan, WIDTH, 1)};
    if (plan->work->windows ? area(plan->work->windows->kernel) > MAX_PIXELS
                            : maximum(window[HEIGHT], window[WIDTH]) > MOST_TERMS)
        return false;
    const int64_t step[2] = {maximum(from[HEIGHT] / to[HEIGHT], 1),
                             maximum(from[WIDTH] / to[WIDTH], 1)};
    const int64_t most_rows = step[HEIGHT] >= 2 * window[HEIGHT] ? 1 : to[HEIGHT];
    const int64_t least_rows = minimum(most_rows, TILE_ROWS);
    plan->tile[WIDTH] = even_part(to[WIDTH], maximum(TILE_PIXELS / least_rows / step[WIDTH], 1), 1);
    const int64_t rows = TILE_PIXELS / (plan->tile[WIDTH] * step[WIDTH]) / step[HEIGHT];
    plan->tile[HEIGHT] = even_part(to[HEIGHT], minimum(maximum(rows, 1), most_rows), 1);
    int64_t span[2];
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        span[axis] = longest_span(plan, axis, plan->tile[axis]);
        plan->tiles[axis] = divide_up(to[axis], plan->tile[axis]);
    }
    plan->source_size = area(span);
    plan->result_size = area(plan->tile);
    plan->part_size = round_up(plan->source_size + plan->result_size +
                                   plan->tile[HEIGHT] * maximum(span[WIDTH], plan->tile[WIDTH]),
                               LINE);
    return plan->source_size <= MAX_PIXELS;
}

/* Evenly spaced planes are one run. Otherwise a block holds channels of one image, or the channels
 * of several whole images. */
static void plan_blocks(struct plan *plan)
{
    const struct planes *from = &plan->from;
    const int64_t lanes = plan->kernels->lanes, channels = from->per_image;
    const bool is_even = from->image_stride == channels * from->plane_stride;
    plan->run = is_even || channels < lanes ? plan->plane_count : channels;
    plan->block_planes = is_even || channels >= lanes ? lanes : lanes / channels * channels;
    plan->blocks_per_run = divide_up(plan->run, plan->block_planes);
    plan->item_count = plan->plane_count / plan->run * plan->blocks_per_run * area(plan->tiles);
    plan->grain = divide_up(PLANEWISE_GRAIN, plan->source_size + plan->result_size);
}

static bool make_plan(struct plan *plan, struct machine machine, const struct planewise *work)
{
    const ebb_array *from = work->from;
    const int dim = from->shape.rank - 3;
    const int64_t *sizes = from->shape.sizes + dim, *strides = from->strides + dim;
    const int64_t batch = dim ? from->shape.sizes[0] : 1;
    const ebb_dtype dtype = computed_as(from->dtype);
    *plan = (struct plan){
        work,
        KERNELS(lanes, machine, dtype),
        KERNELS(lane_arithmetic, machine, dtype),
        .from = {from->data, from->dtype, 0, sizes[0], sizes[1], sizes[2],
                 batch > 1 ? from->strides[0] : sizes[0] * strides[0], strides[0], strides[1],
                 strides[2]},
        .plane_count = batch * sizes[0],
        .to_size = {work->to->shape.sizes[dim + 1], work->to->shape.sizes[dim + 2]},
    };
    plan->vector_bytes = plan->kernels->lanes * item_size(dtype);
    const int64_t pixels = maximum(sizes[1] * sizes[2], area(plan->to_size));
    if (element_count(&from->shape) == 0 || (sizes[0] < LEAST_CHANNELS && pixels > SMALL_PLANE) ||
        !plan_tiles(plan))
        return false;
    plan_blocks(plan);
    return true;
}

static void store_tile(const struct plan *plan, const ebb_array *array,
                       const struct lane_tile *tile, int64_t plane, int64_t count,
                       const void *buffer)
{
    const int64_t width = plan->to_size[WIDTH], pixels = area(plan->to_size);
    const int64_t offset = plane * pixels + tile->to[HEIGHT].first * width + tile->to[WIDTH].first;
    const struct planes to = {(char *)array->data + offset * item_size(array->dtype),
                              array->dtype,
                              count,
                              count,
                              length_of(tile->to[HEIGHT]),
                              length_of(tile->to[WIDTH]),
                              .plane_stride = pixels,
                              .row_stride = width,
                              .column_stride = 1};
    plan->kernels->deinterleave(&to, buffer, to.columns);
}

static void run_item(const struct plan *plan, int64_t item, char *buffers)
{
    const struct planewise *work = plan->work;
    struct lane_tile tile = {
        .source = buffers,
        .result = buffers + plan->source_size * plan->vector_bytes,
        .extra = buffers + (plan->source_size + plan->result_size) * plan->vector_bytes,
    };
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        const int64_t first = item % plan->tiles[axis] * plan->tile[axis];
        tile.to[axis] =
            (struct range){first, minimum(first + plan->tile[axis], plan->to_size[axis])};
        tile.from[axis] = span_of(work, axis, tile.to[axis]);
        item /= plan->tiles[axis];
    }
    const int64_t in_run = item % plan->blocks_per_run * plan->block_planes;
    const int64_t plane = item / plan->blocks_per_run * plan->run + in_run;
    struct planes from = plan->from;
    from.count = minimum(plan->block_planes, plan->run - in_run);
    from.rows = length_of(tile.from[HEIGHT]);
    from.columns = length_of(tile.from[WIDTH]);
    const int64_t lanes = plan->kernels->lanes;
    tile.strides[HEIGHT] = from.columns * lanes;
    tile.strides[WIDTH] = lanes;
    if (from.rows > 0 && from.columns > 0) {
        from.data = (char *)from.data +
                    item_size(from.dtype) * (plane / from.per_image * from.image_stride +
                                             plane % from.per_image * from.plane_stride +
                                             tile.from[HEIGHT].first * from.row_stride +
                                             tile.from[WIDTH].first * from.column_stride);
        /* In a channels-last image, a pixel's channels are a vector already. */
        if (work->windows && from.plane_stride == 1 && from.count == lanes &&
            from.per_image >= lanes && !is_narrow(from.dtype)) {
            tile.source = from.data;
            tile.strides[HEIGHT] = from.row_stride;
            tile.strides[WIDTH] = from.column_stride;
        } else {
            plan->kernels->interleave(buffers, from.columns, &from);
        }
    }
    if (work->windows) {
        plan->arithmetic->find_maxima(&tile, work->windows);
        store_tile(plan, work->taps, &tile, plane, from.count, tile.extra);
    } else {
        plan->arithmetic->resample(&tile, work->sources);
    }
    store_tile(plan, work->to, &tile, plane, from.count, tile.result);
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t item = begin; item < end; item++)
        run_item(plan, item, plan->buffers + part * plan->part_size * plan->vector_bytes);
}

int64_t ebbi_planewise_scratch(struct machine machine, const struct planewise *work)
{
    struct plan plan;
    if (!make_plan(&plan, machine, work))
        return 0;
    return ebbi_part_count(machine.pool, plan.item_count, plan.grain) * plan.part_size *
           plan.kernels->lanes;
}

void ebbi_run_planewise(struct machine machine, const struct planewise *work, void *scratch)
{
    struct plan plan;
    if (!make_plan(&plan, machine, work))
        return;
    plan.buffers = scratch;
    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
}
