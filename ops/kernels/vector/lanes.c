/* Interleaving planes into vector lanes (the nChw16c layout of oneDNN) and back, and the
 * microkernel of depthwise convolution. Arithmetic on an interleaved buffer fills every lane,
 * however small the planes are and whatever the windows' stride is. */
#include "ops/kernels/conv/lanes.h"

#include "ops/kernels/vector/transpose.h"

/* Planes are read this many elements ahead: a hardware prefetcher is slow to pick up a short run in
 * each of many planes. */
enum { AHEAD = 4 * PER_LINE };

/* Transposes a contiguous square of LANES by LANES elements. */
INLINE void transpose_square(real *to, const real *from)
{
#pragma GCC unroll 4
    for (int64_t first = 0; first < LANES; first += SEGMENT)
        transpose_segments(to + first * LANES, LANES, from + first, LANES);
}

/* For planes whose rows are not contiguous, as in a channels-last image. */
static void interleave_by_pixels(real *buffer, int64_t row_stride, struct planes from)
{
    for (int64_t row = 0; row < from.rows; row++)
        for (int64_t column = 0; column < from.columns; column++) {
            const real *pixel =
                (const real *)from.data + row * from.row_stride + column * from.column_stride;
            real *to = buffer + (row * row_stride + column) * LANES;
            store(to, from.plane_stride == 1 ? load(pixel, (int)from.count) : splat(0), LANES);
            for (int64_t plane = 0; from.plane_stride != 1 && plane < from.count; plane++)
                to[plane] = pixel[plane * from.plane_stride];
        }
}

/* Pixels pass through a square on the stack. That reads each cache line once, which matters when
 * the planes' stride maps them all to one cache set. Rows that adjoin in the planes are read as one
 * run, so that narrow planes fill the square too. */
static void interleave(void *buffer, int64_t row_stride, const struct planes *planes)
{
    const struct planes from = *planes;
    if (from.column_stride != 1) {
        interleave_by_pixels(buffer, row_stride, from);
        return;
    }
    _Alignas(64) real square[LANES * LANES], turned[LANES * LANES];
    for (int64_t plane = from.count; plane < LANES; plane++)
        store(square + plane * LANES, splat(0), LANES);
    const int64_t run_rows = from.row_stride == from.columns ? from.rows : 1;
    const int64_t length = run_rows * from.columns;
    for (int64_t row = 0; row < from.rows; row += run_rows) {
        int64_t at = row * row_stride, left_in_row = from.columns;
        for (int64_t first = 0; first < length; first += LANES) {
            const real *run = (const real *)from.data + row * from.row_stride + first;
            const int pixels = (int)minimum(LANES, length - first);
            for (int64_t plane = 0; plane < from.count; plane++, run += from.plane_stride) {
                __builtin_prefetch(run + AHEAD, 0, 2);
                store(square + plane * LANES, load(run, pixels), LANES);
            }
            const bool fits_row = left_in_row >= LANES;
            transpose_square(fits_row ? (real *)buffer + at * LANES : turned, square);
            for (int64_t pixel = 0; pixel < pixels;) {
                if (!fits_row)
                    store((real *)buffer + at * LANES, load(turned + pixel * LANES, LANES), LANES);
                const int64_t step = fits_row ? LANES : 1;
                pixel += step;
                at += step;
                left_in_row -= step;
                if (left_in_row == 0) {
                    left_in_row = from.columns;
                    at += row_stride - from.columns;
                }
            }
        }
    }
}

/* A run's last square overlaps the one before it, since masked stores are slow on some CPUs. */
static void deinterleave_run(real *to, int64_t plane_stride, int64_t planes, const real *from,
                             int64_t length)
{
    _Alignas(64) real square[LANES * LANES], turned[LANES * LANES];
    const int pixels = (int)minimum(length, LANES);
    const int64_t direct = pixels == LANES ? planes / SEGMENT * SEGMENT : 0;
    for (int64_t plane = 0; plane < direct; plane += SEGMENT)
        for (int64_t next = 0; next < length; next += LANES) {
            const int64_t first = minimum(next, length - LANES);
            transpose_segments(to + plane * plane_stride + first, plane_stride,
                               from + first * LANES + plane, LANES);
        }
    if (direct == planes)
        return;
    if (pixels < LANES) {
        for (int64_t pixel = 0; pixel < LANES; pixel++)
            store(square + pixel * LANES, load(from + minimum(pixel, pixels - 1) * LANES, LANES),
                  LANES);
        from = square;
    }
    for (int64_t next = 0; next < length; next += LANES) {
        const int64_t first = minimum(next, length - pixels);
        transpose_square(turned, from + first * LANES);
        for (int64_t plane = direct; plane < planes; plane++)
            store(to + plane * plane_stride + first, load(turned + plane * LANES, LANES), pixels);
    }
}

static void deinterleave(const struct planes *to, const void *buffer, int64_t row_stride)
{
    const bool adjoin = to->row_stride == to->columns && row_stride == to->columns;
    const int64_t run_rows = adjoin ? to->rows : 1;
    for (int64_t row = 0; row < to->rows; row += run_rows)
        deinterleave_run((real *)to->data + row * to->row_stride, to->plane_stride, to->count,
                         (const real *)buffer + row * row_stride * LANES, run_rows * to->columns);
}

/* The microkernel's rows: nine hide the latency of an FMA, and are the taps of a 3x3 filter. */
enum { MOST_ROWS = 9, FEW_ROWS = 4 };

/* `rows` is a compile-time constant. Rows past the product's last repeat it, and are not stored. */
INLINE void multiply_rows(const struct lane_product *product, int64_t first, int rows)
{
    const real *left[MOST_ROWS], *right = product->right;
    vector sums[MOST_ROWS];
    const int64_t count = product->rows - first, k = product->k;
    const vector start = product->bias ? load(product->bias, LANES) : splat(0);
#pragma GCC unroll 9
    for (int row = 0; row < rows; row++) {
        const int64_t offset = product->row_offsets[first + minimum(row, count - 1)];
        left[row] = (const real *)product->left + offset * LANES;
        sums[row] = start;
    }
    const int32_t *k_offsets = product->k_offsets, *result_offsets = product->result_offsets;
    for (int64_t step = 0; step < k; step++) {
        const vector factor = load(right + step * LANES, LANES);
        const int64_t offset = (int64_t)k_offsets[step] * LANES;
#pragma GCC unroll 9
        for (int row = 0; row < rows; row++)
            sums[row] = multiply_add(load(left[row] + offset, LANES), factor, sums[row]);
    }
    real *result = product->result;
    const bool adding = product->adding;
#pragma GCC unroll 9
    for (int row = 0; row < rows; row++) {
        if (row >= count)
            break;
        real *to = result + (result_offsets ? result_offsets[first + row] : first + row) * LANES;
        store(to, adding ? sums[row] + load(to, LANES) : sums[row], LANES);
    }
}

static void multiply(const struct lane_product *product)
{
    const struct lane_product own = *product;
    int64_t first = 0;
    for (; own.rows - first > FEW_ROWS; first += MOST_ROWS)
        multiply_rows(&own, first, MOST_ROWS);
    if (first < own.rows)
        multiply_rows(&own, first, FEW_ROWS);
}

const struct lanes_kernels VARIANT(lanes) = {LANES, interleave, deinterleave, multiply};
