/* Sliding windows as composites: im2col and col2im, adaptive max pooling, and norms over a
 * channel's plane or its neighbours. */
#include "ops/shape/strided.h"

enum { X };

struct sliding {
    int64_t kernel[2], dilation[2], padding[2], stride[2], count[2];
};

/* From the attributes kernel_size, dilation, padding and stride, for images of this size. */
static ebb_status read_sliding(const ebb_call *call, const ebb_value *given, const int64_t size[2],
                               struct sliding *own)
{
    *own = (struct sliding){.dilation = {1, 1}, .stride = {1, 1}};
    TRY(ebbi_per_axis(call, "kernel_size", given[0].integers, 2, 1, own->kernel));
    TRY(ebbi_per_axis(call, "dilation", given[1].integers, 2, 1, own->dilation));
    TRY(ebbi_per_axis(call, "padding", given[2].integers, 2, 0, own->padding));
    TRY(ebbi_per_axis(call, "stride", given[3].integers, 2, 1, own->stride));
    for (int axis = 0; axis < 2; axis++) {
        const int64_t starts =
            size[axis] + 2 * own->padding[axis] - own->dilation[axis] * (own->kernel[axis] - 1);
        if (starts < 1)
            return ebb_reject(call, EBB_ERROR_SHAPE, "kernel_size",
                              "it is larger than the padded image");
        own->count[axis] = divide_up(starts, own->stride[axis]);
    }
    return EBB_OK;
}

/* The windows of padded images, as a layout [..., channels, kh, kw, rows, columns]. */
static ebb_array windows_of(const ebb_array *images, const struct sliding *own)
{
    ebb_array windows = *images;
    const int first = images->shape.rank - 2;
    windows.shape.rank += 2;
    for (int axis = 0; axis < 2; axis++) {
        windows.shape.sizes[first + axis] = own->kernel[axis];
        windows.shape.sizes[first + 2 + axis] = own->count[axis];
        windows.strides[first + axis] =
            images->strides[first + axis] * (own->kernel[axis] > 1 ? own->dilation[axis] : 1);
        windows.strides[first + 2 + axis] =
            images->strides[first + axis] * (own->count[axis] > 1 ? own->stride[axis] : 1);
    }
    return windows;
}

static ebb_tensor pad_by(ebb_tensor images, const struct sliding *own, int sign)
{
    const int64_t height = sign * own->padding[0], width = sign * own->padding[1];
    return ebb_pad(images, EBB_INTEGERS(width, width, height, height), EBB_PAD_CONSTANT, 0);
}

COMPOSITE_OP(im2col, 0,
             "The windows of [batch, channels, h, w] as columns: [batch, channels * kh * kw, "
             "windows]. It is PyTorch's nn.functional.unfold.",
             TENSOR(x), INTEGERS(kernel_size), INTEGERS(dilation), INTEGERS(padding),
             INTEGERS(stride))
{
    struct sliding own;
    CHECK(ebbi_expect_rank(call, X, 3, 4) ||
          read_sliding(call, call->attributes,
                       (const int64_t[]){size_in(call, X, -2), size_in(call, X, -1)}, &own));
    x = pad_by(x, &own, 1);
    CHECK(EBB_OK);
    const ebb_array images = ebb_layout_of(x), windows = windows_of(&images, &own);
    x = ebb_contiguous(APPLY(strided_view, NULL, x, ebbi_layout_tensor(call, &windows)));
    return ebb_flatten(ebb_flatten(x, -2, -1), -4, -2);
}

COMPOSITE_OP(col2im, 0,
             "The reverse of im2col: adds each column to its window of images of output_size. It "
             "is PyTorch's nn.functional.fold.",
             TENSOR(x), INTEGERS(output_size), INTEGERS(kernel_size), INTEGERS(dilation),
             INTEGERS(padding), INTEGERS(stride))
{
    struct sliding own;
    int64_t size[2] = {0};
    CHECK(ebbi_expect_rank(call, X, 2, 3) ||
          ebbi_per_axis(call, "output_size", output_size, 2, 1, size) ||
          read_sliding(call, call->attributes + 1, size, &own));
    x = ebb_unflatten(x, -2,
                      EBB_SHAPE(size_in(call, X, -2) / (own.kernel[0] * own.kernel[1]),
                                own.kernel[0], own.kernel[1]));
    x = ebb_unflatten(x, -1, EBB_SHAPE(own.count[0], own.count[1]));
    CHECK(EBB_OK);
    ebb_array images = {.dtype = ebb_dtype_of(x), .shape = ebb_shape_of(x)};
    images.shape.rank -= 2;
    for (int axis = 0; axis < 2; axis++)
        images.shape.sizes[images.shape.rank - 2 + axis] = size[axis] + 2 * own.padding[axis];
    CHECK(ebbi_check_open_shape(call->context, call->op->name, "output_size", &images.shape));
    if (!call->context->state->shapes_only)
        ebbi_set_contiguous(&images);
    const ebb_array windows = windows_of(&images, &own);
    return pad_by(APPLY(add_view, NULL, ebbi_layout_tensor(call, &windows),
                        ebbi_layout_tensor(call, &images), EBB_NONE, x),
                  &own, -1);
}

/* Each window's positions along an axis, as [count, longest]. A shorter one repeats its last. */
static ebb_tensor adaptive_windows(const ebb_call *call, int64_t size, int64_t count)
{
    ebb_tensor edges = ebb_borrow(ebb_unsqueeze(ebb_mul_integer(count_up(call, count), size), 1));
    ebb_tensor parts = ebb_borrow(ebb_integer_for(edges, count));
    ebb_tensor last = ebb_floor_divide(ebb_add_integer(edges, size - 1), parts);
    const int64_t longest = divide_up(size, count) + (size % count != 0);
    return ebb_minimum(ebb_add(ebb_floor_divide(edges, parts), count_up(call, longest)), last);
}

COMPOSITE_OP(adaptive_max_pool, 0,
             "The greatest element of as many windows as give the last dimensions these sizes, and "
             "each winner's int64 index among those dimensions.",
             TENSOR(x), INTEGERS(output_size), RETURNS(output, 0), RESULT(indices, EBB_INDICES))
{
    const int axes = output_size.count, rank = rank_in(call, X);
    int64_t counts[3];
    REQUIRE(axes >= 1 && axes <= 3, EBB_ERROR_ARGUMENT, "output_size",
            "it has %d numbers, and must have 1 to 3", axes);
    CHECK(ebbi_expect_rank(call, X, axes + 1, axes + 2) ||
          ebbi_per_axis(call, "output_size", output_size, axes, 1, counts));
    ebb_shape sizes = {axes};
    for (int axis = 0; axis < axes; axis++)
        sizes.sizes[axis] = size_in(call, X, rank - axes + axis);
    REQUIRE(element_count(&sizes) > 0, EBB_ERROR_SHAPE, "x", "it is %s, and has no pixels",
            SHAPE_TEXT(call->inputs[X]->shape));
    /* Windows of one size that do not overlap are plain max pooling. */
    int64_t kernel[2] = {1, 1};
    bool is_regular = axes <= 2 && ebb_dtype_is_floating(call->inputs[X]->dtype) &&
                      element_count(&sizes) <= INT32_MAX;
    for (int axis = 0; is_regular && axis < axes; axis++) {
        kernel[2 - axes + axis] = sizes.sizes[axis] / counts[axis];
        is_regular = sizes.sizes[axis] % counts[axis] == 0;
    }
    if (is_regular) {
        x = ebb_max_pool2d_with_indices(axes == 1 ? ebb_unsqueeze(x, -2) : x,
                                        (ebb_pool2d_options){{kernel[0], kernel[1]}}, indices);
        if (axes == 2)
            return x;
        *indices = ebb_select(*indices, -2, 0);
        return ebb_select(x, -2, 0);
    }
    /* The winners are found an axis at a time, from the last, so that the first of equals wins. */
    ebb_tensor values = ebb_detach(ebb_borrow(x));
    ebb_tensor places =
        ebb_expand_as(ebb_reshape(count_up(call, element_count(&sizes)), sizes), ebb_borrow(x));
    for (int axis = axes - 1; axis >= 0; axis--) {
        const int dim = rank - axes + axis;
        ebb_tensor windows[EBB_MAX_RANK] = {0}, winners;
        windows[dim] = ebb_borrow(adaptive_windows(call, sizes.sizes[axis], counts[axis]));
        values = ebb_max_along(ebb_index(values, (ebb_tensors){windows, dim + 1}), dim + 1, true,
                               &winners);
        values = ebb_select(values, dim + 1, 0);
        places = ebb_select(
            ebb_gather(ebb_index(places, (ebb_tensors){windows, dim + 1}), dim + 1, winners),
            dim + 1, 0);
    }
    *indices = places;
    return ebb_reshape_as(
        ebb_gather(ebb_flatten(x, -axes, -1), -1, ebb_flatten(ebb_borrow(places), -axes, -1)),
        values);
}

COMPOSITE_OP(local_response_norm, KEEPS_SIZES,
             "x / (k + alpha * the mean square over `size` neighbouring channels) ^ beta, for "
             "[batch, channels, ...].",
             TENSOR(x), INTEGER(size), REAL(alpha, 1e-4), REAL(beta, 0.75), REAL(k, 1))
{
    CHECK(ebbi_expect_rank(call, X, 3, EBB_MAX_RANK) ||
          ebbi_per_axis(call, "size", EBB_INTEGERS(size), 1, 1, &size));
    x = ebb_borrow(x);
    ebb_tensor squares = ebb_pad(ebb_flatten(ebb_mul(x, x), 2, -1),
                                 EBB_INTEGERS(0, 0, size / 2, (size - 1) / 2), EBB_PAD_CONSTANT, 0);
    ebb_tensor means =
        ebb_reshape_as(ebb_mean_over(ebb_unfold(squares, 1, size, 1), EBB_INTEGERS(-1), false), x);
    return ebb_div(x, ebb_pow_scalar(ebb_add_scalar(ebb_mul_scalar(means, alpha), k), beta));
}

COMPOSITE_OP(instance_norm, KEEPS_SIZES,
             "Normalises each channel of each sample of x [batch, channels, ...] by its own "
             "statistics, and moves the running ones toward their mean over the batch. Without "
             "use_input_stats it uses the running ones.",
             TENSOR(x), SLOT(running_mean, EBB_DISPENSABLE | EBB_NO_GRADIENT),
             SLOT(running_var, EBB_DISPENSABLE | EBB_NO_GRADIENT), OPTIONAL(weight), OPTIONAL(bias),
             FLAG(use_input_stats, true), REAL(momentum, 0.1), REAL(eps, 1e-5))
{
    if (!use_input_stats)
        return APPLY(batch_norm, call->attributes, x, running_mean, running_var, weight, bias);
    CHECK(ebbi_expect_rank(call, X, 3, EBB_MAX_RANK));
    REQUIRE(!call->inputs[1] == !call->inputs[2], EBB_ERROR_ARGUMENT, "running_mean",
            "give both it and running_var, or neither");
    REQUIRE(ebbi_known_product(&call->inputs[X]->shape, 2, rank_in(call, X)) != 1,
            EBB_ERROR_ARGUMENT, "x", "it is %s, and needs more than one value per channel",
            SHAPE_TEXT(call->inputs[X]->shape));
    if (!call->inputs[1] || ebb_is_recomputing(call->context))
        return ebb_group_norm(x, size_in(call, X, 1), weight, bias, eps);
    ebb_tensor rows = ebb_borrow(ebb_flatten(ebb_detach(ebb_borrow(x)), 2, -1));
    ebb_tensor means = ebb_mean_over(rows, EBB_INTEGERS(0, 2), false);
    ebb_tensor variances =
        ebb_mean_over(ebb_var_over(rows, EBB_INTEGERS(2), 1, false), EBB_INTEGERS(0), false);
    ebb_tensor result = ebb_group_norm(x, size_in(call, X, 1), weight, bias, eps);
    APPLY(move_statistics, EBB_VALUES({.real = momentum}), ebb_detach(running_mean),
          ebb_detach(running_var), means, variances, rows);
    return result;
}
