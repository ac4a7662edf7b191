/* Pooling, resampling and Winograd convolution against simpler ways to the same results, over sizes
 * that reach every edge of a vector of planes and of a tile, in each layout and dtype. */
#include <math.h>

#include "support/testing.h"

static const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_FLOAT64, EBB_BFLOAT16, EBB_FLOAT32,
                                   EBB_FLOAT16};

static int64_t draw(int64_t low, int64_t high)
{
    return (int64_t)take_item(ebb_randint(context, low, high + 1, EBB_SCALAR_SHAPE));
}

/* Small whole numbers, so that windows have ties. They are contiguous, channels-last, a part of
 * larger images, or transposed. */
static ebb_tensor images_of(ebb_shape shape, ebb_dtype dtype, int64_t layout)
{
    static const int64_t orders[][4] = {{0, 1, 2, 3}, {0, 2, 3, 1}, {0, 1, 2, 3}, {0, 1, 3, 2}};
    int64_t inverse[4];
    ebb_shape stored = shape;
    for (int dim = 0; dim < 4; dim++) {
        stored.sizes[dim] = shape.sizes[orders[layout][dim]] + (layout == 2);
        inverse[orders[layout][dim]] = dim;
    }
    ebb_tensor x = ebb_cast(ebb_randint(context, -4, 5, stored), dtype);
    for (int dim = 0; layout == 2 && dim < 4; dim++)
        x = ebb_narrow(x, dim, 1, shape.sizes[dim]);
    return HOLD(ebb_permute(x, (ebb_integers){inverse, 4}));
}

/* Mostly many small planes. Every eighth shape has a few that are cut into tiles. */
static ebb_shape draw_shape(int trial)
{
    if (trial % 8 == 7)
        return trial % 16 == 7 ? EBB_SHAPE(1, draw(1, 5), draw(60, 80), draw(60, 140))
                               : EBB_SHAPE(2, draw(1, 5), 1, draw(500, 1200));
    return EBB_SHAPE(draw(1, 4), draw(1, trial % 2 ? 6 : 35), draw(1, 12), draw(1, 20));
}

static ebb_tensor from_doubles(double *values, ebb_shape shape, ebb_dtype dtype)
{
    ebb_tensor result = HOLD(ebb_cast(ebb_from_data(context, values, shape, EBB_FLOAT64), dtype));
    free(values);
    return result;
}

static ebb_tensor gradient_of(ebb_tensor y, ebb_tensor x, ebb_tensor upstream)
{
    ebb_tensor gradient;
    ebb_differentiate_all(EBB_TENSORS(y), EBB_TENSORS(x), &gradient,
                          (ebb_backward_options){upstream});
    return gradient;
}

static int64_t plain_winner(const double *plane, const int64_t size[2],
                            const ebb_pool2d_options *options, int64_t row, int64_t column)
{
    int64_t winner = -1;
    const int64_t width = options->kernel_size[1];
    for (int64_t tap = 0; tap < options->kernel_size[0] * width; tap++) {
        const int64_t y =
            row * options->stride[0] + tap / width * options->dilation[0] - options->padding[0];
        const int64_t x =
            column * options->stride[1] + tap % width * options->dilation[1] - options->padding[1];
        if (y < 0 || y >= size[0] || x < 0 || x >= size[1])
            continue;
        const int64_t pixel = y * size[1] + x;
        if (winner < 0 || plane[pixel] > plane[winner] || isnan(plane[pixel]))
            winner = pixel;
    }
    return winner;
}

static void check_max_pooling(ebb_tensor x, ebb_pool2d_options options)
{
    const ebb_dtype dtype = ebb_dtype_of(x);
    const ebb_shape from = ebb_shape_of(x), to = ebb_shape_of(ebb_max_pool2d(x, options));
    assert_no_error();
    ebb_tensor upstream = images_of(to, dtype, 0), found;
    const int64_t count = ebb_element_count(upstream), windows = to.sizes[2] * to.sizes[3];
    double *values = read_doubles(x), *above = read_doubles(upstream);
    double *maxima = calloc((size_t)count, sizeof(double));
    double *winners = calloc((size_t)count, sizeof(double));
    double *sums = calloc((size_t)ebb_element_count(x), sizeof(double));
    for (int64_t index = 0; index < count; index++) {
        const int64_t plane = index / windows * from.sizes[2] * from.sizes[3];
        const int64_t winner = plain_winner(values + plane, from.sizes + 2, &options,
                                            index % windows / to.sizes[3], index % to.sizes[3]);
        maxima[index] = values[plane + winner];
        winners[index] = (double)winner;
        sums[plane + winner] += above[index];
    }
    free(values);
    free(above);
    ebb_tensor expected = from_doubles(maxima, to, dtype),
               gradient = from_doubles(sums, from, dtype);
    ebb_tensor indices = from_doubles(winners, to, EBB_INT64);
    FOR_EACH_LEVEL {
        ebb_set_threads(context, (int)draw(1, 5));
        ebb_tensor y = ebb_max_pool2d_with_indices(x, options, &found);
        assert_identical(HOLD(y), expected);
        assert_identical(found, indices);
        assert_identical(gradient_of(y, x, upstream), gradient);
    }
}

static void max_pooling_is_exact_for_any_geometry(void **state)
{
    for (int trial = 0; trial < 160; trial++) {
        ebb_scope scope = ebb_scope_begin(context);
        const ebb_shape shape = draw_shape(trial);
        ebb_pool2d_options options = {.ceil_mode = trial % 3 == 0};
        for (int axis = 0; axis < 2; axis++) {
            const int64_t size = shape.sizes[2 + axis];
            const int64_t taps = trial % 7 == 0 ? size : draw(1, size < 4 ? size : 4);
            options.kernel_size[axis] = taps;
            options.stride[axis] = trial % 7 == 0 ? size : draw(1, 4);
            options.dilation[axis] = 2 * taps <= size ? draw(1, 2) : 1;
            options.padding[axis] = draw(0, taps / 2);
        }
        ebb_tensor x = images_of(shape, dtypes[trial % 5], draw(0, 3));
        if (trial % 6 == 0) /* 0 / 0 */
            x = ebb_div(ebb_mul(x, x), x);
        check_max_pooling(leaf(x), options);
        ebb_scope_end(scope);
    }
}

enum resampler { ADAPTIVE, NEAREST, BILINEAR };

/* A row for each index of the result along one axis, and a column for each of the source. */
static ebb_tensor weights_of(enum resampler kind, int64_t from, int64_t to, ebb_dtype dtype)
{
    double *weights = calloc((size_t)(from * to), sizeof(double));
    const double step = dtype == EBB_FLOAT64 ? (double)from / (double)to : (float)from / (float)to;
    for (int64_t index = 0; index < to; index++) {
        double *row = weights + index * from;
        const int64_t first = index * from / to, end = ((index + 1) * from + to - 1) / to;
        for (int64_t source = first; kind == ADAPTIVE && source < end; source++)
            row[source] = 1 / (double)(end - first);
        if (kind == NEAREST)
            row[(int64_t)((float)from / (float)to * (float)index)] = 1;
        if (kind == BILINEAR) {
            const double at = fmax(step * ((double)index + 0.5) - 0.5, 0);
            row[(int64_t)at] += 1 - (at - floor(at));
            row[(int64_t)at + ((int64_t)at + 1 < from)] += at - floor(at);
        }
    }
    return from_doubles(weights, EBB_SHAPE(to, from), EBB_FLOAT64);
}

static ebb_tensor widened(ebb_tensor x)
{
    return ebb_cast(ebb_detach(x), EBB_FLOAT64);
}

static void resampling_is_a_product_along_each_axis(void **state)
{
    for (int trial = 0; trial < 160; trial++) {
        ebb_scope scope = ebb_scope_begin(context);
        const enum resampler kind = trial % 3;
        const ebb_dtype dtype = dtypes[trial % 5];
        const double tolerance = dtype == EBB_FLOAT64 ? 1e-12 : dtype == EBB_FLOAT32 ? 1e-3 : 1e-2;
        ebb_shape from = draw_shape(trial), to = from;
        for (int dim = 2; dim < 4; dim++)
            to.sizes[dim] = trial % 7 < 2
                                ? draw(1, 1 + 2L * (trial % 7))
                                : draw(1, from.sizes[dim] > 200 ? 100 : 2 * from.sizes[dim]);
        ebb_tensor x = leaf(images_of(from, dtype, draw(0, 3)));
        ebb_tensor upstream = images_of(to, dtype, draw(0, 3));
        ebb_tensor down = weights_of(kind, from.sizes[2], to.sizes[2], dtype);
        ebb_tensor across = weights_of(kind, from.sizes[3], to.sizes[3], dtype);
        ebb_tensor expected = HOLD(
            ebb_cast(ebb_matmul(ebb_matmul(down, widened(x)), ebb_transpose(across, 0, 1)), dtype));
        ebb_tensor gradient = HOLD(ebb_cast(
            ebb_matmul(ebb_matmul(ebb_transpose(down, 0, 1), widened(upstream)), across), dtype));
        const ebb_interpolate_options options = {
            .size = {to.sizes[2], to.sizes[3]},
            .mode = kind == NEAREST ? EBB_INTERPOLATE_NEAREST : EBB_INTERPOLATE_BILINEAR};
        FOR_EACH_LEVEL {
            ebb_tensor results[2];
            for (int turn = 0; turn < 2; turn++) {
                ebb_set_threads(context, turn ? 5 : 1);
                results[turn] = kind == ADAPTIVE
                                    ? ebb_adaptive_avg_pool2d(x, to.sizes[2], to.sizes[3])
                                    : ebb_interpolate(x, options);
            }
            assert_close(HOLD(results[0]), expected, tolerance);
            assert_identical(results[1], HOLD(results[0]));
            assert_close(gradient_of(results[0], x, upstream), gradient, tolerance);
        }
        ebb_scope_end(scope);
    }
}

/* Sampling at the pixels' centres of a finer or coarser image is bilinear interpolation. The grid's
 * gradient is the sum of those from each channel alone. */
static void grid_sampling_agrees_with_interpolation(void **state)
{
    for (int trial = 0; trial < 20; trial++) {
        ebb_scope scope = ebb_scope_begin(context);
        const ebb_dtype dtype = trial % 3 ? EBB_FLOAT32 : EBB_FLOAT64;
        const ebb_shape from = EBB_SHAPE(draw(1, 3), draw(1, 10), draw(2, 12), draw(2, 12));
        const ebb_shape to = EBB_SHAPE(from.sizes[0], from.sizes[1], draw(2, 25), draw(2, 25));
        ebb_tensor theta = ebb_expand(tensor_of(dtype, EBB_SHAPE(2, 3), NUMBERS(1, 0, 0, 0, 1, 0)),
                                      EBB_SHAPE(from.sizes[0], 2, 3));
        ebb_tensor grid = leaf(ebb_affine_grid(theta, (ebb_integers){to.sizes, 4}, false));
        ebb_tensor x = leaf(images_of(from, dtype, draw(0, 3))), upstream = images_of(to, dtype, 0);
        ebb_tensor expected =
            HOLD(ebb_interpolate(x, (ebb_interpolate_options){.size = {to.sizes[2], to.sizes[3]},
                                                              .mode = EBB_INTERPOLATE_BILINEAR}));
        ebb_set_threads(context, (int)draw(1, 16));
#define SAMPLED(images) ebb_grid_sample(images, grid, EBB_SAMPLE_BILINEAR, EBB_BORDER_REPEAT, false)
        assert_close(SAMPLED(x), expected, 1e-4);
        assert_close(gradient_of(SAMPLED(x), x, upstream), gradient_of(expected, x, upstream),
                     1e-3);
        ebb_tensor total = ebb_zeros(context, ebb_shape_of(grid), dtype);
        for (int64_t channel = 0; channel < from.sizes[1]; channel++)
            total =
                ebb_add(total, gradient_of(SAMPLED(ebb_narrow(HOLD(ebb_detach(x)), 1, channel, 1)),
                                           grid, ebb_narrow(upstream, 1, channel, 1)));
        assert_close(gradient_of(SAMPLED(x), grid, upstream), total, 1e-3);
        ebb_scope_end(scope);
    }
}

enum { X, WEIGHT, BIAS, OUTPUT };

/* The gradients of the three operands, and then the output. */
static void convolve(const ebb_tensor *operands, ebb_conv2d_options options, ebb_tensor *results)
{
    results[OUTPUT] = HOLD(ebb_conv2d(operands[X], operands[WEIGHT], operands[BIAS], options));
    ebb_differentiate_all(EBB_TENSORS(results[OUTPUT]), (ebb_tensors){operands, OUTPUT}, results,
                          (ebb_backward_options){operands[OUTPUT]});
    for (int index = 0; index < OUTPUT; index++)
        results[index] = HOLD(results[index]);
}

/* The largest error, over the root mean square of the expected values. */
static double relative_error(ebb_tensor actual, ebb_tensor expected)
{
    double *values = read_doubles(actual), *wanted = read_doubles(expected), worst = 0, squares = 0;
    const int64_t count = ebb_element_count(expected);
    for (int64_t index = 0; index < count; index++) {
        const double error = fabs(values[index] - wanted[index]);
        worst = isnan(error) ? INFINITY : fmax(worst, error);
        squares += wanted[index] * wanted[index];
    }
    free(values);
    free(wanted);
    return worst / sqrt(squares / (double)count);
}

/* float64 is convolved directly, and test_convolution.c holds that to a plain loop. */
static void winograd_convolution_keeps_its_error_bound(void **state)
{
    for (int trial = 0; trial < 40; trial++) {
        ebb_scope scope = ebb_scope_begin(context);
        const ebb_dtype dtype = trial % 8 == 3 ? EBB_BFLOAT16 : EBB_FLOAT32;
        const ebb_conv2d_options options = {.padding = {draw(0, 3), draw(0, 3)}};
        const int64_t channels = trial ? draw(16, 40) : 512, filters = trial ? draw(2, 70) : 75;
        const ebb_shape to =
            trial % 10 == 9 ? EBB_SHAPE(1, filters, draw(13, 20), draw(65, 90))
                            : EBB_SHAPE(draw(1, trial ? 7 : 1), filters, draw(7, 12), draw(7, 12));
        const ebb_shape from =
            EBB_SHAPE(to.sizes[0], channels, to.sizes[2] + 2 - 2 * options.padding[0],
                      to.sizes[3] + 2 - 2 * options.padding[1]);
        ebb_tensor x = images_of(from, dtype, draw(0, 3));
        ebb_tensor operands[] = {leaf(trial % 2 ? x : ebb_relu(x)),
                                 leaf(ebb_cast(RANDOM(filters, channels, 3, 3), dtype)),
                                 leaf(ebb_cast(RANDOM(filters), dtype)),
                                 HOLD(ebb_randn(context, to, dtype))};
        ebb_tensor wide[4], expected[4], results[4], again[4];
        for (int index = 0; index <= OUTPUT; index++)
            wide[index] =
                index < OUTPUT ? leaf(widened(operands[index])) : HOLD(widened(operands[index]));
        convolve(wide, options, expected);
        FOR_EACH_LEVEL {
            ebb_set_threads(context, 1);
            convolve(operands, options, results);
            ebb_set_threads(context, (int)draw(2, 16));
            convolve(operands, options, again);
            for (int index = 0; index <= OUTPUT; index++) {
                const double bound = dtype == EBB_FLOAT32 ? 2e-5 : 3e-2;
                assert_true(relative_error(results[index], expected[index]) < bound);
                assert_true(relative_error(again[index], expected[index]) < bound);
            }
            assert_identical(again[OUTPUT], results[OUTPUT]);
            assert_identical(again[X], results[X]);
        }
        ebb_scope_end(scope);
    }
}

static void an_infinity_reaches_only_its_own_windows(void **state)
{
    const ebb_conv2d_options options = {.padding = {1, 1}};
    ebb_tensor spike = ebb_pad(FLOATS(EBB_SHAPE(1, 1, 1, 1), INFINITY),
                               EBB_INTEGERS(2, 5, 4, 3, 0, 15), EBB_PAD_CONSTANT, 1);
    ebb_tensor operands[] = {leaf(spike), leaf(ONES(16, 16, 3, 3)), leaf(ONES(16)),
                             HOLD(ONES(1, 16, 8, 8))};
    ebb_tensor wide[4], expected[4], results[4];
    for (int index = 0; index <= OUTPUT; index++)
        wide[index] =
            index < OUTPUT ? leaf(widened(operands[index])) : HOLD(widened(operands[index]));
    convolve(wide, options, expected);
    FOR_EACH_LEVEL {
        convolve(operands, options, results);
        assert_identical(widened(results[OUTPUT]), expected[OUTPUT]);
        assert_identical(widened(results[WEIGHT]), expected[WEIGHT]);
    }
}

TEST_MAIN(TEST(max_pooling_is_exact_for_any_geometry),
          TEST(resampling_is_a_product_along_each_axis),
          TEST(grid_sampling_agrees_with_interpolation),
          TEST(winograd_convolution_keeps_its_error_bound),
          TEST(an_infinity_reaches_only_its_own_windows))
