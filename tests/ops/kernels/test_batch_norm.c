/* Batch norm's kernels, against plain ops, in seeded random layouts. */
#include "ops/kernels/layouts.h"

static void check_batch_norm(ebb_shape shape, int dim)
{
    shape.sizes[0] += 4;
    shape.sizes[2] = dim == 0 ? 1 : shape.sizes[2];
    const ebb_dtype dtype = below(2) ? EBB_FLOAT32 : EBB_FLOAT64;
    const ebb_shape channels = EBB_SHAPE(shape.sizes[1]);
    ebb_tensor inputs[] = {leaf(ebb_add_scalar(draw_reals(shape, dtype), 3)),
                           leaf(ebb_randn(context, channels, dtype)),
                           leaf(ebb_randn(context, channels, dtype))};
    ebb_tensor upstream = draw_reals(shape, dtype), x = wide(inputs[0]);
    ebb_tensor mean = HOLD(ebb_mean_over(x, EBB_INTEGERS(0, 2), true));
    ebb_tensor variance = HOLD(ebb_var_over(x, EBB_INTEGERS(0, 2), 0, true));
    for (int training = 1; training >= 0; training--) {
        ebb_batch_norm_options options = {.training = training};
        if (!training) {
            mean = HOLD(ebb_detach(mean));
            variance = HOLD(ebb_detach(variance));
            options.running_mean = ebb_cast(ebb_flatten(mean, 0, -1), dtype);
            options.running_var = ebb_cast(ebb_flatten(variance, 0, -1), dtype);
        }
        ebb_tensor actual = HOLD(ebb_batch_norm(inputs[0], inputs[1], inputs[2], options));
        ebb_tensor unit = ebb_mul(ebb_sub(x, mean), ebb_rsqrt(ebb_add_scalar(variance, 1e-5)));
        ebb_tensor expected =
            HOLD(ebb_add(ebb_mul(unit, ebb_unsqueeze(inputs[1], 1)), ebb_unsqueeze(inputs[2], 1)));
        const double tolerance = dtype == EBB_FLOAT32 ? 2e-4 : 1e-11;
        assert_close(wide(actual), expected, tolerance);
        for (int input = 0; input < 3; input++)
            assert_close(gradient_of(actual, inputs[input], upstream),
                         gradient_of(expected, inputs[input], wide(upstream)), tolerance);
    }
}

/* Such a batch is cut into segments of samples. */
static void tall_batch_norm_agrees_and_ignores_the_thread_count(void **state)
{
    const ebb_shape shapes[] = {EBB_SHAPE(23001, 3, 1), EBB_SHAPE(1031, 70, 1),
                                EBB_SHAPE(509, 150, 1), EBB_SHAPE(777, 45, 3)};
    const ebb_batch_norm_options training = {.training = true};
    FOR_EACH_LEVEL {
        for (int index = 0; index < LENGTH(shapes); index++) {
            const ebb_scope scope = ebb_scope_begin(context);
            check_batch_norm(shapes[index], 1);
            ebb_tensor x = leaf(ebb_randn(context, shapes[index], EBB_FLOAT32));
            ebb_tensor upstream = draw_reals(shapes[index], EBB_FLOAT32), results[2], gradients[2];
            for (int run = 0; run < 2; run++) {
                ebb_set_threads(context, run ? 5 : 1);
                results[run] = HOLD(ebb_batch_norm(x, EBB_NONE, EBB_NONE, training));
                gradients[run] = gradient_of(results[run], x, upstream);
            }
            assert_identical(results[0], results[1]);
            assert_identical(gradients[0], gradients[1]);
            ebb_scope_end(scope);
        }
    }
}

/* A 16-bit batch norm is the float32 one, rounded. */
static void check_narrow_batch_norm(ebb_shape shape, int dim)
{
    shape.sizes[0] += 4;
    shape.sizes[2] = dim == 0 ? 1 : shape.sizes[2];
    const ebb_dtype dtype = below(2) ? EBB_BFLOAT16 : EBB_FLOAT16;
    const ebb_shape channels = EBB_SHAPE(shape.sizes[1]);
    ebb_tensor x = leaf(draw_reals(shape, dtype)), upstream = draw_reals(shape, dtype);
    ebb_tensor single = leaf(ebb_cast(ebb_detach(x), EBB_FLOAT32));
    ebb_tensor weight = leaf(ebb_cast(ebb_randn(context, channels, EBB_FLOAT32), dtype));
    ebb_tensor single_weight = leaf(ebb_cast(ebb_detach(weight), EBB_FLOAT32));
    ebb_batch_norm_options options = {.training = below(2)};
    if (!options.training) {
        options.running_mean = HOLD(ebb_cast(ebb_randn(context, channels, EBB_FLOAT32), dtype));
        options.running_var = HOLD(ebb_ones_like(options.running_mean));
    }
    ebb_tensor actual = HOLD(ebb_batch_norm(x, weight, EBB_NONE, options));
    ebb_tensor expected = HOLD(ebb_batch_norm(single, single_weight, EBB_NONE, options));
    ebb_tensor same = HOLD(ebb_cast(upstream, EBB_FLOAT32));
    assert_close(wide(actual), wide(expected), 1.0 / 128);
    assert_close(wide(gradient_of(actual, x, upstream)), wide(gradient_of(expected, single, same)),
                 1.0 / 128);
    assert_close(wide(gradient_of(actual, weight, upstream)),
                 wide(gradient_of(expected, single_weight, same)), 1.0 / 128);
}

static void tall_narrow_batch_norm_agrees(void **state)
{
    FOR_EACH_LEVEL {
        for (int draw = 0; draw < 6; draw++) {
            const ebb_scope scope = ebb_scope_begin(context);
            ebb_set_threads(context, 1 + draw);
            check_narrow_batch_norm(draw % 2 ? EBB_SHAPE(23001, 3, 1) : EBB_SHAPE(777, 45, 3), 1);
            ebb_scope_end(scope);
        }
    }
}

/* The mean lies between two bfloat16 numbers, and each output is 0.25 above it. */
static void strided_narrow_batch_norm_keeps_float32_statistics(void **state)
{
    const ebb_shape channels = EBB_SHAPE(3);
    ebb_tensor whole = ebb_full(context, EBB_SHAPE(5, 3, 9), 100.5, EBB_BFLOAT16);
    ebb_tensor x = HOLD(ebb_narrow(whole, 2, 1, 7));
    ebb_tensor weight = leaf(ebb_ones(context, channels, EBB_FLOAT32));
    const ebb_batch_norm_options options = {
        .running_mean = HOLD(ebb_full(context, channels, 100.25, EBB_FLOAT32)),
        .running_var = HOLD(ebb_ones(context, channels, EBB_FLOAT32))};
    ebb_tensor actual = HOLD(ebb_batch_norm(x, weight, EBB_NONE, options));
    assert_close(wide(actual), ebb_full(context, EBB_SHAPE(5, 3, 7), 0.25, EBB_FLOAT64), 1e-4);
    assert_close(wide(gradient_of(actual, weight, HOLD(ebb_ones_like(x)))),
                 ebb_full(context, channels, 35 * 0.25, EBB_FLOAT64), 1e-4);
}

IN_ANY_LAYOUT(batch_norm)
IN_ANY_LAYOUT(narrow_batch_norm)

TEST_MAIN(TEST(batch_norm_in_any_layout), TEST(narrow_batch_norm_in_any_layout),
          TEST(tall_batch_norm_agrees_and_ignores_the_thread_count),
          TEST(tall_narrow_batch_norm_agrees),
          TEST(strided_narrow_batch_norm_keeps_float32_statistics))
