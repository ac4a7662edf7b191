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
static double bring_inside(const ebb_call *call, double at, int64_t size, double *slope)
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

/* The taps along one axis that lie in the image. Only slopes[0] is set. */
static int find_line_taps(const ebb_call *call, double coordinate, int64_t size, struct tap *taps)
{
    const int64_t mode = call->attributes[MODE].integer;
    const bool aligned = call->attributes[ALIGN_CORNERS].flag;
    double slope = (double)(size - aligned) / 2,
           at = (coordinate + 1) * slope - (aligned ? 0 : 0.5), unused = 0;
    if (call->inputs[X]->dtype == EBB_FLOAT32) /* as PyTorch rounds, which decides ties */
        at = ((float)coordinate + 1) * (float)slope - (aligned ? 0 : 0.5F);
    if (mode != EBB_SAMPLE_BICUBIC)
        at = bring_inside(call, at, size, &slope);
    const int reach = mode == EBB_SAMPLE_BICUBIC ? 4 : mode == EBB_SAMPLE_BILINEAR ? 2 : 1;
    const double first = reach == 1 ? nearbyint(at) : floor(at) - (reach == 4);
    int count = 0;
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

static double load(const ebb_array *array, int64_t index)
{
    return array->dtype == EBB_FLOAT32 ? ((const float *)array->data)[index]
                                       : ((const double *)array->data)[index];
}

static void store(const ebb_array *array, int64_t index, double value)
{
    if (array->dtype == EBB_FLOAT32)
        ((float *)array->data)[index] = (float)value;
    else
        ((double *)array->data)[index] = value;
}

/* A point's coordinates begin with the one along the last dimension. */
static int find_taps(const ebb_call *call, int64_t point, struct tap *taps)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    const int axes = shape->rank - 2;
    int count = 1;
    int64_t stride = 1;
    taps[0] = (struct tap){0, 1};
    for (int axis = 0; axis < axes; axis++) {
        struct tap line[4], before[MOST_TAPS];
        const int64_t size = shape->sizes[shape->rank - 1 - axis];
        const int length =
            find_line_taps(call, load(call->inputs[GRID], point * axes + axis), size, line);
        memcpy(before, taps, (size_t)count * sizeof *taps);
        for (int index = 0; index < count * length; index++) {
            const struct tap *old = &before[index % count], *own = &line[index / count];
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

static void sample_points(void *job, int64_t begin, int64_t end, int part)
{
    const ebb_call *call = job;
    const struct extents own = extents_of(call);
    for (int64_t point = begin; point < end; point++) {
        struct tap taps[MOST_TAPS];
        const int count = find_taps(call, point, taps);
        for (int64_t plane = point / own.points * own.channels, last = plane + own.channels;
             plane < last; plane++) {
            double total = 0;
            for (int tap = 0; tap < count; tap++)
                total +=
                    taps[tap].weight * load(call->inputs[X], plane * own.pixels + taps[tap].offset);
            store(call->outputs[0], plane * own.points + point % own.points, total);
        }
    }
}

/* A thread takes whole samples, since their points add to the same pixels. */
static void spread_samples(void *job, int64_t begin, int64_t end, int part)
{
    const ebb_call *call = job;
    const struct extents own = extents_of(call);
    const ebb_array *of_x = call->outputs[X];
    const int axes = of_x->shape.rank - 2;
    for (int64_t index = begin * own.channels * own.pixels; index < end * own.channels * own.pixels;
         index++)
        store(of_x, index, 0);
    for (int64_t point = begin * own.points; point < end * own.points; point++) {
        struct tap taps[MOST_TAPS];
        const int count = find_taps(call, point, taps);
        double of_weights[MOST_TAPS] = {0};
        for (int64_t plane = point / own.points * own.channels, last = plane + own.channels;
             plane < last; plane++) {
            const double gradient =
                load(call->inputs[GRADIENT], plane * own.points + point % own.points);
            for (int tap = 0; tap < count; tap++) {
                const int64_t pixel = plane * own.pixels + taps[tap].offset;
                store(of_x, pixel, load(of_x, pixel) + gradient * taps[tap].weight);
                of_weights[tap] += gradient * load(call->inputs[X], pixel);
            }
        }
        for (int axis = 0; axis < axes; axis++) {
            double total = 0;
            for (int tap = 0; tap < count; tap++)
                total += of_weights[tap] * taps[tap].slopes[axis];
            store(call->outputs[GRID], point * axes + axis, total);
        }
    }
}

static ebb_status run_wide(ebb_call *call)
{
    const struct extents own = extents_of(call);
    const int64_t samples = call->inputs[X]->shape.sizes[0],
                  grain = divide_up(COSTLY_GRAIN, own.channels + MOST_TAPS);
    if (call->op == &ebbi_op_grid_sample)
        ebbi_parallel_for(machine_of(call).pool, samples * own.points, grain, sample_points, call);
    else
        ebbi_parallel_for(machine_of(call).pool, samples, divide_up(grain, own.points + 1),
                          spread_samples, call);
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
