/* Convolution and pooling of volumes [batch, channels, depth, h, w], as composites of the ops on
 * images; and conv_transpose1d. The batch dimension may be missing. */
#include "ops/common/blockwise.h"

enum { X, WEIGHT };
enum { DEPTH, AXES = 3 };

struct geometry {
    int64_t kernel[AXES], stride[AXES], padding[AXES], dilation[AXES];
};

static ebb_status read_geometry(const ebb_call *call, struct geometry *geometry,
                                ebb_integers stride, ebb_integers padding, ebb_integers dilation)
{
    TRY(ebbi_expect_rank(call, X, AXES + 1, AXES + 2));
    TRY(ebbi_per_axis(call, "stride", stride, AXES, 1, geometry->stride));
    TRY(ebbi_per_axis(call, "padding", padding, AXES, 0, geometry->padding));
    return ebbi_per_axis(call, "dilation", dilation, AXES, 1, geometry->dilation);
}

static ebb_status read_convolution(const ebb_call *call, struct geometry *geometry,
                                   ebb_integers stride, ebb_integers padding, ebb_integers dilation)
{
    *geometry = (struct geometry){.stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    TRY(ebbi_expect_rank(call, WEIGHT, AXES + 2, AXES + 2));
    TRY(ebbi_per_axis(call, "weight", EBB_INTEGERS(size_in(call, WEIGHT, 2)), 1, 1,
                      geometry->kernel));
    return read_geometry(call, geometry, stride, padding, dilation);
}

/* The attribute for the height and the width. */
static ebb_value in_plane(const int64_t *values)
{
    return (ebb_value){.integers = {values + 1, 2}};
}

/* As [depth, batch, channels, h, w], in which a run of planes is a contiguous batch of images. */
static ebb_tensor depth_first(const ebb_call *call, ebb_tensor x)
{
    return ebb_permute(rank_in(call, X) == AXES + 1 ? ebb_unsqueeze(x, 0) : x,
                       EBB_INTEGERS(2, 0, 1, 3, 4));
}

static ebb_tensor batch_first(const ebb_call *call, ebb_tensor planes)
{
    ebb_tensor volumes = ebb_contiguous(ebb_permute(planes, EBB_INTEGERS(1, 2, 0, 3, 4)));
    return rank_in(call, X) == AXES + 1 ? ebb_select(volumes, 0, 0) : volumes;
}

static ebb_tensor pad_depth(ebb_tensor planes, int64_t before, int64_t after)
{
    return ebb_pad(planes, EBB_INTEGERS(0, 0, 0, 0, 0, 0, 0, 0, before, after), EBB_PAD_CONSTANT,
                   0);
}

/* Each plane of the kernel is a convolution of images. With a stride of 1 they all save views of
 * one padded copy. */
COMPOSITE_OP(
    conv3d, 0,
    "conv2d with a depth: x [batch, in, d, h, w] and weight [out, in / groups, kd, kh, kw].",
    TENSOR(x), TENSOR(weight), OPTIONAL(bias), INTEGERS(stride), INTEGERS(padding),
    INTEGERS(dilation), INTEGER_OR(groups, 1), FLAG(same_padding, false))
{
    struct geometry own;
    CHECK(read_convolution(call, &own, stride, padding, dilation));
    REQUIRE(!same_padding || own.stride[DEPTH] == 1, EBB_ERROR_ARGUMENT, "same_padding",
            "it needs a stride of 1");
    const int64_t span = own.dilation[DEPTH] * (own.kernel[DEPTH] - 1);
    const int64_t before = same_padding ? span / 2 : own.padding[DEPTH],
                  after = same_padding ? span - before : before;
    const int64_t starts = size_in(call, X, -3) + before + after - span;
    REQUIRE(starts > 0, EBB_ERROR_SHAPE, "weight", "it is %s, which is deeper than the padded %s",
            SHAPE_TEXT(call->inputs[WEIGHT]->shape), SHAPE_TEXT(call->inputs[X]->shape));
    ebb_tensor planes = depth_first(call, x), total = EBB_NONE;
    planes = ebb_borrow(own.stride[DEPTH] == 1 ? ebb_contiguous(pad_depth(planes, before, after))
                        : after                ? pad_depth(planes, before, after)
                                               : planes);
    const ebb_shape leading = EBB_SHAPE(divide_up(starts, own.stride[DEPTH]), ebb_size(planes, 1));
    const ebb_value settings[] = {in_plane(own.stride),
                                  in_plane(own.padding),
                                  in_plane(own.dilation),
                                  {.integer = groups},
                                  {.flag = same_padding}};
    for (int64_t tap = 0; tap < own.kernel[DEPTH] && !ebb_check(call->context); tap++) {
        const int64_t first = tap * own.dilation[DEPTH];
        ebb_tensor images =
            ebb_flatten(ebb_slice(planes, 0, first, first + starts, own.stride[DEPTH]), 0, 1);
        ebb_tensor part = APPLY(conv2d, settings, images, ebb_select(ebb_borrow(weight), 2, tap),
                                tap ? EBB_NONE : bias);
        total = tap ? ebb_add(total, part) : part;
    }
    return batch_first(call, ebb_unflatten(total, 0, leading));
}

COMPOSITE_OP(conv_transpose3d, 0,
             "conv_transpose2d with a depth: x [batch, in, d, h, w] and weight [in, out / groups, "
             "kd, kh, kw].",
             TENSOR(x), TENSOR(weight), OPTIONAL(bias), INTEGERS(stride), INTEGERS(padding),
             INTEGERS(output_padding), INTEGER_OR(groups, 1), INTEGERS(dilation))
{
    struct geometry own;
    int64_t extra[AXES] = {0};
    CHECK(read_convolution(call, &own, stride, padding, dilation) ||
          ebbi_per_axis(call, "output_padding", output_padding, AXES, 0, extra));
    REQUIRE(extra[DEPTH] < maximum(own.stride[DEPTH], own.dilation[DEPTH]), EBB_ERROR_ARGUMENT,
            "output_padding", "it must be below the stride or the dilation");
    const int64_t depth = size_in(call, X, -3);
    REQUIRE(depth > 0 && depth <= INT32_MAX, EBB_ERROR_SHAPE, "x",
            "it is %s, and has no planes or too many", SHAPE_TEXT(call->inputs[X]->shape));
    const int64_t reach = (depth - 1) * own.stride[DEPTH] + 1,
                  whole = reach + own.dilation[DEPTH] * (own.kernel[DEPTH] - 1) + extra[DEPTH];
    REQUIRE(whole > 2 * own.padding[DEPTH], EBB_ERROR_SHAPE, "padding",
            "it leaves the result no depth");
    ebb_tensor planes = depth_first(call, x), total = EBB_NONE;
    const ebb_shape leading = EBB_SHAPE(depth, ebb_size(planes, 1));
    ebb_tensor images = ebb_borrow(ebb_contiguous(ebb_flatten(planes, 0, 1)));
    const ebb_value settings[] = {in_plane(own.stride),
                                  in_plane(own.padding),
                                  in_plane(extra),
                                  {.integer = groups},
                                  in_plane(own.dilation)};
    for (int64_t tap = 0; tap < own.kernel[DEPTH] && !ebb_check(call->context); tap++) {
        ebb_tensor part = ebb_unflatten(
            APPLY(conv_transpose2d, settings, images, ebb_select(ebb_borrow(weight), 2, tap)), 0,
            leading);
        ebb_shape shape = ebb_shape_of(part);
        shape.sizes[0] = whole;
        total = tap ? total : ebb_zeros(call->context, shape, ebb_dtype_of(part));
        ebb_tensor places = ebb_add_integer(
            ebb_mul_integer(count_up(call, depth), own.stride[DEPTH]), tap * own.dilation[DEPTH]);
        total = ebb_index_put(total, EBB_TENSORS(places), part, true);
    }
    total = ebb_narrow(total, 0, own.padding[DEPTH], whole - 2 * own.padding[DEPTH]);
    if (call->inputs[2]) {
        CHECK(ebbi_expect_shape(call, 2, &EBB_SHAPE(ebb_size(total, 2))));
        total = ebb_add(total, ebb_unsqueeze(ebb_unsqueeze(bias, -1), -1));
    }
    return batch_first(call, total);
}

COMPOSITE_OP(conv_transpose1d, 0,
             "conv_transpose2d for x [batch, in, length] and weight [in, out / groups, k].",
             TENSOR(x), TENSOR(weight), OPTIONAL(bias), INTEGERS(stride), INTEGERS(padding),
             INTEGERS(output_padding), INTEGER_OR(groups, 1), INTEGERS(dilation))
{
    int64_t steps[] = {1, 1}, before[2] = {0}, after[2] = {0}, gaps[] = {1, 1};
    CHECK(ebbi_expect_rank(call, X, 2, 3) || ebbi_expect_rank(call, WEIGHT, 3, 3) ||
          ebbi_per_axis(call, "stride", stride, 1, 1, &steps[1]) ||
          ebbi_per_axis(call, "padding", padding, 1, 0, &before[1]) ||
          ebbi_per_axis(call, "output_padding", output_padding, 1, 0, &after[1]) ||
          ebbi_per_axis(call, "dilation", dilation, 1, 1, &gaps[1]));
    const ebb_value settings[] = {{.integers = {steps, 2}},
                                  {.integers = {before, 2}},
                                  {.integers = {after, 2}},
                                  {.integer = groups},
                                  {.integers = {gaps, 2}}};
    return ebb_select(
        APPLY(conv_transpose2d, settings, ebb_unsqueeze(x, -2), ebb_unsqueeze(weight, -2), bias),
        -2, 0);
}

/* Pooling is separable. The first pass takes each plane as an image, and the second each volume as
 * one of [depth, h * w]. */

static ebb_tensor as_planes(ebb_tensor volumes)
{
    return ebb_flatten(volumes, -4, -3);
}

/* From the pooled planes. `plane` gets their sizes. */
static ebb_tensor as_columns(const ebb_call *call, ebb_tensor planes, ebb_shape *plane)
{
    const ebb_shape *own = &call->inputs[X]->shape;
    *plane = EBB_SHAPE(ebb_size(planes, -2), ebb_size(planes, -1));
    const int64_t depth = own->sizes[own->rank - 3];
    /* With values, the planes may be those of only some channels. */
    const int64_t channels =
        has_values(call) && depth > 0 ? ebb_size(planes, -3) / depth : own->sizes[own->rank - 4];
    return ebb_flatten(ebb_unflatten(planes, -3, EBB_SHAPE(channels, depth)), -2, -1);
}

#define ALONG_DEPTH(values, other)                       \
    {                                                    \
        .integers = EBB_INTEGERS((values)[DEPTH], other) \
    }

static ebb_status read_pooling(const ebb_call *call, struct geometry *geometry,
                               ebb_integers kernel_size, ebb_integers stride, ebb_integers padding,
                               ebb_integers dilation)
{
    *geometry = (struct geometry){.dilation = {1, 1, 1}};
    TRY(ebbi_per_axis(call, "kernel_size", kernel_size, AXES, 1, geometry->kernel));
    return read_geometry(call, geometry, stride.count ? stride : kernel_size, padding, dilation);
}

/* `indices` may be NULL. */
static ebb_tensor pool_greatest(ebb_call *call, ebb_tensor x, ebb_tensor *indices)
{
    const ebb_value *given = call->attributes;
    struct geometry own;
    CHECK(read_pooling(call, &own, given[0].integers, given[1].integers, given[2].integers,
                       given[3].integers));
    const ebb_value across[] = {in_plane(own.kernel), in_plane(own.stride), in_plane(own.padding),
                                in_plane(own.dilation), given[4]};
    const ebb_value along[] = {ALONG_DEPTH(own.kernel, 1), ALONG_DEPTH(own.stride, 1),
                               ALONG_DEPTH(own.padding, 0), ALONG_DEPTH(own.dilation, 1), given[4]};
    ebb_shape plane;
    if (!indices) {
        x = APPLY(max_pool2d, along,
                  as_columns(call, APPLY(max_pool2d, across, as_planes(x)), &plane));
        return ebb_unflatten(x, -1, plane);
    }
    ebb_tensor in_planes, in_columns;
    x = ebbi_apply_for_two(&ebbi_op_max_pool2d_with_indices, EBB_TENSORS(as_planes(x)), across,
                           &in_planes);
    x = ebbi_apply_for_two(&ebbi_op_max_pool2d_with_indices,
                           EBB_TENSORS(as_columns(call, x, &plane)), along, &in_columns);
    ebb_tensor starts = ebb_mul_integer(count_up(call, size_in(call, X, -3)),
                                        size_in(call, X, -2) * size_in(call, X, -1));
    in_planes =
        ebb_flatten(ebb_add(as_columns(call, in_planes, &plane), ebb_unsqueeze(starts, 1)), -2, -1);
    *indices = ebb_unflatten(
        ebb_reshape_as(ebb_gather(in_planes, -1, ebb_flatten(in_columns, -2, -1)), ebb_borrow(x)),
        -1, plane);
    return ebb_unflatten(x, -1, plane);
}

COMPOSITE_OP(max_pool3d, 0, "The greatest element of each window of a volume.", TENSOR(x),
             INTEGERS(kernel_size), INTEGERS(stride), INTEGERS(padding), INTEGERS(dilation),
             FLAG(ceil_mode, false))
{
    return pool_greatest(call, x, NULL);
}

static void pool_channels(ebb_call *call, ebb_tensor x, int64_t first, const void *parameters,
                          ebb_tensor *results)
{
    results[1] = EBB_NONE;
    results[0] = pool_greatest(call, x, &results[1]);
}

COMPOSITE_OP(max_pool3d_with_indices, 0, "max_pool3d, and each winner's int64 index in its volume.",
             TENSOR(x), INTEGERS(kernel_size), INTEGERS(stride), INTEGERS(padding),
             INTEGERS(dilation), FLAG(ceil_mode, false), RETURNS(output, 0),
             RESULT(indices, EBB_INDICES))
{
    CHECK(ebbi_expect_rank(call, X, AXES + 1, AXES + 2));
    ebb_tensor results[2];
    ebbi_by_blocks(call, x, &(struct blockwise){pool_channels, NULL, 2, -AXES - 1, 1 << 16},
                   results);
    *indices = results[1];
    return results[0];
}

COMPOSITE_OP(avg_pool3d, 0, "The mean of each window of a volume.", TENSOR(x),
             INTEGERS(kernel_size), INTEGERS(stride), INTEGERS(padding), FLAG(ceil_mode, false),
             FLAG(count_include_pad, true), INTEGER_OR(divisor_override, 0))
{
    struct geometry own;
    ebb_shape plane;
    CHECK(read_pooling(call, &own, kernel_size, stride, padding, (ebb_integers){0}));
    const ebb_value across[] = {in_plane(own.kernel),        in_plane(own.stride),
                                in_plane(own.padding),       {.flag = ceil_mode},
                                {.flag = count_include_pad}, {.integer = divisor_override}};
    const ebb_value along[] = {ALONG_DEPTH(own.kernel, 1),  ALONG_DEPTH(own.stride, 1),
                               ALONG_DEPTH(own.padding, 0), {.flag = ceil_mode},
                               {.flag = count_include_pad}, {.integer = divisor_override != 0}};
    x = APPLY(avg_pool2d, along, as_columns(call, APPLY(avg_pool2d, across, as_planes(x)), &plane));
    return ebb_unflatten(x, -1, plane);
}

COMPOSITE_OP(adaptive_avg_pool3d, 0,
             "The means of as many windows of a volume as give the result these sizes.", TENSOR(x),
             INTEGERS(output_size))
{
    int64_t sizes[AXES] = {-1};
    ebb_shape plane;
    CHECK(ebbi_expect_rank(call, X, AXES + 1, AXES + 2) ||
          ebbi_per_axis(call, "output_size", output_size, AXES, 0, sizes));
    x = as_columns(call, ebb_adaptive_avg_pool2d(as_planes(x), sizes[1], sizes[2]), &plane);
    return ebb_unflatten(ebb_adaptive_avg_pool2d(x, sizes[DEPTH], sizes[1] * sizes[2]), -1, plane);
}
