#include "support/testing.h"

static void every_dtype_holds_scalars_empty_tensors_and_the_highest_rank(void **state)
{
    ebb_shape deep = EBB_SHAPE(2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1);
    assert_int_equal(deep.rank, EBB_MAX_RANK);
    int dtypes = 0;
    for (ebb_dtype dtype = 0; ebb_dtype_name(dtype); dtype++, dtypes++) {
        assert_values(ebb_ones(context, EBB_SCALAR_SHAPE, dtype), 1);
        assert_values(ebb_sum(ebb_ones(context, EBB_SHAPE(3, 0), dtype)), 0);
        assert_values(ebb_sum(ebb_transpose(ebb_ones(context, deep, dtype), 0, -2)), 64);
    }
    assert_int_equal(dtypes, 10);
}

static void bad_shapes_are_named(void **state)
{
    ebb_empty(context, EBB_SHAPE(2, -3), EBB_FLOAT32);
    assert_error(EBB_ERROR_SHAPE, "empty: shape:", "[2, -3]");
    ebb_zeros(context, EBB_SHAPE(INT64_C(1) << 32, INT64_C(1) << 32), EBB_UINT8);
    assert_error(EBB_ERROR_OVERFLOW, "full: shape:", "4294967296");
    ebb_empty(context, EBB_SHAPE(0, INT64_MAX, 4), EBB_FLOAT32);
    assert_error(EBB_ERROR_OVERFLOW, "overflow");
    ebb_zeros(context, (ebb_shape){.rank = EBB_MAX_RANK + 1}, EBB_FLOAT32);
    assert_error(EBB_ERROR_SHAPE, "rank 13");
    ebb_empty(context, EBB_SHAPE(2), (ebb_dtype)77);
    assert_error(EBB_ERROR_DTYPE, "77");
    ebb_from_data(context, NULL, EBB_SHAPE(2), EBB_FLOAT32);
    assert_error(EBB_ERROR_ARGUMENT, "from_data: data:");
}

static void queries_describe_a_view_and_consume_nothing(void **state)
{
    ebb_tensor view =
        ebb_slice(ebb_transpose(FLOATS(EBB_SHAPE(2, 3), 0, 1, 2, 3, 4, 5), 0, 1), 0, 1, 3, 1);
    ebb_array layout = ebb_layout_of(view);
    assert_int_equal(layout.offset, 1);
    assert_memory_equal(layout.strides, ((int64_t[]){1, 3}), 2 * sizeof(int64_t));
    assert_int_equal(ebb_size(view, -1), 2);
    assert_false(ebb_is_contiguous(view));
    float values[4];
    ebb_read(view, values, sizeof values);
    assert_memory_equal(values, ((float[]){1, 4, 2, 5}), sizeof values);

    ebb_read(view, values, 8);
    assert_error(EBB_ERROR_ARGUMENT, "8 bytes", "takes 16");
    ebb_size(view, 2);
    assert_error(EBB_ERROR_INDEX, "size: dim: 2", "[2, 2]");
    assert_true(isnan(ebb_item(view)));
    assert_error(EBB_ERROR_SHAPE, "item", "[2, 2]");
}

static void large_integers_are_read_exactly(void **state)
{
    ebb_tensor x = ebb_from_data(context, &(int64_t){INT64_MAX - 2}, EBB_SHAPE(1), EBB_INT64);
    x = ebb_add(x, ebb_integer_for(x, 1));
    assert_int_equal(ebb_item_integer(x), INT64_MAX - 1);
    ebb_item_integer(ONES(1));
    assert_error(EBB_ERROR_DTYPE, "float32");
}

static void views_share_storage_and_version(void **state)
{
    ebb_tensor base = HOLD(FLOATS(EBB_SHAPE(2, 2), 1, 2, 3, 4)),
               column = HOLD(ebb_select(base, 1, 0));
    ebb_tensor detached = HOLD(ebb_detach(base));
    uint64_t version = ebb_version_of(base);
    ebb_mul_scalar_(column, 10);
    assert_values(detached, 10, 2, 30, 4);
    assert_int_equal(ebb_version_of(base), version + 1);
    assert_int_equal(ebb_version_of(detached), version + 1);
}

static void count_deletion(void *count)
{
    ++*(int *)count;
}

static void a_deleter_runs_once_and_last_in_all_six_orders(void **state)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    float buffer[4] = {0};
    for (int order = 0; order < LENGTH(orders); order++) {
        int deletions = 0;
        ebb_tensor holders[3] = {
            ebb_wrap(context, buffer, EBB_SHAPE(4), EBB_FLOAT32,
                     (ebb_wrap_options){.deleter = count_deletion, .owner = &deletions})};
        holders[1] = ebb_keep(ebb_borrow(holders[0]));
        holders[2] = ebb_slice(holders[1], 0, 1, 3, 1);
        for (int turn = 0; turn < 3; turn++) {
            assert_int_equal(deletions, 0);
            ebb_free(holders[orders[order][turn]]);
        }
        assert_int_equal(deletions, 1);
    }
}

static void wrapping_copies_nothing_and_checks_the_buffer(void **state)
{
    float buffer[6] = {0, 1, 2, 3, 4, 5};
    ebb_wrap_options options = {.strides = (const int64_t[]){1, 3}};
    ebb_tensor x = HOLD(ebb_wrap(context, buffer, EBB_SHAPE(2, 2), EBB_FLOAT32, options));
    assert_values(ebb_neg_(x), -0.0, -3, -1, -4);
    assert_true(buffer[4] == -4 && buffer[2] == 2);

    int deletions = 0;
    options = (ebb_wrap_options){(const int64_t[]){-1}, count_deletion, &deletions};
    ebb_wrap(context, buffer, EBB_SHAPE(2), EBB_FLOAT32, options);
    assert_error(EBB_ERROR_ARGUMENT, "strides", "-1");
    assert_int_equal(deletions, 1);
    ebb_wrap(context, (char *)buffer + 1, EBB_SHAPE(2), EBB_FLOAT32, (ebb_wrap_options){0});
    assert_error(EBB_ERROR_ARGUMENT, "aligned");

    x = ebb_wrap(context, buffer, EBB_SHAPE(2), EBB_FLOAT32, (ebb_wrap_options){.read_only = true});
    ebb_relu_(x);
    assert_error(EBB_ERROR_ARGUMENT, "relu_: x:", "read-only");
    assert_null(ebb_pin(x, EBB_WRITE));
    assert_error(EBB_ERROR_ARGUMENT, "read-only");
}

static void freeing_a_context_runs_the_deleters_of_what_is_left(void **state)
{
    int deletions = 0;
    float buffer[2] = {1, 2};
    ebb_context *other = ebb_context_create();
    ebb_tensor x = ebb_wrap(other, buffer, EBB_SHAPE(2), EBB_FLOAT32,
                            (ebb_wrap_options){.deleter = count_deletion, .owner = &deletions});
    ebb_mul(x, ebb_parameter(ebb_ones(other, EBB_SHAPE(2), EBB_FLOAT32)));
    assert_int_equal(deletions, 0);
    ebb_context_free(other);
    assert_int_equal(deletions, 1);
}

static void pinned_data_outlives_its_handle_and_is_not_taken_over(void **state)
{
    ebb_tensor x = VECTOR(1, -2);
    const ebb_array *pinned = ebb_pin(x, EBB_READ);
    assert_values(ebb_relu(x), 1, 0);
    assert_true(((const float *)pinned->data)[1] == -2);
    ebb_unpin(pinned);
    assert_int_equal(live_bytes(), 0);
}

static void assert_text(ebb_tensor x, const char *expected)
{
    char text[1024];
    assert_int_equal(ebb_format(x, text, sizeof text), strlen(expected));
    assert_string_equal(text, expected);
}

static void printing_aligns_columns_and_abridges(void **state)
{
    assert_text(FLOATS(EBB_SHAPE(2, 2), 1, -2.5, NAN, 40),
                "tensor([[ 1.0000, -2.5000],\n"
                "        [    nan, 40.0000]], shape=[2, 2], dtype=float32)");
    assert_text(VECTOR(1e-6, 3), "tensor([1.0000e-06, 3.0000e+00], shape=[2], dtype=float32)");
    assert_text(ebb_sum(INDICES(3, 4)), "tensor(7, shape=[], dtype=int64)");
    assert_text(ebb_eq(INDICES(1, 2), INDICES(1)), "tensor([ true, false], shape=[2], dtype=bool)");
    assert_text(ONES(0, 3), "tensor([], shape=[0, 3], dtype=float32)");
    assert_text(ONES(2, 1000),
                "tensor([[1., 1., 1., ..., 1., 1., 1.],\n"
                "        [1., 1., 1., ..., 1., 1., 1.]], shape=[2, 1000], dtype=float32)");
    assert_text(EBB_NONE, "<no tensor>");

    char small[8];
    assert_true(ebb_format(ONES(3), small, sizeof small) > sizeof small);
    assert_string_equal(small, "tensor(");
}

TEST_MAIN(TEST(every_dtype_holds_scalars_empty_tensors_and_the_highest_rank),
          TEST(bad_shapes_are_named), TEST(queries_describe_a_view_and_consume_nothing),
          TEST(large_integers_are_read_exactly), TEST(views_share_storage_and_version),
          TEST(a_deleter_runs_once_and_last_in_all_six_orders),
          TEST(wrapping_copies_nothing_and_checks_the_buffer),
          TEST(freeing_a_context_runs_the_deleters_of_what_is_left),
          TEST(pinned_data_outlives_its_handle_and_is_not_taken_over),
          TEST(printing_aligns_columns_and_abridges))
