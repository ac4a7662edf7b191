/* GEMM and the kernels built on it, at sizes that reach every edge of a microkernel tile, a cache
 * block and a thread's piece, and split-K. Most inputs are small whole numbers, so that every order
 * of summing must give the very same result. */
#include "ops/kernels/exact.h"

/* A row-major or column-major matrix, which may be a part of a wider one. */
static ebb_tensor matrix_of(int64_t rows, int64_t columns, bool by_columns, ebb_dtype dtype)
{
    int64_t length = by_columns ? rows : columns, spare = draw(0, 2);
    ebb_tensor wide = whole_numbers(EBB_SHAPE(by_columns ? columns : rows, length + spare), dtype);
    ebb_tensor part = ebb_narrow(wide, 1, spare, length);
    return HOLD(by_columns ? ebb_transpose(part, 0, 1) : part);
}

static ebb_tensor plain_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias)
{
    int64_t rows = ebb_size(x, 0), k = ebb_size(x, 1), columns = ebb_size(weight, 0);
    double *left = read_doubles(x), *right = read_doubles(weight), *start = read_doubles(bias);
    double *sums = calloc((size_t)(rows * columns), sizeof *sums);
    for (int64_t index = 0; index < rows * columns; index++) {
        const double *row = left + index / columns * k, *column = right + index % columns * k;
        double sum = start[index % columns];
        for (int64_t inner = 0; inner < k; inner++)
            sum += row[inner] * column[inner];
        sums[index] = sum;
    }
    ebb_tensor result = ebb_from_data(context, sums, EBB_SHAPE(rows, columns), EBB_FLOAT64);
    free(left);
    free(right);
    free(start);
    free(sums);
    return HOLD(ebb_cast(result, ebb_dtype_of(x)));
}

static void check_linear(int64_t rows, int64_t k, int64_t columns, int layouts, ebb_dtype dtype)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor x = matrix_of(rows, k, layouts & 1, dtype);
    ebb_tensor weight = matrix_of(columns, k, layouts & 2, dtype);
    ebb_tensor bias = whole_numbers(EBB_SHAPE(columns), dtype);
    ebb_tensor expected = plain_linear(x, weight, bias);
    FOR_EACH_MACHINE assert_identical(ebb_linear(x, weight, bias), expected);
    ebb_scope_end(scope);
}

static void small_gemms_are_exact_at_every_edge_of_a_tile(void **state)
{
    for (int trial = 0; trial < 400; trial++)
        check_linear(1 + trial % 13, draw(1, 40), 1 + trial % 71, trial % 4,
                     trial % 3 ? EBB_FLOAT32 : EBB_FLOAT64);
}

static void large_gemms_are_exact_across_blocks_and_threads(void **state)
{
    const int64_t sizes[][3] = {
        {150, 270, 131}, {5, 600, 530},  {101, 40, 577}, {700, 3, 130}, {1, 2000, 300},
        {300, 2000, 1},  {20, 5000, 33}, {64, 1100, 64}, {900, 1, 900},
    };
    for (int index = 0; index < LENGTH(sizes); index++)
        for (int layouts = 0; layouts < 4; layouts++)
            check_linear(sizes[index][0], sizes[index][1], sizes[index][2], layouts,
                         (index + layouts) % 3 ? EBB_FLOAT32 : EBB_FLOAT64);
}

static void dot_products_and_short_rows_are_exact_in_each_encoding(void **state)
{
    const int64_t sizes[][3] = {{1, 16, 1},   {1, 1057, 1}, {1, 140000, 1}, {1500, 3, 8},
                                {1100, 5, 1}, {16, 900, 7}, {600, 64, 1}};
    const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_BFLOAT16, EBB_FLOAT16};
    for (int trial = 0; trial < 12 * LENGTH(sizes); trial++)
        check_linear(sizes[trial / 12][0], sizes[trial / 12][1], sizes[trial / 12][2], trial % 4,
                     dtypes[trial % 3]);
    for (int64_t k = 70; k < 100000; k *= 1000) {
        ebb_tensor x = whole_numbers(EBB_SHAPE(5, 1, k), EBB_FLOAT32);
        FOR_EACH_MACHINE assert_identical(ebb_matmul(x, ebb_transpose(x, 1, 2)),
                                          ebb_sum_over(ebb_mul(x, x), EBB_INTEGERS(2), true));
    }
}

static void batches_of_one_row_are_exact_in_each_encoding(void **state)
{
    const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_BFLOAT16, EBB_FLOAT16};
    for (int trial = 0; trial < 24; trial++) {
        const ebb_dtype dtype = dtypes[trial % 3];
        const int64_t k = 32 * draw(1, 4), count = draw(2, 9);
        ebb_tensor x = whole_numbers(EBB_SHAPE(count, 1, k), dtype);
        ebb_tensor keys = whole_numbers(EBB_SHAPE(count, draw(2, 150), k), dtype);
        FOR_EACH_MACHINE assert_identical(
            ebb_matmul(x, ebb_transpose(keys, 1, 2)),
            ebb_unsqueeze(ebb_sum_over(ebb_mul(x, keys), EBB_INTEGERS(2), false), 1));
    }
}

static void a_bilinear_form_is_exact_across_blocks_of_rows(void **state)
{
    ebb_tensor x = leaf(whole_numbers(EBB_SHAPE(3, 67, 30), EBB_FLOAT32));
    ebb_tensor y = leaf(whole_numbers(EBB_SHAPE(3, 67, 5), EBB_FLOAT32));
    ebb_tensor weight = leaf(whole_numbers(EBB_SHAPE(29, 30, 5), EBB_FLOAT32)), gradients[2][3];
    ebb_tensor outer = ebb_flatten(ebb_mul(ebb_unsqueeze(x, -1), ebb_unsqueeze(y, -2)), -2, -1);
    ebb_tensor results[] = {HOLD(ebb_bilinear(x, y, weight, EBB_NONE)),
                            HOLD(ebb_linear(outer, ebb_flatten(weight, 1, 2), EBB_NONE))};
    ebb_tensor upstream = whole_numbers(EBB_SHAPE(3, 67, 29), EBB_FLOAT32);
    assert_identical(results[0], results[1]);
    for (int which = 0; which < 2; which++)
        ebb_differentiate_all(EBB_TENSORS(results[which]), EBB_TENSORS(x, y, weight),
                              gradients[which], (ebb_backward_options){upstream});
    for (int input = 0; input < 3; input++)
        assert_identical(gradients[0][input], gradients[1][input]);
}

static void a_shared_weight_adds_each_gradient_onto_the_last(void **state)
{
    ebb_tensor x = whole_numbers(EBB_SHAPE(3000, 70), EBB_FLOAT32);
    ebb_tensor upstream = whole_numbers(EBB_SHAPE(3000, 21), EBB_FLOAT32);
    ebb_tensor once =
        plain_linear(HOLD(ebb_transpose(upstream, 0, 1)), HOLD(ebb_transpose(x, 0, 1)),
                     HOLD(ebb_zeros(context, EBB_SHAPE(70), EBB_FLOAT32)));
    FOR_EACH_MACHINE
    {
        ebb_tensor weight = leaf(ONES(21, 70));
        ebb_backward_with(ebb_add(ebb_linear(x, weight, EBB_NONE), ebb_linear(x, weight, EBB_NONE)),
                          (ebb_backward_options){upstream});
        assert_identical(ebb_grad(weight), ebb_mul_scalar(once, 2));
    }
}

static void a_batch_of_gemms_is_each_on_its_own(void **state)
{
    ebb_tensor x = whole_numbers(EBB_SHAPE(4, 280, 70), EBB_FLOAT32),
               zeros = HOLD(ebb_zeros(context, EBB_SHAPE(90), EBB_FLOAT32));
    ebb_tensor y = whole_numbers(EBB_SHAPE(4, 280, 90), EBB_FLOAT32), each[4];
    x = HOLD(ebb_transpose(x, 1, 2));
    for (int index = 0; index < LENGTH(each); index++)
        each[index] = plain_linear(HOLD(ebb_select(x, 0, index)),
                                   HOLD(ebb_transpose(ebb_select(y, 0, index), 0, 1)), zeros);
    FOR_EACH_MACHINE assert_identical(ebb_matmul(x, y),
                                      ebb_stack((ebb_tensors){each, LENGTH(each)}, 0));
}

static void an_infinity_reaches_its_own_row_and_no_other(void **state)
{
    for (int trial = 0; trial < 2; trial++) {
        const ebb_dtype dtype = trial ? EBB_BFLOAT16 : EBB_FLOAT32;
        ebb_tensor x = HOLD(ebb_ones(context, EBB_SHAPE(7, 300), dtype));
        ebb_tensor y = HOLD(ebb_ones(context, EBB_SHAPE(300, 19), dtype));
        ebb_copy_(ebb_select(ebb_select(x, 0, 5), 0, 299), ebb_real_for(x, INFINITY));
        FOR_EACH_MACHINE
        assert_values(ebb_amin(ebb_matmul(x, y), EBB_INTEGERS(1), false), 300, 300, 300, 300, 300,
                      INFINITY, 300);
    }
}

/* Where the CPU multiplies bfloat16 pairs, odd sizes and offsets reach each way to make them. */
static void bfloat16_products_are_exact_for_any_sizes(void **state)
{
    for (int trial = 0; trial < 200; trial++)
        check_linear(draw(1, trial % 8 ? 14 : 600), draw(1, trial % 5 ? 70 : 600),
                     draw(1, trial % 7 ? 70 : 300), (int)draw(0, 3), EBB_BFLOAT16);
    for (int trial = 0; trial < 17 * 9; trial++) {
        const int64_t k = 1 + trial % 17, columns = 1 + trial / 17;
        ebb_tensor x = whole_numbers(EBB_SHAPE(draw(1, trial % 4 ? 40 : 900), k), EBB_BFLOAT16);
        ebb_tensor weight = matrix_of(columns, k, trial % 2, EBB_BFLOAT16);
        ebb_tensor bias = whole_numbers(EBB_SHAPE(columns), EBB_BFLOAT16);
        ebb_tensor expected = plain_linear(x, weight, bias);
        FOR_EACH_LEVEL
            assert_identical(ebb_linear(x, weight, bias), expected);
    }
}

/* The portable level packs nothing, and multiplies with OpenBLAS. */
static void check_against_portable(ebb_tensor (*function)(const ebb_tensor *inputs),
                                   ebb_tensors inputs)
{
    ebb_tensor expected[5] = {0}, actual[LENGTH(expected)], upstream = EBB_NONE;
    FOR_EACH_MACHINE
    {
        bool first = ebb_is_none(upstream);
        ebb_tensor *results = first ? expected : actual;
        ebb_tensor y = results[inputs.count] = HOLD(function(inputs.items));
        upstream = first ? HOLD(ebb_randn(context, ebb_shape_of(y), ebb_dtype_of(y))) : upstream;
        ebb_differentiate_all(EBB_TENSORS(y), inputs, results, (ebb_backward_options){upstream});
        for (int index = 0; !first && index <= inputs.count; index++)
            assert_close(actual[index], HOLD(expected[index]),
                         ebb_dtype_of(y) == EBB_FLOAT32 ? 1e-4 : 1e-12);
    }
}

static ebb_tensor normal_leaf(ebb_shape shape, ebb_dtype dtype)
{
    return leaf(ebb_mul_scalar(ebb_randn(context, shape, dtype), 0.2));
}

static ebb_tensor attend_in_groups(const ebb_tensor *inputs)
{
    return ebb_scaled_dot_product_attention(
        inputs[0], inputs[1], inputs[2], (ebb_attention_options){.causal = true, .grouped = true});
}

static void attention_packs_the_keys_and_values_of_each_head(void **state)
{
    for (ebb_dtype dtype = EBB_FLOAT32; dtype <= EBB_FLOAT64; dtype++) {
        ebb_tensor query = normal_leaf(EBB_SHAPE(6, 301, 21), dtype);
        ebb_tensor key = normal_leaf(EBB_SHAPE(3, 275, 21), dtype);
        check_against_portable(attend_in_groups,
                               EBB_TENSORS(query, key, normal_leaf(EBB_SHAPE(3, 275, 70), dtype)));
    }
}

static ebb_tensor recur(const ebb_tensor *inputs)
{
    bool is_lstm = ebb_size(inputs[2], 0) == 4 * ebb_size(inputs[2], 1);
    return (is_lstm ? ebb_lstm : ebb_gru)(inputs[0], NULL,
                                          &(ebb_recurrent_weights){inputs[1], inputs[2]}, 1,
                                          (ebb_recurrent_options){0});
}

static void recurrent_layers_pack_their_weights(void **state)
{
    for (int64_t gates = 3; gates <= 4; gates++) {
        ebb_dtype dtype = gates == 3 ? EBB_FLOAT64 : EBB_FLOAT32;
        ebb_tensor x = normal_leaf(EBB_SHAPE(4, 53, 5), dtype);
        ebb_tensor weight = normal_leaf(EBB_SHAPE(gates * 139, 5), dtype);
        check_against_portable(
            recur, EBB_TENSORS(x, weight, normal_leaf(EBB_SHAPE(gates * 139, 139), dtype)));
    }
}

static void results_repeat_to_the_bit_at_each_thread_count(void **state)
{
    ebb_tensor x = HOLD(RANDOM(6, 16, 20, 20)), weight = leaf(RANDOM(16, 16, 3, 3));
    FOR_EACH_MACHINE
    {
        ebb_tensor gradients[2];
        for (int run = 0; run < 2; run++) {
            ebb_tensor rows = ebb_reshape(ebb_conv2d(x, weight, EBB_NONE, (ebb_conv2d_options){0}),
                                          EBB_SHAPE(-1, 18));
            ebb_tensor columns = ebb_transpose(ebb_borrow(rows), 0, 1);
            gradients[run] = ebb_differentiate(ebb_sum(ebb_matmul(columns, rows)), weight,
                                               (ebb_backward_options){0});
        }
        assert_identical(gradients[0], gradients[1]);
    }
}

static void the_largest_gemms_are_exact_too(void **state)
{
    ebb_tensor x = whole_numbers(EBB_SHAPE(1030, 1025), EBB_FLOAT32);
    ebb_tensor weight = whole_numbers(EBB_SHAPE(1027, 1025), EBB_FLOAT32);
    ebb_tensor bias = whole_numbers(EBB_SHAPE(1027), EBB_FLOAT32);
    ebb_set_threads(context, 1);
    assert_identical(ebb_slice(ebb_linear(x, weight, bias), 0, 0, 1030, 49),
                     plain_linear(HOLD(ebb_slice(x, 0, 0, 1030, 49)), weight, bias));
}

TEST_MAIN(TEST(small_gemms_are_exact_at_every_edge_of_a_tile),
          TEST(large_gemms_are_exact_across_blocks_and_threads),
          TEST(dot_products_and_short_rows_are_exact_in_each_encoding),
          TEST(batches_of_one_row_are_exact_in_each_encoding),
          TEST(a_bilinear_form_is_exact_across_blocks_of_rows),
          TEST(a_shared_weight_adds_each_gradient_onto_the_last),
          TEST(a_batch_of_gemms_is_each_on_its_own),
          TEST(an_infinity_reaches_its_own_row_and_no_other),
          TEST(bfloat16_products_are_exact_for_any_sizes),
          TEST(attention_packs_the_keys_and_values_of_each_head),
          TEST(recurrent_layers_pack_their_weights),
          TEST(results_repeat_to_the_bit_at_each_thread_count),
          TEST(the_largest_gemms_are_exact_too))
