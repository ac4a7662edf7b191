/* The C calls for file-backed tensors. tests/hosts/python/test_file_backed.py has their rules. */
#include <fcntl.h>
#include <unistd.h>

#include "support/scratch.h"
#include "support/testing.h"

static ebb_tensor save_weight(ebb_tensor weight)
{
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set(dict, "w", weight = HOLD(weight));
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
    return weight;
}

static ebb_dict *load_lazily(void)
{
    return ebb_load_safetensors_with(context, scratch_path(), (ebb_load_options){.lazy = true});
}

static void a_weight_ebbs_and_comes_back(void **state)
{
    ebb_tensor expected = save_weight(RANDOM(512, 512));
    ebb_dict *dict = load_lazily();
    ebb_tensor weight = ebb_dict_get(dict, "w");
    assert_true(ebb_is_file_backed(weight) && !ebb_is_file_backed(expected));
    assert_int_equal(ebb_storage_id(ebb_transpose(weight, 0, 1)), ebb_storage_id(weight));
    assert_int_not_equal(ebb_storage_id(expected), ebb_storage_id(weight));
    for (size_t round = 0; round < 3; round++) {
        assert_int_equal(ebb_get_memory_stats(context).resident_file_bytes, 0);
        assert_identical(weight, expected);
        assert_int_equal(ebb_get_memory_stats(context).reread_bytes, round * MEBIBYTE);
        evict_all();
    }
    flip_scratch_bits(1000, 1);
    ebb_sum(weight);
    assert_error(EBB_ERROR_FILE, scratch_path(), "changed in place");
    ebb_dict_free(dict);
}

/* The library's descriptor is the lowest that was free, or the next, and is made to name a folder.
 */
static void a_file_that_cannot_be_read_is_named(void **state)
{
    save_weight(RANDOM(100, 100));
    int folder = open("/", O_RDONLY), first = dup(folder);
    close(first);
    ebb_dict *dict = load_lazily();
    for (int descriptor = first; descriptor < first + 3; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            dup2(folder, descriptor);
    ebb_sum(ebb_dict_get(dict, "w"));
    assert_error(EBB_ERROR_FILE, scratch_path());
    ebb_dict_free(dict);
    close(folder);
}

static void a_lazy_fill_converts_as_an_eager_one_does(void **state)
{
    ebb_tensor stored = save_weight(ebb_cast(RANDOM(333, 1001), EBB_FLOAT16));
    const ebb_dtype dtypes[] = {EBB_FLOAT16, EBB_BFLOAT16, EBB_FLOAT32, EBB_FLOAT64};
    for (int index = 0; index < LENGTH(dtypes); index++) {
        ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
        ebb_dict *targets = ebb_dict_create(context);
        ebb_dict_set(targets, "w", ebb_empty(context, EBB_SHAPE(333, 1001), dtypes[index]));
        ebb_tensor_file_set_lazy(file, true);
        ebb_tensor_file_fill(file, targets);
        ebb_tensor_file_close(file);
        assert_true(ebb_is_file_backed(ebb_dict_get(targets, "w")));
        assert_identical(ebb_dict_get(targets, "w"), ebb_cast(stored, dtypes[index]));
        ebb_dict_free(targets);
    }
}

static void a_host_loads_its_own_model_lazily(void **state)
{
    ebb_tensor expected = save_weight(RANDOM(100, 100));
    ebb_dict *tensors = ebb_dict_create(context);
    ebb_dict_set(tensors, "w", ONES(100, 100));
    ebb_loading *loading = ebb_loading_create(context, scratch_path(), false);
    ebb_loading_set_lazy(loading);
    ebb_loading_plan_model(loading, (ebb_model_state){tensors}, (ebb_weights_options){0}, NULL);
    ebb_loading_commit(loading);
    ebb_loading_free(loading);
    assert_true(ebb_is_file_backed(ebb_dict_get(tensors, "w")));
    assert_identical(ebb_dict_get(tensors, "w"), expected);
    ebb_dict_free(tensors);
}

static void check_streaming(ebb_tensor x, ebb_tensor resident, ebb_dict *dict)
{
    FOR_EACH_LEVEL {
        ebb_tensor results[2][2];
        for (int is_lazy = 0; is_lazy < 2; is_lazy++) {
            ebb_set_memory_budget(context, is_lazy ? live_bytes() + 30 * MEBIBYTE : 0);
            ebb_tensor weight = is_lazy ? ebb_dict_get(dict, "w") : resident;
            results[is_lazy][0] = HOLD(ebb_linear(x, weight, EBB_NONE));
            ebb_backward(ebb_sum(ebb_sin(results[is_lazy][0])));
            results[is_lazy][1] = HOLD(ebb_grad(x));
            ebb_set_grad(x, EBB_NONE);
        }
        ebb_set_memory_budget(context, 0);
        assert_identical(results[1][0], results[0][0]);
        assert_identical(results[1][1], results[0][1]);
    }
}

static void a_streamed_weight_gives_the_same_bits_at_each_level(void **state)
{
    ebb_tensor resident = save_weight(ebb_cast(RANDOM(20011, 1024), EBB_BFLOAT16));
    ebb_dict *dict = load_lazily();
    check_streaming(leaf(RANDOM(6, 1024)), resident, dict);
    check_streaming(leaf(ebb_cast(RANDOM(6, 1024), EBB_BFLOAT16)), resident, dict);
    ebb_dict_free(dict);
}

static void a_copy_is_file_backed_where_that_gives_the_casts_values(void **state)
{
    ebb_tensor saved = save_weight(RANDOM(100, 100));
    ebb_dict *dict = load_lazily();
    ebb_tensor rounded = HOLD(ebb_file_backed_copy(ebb_dict_get(dict, "w"), EBB_BFLOAT16));
    assert_true(ebb_is_none(ebb_file_backed_copy(rounded, EBB_FLOAT32)));
    ebb_tensor row = HOLD(ebb_file_backed_copy(ebb_select(rounded, 0, 1), EBB_BFLOAT16));
    assert_true(ebb_is_file_backed(row) && ebb_storage_id(row) != ebb_storage_id(rounded));
    assert_true(ebb_is_none(ebb_file_backed_copy(ebb_select(rounded, 1, 1), EBB_BFLOAT16)));
    assert_true(ebb_is_none(ebb_file_backed_copy(saved, EBB_FLOAT32)));
    assert_int_equal(ebb_get_memory_stats(context).read_bytes, 0);
    assert_identical(row, ebb_cast(ebb_select(saved, 0, 1), EBB_BFLOAT16));
    assert_int_equal(ebb_get_memory_stats(context).read_bytes, 100 * sizeof(float));
    assert_identical(rounded, ebb_cast(saved, EBB_BFLOAT16));
    ebb_dict_free(dict);
}

static void a_host_makes_tensors_of_a_files_bytes(void **state)
{
    const float floats[] = {1, 2, 3, 4, 5, 6};
    ebb_save_bytes(context, scratch_path(), floats, sizeof floats);
    for (int lazy = 1; lazy >= 0; lazy--) {
        ebb_tensor bytes =
            ebb_load_bytes(context, scratch_path(), (ebb_load_options){.lazy = lazy});
        assert_shape(HOLD(bytes), EBB_SHAPE(sizeof floats));
        ebb_tensor row =
            ebb_select(ebb_reshape(ebb_reinterpret(bytes, EBB_FLOAT32), EBB_SHAPE(2, 3)), 0, 1);
        assert_int_equal(ebb_is_file_backed(row), lazy);
        if (lazy) {
            row = ebb_file_backed_copy(row, EBB_FLOAT16);
            assert_int_equal(ebb_get_memory_stats(context).read_bytes, 0);
        }
        assert_values(row, 4, 5, 6);
    }
    ebb_load_bytes(context, "/no/such/file", (ebb_load_options){0});
    assert_error(EBB_ERROR_FILE, "load_bytes", "/no/such/file");
}

static ebb_tensor give_rows(const char *name, int64_t first, int64_t count, void *width)
{
    ebb_tensor rows = ebb_arange(context, (double)first, (double)(first + count), 1, EBB_FLOAT32);
    return ebb_expand(ebb_unsqueeze(rows, 1), EBB_SHAPE(count, *(int64_t *)width));
}

static void a_source_saves_a_file_that_is_larger_than_the_budget(void **state)
{
    int64_t width = 1000;
    ebb_dict *dict = ebb_dict_create(context);
    ebb_set_default_device(context, EBB_DEVICE_META);
    ebb_dict_set(dict, "w", ONES(2500, width));
    ebb_set_default_device(context, EBB_DEVICE_CPU);
    ebb_dict_set_source(dict, give_rows, &width);
    ebb_set_memory_budget(context, MEBIBYTE);
    ebb_save_safetensors(dict, scratch_path());
    ebb_set_memory_budget(context, 0);
    ebb_dict *loaded = load_lazily();
    assert_identical(ebb_dict_get(loaded, "w"), give_rows("w", 0, 2500, &width));
    width = 3;
    ebb_save_safetensors(dict, scratch_path());
    assert_error(EBB_ERROR_CALLBACK, "\"w\"", ", 3]");
    ebb_dict_free(loaded);
    ebb_dict_free(dict);
}

TEST_MAIN(TEST(a_host_makes_tensors_of_a_files_bytes),
          TEST(a_copy_is_file_backed_where_that_gives_the_casts_values),
          TEST(a_source_saves_a_file_that_is_larger_than_the_budget),
          TEST(a_weight_ebbs_and_comes_back), TEST(a_file_that_cannot_be_read_is_named),
          TEST(a_lazy_fill_converts_as_an_eager_one_does), TEST(a_host_loads_its_own_model_lazily),
          TEST(a_streamed_weight_gives_the_same_bits_at_each_level))
