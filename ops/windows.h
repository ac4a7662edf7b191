/* The geometry that convolution and pooling share. */
#ifndef OPS_WINDOWS_H
#define OPS_WINDOWS_H

#include "ops/kernels/windows.h"
#include "ops/support.h"

/* Reads an attribute of one number for both axes, or one for each, none below `lowest`. An empty
 * list leaves `pair` as it is. */
ebb_status ebbi_pair_attribute(const ebb_call *call, int attribute, int64_t lowest,
                               int64_t pair[2]);

/* The attribute for a pair of options, in which {0, 0} means the default. */
static inline ebb_value pair_value(const int64_t pair[2])
{
    return (ebb_value){.integers = {pair, pair[HEIGHT] || pair[WIDTH] ? 2 : 0}};
}

/* Sets the input and output sizes of `windows`, whose other fields are set, for an input of images
 * [batch, channels, h, w] or [channels, h, w]. `result` gets its shape with the output's sizes. */
ebb_status ebbi_place_windows(const ebb_call *call, int input, bool ceil_mode,
                              struct windows *windows, ebb_shape *result);

#endif
