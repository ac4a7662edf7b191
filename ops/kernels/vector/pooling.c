/* Max pooling with its argmax, and the gather and scatter that its gradients need. Scalar loops
 * take any window. The usual one, 2x2 with a stride of 2, has a SIMD path with a window per
 * lane. */
#include "ops/kernels/conv/windows.h"
#include "ops/kernels/vector/simd.h"

static void set_tap(const struct pooling *pooling, int64_t window, int64_t tap)
{
    if (pooling->wide_taps)
        ((int32_t *)pooling->taps)[window] = (int32_t)tap;
    else
        ((uint8_t *)pooling->taps)[window] = (uint8_t)tap;
}

/* The offset in its plane of the pixel that a window's winning tap reads, or -1 if there is none.
 * `window` counts through all planes. */
INLINE int64_t winner(const struct pooling *pooling, int64_t window, int64_t row, int64_t column)
{
    const struct windows *windows = &pooling->windows;
    const uint32_t tap = pooling->wide_taps ? ((const uint32_t *)pooling->taps)[window]
                                            : ((const uint8_t *)pooling->taps)[window];
    const uint32_t width = (uint32_t)windows->kernel[WIDTH];
    const uint32_t tap_row = tap < width && windows->kernel[HEIGHT] == 1 ? 0 : tap / width;
    if (tap_row >= windows->kernel[HEIGHT])
        return -1;
    int64_t y = tap_coordinate(windows, HEIGHT, row, tap_row);
    int64_t x = tap_coordinate(windows, WIDTH, column, tap - tap_row * width);
    if (y < 0 || y >= windows->input[HEIGHT] || x < 0 || x >= windows->input[WIDTH])
        return -1;
    return y * windows->input[WIDTH] + x;
}

static struct range taps_inside(const struct windows *windows, int axis, int64_t window)
{
    return steps_inside(tap_coordinate(windows, axis, window, 0), windows->dilation[axis],
                        windows->kernel[axis], windows->input[axis]);
}

static void find_in_row(const struct pooling *pooling, int64_t plane, int64_t row)
{
    const struct windows *windows = &pooling->windows;
    const real *image = (const real *)pooling->images + plane * area(windows->input);
    struct range rows = taps_inside(windows, HEIGHT, row);
    for (int64_t column = 0; column < windows->output[WIDTH]; column++) {
        struct range columns = taps_inside(windows, WIDTH, column);
        real greatest = -INFINITY;
        int64_t best = rows.first * windows->kernel[WIDTH] + columns.first;
        for (int64_t y = rows.first; y < rows.end; y++) {
            const real *line =
                image + tap_coordinate(windows, HEIGHT, row, y) * windows->input[WIDTH];
            for (int64_t x = columns.first; x < columns.end; x++) {
                real value = line[tap_coordinate(windows, WIDTH, column, x)];
                if (value > greatest || isnan(value)) {
                    greatest = value;
                    best = y * windows->kernel[WIDTH] + x;
                }
            }
        }
        int64_t window = (plane * windows->output[HEIGHT] + row) * windows->output[WIDTH] + column;
        ((real *)pooling->pooled)[window] = greatest;
        set_tap(pooling, window, best);
    }
}

#if VECTOR_BYTES

#if LANES == 2
#define EVERY_SECOND(n) n, n + 2
#define ALTERNATING(n) n, n + LANES
#elif LANES == 4
#define EVERY_SECOND(n) n, n + 2, n + 4, n + 6
#define ALTERNATING(n) n, n + LANES, n + 1, n + 1 + LANES
#else
#define FOUR_SECONDS(n) n, n + 2, n + 4, n + 6
#define TWO_PAIRS(n) n, n + LANES, n + 1, n + 1 + LANES
#if LANES == 8
#define EVERY_SECOND(n) FOUR_SECONDS(n), FOUR_SECONDS(n + 8)
#define ALTERNATING(n) TWO_PAIRS(n), TWO_PAIRS(n + 2)
#else
#define EVERY_SECOND(n) \
    FOUR_SECONDS(n), FOUR_SECONDS(n + 8), FOUR_SECONDS(n + 16), FOUR_SECONDS(n + 24)
#define ALTERNATING(n) TWO_PAIRS(n), TWO_PAIRS(n + 2), TWO_PAIRS(n + 4), TWO_PAIRS(n + 6)
#endif
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

typedef uint8_t tap_bytes __attribute__((vector_size(LANES)));

INLINE void find_in_vector(const real *top, int64_t width, real *pooled, uint8_t *taps, int lanes)
{
    int low_lanes = (int)minimum(2 * (int64_t)lanes, LANES), high_lanes = 2 * lanes - low_lanes;
    vector greatest = splat(-INFINITY);
    mask best = {0};
    for (real_bits y = 0; y < 2; y++) {
        const real *line = top + y * width;
        vector low = load(line, low_lanes), high = load(line + low_lanes, high_lanes);
        vector values[2] = {SHUFFLE(low, high, EVERY_SECOND(0)),
                            SHUFFLE(low, high, EVERY_SECOND(1))};
        for (int x = 0; x < 2; x++) {
            mask wins = MASK(values[x] > greatest) | is_nan(values[x]);
            greatest = choose(wins, values[x], greatest);
            best = (wins & (2 * y + x)) | (~wins & best);
        }
    }
    store(pooled, greatest, lanes);
    tap_bytes bytes = __builtin_convertvector(best, tap_bytes);
    memcpy(taps, &bytes, (size_t)lanes);
}

INLINE void scatter_vector(real *top, int64_t width, const real *pooled, const uint8_t *taps,
                           int lanes)
{
    int low_lanes = (int)minimum(2 * (int64_t)lanes, LANES), high_lanes = 2 * lanes - low_lanes;
    tap_bytes bytes = {0};
    memcpy(&bytes, taps, (size_t)lanes);
    mask best = __builtin_convertvector(bytes, mask);
    vector value = load(pooled, lanes);
    for (real_bits y = 0; y < 2; y++) {
        vector left = choose(MASK(best == 2 * y), value, splat(0));
        vector right = choose(MASK(best == 2 * y + 1), value, splat(0));
        real *line = top + y * width;
        store(line, SHUFFLE(left, right, ALTERNATING(0)), low_lanes);
        store(line + low_lanes, SHUFFLE(left, right, ALTERNATING(LANES / 2)), high_lanes);
    }
}

INLINE void halve_planes(const struct pooling *pooling, int64_t begin, int64_t end, bool scattering)
{
    const struct windows *windows = &pooling->windows;
    int64_t width = windows->input[WIDTH], columns = windows->output[WIDTH];
    for (int64_t plane = begin; plane < end; plane++) {
        real *image = (real *)pooling->images + plane * area(windows->input);
        if (scattering && area(windows->input) != 4 * area(windows->output))
            memset(image, 0, (size_t)area(windows->input) * sizeof *image);
        for (int64_t row = 0; row < windows->output[HEIGHT]; row++) {
            int64_t window = plane * area(windows->output) + row * columns;
            real *top = image + 2 * row * width, *pooled = (real *)pooling->pooled + window;
            uint8_t *taps = (uint8_t *)pooling->taps + window;
            if (scattering)
                FOR_VECTORS(columns, scatter_vector(top + 2 * index, width, pooled + index,
                                                    taps + index, lanes));
            else
                FOR_VECTORS(columns, find_in_vector(top + 2 * index, width, pooled + index,
                                                    taps + index, lanes));
        }
    }
}

/* Runs the 2x2 path, or returns false if the windows are of another kind. */
INLINE bool halve(const struct pooling *pooling, int64_t begin, int64_t end, bool scattering)
{
    if (!is_halving(&pooling->windows))
        return false;
    halve_planes(pooling, begin, end, scattering);
    return true;
}

#else
#define halve(pooling, begin, end, scattering) false
#endif

static void find_maxima(void *job, int64_t begin, int64_t end, int part)
{
    const struct pooling *pooling = job;
    if (halve(pooling, begin, end, false))
        return;
    for (int64_t plane = begin; plane < end; plane++)
        for (int64_t row = 0; row < pooling->windows.output[HEIGHT]; row++)
            find_in_row(pooling, plane, row);
}

/* Reads each window's winning pixel, or with `scattering` adds to it. */
INLINE void visit_winners(const struct pooling *job, int64_t begin, int64_t end, bool scattering)
{
    const struct pooling pooling = *job;
    const int64_t pixels = area(pooling.windows.input), *size = pooling.windows.output;
    real *pooled = pooling.pooled;
    for (int64_t plane = begin, window = begin * area(size); plane < end; plane++) {
        real *image = (real *)pooling.images + plane * pixels;
        if (scattering)
            memset(image, 0, (size_t)pixels * sizeof *image);
        for (int64_t row = 0; row < size[HEIGHT]; row++)
            for (int64_t column = 0; column < size[WIDTH]; column++, window++) {
                const int64_t pixel = winner(&pooling, window, row, column);
                if (!scattering)
                    pooled[window] = pixel < 0 ? 0 : image[pixel];
                else if (pixel >= 0)
                    image[pixel] += pooled[window];
            }
    }
}

static void gather(void *job, int64_t begin, int64_t end, int part)
{
    visit_winners(job, begin, end, false);
}

static void scatter(void *job, int64_t begin, int64_t end, int part)
{
    const struct pooling *pooling = job;
    if (!halve(pooling, begin, end, true))
        visit_winners(pooling, begin, end, true);
}

const struct pooling_kernels VARIANT(pooling) = {find_maxima, gather, scatter};
