/* The geometry of a direct convolution: bands, phases and their tables of offsets.
 *
 * The convolution reads a source image and writes a target image. Those are the input and the
 * output, or for the input's gradient the output's gradient and the input's. A band is a few rows
 * of the target. The source rows that a band reads, halo included, are copied with explicit zero
 * padding. Any tap of any target pixel then lies at the pixel's offset plus the tap's offset, with
 * no bounds check.
 *
 * The input gradient of a strided convolution is a transposed convolution, in which different
 * pixels are reached by different taps. The pixels whose coordinates are equal modulo the stride
 * share their taps, and form a phase (the polyphase decomposition). Each phase is a dense GEMM, so
 * no zeros are inserted between the source's pixels. The output and the weight's gradient have a
 * single phase. */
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
    int64_t rows, count; /* rows per band, where the last may have fewer; bands per image */
    int64_t lead[2];     /* the source coordinates at which the first band's padded copy begins */
    int64_t padded[2];   /* the sizes of that copy */
    /* Between the channels of that copy, and between its pixels. The copy is planned as a plane per
     * channel. The caller may change both strides before it asks for the tables. */
    int64_t plane_stride, pixel_stride;
};

/* The offset tables of one phase. pixel_offsets and result_offsets have an entry per pixel of the
 * phase in a full band. k_offsets and weight_offsets have one per step of K, which is a source
 * channel and a tap. */
struct phase {
    int64_t first_row, width, taps;
    int32_t *pixel_offsets, *k_offsets; /* in the padded copy */
    int32_t *result_offsets;            /* in a channels-last copy of the target's band */
    int32_t *weight_offsets;            /* from the weights of one target channel */
};

/* Cuts the target into the fewest bands of at most `rows` rows, evens them out, and rounds their
 * height up to whole phases. */
void ebbi_plan_bands(struct bands *bands, const struct windows *windows, bool backward,
                     int64_t channels, int64_t rows);

/* How many int32_t all the phases' tables take. */
int64_t ebbi_table_entries(const struct bands *bands);

/* Fills in each phase, with its tables in `tables`. `pixel_stride` is the distance between pixels
 * of the channels-last band, and `weight_stride` that between the weights of two source
 * channels. */
void ebbi_find_phases(const struct bands *bands, struct phase *phases, int32_t *tables,
                      int64_t pixel_stride, int64_t weight_stride);

/* How many of a phase's pixels lie in a band of `rows` rows. Those pixels come first in the phase's
 * tables, so a short last band uses the same tables. */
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
