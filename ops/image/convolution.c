/* conv2d, its two gradients, and conv1d. Each of the first three computes one of input, weight and
 * output from the other two, so each one's backward is the other two ops. */
#include "ops/image/convolve.h"
#include "ops/image/windows.h"

/* In a gradient op the slot that it computes gives only the shape, and the third is the gradient.
 */
enum { X, WEIGHT, BIAS, GRADIENT = BIAS };
enum { STRIDE, PADDING, DILATION, GROUPS, SAME_PADDING };

#define CONVOLUTION_ATTRIBUTES                                        \
    {                                                                 \
        [STRIDE] = {"stride", EBB_ATTRIBUTE_INTEGERS},                \
        [PADDING] = {"padding", EBB_ATTRIBUTE_INTEGERS},              \
        [DILATION] = {"dilation", EBB_ATTRIBUTE_INTEGERS},            \
        [GROUPS] = {"groups", EBB_ATTRIBUTE_INTEGER, {.integer = 1}}, \
        [SAME_PADDING] = {"same_padding", EBB_ATTRIBUTE_FLAG},        \
    }

static ebb_status check_channels(const ebb_call *call, int64_t groups)
{
    const ebb_shape *x = &call->inputs[X]->shape, *weight = &call->inputs[WEIGHT]->shape;
    int64_t channels = x->sizes[x->rank - 3], filters = weight->sizes[0];
    if (groups < 1 || (is_known(filters) && filters % groups != 0) || groups > MAX_ELEMENTS)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "groups",
                          "%" PRId64
                          " must be positive and divide the first size of weight, which is %s",
                          groups, SHAPE_TEXT(*weight));
    if (is_known(channels) &&
        (channels % groups != 0 || !sizes_agree(channels / groups, weight->sizes[1])))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                          "it is %s, whose channels do not match weight %s with groups = %" PRId64,
                          SHAPE_TEXT(*x), SHAPE_TEXT(*weight), groups);
    return EBB_OK;
}

static ebb_status pad_to_same_size(const ebb_call *call, struct windows *windows)
{
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t taps = windows->kernel[axis];
        if (windows->stride[axis] != 1 || windows->padding[axis] != 0 || taps > INT32_MAX)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, "same_padding",
                              "it needs a stride of 1, and no other padding");
        int64_t total = taps > 0 ? (taps - 1) * windows->dilation[axis] : 0;
        windows->padding[axis] = total / 2;
        windows->more_padding[axis] = total % 2;
    }
    return EBB_OK;
}

/* Four numbers are the padding before each axis, and then what is added to it after each. */
static ebb_status read_padding(const ebb_call *call, struct windows *windows)
{
    ebb_value attributes[PADDING + 1] = {[PADDING] = call->attributes[PADDING]};
    ebb_integers *list = &attributes[PADDING].integers;
    ebb_call shortened = *call;
    shortened.attributes = attributes;
    if (list->count == 4) {
        for (int axis = HEIGHT; axis <= WIDTH; axis++)
            windows->more_padding[axis] =
                minimum(maximum(list->items[2 + axis], -INT32_MAX), INT32_MAX);
        list->count = 2;
    }
    TRY(ebbi_pair_attribute(&shortened, PADDING, 0, windows->padding));
    return call->attributes[SAME_PADDING].flag ? pad_to_same_size(call, windows) : EBB_OK;
}

/* Checks the geometry, and gives it and the shape of the convolution's output. */
static ebb_status describe(const ebb_call *call, struct convolution *c, ebb_shape *output)
{
    const ebb_shape *weight = &call->inputs[WEIGHT]->shape;
    *c = (struct convolution){
        .windows = {.stride = {1, 1}, .dilation = {1, 1}},
        .groups = call->attributes[GROUPS].integer,
    };
    TRY(ebbi_expect_rank(call, WEIGHT, 4, 4));
    c->windows.kernel[HEIGHT] = weight->sizes[2];
    c->windows.kernel[WIDTH] = weight->sizes[3];
    TRY(ebbi_pair_attribute(call, STRIDE, 1, c->windows.stride));
    TRY(ebbi_pair_attribute(call, DILATION, 1, c->windows.dilation));
    TRY(read_padding(call, &c->windows));
    TRY(ebbi_place_windows(call, X, false, &c->windows, output));
    TRY(check_channels(call, c->groups));
    output->sizes[output->rank - 3] = weight->sizes[0];
    c->batch = output->rank == 4 ? output->sizes[0] : 1;
    c->in_channels = weight->sizes[1];
    c->out_channels = weight->sizes[0] / c->groups;
    return EBB_OK;
}

static ebb_status convolve(ebb_call *call, enum convolution_result result)
{
    struct convolution c;
    ebb_shape shape;
    TRY(describe(call, &c, &shape));
    const ebb_array *computed = call->outputs[0];
    if (element_count(&computed->shape) == 0)
        return EBB_OK;
    c.result = result;
    return ebbi_convolve(call, &c,
                         (struct convolved){
                             .input = result == RESULT_INPUT ? computed : call->inputs[X],
                             .weight = result == RESULT_WEIGHT ? computed : call->inputs[WEIGHT],
                             .output = result == RESULT_OUTPUT ? computed : call->inputs[GRADIENT],
                             .bias = result == RESULT_OUTPUT ? call->inputs[BIAS] : NULL,
                         });
}

/* Gives X or WEIGHT its gradient, from the other of the two and the output's gradient. */
static void give_gradient(ebb_backward_call *call, int input, ebb_tensor other, ebb_tensor gradient)
{
    ebb_tensor like = ebb_input_like(call, input);
    ebb_give_gradient(call, input,
                      input == X ? ebb_apply(&ebbi_op_conv2d_input_gradient,
                                             EBB_TENSORS(like, other, gradient), call->attributes)
                                 : ebb_apply(&ebbi_op_conv2d_weight_gradient,
                                             EBB_TENSORS(other, like, gradient), call->attributes));
}

static ebb_status conv2d_infer(ebb_call *call)
{
    struct convolution c;
    TRY(ebbi_check_floating(call, X, ALSO(WEIGHT) | ALSO(BIAS)));
    TRY(describe(call, &c, &call->outputs[0]->shape));
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return ebbi_expect_shape(call, BIAS, &EBB_SHAPE(call->inputs[WEIGHT]->shape.sizes[0]));
}

static ebb_status conv2d_forward(ebb_call *call)
{
    return convolve(call, RESULT_OUTPUT);
}

/* The weight's gradient comes first: it is the last use of `x`, whose memory then serves x's. */
static void conv2d_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_contiguous(ebb_output_gradient(call, 0));
    if (ebb_wants_gradient(call, WEIGHT))
        give_gradient(call, WEIGHT, ebb_saved_input(call, X), ebb_borrow(gradient));
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, sum_per_channel(ebb_borrow(gradient)));
    if (ebb_wants_gradient(call, X))
        give_gradient(call, X, ebb_saved_input(call, WEIGHT), gradient);
}

static double convolution_products(const ebb_call *call)
{
    const ebb_array *output =
        call->op == &ebbi_op_conv2d ? call->outputs[0] : call->inputs[GRADIENT];
    return (double)element_count(&output->shape) *
           (double)size_product(&call->inputs[WEIGHT]->shape, 1, 4);
}

const ebb_op ebbi_op_conv2d = {
    .name = "conv2d",
    .inputs =
        {
            [X] = {"x", EBB_ANY_STRIDES, .read_for = EBB_GRAD_OF(WEIGHT)},
            [WEIGHT] = {"weight", .read_for = EBB_GRAD_OF(X)},
            [BIAS] = {"bias", EBB_DISPENSABLE | EBB_NO_NEED_BUFFER},
        },
    .attributes = CONVOLUTION_ATTRIBUTES,
    .infer = conv2d_infer,
    .forward = conv2d_forward,
    .backward = conv2d_backward,
    .count_products = convolution_products,
    .doc = "The cross-correlation of x [batch, in, h, w] and weight [out, in / groups, kh, kw].",
};

static int computed_slot(const ebb_op *op)
{
    return op == &ebbi_op_conv2d_input_gradient ? X : WEIGHT;
}

static int other_slot(const ebb_op *op)
{
    return computed_slot(op) == X ? WEIGHT : X;
}

static ebb_status gradient_infer(ebb_call *call)
{
    struct convolution c;
    ebb_shape output;
    TRY(ebbi_check_floating(call, GRADIENT, ALSO(other_slot(call->op))));
    TRY(describe(call, &c, &output));
    TRY(ebbi_expect_shape(call, GRADIENT, &output));
    return set_output(call, call->inputs[GRADIENT]->dtype,
                      &call->inputs[computed_slot(call->op)]->shape);
}

static ebb_status gradient_forward(ebb_call *call)
{
    return convolve(call, computed_slot(call->op) == X ? RESULT_INPUT : RESULT_WEIGHT);
}

static void gradient_backward(ebb_backward_call *call)
{
    int other = other_slot(call->op);
    ebb_tensor outer = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, other))
        give_gradient(call, other, ebb_borrow(outer), ebb_saved_input(call, GRADIENT));
    if (ebb_wants_gradient(call, GRADIENT)) {
        ebb_tensor inputs[] = {outer, outer};
        inputs[other] = ebb_saved_input(call, other);
        ebb_give_gradient(call, GRADIENT,
                          ebb_apply(&ebbi_op_conv2d, (ebb_tensors){inputs, 2}, call->attributes));
    }
}

const ebb_op ebbi_op_conv2d_input_gradient = {
    .name = "conv2d_input_gradient",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [X] = {"x", EBB_SHAPE_ONLY | GIVES_DTYPE},
            [WEIGHT] = {"weight", .read_for = EBB_GRAD_OF(GRADIENT)},
            [GRADIENT] = {"gradient", .read_for = EBB_GRAD_OF(WEIGHT)},
        },
    .attributes = CONVOLUTION_ATTRIBUTES,
    .infer = gradient_infer,
    .forward = gradient_forward,
    .backward = gradient_backward,
    .count_products = convolution_products,
};

const ebb_op ebbi_op_conv2d_weight_gradient = {
    .name = "conv2d_weight_gradient",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [X] = {"x", EBB_ANY_STRIDES, .read_for = EBB_GRAD_OF(GRADIENT)},
            [WEIGHT] = {"weight", EBB_SHAPE_ONLY | GIVES_DTYPE},
            [GRADIENT] = {"gradient", .read_for = EBB_GRAD_OF(X)},
        },
    .attributes = CONVOLUTION_ATTRIBUTES,
    .infer = gradient_infer,
    .forward = gradient_forward,
    .backward = gradient_backward,
    .count_products = convolution_products,
};

const ebb_op ebbi_op_conv1d = {
    .name = "conv1d",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}, [WEIGHT] = {"weight"}, [BIAS] = {"bias", EBB_DISPENSABLE}},
    .attributes = CONVOLUTION_ATTRIBUTES,
    .compose = ebbi_compose_in_2d,
    .user_data = (void *)&ebbi_op_conv2d,
    .doc = "The cross-correlation of x [batch, in, length] and weight [out, in / groups, k].",
};

ebb_tensor ebb_conv1d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias, ebb_conv1d_options options)
{
    return APPLY(conv1d,
                 EBB_VALUES(single_value(&options.stride), single_value(&options.padding),
                            single_value(&options.dilation),
                            {.integer = options.groups ? options.groups : 1},
                            {.flag = options.same_padding}),
                 x, weight, bias);
}

ebb_tensor ebb_conv2d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias, ebb_conv2d_options options)
{
    return ebb_apply(&ebbi_op_conv2d, EBB_TENSORS(x, weight, bias),
                     EBB_VALUES(pair_value(options.stride), pair_value(options.padding),
                                pair_value(options.dilation),
                                {.integer = options.groups ? options.groups : 1},
                                {.flag = options.same_padding}));
}
