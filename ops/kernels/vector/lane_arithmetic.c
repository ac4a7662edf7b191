/* Arithmetic on interleaved buffers, which have a plane in each lane: the microkernel of depthwise
 * convolution, separable resampling and max pooling. */
#include "ops/kernels/conv/lanes.h"
#include "ops/kernels/vector/simd.h"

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

static SMALL_IF_PORTABLE void multiply(const struct lane_product *product)
{
    const struct lane_product own = *product;
    int64_t first = 0;
    for (; own.rows - first > FEW_ROWS; first += MOST_ROWS)
        multiply_rows(&own, first, MOST_ROWS);
    if (first < own.rows)
        multiply_rows(&own, first, FEW_ROWS);
}

/* Lines of vectors. `along` is the stride within a line, and `across` that between lines. */
struct lines {
    real *data;
    int64_t along, across;
};

/* Blends `count` lines, which is a compile-time constant, so that they share each weight. */
INLINE void blend_lines(real *to, int64_t to_across, struct lines from,
                        const struct sources *sources, int count)
{
    vector sums[FEW_ROWS] = {0};
    for (int64_t step = 0; step < sources->count; step++) {
        const vector weight = splat((real)sources->weights[step]);
        for (int line = 0; line < count; line++)
            sums[line] =
                multiply_add(load(from.data + step * from.along + line * from.across, LANES),
                             weight, sums[line]);
    }
    for (int line = 0; line < count; line++)
        store(to + line * to_across, sums[line], LANES);
}

/* One pass, along `count` lines. `origin` is the source index at which those of `from` begin. */
static SMALL_IF_PORTABLE void resample_lines(struct lines to, struct lines from, int64_t count,
                                             const struct sources *table, struct range indices,
                                             int64_t origin)
{
    for (int64_t index = indices.first; index < indices.end; index++, to.data += to.along) {
        const struct sources sources = table[index];
        real *first = from.data + (sources.count ? sources.first - origin : 0) * from.along;
        int64_t line = 0;
        for (; line + FEW_ROWS <= count; line += FEW_ROWS)
            blend_lines(to.data + line * to.across, to.across,
                        (struct lines){first + line * from.across, from.along, from.across},
                        &sources, FEW_ROWS);
        for (; line < count; line++)
            blend_lines(to.data + line * to.across, 0,
                        (struct lines){first + line * from.across, from.along}, &sources, 1);
    }
}

static SMALL_IF_PORTABLE void resample(const struct lane_tile *tile,
                                       const struct sources *const sources[2])
{
    const int64_t columns = length_of(tile->from[WIDTH]), width = columns * LANES;
    const struct sources *row = &sources[HEIGHT][tile->to[HEIGHT].first];
    const bool keeps_row =
        length_of(tile->to[HEIGHT]) == 1 && row->count == 1 && *row->weights == 1;
    if (!keeps_row)
        resample_lines((struct lines){tile->extra, width, LANES},
                       (struct lines){(real *)tile->source, width, LANES}, columns, sources[HEIGHT],
                       tile->to[HEIGHT], tile->from[HEIGHT].first);
    resample_lines((struct lines){tile->result, LANES, length_of(tile->to[WIDTH]) * LANES},
                   (struct lines){keeps_row ? (real *)tile->source : tile->extra, LANES, width},
                   length_of(tile->to[HEIGHT]), sources[WIDTH], tile->to[WIDTH],
                   tile->from[WIDTH].first);
}

static __attribute__((noinline)) struct range taps_at_edge(int64_t start, int64_t dilation,
                                                           int64_t count, int64_t size)
{
    return dilation == 1 ? steps_inside(start, 1, count, size)
                         : steps_inside(start, dilation, count, size);
}

/* The taps of a window that lie inside the image. Most windows lie wholly inside, and need no
 * division. */
INLINE struct range taps_inside(const struct windows *windows, int axis, int64_t start)
{
    const int64_t count = windows->kernel[axis], dilation = windows->dilation[axis];
    if (start >= 0 && start + (count - 1) * dilation < windows->input[axis])
        return (struct range){0, count};
    return taps_at_edge(start, dilation, count, windows->input[axis]);
}

/* As in PyTorch, the first of equal values wins, and so does the last NaN. NaNs are tracked
 * apart, so that each step waits for only one instruction of the step before. */
static SMALL_IF_PORTABLE void find_maxima(const struct lane_tile *tile,
                                          const struct windows *geometry)
{
    const struct windows windows = *geometry;
    const struct lane_tile own = *tile;
    const int64_t step = windows.dilation[WIDTH] * own.strides[WIDTH];
    real *result = own.result, *taps = own.extra;
    for (int64_t row = own.to[HEIGHT].first; row < own.to[HEIGHT].end; row++) {
        const int64_t top = tap_coordinate(&windows, HEIGHT, row, 0);
        const struct range rows = taps_inside(&windows, HEIGHT, top);
        for (int64_t column = own.to[WIDTH].first; column < own.to[WIDTH].end; column++) {
            const int64_t left = tap_coordinate(&windows, WIDTH, column, 0);
            const struct range columns = taps_inside(&windows, WIDTH, left);
            vector greatest = splat(-INFINITY);
            vector first_tap = splat((real)(rows.first * windows.kernel[WIDTH] + columns.first));
            vector best = first_tap, last_nan = splat(0), nan_tap = splat(0);
            for (int64_t y = rows.first; y < rows.end; y++) {
                const int64_t line = (top + y * windows.dilation[HEIGHT] - own.from[HEIGHT].first) *
                                         own.strides[HEIGHT] +
                                     (left - own.from[WIDTH].first) * own.strides[WIDTH];
                vector tap = first_tap;
                for (int64_t x = columns.first; x < columns.end; x++) {
                    const int64_t pixel = line + x * step;
                    const vector value = load((const real *)own.source + pixel, LANES);
                    best = choose(MASK(value > greatest), tap, best);
                    greatest = at_least(greatest, value);
                    last_nan = choose(is_nan(value), value, last_nan);
                    nan_tap = choose(is_nan(value), tap, nan_tap);
                    tap += 1;
                }
                first_tap += (real)windows.kernel[WIDTH];
            }
            store(result, choose(is_nan(last_nan), last_nan, greatest), LANES);
            store(taps, choose(is_nan(last_nan), nan_tap, best), LANES);
            result += LANES;
            taps += LANES;
        }
    }
}

const struct lane_arithmetic_kernels VARIANT(lane_arithmetic) = {multiply, resample, find_maxima};
