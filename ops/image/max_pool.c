/* max_pool2d saves neither its input nor its output: only which tap of each window won, in a byte
 * where the window allows. */
#include "ops/image/windows.h"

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
    const int64_t *kernel = windows->kernel;
    TRY(ebbi_pooling_windows(call, windows));
    TRY(ebbi_pair_attribute(call, DILATION, 1, windows->dilation));
    if (area(kernel) > INT32_MAX)
        return ebb_reject(call, EBB_ERROR_OVERFLOW, "kernel_size",
                          "%" PRId64 " by %" PRId64 " is above 2^31 - 1", kernel[HEIGHT],
                          kernel[WIDTH]);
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

static ebb_status find_maxima(ebb_call *call)
{
    return run(call, pooling_kernels(call)->find_maxima, call->inputs[X], call->outputs[0],
               call->outputs[TAPS]);
}

/* Rows of 2x2 windows that fill a vector have a faster kernel of their own. */
static ebb_status max_pool2d_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    struct windows windows;
    ebb_array taps;
    TRY(describe(call, X, &windows, &taps));
    const bool halves_rows = is_halving(&windows) && windows.output[WIDTH] >= 8 &&
                             !is_narrow(x->dtype) && ebbi_is_contiguous(x);
    if (!halves_rows &&
        ebbi_try_planewise(call, &(struct planewise){x, call->outputs[0], .windows = &windows,
                                                     call->outputs[TAPS]}))
        return ebb_check(call->context);
    return ebbi_run_by_planes(call, find_maxima);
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
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER | EBB_ANY_STRIDES}},
    .outputs =
        {{"output", EBB_NO_NEED_BUFFER}, [TAPS] = {"taps", EBB_NO_GRADIENT | EBB_DISPENSABLE}},
    .attributes = POOLING_ATTRIBUTES,
    .infer = max_pool2d_infer,
    .forward = max_pool2d_forward,
    .backward = max_pool2d_backward,
    .doc = "The greatest element of each window of [batch, channels, h, w].",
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

static ebb_status scatter(ebb_call *call)
{
    return run(call, pooling_kernels(call)->scatter, call->outputs[0], call->inputs[X],
               call->inputs[TAPS]);
}

static ebb_status scatter_forward(ebb_call *call)
{
    return ebbi_run_by_planes(call, scatter);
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

static ebb_status gather(ebb_call *call)
{
    return run(call, pooling_kernels(call)->gather, call->inputs[X], call->outputs[0],
               call->inputs[TAPS]);
}

static ebb_status gather_forward(ebb_call *call)
{
    return ebbi_run_by_planes(call, gather);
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

static ebb_status indices_infer(ebb_call *call)
{
    TRY(check_taps(call, X));
    return set_output(call, EBB_INT64, &call->inputs[TAPS]->shape);
}

struct place_job {
    struct windows windows;
    ebb_dtype dtype;
    int64_t offsets[UINT8_MAX + 1]; /* of each uint8 tap, from its window's first pixel */
};

static int64_t tap_offset(const struct windows *windows, int64_t tap)
{
    return tap / windows->kernel[WIDTH] * windows->dilation[HEIGHT] * windows->input[WIDTH] +
           tap % windows->kernel[WIDTH] * windows->dilation[WIDTH];
}

static void find_indices(const struct chunk *chunk)
{
    const struct place_job *job = chunk->parameters;
    const struct windows windows = job->windows;
    const int64_t first = chunk->position % area(windows.output), count = chunk->count;
    int64_t row = first / windows.output[WIDTH], column = first % windows.output[WIDTH];
    int64_t *indices = chunk->operands[0];
    const void *taps = chunk->operands[1];
    const bool is_byte = job->dtype == EBB_UINT8;
    if (is_byte && area(windows.output) == 1) {
        const int64_t corner =
            -windows.padding[HEIGHT] * windows.input[WIDTH] - windows.padding[WIDTH];
        for (int64_t index = 0; index < count; index++)
            indices[index] = corner + job->offsets[((const uint8_t *)taps)[index]];
        return;
    }
    for (int64_t index = 0; index < count; column = 0) {
        int64_t corner = tap_coordinate(&windows, HEIGHT, row, 0) * windows.input[WIDTH] +
                         tap_coordinate(&windows, WIDTH, column, 0);
        const int64_t end = minimum(count, index + windows.output[WIDTH] - column);
        for (; index < end; index++, corner += windows.stride[WIDTH])
            indices[index] =
                corner + (is_byte ? job->offsets[((const uint8_t *)taps)[index]]
                                  : tap_offset(&windows, ((const int32_t *)taps)[index]));
        row = row + 1 == windows.output[HEIGHT] ? 0 : row + 1;
    }
}

static ebb_status indices_forward(ebb_call *call)
{
    struct place_job job = {.dtype = call->inputs[TAPS]->dtype};
    ebb_array taps;
    TRY(describe(call, X, &job.windows, &taps));
    for (int64_t tap = 0; tap < minimum(area(job.windows.kernel), UINT8_MAX + 1); tap++)
        job.offsets[tap] = tap_offset(&job.windows, tap);
    ebbi_map(
        machine_of(call),
        &(struct map){find_indices, &job, {call->outputs[0], call->inputs[TAPS]}, .costly = true});
    return EBB_OK;
}

/* Where each window's tap is in its plane of `like`. */
const ebb_op ebbi_op_max_pool2d_places = {
    .name = "max_pool2d_places",
    .flags = EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
    .inputs = {[X] = {"like", EBB_SHAPE_ONLY}, [TAPS] = {"taps"}},
    .attributes = POOLING_ATTRIBUTES,
    .infer = indices_infer,
    .forward = indices_forward,
};

static ebb_status with_indices_compose(ebb_call *call, const ebb_tensor *inputs,
                                       ebb_tensor *outputs)
{
    apply_into(&ebbi_op_max_pool2d, EBB_TENSORS(ebb_borrow(inputs[X])), call->attributes, outputs,
               2);
    outputs[TAPS] = APPLY(max_pool2d_places, call->attributes, inputs[X], outputs[TAPS]);
    return EBB_OK;
}

const ebb_op ebbi_op_max_pool2d_with_indices = {
    .name = "max_pool2d_with_indices",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .outputs = {{"output"}, {"indices", EBB_INDICES}},
    .attributes = POOLING_ATTRIBUTES,
    .compose = with_indices_compose,
    .doc = "max_pool2d, and each winner's int64 index in its plane.",
};

const ebb_op ebbi_op_max_pool1d = {
    .name = "max_pool1d",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = POOLING_ATTRIBUTES,
    .compose = ebbi_compose_in_2d,
    .user_data = (void *)&ebbi_op_max_pool2d,
    .doc = "The greatest element of each window of [batch, channels, length].",
};

ebb_tensor ebb_max_pool2d_with_indices(ebb_tensor x, ebb_pool2d_options options,
                                       ebb_tensor *indices)
{
    return ebbi_apply_for_two(indices ? &ebbi_op_max_pool2d_with_indices : &ebbi_op_max_pool2d,
                              EBB_TENSORS(x),
                              EBB_VALUES(pair_value(options.kernel_size),
                                         pair_value(options.stride), pair_value(options.padding),
                                         pair_value(options.dilation), {.flag = options.ceil_mode}),
                              indices);
}

ebb_tensor ebb_max_pool2d(ebb_tensor x, ebb_pool2d_options options)
{
    return ebb_max_pool2d_with_indices(x, options, NULL);
}

ebb_tensor ebb_max_pool1d(ebb_tensor x, ebb_pool1d_options options)
{
    return APPLY(max_pool1d,
                 EBB_VALUES(single_value(&options.kernel_size), single_value(&options.stride),
                            single_value(&options.padding), single_value(&options.dilation),
                            {.flag = options.ceil_mode}),
                 x);
}
