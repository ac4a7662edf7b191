/* Average pooling, with fixed windows or with as many as are asked for. */
#include "ops/image/resample.h"

enum { KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE, COUNT_PADDING, DIVISOR };

/* clang-format off */
#define AVERAGE_ATTRIBUTES \
    [KERNEL_SIZE] = {"kernel_size", EBB_ATTRIBUTE_INTEGERS, .required = true}, \
    [STRIDE] = {"stride", EBB_ATTRIBUTE_INTEGERS}, \
    [PADDING] = {"padding", EBB_ATTRIBUTE_INTEGERS}, \
    [CEIL_MODE] = {"ceil_mode", EBB_ATTRIBUTE_FLAG}, \
    [COUNT_PADDING] = {"count_include_pad", EBB_ATTRIBUTE_FLAG, {.flag = true}}
#define SIZE_ATTRIBUTE {"output_size", EBB_ATTRIBUTE_INTEGERS, .required = true}
/* clang-format on */

static ebb_status avg_pool2d_describe(const ebb_call *call, int images, struct windows *windows)
{
    ebb_shape pooled;
    TRY(ebbi_pooling_windows(call, windows));
    return ebbi_place_windows(call, images, call->attributes[CEIL_MODE].flag, windows, &pooled);
}

static struct range avg_pool2d_sources(const ebb_call *call, const struct windows *windows,
                                       int axis, int64_t position)
{
    int64_t start = tap_coordinate(windows, axis, position, 0);
    return (struct range){maximum(start, 0),
                          minimum(start + windows->kernel[axis], windows->input[axis])};
}

/* What hangs over the padding's edge never counts. */
static double avg_pool2d_weight(const ebb_call *call, const struct windows *windows, int axis,
                                int64_t position, int64_t source)
{
    if (call->attributes[DIVISOR].integer != 0)
        return axis == HEIGHT ? 1 : 1 / (double)call->attributes[DIVISOR].integer;
    int64_t margin = call->attributes[COUNT_PADDING].flag ? windows->padding[axis] : 0;
    int64_t start = tap_coordinate(windows, axis, position, 0);
    return 1 / (double)(minimum(start + windows->kernel[axis], windows->input[axis] + margin) -
                        maximum(start, -margin));
}

RESAMPLING_OPS(avg_pool2d, 0, "The mean of each window of [batch, channels, h, w].",
               AVERAGE_ATTRIBUTES, [DIVISOR] = {"divisor_override", EBB_ATTRIBUTE_INTEGER})

static ebb_status adaptive_avg_pool2d_describe(const ebb_call *call, int images,
                                               struct windows *windows)
{
    TRY(ebbi_read_image_size(call, images, windows));
    if (call->attributes[0].integers.count == 0 ||
        maximum(windows->input[HEIGHT], windows->input[WIDTH]) > INT32_MAX)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "output_size",
                          "it is empty, or the image has a side above 2^31 - 1");
    return ebbi_pair_attribute(call, 0, 0, windows->output);
}

static struct range adaptive_avg_pool2d_sources(const ebb_call *call, const struct windows *windows,
                                                int axis, int64_t position)
{
    int64_t size = windows->input[axis], count = windows->output[axis];
    return (struct range){position * size / count, divide_up((position + 1) * size, count)};
}

static double adaptive_avg_pool2d_weight(const ebb_call *call, const struct windows *windows,
                                         int axis, int64_t position, int64_t source)
{
    struct range range = adaptive_avg_pool2d_sources(call, windows, axis, position);
    return 1 / (double)(range.end - range.first);
}

RESAMPLING_OPS(adaptive_avg_pool2d, 0,
               "The means of as many windows as give the result this height and width.",
               SIZE_ATTRIBUTE)

const ebb_op ebbi_op_avg_pool1d = {
    .name = "avg_pool1d",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}},
    .attributes = {AVERAGE_ATTRIBUTES},
    .compose = ebbi_compose_in_2d,
    .user_data = (void *)&ebbi_op_avg_pool2d,
    .doc = "The mean of each window of [batch, channels, length].",
};

const ebb_op ebbi_op_adaptive_avg_pool1d = {
    .name = "adaptive_avg_pool1d",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}},
    .attributes = {SIZE_ATTRIBUTE},
    .compose = ebbi_compose_in_2d,
    .user_data = (void *)&ebbi_op_adaptive_avg_pool2d,
    .doc = "The means of as many windows as give the result this length.",
};

ebb_tensor ebb_avg_pool2d(ebb_tensor x, ebb_avg_pool2d_options options)
{
    return APPLY(avg_pool2d,
                 EBB_VALUES(pair_value(options.kernel_size), pair_value(options.stride),
                            pair_value(options.padding), {.flag = options.ceil_mode},
                            {.flag = !options.exclude_padding}, {.integer = options.divisor}),
                 x);
}

ebb_tensor ebb_avg_pool1d(ebb_tensor x, ebb_avg_pool1d_options options)
{
    return APPLY(avg_pool1d,
                 EBB_VALUES(single_value(&options.kernel_size), single_value(&options.stride),
                            single_value(&options.padding), {.flag = options.ceil_mode},
                            {.flag = !options.exclude_padding}),
                 x);
}

ebb_tensor ebb_adaptive_avg_pool2d(ebb_tensor x, int64_t height, int64_t width)
{
    return APPLY(adaptive_avg_pool2d, EBB_VALUES({.integers = EBB_INTEGERS(height, width)}), x);
}

ebb_tensor ebb_adaptive_avg_pool1d(ebb_tensor x, int64_t length)
{
    return APPLY(adaptive_avg_pool1d, EBB_VALUES({.integers = EBB_INTEGERS(length)}), x);
}
