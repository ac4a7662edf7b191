/* A gradient that others can see reaches a leaf by copy-on-write. */
#include "autograd/remat/measuring.h"

#define FULL(value) ebb_full(context, EBB_SHAPE(SQUARE), value, EBB_FLOAT32)
#define assert_all(x, value) assert_identical(x, FULL(value))

static void backward_from(ebb_tensor root, ebb_tensor gradient)
{
    ebb_backward_with(root, (ebb_backward_options){.gradient = gradient});
}

/* The gradient of a new leaf, which `given` reaches through a view. */
static ebb_tensor passed_on(ebb_tensor given)
{
    ebb_tensor x = ebb_parameter(ebb_zeros_like(ebb_borrow(given)));
    backward_from(ebb_reshape(x, ebb_shape_of(x)), given);
    ebb_tensor gradient = ebb_grad(x);
    ebb_free(x);
    return gradient;
}

static void leaves_share_until_one_accumulates(void **state)
{
    ebb_tensor x = leaf(FULL(0)), y = leaf(FULL(0)), given = HOLD(FULL(2)), sum = ebb_add(x, y);
    size_t base = start_measuring();
    backward_from(sum, given);
    assert_mebibytes(peak_above(base), 0);
    base = live_bytes();
    assert_true(take_item(ebb_amax(ebb_grad(x), EBB_INTEGERS(0, 1), false)) == 2);
    assert_mebibytes(live_bytes() - base, 0);
    backward_from(x, given);
    assert_all(ebb_grad(x), 4);
    assert_all(ebb_grad(y), 2);
    assert_all(given, 2);
}

static void the_last_holder_owns_the_buffer(void **state)
{
    ebb_tensor given = ebb_keep(FULL(2)), gradient = HOLD(passed_on(given));
    ebb_free(given);
    size_t base = start_measuring();
    ebb_fill_(gradient, 3);
    assert_mebibytes(peak_above(base), 0);
    assert_all(gradient, 3);
}

static void memory_that_can_change_unseen_is_copied(void **state)
{
    ebb_tensor given = HOLD(FULL(2));
    const ebb_array *pinned = ebb_pin(given, EBB_WRITE);
    ebb_tensor wrapped =
        ebb_wrap(context, pinned->data, EBB_SHAPE(SQUARE), EBB_FLOAT32, (ebb_wrap_options){0});
    ebb_tensor first = passed_on(given), second = passed_on(wrapped);
    *(float *)pinned->data = 5;
    ebb_unpin(pinned);
    assert_all(first, 2);
    assert_all(second, 2);
}

static void a_saved_source_stays_valid_when_the_gradient_is_written(void **state)
{
    ebb_tensor given = HOLD(FULL(2)), w = leaf(FULL(1));
    ebb_tensor loss = ebb_sum(ebb_mul(w, given)), gradient = HOLD(passed_on(given));
    ebb_fill_(gradient, 7);
    ebb_backward(loss);
    assert_all(ebb_grad(w), 2);
}

static void a_dropped_result_outlives_its_shared_ingredient(void **state)
{
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    ebb_tensor given = ebb_keep(FULL(2)), before = HOLD(ebb_neg(given));
    evict_all();
    ebb_tensor gradient = HOLD(passed_on(given)), after = HOLD(ebb_neg(given));
    evict_all();
    ebb_free(given);
    ebb_fill_(gradient, 7);
    assert_all(before, -2);
    assert_all(after, -2);
}

static void a_write_with_no_room_for_its_copy_changes_nothing(void **state)
{
    ebb_tensor given = HOLD(FULL(2)), gradient = HOLD(passed_on(given));
    ebb_set_memory_budget(context, live_bytes() + MEBIBYTE / 2);
    ebb_add_(gradient, given);
    assert_error(EBB_ERROR_MEMORY, "1048576 by other tensors");
    ebb_set_memory_budget(context, 0);
    assert_all(given, 2);
    assert_all(gradient, 2);
}

static void free_tensor(size_t bytes, void *tensor)
{
    ebb_free(*(ebb_tensor *)tensor);
    *(ebb_tensor *)tensor = EBB_NONE;
}

static void the_pressure_callback_may_free_the_other_holder(void **state)
{
    ebb_tensor given = ebb_keep(FULL(2)), gradient = HOLD(passed_on(given));
    ebb_set_pressure_callback(context, free_tensor, &given);
    ebb_set_memory_budget(context, live_bytes() + MEBIBYTE / 2);
    ebb_add_(gradient, gradient);
    ebb_set_memory_budget(context, 0);
    ebb_set_pressure_callback(context, NULL, NULL);
    assert_true(ebb_is_none(given));
    assert_all(gradient, 4);
}

static void share_and_write(void *unused)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor given = HOLD(FULL(2)), gradient = HOLD(passed_on(given));
    ebb_unpin(ebb_pin(passed_on(given), EBB_READ));
    ebb_add_(gradient, given);
    ebb_scope_end(scope);
}

static void each_allocation_may_fail(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(share_and_write, NULL) > 0);
}

static void a_gradient_keeps_its_leafs_strides(void **state)
{
    ebb_tensor x = leaf(ebb_transpose(FULL(0), 0, 1)), given = HOLD(RANDOM(SQUARE));
    size_t base = start_measuring();
    backward_from(ebb_transpose(x, 0, 1), given);
    assert_mebibytes(peak_above(base), 0);
    assert_identical(ebb_grad(x), ebb_transpose(given, 0, 1));
}

enum { TENSORS = 5, ELEMENTS = 64 };

static void write_through_pin(ebb_tensor x, ebb_access access, float value)
{
    const ebb_array *pinned = ebb_pin(x, access);
    for (int index = 0; index < ELEMENTS; index++)
        ((float *)pinned->data)[index] = value;
    ebb_mark_modified(x);
    ebb_unpin(pinned);
}

static void take_random_step(ebb_tensor *tensors, float *values, uint32_t draw)
{
    const uint32_t to = draw % TENSORS, from = draw / TENSORS % TENSORS;
    const uint32_t action = draw / (TENSORS * TENSORS) % 8;
    if (action == 0) {
        ebb_sub_(tensors[to], tensors[from]);
        values[to] -= values[from];
    } else if (action <= 2) {
        values[to] = (float)(draw % 100);
        write_through_pin(tensors[to], action == 1 ? EBB_READ : EBB_WRITE, values[to]);
    } else if (action == 3) {
        evict_all();
    } else {
        ebb_tensor made = passed_on(tensors[from]);
        made = ebb_keep(action == 4 ? ebb_neg(made) : action == 5 ? ebb_neg(tensors[from]) : made);
        values[to] = action <= 5 ? -values[from] : values[from];
        ebb_free(tensors[to]);
        tensors[to] = made;
    }
}

static void random_programs_act_as_if_all_were_copies(void **state)
{
    use_failing_allocator();
    ebb_set_memory_threshold(context, 0);
    ebb_tensor tensors[TENSORS];
    float values[TENSORS] = {0};
    for (int index = 0; index < TENSORS; index++)
        tensors[index] = ebb_keep(ebb_zeros(context, EBB_SHAPE(ELEMENTS), EBB_FLOAT32));
    for (uint32_t step = 0, seed = 1; step < 4000; step++) {
        ebb_scope scope = ebb_scope_begin(context);
        ebb_set_memory_budget(context, step / 500 % 2 ? 64 * MEBIBYTE : 0);
        seed = seed * 1664525 + 1013904223;
        take_random_step(tensors, values, seed >> 8);
        for (int index = 0; step % 3 == 0 && index < TENSORS; index++)
            assert_identical(tensors[index],
                             ebb_full(context, EBB_SHAPE(ELEMENTS), values[index], EBB_FLOAT32));
        ebb_scope_end(scope);
    }
    for (int index = 0; index < TENSORS; index++)
        ebb_free(tensors[index]);
}

TEST_MAIN(TEST(leaves_share_until_one_accumulates), TEST(the_last_holder_owns_the_buffer),
          TEST(memory_that_can_change_unseen_is_copied),
          TEST(a_saved_source_stays_valid_when_the_gradient_is_written),
          TEST(a_dropped_result_outlives_its_shared_ingredient),
          TEST(a_write_with_no_room_for_its_copy_changes_nothing),
          TEST(the_pressure_callback_may_free_the_other_holder), TEST(each_allocation_may_fail),
          TEST(a_gradient_keeps_its_leafs_strides), TEST(random_programs_act_as_if_all_were_copies))
