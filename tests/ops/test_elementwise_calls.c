/* The C functions of elementwise ops. The registry test checks the ops themselves; these arguments
 * show a function that names the wrong op, or passes its operands in the wrong order. */
#include "support/testing.h"

/* The call, which names its target `target`, changes a copy of `x` to the values that follow. */
#define assert_in_place(x, call, ...)                                   \
    do {                                                                \
        ebb_tensor target = ebb_keep(ebb_clone(x)), returned = call;    \
        assert_memory_equal(&returned, &target, sizeof target);         \
        check_values(target, NUMBERS(__VA_ARGS__), __FILE__, __LINE__); \
        ebb_free(target);                                               \
    } while (0)

/* ebb_NAME gives these values, and ebb_NAME_ writes them into its target. */
#define assert_unary(name, x, ...)                              \
    do {                                                        \
        assert_values(ebb_##name(x), __VA_ARGS__);              \
        assert_in_place(x, ebb_##name##_(target), __VA_ARGS__); \
    } while (0)

#define assert_binary(name, x, y, ...)                             \
    do {                                                           \
        assert_values(ebb_##name(x, y), __VA_ARGS__);              \
        assert_in_place(x, ebb_##name##_(target, y), __VA_ARGS__); \
    } while (0)

static void each_rounding_goes_its_own_way(void **state)
{
    ebb_tensor x = HOLD(VECTOR(-1.75, -1.25, 0, 2.5, 3.5));
    assert_unary(floor, x, -2, -2, 0, 2, 3);
    assert_unary(ceil, x, -1, -1, 0, 3, 4);
    assert_unary(round, x, -2, -1, 0, 2, 4);
    assert_unary(trunc, x, -1, -1, 0, 2, 3);
    assert_binary(fmod, x, VECTOR(1.5), -0.25, -1.25, 0, 1, 0.5);
    assert_unary(sign, x, -1, -1, 0, 1, 1);
    assert_unary(abs, x, 1.75, 1.25, 0, 2.5, 3.5);
}

static void real_functions_are_those_of_libm(void **state)
{
    ebb_tensor x = HOLD(VECTOR(0.25, 4));
    ebb_tensor half = HOLD(VECTOR(0.5));
    assert_unary(acos, half, acos(0.5));
    assert_unary(asin, half, asin(0.5));
    assert_unary(asinh, half, asinh(0.5));
    assert_unary(atan, half, atan(0.5));
    assert_unary(atanh, half, atanh(0.5));
    assert_unary(cosh, half, cosh(0.5));
    assert_unary(erfc, half, erfc(0.5));
    assert_unary(exp2, half, exp2(0.5));
    assert_unary(log10, half, log10(0.5));
    assert_unary(log2, half, log2(0.5));
    assert_unary(sinh, half, sinh(0.5));
    assert_unary(tan, half, tan(0.5));
    assert_unary(lgamma, half, lgamma(0.5));
    assert_unary(acosh, HOLD(VECTOR(2)), acosh(2));
    assert_unary(erfinv, HOLD(ebb_erf(half)), 0.5);
    assert_unary(mish, half, 0.5 * tanh(log1p(exp(0.5))));
    assert_unary(logsigmoid, half, -log1p(exp(-0.5)));
    assert_unary(hardsigmoid, x, 3.25 / 6, 1);
    assert_unary(hardswish, x, 3.25 / 24, 4);
    assert_unary(sqrt, x, 0.5, 2);
    assert_unary(rsqrt, x, 2, 0.5);
    assert_unary(reciprocal, x, 4, 0.25);
    assert_unary(expm1, x, expm1(0.25), expm1(4));
    assert_unary(log, x, log(0.25), log(4));
    assert_unary(log1p, x, log(1.25), log(5));
    assert_unary(sin, x, sin(0.25), sin(4));
    assert_unary(cos, x, cos(0.25), cos(4));
    assert_unary(erf, x, erf(0.25), erf(4));
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static void activations_follow_their_formulas(void **state)
{
    ebb_tensor x = HOLD(VECTOR(-1, 2));
    assert_unary(sigmoid, x, logistic(-1), logistic(2));
    assert_unary(silu, x, -logistic(-1), 2 * logistic(2));
    assert_unary(gelu, x, gelu(-1), gelu(2));
    assert_binary(leaky_relu, x, 0.25, -0.25, 2);
    assert_binary(elu, x, 3, 3 * expm1(-1), 2);
}

static void arithmetic_takes_its_operands_in_order(void **state)
{
    ebb_tensor x = HOLD(VECTOR(-7, 2, 9)), y = HOLD(VECTOR(2, 3, -4));
    assert_binary(pow, x, y, 49, 8, 1. / 6561);
    assert_binary(remainder, x, y, 1, 2, -3);
    assert_binary(trunc_divide, x, y, -3, 0, -2);
    assert_binary(maximum, x, y, 2, 3, 9);
    assert_binary(minimum, x, y, -7, 2, -4);
    assert_in_place(x, ebb_add_scaled_(target, y, 10), 13, 32, -31);
    assert_in_place(x, ebb_clamp_(target, VECTOR(-1), VECTOR(5)), -1, 2, 5);
}

static void a_number_is_the_second_operand(void **state)
{
    ebb_tensor x = HOLD(VECTOR(2, 5)), whole = HOLD(INDICES(2, 5));
    assert_binary(sub_scalar, x, 0.5, 1.5, 4.5);
    assert_binary(div_scalar, x, 4, 0.5, 1.25);
    assert_binary(pow_scalar, x, 3, 8, 125);
    assert_binary(add_integer, whole, 3, 5, 8);
    assert_binary(sub_integer, whole, 3, -1, 2);
    assert_binary(mul_integer, whole, 3, 6, 15);
    assert_int_equal(ebb_dtype_of(HOLD(ebb_sub_integer(whole, 3))), EBB_INT64);
}

static void comparisons_tell_less_equal_and_greater_apart(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, 2, 3)), y = HOLD(VECTOR(2, 2, 2));
    assert_binary(eq, x, y, 0, 1, 0);
    assert_binary(ne, x, y, 1, 0, 1);
    assert_binary(lt, x, y, 1, 0, 0);
    assert_binary(le, x, y, 1, 1, 0);
    assert_binary(gt, x, y, 0, 0, 1);
    assert_binary(ge, x, y, 0, 1, 1);
    assert_values(ebb_ne_scalar(x, 2), 1, 0, 1);
    assert_values(ebb_le_scalar(x, 2), 1, 1, 0);
    assert_values(ebb_ge_scalar(x, 2), 0, 1, 1);
}

static void logical_ops_see_truth_and_bitwise_ops_see_bits(void **state)
{
    ebb_tensor x = HOLD(INDICES(0, 0, 5, 12)), y = HOLD(INDICES(0, 3, 0, 10));
    assert_binary(logical_and, x, y, 0, 0, 0, 1);
    assert_binary(logical_or, x, y, 0, 1, 1, 1);
    assert_binary(logical_xor, x, y, 0, 1, 1, 0);
    assert_unary(logical_not, x, 1, 1, 0, 0);
    assert_binary(bitwise_and, x, y, 0, 0, 0, 8);
    assert_binary(bitwise_or, x, y, 0, 3, 5, 14);
    assert_binary(bitwise_xor, x, y, 0, 3, 5, 6);
    assert_unary(bitwise_not, x, -1, -1, -6, -13);
}

static void nan_is_neither_finite_nor_infinite(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, -INFINITY, NAN));
    assert_values(ebb_isinf(x), 0, 1, 0);
    assert_values(ebb_isfinite(x), 1, 0, 0);
}

static void triangles_are_cut_in_place(void **state)
{
    ebb_tensor x = HOLD(FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 4, 5, 6));
    assert_binary(tril, x, 1, 1, 2, 0, 4, 5, 6);
    assert_binary(triu, x, 1, 0, 2, 3, 0, 0, 6);
}

TEST_MAIN(TEST(each_rounding_goes_its_own_way), TEST(real_functions_are_those_of_libm),
          TEST(activations_follow_their_formulas), TEST(arithmetic_takes_its_operands_in_order),
          TEST(a_number_is_the_second_operand), TEST(comparisons_tell_less_equal_and_greater_apart),
          TEST(logical_ops_see_truth_and_bitwise_ops_see_bits),
          TEST(nan_is_neither_finite_nor_infinite), TEST(triangles_are_cut_in_place))
