/* Resizing images. Coordinates are rounded as PyTorch rounds them, since that decides which pixel
 * is the nearest. */
#include <math.h>

#include "ops/image/resample.h"

enum { SIZE, SCALE_HEIGHT, SCALE_WIDTH, MODE, ALIGN_CORNERS };

static const char *const modes[] = {
    [EBB_INTERPOLATE_NEAREST] = "nearest",
    [EBB_INTERPOLATE_BILINEAR] = "bilinear",
    [EBB_INTERPOLATE_NEAREST_EXACT] = "nearest-exact",
    NULL,
};

static bool is_bilinear(const ebb_call *call)
{
    return call->attributes[MODE].integer == EBB_INTERPOLATE_BILINEAR;
}

static ebb_status interpolate_describe(const ebb_call *call, int images, struct windows *windows)
{
    ebb_integers size = call->attributes[SIZE].integers;
    TRY(ebbi_read_image_size(call, images, windows));
    if (call->attributes[ALIGN_CORNERS].flag && !is_bilinear(call))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "align_corners", "it is for the bilinear mode");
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
    return EBB_OK;
}

static double rounded(const ebb_call *call, double value)
{
    return call->inputs[0]->dtype == EBB_FLOAT64 && is_bilinear(call) ? value : (float)value;
}

/* Where a position of the output lies among the input's pixels. */
static double coordinate(const ebb_call *call, const struct windows *windows, int axis,
                         int64_t position)
{
    double from = (double)windows->input[axis], to = (double)windows->output[axis];
    double given = call->attributes[SCALE_HEIGHT + axis].real, at = (double)position;
    double step = rounded(call, given ? 1 / given : from / to);
    if (from == to && is_bilinear(call))
        return at;
    if (call->attributes[ALIGN_CORNERS].flag)
        return to > 1 ? rounded(call, rounded(call, (from - 1) / (to - 1)) * at) : 0;
    if (is_bilinear(call))
        return fmax(rounded(call, step * (at + 0.5) - 0.5), 0);
    return rounded(
        call, step * (call->attributes[MODE].integer == EBB_INTERPOLATE_NEAREST ? at : at + 0.5));
}

static struct range interpolate_sources(const ebb_call *call, const struct windows *windows,
                                        int axis, int64_t position)
{
    int64_t size = windows->input[axis],
            first = minimum((int64_t)coordinate(call, windows, axis, position), size - 1);
    bool blends = is_bilinear(call) && size != windows->output[axis];
    return (struct range){first, minimum(first + 1 + blends, size)};
}

static double interpolate_weight(const ebb_call *call, const struct windows *windows, int axis,
                                 int64_t position, int64_t source)
{
    struct range range = interpolate_sources(call, windows, axis, position);
    double past = coordinate(call, windows, axis, position) - (double)range.first;
    return range.end - range.first == 1 ? 1 : source == range.first ? 1 - past : past;
}

RESAMPLING_OPS(interpolate, [SIZE] = {"size", EBB_ATTRIBUTE_SIZES},
               [SCALE_HEIGHT] = {"scale_height", EBB_ATTRIBUTE_REAL},
               [SCALE_WIDTH] = {"scale_width", EBB_ATTRIBUTE_REAL},
               [MODE] = {"mode", EBB_ATTRIBUTE_CHOICE, .choices = modes},
               [ALIGN_CORNERS] = {"align_corners", EBB_ATTRIBUTE_FLAG})

ebb_tensor ebb_interpolate(ebb_tensor x, ebb_interpolate_options options)
{
    return APPLY(interpolate,
                 EBB_VALUES(pair_value(options.size), {.real = options.scale[HEIGHT]},
                            {.real = options.scale[WIDTH]}, {.integer = options.mode},
                            {.flag = options.align_corners}),
                 x);
}
