/* The geometry of a direct convolution.
 *
 * It reads a source image and makes a target: the input and the output, or for the input's gradient
 * the other way round. A band is a few rows of the target. What it reads of the source is copied
 * with its padding, so that any tap of any pixel lies at the sum of two offsets.
 *
 * With a stride, the input's pixels differ in the taps that reach them. Those that are alike form a
 * phase. Forward has only one.
 */
#ifndef OPS_KERNELS_CONV_BANDS_H
#define OPS_KERNELS_CONV_BANDS_H

#include "ops/kernels/conv/windows.h"

enum { MAX_STRIDE = 4, MAX_PHASES = MAX_STRIDE * MAX_STRIDE };

struct bands {
    const struct windows *windows;
    bool backward;    /* the source is the output's gradient */
    int64_t channels; /* of the source */
    int64_t source[2], target[2];
    int64_t phases[2];
    int64_t rows, count; /* of a band, of which the last may have fewer; bands per image */
    int64_t lead[2];     /* the source coordinates of the first band's padded copy */
    int64_t padded[2];   /* the sizes of that copy */
    int64_t plane_stride;
};

/* Its tables have an entry per pixel of a whole band, and per tap and channel. */
struct phase {
    int64_t first_row, width, taps;
    int32_t *pixel_offsets, *depth_offsets; /* in the padded copy */
    int32_t *result_offsets;                /* in a band that has each pixel's channels together */
    int32_t *weight_offsets;                /* from the weights of one target channel */
};

/* Cuts the target into bands of `rows` rows or as few more as can be. Strides are at most
 * MAX_STRIDE in backward. */
void ebbi_plan_bands(struct bands *bands, const struct windows *windows, bool backward,
                     int64_t channels, int64_t rows);

/* How many int32_t all the phases' tables take. */
int64_t ebbi_table_entries(const struct bands *bands);

/* Fills in each phase. The strides are those of a target pixel and of a source channel's weights.
 */
void ebbi_find_phases(const struct bands *bands, struct phase *phases, int32_t *tables,
                      int64_t pixel_stride, int64_t weight_stride);

/* How many of a phase's pixels a band of so many rows has. They are the first in its tables. */
static inline int64_t pixels_of(const struct bands *bands, const struct phase *phase, int64_t rows)
{
    return divide_up(rows - phase->first_row, bands->phases[HEIGHT]) * phase->width;
}

/* The source row at which a band's padded copy begins. */
static inline int64_t first_source_row(const struct bands *bands, int64_t band)
{
    int64_t row = band * bands->rows, stride = bands->windows->stride[HEIGHT];
    return bands->lead[HEIGHT] + (bands->backward ? row / stride : row * stride);
}

#endif
