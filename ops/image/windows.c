/* The arithmetic of sliding windows: kernel size, stride, padding and dilation. */
#include "ops/image/windows.h"

#include <string.h>

#include "ops/kernels/loops/copy.h"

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
    int64_t room = size + 2 * windows->padding[axis] + windows->more_padding[axis] - 1 - reach +
                   (ceil_mode ? stride - 1 : 0);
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

ebb_status ebbi_pooling_windows(const ebb_call *call, struct windows *windows)
{
    enum { KERNEL_SIZE, STRIDE, PADDING };
    *windows = (struct windows){.dilation = {1, 1}};
    TRY(ebbi_pair_attribute(call, KERNEL_SIZE, 1, windows->kernel));
    const int64_t *kernel = windows->kernel, *padding = windows->padding;
    windows->stride[HEIGHT] = kernel[HEIGHT];
    windows->stride[WIDTH] = kernel[WIDTH];
    TRY(ebbi_pair_attribute(call, STRIDE, 1, windows->stride));
    TRY(ebbi_pair_attribute(call, PADDING, 0, windows->padding));
    if (padding[HEIGHT] <= kernel[HEIGHT] / 2 && padding[WIDTH] <= kernel[WIDTH] / 2)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_ARGUMENT, "padding",
                      "[%" PRId64 ", %" PRId64 "] is more than half of kernel_size [%" PRId64
                      ", %" PRId64 "]",
                      padding[HEIGHT], padding[WIDTH], kernel[HEIGHT], kernel[WIDTH]);
}

ebb_status ebbi_compose_in_2d(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_op *op = call->op->user_data;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    int64_t pairs[EBB_MAX_ATTRIBUTES][2];
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        const ebb_attribute *own = &call->op->attributes[index];
        ebb_value *value = &attributes[index];
        *value = own->name ? call->attributes[index] : op->attributes[index].default_value;
        if (!own->name || own->type != EBB_ATTRIBUTE_INTEGERS || value->integers.count == 0)
            continue;
        if (value->integers.count > 1)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, own->name,
                              "it has %d numbers, and must have 1", value->integers.count);
        pairs[index][HEIGHT] = strcmp(own->name, "padding") != 0;
        pairs[index][WIDTH] = value->integers.items[0];
        value->integers = (ebb_integers){pairs[index], 2};
    }
    TRY(ebbi_expect_rank(call, 0, 2, 3));
    ebb_tensor images[3] = {ebb_unsqueeze(inputs[0], -2)};
    if (call->input_count > 1) { /* a weight and a bias */
        TRY(ebbi_expect_rank(call, 1, 3, 3));
        images[1] = ebb_unsqueeze(inputs[1], -2);
        images[2] = inputs[2];
    }
    return give_output(
        outputs, ebb_squeeze(ebb_apply(op, (ebb_tensors){images, call->input_count}, attributes),
                             EBB_INTEGERS(-2)));
}

ebb_status ebbi_run_by_planes(ebb_call *call, ebb_status (*forward)(ebb_call *call))
{
    const ebb_shape *shape = &call->outputs[0]->shape;
    const ebb_array *const *given = call->inputs, *inputs[3] = {0};
    ebb_array dense = *given[0];
    for (int input = 0; input < call->input_count; input++)
        inputs[input] = input ? given[input] : &dense;
    if (!ebbi_is_contiguous(&dense)) {
        ebbi_set_contiguous(&dense);
        dense.data = ebb_scratch(call, element_count(&dense.shape), ebb_dtype_size(dense.dtype));
        TRY(ebb_check(call->context));
        ebbi_copy(machine_of(call), &dense, given[0]);
    }
    call->inputs = inputs;
    const ebb_status status =
        ebbi_run_in_slabs(call, &(struct slabs){forward,
                                                size_product(shape, 0, shape->rank - 2),
                                                .kept_dims = 2,
                                                {CUT_LEADING, CUT_LEADING, CUT_LEADING},
                                                {CUT_LEADING, CUT_LEADING}});
    call->inputs = given;
    return status;
}

bool ebbi_try_planewise(ebb_call *call, const struct planewise *work)
{
    const int64_t count = ebbi_planewise_scratch(machine_of(call), work);
    void *scratch =
        count ? ebb_scratch(call, count, ebb_dtype_size(computed_as(work->from->dtype))) : NULL;
    if (scratch)
        ebbi_run_planewise(machine_of(call), work, scratch);
    return count > 0;
}
