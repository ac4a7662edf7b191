/* Resizing images. Coordinates are rounded as PyTorch rounds them, since that decides which pixel
 * is the nearest. */
#include <math.h>

#include "ops/image/cubic.h"
#include "ops/image/resample.h"

enum { SIZE, SCALE_HEIGHT, SCALE_WIDTH, MODE, ALIGN_CORNERS, ANTIALIAS };

static const char *const modes[] = {
    [EBB_INTERPOLATE_NEAREST] = "nearest",
    [EBB_INTERPOLATE_BILINEAR] = "bilinear",
    [EBB_INTERPOLATE_NEAREST_EXACT] = "nearest-exact",
    [EBB_INTERPOLATE_BICUBIC] = "bicubic",
    NULL,
};

static bool is_bilinear(const ebb_call *call)
{
    return call->attributes[MODE].integer == EBB_INTERPOLATE_BILINEAR;
}

static bool is_bicubic(const ebb_call *call)
{
    return call->attributes[MODE].integer == EBB_INTERPOLATE_BICUBIC;
}

static bool blends(const ebb_call *call)
{
    return is_bilinear(call) || is_bicubic(call);
}

static ebb_status interpolate_describe(const ebb_call *call, int images, struct windows *windows)
{
    ebb_integers size = call->attributes[SIZE].integers;
    TRY(ebbi_read_image_size(call, images, windows));
    for (int flag = ALIGN_CORNERS; flag <= ANTIALIAS; flag++)
        if (call->attributes[flag].flag && !blends(call))
            return ebb_reject(call, EBB_ERROR_ARGUMENT, call->op->attributes[flag].name,
                              "it is for the bilinear and bicubic modes");
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        double scale = call->attributes[SCALE_HEIGHT + axis].real;
        if (size.count > 2 || (size.count > 0) == (scale != 0))
            return ebb_reject(call, EBB_ERROR_ARGUMENT, "size",
                              "give either it, as 1 or 2 numbers, or both scales");
        int64_t given = size.count ? size.items[axis % size.count] : windows->input[axis];
        double wanted = size.count ? (double)given : floor((double)given * scale);
        if (is_known(given) && !(wanted >= 1 && wanted <= INT32_MAX))
            return ebb_reject(call, EBB_ERROR_ARGUMENT, "size",
                              "a side of %g is not from 1 to 2^31 - 1", wanted);
        windows->output[axis] = is_known(given) ? (int64_t)wanted : EBB_UNKNOWN_SIZE;
    }
    windows->normalises = call->attributes[ANTIALIAS].flag;
    return EBB_OK;
}

static double rounded(const ebb_call *call, double value)
{
    const ebb_dtype dtype = call->inputs[0]->dtype;
    return (dtype == EBB_FLOAT64 || dtype == EBB_UINT8) && blends(call) ? value : (float)value;
}

/* How many pixels of the input one of the output is from the next. */
static double step_along(const ebb_call *call, const struct windows *windows, int axis)
{
    double from = (double)windows->input[axis], to = (double)windows->output[axis];
    double given = call->attributes[SCALE_HEIGHT + axis].real;
    if (call->attributes[ALIGN_CORNERS].flag)
        return to > 1 ? rounded(call, (from - 1) / (to - 1)) : 0;
    return rounded(call, given ? 1 / given : from / to);
}

/* Where a position of the output lies among the input's pixels. */
static double coordinate(const ebb_call *call, const struct windows *windows, int axis,
                         int64_t position)
{
    double step = step_along(call, windows, axis), at = (double)position;
    if (windows->input[axis] == windows->output[axis] &&
        (is_bilinear(call) || call->attributes[ANTIALIAS].flag ||
         (is_bicubic(call) && call->inputs[0]->dtype == EBB_UINT8)))
        return at;
    if (call->attributes[ANTIALIAS].flag)
        return rounded(call, step * (at + 0.5)) - 0.5;
    if (call->attributes[ALIGN_CORNERS].flag)
        return rounded(call, step * at);
    if (blends(call))
        return fmax(rounded(call, step * (at + 0.5) - 0.5), is_bicubic(call) ? -1 : 0);
    return rounded(
        call, step * (call->attributes[MODE].integer == EBB_INTERPOLATE_NEAREST ? at : at + 0.5));
}

/* By how much antialiasing widens the filter. */
static double widening(const ebb_call *call, const struct windows *windows, int axis)
{
    return windows->input[axis] == windows->output[axis] ? 1
                                                         : fmax(step_along(call, windows, axis), 1);
}

static struct range interpolate_sources(const ebb_call *call, const struct windows *windows,
                                        int axis, int64_t position)
{
    const int64_t size = windows->input[axis];
    const double at = coordinate(call, windows, axis, position);
    if (call->attributes[ANTIALIAS].flag) {
        const double reach = (1 + is_bicubic(call)) * widening(call, windows, axis);
        const int64_t first = minimum((int64_t)fmax(at + 1 - reach, 0), size - 1);
        return (struct range){first, maximum(minimum((int64_t)(at + 1 + reach), size), first + 1)};
    }
    const int64_t below = minimum((int64_t)floor(at), size - 1);
    if (is_bicubic(call))
        return (struct range){maximum(below - 1, 0), minimum(below + 3, size)};
    return (struct range){
        below, minimum(below + 1 + (is_bilinear(call) && size != windows->output[axis]), size)};
}

static double interpolate_weight(const ebb_call *call, const struct windows *windows, int axis,
                                 int64_t position, int64_t source)
{
    const struct range range = interpolate_sources(call, windows, axis, position);
    const double at = coordinate(call, windows, axis, position);
    if (range.end - range.first == 1)
        return 1;
    if (call->attributes[ANTIALIAS].flag) {
        const double distance = (at - (double)source) / widening(call, windows, axis);
        return is_bicubic(call) ? cubic_weight(distance, SMOOTH_CUBIC)
                                : fmax(1 - fabs(distance), 0);
    }
    if (is_bilinear(call))
        return source == range.first ? 1 - (at - (double)range.first) : at - (double)range.first;
    double weight = 0; /* a tap beyond the edge reads the pixel at the edge */
    for (int64_t tap = (int64_t)floor(at) - 1; tap <= (int64_t)floor(at) + 2; tap++)
        if (maximum(minimum(tap, windows->input[axis] - 1), 0) == source)
            weight += cubic_weight(at - (double)tap, SHARP_CUBIC);
    return weight;
}

RESAMPLING_OPS(
    interpolate, EBB_OP_CHEAP,
    "Resizes [batch, channels, h, w], which holds reals or uint8 pixels.",
    [SIZE] = {"size", EBB_ATTRIBUTE_SIZES}, [SCALE_HEIGHT] = {"scale_height", EBB_ATTRIBUTE_REAL},
    [SCALE_WIDTH] = {"scale_width", EBB_ATTRIBUTE_REAL},
    [MODE] = {"mode", EBB_ATTRIBUTE_CHOICE, .choices = modes},
    [ALIGN_CORNERS] = {"align_corners", EBB_ATTRIBUTE_FLAG},
    [ANTIALIAS] = {"antialias", EBB_ATTRIBUTE_FLAG})

ebb_tensor ebb_interpolate(ebb_tensor x, ebb_interpolate_options options)
{
    return APPLY(interpolate,
                 EBB_VALUES(pair_value(options.size), {.real = options.scale[HEIGHT]},
                            {.real = options.scale[WIDTH]}, {.integer = options.mode},
                            {.flag = options.align_corners}, {.flag = options.antialias}),
                 x);
}
