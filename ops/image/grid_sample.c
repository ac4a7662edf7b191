/* Sampling images or volumes at given points, as in spatial transformers and deformable attention.
 * Each point reads a few taps along each axis, whose weights multiply. */
#include <math.h>
#include <string.h>

#include "ops/common/composite.h"
#include "ops/common/slabs.h"
#include "ops/image/cubic.h"

enum { X, GRID, GRADIENT };
enum { MODE, PADDING_MODE, ALIGN_CORNERS };
enum { MOST_AXES = 3, MOST_TAPS = 16 };

static const char *const modes[] = {[EBB_SAMPLE_BILINEAR] = "bilinear",
                                    [EBB_SAMPLE_NEAREST] = "nearest",
                                    [EBB_SAMPLE_BICUBIC] = "bicubic",
                                    NULL};
static const char *const borders[] = {[EBB_BORDER_ZEROS] = "zeros",
                                      [EBB_BORDER_REPEAT] = "border",
                                      [EBB_BORDER_REFLECT] = "reflection",
                                      NULL};

static ebb_status find_result_shape(const ebb_call *call, ebb_shape *result)
{
    const ebb_shape *x = &call->inputs[X]->shape;
    TRY(ebbi_check_floating(call, X, ~0u));
    TRY(ebbi_expect_rank(call, X, 4, call->attributes[MODE].integer == EBB_SAMPLE_BICUBIC ? 4 : 5));
    ebb_shape wanted = *x;
    *result = *x;
    for (int dim = 2; dim < x->rank; dim++) {
        if (x->sizes[dim] == 0)
            return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and has no pixels",
                              SHAPE_TEXT(*x));
        wanted.sizes[dim - 1] = EBB_UNKNOWN_SIZE;
        result->sizes[dim] = call->inputs[GRID]->shape.sizes[dim - 1];
    }
    wanted.sizes[x->rank - 1] = x->rank - 2;
    return ebbi_expect_shape(call, GRID, &wanted);
}

static ebb_status sample_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return find_result_shape(call, &call->outputs[0]->shape);
}

/* Brings a coordinate into the image as the padding mode says. `slope` follows its derivative. */
static __attribute__((noinline)) double bring_inside(const ebb_call *call, double at, int64_t size,
                                                     double *slope)
{
    const double last = (double)(size - 1), margin = call->attributes[ALIGN_CORNERS].flag ? 0 : 0.5,
                 span = last + 2 * margin;
    if (call->attributes[PADDING_MODE].integer == EBB_BORDER_ZEROS)
        return at;
    if (call->attributes[PADDING_MODE].integer == EBB_BORDER_REFLECT && span > 0) {
        const double phase = fmod(fabs(at + margin), 2 * span);
        *slope *= (at + margin < 0) == (phase >= span) ? 1 : -1;
        at = (phase < span ? phase : 2 * span - phase) - margin;
    }
    *slope *= at > 0 && at < last;
    return fmin(fmax(at, 0), last);
}

struct tap {
    int64_t offset;
    double weight, slopes[MOST_AXES]; /* the weight's derivatives along the grid's coordinates */
};

/* A coordinate from -1 to 1 as a position in pixels, and the derivative of that. */
static inline double to_pixels(const ebb_call *call, double coordinate, int64_t size, double *slope)
{
    const bool aligned = call->attributes[ALIGN_CORNERS].flag;
    *slope = (double)(size - aligned) / 2;
    if (call->inputs[X]->dtype == EBB_FLOAT32) /* as PyTorch rounds, which decides ties */
        return ((float)coordinate + 1) * (float)*slope - (aligned ? 0 : 0.5F);
    return (coordinate + 1) * *slope - (aligned ? 0 : 0.5);
}

/* The taps along one axis that lie in the image. Only slopes[0] is set. */
static __attribute__((noinline)) int find_line_taps(const ebb_call *call, double coordinate,
                                                    int64_t size, struct tap *taps)
{
    const int64_t mode = call->attributes[MODE].integer;
    double slope = 0, unused = 0, at = to_pixels(call, coordinate, size, &slope);
    if (mode != EBB_SAMPLE_BICUBIC)
        at = bring_inside(call, at, size, &slope);
    const int reach = mode == EBB_SAMPLE_BICUBIC ? 4 : mode == EBB_SAMPLE_BILINEAR ? 2 : 1;
    const double first = reach == 1 ? nearbyint(at) : floor(at) - (reach == 4);
    int count = 0;
#pragma GCC unroll 1
    for (int tap = 0; tap < reach; tap++) {
        const double distance = at - (first + tap);
        const double place =
            reach == 4 ? bring_inside(call, first + tap, size, &unused) : first + tap;
        if (!(place >= 0 && place < (double)size))
            continue;
        taps[count++] =
            reach == 1   ? (struct tap){(int64_t)place, 1}
            : reach == 2 ? (struct tap){(int64_t)place, 1 - fabs(distance), {tap ? slope : -slope}}
                         : (struct tap){(int64_t)place,
                                        cubic_weight(distance, SHARP_CUBIC),
                                        {slope * cubic_slope(distance, SHARP_CUBIC)}};
    }
    return count;
}

static inline double load(ebb_dtype dtype, const void *data, int64_t index)
{
    return dtype == EBB_FLOAT32 ? ((const float *)data)[index] : ((const double *)data)[index];
}

static inline void store(ebb_dtype dtype, void *data, int64_t index, double value)
{
    if (dtype == EBB_FLOAT32)
        ((float *)data)[index] = (float)value;
    else
        ((double *)data)[index] = value;
}

/* The four taps of the usual point: a bilinear one that lies between an image's outermost pixels,
 * where no padding mode but reflection moves it. False for any other. */
static bool find_inner_taps(const ebb_call *call, int64_t point, struct tap *taps)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    if (shape->rank != 4 || call->attributes[MODE].integer != EBB_SAMPLE_BILINEAR ||
        call->attributes[PADDING_MODE].integer == EBB_BORDER_REFLECT)
        return false;
    int64_t first[2];
    double weights[2][2], slopes[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t size = shape->sizes[3 - axis];
        const double at = to_pixels(
            call, load(call->inputs[GRID]->dtype, call->inputs[GRID]->data, 2 * point + axis), size,
            &slopes[axis]);
        if (!(at > 0 && at < (double)(size - 1)))
            return false;
        first[axis] = (int64_t)at;
        weights[axis][0] = 1 - (at - (double)first[axis]);
        weights[axis][1] = 1 - ((double)(first[axis] + 1) - at);
    }
#pragma GCC unroll 4
    for (int tap = 0; tap < 4; tap++) {
        const int column = tap % 2, row = tap / 2;
        taps[tap] = (struct tap){(first[1] + row) * shape->sizes[3] + first[0] + column,
                                 weights[0][column] * weights[1][row],
                                 {(column ? slopes[0] : -slopes[0]) * weights[1][row],
                                  weights[0][column] * (row ? slopes[1] : -slopes[1])}};
    }
    return true;
}

/* A point's coordinates begin with the one along the last dimension. */
static int find_taps(const ebb_call *call, int64_t point, struct tap *taps)
{
    if (find_inner_taps(call, point, taps))
        return 4;
    const ebb_shape *shape = &call->inputs[X]->shape;
    const int axes = shape->rank - 2;
    int count = 1;
    int64_t stride = 1;
    taps[0] = (struct tap){0, 1};
#pragma GCC unroll 1
    for (int axis = 0; axis < axes; axis++) {
        struct tap line[4], before[MOST_TAPS];
        const int64_t size = shape->sizes[shape->rank - 1 - axis];
        const int length = find_line_taps(
            call, load(call->inputs[GRID]->dtype, call->inputs[GRID]->data, point * axes + axis),
            size, line);
        memcpy(before, taps, (size_t)count * sizeof *taps);
#pragma GCC unroll 1
        for (int step = 0, index = 0; step < length; step++)
            for (const struct tap *old = before, *own = &line[step]; old < before + count;
                 old++, index++) {
                taps[index] =
                    (struct tap){old->offset + own->offset * stride, old->weight * own->weight};
                for (int other = 0; other < axis; other++)
                    taps[index].slopes[other] = old->slopes[other] * own->weight;
                taps[index].slopes[axis] = old->weight * own->slopes[0];
            }
        count *= length;
        stride *= size;
    }
    return count;
}

struct extents {
    int64_t channels, pixels, points; /* of one sample */
};

static struct extents extents_of(const ebb_call *call)
{
    const ebb_shape *x = &call->inputs[X]->shape, *grid = &call->inputs[GRID]->shape;
    return (struct extents){x->sizes[1], size_product(x, 2, x->rank),
                            size_product(grid, 1, grid->rank - 1)};
}

/* The taps of a run of points of one sample. Planes are visited PLANE_GROUP at a time for a whole
 * run, so that they share each tap's loads, and neighbouring points share cache lines. */
enum { RUN_TAPS = 512, PLANE_GROUP = 4 };

struct run {
    int64_t first, count; /* the points, counted through all samples */
    uint8_t tap_counts[RUN_TAPS];
    struct tap taps[RUN_TAPS];
    double of_weights[RUN_TAPS]; /* the gradient of each tap's weight */
};

/* Takes as many of the points [first, end) as fit. */
static void find_run(const ebb_call *call, struct run *run, int64_t first, int64_t end)
{
    run->first = first;
    const int64_t most = minimum(end - first, RUN_TAPS);
    int used = 0;
    for (run->count = 0; run->count < most && used + MOST_TAPS <= RUN_TAPS; run->count++) {
        run->tap_counts[run->count] =
            (uint8_t)find_taps(call, first + run->count, run->taps + used);
        used += run->tap_counts[run->count];
    }
    memset(run->of_weights, 0, (size_t)used * sizeof *run->of_weights);
}

/* SAMPLE reads images and writes points, SPREAD adds points to images, and WEIGH reads both. */
enum pass { SAMPLE, SPREAD, WEIGH };

/* One pass over `planes` planes. The pass, the dtype and that count are compile-time constants. */
static inline __attribute__((always_inline)) void visit_planes(enum pass pass, ebb_dtype dtype,
                                                               int planes, struct run *run,
                                                               struct extents own, void *image_data,
                                                               void *point_data)
{
    for (int64_t point = 0, tap = 0; point < run->count; point++) {
        double values[PLANE_GROUP];
        for (int plane = 0; plane < planes; plane++)
            values[plane] =
                pass == SAMPLE ? 0 : load(dtype, point_data, plane * own.points + point);
        for (const int64_t end = tap + run->tap_counts[point]; tap < end; tap++) {
            const double weight = run->taps[tap].weight;
            int64_t pixel = run->taps[tap].offset;
            for (int plane = 0; plane < planes; plane++, pixel += own.pixels) {
                const double old = load(dtype, image_data, pixel);
                if (pass == SAMPLE)
                    values[plane] += weight * old;
                else if (pass == SPREAD)
                    store(dtype, image_data, pixel, old + values[plane] * weight);
                else
                    run->of_weights[tap] += values[plane] * old;
            }
        }
        for (int plane = 0; pass == SAMPLE && plane < planes; plane++)
            store(dtype, point_data, plane * own.points + point, values[plane]);
    }
}

/* One pass over some planes of the run's sample. They count through all samples. */
static inline __attribute__((always_inline)) void visit(enum pass pass, struct run *run,
                                                        struct extents own, const ebb_array *images,
                                                        const ebb_array *points, int64_t plane,
                                                        int64_t end)
{
    while (plane < end) {
        void *image_data = element_at(images, plane * own.pixels);
        void *point_data = element_at(points, plane * own.points + run->first % own.points);
        const bool is_group = images->dtype == EBB_FLOAT32 && end - plane >= PLANE_GROUP;
        if (is_group)
            visit_planes(pass, EBB_FLOAT32, PLANE_GROUP, run, own, image_data, point_data);
        else if (images->dtype == EBB_FLOAT32)
            visit_planes(pass, EBB_FLOAT32, 1, run, own, image_data, point_data);
        else
            visit_planes(pass, EBB_FLOAT64, 1, run, own, image_data, point_data);
        plane += is_group ? PLANE_GROUP : 1;
    }
}

static void store_grid_gradient(const ebb_call *call, const struct run *run)
{
    const ebb_array *of_grid = call->outputs[GRID];
    const int axes = of_grid->shape.rank - 2;
    for (int64_t point = 0, first = 0; point < run->count; first += run->tap_counts[point++])
        for (int axis = 0; axis < axes; axis++) {
            double total = 0;
            for (int64_t tap = first; tap < first + run->tap_counts[point]; tap++)
                total += run->of_weights[tap] * run->taps[tap].slopes[axis];
            store(of_grid->dtype, of_grid->data, (run->first + point) * axes + axis, total);
        }
}

/* The result, or the grid's gradient. Each point has its own, so threads share out the points. */
static void gather_points(void *job, int64_t begin, int64_t end, int part)
{
    const ebb_call *call = job;
    const struct extents own = extents_of(call);
    struct run run;
    for (int64_t point = begin; point < end; point += run.count) {
        const int64_t sample = point / own.points, plane = sample * own.channels;
        find_run(call, &run, point, minimum(end, (sample + 1) * own.points));
        if (call->op == &ebbi_op_grid_sample) {
            visit(SAMPLE, &run, own, call->inputs[X], call->outputs[0], plane,
                  plane + own.channels);
        } else {
            visit(WEIGH, &run, own, call->inputs[X], call->inputs[GRADIENT], plane,
                  plane + own.channels);
            store_grid_gradient(call, &run);
        }
    }
}

/* The images' gradient. Threads share out whole planes, since points add to the same pixels. */
static void spread_planes(void *job, int64_t begin, int64_t end, int part)
{
    const ebb_call *call = job;
    const struct extents own = extents_of(call);
    const ebb_array *of_x = call->outputs[X];
    struct run run;
    for (int64_t plane = begin, last; plane < end; plane = last) {
        const int64_t sample = plane / own.channels, stop = (sample + 1) * own.points;
        last = minimum(end, (sample + 1) * own.channels);
        memset(element_at(of_x, plane * own.pixels), 0,
               (size_t)((last - plane) * own.pixels * item_size(of_x->dtype)));
        for (int64_t point = sample * own.points; point < stop; point += run.count) {
            find_run(call, &run, point, stop);
            visit(SPREAD, &run, own, of_x, call->inputs[GRADIENT], plane, last);
        }
    }
}

static ebb_status run_wide(ebb_call *call)
{
    const struct extents own = extents_of(call);
    const int64_t samples = call->inputs[X]->shape.sizes[0];
    ebbi_parallel_for(machine_of(call).pool, samples * own.points,
                      divide_up(COSTLY_GRAIN, own.channels + MOST_TAPS), gather_points, call);
    if (call->op != &ebbi_op_grid_sample)
        ebbi_parallel_for(machine_of(call).pool, samples * own.channels,
                          divide_up(COSTLY_GRAIN, own.points + 1), spread_planes, call);
    return EBB_OK;
}

static ebb_status sample_forward(ebb_call *call)
{
    return ebbi_run_in_slabs(call, &(struct slabs){run_wide, call->inputs[X]->shape.sizes[0],
                                                   .inputs = {CUT_DIM_0, CUT_DIM_0, CUT_DIM_0},
                                                   .outputs = {CUT_DIM_0, CUT_DIM_0}});
}

static void sample_backward(ebb_backward_call *call)
{
    ebb_tensor gradients[2];
    apply_into(&ebbi_op_grid_sample_backward,
               EBB_TENSORS(ebb_saved_input(call, X), ebb_saved_input(call, GRID),
                           ebb_output_gradient(call, 0)),
               call->attributes, gradients, 2);
    ebb_give_gradient(call, X, gradients[X]);
    ebb_give_gradient(call, GRID, gradients[GRID]);
}

KERNEL_OP(grid_sample, 0,
          "Samples x [n, channels, h, w] at the points of grid [n, rows, columns, 2], each an x "
          "and a y from -1 to 1; or likewise volumes. It has no second gradient.",
          SLOT(x, 0), SLOT(grid, 0), CHOICE(mode, ebb_sample_mode, modes),
          CHOICE(padding_mode, ebb_border, borders), FLAG(align_corners, false),
          FUNCTIONS(.infer = sample_infer, .forward = sample_forward, .backward = sample_backward));

static ebb_status gradients_infer(ebb_call *call)
{
    ebb_shape shape;
    TRY(find_result_shape(call, &shape));
    for (int input = X; input <= GRID; input++) {
        call->outputs[input]->dtype = call->inputs[X]->dtype;
        call->outputs[input]->shape = call->inputs[input]->shape;
    }
    return ebbi_expect_shape(call, GRADIENT, &shape);
}

KERNEL_DESCRIPTOR(grid_sample_backward, FUSED, "Both gradients of grid_sample.", SLOT(x, 0),
                  SLOT(grid, 0), SLOT(gradient, 0), CHOICE(mode, ebb_sample_mode, modes),
                  CHOICE(padding_mode, ebb_border, borders), FLAG(align_corners, false),
                  RETURNS(of_x, 0), RESULT(of_grid, 0),
                  FUNCTIONS(.infer = gradients_infer, .forward = sample_forward));

COMPOSITE_OP(affine_grid, 0,
             "The grid for grid_sample that affine maps theta [n, 2, 3] make for images of `size`, "
             "[n, channels, h, w]; or likewise for volumes.",
             TENSOR(theta), SIZES(size), FLAG(align_corners, false))
{
    const int axes = size.count - 2;
    REQUIRE(axes == 2 || axes == 3, EBB_ERROR_ARGUMENT, "size",
            "it has %d numbers, and must have 4 or 5", size.count);
    CHECK(ebbi_check_floating(call, 0, 0) ||
          ebbi_expect_shape(call, 0, &EBB_SHAPE(size.items[0], axes, axes + 1)));
    for (int axis = 0; axis < axes; axis++)
        theta = ebb_unsqueeze(theta, 1);
    theta = ebb_borrow(theta);
    ebb_tensor grid = ebb_select(theta, -1, axes);
    for (int axis = 0; axis < axes; axis++) {
        const int64_t count = size.items[size.count - 1 - axis];
        const double end = count <= 1 ? 0 : align_corners ? 1 : 1 - 1 / (double)count;
        ebb_tensor line = ebb_linspace(call->context, -end, end, count, call->inputs[0]->dtype);
        for (int later = 0; later <= axis; later++)
            line = ebb_unsqueeze(line, -1);
        grid = ebb_addcmul(grid, line, ebb_select(theta, -1, axis), 1);
    }
    return grid;
}
