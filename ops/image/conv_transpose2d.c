/* conv_transpose2d is the input's gradient of a conv2d, whose other two ops are then its formula.
 */
#include "ops/image/windows.h"

enum { X, WEIGHT, BIAS };
enum { STRIDE, PADDING, OUTPUT_PADDING, GROUPS, DILATION };

/* The attributes of that conv2d. The output padding is padding that it lacks at the end. */
struct reversal {
    ebb_value attributes[5];
    int64_t padding[4];
};

static void reverse(const ebb_value *own, struct reversal *reversal)
{
    ebb_integers before = own[PADDING].integers, after = own[OUTPUT_PADDING].integers;
    *reversal = (struct reversal){{own[STRIDE],
                                   {.integers = {reversal->padding, 4}},
                                   own[DILATION],
                                   own[GROUPS],
                                   {.flag = false}}};
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        reversal->padding[axis] = before.count ? before.items[axis % before.count] : 0;
        reversal->padding[2 + axis] = after.count ? -after.items[axis % after.count] : 0;
    }
}

static ebb_status grow_axis(const ebb_call *call, const struct windows *windows, int axis,
                            int64_t *size)
{
    int64_t taps = call->inputs[WEIGHT]->shape.sizes[2 + axis], extra = windows->more_padding[axis];
    if (extra >= maximum(windows->stride[axis], windows->dilation[axis]))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "output_padding",
                          "%" PRId64 " is below neither the stride nor the dilation", extra);
    if (!is_known(*size) || !is_known(taps)) {
        *size = EBB_UNKNOWN_SIZE;
        return EBB_OK;
    }
    bool in_range = minimum(*size, taps) > 0 && maximum(*size, taps) <= INT32_MAX;
    *size = in_range ? (*size - 1) * windows->stride[axis] + (taps - 1) * windows->dilation[axis] -
                           2 * windows->padding[axis] + extra + 1
                     : 0;
    if (*size > 0)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                      "it is %s, which with weight %s and this padding gives no image",
                      SHAPE_TEXT(call->inputs[X]->shape), SHAPE_TEXT(call->inputs[WEIGHT]->shape));
}

static ebb_status transposed_infer(ebb_call *call)
{
    const ebb_shape *weight = &call->inputs[WEIGHT]->shape;
    ebb_shape shape = call->inputs[X]->shape;
    struct windows windows = {.stride = {1, 1}, .dilation = {1, 1}};
    TRY(ebbi_check_floating(call, X, ALSO(WEIGHT) | ALSO(BIAS)));
    TRY(ebbi_expect_rank(call, X, 3, 4));
    TRY(ebbi_expect_rank(call, WEIGHT, 4, 4));
    TRY(ebbi_pair_attribute(call, STRIDE, 1, windows.stride));
    TRY(ebbi_pair_attribute(call, PADDING, 0, windows.padding));
    TRY(ebbi_pair_attribute(call, OUTPUT_PADDING, 0, windows.more_padding));
    TRY(ebbi_pair_attribute(call, DILATION, 1, windows.dilation));
    int64_t *channels = &shape.sizes[shape.rank - 3], groups = call->attributes[GROUPS].integer;
    if (groups < 1 || !sizes_agree(*channels, weight->sizes[0]) ||
        (is_known(weight->sizes[0]) && (weight->sizes[0] == 0 || weight->sizes[0] % groups != 0)))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                          "it is %s, whose channels do not match weight %s with groups = %" PRId64,
                          SHAPE_TEXT(shape), SHAPE_TEXT(*weight), groups);
    *channels = is_known(weight->sizes[0]) && is_known(weight->sizes[1]) ? weight->sizes[1] * groups
                                                                         : EBB_UNKNOWN_SIZE;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        TRY(grow_axis(call, &windows, axis, &channels[1 + axis]));
    TRY(ebbi_expect_shape(call, BIAS, &EBB_SHAPE(*channels)));
    return set_output(call, call->inputs[X]->dtype, &shape);
}

static ebb_status transposed_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    struct reversal reversal;
    reverse(call->attributes, &reversal);
    ebb_tensor like =
        ebb_expand(ebb_zeros(call->context, EBB_SCALAR_SHAPE, call->outputs[0]->dtype),
                   call->outputs[0]->shape);
    ebb_tensor result =
        APPLY(conv2d_input_gradient, reversal.attributes, like, inputs[WEIGHT], inputs[X]);
    if (call->inputs[BIAS])
        result = ebb_add(result, ebb_unflatten(inputs[BIAS], 0, EBB_SHAPE(-1, 1, 1)));
    return give_output(outputs, result);
}

static void transposed_backward(ebb_backward_call *call)
{
    struct reversal reversal;
    reverse(call->attributes, &reversal);
    ebb_tensor gradient = ebb_borrow(ebb_contiguous(ebb_output_gradient(call, 0)));
    if (ebb_wants_gradient(call, WEIGHT))
        ebb_give_gradient(call, WEIGHT,
                          APPLY(conv2d_weight_gradient, reversal.attributes, gradient,
                                ebb_input_like(call, WEIGHT), ebb_saved_input(call, X)));
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, sum_per_channel(gradient));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(
            call, X, APPLY(conv2d, reversal.attributes, gradient, ebb_saved_input(call, WEIGHT)));
}

const ebb_op ebbi_op_conv_transpose2d = {
    .name = "conv_transpose2d",
    .inputs =
        {
            [X] = {"x", .read_for = EBB_GRAD_OF(WEIGHT)},
            [WEIGHT] = {"weight", .read_for = EBB_GRAD_OF(X)},
            [BIAS] = {"bias", EBB_DISPENSABLE | EBB_NO_NEED_BUFFER},
        },
    .attributes =
        {
            [STRIDE] = {"stride", EBB_ATTRIBUTE_INTEGERS},
            [PADDING] = {"padding", EBB_ATTRIBUTE_INTEGERS},
            [OUTPUT_PADDING] = {"output_padding", EBB_ATTRIBUTE_INTEGERS},
            [GROUPS] = {"groups", EBB_ATTRIBUTE_INTEGER, {.integer = 1}},
            [DILATION] = {"dilation", EBB_ATTRIBUTE_INTEGERS},
        },
    .infer = transposed_infer,
    .compose = transposed_compose,
    .backward = transposed_backward,
    .doc = "The transpose of conv2d, for weight [in, out / groups, kh, kw].",
};

ebb_tensor ebb_conv_transpose2d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                ebb_conv_transpose2d_options options)
{
    return APPLY(conv_transpose2d,
                 EBB_VALUES(pair_value(options.stride), pair_value(options.padding),
                            pair_value(options.output_padding),
                            {.integer = options.groups ? options.groups : 1},
                            pair_value(options.dilation)),
                 x, weight, bias);
}
