/* Each refusal names the op, the argument and the values. The fixture checks that none leaks. */
#include "support/testing.h"

#define assert_refused(call, code, ...)   \
    do {                                  \
        assert_true(ebb_is_failed(call)); \
        assert_error(code, __VA_ARGS__);  \
    } while (0)

#define WIDE(...) ebb_ones(context, EBB_SHAPE(__VA_ARGS__), EBB_FLOAT64)
#define BOOLS(...) ebb_ones(context, EBB_SHAPE(__VA_ARGS__), EBB_BOOL)
#define CONVOLVE(x, weight, ...) ebb_conv2d(x, weight, EBB_NONE, (ebb_conv2d_options){__VA_ARGS__})
#define POOL(x, ...) ebb_max_pool2d(x, (ebb_pool2d_options){__VA_ARGS__})

static void wrong_shapes(void **state)
{
    const ebb_status code = EBB_ERROR_SHAPE;
    assert_refused(ebb_add(ONES(2, 3), ONES(4)), code, "add: y:", "[4]", "[2, 3]");
    assert_refused(ebb_matmul(ONES(2, 3), ONES(4, 5)), code, "matmul: y:", "[2, 3]", "[4, 5]");
    assert_refused(ebb_matmul(ONES(2, 1, 3), ONES(4, 3, 5)), code, "[2, 1, 3]", "[4, 3, 5]");
    assert_refused(ebb_matmul(ebb_sum(ONES(1)), ONES(1)), code, "matmul: x:", "at least 1");
    assert_refused(ebb_linear(ONES(2, 3), ONES(5, 4), EBB_NONE), code, "linear: x:", "[2, 3]",
                   "[5, 4]");
    assert_refused(ebb_linear(ONES(2, 4), ONES(5, 4), ONES(4)), code, "linear: bias:", "[4]",
                   "[5]");
    assert_refused(ebb_reshape(ONES(2, 3), EBB_SHAPE(4, -1)), code, "reshape: shape:", "[4, -1]",
                   "[2, 3]");
    assert_refused(ebb_reshape(ONES(4), EBB_SHAPE(-1, -1)), code, "[-1, -1]");
    assert_refused(ebb_reshape(ONES(0), EBB_SHAPE(0, -1)), code, "[0, -1]");
    assert_refused(ebb_reshape_as(ONES(4), ONES(5)), code, "reshape_as: like:", "[5]", "[4]");
    assert_refused(ebb_expand_as(ONES(2), ONES(3)), code, "expand_as: x:", "[2]", "[3]");
    assert_refused(ebb_reduce_as(ONES(2, 3), ONES(2)), code, "reduce_as: x:", "[2, 3]", "[2]");
    ebb_copy_(ONES(2), ONES(2, 2));
    assert_error(code, "copy_: source:", "[2, 2]");
    assert_refused(ebb_unsqueeze(ONES(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), 0), code, "at most 11");
    assert_refused(ebb_cross_entropy(ONES(2, 3), INDICES(0)), code, "cross_entropy: target:", "[1]",
                   "[2]");
    assert_refused(CONVOLVE(ONES(1, 2, 5, 5), ONES(4, 3, 3, 3), .groups = 1), code,
                   "conv2d: x:", "[1, 2, 5, 5]", "[4, 3, 3, 3]");
    assert_refused(CONVOLVE(ONES(1, 1, 2, 5), ONES(1, 1, 3, 3), .groups = 1), code, "size 3",
                   "height");
    assert_refused(CONVOLVE(ONES(5, 5), ONES(1, 1, 3, 3), .groups = 1), code, "[5, 5]",
                   "at least 3");
    assert_refused(POOL(ONES(1, 4, 1), .kernel_size = {2, 2}), code, "max_pool2d: x:", "width");
}

static void wrong_dtypes(void **state)
{
    const ebb_status code = EBB_ERROR_DTYPE;
    assert_refused(ebb_matmul(ONES(2), WIDE(2)), code, "matmul: y:", "float64", "float32");
    assert_refused(ebb_linear(ONES(2), ONES(2, 2), WIDE(2)), code, "linear: bias:", "float64");
    assert_refused(ebb_mean(INDICES(1)), code, "mean: x:", "int64");
    assert_refused(ebb_softmax(INDICES(1), 0), code, "softmax: x:", "int64");
    assert_refused(ebb_dropout(INDICES(1), 0.5, true), code, "dropout: x:", "int64");
    assert_refused(ebb_sub(BOOLS(1), BOOLS(1)), code, "sub: x:", "bool");
    assert_refused(ebb_relu(BOOLS(1)), code, "relu: x:", "bool");
    assert_refused(ebb_cross_entropy(ONES(1, 2), ONES(1)), code,
                   "cross_entropy: target:", "float32");
    assert_refused(ebb_index_select(ONES(2), 0, ONES(1)), code, "index_select: index:", "float32");
    assert_refused(ebb_randn(context, EBB_SHAPE(1), EBB_INT32), code, "randn: dtype:", "int32");
    assert_refused(ebb_cast(ONES(1), (ebb_dtype)99), code, "cast: dtype:", "99");
}

static void wrong_indices(void **state)
{
    const ebb_status code = EBB_ERROR_INDEX;
    assert_refused(ebb_cross_entropy(ONES(2, 3), INDICES(0, 3)), code, "cross_entropy: target: 3",
                   "place 1", "3 classes");
    assert_refused(ebb_cross_entropy(ONES(1, 3), INDICES(-1)), code, "target: -1");
    assert_refused(ebb_index_select(ONES(2, 0), 0, INDICES(1, 2)), code, "index_select: index: 2",
                   "[2, 0]");
    assert_refused(ebb_select(ONES(2, 3), 1, -4), code, "select: index: -4", "[2, 3]");
    assert_refused(ebb_transpose(ONES(2, 3), 0, 2), code, "transpose: dim1: 2", "[2, 3]");
    assert_refused(ebb_softmax(ONES(2), -2), code, "softmax: dim: -2");
    assert_refused(ebb_unsqueeze(ONES(2), 2), code, "unsqueeze: dim: 2");
    assert_refused(ebb_flatten(ONES(2, 3), 1, 0), code, "flatten: start_dim:");
    assert_refused(ebb_sum_over(ONES(2, 3), EBB_INTEGERS(1, -1), false), code, "sum: dim: -1",
                   "repeated");
    assert_refused(ebb_mean_over(ONES(2), EBB_INTEGERS(INT64_MIN), false), code, "out of range");
    assert_refused(ebb_argmax(ONES(2, 0), 1, false), code, "argmax", "empty");
}

static void wrong_options(void **state)
{
    const ebb_status code = EBB_ERROR_ARGUMENT;
    assert_refused(ebb_dropout(ONES(1), 1.5, true), code, "dropout: p: 1.5");
    assert_refused(ebb_dropout(ONES(1), NAN, false), code, "dropout: p:");
    assert_refused(ebb_slice(ONES(2), 0, 0, 2, 0), code, "slice: step: 0");
    assert_refused(ebb_randint(context, 3, 3, EBB_SHAPE(1)), code, "randint: high: 3");
    assert_refused(CONVOLVE(ONES(1, 4, 4), ONES(1, 1, 1, 1), .stride = {2}), code,
                   "conv2d: stride:", "[2, 0]");
    assert_refused(CONVOLVE(ONES(1, 4, 4), ONES(1, 1, 1, 1), .padding = {-1, 0}), code, "padding",
                   "-1");
    assert_refused(CONVOLVE(ONES(2, 4, 4), ONES(3, 1, 1, 1), .groups = 2), code,
                   "conv2d: groups: 2");
    assert_refused(POOL(ONES(1, 4, 4), .stride = {1, 1}), code, "max_pool2d: kernel_size:");
    assert_refused(POOL(ONES(1, 4, 4), .kernel_size = {2, 2}, .padding = {2, 0}), code,
                   "more than half");
    assert_refused(ebb_cross_entropy_with(ONES(1, 2), INDICES(0),
                                          (ebb_cross_entropy_options){(ebb_reduction)3}),
                   code, "reduction: 3");
}

static void sizes_that_overflow(void **state)
{
    const int64_t huge = INT64_C(1) << 40;
    ebb_tensor tall = HOLD(ebb_wrap(context, (float[]){0}, EBB_SHAPE(huge, 1), EBB_FLOAT32,
                                    (ebb_wrap_options){.strides = (const int64_t[]){0, 0}}));
    ebb_tensor wide = HOLD(ebb_transpose(tall, 0, 1));
    assert_refused(ebb_add(tall, wide), EBB_ERROR_OVERFLOW,
                   "add:", "[1099511627776, 1099511627776]");
    assert_refused(ebb_matmul(tall, wide), EBB_ERROR_OVERFLOW, "matmul:");
    assert_refused(ebb_relu(tall), EBB_ERROR_MEMORY, "relu:", "4398046511104 bytes");
    assert_refused(ebb_reshape(ONES(1), EBB_SHAPE(huge, huge, -1)), EBB_ERROR_OVERFLOW,
                   "reshape: shape:");
    assert_refused(CONVOLVE(ONES(1, 1, 1), ONES(1, 1, 1, 1), .padding = {INT32_MAX, INT32_MAX}),
                   EBB_ERROR_OVERFLOW, "conv2d:");
    assert_refused(ebb_full(context, EBB_SHAPE(1), 256, EBB_UINT8), EBB_ERROR_OVERFLOW,
                   "full: value:", "256");
    assert_values(ebb_slice(VECTOR(1, 2, 3), 0, INT64_MIN, INT64_MAX, INT64_MAX), 1);
}

TEST_MAIN(TEST(wrong_shapes), TEST(wrong_dtypes), TEST(wrong_indices), TEST(wrong_options),
          TEST(sizes_that_overflow))
