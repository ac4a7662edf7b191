/* 1x1 convolutions of large planes with few channels, as GEMMs on the images where they lie.
 *
 * Such a layer is bound by memory, so direct.c's copy of the source and transposition of the target
 * would cost as much as its arithmetic. With X and Y as [channels, a run of pixels]:
 *
 *   output            Y = W X + bias, where X is packed
 *   input gradient    dX = W^T dY, where dY is packed
 *   weight gradient   dW += dY X^T or its transpose, so that the one with fewer channels is packed
 */
#include <string.h>

#include "ops/kernels/conv/convolution.h"
#include "ops/kernels/gemm/pairs.h"
#include "ops/kernels/loops/elementwise.h"

/* A packed run aims at RUN_BYTES. Its pixels are a multiple of RUN_STEP, a panel's greatest width.
 */
enum { RUN_BYTES = 32 << 10, RUN_STEP = 64, LONGEST_RUN = 512, POINTWISE_GRAIN = 1 << 18 };
enum { LEAST_PIXELS = 192, FEW_CHANNELS = 64, MOST_CHANNELS = 288 };

/* An item, the unit of parallel work, is one run of one image. Sizes count elements. */
struct plan {
    const struct convolution *convolution;
    const struct gemm_kernels *kernels;
    bool packs_input; /* and not the output's gradient */
    int64_t item_bytes, pixels, run, runs, item_count, grain;
    int part_count;
    int64_t packed_size, partial_size;
    char *buffers; /* each part's packed run, and then its partial sum of the weight's gradient */
};

static bool suits(struct machine machine, const struct convolution *c)
{
    const struct windows *windows = &c->windows;
    const int64_t channels[2] = {c->in_channels, c->out_channels}, *strides = c->input_strides;
    return machine.level != EBB_CPU_PORTABLE && c->groups == 1 && c->batch > 0 &&
           is_within(windows->kernel, 1, 1) && is_within(windows->stride, 1, 1) &&
           is_within(windows->padding, 0, 0) && is_within(windows->more_padding, 0, 0) &&
           area(windows->output) >= LEAST_PIXELS && is_within(channels, 1, MOST_CHANNELS) &&
           minimum(channels[0], channels[1]) <= FEW_CHANNELS &&
           (windows->input[HEIGHT] == 1 ||
            strides[ROW_STRIDE] == windows->input[WIDTH] * strides[COLUMN_STRIDE]) &&
           (strides[COLUMN_STRIDE] == 1 || strides[CHANNEL_STRIDE] == 1);
}

static void make_plan(struct plan *plan, struct machine machine, const struct convolution *c)
{
    const bool of_weight = c->result == RESULT_WEIGHT;
    *plan =
        (struct plan){c, ebbi_gemm_kernels(machine, c->dtype, c->of_pairs),
                      of_weight ? c->in_channels <= c->out_channels : c->result == RESULT_OUTPUT,
                      item_size(c->dtype), area(c->windows.output)};
    const int64_t packed = plan->packs_input ? c->in_channels : c->out_channels;
    const int64_t longest = RUN_BYTES / plan->item_bytes / packed / RUN_STEP * RUN_STEP;
    plan->run =
        even_part(plan->pixels, minimum(maximum(longest, 2L * RUN_STEP), LONGEST_RUN), RUN_STEP);
    plan->runs = divide_up(plan->pixels, plan->run);
    plan->item_count = c->batch * plan->runs;
    plan->grain = divide_up(POINTWISE_GRAIN, plan->run * c->in_channels * c->out_channels);
    plan->part_count = ebbi_part_count(machine.pool, plan->item_count, plan->grain);
    plan->packed_size = round_up(plan->run, RUN_STEP) *
                        (of_weight ? packed_columns(plan->kernels, packed) : packed);
    plan->partial_size = of_weight ? round_up(c->in_channels * c->out_channels, LINE) : 0;
}

/* An item's run of the input or of the output, with a row per channel. */
static struct matrix run_of(const struct plan *plan, int64_t item, bool of_input)
{
    const struct convolution *c = plan->convolution;
    const int64_t dense[4] = {c->out_channels * plan->pixels, plan->pixels, 0, 1};
    const int64_t *strides = of_input ? c->input_strides : dense;
    const int64_t first = item % plan->runs * plan->run;
    const int64_t offset =
        item / plan->runs * strides[IMAGE_STRIDE] + first * strides[COLUMN_STRIDE];
    return (struct matrix){(char *)(of_input ? c->input : c->output) + offset * plan->item_bytes,
                           of_input ? c->in_channels : c->out_channels,
                           minimum(plan->run, plan->pixels - first), strides[CHANNEL_STRIDE],
                           strides[COLUMN_STRIDE]};
}

/* The macrokernel's bias is one per column, so one per row is written first and then added to. */
static void fill_with_bias(const struct plan *plan, struct matrix result)
{
    const void *bias = plan->convolution->bias;
    for (int64_t row = 0; row < result.rows; row++) {
        char *line = (char *)result.data + row * result.row_stride * plan->item_bytes;
        if (plan->item_bytes == sizeof(float))
            for (int64_t column = 0; column < result.columns; column++)
                ((float *)line)[column] = ((const float *)bias)[row];
        else
            for (int64_t column = 0; column < result.columns; column++)
                ((double *)line)[column] = ((const double *)bias)[row];
    }
}

static char *buffer_of(const struct plan *plan, int part)
{
    return plan->buffers + part * (plan->packed_size + plan->partial_size) * plan->item_bytes;
}

static char *partial_of(const struct plan *plan, int part)
{
    return buffer_of(plan, part) + plan->packed_size * plan->item_bytes;
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct convolution *c = plan->convolution;
    const struct matrix weight =
        row_major(c->weight, c->out_channels, c->in_channels, c->in_channels);
    for (int64_t item = begin; item < end; item++) {
        struct matrix right = run_of(plan, item, plan->packs_input);
        struct matrix result = run_of(plan, item, !plan->packs_input);
        struct matrix left = plan->packs_input ? weight : transposed(weight);
        if (c->result == RESULT_WEIGHT) {
            left = result;
            result = row_major(partial_of(plan, part), left.rows, right.rows, right.rows);
            right = transposed(right);
        }
        struct gemm_block block = {
            result.rows,
            result.columns,
            left.columns,
            .result = result.data,
            .result_stride = result.row_stride,
            .adding = c->result == RESULT_WEIGHT ? item > begin : c->bias != NULL,
            .left = left.data,
            .row_stride = left.row_stride,
            .k_stride = left.column_stride,
            .right = plan->kernels->pack_panels(buffer_of(plan, part), &right),
        };
        for (int which = 0; which < 2 && item + 1 < end; which++) {
            const struct matrix next = run_of(plan, item + 1, which);
            block.ahead[which] = next.column_stride == 1 ? next : transposed(next);
        }
        if (c->bias)
            fill_with_bias(plan, result);
        plan->kernels->macrokernel(&block);
    }
}

int64_t ebbi_pointwise_scratch(struct machine machine, const struct convolution *convolution)
{
    if (!suits(machine, convolution))
        return 0;
    struct plan plan;
    make_plan(&plan, machine, convolution);
    return plan.part_count * (plan.packed_size + plan.partial_size);
}

void ebbi_convolve_pointwise(struct machine machine, const struct convolution *convolution,
                             void *scratch)
{
    const struct convolution *c = convolution;
    struct plan plan;
    make_plan(&plan, machine, c);
    plan.buffers = scratch;
    ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
    if (c->result != RESULT_WEIGHT)
        return;
    char *total = partial_of(&plan, 0);
    const int64_t count = c->in_channels * c->out_channels;
    for (int part = 1; part < plan.part_count; part++)
        ebbi_elementwise_kernels(machine, c->dtype)
            ->add(&(struct chunk){{total, total, partial_of(&plan, part)}, count});
    const struct matrix turned = row_major(total, c->in_channels, c->out_channels, c->out_channels);
    if (plan.packs_input)
        memcpy(c->weight, total, (size_t)(count * plan.item_bytes));
    else
        plan.kernels->transpose(c->weight, c->in_channels, &turned);
}
