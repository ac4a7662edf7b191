/* Plans the bands of a direct convolution, and builds each phase's tables of offsets. bands.h
 * defines the terms. */
#include "ops/kernels/conv/bands.h"

#include "ops/kernels/gemm/microkernel.h"

static int64_t divide_down(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static void plan_axis(struct bands *bands, int axis, int64_t length)
{
    const struct windows *windows = bands->windows;
    int64_t stride = windows->stride[axis], padding = windows->padding[axis];
    int64_t reach = (windows->kernel[axis] - 1) * windows->dilation[axis];
    bands->lead[axis] = bands->backward ? divide_down(padding - reach, stride) : -padding;
    bands->padded[axis] = bands->backward
                              ? divide_down(length - 1 + padding, stride) - bands->lead[axis] + 1
                              : (length - 1) * stride + reach + 1;
}

void ebbi_plan_bands(struct bands *bands, const struct windows *windows, bool backward,
                     int64_t channels, int64_t rows)
{
    *bands = (struct bands){windows, backward, channels};
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        bands->source[axis] = backward ? windows->output[axis] : windows->input[axis];
        bands->target[axis] = backward ? windows->input[axis] : windows->output[axis];
        bands->phases[axis] = backward ? windows->stride[axis] : 1;
    }
    int64_t height = bands->target[HEIGHT], phases = bands->phases[HEIGHT];
    bands->rows = divide_up(divide_up(height, divide_up(height, rows)), phases) * phases;
    bands->count = divide_up(height, bands->rows);
    plan_axis(bands, HEIGHT, bands->rows);
    plan_axis(bands, WIDTH, bands->target[WIDTH]);
    bands->pixel_stride = 1;
    bands->plane_stride = spread_stride(area(bands->padded));
}

int64_t ebbi_table_entries(const struct bands *bands)
{
    return 2 *
           (bands->rows * bands->target[WIDTH] + bands->channels * area(bands->windows->kernel));
}

/* Along one axis, the coordinate in the padded copy that a tap reads for the first pixel of a
 * phase. It is -1 if the tap reaches no pixel of that phase. */
static int64_t tap_position(const struct bands *bands, int axis, int64_t phase, int64_t tap)
{
    const struct windows *windows = bands->windows;
    if (!bands->backward)
        return tap * windows->dilation[axis];
    int64_t spread = phase + windows->padding[axis] - tap * windows->dilation[axis];
    return spread % windows->stride[axis] ? -1 : spread / windows->stride[axis] - bands->lead[axis];
}

static int32_t *list_pixels(const struct bands *bands, struct phase *phase, int64_t first_column,
                            int32_t *tables, int64_t pixel_stride)
{
    const int64_t *step = bands->backward ? (const int64_t[]){1, 1} : bands->windows->stride;
    int64_t count = pixels_of(bands, phase, bands->rows);
    int32_t *pixels = phase->pixel_offsets = tables,
            *results = phase->result_offsets = tables + count;
    for (int64_t row = 0; row < bands->rows / bands->phases[HEIGHT]; row++) {
        int64_t first = (phase->first_row + row * bands->phases[HEIGHT]) * bands->target[WIDTH];
        for (int64_t column = 0; column < phase->width; column++) {
            *pixels++ =
                (int32_t)((row * step[HEIGHT] * bands->padded[WIDTH] + column * step[WIDTH]) *
                          bands->pixel_stride);
            *results++ =
                (int32_t)((first + first_column + column * bands->phases[WIDTH]) * pixel_stride);
        }
    }
    return tables + 2 * count;
}

static int32_t *list_taps(const struct bands *bands, struct phase *phase, int64_t first_column,
                          int32_t *tables, int64_t weight_stride)
{
    const int64_t *kernel = bands->windows->kernel;
    int64_t counts[2] = {0}, first[2] = {phase->first_row, first_column};
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        for (int64_t tap = 0; tap < kernel[axis]; tap++)
            counts[axis] += tap_position(bands, axis, first[axis], tap) >= 0;
    phase->taps = area(counts);
    int64_t k = phase->taps * bands->channels, index = 0;
    phase->k_offsets = tables;
    phase->weight_offsets = tables + k;
    for (int64_t tap = 0; tap < area(kernel); tap++) {
        int64_t row = tap_position(bands, HEIGHT, first[HEIGHT], tap / kernel[WIDTH]);
        int64_t column = tap_position(bands, WIDTH, first[WIDTH], tap % kernel[WIDTH]);
        if (row < 0 || column < 0)
            continue;
        for (int64_t channel = 0; channel < bands->channels; channel++) {
            phase->k_offsets[channel * phase->taps + index] =
                (int32_t)(channel * bands->plane_stride +
                          (row * bands->padded[WIDTH] + column) * bands->pixel_stride);
            phase->weight_offsets[channel * phase->taps + index] =
                (int32_t)(channel * weight_stride + tap);
        }
        index++;
    }
    return tables + 2 * k;
}

void ebbi_find_phases(const struct bands *bands, struct phase *phases, int32_t *tables,
                      int64_t pixel_stride, int64_t weight_stride)
{
    for (int64_t number = 0; number < area(bands->phases); number++) {
        int64_t first_column = number % bands->phases[WIDTH];
        struct phase *phase = &phases[number];
        phase->first_row = number / bands->phases[WIDTH];
        phase->width = divide_up(bands->target[WIDTH] - first_column, bands->phases[WIDTH]);
        tables = list_pixels(bands, phase, first_column, tables, pixel_stride);
        tables = list_taps(bands, phase, first_column, tables, weight_stride);
    }
}
