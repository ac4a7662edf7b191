/* Small inputs with known answers, at every CPU level. */
#include "support/testing.h"

static const ebb_pool2d_options halving = {.kernel_size = {2, 2}};

static void the_first_of_equal_maxima_gets_the_gradient_and_nan_wins(void **state)
{
    FOR_EACH_LEVEL {
        ebb_tensor x = leaf(FLOATS(EBB_SHAPE(3, 2, 2), 1, 2, 2, 2, 9, NAN, 1, 99, -INFINITY,
                                   -INFINITY, -INFINITY, -INFINITY));
        ebb_tensor y = ebb_max_pool2d(x, halving);
        assert_values(ebb_borrow(y), 2, NAN, -INFINITY);
        ebb_backward(ebb_sum(y));
        assert_values(ebb_grad(x), 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0);
        assert_values(ebb_argmax(FLOATS(EBB_SHAPE(2, 3), 1, 5, 5, 1, NAN, 7), 1, false), 1, 1);
    }
}

static void softmax_and_its_loss_survive_extreme_logits(void **state)
{
    FOR_EACH_LEVEL {
        assert_values(ebb_softmax(VECTOR(-20000, -20001), 0), 0.7310586, 0.2689414);
        assert_values(ebb_softmax(VECTOR(0, -INFINITY, 0), 0), 0.5, 0, 0.5);
        assert_values(ebb_softmax(VECTOR(-INFINITY, -INFINITY), 0), NAN, NAN);
        assert_values(ebb_softmax(VECTOR(1, NAN), 0), NAN, NAN);
        assert_values(ebb_softmax(VECTOR(1, INFINITY), 0), NAN, NAN);
        ebb_tensor x = leaf(FLOATS(EBB_SHAPE(1, 2), 20000, 20001));
        ebb_tensor loss = HOLD(ebb_cross_entropy(x, INDICES(0)));
        ebb_backward(loss);
        assert_values(loss, 1.3132617);
        assert_values(ebb_grad(x), -0.7310586, 0.7310586);
        assert_values(ebb_sum(ebb_softmax(ONES(1000000), 0)), 1);
    }
}

static void ignored_targets_count_for_nothing(void **state)
{
    ebb_tensor x = leaf(FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 5, 5, 5));
    ebb_tensor loss = HOLD(ebb_cross_entropy(x, INDICES(2, -100)));
    ebb_backward(loss);
    assert_values(loss, 0.407606);
    assert_values(ebb_grad(x), 0.09003057, 0.24472848, -0.33475903, 0, 0, 0);

    ebb_set_grad(x, EBB_NONE);
    loss = HOLD(ebb_cross_entropy_with(x, INDICES(0, 0),
                                       (ebb_cross_entropy_options){.ignore_index = EBB_GIVEN(0)}));
    ebb_backward(loss);
    assert_values(loss, NAN);
    assert_values(ebb_grad(x), 0, 0, 0, 0, 0, 0);
}

static void products_with_no_terms_or_zero_strides_are_right(void **state)
{
    use_failing_allocator(); /* its memory is dirty */
    assert_identical(ebb_matmul(ONES(4, 0), ONES(0, 4)),
                     ebb_zeros(context, EBB_SHAPE(4, 4), EBB_FLOAT32));
    ebb_tensor expanded = ebb_expand_as(FLOATS(EBB_SHAPE(2, 1), 3, 4), ONES(2, 2));
    assert_values(ebb_matmul(FLOATS(EBB_SHAPE(1, 2), 1, 2), expanded), 11, 11);
}

static void long_sums_keep_their_digits(void **state)
{
    ebb_tensor tenths = HOLD(ebb_full(context, EBB_SHAPE(1000000, 1), 0.1, EBB_FLOAT32));
    ebb_tensor ones = HOLD(ONES(20000000, 2));
    FOR_EACH_LEVEL {
        assert_true(is_close(take_item(ebb_sum(tenths)), 100000, 1e-6, 0));
        assert_values(ebb_mean_over(ones, EBB_INTEGERS(0), false), 1, 1);
    }
    ebb_tensor bias = leaf(VECTOR(0)), shift = leaf(VECTOR(0, 0));
    ebb_backward_with(ebb_linear(tenths, ONES(1, 1), bias), (ebb_backward_options){tenths});
    assert_true(is_close(take_item(ebb_grad(bias)), 100000, 1e-6, 0));
    ebb_backward_with(ebb_add(ones, shift), (ebb_backward_options){ones});
    assert_values(ebb_grad(shift), 20000000, 20000000);
}

static void a_divisor_is_never_squared(void **state)
{
    ebb_tensor y = leaf(VECTOR(1e25, 1e-25));
    ebb_backward(ebb_sum(ebb_div(VECTOR(1e30, 1e-30), y)));
    assert_values(ebb_grad(y), -1e-20, -1e20);
}

static void nan_and_infinity_pass_through_as_in_pytorch(void **state)
{
    FOR_EACH_LEVEL {
        ebb_tensor x = leaf(VECTOR(NAN, -INFINITY, INFINITY, 0)), y = ebb_relu(x);
        assert_values(ebb_borrow(y), NAN, 0, INFINITY, 0);
        ebb_backward_with(y, (ebb_backward_options){VECTOR(2, NAN, 3, INFINITY)});
        assert_values(ebb_grad(x), 2, 0, 3, 0);
        assert_values(ebb_tanh(x), NAN, -1, 1, 0);
        assert_true(signbit(take_item(ebb_tanh(VECTOR(-0.0)))));
        assert_values(ebb_div(VECTOR(1, -1, 0), VECTOR(0)), INFINITY, -INFINITY, NAN);
    }
}

static void dtypes_are_promoted_as_in_pytorch(void **state)
{
    const struct {
        ebb_dtype vector, other, of_vectors, with_scalar;
    } rows[] = {
        {EBB_FLOAT32, EBB_FLOAT64, EBB_FLOAT64, EBB_FLOAT32},
        {EBB_FLOAT32, EBB_INT64, EBB_FLOAT32, EBB_FLOAT32},
        {EBB_INT32, EBB_INT64, EBB_INT64, EBB_INT32},
        {EBB_INT64, EBB_FLOAT64, EBB_FLOAT64, EBB_FLOAT64},
        {EBB_UINT8, EBB_INT32, EBB_INT32, EBB_UINT8},
        {EBB_BOOL, EBB_UINT8, EBB_UINT8, EBB_UINT8},
    };
    for (int row = 0; row < LENGTH(rows); row++) {
        ebb_tensor x = HOLD(ebb_ones(context, EBB_SHAPE(2), rows[row].vector));
        assert_int_equal(ebb_dtype_of(ebb_mul(ebb_ones(context, EBB_SHAPE(2), rows[row].other), x)),
                         rows[row].of_vectors);
        assert_int_equal(
            ebb_dtype_of(ebb_mul(x, ebb_ones(context, EBB_SCALAR_SHAPE, rows[row].other))),
            rows[row].with_scalar);
    }
    assert_values(ebb_div(INDICES(1, 3), INDICES(2)), 0.5, 1.5);
    assert_values(ebb_tanh(INDICES(1)), 0.7615942);
    assert_values(ebb_add(ebb_cast(INDICES(200), EBB_UINT8), ebb_cast(INDICES(100), EBB_UINT8)),
                  44);
    assert_values(ebb_cast(VECTOR(-1.9, 0.5, 0, NAN), EBB_BOOL), 1, 1, 0, 1);
}

/* A convolution as a sum of one matrix product per tap, on an image that is padded by hand. */
static ebb_tensor convolve_by_taps(ebb_tensor x, ebb_tensor weight, int64_t stride)
{
    int64_t height = ebb_size(x, 1), width = ebb_size(x, 2);
    ebb_tensor padded =
        HOLD(ebb_zeros(context, EBB_SHAPE(ebb_size(x, 0), height + 2, width + 2), EBB_FLOAT64));
    ebb_copy_(ebb_slice(ebb_slice(padded, 1, 1, -1, 1), 2, 1, -1, 1), x);
    ebb_tensor total = ebb_real_for(x, 0);
    for (int tap = 0; tap < 9; tap++) {
        ebb_tensor pixels = ebb_slice(ebb_slice(padded, 1, tap / 3, tap / 3 + height, stride), 2,
                                      tap % 3, tap % 3 + width, stride);
        total = ebb_add(total, ebb_matmul(ebb_select(ebb_flatten(weight, 2, 3), 2, tap),
                                          ebb_flatten(pixels, 1, 2)));
    }
    return total;
}

static void a_large_image_is_convolved_in_small_tiles(void **state)
{
    ebb_set_threads(context, 3);
    ebb_tensor image = HOLD(ebb_randn(context, EBB_SHAPE(8, 201, 203), EBB_FLOAT64));
    ebb_tensor filters = HOLD(ebb_randn(context, EBB_SHAPE(2, 8, 3, 3), EBB_FLOAT64));
    for (int64_t stride = 1; stride <= 2; stride++) {
        ebb_tensor plain_x = leaf(image), plain_weight = leaf(filters);
        ebb_tensor expected = HOLD(convolve_by_taps(plain_x, plain_weight, stride));
        ebb_tensor upstream = HOLD(ebb_randn(context, ebb_shape_of(expected), EBB_FLOAT64));
        ebb_backward_with(expected, (ebb_backward_options){upstream});
        FOR_EACH_LEVEL {
            ebb_tensor x = leaf(image), weight = leaf(filters);
            size_t base = live_bytes();
            ebb_reset_peak(context);
            ebb_conv2d_options options = {.stride = {stride, stride}, .padding = {1, 1}};
            ebb_tensor y = HOLD(ebb_flatten(ebb_conv2d(x, weight, EBB_NONE, options), 1, 2));
            ebb_backward_with(y, (ebb_backward_options){upstream});
            assert_true(ebb_get_memory_stats(context).peak_bytes - live_bytes() < MEBIBYTE);
            assert_true(live_bytes() - base < 4 * MEBIBYTE);
            assert_close(y, expected, 1e-12);
            assert_close(ebb_grad(x), ebb_grad(plain_x), 1e-12);
            assert_close(ebb_grad(weight), ebb_grad(plain_weight), 1e-12);
        }
    }
}

static void a_transposed_operand_is_not_copied(void **state)
{
    ebb_tensor x = HOLD(ebb_transpose(ONES(512, 512), 0, 1)),
               y = HOLD(ebb_transpose(ONES(4, 512), 0, 1));
    size_t base = live_bytes();
    ebb_reset_peak(context);
    assert_values(ebb_mean(ebb_matmul(x, y)), 512);
    assert_true(ebb_get_memory_stats(context).peak_bytes - base < MEBIBYTE / 16);
}

TEST_MAIN(TEST(the_first_of_equal_maxima_gets_the_gradient_and_nan_wins),
          TEST(softmax_and_its_loss_survive_extreme_logits),
          TEST(ignored_targets_count_for_nothing),
          TEST(products_with_no_terms_or_zero_strides_are_right), TEST(long_sums_keep_their_digits),
          TEST(a_divisor_is_never_squared), TEST(nan_and_infinity_pass_through_as_in_pytorch),
          TEST(dtypes_are_promoted_as_in_pytorch), TEST(a_large_image_is_convolved_in_small_tiles),
          TEST(a_transposed_operand_is_not_copied))
