/* The C functions of ops over dimensions: reductions, indexing, shapes, norms and losses. Shapes
 * are asymmetric and values distinct, so that an argument in the wrong place shows. */
#include "support/testing.h"

static ebb_tensor matrix(void)
{
    return HOLD(FLOATS(EBB_SHAPE(2, 3), 3, -1, 2, 0, 5, -4));
}

static void assert_matrix(ebb_tensor x, ebb_shape shape, struct numbers expected)
{
    assert_close(x, tensor_of(EBB_FLOAT64, shape, expected), 2e-6);
}

static void reductions_take_a_dimension_and_then_keepdim(void **state)
{
    ebb_tensor x = matrix(), places;
    assert_matrix(ebb_argmin(x, 1, false), EBB_SHAPE(2), NUMBERS(1, 2));
    assert_matrix(ebb_argmin(x, 0, true), EBB_SHAPE(1, 3), NUMBERS(1, 0, 1));
    assert_matrix(ebb_max_along(x, 0, true, &places), EBB_SHAPE(1, 3), NUMBERS(3, 5, 2));
    assert_matrix(places, EBB_SHAPE(1, 3), NUMBERS(0, 1, 0));
    assert_matrix(ebb_any_over(ebb_gt_scalar(x, 4), EBB_INTEGERS(1), true), EBB_SHAPE(2, 1),
                  NUMBERS(0, 1));
    assert_values(ebb_argsort(x, 1, false), 1, 2, 0, 2, 0, 1);
    assert_values(ebb_argsort(x, 0, true), 0, 1, 0, 1, 0, 1);
}

static void scatters_write_or_add_into_a_copy(void **state)
{
    ebb_tensor x = matrix(), index = HOLD(ebb_view(INDICES(2, 0), EBB_SHAPE(2, 1))),
               source = HOLD(FLOATS(EBB_SHAPE(2, 1), 10, 20));
    assert_values(ebb_scatter(x, 1, index, source), 3, -1, 10, 20, 5, -4);
    assert_values(ebb_scatter_add(x, 1, index, source), 3, -1, 12, 20, 5, -4);
    assert_identical(x, matrix());
}

static void nonzero_gives_a_row_per_element(void **state)
{
    assert_matrix(ebb_nonzero(ebb_gt_scalar(matrix(), 0)), EBB_SHAPE(3, 2),
                  NUMBERS(0, 0, 0, 2, 1, 1));
}

static void shapes_are_cut_split_and_repeated_along_the_named_dimension(void **state)
{
    ebb_tensor parts[2];
    assert_int_equal(ebb_chunk(matrix(), 2, 1, parts), EBB_OK);
    assert_matrix(parts[0], EBB_SHAPE(2, 2), NUMBERS(3, -1, 0, 5));
    assert_matrix(parts[1], EBB_SHAPE(2, 1), NUMBERS(2, -4));
    assert_shape(ebb_unflatten(ONES(5, 6, 7), 1, EBB_SHAPE(-1, 2)), EBB_SHAPE(5, 3, 2, 7));
    assert_matrix(ebb_tile(matrix(), EBB_INTEGERS(2)), EBB_SHAPE(2, 6),
                  NUMBERS(3, -1, 2, 3, -1, 2, 0, 5, -4, 0, 5, -4));
}

static void a_tensor_like_another_has_its_shape_and_dtype(void **state)
{
    ebb_shape shape = EBB_SHAPE(3, 2);
    ebb_tensor like = HOLD(ebb_transpose(ebb_cast(matrix(), EBB_FLOAT64), 0, 1)),
               empty = HOLD(ebb_empty_like(like));
    assert_shape(empty, shape);
    assert_int_equal(ebb_dtype_of(empty), EBB_FLOAT64);
    assert_int_equal(ebb_layout_of(empty).strides[1], 3);

    ebb_manual_seed(context, 7);
    ebb_tensor uniform = ebb_rand_like(like), normal = ebb_randn_like(like);
    ebb_manual_seed(context, 7);
    assert_identical(uniform, ebb_rand(context, shape, EBB_FLOAT64));
    assert_identical(normal, ebb_randn(context, shape, EBB_FLOAT64));
}

static void norms_over_several_dimensions_take_weight_bias_and_eps(void **state)
{
    /* The mean is 4 and the variance 5, and the mean square is 21. */
    ebb_shape last = EBB_SHAPE(2, 2);
    ebb_tensor x = HOLD(FLOATS(EBB_SHAPE(1, 2, 2), 1, 3, 5, 7)),
               weight = HOLD(FLOATS(last, 3, 6, 9, 12)), bias = FLOATS(last, 10, 20, 30, 40);
    assert_values(ebb_layer_norm_over(x, last, weight, bias, 4), 7, 18, 33, 52);
    assert_values(ebb_rms_norm_over(x, last, weight, 4), 0.6, 3.6, 9, 16.8);
}

static void losses_take_the_prediction_and_then_the_target(void **state)
{
    ebb_tensor x = HOLD(VECTOR(0.5, -2)), target = HOLD(VECTOR(0, 1));
    assert_values(ebb_l1_loss_with(x, target, (ebb_loss_options){EBB_REDUCTION_NONE}), 0.5, 3);
    assert_values(ebb_huber_loss(x, target), (0.125 + 2.5) / 2);
    assert_values(ebb_binary_cross_entropy_with_logits(x, target),
                  (log1p(exp(0.5)) + log1p(exp(2))) / 2);
    assert_values(ebb_nll_loss(matrix(), INDICES(2, 1)), -3.5);
}

TEST_MAIN(TEST(reductions_take_a_dimension_and_then_keepdim),
          TEST(scatters_write_or_add_into_a_copy), TEST(nonzero_gives_a_row_per_element),
          TEST(shapes_are_cut_split_and_repeated_along_the_named_dimension),
          TEST(a_tensor_like_another_has_its_shape_and_dtype),
          TEST(norms_over_several_dimensions_take_weight_bias_and_eps),
          TEST(losses_take_the_prediction_and_then_the_target))
