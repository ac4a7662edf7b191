/* Natural mistakes in a C training loop give the right result or an error, and leak nothing. */
#include "support/testing.h"

static void a_target_must_not_enlarge_the_input(void **state)
{
    ebb_mse_loss(ONES(3, 1), ONES(3));
    assert_error(EBB_ERROR_SHAPE, "[3]", "would enlarge x", "[3, 1]");
    ebb_l1_loss(ONES(1), ONES(3));
    assert_error(EBB_ERROR_SHAPE, "would enlarge x");
    assert_values(ebb_huber_loss(ONES(2, 3), ONES(3)), 0);
}

static void a_list_of_parameters_outlasts_a_change(void **state)
{
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(ebb_nn_linear(context, 2, 2)));
    ebb_module *second = ebb_append(model, ebb_nn_linear(context, 2, 2));
    ebb_tensors before = ebb_parameters(model);
    ebb_add_lora(model, "0", (ebb_lora_options){.rank = 1});
    assert_int_equal(ebb_parameters(model).count, 6);
    assert_int_equal(ebb_child_count(model), 2);
    assert_true(ebb_is_same(before.items[2], ebb_member(second, "weight")));
    ebb_optimizer_free(ebb_adam(context, before, 1, (ebb_adam_options){0}));
    ebb_module_free(model);
}

static void one_call_reads_or_writes_a_temporary(void **state)
{
    ebb_tensor cache = HOLD(ebb_zeros(context, EBB_SHAPE(3), EBB_FLOAT32));
    size_t handles = ebb_get_memory_stats(context).live_handles;
    assert_int_equal(ebb_copy_into(ebb_narrow(cache, 0, 1, 2), VECTOR(2, 3)), EBB_OK);
    assert_true(ebb_take_item(ebb_sum(cache)) == 5);
    assert_int_equal(ebb_take_item_integer(ebb_sum(ebb_gt_scalar(cache, 0))), 2);
    assert_int_equal(ebb_get_memory_stats(context).live_handles, handles);
}

static void the_report_lists_forgotten_temporaries(void **state)
{
    for (int count = 0; count < 7; count++)
        ebb_item(ebb_sum(ONES(2)));
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    ebb_print_memory_report(context, stream);
    fclose(stream);
    const char *list = strstr(text, "emporaries");
    assert_true(list && strstr(list, "sum") && strstr(list, "7"));
    free(text);
}

static void an_alias_stays_inside_its_storage(void **state)
{
    ebb_tensor part = HOLD(ebb_narrow(VECTOR(1, 2, 3, 4), 0, 2, 1));
    assert_values(ebb_alias(part, NULL), 1, 2, 3, 4);
    ebb_array layout = {.shape = EBB_SHAPE(2), .strides = {2}, .offset = 1};
    assert_values(ebb_alias(part, &layout), 2, 4);
    layout.offset = 2;
    ebb_alias(part, &layout);
    assert_error(EBB_ERROR_ARGUMENT, "outside the storage");
}

static void free_spare(size_t bytes, void *spare)
{
    ebb_free(*(ebb_tensor *)spare);
}

static void the_last_resort_comes_before_a_failure(void **state)
{
    assert_int_equal(ebb_parse_budget(context, "2K"), 2048);
    assert_in_range(ebb_auto_memory_budget(context), MEBIBYTE, PTRDIFF_MAX);
    assert_true(ebb_parse_budget(context, "auto") > MEBIBYTE);
    ebb_tensor spare = ebb_keep(ONES(200000));
    ebb_set_last_resort_callback(context, free_spare, &spare);
    ebb_set_memory_budget(context, MEBIBYTE);
    assert_shape(ONES(200000), EBB_SHAPE(200000));
    assert_false(ebb_is_valid(spare));
    ebb_set_last_resort_callback(context, NULL, NULL);
    ebb_set_memory_budget(context, 0);
}

TEST_MAIN(TEST(a_target_must_not_enlarge_the_input), TEST(a_list_of_parameters_outlasts_a_change),
          TEST(one_call_reads_or_writes_a_temporary), TEST(the_report_lists_forgotten_temporaries),
          TEST(an_alias_stays_inside_its_storage), TEST(the_last_resort_comes_before_a_failure))
