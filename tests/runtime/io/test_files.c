/* Dicts, safetensors and npy. The Python tests exchange files with the formats' own libraries. */
#include "support/scratch.h"
#include "support/testing.h"

static ebb_dict *make_dict(void)
{
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set(dict, "bytes", ebb_cast(VECTOR(1, 2, 3), EBB_UINT8));
    ebb_dict_set(dict, "größe \"x\"", ebb_transpose(FLOATS(EBB_SHAPE(2, 2), 1, 2, 3, 4), 0, 1));
    ebb_dict_set(dict, "empty", ONES(0));
    ebb_dict_set(dict, "scalar", ebb_cast(ebb_sum(VECTOR(1.5)), EBB_BFLOAT16));
    ebb_dict_set_metadata(dict, "note", "é\n");
    return dict;
}

static void save_dict(void)
{
    ebb_dict *dict = make_dict();
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
}

static void a_dict_keeps_its_order_and_replaces_in_place(void **state)
{
    ebb_dict *dict = ebb_dict_create(context);
    char name[16];
    for (int index = 0; index < 300; index++) {
        snprintf(name, sizeof name, "%d", 99 - index % 100);
        ebb_dict_set(dict, name, VECTOR(index));
    }
    assert_int_equal(ebb_dict_count(dict), 100);
    assert_string_equal(ebb_dict_name(dict, 2), "97");
    assert_values(ebb_dict_get(dict, "97"), 202);
    assert_null(ebb_dict_name(dict, 100));
    ebb_dict_get(dict, "100");
    assert_error(EBB_ERROR_ARGUMENT, "100");
    ebb_dict_free(dict);
}

static void a_dict_comes_back_whole_and_can_replace_its_own_file(void **state)
{
    save_dict();
    ebb_dict *expected = make_dict();
    for (int round = 0; round < 2; round++) {
        ebb_dict *loaded = ebb_load_safetensors(context, scratch_path());
        assert_int_equal(ebb_save_safetensors(loaded, scratch_path()), EBB_OK);
        assert_int_equal(ebb_dict_count(loaded), 4);
        for (int index = 0; index < 4; index++) {
            const char *name = ebb_dict_name(loaded, index);
            assert_string_equal(name, ebb_dict_name(expected, index));
            assert_identical(ebb_dict_get(loaded, name), ebb_dict_get(expected, name));
        }
        assert_string_equal(ebb_dict_get_metadata(loaded, "note"), "é\n");
        ebb_dict_free(loaded);
    }
    ebb_dict_free(expected);
}

static void a_file_cut_at_any_length_is_refused(void **state)
{
    save_dict();
    for (size_t size = scratch_size(); size-- > 0;) {
        cut_scratch(size);
        assert_null(ebb_load_safetensors(context, scratch_path()));
        assert_error(EBB_ERROR_FORMAT, scratch_path(), "cut");
    }
    ebb_save_npy(HOLD(RANDOM(2, 3)), scratch_path());
    for (size_t size = scratch_size(); size-- > 0;) {
        cut_scratch(size);
        assert_true(ebb_is_failed(ebb_load_npy(context, scratch_path())));
        assert_error(EBB_ERROR_FORMAT, scratch_path(), "cut");
    }
}

/* Some flips give another valid file. None may crash, leak, or take much memory. */
static void any_damaged_bit_gives_tensors_or_an_error_that_names_the_file(void **state)
{
    for (int is_npy = 0; is_npy < 2; is_npy++) {
        if (is_npy)
            ebb_save_npy(HOLD(RANDOM(2, 3)), scratch_path());
        else
            save_dict();
        int refused = 0;
        for (size_t bit = 0; bit < 8 * scratch_size(); bit++) {
            flip_scratch_bits(bit / 8, 1 << bit % 8);
            if (is_npy)
                ebb_free(ebb_load_npy(context, scratch_path()));
            else
                ebb_dict_free(ebb_load_safetensors(context, scratch_path()));
            if (ebb_check(context) && ++refused)
                assert_error(ebb_check(context), scratch_path());
            flip_scratch_bits(bit / 8, 1 << bit % 8);
        }
        assert_true(refused > 500);
    }
    assert_true(ebb_get_memory_stats(context).peak_bytes < MEBIBYTE);
}

static void filling_converts_in_place_with_no_second_copy(void **state)
{
    ebb_dict *saved = ebb_dict_create(context), *targets = ebb_dict_create(context);
    ebb_dict_set(saved, "w", ebb_cast(RANDOM(700, 900), EBB_FLOAT16));
    ebb_dict_set(targets, "w", ebb_transpose(ONES(900, 700), 0, 1));
    ebb_save_safetensors(saved, scratch_path());
    ebb_reset_peak(context);
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    assert_int_equal(ebb_tensor_file_fill(file, targets), EBB_OK);
    assert_in_range(ebb_get_memory_stats(context).peak_bytes - live_bytes(), 0, 4096);
    assert_identical(ebb_dict_get(targets, "w"), ebb_cast(ebb_dict_get(saved, "w"), EBB_FLOAT32));
    ebb_tensor_file_close(file);
    ebb_dict_free(targets);
    ebb_dict_free(saved);
}

static void a_failed_save_leaves_the_old_file(void **state)
{
    save_dict();
    size_t size = scratch_size();
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set(dict, "\xff", ONES(1));
    ebb_save_safetensors(dict, scratch_path());
    assert_error(EBB_ERROR_ARGUMENT, "UTF-8");
    ebb_save_npy(ebb_add(ONES(2), ONES(3)), scratch_path());
    assert_error(EBB_ERROR_SHAPE, "add");
    assert_int_equal(scratch_size(), size);
    ebb_save_npy(HOLD(ONES(1)), "/no/such/folder/x.npy");
    assert_error(EBB_ERROR_FILE, "/no/such/folder/x.npy", "No such file");
    ebb_dict_free(dict);
}

static void save_and_load(void *unused)
{
    save_dict();
    ebb_dict *dict = ebb_load_safetensors(context, scratch_path());
    ebb_save_npy(ebb_dict_get(dict, "scalar"), scratch_path());
    ebb_free(ebb_load_npy(context, scratch_path()));
    ebb_dict_free(dict);
}

static void any_allocation_of_a_save_or_a_load_can_fail(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(save_and_load, NULL) > 10);
}

static void an_integer_that_does_not_fit_its_target_changes_nothing(void **state)
{
    const struct {
        ebb_dtype dtype;
        double least, most;
    } ranges[] = {{EBB_INT32, INT32_MIN, INT32_MAX}, {EBB_UINT8, 0, UINT8_MAX}, {EBB_BOOL, 0, 1}};
    for (int trial = 0; trial < 3 * LENGTH(ranges); trial++) {
        double least = ranges[trial / 3].least - (trial % 3 == 1),
               most = ranges[trial / 3].most + (trial % 3 == 2);
        ebb_dict *dict = ebb_dict_create(context);
        ebb_dict_set(dict, "n", INDICES(1, least, most));
        ebb_save_safetensors(dict, scratch_path());
        ebb_dict_set(dict, "n", ebb_zeros(context, EBB_SHAPE(3), ranges[trial / 3].dtype));
        ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
        ebb_tensor_file_fill(file, dict);
        if (trial % 3) {
            assert_error(EBB_ERROR_DTYPE, scratch_path(), "does not fit");
            assert_values(ebb_dict_get(dict, "n"), 0, 0, 0);
        } else {
            assert_values(ebb_dict_get(dict, "n"), 1, least, most);
        }
        ebb_tensor_file_close(file);
        ebb_dict_free(dict);
    }
}

TEST_MAIN(TEST(a_dict_keeps_its_order_and_replaces_in_place),
          TEST(a_dict_comes_back_whole_and_can_replace_its_own_file),
          TEST(a_file_cut_at_any_length_is_refused),
          TEST(any_damaged_bit_gives_tensors_or_an_error_that_names_the_file),
          TEST(filling_converts_in_place_with_no_second_copy),
          TEST(a_failed_save_leaves_the_old_file),
          TEST(any_allocation_of_a_save_or_a_load_can_fail),
          TEST(an_integer_that_does_not_fit_its_target_changes_nothing))
