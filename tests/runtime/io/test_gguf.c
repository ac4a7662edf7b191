/* The C calls for GGUF. tests/hosts/python/test_gguf.py holds the format to the gguf package. */
#include "support/scratch.h"
#include "support/testing.h"

static const ebb_gguf_string words[] = {{"a\0b", 3}, {"", 0}};

static void save_sample(ebb_tensor x)
{
    ebb_gguf *gguf = ebb_gguf_create(context);
    ebb_dict_set(ebb_gguf_tensors(gguf), "plain", ebb_cast(x, EBB_BFLOAT16));
    ebb_dict_set(ebb_gguf_tensors(gguf), "blocks", ebb_quantize(x, EBB_Q4_0));
    ebb_gguf_set_block_type(gguf, "blocks", EBB_Q4_0);
    ebb_gguf_set(gguf, "count", (ebb_gguf_value){EBB_GGUF_FLOAT64, &(double){1}});
    ebb_gguf_set(gguf, "words", (ebb_gguf_value){EBB_GGUF_STRING, words, true, LENGTH(words)});
    ebb_gguf_set(gguf, "name", (ebb_gguf_value){EBB_GGUF_STRING, &(ebb_gguf_string){"mine", 4}});
    ebb_gguf_set(gguf, "count", (ebb_gguf_value){EBB_GGUF_INT16, &(int16_t){-7}});
    ebb_save_gguf(gguf, scratch_path());
    ebb_gguf_free(gguf);
}

static void values_and_tensors_come_back(void **state)
{
    ebb_tensor x = HOLD(RANDOM(3, 64));
    save_sample(x);
    ebb_gguf *gguf = ebb_load_gguf(context, scratch_path(), (ebb_load_options){0});
    assert_string_equal(ebb_gguf_key(gguf, 0), "count");
    assert_null(ebb_gguf_key(gguf, 3));
    assert_null(ebb_gguf_get(gguf, "absent"));
    const ebb_gguf_value *count = ebb_gguf_get(gguf, "count"), *list = ebb_gguf_get(gguf, "words");
    assert_string_equal(ebb_gguf_type_name(count->type), "int16");
    assert_memory_equal(count->items, &(int16_t){-7}, ebb_gguf_type_size(count->type));
    assert_true(list->is_array && list->count == 2 && !count->is_array);
    assert_memory_equal(((const ebb_gguf_string *)list->items)->text, "a\0b", 4);

    ebb_block_type type = EBB_Q8_0;
    assert_false(ebb_gguf_block_type(gguf, "plain", &type));
    assert_true(ebb_gguf_block_type(gguf, "blocks", &type) && type == EBB_Q4_0);
    assert_identical(ebb_dict_get(ebb_gguf_tensors(gguf), "blocks"), ebb_quantize(x, type));
    assert_identical(ebb_dict_get(ebb_gguf_tensors(gguf), "plain"), ebb_cast(x, EBB_BFLOAT16));
    ebb_gguf_free(gguf);
}

static void an_open_file_gives_blocks_or_their_values(void **state)
{
    ebb_tensor x = HOLD(RANDOM(3, 64)), values = HOLD(ONES(3, 64));
    save_sample(x);
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    ebb_block_type type = EBB_Q8_0;
    assert_true(ebb_tensor_file_block_type(file, "blocks", &type));
    assert_string_equal(ebb_dict_get_metadata(ebb_tensor_file_metadata(file), "name"), "mine");
    ebb_dict *targets = ebb_dict_create(context);
    ebb_dict_set(targets, "blocks", values);
    ebb_tensor_file_fill(file, targets);
    assert_identical(values,
                     ebb_dequantize(ebb_tensor_file_read(file, "blocks"), type, EBB_FLOAT32));
    assert_true(take_item(ebb_max(ebb_abs(ebb_sub(values, x)))) < 0.5);
    ebb_dict_free(targets);
    ebb_tensor_file_close(file);
}

static void bad_arguments_are_errors(void **state)
{
    ebb_gguf *gguf = ebb_gguf_create(context);
    assert_null(ebb_gguf_type_name(9));
    ebb_gguf_set(gguf, "key", (ebb_gguf_value){9, &(int){0}});
    assert_error(EBB_ERROR_ARGUMENT, "type");
    ebb_gguf_set(gguf, "key", (ebb_gguf_value){EBB_GGUF_INT8, NULL});
    assert_error(EBB_ERROR_ARGUMENT, "NULL");
    ebb_gguf_set_block_type(gguf, "absent", EBB_Q8_0);
    assert_error(EBB_ERROR_ARGUMENT, "absent");
    ebb_gguf_free(gguf);
    assert_null(ebb_load_gguf(context, "/nowhere.gguf", (ebb_load_options){0}));
    assert_error(EBB_ERROR_FILE, "/nowhere.gguf");
}

TEST_MAIN(TEST(values_and_tensors_come_back), TEST(an_open_file_gives_blocks_or_their_values),
          TEST(bad_arguments_are_errors))
