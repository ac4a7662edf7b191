/* The values of elementwise ops, reductions and indexing at their edges, and through their C
 * functions. */
#include "support/testing.h"

static void powers_of_zero_have_finite_gradients(void **state)
{
    ebb_tensor a = leaf(VECTOR(0, 2)), b = leaf(VECTOR(1, 1));
    ebb_backward(ebb_sum(ebb_pow(a, b)));
    assert_values(ebb_grad(b), 0, 1.386294);
    for (int power = 0; power <= 2; power++) {
        ebb_tensor zero = leaf(VECTOR(0));
        ebb_backward(ebb_pow_scalar(zero, power));
        assert_values(ebb_grad(zero), power == 1);
    }
}

static void equal_extremes_share_the_gradient(void **state)
{
    ebb_tensor x = leaf(VECTOR(1)), y = leaf(VECTOR(1)), row = leaf(VECTOR(1, 2, 2, 2));
    ebb_backward(ebb_maximum(x, y));
    assert_values(ebb_grad(x), 0.5);
    assert_values(ebb_grad(y), 0.5);
    ebb_backward(ebb_amax(row, EBB_ALL_DIMS, false));
    assert_values(ebb_grad(row), 0, 1. / 3, 1. / 3, 1. / 3);
}

static void spreads_keep_their_digits_at_a_large_offset(void **state)
{
    ebb_tensor x = HOLD(VECTOR(10001, 10002, 10003));
    assert_values(ebb_var_over(x, EBB_ALL_DIMS, 1, false), 1);
    assert_values(ebb_std_over(x, EBB_ALL_DIMS, 0, false), sqrt(2. / 3));
    assert_values(ebb_layer_norm(x, EBB_NONE, EBB_NONE, 0), -sqrt(1.5), 0, sqrt(1.5));
    assert_values(ebb_logsumexp(x, EBB_ALL_DIMS, false), 10003.4076);
    assert_values(ebb_select(ebb_cumsum(ebb_mul_scalar(ONES(1000000), 0.1), 0), 0, -1), 100000);
}

static void every_16_bit_number_survives_float32_and_ties_round_to_even(void **state)
{
    static uint16_t bits[1 << 15], back[LENGTH(bits)];
    for (ebb_dtype dtype = EBB_FLOAT16; dtype <= EBB_BFLOAT16; dtype++) {
        int count = 1 + (dtype == EBB_FLOAT16 ? 0x7c00 : 0x7f80); /* up to infinity */
        for (int index = 0; index < count; index++)
            bits[index] = (uint16_t)index;
        ebb_tensor all =
            HOLD(ebb_cast(ebb_from_data(context, bits, EBB_SHAPE(count), dtype), EBB_FLOAT64));
        ebb_read(HOLD(ebb_cast(ebb_neg(all), dtype)), back, (size_t)count * sizeof *back);
        for (int index = 0; index < count; index++)
            assert_int_equal(back[index], 0x8000 | index);
        ebb_tensor middles =
            ebb_div_scalar(ebb_add(ebb_slice(all, 0, 0, -2, 1), ebb_slice(all, 0, 1, -1, 1)), 2);
        ebb_read(HOLD(ebb_cast(middles, dtype)), back, (size_t)(count - 2) * sizeof *back);
        for (int index = 0; index < count - 2; index++)
            assert_int_equal(back[index], index + index % 2);
    }
    assert_values(ebb_cast(VECTOR(1, 65519, 65520, 0x1p-24, NAN), EBB_FLOAT16), 1, 65504, INFINITY,
                  0x1p-24, NAN);
}

static void a_16_bit_leaf_gets_a_gradient_of_its_own_dtype(void **state)
{
    ebb_tensor w = leaf(ebb_cast(VECTOR(1, 2), EBB_BFLOAT16)), square = HOLD(ebb_mul(w, w));
    assert_int_equal(ebb_dtype_of(square), EBB_BFLOAT16);
    ebb_backward(ebb_add(ebb_sum(ebb_mul(square, VECTOR(1, 3))), ebb_select(w, 0, 0)));
    assert_int_equal(ebb_dtype_of(HOLD(ebb_grad(w))), EBB_BFLOAT16);
    assert_values(ebb_grad(w), 3, 12);
}

static void integers_divide_as_in_python_and_never_trap(void **state)
{
    assert_values(ebb_floor_divide(INDICES(7, -7, 7), INDICES(2, 2, -2)), 3, -4, -4);
    assert_values(ebb_trunc_divide(INDICES(7, -7, 7), INDICES(2, 2, -2)), 3, -3, -3);
    assert_values(ebb_remainder(INDICES(7, -7, -0x1p63), INDICES(-2, 2, -1)), -1, 1, 0);
    assert_values(ebb_floor_divide(INDICES(-0x1p63), INDICES(-1)), -0x1p63);
    ebb_tensor x = HOLD(INDICES(4, 4));
    ebb_floor_divide_(x, INDICES(2, 0));
    assert_error(EBB_ERROR_ARGUMENT, "floor_divide_: y:", "0");
    assert_values(x, 4, 4);
    assert_values(ebb_eq_scalar(INDICES(16777217, 16777216), 16777217), 1, 0);
}

static void the_c_functions_pass_their_arguments_on(void **state)
{
    ebb_tensor x = HOLD(FLOATS(EBB_SHAPE(2, 3), 3, -1, 2, 0, 5, -4)), places, parts[3];
    assert_values(ebb_add_scaled(x, x, -2), -3, 1, -2, 0, -5, 4);
    assert_values(ebb_clamp_scalar(x, 0, INFINITY), 3, 0, 2, 0, 5, 0);
    assert_values(ebb_where(ebb_lt_scalar(x, 0), ebb_zeros_like(x), ebb_full_like(x, 9)), 9, 0, 9,
                  9, 9, 0);
    assert_values(ebb_gt_(ebb_clone(x), ebb_ones_like(x)), 1, 0, 1, 0, 1, 0);
    assert_values(ebb_vector_norm(x, 1, EBB_INTEGERS(1), false), 6, 9);
    assert_values(ebb_all_over(x, EBB_INTEGERS(1), false), 1, 0);
    assert_values(ebb_min_along(x, 1, false, &places), -1, -4);
    assert_values(places, 1, 2);
    assert_values(ebb_sort(x, 1, true, NULL), 3, 2, -1, 5, 0, -4);
    assert_values(ebb_topk(x, 1, 0, false, &places), 0, -1, -4);
    assert_values(places, 1, 0, 1);
    assert_values(ebb_narrow(x, 1, 1, 1), -1, 5);
    assert_values(ebb_pad(x, EBB_INTEGERS(1, -2), EBB_PAD_CONSTANT, 7), 7, 3, 7, 0);
    assert_values(ebb_triu(ebb_flip(x, EBB_INTEGERS(0)), 1), 0, 5, -4, 0, 0, 2);
    assert_values(ebb_repeat(VECTOR(1, 2), EBB_INTEGERS(2)), 1, 2, 1, 2);
    assert_values(ebb_sum_to_size(ebb_permute(x, EBB_INTEGERS(1, 0)), EBB_SHAPE(2)), 4, 1);
    ebb_unbind(x, 1, parts, 3);
    assert_values(ebb_stack(EBB_TENSORS(parts[2], parts[0]), 0), 2, -4, 3, 0);
    ebb_split_with_sizes(x, EBB_INTEGERS(1, 2), 1, parts);
    assert_values(ebb_cat(EBB_TENSORS(parts[1], parts[0]), 1), -1, 2, 3, 5, -4, 0);
    assert_values(ebb_index(x, EBB_TENSORS(EBB_NONE, INDICES(-1, 0))), 2, 3, -4, 0);
    assert_values(ebb_index_put(x, EBB_TENSORS(ebb_lt_scalar(x, 0)), VECTOR(10, 20), true), 3, 9, 2,
                  0, 5, 16);
    assert_values(ebb_scatter_add_(VECTOR(0, 0), 0, INDICES(1, 1), VECTOR(3, 4)), 0, 7);
    assert_values(ebb_one_hot(INDICES(2, 0), -1), 0, 0, 1, 1, 0, 0);
    assert_values(ebb_arange(context, 1, 6, 2, EBB_INT64), 1, 3, 5);
    assert_values(ebb_linspace(context, 1, 0, 3, EBB_FLOAT32), 1, 0.5, 0);
    assert_values(ebb_eye(context, 1, 2, EBB_BOOL), 1, 0);
    assert_values(ebb_multinomial(VECTOR(0, 0, 3), 2, true), 2, 2);
    assert_values(ebb_softplus(VECTOR(0, 2), 2, 3), log(2) / 2, 2);
    assert_values(ebb_gelu_tanh(VECTOR(1)), 0.841192);
}

static void a_write_with_a_bad_index_changes_nothing(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1, 2));
    ebb_scatter_(x, 0, INDICES(0, 2), VECTOR(9, 9));
    assert_error(EBB_ERROR_INDEX, "scatter_: index:", "2, at place 1", "[2]");
    ebb_index_put_(x, EBB_TENSORS(INDICES(0, -3)), VECTOR(9, 9), false);
    assert_error(EBB_ERROR_INDEX, "index_put_:", "-3, at place 1");
    assert_values(x, 1, 2);
    ebb_embedding(INDICES(-1), ONES(2, 2));
    assert_error(EBB_ERROR_INDEX, "embedding: x:", "-1");
    ebb_index(x, EBB_TENSORS(ebb_isnan(VECTOR(1, 2, 3))));
    assert_error(EBB_ERROR_INDEX, "index: indices:", "[3]", "[2]");
    ebb_tensor parts[3];
    ebb_split(x, 1, 0, parts, 3);
    assert_error(EBB_ERROR_ARGUMENT, "split: outputs:", "room for 3", "gives 2");
    assert_true(ebb_is_failed(parts[2]));
}

static void an_element_at_a_bound_gets_none_of_the_gradient_or_half(void **state)
{
    ebb_set_memory_threshold(context, 0);
    for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
        ebb_set_memory_mode(context, mode);
        ebb_tensor x = leaf(VECTOR(-1, -0.99999994, 0, 1, 2, NAN)), y = leaf(x),
                   low = leaf(VECTOR(-1));
        ebb_backward(ebb_sum(ebb_clamp_scalar(ebb_clone(x), -1, 1)));
        assert_values(ebb_grad(x), 0, 1, 1, 0, 0, 0);
        ebb_backward(ebb_sum(ebb_clamp(ebb_clone(y), low, VECTOR(1))));
        assert_values(ebb_grad(y), 0.5, 1, 1, 0.5, 0, 1);
        assert_values(ebb_grad(low), 0.5);
    }
}

static void a_gradient_at_a_bound_does_not_depend_on_which_are_wanted(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 2)), low = leaf(ebb_sum(VECTOR(1)));
    assert_values(
        ebb_differentiate(ebb_sum(ebb_clamp(x, low, EBB_NONE)), x, (ebb_backward_options){0}), 0.5,
        1);
}

static void integers_stay_integers_and_fills_check_their_value(void **state)
{
    ebb_tensor large = HOLD(ebb_mul_integer(ebb_add_integer(INDICES(1 << 24), 3), 2));
    assert_int_equal(ebb_item_integer(ebb_sub_integer_(large, 1)), (1 << 25) + 5);
    assert_values(ebb_fill_(large, 7), 7);
    ebb_fill_(large, NAN);
    assert_error(EBB_ERROR_OVERFLOW, "cannot hold nan");
    assert_values(ebb_zero_(VECTOR(NAN, 1)), 0, 0);
}

static void allclose_scales_with_its_second_operand(void **state)
{
    assert_true(ebb_allclose(VECTOR(90, INFINITY), VECTOR(100, INFINITY), 0.101, 0));
    assert_false(ebb_allclose(VECTOR(100), VECTOR(90), 0.101, 0));
    assert_true(ebb_allclose(VECTOR(0, 1), INDICES(1), 0, 1));
    assert_false(ebb_allclose(VECTOR(1), VECTOR(INFINITY), 1, 1));
    ebb_tensor large = HOLD(INDICES(0x1p53));
    assert_false(ebb_allclose(large, ebb_add_integer(large, 1), 0, 0));
    assert_false(ebb_allclose(VECTOR(NAN), VECTOR(NAN), 1, 1));
    assert_values(ebb_stack(EBB_TENSORS(ebb_any(VECTOR(0, 1)), ebb_all(VECTOR(0, 1))), 0), 1, 0);
    assert_values(ebb_var(VECTOR(1, 3)), 2);
}

TEST_MAIN(TEST(powers_of_zero_have_finite_gradients), TEST(equal_extremes_share_the_gradient),
          TEST(spreads_keep_their_digits_at_a_large_offset),
          TEST(every_16_bit_number_survives_float32_and_ties_round_to_even),
          TEST(a_16_bit_leaf_gets_a_gradient_of_its_own_dtype),
          TEST(integers_divide_as_in_python_and_never_trap),
          TEST(the_c_functions_pass_their_arguments_on),
          TEST(a_write_with_a_bad_index_changes_nothing),
          TEST(an_element_at_a_bound_gets_none_of_the_gradient_or_half),
          TEST(a_gradient_at_a_bound_does_not_depend_on_which_are_wanted),
          TEST(integers_stay_integers_and_fills_check_their_value),
          TEST(allclose_scales_with_its_second_operand))
