#include "ops/windows.h"

ebb_status ebbi_pair_attribute(const ebb_call *call, int attribute, int64_t lowest, int64_t pair[2])
{
    ebb_integers list = call->attributes[attribute].integers;
    const char *name = call->op->attributes[attribute].name;
    if (list.count > 2)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, name, "it has %d numbers, and must have 1 or 2",
                          list.count);
    if (list.count > 0) {
        pair[HEIGHT] = list.items[0];
        pair[WIDTH] = list.items[list.count - 1];
    }
    if (minimum(pair[HEIGHT], pair[WIDTH]) < lowest ||
        maximum(pair[HEIGHT], pair[WIDTH]) > INT32_MAX)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, name,
                          "both of [%" PRId64 ", %" PRId64 "] must be from %" PRId64 " to 2^31 - 1",
                          pair[HEIGHT], pair[WIDTH], lowest);
    return EBB_OK;
}

/* The number of windows along an axis; 0 if none fits. */
static int64_t count_windows(const struct windows *windows, int axis, bool ceil_mode)
{
    int64_t size = windows->input[axis], stride = windows->stride[axis], reach = 0;
    if (!is_known(size) || !is_known(windows->kernel[axis]))
        return EBB_UNKNOWN_SIZE;
    if (size == 0 || windows->kernel[axis] == 0 ||
        __builtin_mul_overflow(windows->kernel[axis] - 1, windows->dilation[axis], &reach))
        return 0;
    int64_t room = size + 2 * windows->padding[axis] - 1 - reach + (ceil_mode ? stride - 1 : 0);
    if (room < 0)
        return 0;
    /* A last window may hang over the edge, but must begin before the padding. */
    bool begins_outside = ceil_mode && room / stride * stride >= size + windows->padding[axis];
    return room / stride + !begins_outside;
}

ebb_status ebbi_place_windows(const ebb_call *call, int input, bool ceil_mode,
                              struct windows *windows, ebb_shape *result)
{
    const ebb_shape *images = &call->inputs[input]->shape;
    *result = *images;
    TRY(ebbi_expect_rank(call, input, 3, 4));
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int dim = images->rank - 2 + axis;
        windows->input[axis] = images->sizes[dim];
        windows->output[axis] = result->sizes[dim] = count_windows(windows, axis, ceil_mode);
        if (windows->output[axis] == 0)
            return ebb_reject(call, EBB_ERROR_SHAPE, call->op->inputs[input].name,
                              "it is %s: no window of size %" PRId64 " and dilation %" PRId64
                              " fits its %s with a padding of %" PRId64,
                              SHAPE_TEXT(*images), windows->kernel[axis], windows->dilation[axis],
                              axis == HEIGHT ? "height" : "width", windows->padding[axis]);
    }
    return EBB_OK;
}
