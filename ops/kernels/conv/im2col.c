/* Convolution as im2col and GEMM, for any geometry.
 *
 * The im2col matrix is never built whole. A thread builds it for one tile of windows at a time,
 * sized to stay in its cache. With W as [output channels, K] and P as a tile's matrix [K, windows]:
 *
 *   output            Y = W P + bias
 *   input gradient    dP = W^T dY, which col2im adds to the image
 *   weight gradient   dW += dY P^T, into a partial sum per thread
 */
#include "ops/kernels/conv/convolution.h"

#include <string.h>

#include "ops/kernels/gemm/gemm.h"
#include "ops/kernels/loops/elementwise.h"

/* A tile's matrix aims at TILE_BYTES. The limit on its windows is never below MIN_TILE, since a
 * narrower GEMM loses most of its speed. */
enum { TILE_BYTES = 256 << 10, MIN_TILE = 32, CONVOLUTION_GRAIN = 1 << 18 };

/* An item, the unit of parallel work, is one tile of one group of one image. For the input's
 * gradient it is all the tiles of that group, because neighbouring tiles add to the same pixels. */
struct plan {
    const struct convolution *convolution;
    struct machine machine;
    const struct im2col_kernels *kernels;
    size_t item_bytes;
    int64_t k; /* the im2col matrix's rows: input channels times taps */
    int64_t tile_length, tiles_per_image, tiles_per_item;
    int64_t item_count, grain;
    int64_t weight_count;
    int part_count;
    char *tiles;   /* an im2col matrix per part */
    char *weights; /* a partial weight gradient for each part but the first */
};

static void make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    int64_t positions = area(c->windows.output);
    *plan = (struct plan){
        .convolution = c,
        .machine = machine,
        .kernels = KERNELS(im2col, machine, c->dtype),
        .item_bytes = ebb_dtype_size(c->dtype),
        .k = c->in_channels * area(c->windows.kernel),
    };
    int64_t longest =
        maximum(TILE_BYTES / (int64_t)plan->item_bytes / maximum(plan->k, 1), MIN_TILE);
    /* Whole panels leave no vector lanes empty but in the last tile. */
    const int64_t panel = KERNELS(gemm, machine, c->dtype)->panel_width;
    const int64_t unit = longest < panel ? LINE : panel;
    plan->tile_length = even_part(positions, longest / unit * unit, unit);
    plan->tiles_per_image = divide_up(positions, plan->tile_length);
    plan->tiles_per_item = c->result == RESULT_INPUT ? plan->tiles_per_image : 1;
    plan->item_count = c->batch * c->groups * (plan->tiles_per_image / plan->tiles_per_item);
    plan->weight_count = c->groups * c->out_channels * plan->k;
    plan->grain = divide_up(divide_up(CONVOLUTION_GRAIN, maximum(c->out_channels * plan->k, 1)),
                            plan->tile_length * plan->tiles_per_item);
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
}

static char *advance(const struct plan *plan, void *data, int64_t elements)
{
    return (char *)data + (size_t)elements * plan->item_bytes;
}

static char *weights_of_part(const struct plan *plan, int part)
{
    const struct convolution *c = plan->convolution;
    return c->result == RESULT_WEIGHT && part > 0
               ? advance(plan, plan->weights, (part - 1) * plan->weight_count)
               : c->weight;
}

static void multiply(const struct plan *plan, struct matrix result, struct matrix left,
                     struct matrix right, struct matrix start)
{
    const struct convolution *c = plan->convolution;
    ebbi_gemm_on_this_thread(plan->machine, &(struct gemm){c->dtype, result, left, right, start,
                                                           .of_pairs = c->of_pairs});
}

static void run_tile(const struct plan *plan, int64_t tile, int part)
{
    const struct convolution *c = plan->convolution;
    int64_t slice = tile / plan->tiles_per_image, group = slice % c->groups;
    int64_t positions = area(c->windows.output);
    int64_t image_size = c->in_channels * area(c->windows.input);
    int64_t first = tile % plan->tiles_per_image * plan->tile_length;
    struct patches patches = {
        .windows = &c->windows,
        .image = advance(plan, c->input, slice * image_size),
        .channels = c->in_channels,
        .first = first,
        .count = minimum(plan->tile_length, positions - first),
        .matrix = advance(plan, plan->tiles, part * plan->k * plan->tile_length),
    };
    struct matrix patch_matrix = row_major(patches.matrix, plan->k, patches.count, patches.count);
    struct matrix weight =
        row_major(advance(plan, weights_of_part(plan, part), group * c->out_channels * plan->k),
                  c->out_channels, plan->k, plan->k);
    struct matrix output =
        row_major(advance(plan, c->output, slice * c->out_channels * positions + first),
                  c->out_channels, patches.count, positions);
    struct matrix start = {0};

    switch (c->result) {
    case RESULT_OUTPUT:
        if (c->bias)
            start =
                (struct matrix){advance(plan, c->bias, group * c->out_channels), .row_stride = 1};
        plan->kernels->im2col(&patches);
        multiply(plan, output, weight, patch_matrix, start);
        break;
    case RESULT_INPUT:
        if (first == 0)
            memset(patches.image, 0, (size_t)image_size * plan->item_bytes);
        multiply(plan, patch_matrix, transposed(weight), output, start);
        plan->kernels->col2im(&patches);
        break;
    case RESULT_WEIGHT:
        plan->kernels->im2col(&patches);
        multiply(plan, weight, output, transposed(patch_matrix), weight);
        break;
    }
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t tile = begin * plan->tiles_per_item; tile < end * plan->tiles_per_item; tile++)
        run_tile(plan, tile, part);
}

int64_t ebbi_im2col_scratch(struct machine machine, const struct convolution *convolution)
{
    struct plan plan;
    make_plan(&plan, machine, convolution);
    double partials = convolution->result == RESULT_WEIGHT ? plan.part_count - 1 : 0;
    double count = (double)plan.part_count * (double)plan.k * (double)plan.tile_length +
                   partials * (double)plan.weight_count;
    return count < 0x1p53 ? (int64_t)count : INT64_MAX;
}

void ebbi_convolve_im2col(struct machine machine, const struct convolution *convolution,
                          void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, convolution);
    plan.tiles = scratch;
    plan.weights = advance(&plan, scratch, plan.part_count * plan.k * plan.tile_length);
    int partial_count = convolution->result == RESULT_WEIGHT ? plan.part_count : 0;
    for (int part = 0; part < partial_count; part++)
        memset(weights_of_part(&plan, part), 0, (size_t)plan.weight_count * plan.item_bytes);

    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);

    map_kernel *add = ebbi_elementwise_kernels(machine, convolution->dtype)->add;
    for (int part = 1; part < partial_count; part++)
        add(&(struct chunk){
            .operands = {convolution->weight, convolution->weight, weights_of_part(&plan, part)},
            .count = plan.weight_count,
        });
}
