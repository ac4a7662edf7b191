/* npz archives; and what a safetensors file can hold that a C string cannot. */
#include "support/archive.h"
#include "support/scratch.h"
#include "support/testing.h"

static void an_npz_archive_loads_and_damage_shows(void **state)
{
    for (int method = 0; method <= Z_DEFLATED; method += Z_DEFLATED) {
        ebb_save_npy(HOLD(VECTOR(1, 2, 3)), scratch_path());
        write_archive(scratch_path(), scratch_path(), method);
        ebb_dict *dict = ebb_load_npz(context, scratch_path());
        assert_int_equal(ebb_dict_count(dict), 2);
        assert_values(ebb_dict_get(dict, "b"), 1, 2, 3);
        ebb_dict_free(dict);
        flip_scratch_bits(method ? 60 : 170, 1);
        assert_null(ebb_load_npz(context, scratch_path()));
        assert_error(EBB_ERROR_FORMAT, "a.npy");
    }
}

static void metadata_may_have_a_nul_and_tensors_compare(void **state)
{
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set_metadata_bytes(dict, "key", "a\0b", 3);
    ebb_dict_set(dict, "ones", ONES(9000));
    ebb_dict_set(dict, "again", ONES(9000));
    ebb_dict_set(dict, "other", ebb_cat(EBB_TENSORS(ONES(8999), VECTOR(2)), 0));
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    assert_int_equal(ebb_dict_metadata_bytes(ebb_tensor_file_metadata(file), "key"), 3);
    assert_memory_equal(ebb_dict_get_metadata(ebb_tensor_file_metadata(file), "key"), "a\0b", 4);
    assert_true(ebb_tensor_file_same(file, "ones", "again"));
    assert_false(ebb_tensor_file_same(file, "ones", "other"));
    ebb_tensor_file_close(file);
    ebb_loading *loading = ebb_loading_create(context, scratch_path(), false);
    assert_true(loading && !ebb_loading_is_checkpoint(loading));
    ebb_loading_free(loading);
}

TEST_MAIN(TEST(an_npz_archive_loads_and_damage_shows),
          TEST(metadata_may_have_a_nul_and_tensors_compare))
