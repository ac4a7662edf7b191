/* The geometry that convolution and pooling share. */
#ifndef OPS_IMAGE_WINDOWS_H
#define OPS_IMAGE_WINDOWS_H

#include "ops/common/slabs.h"
#include "ops/kernels/conv/planewise.h"

/* Reads an attribute of one number for both axes, or one for each, none below `lowest`. An empty
 * list leaves `pair` as it is. */
ebb_status ebbi_pair_attribute(const ebb_call *call, int attribute, int64_t lowest,
                               int64_t pair[2]);

/* The attribute for a pair of options, in which {0, 0} means the default. */
static inline ebb_value pair_value(const int64_t pair[2])
{
    return (ebb_value){.integers = {pair, pair[HEIGHT] || pair[WIDTH] ? 2 : 0}};
}

/* Reads the attributes kernel_size, stride and padding, which are a pooling op's first three. */
ebb_status ebbi_pooling_windows(const ebb_call *call, struct windows *windows);

/* The compose function of an op on [..., length]: the 2-d op that is its user data, on images of
 * height
 * 1. Its inputs and attributes are the first of that op's. */
ebb_status ebbi_compose_in_2d(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs);

/* The gradient of a bias, from that of the images. */
static inline ebb_tensor sum_per_channel(ebb_tensor images)
{
    ebb_integers all_but_channels = EBB_INTEGERS(-1, -2, 0);
    all_but_channels.count = ebb_rank(images) > 3 ? 3 : 2;
    return ebb_sum_over(images, all_but_channels, false);
}

/* The attribute for one option, in which 0 means the default. */
static inline ebb_value single_value(const int64_t *option)
{
    return (ebb_value){.integers = {option, *option != 0}};
}

/* Sets the input and output sizes of `windows`, whose other fields are set, for an input of images
 * [batch, channels, h, w] or [channels, h, w]. `result` gets its shape with the output's sizes. */
ebb_status ebbi_place_windows(const ebb_call *call, int input, bool ceil_mode,
                              struct windows *windows, ebb_shape *result);

/* Runs a float32 or float64 kernel whose operands are all images, plane for plane. 16-bit ones pass
 * through it in slabs, and input 0 is copied if it is strided. */
ebb_status ebbi_run_by_planes(ebb_call *call, ebb_status (*forward)(ebb_call *call));

/* Runs work with a plane per vector lane, or returns false if it does not suit those kernels. A
 * failure is left in the context. */
bool ebbi_try_planewise(ebb_call *call, const struct planewise *work);

#endif
