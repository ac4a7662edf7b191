/* Sliding-window geometry, and the kernels over it: im2col, col2im and max pooling. An image is a
 * contiguous plane per channel. */
#ifndef OPS_KERNELS_CONV_WINDOWS_H
#define OPS_KERNELS_CONV_WINDOWS_H

#include "ops/kernels/machine.h"

enum { HEIGHT, WIDTH };

/* Each pair is {height, width}. There is one window per output pixel, and a tap is one position
 * within a window, as in a filter. */
struct windows {
    int64_t input[2], output[2];
    int64_t kernel[2], stride[2], padding[2], dilation[2];
    int64_t more_padding[2]; /* at the end of each axis, beyond `padding`; it may be negative */
    bool normalises; /* in resampling: the weights of each result are scaled to a sum of 1 */
};

static inline int64_t area(const int64_t pair[2])
{
    return pair[HEIGHT] * pair[WIDTH];
}

/* The input coordinate that a tap of a window reads. For a tap in the padding, the coordinate lies
 * outside the image. */
static inline int64_t tap_coordinate(const struct windows *windows, int axis, int64_t window,
                                     int64_t tap)
{
    return window * windows->stride[axis] + tap * windows->dilation[axis] - windows->padding[axis];
}

/* The steps [first, end) of `count` for which start + step * stride lies in [0, size). */
struct range {
    int64_t first, end;
};

static inline struct range steps_inside(int64_t start, int64_t stride, int64_t count, int64_t size)
{
    int64_t first = start < 0 ? minimum(divide_up(-start, stride), count) : 0;
    int64_t end = start < size ? minimum(divide_up(size - start, stride), count) : 0;
    return (struct range){first, maximum(first, end)};
}

/* The im2col matrix of some windows of one image. It is contiguous, with a row per channel and tap,
 * and a column per window. */
struct patches {
    const struct windows *windows;
    void *image;
    int64_t channels;
    int64_t first, count; /* the windows, in row-major order */
    void *matrix;
};

struct im2col_kernels {
    void (*im2col)(const struct patches *patches); /* fills the matrix from the image */
    /* Adds the matrix to the image, and may overwrite parts of the matrix. */
    void (*col2im)(const struct patches *patches);
};

DECLARE_KERNELS(im2col);

/* Max pooling. `taps` is the argmax: the index of each window's winning tap, in row-major order. A
 * tap that is out of range is ignored. */
struct pooling {
    struct windows windows;
    void *images, *pooled;
    void *taps;
    bool wide_taps; /* int32 and not uint8 */
};

/* Whether the windows are 2x2 with a stride of 2, and all lie inside the image. */
static inline bool is_halving(const struct windows *windows)
{
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        if (windows->kernel[axis] != 2 || windows->stride[axis] != 2 ||
            windows->padding[axis] != 0 || windows->dilation[axis] != 1 ||
            2 * windows->output[axis] > windows->input[axis])
            return false;
    return true;
}

/* Each is a range_task over planes, whose job is a struct pooling. */
struct pooling_kernels {
    range_task *find_maxima; /* images to pooled and taps */
    range_task *gather;      /* images and taps to pooled */
    range_task *scatter;     /* pooled and taps to images */
};

DECLARE_KERNELS(pooling);

#endif
