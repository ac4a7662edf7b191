/* Convolution, pooling and resizing. They treat their arguments as network.h says, and pairs are
 * {height, width}. The batch dimension may be missing. */
#ifndef EBBGRAD_IMAGE_H
#define EBBGRAD_IMAGE_H

#include "base.h"

typedef struct ebb_conv2d_options {
    int64_t stride[2];   /* {0, 0} means 1 */
    int64_t padding[2];  /* zeros on both sides; {1} would pad only the height */
    int64_t dilation[2]; /* {0, 0} means 1 */
    int64_t groups;      /* 0 means 1 */
    bool same_padding;   /* in place of `padding`: keeps the size, and needs a stride of 1 */
} ebb_conv2d_options;

/* x [batch, in, h, w], weight [out, in / groups, kh, kw] and bias [out] give [batch, out, h', w'].
 * Fails if the kernel is larger than the padded image. */
EBB_API ebb_tensor ebb_conv2d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                              ebb_conv2d_options options);

typedef struct ebb_conv1d_options {
    int64_t stride, padding, dilation, groups;
    bool same_padding;
} ebb_conv1d_options;

/* The same for x [batch, in, length] and weight [out, in / groups, k]. */
EBB_API ebb_tensor ebb_conv1d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                              ebb_conv1d_options options);

typedef struct ebb_conv_transpose2d_options {
    int64_t stride[2], padding[2], dilation[2], groups; /* of the convolution that it reverses */
    int64_t output_padding[2]; /* more rows and columns at the end: below the stride or dilation */
} ebb_conv_transpose2d_options;

/* x [batch, in, h, w], weight [in, out / groups, kh, kw] and bias [out] give [batch, out, h', w'],
 * which ebb_conv2d would take to [h, w]. */
EBB_API ebb_tensor ebb_conv_transpose2d(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                        ebb_conv_transpose2d_options options);

typedef struct ebb_pool2d_options {
    int64_t kernel_size[2]; /* required */
    int64_t stride[2];      /* {0, 0} means the kernel size */
    int64_t padding[2];     /* at most half the kernel size */
    int64_t dilation[2];    /* {0, 0} means 1 */
    bool ceil_mode;         /* keeps a last window that hangs over the edge */
} ebb_pool2d_options;

/* The greatest element of each window: [batch, channels, h, w] gives [batch, channels, h', w'].
 * Of equal elements the first gets the gradient; NaN wins. */
EBB_API ebb_tensor ebb_max_pool2d(ebb_tensor x, ebb_pool2d_options options);

/* The same. `indices` gets each winner's int64 index in its plane, as a temporary. */
EBB_API ebb_tensor ebb_max_pool2d_with_indices(ebb_tensor x, ebb_pool2d_options options,
                                               ebb_tensor *indices);

typedef struct ebb_avg_pool2d_options {
    int64_t kernel_size[2], stride[2], padding[2]; /* as for ebb_max_pool2d */
    bool ceil_mode;
    bool exclude_padding; /* from the number that a window's sum is divided by */
    int64_t divisor;      /* in place of that number, unless 0 */
} ebb_avg_pool2d_options;

/* The mean of each window. */
EBB_API ebb_tensor ebb_avg_pool2d(ebb_tensor x, ebb_avg_pool2d_options options);

/* The means of as many windows as make the result `height` by `width`. */
EBB_API ebb_tensor ebb_adaptive_avg_pool2d(ebb_tensor x, int64_t height, int64_t width);

typedef struct ebb_pool1d_options {
    int64_t kernel_size, stride, padding, dilation;
    bool ceil_mode;
} ebb_pool1d_options;

typedef struct ebb_avg_pool1d_options {
    int64_t kernel_size, stride, padding;
    bool ceil_mode, exclude_padding;
} ebb_avg_pool1d_options;

/* The three for x [batch, channels, length]. */
EBB_API ebb_tensor ebb_max_pool1d(ebb_tensor x, ebb_pool1d_options options);
EBB_API ebb_tensor ebb_avg_pool1d(ebb_tensor x, ebb_avg_pool1d_options options);
EBB_API ebb_tensor ebb_adaptive_avg_pool1d(ebb_tensor x, int64_t length);

typedef enum ebb_interpolation {
    EBB_INTERPOLATE_NEAREST,
    EBB_INTERPOLATE_BILINEAR,
    EBB_INTERPOLATE_NEAREST_EXACT, /* takes the pixel under a result's centre, not under its corner
                                    */
    EBB_INTERPOLATE_BICUBIC,
} ebb_interpolation;

/* Give either the size or the scale. */
typedef struct ebb_interpolate_options {
    int64_t size[2];
    double scale[2];
    ebb_interpolation mode;
    /* These two are for the bilinear and bicubic modes. */
    bool align_corners; /* the corner pixels' centres stay where they are */
    bool antialias;     /* in shrinking, the filter widens to cover every pixel, as Pillow's does */
} ebb_interpolate_options;

/* Resizes [batch, channels, h, w]. */
EBB_API ebb_tensor ebb_interpolate(ebb_tensor x, ebb_interpolate_options options);

/* How ebb_grid_sample reads between pixels, and beyond the edge. */
typedef enum ebb_sample_mode {
    EBB_SAMPLE_BILINEAR,
    EBB_SAMPLE_NEAREST,
    EBB_SAMPLE_BICUBIC,
} ebb_sample_mode;

typedef enum ebb_border {
    EBB_BORDER_ZEROS,
    EBB_BORDER_REPEAT,
    EBB_BORDER_REFLECT,
} ebb_border;

#endif
