/* The transforms of Winograd's minimal filtering algorithm F(4x4, 3x3), in float32.
 *
 * With d a 6x6 tile of the source and g a 3x3 filter, the tile's 4x4 results are
 *
 *   y = A^T [(G g G^T) * (B^T d B)] A,  where * multiplies the 36 points one by one
 *
 * and the filter's gradient is G^T [(A dy A^T) * (B^T d B)] G. Each vector lane holds a channel. */
#ifndef OPS_KERNELS_CONV_WINOGRAD_H
#define OPS_KERNELS_CONV_WINOGRAD_H

#include "ops/kernels/machine.h"

enum { FILTER_SIDE = 3, TILE_SIDE = 4, POINT_SIDE = 6, POINTS = POINT_SIDE * POINT_SIDE };

/* A grid of tiles, as pixels in an interleaved buffer (lanes.h) and as points. Filters are a grid
 * of one column, with their nine taps in a row. */
struct tile_grid {
    int64_t rows, columns; /* of tiles */
    float *pixels;
    int64_t row_stride; /* of the pixels, in vectors */
    float *points;
    int64_t tile_stride, point_stride; /* of the points, in elements */
    const float *bias;                 /* a vector that to_results adds */
    bool is_flipped;                   /* from_filters reverses the taps */
};

/* Those that leave the points return whether all that they wrote is finite. */
struct winograd_kernels {
    void (*from_sources)(const struct tile_grid *grid);   /* B^T d B */
    void (*from_filters)(const struct tile_grid *grid);   /* G g G^T */
    void (*from_gradients)(const struct tile_grid *grid); /* A dy A^T */
    bool (*to_results)(const struct tile_grid *grid);     /* A^T m A */
    bool (*to_filters)(const struct tile_grid *grid);     /* G^T m G */
};

DECLARE_KERNELS(winograd);

#endif
