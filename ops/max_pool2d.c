/* max_pool2d saves neither its input nor its output: only which tap of each window won, in a byte
 * where the window allows. */
#include "ops/windows.h"

/* X is the images, or in max_pool2d_backward the pooled gradient, with the images' shape in LIKE.
 */
enum { X, TAPS, LIKE };
enum { KERNEL_SIZE, STRIDE, PADDING, DILATION, CEIL_MODE };

#define POOLING_ATTRIBUTES                                                         \
    {                                                                              \
        [KERNEL_SIZE] = {"kernel_size", EBB_ATTRIBUTE_INTEGERS, .required = true}, \
        [STRIDE] = {"stride", EBB_ATTRIBUTE_INTEGERS},                             \
        [PADDING] = {"padding", EBB_ATTRIBUTE_INTEGERS},                           \
        [DILATION] = {"dilation", EBB_ATTRIBUTE_INTEGERS},                         \
        [CEIL_MODE] = {"ceil_mode", EBB_ATTRIBUTE_FLAG},                           \
    }

/* Checks the geometry for the input `images`, and gives it and the layout of the taps. */
static ebb_status describe(const ebb_call *call, int images, struct windows *windows,
                           ebb_array *taps)
{
    *windows = (struct windows){.dilation = {1, 1}};
    TRY(ebbi_pair_attribute(call, KERNEL_SIZE, 1, windows->kernel));
    const int64_t *kernel = windows->kernel, *padding = windows->padding;
    windows->stride[HEIGHT] = kernel[HEIGHT];
    windows->stride[WIDTH] = kernel[WIDTH];
    TRY(ebbi_pair_attribute(call, STRIDE, 1, windows->stride));
    TRY(ebbi_pair_attribute(call, PADDING, 0, windows->padding));
    TRY(ebbi_pair_attribute(call, DILATION, 1, windows->dilation));
    if (area(kernel) > INT32_MAX)
        return ebb_reject(call, EBB_ERROR_OVERFLOW, "kernel_size",
                          "%" PRId64 " by %" PRId64 " is above 2^31 - 1", kernel[HEIGHT],
                          kernel[WIDTH]);
    if (padding[HEIGHT] > kernel[HEIGHT] / 2 || padding[WIDTH] > kernel[WIDTH] / 2)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "padding",
                          "[%" PRId64 ", %" PRId64 "] is more than half of kernel_size [%" PRId64
                          ", %" PRId64 "]",
                          padding[HEIGHT], padding[WIDTH], kernel[HEIGHT], kernel[WIDTH]);
    taps->dtype = area(kernel) <= UINT8_MAX + 1 ? EBB_UINT8 : EBB_INT32;
    return ebbi_place_windows(call, images, call->attributes[CEIL_MODE].flag, windows,
                              &taps->shape);
}

static ebb_status run(ebb_call *call, range_task *kernel, const ebb_array *images,
                      const ebb_array *pooled, const ebb_array *taps)
{
    struct pooling pooling = {
        .images = images->data,
        .pooled = pooled->data,
        .taps = taps->data,
        .wide_taps = taps->dtype == EBB_INT32,
    };
    ebb_array expected;
    TRY(describe(call, call->input_count > LIKE ? LIKE : X, &pooling.windows, &expected));
    ebbi_parallel_for(machine_of(call).pool,
                      size_product(&images->shape, 0, images->shape.rank - 2),
                      divide_up(COSTLY_GRAIN, area(pooling.windows.input)), kernel, &pooling);
    return EBB_OK;
}

static const struct pooling_kernels *pooling_kernels(const ebb_call *call)
{
    return KERNELS(pooling, machine_of(call), call->inputs[X]->dtype);
}

static ebb_status max_pool2d_infer(ebb_call *call)
{
    struct windows windows;
    TRY(ebbi_check_floating(call, X, 0));
    TRY(describe(call, X, &windows, call->outputs[TAPS]));
    return set_output(call, call->inputs[X]->dtype, &call->outputs[TAPS]->shape);
}

static ebb_status max_pool2d_forward(ebb_call *call)
{
    return run(call, pooling_kernels(call)->find_maxima, call->inputs[X], call->outputs[0],
               call->outputs[TAPS]);
}

static void scatter_gradient(ebb_backward_call *call, ebb_tensor taps)
{
    ebb_tensors inputs = EBB_TENSORS(ebb_output_gradient(call, 0), taps, ebb_input_like(call, X));
    ebb_give_gradient(call, X, ebb_apply(&ebbi_op_max_pool2d_backward, inputs, call->attributes));
}

static void max_pool2d_backward(ebb_backward_call *call)
{
    scatter_gradient(call, ebb_saved_output(call, TAPS));
}

const ebb_op ebbi_op_max_pool2d = {
    .name = "max_pool2d",
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER}},
    .outputs =
        {{"output", EBB_NO_NEED_BUFFER}, [TAPS] = {"taps", EBB_NO_GRADIENT | EBB_DISPENSABLE}},
    .attributes = POOLING_ATTRIBUTES,
    .infer = max_pool2d_infer,
    .forward = max_pool2d_forward,
    .backward = max_pool2d_backward,
};

static ebb_status check_taps(const ebb_call *call, int images)
{
    struct windows windows;
    ebb_array taps = {0};
    TRY(ebbi_check_floating(call, X, 0));
    TRY(describe(call, images, &windows, &taps));
    if (call->inputs[TAPS]->dtype != taps.dtype)
        return ebb_reject(call, EBB_ERROR_DTYPE, "taps", "it is %s, and must be %s",
                          ebb_dtype_name(call->inputs[TAPS]->dtype), ebb_dtype_name(taps.dtype));
    return ebbi_expect_shape(call, TAPS, &taps.shape);
}

static ebb_status scatter_infer(ebb_call *call)
{
    TRY(check_taps(call, LIKE));
    TRY(ebbi_expect_shape(call, X, &call->inputs[TAPS]->shape));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[LIKE]->shape);
}

static ebb_status scatter_forward(ebb_call *call)
{
    return run(call, pooling_kernels(call)->scatter, call->outputs[0], call->inputs[X],
               call->inputs[TAPS]);
}

static void scatter_backward(ebb_backward_call *call)
{
    ebb_tensors inputs = EBB_TENSORS(ebb_output_gradient(call, 0), ebb_saved_input(call, TAPS));
    ebb_give_gradient(call, X, ebb_apply(&ebbi_op_max_pool2d_gather, inputs, call->attributes));
}

/* Zeros like `like`, with each element of `gradient` added at its window's tap. */
const ebb_op ebbi_op_max_pool2d_backward = {
    .name = "max_pool2d_backward",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [X] = {"gradient", EBB_NO_NEED_BUFFER},
            [TAPS] = {"taps", EBB_NO_GRADIENT},
            [LIKE] = {"like", EBB_SHAPE_ONLY},
        },
    .attributes = POOLING_ATTRIBUTES,
    .infer = scatter_infer,
    .forward = scatter_forward,
    .backward = scatter_backward,
};

static ebb_status gather_infer(ebb_call *call)
{
    TRY(check_taps(call, X));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[TAPS]->shape);
}

static ebb_status gather_forward(ebb_call *call)
{
    return run(call, pooling_kernels(call)->gather, call->inputs[X], call->outputs[0],
               call->inputs[TAPS]);
}

static void gather_backward(ebb_backward_call *call)
{
    scatter_gradient(call, ebb_saved_input(call, TAPS));
}

/* The element of `x` at each window's tap. */
const ebb_op ebbi_op_max_pool2d_gather = {
    .name = "max_pool2d_gather",
    .flags = EBB_OP_HELPER,
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER}, [TAPS] = {"taps", EBB_NO_GRADIENT}},
    .attributes = POOLING_ATTRIBUTES,
    .infer = gather_infer,
    .forward = gather_forward,
    .backward = gather_backward,
};

ebb_tensor ebb_max_pool2d(ebb_tensor x, ebb_pool2d_options options)
{
    return ebb_apply(&ebbi_op_max_pool2d, EBB_TENSORS(x),
                     EBB_VALUES(pair_value(options.kernel_size), pair_value(options.stride),
                                pair_value(options.padding), pair_value(options.dilation),
                                {.flag = options.ceil_mode}));
}
