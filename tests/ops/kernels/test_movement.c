/* Copies, pads and scatters that have a fast path, each against a plainer way to the same result.
 */
#include "ops/kernels/layouts.h"

static ebb_tensor flat(ebb_tensor x)
{
    return ebb_flatten(x, 0, -1);
}

/* gather moves one element at a time. */
static void check_copies(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = any_dtype();
    ebb_tensor x = HOLD(ebb_contiguous(draw_whole(shape, dtype, false)));
    ebb_tensor places = HOLD(
        ebb_reshape(ebb_arange(context, 0, (double)ebb_element_count(x), 1, EBB_INT64), shape));
    assert_identical(flat(ebb_transpose(x, dim, 2)),
                     ebb_gather(flat(x), 0, flat(ebb_transpose(places, dim, 2))));
    ebb_tensor column = HOLD(ebb_narrow(x, 2, 0, 1));
    ebb_tensor wider = HOLD(ebb_cat(EBB_TENSORS(column, x, x), 2));
    ebb_copy_into(ebb_narrow(wider, 2, 1, shape.sizes[2]), column);
    ebb_tensor repeated = ebb_gather(x, 2, ebb_zeros(context, shape, EBB_INT64));
    assert_identical(wider, ebb_cat(EBB_TENSORS(column, repeated, x), 2));
}

static void a_channels_last_image_is_shuffled_as_any_other(void **state)
{
    for (int groups = 1; groups <= 6; groups++) {
        ebb_tensor x =
            HOLD(ebb_permute(RANDOM(2, 3, 5, groups * (1 + below(9))), EBB_INTEGERS(0, 3, 1, 2)));
        assert_identical(ebb_channel_shuffle(x, groups),
                         ebb_channel_shuffle(ebb_contiguous(x), groups));
    }
}

/* A recorded call selects by indices. */
static void check_borders(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_reals(shape, dim ? EBB_FLOAT32 : EBB_BFLOAT16);
    int64_t amounts[6];
    for (int index = 0; index < 6; index++) {
        const int64_t size = shape.sizes[2 - index / 2];
        amounts[index] = below(size < 5 ? size : 5);
    }
    const ebb_pad_mode modes[] = {EBB_PAD_REFLECT, EBB_PAD_REPLICATE, EBB_PAD_CIRCULAR};
    const ebb_pad_mode mode = modes[below(3)];
    const ebb_integers pad = {amounts, 2 + 2 * dim};
    assert_identical(ebb_pad(x, pad, mode, 0), ebb_pad(leaf(ebb_clone(x)), pad, mode, 0));
}

static void check_masks(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = any_dtype();
    ebb_tensor x = draw_whole(shape, dtype, false), source = draw_whole(shape, dtype, false);
    ebb_tensor mask =
        in_any_layout(ebb_lt_scalar(ebb_rand(context, shape, EBB_FLOAT32), dim / 2.0));
    const int64_t count = (int64_t)take_item(ebb_sum(mask));
    if (ebb_dtype_is_floating(dtype))
        source = leaf(source);
    ebb_tensor result = HOLD(ebb_masked_scatter(x, mask, source));
    ebb_tensor expected =
        HOLD(ebb_index_put(x, EBB_TENSORS(mask), ebb_narrow(flat(source), 0, 0, count), false));
    assert_identical(result, expected);
    if (ebb_dtype_is_floating(dtype))
        assert_identical(gradient_of(result, source, x), gradient_of(expected, source, x));
    ebb_tensor index = HOLD(ebb_randint(context, 0, shape.sizes[dim], EBB_SHAPE(3)));
    ebb_tensor filled = ebb_index_fill(x, dim, index, ebb_ones(context, EBB_SCALAR_SHAPE, dtype));
    shape.sizes[dim] = 3;
    assert_identical(filled, ebb_index_copy(x, dim, index, ebb_ones(context, shape, dtype)));
}

static void check_narrow_extremes(ebb_shape shape, int dim)
{
    const ebb_dtype dtype = below(2) ? EBB_FLOAT16 : EBB_BFLOAT16;
    const ebb_combiner reduce = below(2) ? EBB_COMBINE_AMAX : EBB_COMBINE_AMIN;
    ebb_tensor x = draw_whole(shape, dtype, true);
    ebb_tensor terms =
        HOLD(ebb_div(draw_whole(shape, dtype, true), draw_whole(shape, dtype, false)));
    ebb_tensor index = HOLD(ebb_randint(context, 0, shape.sizes[dim], shape));
    assert_identical(wide(ebb_scatter_reduce(x, dim, index, terms, reduce, true)),
                     ebb_scatter_reduce(wide(x), dim, index, wide(terms), reduce, true));
}

static void check_whole_numbers(ebb_shape shape, int dim)
{
    ebb_tensor x = draw_whole(shape, EBB_INT64, false), y = draw_whole(shape, EBB_INT64, false);
    y = HOLD(ebb_add(y, ebb_eq_scalar(y, 0)));
    assert_identical(wide(ebb_floor_divide(x, y)),
                     wide(ebb_cast(ebb_floor(ebb_div(wide(x), wide(y))), EBB_INT64)));
    y = HOLD(ebb_contiguous(ebb_clone(y)));
    ebb_fill_(ebb_select(flat(y), 0, below(ebb_element_count(y))), 0);
    ebb_floor_divide(x, y);
    assert_error(EBB_ERROR_ARGUMENT, "floor_divide");
    shape.sizes[dim] = 1;
    assert_identical(wide(ebb_sum_to_size(x, shape)), ebb_sum_to_size(wide(x), shape));
}

IN_ANY_LAYOUT(copies)
IN_ANY_LAYOUT(borders)
IN_ANY_LAYOUT(masks)
IN_ANY_LAYOUT(narrow_extremes)
IN_ANY_LAYOUT(whole_numbers)

static void many_16_bit_terms_are_added_as_in_float32(void **state)
{
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < 4; trial++) {
            const ebb_dtype dtype = trial % 2 ? EBB_FLOAT16 : EBB_BFLOAT16;
            const int64_t rows = 1 + 2 * below(100), columns = 1 + below(300);
            ebb_tensor x = HOLD(ebb_cast(RANDOM(rows, columns), dtype));
            ebb_tensor terms = HOLD(ebb_cast(trial < 2 ? RANDOM(61, 601) : RANDOM(601), dtype));
            const ebb_tensors indices =
                EBB_TENSORS(HOLD(ebb_randint(context, -rows, rows, EBB_SHAPE(61, trial ? 601 : 1))),
                            HOLD(ebb_randint(context, 0, columns, EBB_SHAPE(61, 601))));
            assert_identical(ebb_index_put(x, indices, terms, true),
                             ebb_cast(ebb_index_put(ebb_cast(x, EBB_FLOAT32), indices,
                                                    ebb_cast(terms, EBB_FLOAT32), true),
                                      dtype));
        }
    }
}

static void renorm_leaves_an_entry_whose_norm_is_nan(void **state)
{
    for (int is_recorded = 0; is_recorded < 2; is_recorded++) {
        ebb_tensor x = tensor_of(EBB_FLOAT32, EBB_SHAPE(2, 2), NUMBERS(NAN, 7, 0, 4));
        ebb_tensor result = ebb_renorm(is_recorded ? leaf(x) : x, 2, 0, 2);
        assert_values(ebb_select(result, 1, 1), 7, 2);
    }
}

static void an_integer_that_is_summed_to_no_size_is_int64(void **state)
{
    ebb_tensor x = ebb_ones(context, EBB_SCALAR_SHAPE, EBB_INT8);
    assert_identical(ebb_sum_to_size(x, EBB_SCALAR_SHAPE),
                     ebb_ones(context, EBB_SCALAR_SHAPE, EBB_INT64));
}

TEST_MAIN(TEST(renorm_leaves_an_entry_whose_norm_is_nan),
          TEST(an_integer_that_is_summed_to_no_size_is_int64), TEST(copies_in_any_layout),
          TEST(a_channels_last_image_is_shuffled_as_any_other), TEST(borders_in_any_layout),
          TEST(masks_in_any_layout), TEST(narrow_extremes_in_any_layout),
          TEST(whole_numbers_in_any_layout), TEST(many_16_bit_terms_are_added_as_in_float32))
