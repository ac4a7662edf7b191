/* The traits of dtypes, and the promotion that follows from them. */
#include "support/testing.h"

static void traits_describe_each_dtype(void **state)
{
    const ebb_dtype_traits *half = ebb_traits_of(EBB_FLOAT16), *whole = ebb_traits_of(EBB_INT32);
    assert_string_equal(half->name, "float16");
    assert_true(half->kind == EBB_KIND_FLOAT && half->bytes == 2 && half->digits == 11);
    assert_true(half->exponent_bits == 5 && half->computed_as == EBB_FLOAT32);
    assert_true(whole->kind == EBB_KIND_SIGNED && whole->digits == 31 && !whole->exponent_bits);
    assert_int_equal(whole->computed_as, EBB_INT32);
    assert_null(ebb_traits_of((ebb_dtype)-1));
}

/* A row whose digits were wrong would promote wrongly. */
static void a_dtype_holds_exactly_its_digits(void **state)
{
    for (ebb_dtype dtype = 0; ebb_traits_of(dtype); dtype++) {
        int digits = ebb_traits_of(dtype)->digits;
        for (int more = 0; more <= (digits < 63); more++) {
            int64_t ones = (int64_t)(((uint64_t)1 << (digits + more)) - 1);
            ebb_tensor x = HOLD(ebb_from_data(context, &ones, EBB_SCALAR_SHAPE, EBB_INT64));
            assert_values(ebb_eq(ebb_cast(ebb_cast(x, dtype), EBB_INT64), x), !more);
        }
    }
}

static ebb_dtype promoted(ebb_dtype a, ebb_dtype b)
{
    return ebb_dtype_of(
        ebb_add(ebb_ones(context, EBB_SHAPE(1), a), ebb_ones(context, EBB_SHAPE(1), b)));
}

static void promotion_finds_the_smallest_dtype_that_holds_both(void **state)
{
    assert_int_equal(promoted(EBB_FLOAT16, EBB_BFLOAT16), EBB_FLOAT32);
    assert_int_equal(promoted(EBB_INT64, EBB_BFLOAT16), EBB_BFLOAT16);
    assert_int_equal(promoted(EBB_UINT8, EBB_INT32), EBB_INT32);
    assert_int_equal(promoted(EBB_BOOL, EBB_UINT8), EBB_UINT8);
    assert_int_equal(promoted(EBB_FLOAT64, EBB_FLOAT16), EBB_FLOAT64);
    for (ebb_dtype a = 0; ebb_traits_of(a); a++)
        for (ebb_dtype b = 0; b <= a; b++) {
            assert_int_equal(promoted(a, b), a == b ? a : promoted(b, a));
            assert_int_equal(ebb_promote_types(a, b), promoted(a, b));
        }
    assert_int_equal(ebb_promote_types(EBB_INT8, EBB_UINT8), EBB_INT16);
    assert_int_equal(ebb_promote_types(EBB_INT8, (ebb_dtype)99), 99);
}

static void reinterpreting_shares_the_bits_and_resizes_the_rows(void **state)
{
    ebb_tensor x = HOLD(FLOATS(EBB_SHAPE(2, 2), 1, -2, 0, 3));
    ebb_tensor halves = HOLD(ebb_reinterpret(x, EBB_BFLOAT16));
    assert_shape(halves, EBB_SHAPE(2, 4));
    assert_values(halves, 0, 1, 0, -2, 0, 0, 0, 3);
    assert_int_equal(ebb_storage_id(halves), ebb_storage_id(x));
    assert_identical(ebb_reinterpret(halves, EBB_FLOAT32), x);
    assert_values(ebb_reinterpret(ebb_select(x, 1, 0), EBB_INT32), 0x3f800000, 0);
    ebb_reinterpret(ebb_transpose(x, 0, 1), EBB_UINT8);
    assert_error(EBB_ERROR_SHAPE, "reinterpret", "uint8");
    ebb_reinterpret(ONES(3), EBB_FLOAT64);
    assert_error(EBB_ERROR_SHAPE, "reinterpret", "float64");
}

TEST_MAIN(TEST(reinterpreting_shares_the_bits_and_resizes_the_rows),
          TEST(traits_describe_each_dtype), TEST(a_dtype_holds_exactly_its_digits),
          TEST(promotion_finds_the_smallest_dtype_that_holds_both))
