/* im2col and col2im, for one tile of windows. Both are the same loops, which move one tap of one
 * channel at a time; `to_image` chooses the direction at compile time. */
#include "ops/kernels/conv/windows.h"
#include "ops/kernels/vector/simd.h"

/* One tap, across all the windows of a tile. */
struct tap {
    int64_t row, column;  /* the pixel that the tap reads in the image's first window */
    struct range columns; /* the windows of an output row in which the tap is not padding */
};

INLINE void clear(real *to, int64_t count)
{
    FOR_VECTORS(count, store(to + index, splat(0), lanes));
}

/* Copies strided pixels into a row of the matrix, or with `to_image` adds that row to the
 * pixels. */
INLINE void exchange(real *matrix, real *pixels, int64_t count, int64_t stride, bool to_image)
{
    if (stride == 1 && to_image)
        FOR_VECTORS(count, store(pixels + index,
                                 load(pixels + index, lanes) + load(matrix + index, lanes), lanes));
    else if (stride == 1)
        FOR_VECTORS(count, store(matrix + index, load(pixels + index, lanes), lanes));
    else if (to_image)
        for (int64_t index = 0; index < count; index++)
            pixels[index * stride] += matrix[index];
    else
        for (int64_t index = 0; index < count; index++)
            matrix[index] = pixels[index * stride];
}

INLINE void exchange_by_rows(const struct patches *patches, struct tap tap, real *matrix,
                             real *plane, bool to_image)
{
    const struct windows *windows = patches->windows;
    int64_t width = windows->output[WIDTH], stride = windows->stride[WIDTH];
    int64_t row = patches->first / width, start = patches->first % width;
    for (int64_t left = patches->count; left > 0; row++, start = 0) {
        int64_t stop = minimum(width, start + left), y = tap.row + row * windows->stride[HEIGHT];
        int64_t first = maximum(start, tap.columns.first), end = minimum(stop, tap.columns.end);
        if (!to_image)
            clear(matrix, stop - start);
        if (y >= 0 && y < windows->input[HEIGHT] && first < end)
            exchange(matrix + (first - start),
                     plane + (y * windows->input[WIDTH] + tap.column + first * stride), end - first,
                     stride, to_image);
        matrix += stop - start;
        left -= stop - start;
    }
}

static void clear_columns(const struct patches *patches, real *matrix, int64_t tile_column,
                          int64_t first, int64_t end)
{
    int64_t width = patches->windows->output[WIDTH], count = patches->count;
    for (int64_t column = first - tile_column; column < end - tile_column; column++)
        for (int64_t index = column < 0 ? column + width : column; index < count; index += width)
            matrix[index] = 0;
}

/* The fast path for stride 1 and an output as wide as the input. A tap's row of the matrix is then
 * the input plane itself, shifted, so one long copy replaces many short ones. The columns that wrap
 * around to another row of the image are padding, and are zeroed in the matrix. */
INLINE void exchange_shifted(const struct patches *patches, struct tap tap, int64_t tile_column,
                             real *matrix, real *plane, bool to_image)
{
    const struct windows *windows = patches->windows;
    int64_t width = windows->input[WIDTH];
    int64_t shift = patches->first + tap.row * width + tap.column;
    struct range inside = steps_inside(shift, 1, patches->count, area(windows->input));
    if (!to_image) {
        clear(matrix, inside.first);
        if (inside.first < inside.end)
            exchange(matrix + inside.first, plane + (shift + inside.first),
                     inside.end - inside.first, 1, false);
        clear(matrix + inside.end, patches->count - inside.end);
    }
    clear_columns(patches, matrix, tile_column, 0, tap.columns.first);
    clear_columns(patches, matrix, tile_column, tap.columns.end, width);
    if (to_image && inside.first < inside.end)
        exchange(matrix + inside.first, plane + (shift + inside.first), inside.end - inside.first,
                 1, true);
}

INLINE void exchange_taps(const struct patches *patches, bool to_image)
{
    const struct windows *windows = patches->windows;
    bool shifted = windows->stride[HEIGHT] == 1 && windows->stride[WIDTH] == 1 &&
                   windows->output[WIDTH] == windows->input[WIDTH];
    int64_t taps = area(windows->kernel), tile_column = patches->first % windows->output[WIDTH];
    for (int64_t index = 0; index < taps; index++) {
        struct tap tap = {
            .row = tap_coordinate(windows, HEIGHT, 0, index / windows->kernel[WIDTH]),
            .column = tap_coordinate(windows, WIDTH, 0, index % windows->kernel[WIDTH]),
        };
        tap.columns = steps_inside(tap.column, windows->stride[WIDTH], windows->output[WIDTH],
                                   windows->input[WIDTH]);
        for (int64_t channel = 0; channel < patches->channels; channel++) {
            real *matrix = (real *)patches->matrix + (channel * taps + index) * patches->count;
            real *plane = (real *)patches->image + channel * area(windows->input);
            if (shifted)
                exchange_shifted(patches, tap, tile_column, matrix, plane, to_image);
            else
                exchange_by_rows(patches, tap, matrix, plane, to_image);
        }
    }
}

static void im2col(const struct patches *patches)
{
    exchange_taps(patches, false);
}

static void col2im(const struct patches *patches)
{
    exchange_taps(patches, true);
}

const struct im2col_kernels VARIANT(im2col) = {im2col, col2im};
