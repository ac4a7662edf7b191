/* Separable resampling: the tables of weights behind average pooling and interpolation. */
#include "ops/image/resample.h"

#include <math.h>

#include "autograd/kernel_call.h"
#include "ops/kernels/conv/resample.h"
#include "ops/kernels/loops/copy.h"
#include "runtime/dtype.h"

/* In a transposed op, X is the gradient and LIKE has the images' shape. */
enum { X, LIKE };

static const struct resampler *resampler_of(const ebb_op *op)
{
    return op->user_data;
}

static bool is_transposed(const ebb_op *op)
{
    return op == resampler_of(op)->transposed;
}

ebb_status ebbi_read_image_size(const ebb_call *call, int images, struct windows *windows)
{
    const ebb_shape *shape = &call->inputs[images]->shape;
    TRY(ebbi_expect_rank(call, images, 3, 4));
    *windows =
        (struct windows){.input = {shape->sizes[shape->rank - 2], shape->sizes[shape->rank - 1]}};
    if (windows->input[HEIGHT] != 0 && windows->input[WIDTH] != 0)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and has no pixels",
                      SHAPE_TEXT(*shape));
}

static bool resizes_pixels(const ebb_call *call)
{
    return call->op == &ebbi_op_interpolate && call->inputs[X]->dtype == EBB_UINT8;
}

ebb_status ebbi_resample_infer(ebb_call *call)
{
    int images = is_transposed(call->op) ? LIKE : X;
    struct windows windows;
    if (!resizes_pixels(call))
        TRY(ebbi_check_floating(call, X, 0));
    TRY(resampler_of(call->op)->describe(call, images, &windows));
    ebb_shape shape = call->inputs[images]->shape;
    shape.sizes[shape.rank - 2] = windows.output[HEIGHT];
    shape.sizes[shape.rank - 1] = windows.output[WIDTH];
    if (images == LIKE)
        TRY(ebbi_expect_shape(call, X, &shape));
    return set_output(call, call->inputs[X]->dtype,
                      images == LIKE ? &call->inputs[LIKE]->shape : &shape);
}

/* Sets the ranges of a table with an entry per position of the op's result, and counts its weights.
 */
static int64_t find_ranges(const ebb_call *call, const struct windows *windows, int axis,
                           struct sources *table)
{
    int64_t total = 0;
    for (int64_t source = 0; is_transposed(call->op) && source < windows->input[axis]; source++)
        table[source] = (struct sources){0};
    for (int64_t position = 0; position < windows->output[axis]; position++) {
        struct range range = resampler_of(call->op)->sources(call, windows, axis, position);
        total += range.end - range.first;
        if (!is_transposed(call->op))
            table[position] = (struct sources){range.first, range.end - range.first};
        for (int64_t source = range.first; is_transposed(call->op) && source < range.end; source++)
            if (table[source].count++ == 0)
                table[source].first = position;
    }
    return total;
}

/* What each position's weights are divided by, or NULL for nothing. */
static const double *find_totals(ebb_call *call, const struct windows *windows, int axis)
{
    const struct resampler *resampler = resampler_of(call->op);
    double *totals = windows->normalises
                         ? ebbi_zeroed_scratch(call, windows->output[axis], sizeof *totals)
                         : NULL;
    for (int64_t position = 0; totals && position < windows->output[axis]; position++) {
        const struct range range = resampler->sources(call, windows, axis, position);
        for (int64_t source = range.first; source < range.end; source++)
            totals[position] += resampler->weight(call, windows, axis, position, source);
    }
    return totals;
}

static const struct sources *tabulate(ebb_call *call, const struct windows *windows, int axis)
{
    bool transposed = is_transposed(call->op);
    int64_t count = transposed ? windows->input[axis] : windows->output[axis];
    const double *totals = find_totals(call, windows, axis);
    struct sources *table = ebb_scratch(call, count, sizeof *table);
    double *weights =
        table ? ebb_scratch(call, find_ranges(call, windows, axis, table), sizeof *weights) : NULL;
    for (int64_t own = 0; weights && own < count; own++) {
        table[own].weights = weights;
        for (int64_t other = table[own].first; other < table[own].first + table[own].count; other++)
            *weights++ =
                resampler_of(call->op)->weight(call, windows, axis, transposed ? other : own,
                                               transposed ? own : other) /
                (totals ? totals[transposed ? other : own] : 1);
    }
    return table;
}

/* Rounds a table's weights to fixed point, with as many fraction bits as leave the greatest in 15
 * bits, and returns that number of bits. */
static int to_fixed_point(const struct sources *table, int64_t count)
{
    double greatest = 0;
    for (int64_t position = 0; position < count; position++)
        for (int64_t tap = 0; tap < table[position].count; tap++)
            greatest = fmax(greatest, table[position].weights[tap]);
    int bits = 1;
    while (bits < 22 && round(ldexp(greatest, bits + 1)) < 1 << 15)
        bits++;
    for (int64_t position = 0; position < count; position++)
        for (int64_t tap = 0; tap < table[position].count; tap++)
            table[position].weights[tap] = round(ldexp(table[position].weights[tap], bits));
    return bits;
}

static uint8_t blend_pixels(const uint8_t *line, int64_t stride, const struct sources *sources,
                            int bits)
{
    int64_t sum = INT64_C(1) << (bits - 1);
    for (int64_t tap = 0; tap < sources->count; tap++)
        sum += line[(sources->first + tap) * stride] * (int64_t)sources->weights[tap];
    return sum < 0 ? 0 : (uint8_t)minimum(sum >> bits, UINT8_MAX);
}

/* 8-bit images take fixed-point weights, and are rounded after each axis, the width first. That
 * gives the same pixels as PyTorch, and so a pretrained model the input that it gets there. */
static ebb_status resample_pixels(ebb_call *call, const struct resampling *job, int64_t planes)
{
    const int64_t width = job->to_size[WIDTH];
    uint8_t *between = ebb_scratch(call, job->from_size[HEIGHT] * width, 1);
    TRY(ebb_check(call->context));
    const int across = to_fixed_point(job->sources[WIDTH], width);
    const int down = to_fixed_point(job->sources[HEIGHT], job->to_size[HEIGHT]);
    const uint8_t *from = job->from;
    uint8_t *to = job->to;
    for (int64_t plane = 0; plane < planes; plane++) {
        for (int64_t row = 0; row < job->from_size[HEIGHT]; row++, from += job->from_size[WIDTH])
            for (int64_t column = 0; column < width; column++)
                between[row * width + column] =
                    blend_pixels(from, 1, &job->sources[WIDTH][column], across);
        for (int64_t row = 0; row < job->to_size[HEIGHT]; row++)
            for (int64_t column = 0; column < width; column++)
                *to++ = blend_pixels(between + column, width, &job->sources[HEIGHT][row], down);
    }
    return EBB_OK;
}

static ebb_status resample(ebb_call *call)
{
    const ebb_array *from = call->inputs[X], *to = call->outputs[0];
    int height = to->shape.rank - 2;
    struct windows windows;
    TRY(resampler_of(call->op)->describe(call, is_transposed(call->op) ? LIKE : X, &windows));
    if (element_count(&to->shape) == 0)
        return EBB_OK;
    struct resampling job = {from->data, to->data};
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        job.from_size[axis] = from->shape.sizes[height + axis];
        job.to_size[axis] = to->shape.sizes[height + axis];
        job.sources[axis] = tabulate(call, &windows, axis);
    }
    if (resizes_pixels(call))
        return resample_pixels(call, &job, size_product(&to->shape, 0, height));
    struct machine machine = machine_of(call);
    int64_t rows = size_product(&to->shape, 0, height + 1);
    int64_t grain = divide_up(
        COSTLY_GRAIN, maximum(area(job.from_size) / job.to_size[HEIGHT], job.to_size[WIDTH]));
    job.lines = ebb_scratch(call, ebbi_part_count(machine.pool, rows, grain) * job.from_size[WIDTH],
                            ebb_dtype_size(to->dtype));
    if (!ebb_check(call->context))
        ebbi_parallel_for(machine.pool, rows, grain,
                          KERNELS(resample, machine, to->dtype)->resample, &job);
    return ebb_check(call->context);
}

/* Global average pooling of planes this large is faster as a reduction. */
enum { LEAST_REDUCED_PIXELS = 32, LEAST_SPREAD_PIXELS = 256 };

/* Its gradient fills each plane with one number. */
static ebb_status spread_means(ebb_call *call, int64_t pixels)
{
    const ebb_array *gradient = call->inputs[X], *to = call->outputs[0];
    const int64_t count = element_count(&gradient->shape);
    ebb_array shares = {ebb_scratch(call, count, ebb_dtype_size(to->dtype)), to->dtype,
                        gradient->shape};
    TRY(ebb_check(call->context));
    ebbi_set_contiguous(&shares);
    ebbi_copy(machine_of(call), &shares, gradient);
    for (int64_t plane = 0; plane < count; plane++) {
        void *share = element_at(&shares, plane);
        ebbi_store_real(share, to->dtype, ebbi_load_real(share, to->dtype) / (double)pixels);
    }
    ebbi_copy(machine_of(call), to, &shares);
    return EBB_OK;
}

ebb_status ebbi_resample_forward(ebb_call *call)
{
    const ebb_array *from = call->inputs[X], *to = call->outputs[0];
    struct windows windows;
    TRY(resampler_of(call->op)->describe(call, is_transposed(call->op) ? LIKE : X, &windows));
    if (element_count(&to->shape) == 0)
        return EBB_OK;
    if (call->op == &ebbi_op_adaptive_avg_pool2d && area(windows.output) == 1 &&
        area(windows.input) >= LEAST_REDUCED_PIXELS)
        return ebbi_run_reduce(call, REDUCE_SUM, to->data, from, 3u << (from->shape.rank - 2),
                               (double)area(windows.input));
    if (call->op == resampler_of(&ebbi_op_adaptive_avg_pool2d)->transposed &&
        area(windows.output) == 1 && area(windows.input) >= LEAST_SPREAD_PIXELS)
        return spread_means(call, area(windows.input));
    if (resizes_pixels(call))
        return ebbi_run_by_planes(call, resample);
    const void *mark = ebbi_mark_scratch(call);
    struct planewise work = {from, to};
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        work.sources[axis] = tabulate(call, &windows, axis);
    if (ebb_check(call->context) || ebbi_try_planewise(call, &work))
        return ebb_check(call->context);
    ebbi_free_scratch_since(call, mark);
    return ebbi_run_by_planes(call, resample);
}

void ebbi_resample_backward(ebb_backward_call *call)
{
    const struct resampler *resampler = resampler_of(call->op);
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    ebb_give_gradient(call, X,
                      is_transposed(call->op)
                          ? ebb_apply(resampler->op, EBB_TENSORS(gradient), call->attributes)
                          : ebb_apply(resampler->transposed,
                                      EBB_TENSORS(gradient, ebb_input_like(call, X)),
                                      call->attributes));
}
