/* The transforms of conv/winograd.h. Built for float32 only.
 *
 * The Toom-Cook points are 0, +-NEAR, +-FAR and infinity, in that order. The usual 1 and 2 would
 * save a few multiplications, but their matrices are worse conditioned. These points keep every
 * entry of A and B exact in binary. */
#include "ops/kernels/conv/winograd.h"

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
/* The reciprocals of the Lagrange denominators, which G carries. */
#define SCALE_0 (1 / (NEAR2 * FAR2))
#define SCALE_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define SCALE_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

/* A line's loops are unrolled, so that it stays in registers. The loops over lines are not, which
 * keeps the code a quarter of the size. */
#define UNROLLED _Pragma("GCC unroll 6")
#define ROLLED _Pragma("GCC unroll 1")

enum transform { B_TRANSPOSED, G_PLAIN, A_PLAIN, A_TRANSPOSED, G_TRANSPOSED };

INLINE vector plus_scaled(vector x, real factor, vector y)
{
    return multiply_add(splat(factor), y, x);
}

/* A polynomial at a point and at its negative, from its even and odd parts. */
INLINE void set_pair(vector *to, vector even, real point, vector odd)
{
    to[0] = plus_scaled(even, point, odd);
    to[1] = plus_scaled(even, -point, odd);
}

INLINE void transform_line(enum transform kind, vector *y, const vector *x)
{
    if (kind == B_TRANSPOSED) {
        y[0] = plus_scaled(plus_scaled(x[4], -NEAR2 - FAR2, x[2]), NEAR2 * FAR2, x[0]);
        set_pair(y + 1, plus_scaled(x[4], -FAR2, x[2]), NEAR, plus_scaled(x[3], -FAR2, x[1]));
        set_pair(y + 3, plus_scaled(x[4], -NEAR2, x[2]), FAR, plus_scaled(x[3], -NEAR2, x[1]));
        y[5] = plus_scaled(plus_scaled(x[5], -NEAR2 - FAR2, x[3]), NEAR2 * FAR2, x[1]);
    } else if (kind == G_PLAIN) {
        y[0] = x[0] * SCALE_0;
        set_pair(y + 1, plus_scaled(x[0], NEAR2, x[2]) * SCALE_NEAR, NEAR * SCALE_NEAR, x[1]);
        set_pair(y + 3, plus_scaled(x[0], FAR2, x[2]) * SCALE_FAR, FAR * SCALE_FAR, x[1]);
        y[5] = x[2];
    } else if (kind == A_PLAIN) {
        y[0] = x[0];
        set_pair(y + 1, plus_scaled(x[0], NEAR2, x[2]), NEAR, plus_scaled(x[1], NEAR2, x[3]));
        set_pair(y + 3, plus_scaled(x[0], FAR2, x[2]), FAR, plus_scaled(x[1], FAR2, x[3]));
        y[5] = x[3];
    } else if (kind == A_TRANSPOSED) {
        const vector near_sum = x[1] + x[2], near_gap = x[1] - x[2];
        const vector far_sum = x[3] + x[4], far_gap = x[3] - x[4];
        y[0] = x[0] + near_sum + far_sum;
        y[1] = plus_scaled(near_gap * NEAR, FAR, far_gap);
        y[2] = plus_scaled(near_sum * NEAR2, FAR2, far_sum);
        y[3] = plus_scaled(plus_scaled(x[5], NEAR2 * NEAR, near_gap), FAR2 * FAR, far_gap);
    } else {
        const vector near_sum = (x[1] + x[2]) * SCALE_NEAR, far_sum = (x[3] + x[4]) * SCALE_FAR;
        y[0] = plus_scaled(near_sum + far_sum, SCALE_0, x[0]);
        y[1] = plus_scaled((x[1] - x[2]) * (NEAR * SCALE_NEAR), FAR * SCALE_FAR, x[3] - x[4]);
        y[2] = plus_scaled(plus_scaled(x[5], NEAR2, near_sum), FAR2, far_sum);
    }
}

/* A square of vectors in memory. Strides count elements. */
struct square {
    real *data;
    int64_t side, row_stride, column_stride;
};

/* Transforms the columns and then the rows. Returns a vector that is 0 if the results are finite,
 * and NaN otherwise; callers that ignore it do not pay for it. */
INLINE vector transform_square(enum transform kind, struct square to, struct square from,
                               vector bias)
{
    vector middle[POINT_SIDE][POINT_SIDE], x[POINT_SIDE], y[POINT_SIDE], poison = splat(0);
    ROLLED for (int64_t column = 0; column < from.side; column++)
    {
        UNROLLED for (int64_t row = 0; row < from.side; row++) x[row] =
            load(from.data + row * from.row_stride + column * from.column_stride, LANES);
        transform_line(kind, y, x);
        UNROLLED for (int64_t row = 0; row < to.side; row++) middle[row][column] = y[row];
    }
    ROLLED for (int64_t row = 0; row < to.side; row++)
    {
        transform_line(kind, y, middle[row]);
        vector sum = splat(0);
        UNROLLED for (int64_t column = 0; column < to.side; column++)
        {
            store(to.data + row * to.row_stride + column * to.column_stride,
                  kind == A_TRANSPOSED ? y[column] + bias : y[column], LANES);
            sum = column ? sum + y[column] : y[column];
        }
        poison = plus_scaled(poison, 0, sum);
    }
    return poison;
}

INLINE bool transform_grid(enum transform kind, const struct tile_grid *tiles)
{
    const struct tile_grid grid = *tiles;
    const bool of_filters = kind == G_PLAIN || kind == G_TRANSPOSED;
    const int64_t side = of_filters ? FILTER_SIDE : kind == B_TRANSPOSED ? POINT_SIDE : TILE_SIDE;
    const int64_t line = (of_filters ? FILTER_SIDE : grid.row_stride) * LANES;
    const vector bias = kind == A_TRANSPOSED ? load(grid.bias, LANES) : splat(0);
    struct square points = {grid.points, POINT_SIDE, POINT_SIDE * grid.point_stride,
                            grid.point_stride};
    vector poison = splat(0);
    for (int64_t row = 0, tile = 0; row < grid.rows; row++)
        for (int64_t column = 0; column < grid.columns; column++, tile++) {
            struct square pixels = {grid.pixels +
                                        row * (of_filters ? FILTER_SIDE : TILE_SIDE) * line +
                                        column * TILE_SIDE * LANES,
                                    side, line, LANES};
            if (kind == G_PLAIN && grid.is_flipped)
                pixels =
                    (struct square){pixels.data + (side * side - 1) * LANES, side, -line, -LANES};
            points.data = grid.points + tile * grid.tile_stride;
            if (kind == A_TRANSPOSED || kind == G_TRANSPOSED)
                poison += transform_square(kind, pixels, points, bias);
            else
                transform_square(kind, points, pixels, bias);
        }
    return all_lanes(MASK(poison == 0));
}

static void from_sources(const struct tile_grid *grid)
{
    transform_grid(B_TRANSPOSED, grid);
}

static void from_filters(const struct tile_grid *grid)
{
    transform_grid(G_PLAIN, grid);
}

static void from_gradients(const struct tile_grid *grid)
{
    transform_grid(A_PLAIN, grid);
}

static bool to_results(const struct tile_grid *grid)
{
    return transform_grid(A_TRANSPOSED, grid);
}

static bool to_filters(const struct tile_grid *grid)
{
    return transform_grid(G_TRANSPOSED, grid);
}

const struct winograd_kernels VARIANT(winograd) = {from_sources, from_filters, from_gradients,
                                                   to_results, to_filters};

#else
/* The portable level is the reference, and never takes this algorithm. */
const struct winograd_kernels VARIANT(winograd) = {0};
#endif
