/* Dicts' metadata, and reading a safetensors file one tensor at a time. */
#include "support/scratch.h"
#include "support/testing.h"

static ebb_dict *make_sample(void)
{
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set(dict, "matrix", FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 4, 5, 6));
    ebb_dict_set(dict, "places", INDICES(7, 8));
    ebb_dict_set_metadata(dict, "author", "someone");
    return dict;
}

static void swapping_exchanges_tensors_and_metadata(void **state)
{
    ebb_dict *first = make_sample(), *second = ebb_dict_create(context);
    ebb_dict_set(second, "other", VECTOR(9));
    ebb_dict_swap(first, second);
    assert_int_equal(ebb_dict_count(first), 1);
    assert_values(ebb_dict_get(first, "other"), 9);
    assert_null(ebb_dict_metadata_key(first, 0));
    assert_values(ebb_dict_get(second, "places"), 7, 8);
    assert_string_equal(ebb_dict_metadata_key(second, 0), "author");
    assert_null(ebb_dict_metadata_key(second, 1));
    assert_null(ebb_dict_metadata_key(second, -1));
    ebb_dict_free(first);
    ebb_dict_free(second);
}

static ebb_tensor_file *open_sample(void)
{
    ebb_dict *dict = make_sample();
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
    return ebb_tensor_file_open(context, scratch_path());
}

static void an_open_file_describes_and_reads_each_tensor(void **state)
{
    ebb_tensor_file *file = open_sample();
    const char *first = ebb_tensor_file_name(file, 0), *second = ebb_tensor_file_name(file, 1);
    assert_string_not_equal(first, second);
    assert_true(ebb_tensor_file_has(file, first) && ebb_tensor_file_has(file, second));
    assert_null(ebb_tensor_file_name(file, 2));
    assert_string_equal(ebb_tensor_file_type(file, "matrix"), "F32");
    assert_string_equal(ebb_tensor_file_type(file, "places"), "I64");
    ebb_shape shape = ebb_tensor_file_shape(file, "matrix");
    assert_string_equal(ebb_format_shape(&shape).text, "[2, 3]");
    assert_values(ebb_tensor_file_read(file, "places"), 7, 8);
    assert_values(ebb_tensor_file_read(file, "matrix"), 1, 2, 3, 4, 5, 6);
    assert_string_equal(ebb_dict_get_metadata(ebb_tensor_file_metadata(file), "author"), "someone");
    assert_int_equal(ebb_dict_count(ebb_tensor_file_metadata(file)), 0);
    ebb_tensor_file_close(file);
}

static void a_name_that_the_file_lacks_is_an_error(void **state)
{
    ebb_tensor_file *file = open_sample();
    assert_false(ebb_tensor_file_has(file, "author"));
    assert_string_equal(ebb_tensor_file_type(file, "absent"), "");
    assert_error(EBB_ERROR_FORMAT, "absent");
    assert_int_equal(ebb_tensor_file_shape(file, "absent").rank, 0);
    assert_error(EBB_ERROR_FORMAT, "absent");
    ebb_tensor_file_read(file, "absent");
    assert_error(EBB_ERROR_FORMAT, "absent");
    ebb_tensor_file_close(file);
}

TEST_MAIN(TEST(swapping_exchanges_tensors_and_metadata),
          TEST(an_open_file_describes_and_reads_each_tensor),
          TEST(a_name_that_the_file_lacks_is_an_error))
