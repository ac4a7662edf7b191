#include "support/testing.h"

static void live_and_peak_bytes_are_exact(void **state)
{
    ebb_tensor small = ebb_empty(context, EBB_SHAPE(1), EBB_UINT8);
    size_t overhead = live_bytes() - 1;
    assert_in_range(overhead, 1, 1024);
    ebb_tensor large = ebb_empty(context, EBB_SHAPE(1000003), EBB_FLOAT64);
    assert_int_equal(live_bytes(), 2 * overhead + 1 + 8000024);
    ebb_free(large);
    ebb_free(small);
    assert_int_equal(live_bytes(), 0);
    assert_int_equal(ebb_get_memory_stats(context).peak_bytes, 2 * overhead + 1 + 8000024);
    ebb_reset_peak(context);
    assert_int_equal(ebb_get_memory_stats(context).peak_bytes, 0);
}

static void scratch_counts_toward_the_peak(void **state)
{
    ebb_tensor spaced = HOLD(ebb_slice(ONES(512, 1024), 1, 0, EBB_END, 2)),
               column = HOLD(ONES(512));
    size_t before = live_bytes();
    ebb_reset_peak(context);
    ebb_free(ebb_matmul(spaced, column));
    assert_in_range(ebb_get_memory_stats(context).peak_bytes - before, MEBIBYTE, MEBIBYTE + 8192);
    assert_int_equal(live_bytes(), before);
}

static void more_than_the_machine_has_is_an_error(void **state)
{
    ebb_zeros(context, EBB_SHAPE(INT64_C(1) << 44), EBB_FLOAT32);
    assert_error(EBB_ERROR_MEMORY, "full:", "70368744177664 bytes");
    assert_values(ebb_sum(ONES(2)), 2);
}

static void free_garbage(size_t bytes, void *garbage)
{
    ebb_free(*(ebb_tensor *)garbage);
    fail_after(-1);
}

static void the_pressure_callback_can_rescue_any_allocation(void **state)
{
    /* It frees the very handle that the op was lent, as a host's collector might. */
    use_failing_allocator();
    int rescues = 0;
    for (bool rescued = true; rescued; rescues += rescued) {
        ebb_tensor x = ebb_keep(VECTOR(1, -2)), w = leaf(VECTOR(3, 4));
        ebb_set_pressure_callback(context, free_garbage, &x);
        fail_after(rescues);
        ebb_backward(ebb_sum(ebb_mul(x, w)));
        fail_after(-1);
        assert_values(ebb_grad(w), 1, -2);
        rescued = !ebb_is_valid(x);
        ebb_free(x);
    }
    assert_true(rescues > 10);
}

static ebb_context *context_with(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    ebb_context *other = ebb_context_create();
    unsetenv(variable);
    return other;
}

static void check_resident_size(const char *allocator)
{
    enum { STEPS = 500, HELD = 4 };
    ebb_context *other = context_with("EBB_ALLOCATOR", allocator);
    assert_string_equal(ebb_allocator_name(other), allocator);
    size_t start = resident_bytes(), most = 0;
    ebb_tensor held[HELD] = {0};
    for (int step = 0; step < STEPS; step++) {
        int64_t bytes =
            ebb_item_integer(ebb_randint(other, MEBIBYTE / 10, 16 * MEBIBYTE, EBB_SHAPE(1)));
        ebb_free(held[step % HELD]);
        held[step % HELD] = ebb_ones(other, EBB_SHAPE(bytes / 4), EBB_FLOAT32);
        ebb_keep(ebb_clone(ebb_select(ebb_borrow(held[step % HELD]), 0, 0)));
        size_t now = resident_bytes();
        most = now > most ? now : most;
    }
    size_t peak = ebb_get_memory_stats(other).peak_bytes;
    printf("# %s: peak live %zu MiB, peak resident %zu MiB\n", allocator, peak >> 20,
           (most - start) >> 20);
    assert_in_range(most - start, peak / 2, peak + peak / 2 + 16 * MEBIBYTE);
    for (int index = 0; index < HELD; index++)
        ebb_free(held[index]);
    assert_true(resident_bytes() > start + peak / 4);
    ebb_trim(other);
    assert_true(resident_bytes() < start + 8 * MEBIBYTE);
    assert_int_equal(ebb_check(other), EBB_OK);
    ebb_context_free(other);
}

static void pages_stay_near_the_peak_and_trim_returns_them(void **state)
{
    check_resident_size("pages");
}

static void jemalloc_is_used_just_if_linked_and_stays_near_the_peak(void **state)
{
    assert_int_equal(strcmp(ebb_allocator_name(context), "jemalloc") == 0, LINKS_JEMALLOC);
    if (LINKS_JEMALLOC)
        check_resident_size("jemalloc");
}

static void bad_settings_in_the_environment_are_named(void **state)
{
    const char *variables[] = {"EBB_ALLOCATOR", "EBB_THREADS", "EBB_CPU_LEVEL"};
    for (int index = 0; index < LENGTH(variables); index++) {
        ebb_context *other = context_with(variables[index], "banana");
        assert_string_equal(ebb_get_error(other)->argument, variables[index]);
        assert_non_null(strstr(ebb_error_message(other), "banana"));
        ebb_clear_error(other);
        assert_true(ebb_item(ebb_ones(other, EBB_SCALAR_SHAPE, EBB_INT32)) == 1);
        ebb_context_free(other);
    }
}

/* Every other block is freed, which leaves holes that the last one fits in none of. */
static size_t growth_under(size_t budget, int64_t hole_bytes)
{
    ebb_context *other = context_with("EBB_ALLOCATOR", "pages");
    ebb_set_memory_budget(other, budget);
    size_t start = resident_bytes();
    ebb_tensor blocks[240];
    int count = (int)((120 << 20) / hole_bytes);
    for (int index = 0; index < count; index++)
        blocks[index] = ebb_full(other, EBB_SHAPE(hole_bytes), index, EBB_UINT8);
    for (int index = 0; index < count; index += 2)
        ebb_free(blocks[index]);
    ebb_tensor last = ebb_ones(other, EBB_SHAPE(60 << 20), EBB_UINT8);
    size_t most = resident_bytes();
    for (int index = 1; index < count; index += 2)
        for (int64_t end = -1; end <= 0; end++)
            assert_int_equal(ebb_item_integer(ebb_select(ebb_borrow(blocks[index]), 0, end)),
                             index);
    assert_int_equal(ebb_item_integer(ebb_select(last, 0, -1)), 1);
    assert_int_equal(ebb_check(other), EBB_OK);
    ebb_context_free(other);
    return most - start;
}

static void a_budget_bounds_the_retained_pages_too(void **state)
{
    assert_true(growth_under(0, 1 << 19) > 160 * MEBIBYTE);
    assert_true(growth_under(128 * MEBIBYTE, 1 << 19) < 150 * MEBIBYTE);
}

static void the_pages_of_large_holes_serve_a_block_that_fits_in_none(void **state)
{
    assert_true(growth_under(0, 8 << 20) < 128 * MEBIBYTE);
    assert_true(growth_under(0, (8 << 20) + 12345) < 140 * MEBIBYTE);
}

TEST_MAIN(TEST(live_and_peak_bytes_are_exact), TEST(scratch_counts_toward_the_peak),
          TEST(more_than_the_machine_has_is_an_error),
          TEST(the_pressure_callback_can_rescue_any_allocation),
          TEST(pages_stay_near_the_peak_and_trim_returns_them),
          TEST(jemalloc_is_used_just_if_linked_and_stays_near_the_peak),
          TEST(bad_settings_in_the_environment_are_named),
          TEST(a_budget_bounds_the_retained_pages_too),
          TEST(the_pages_of_large_holes_serve_a_block_that_fits_in_none))
