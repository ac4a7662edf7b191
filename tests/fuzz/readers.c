/* safetensors with its index, GGUF, npy, npz, IDX and PyTorch's files. What loads must save,
 * and load again to the same. */
#include <unistd.h>
#include <zlib.h>

#include "fuzz.h"
#include "support/archive.h"
#include "support/pytorch_file.h"

/* A refusal has allocated little more than the file's bytes could fill. */
static bool was_refused(ebb_context *context, size_t unpacked)
{
    if (!take_error(context))
        return false;
    REQUIRE(ebb_get_memory_stats(context).peak_bytes < (3 << 20) + 64 * unpacked);
    return true;
}

static void fill_strided_targets(ebb_context *context, const char *path, const ebb_dict *dict,
                                 ebb_dtype dtype)
{
    ebb_tensor_file *file = ebb_tensor_file_open(context, path);
    ebb_dict *targets = ebb_dict_create(context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(dict, index)); index++) {
        ebb_tensor flipped = ebb_transpose(ebb_dict_get(dict, name), 0, -1);
        ebb_dict_set(targets, name,
                     ebb_transpose(ebb_zeros(context, ebb_shape_of(flipped), dtype), 0, -1));
    }
    ebb_tensor_file_fill(file, targets);
    take_error(context);
    ebb_dict_free(targets);
    ebb_tensor_file_close(file);
}

static void run_safetensors(ebb_context *context, struct bytes input)
{
    ebb_dict *dict = ebb_load_safetensors(context, write_file(0, input));
    REQUIRE(was_refused(context, input.count) == !dict);
    if (!dict)
        return;
    fill_strided_targets(context, fuzz_path(0), dict,
                         input.data[input.count - 1] % (EBB_BFLOAT16 + 1));
    REQUIRE(ebb_save_safetensors(dict, fuzz_path(0)) == EBB_OK);
    ebb_dict *again = ebb_load_safetensors(context, fuzz_path(0));
    REQUIRE(ebb_save_safetensors(again, fuzz_path(1)) == EBB_OK && files_are_equal());
    ebb_dict_free(again);
    ebb_dict_free(dict);
}

/* The reader takes longer names than the writer does. */
static void run_gguf(ebb_context *context, struct bytes input)
{
    ebb_load_options options = {.lazy = input.count % 16 == 1};
    ebb_gguf *gguf = ebb_load_gguf(context, write_file(0, input), options);
    REQUIRE(was_refused(context, input.count) == !gguf);
    if (!gguf)
        return;
    fill_strided_targets(context, fuzz_path(0), ebb_gguf_tensors(gguf), EBB_FLOAT32);
    if (ebb_save_gguf(gguf, fuzz_path(0)) == EBB_OK) {
        ebb_gguf *again = ebb_load_gguf(context, fuzz_path(0), (ebb_load_options){0});
        REQUIRE(ebb_save_gguf(again, fuzz_path(1)) == EBB_OK && files_are_equal());
        ebb_gguf_free(again);
    } else {
        REQUIRE(strstr(ebb_error_message(context), "63"));
    }
    ebb_gguf_free(gguf);
}

static size_t unpacked_bytes(const char *path)
{
    char part[1024];
    size_t count = 0;
    gzFile file = gzopen(path, "rb");
    for (int length; (length = gzread(file, part, sizeof part)) > 0;)
        count += (size_t)length;
    gzclose(file);
    return count;
}

static void check_array(ebb_context *context, ebb_tensor x, struct bytes input)
{
    REQUIRE(was_refused(context, input.count + unpacked_bytes(fuzz_path(0))) == ebb_is_failed(x));
    if (ebb_is_failed(x) || ebb_element_count(x) > 1 << 16)
        return;
    char text[256];
    REQUIRE(ebb_format(x, text, sizeof text) > 0 && ebb_save_npy(x, fuzz_path(0)) == EBB_OK);
    REQUIRE(ebb_save_npy(ebb_load_npy(context, fuzz_path(0)), fuzz_path(1)) == EBB_OK &&
            files_are_equal());
}

static void run_npy(ebb_context *context, struct bytes input)
{
    check_array(context, ebb_load_npy(context, write_file(0, input)), input);
}

static void run_idx(ebb_context *context, struct bytes input)
{
    check_array(context, ebb_load_idx(context, write_file(0, input)), input);
}

static void run_npz(ebb_context *context, struct bytes input)
{
    ebb_dict *dict = ebb_load_npz(context, write_file(0, input));
    REQUIRE(was_refused(context, 1032 * input.count) == !dict); /* deflate's best ratio */
    ebb_dict_free(dict);
}

/* Each tensor has the same bits when it is read lazily. */
static void check_pytorch_file(ebb_context *context, size_t bytes)
{
    ebb_tensor_file *file = ebb_tensor_file_open(context, fuzz_path(0));
    REQUIRE(was_refused(context, bytes) == !file);
    if (!file)
        return;
    ebb_dict *dict = ebb_dict_create(context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_tensor_file_name(file, index)); index++) {
        ebb_tensor x = ebb_tensor_file_read(file, name);
        if (take_error(context))
            continue;
        ebb_dict_set(dict, name, x);
        if (bytes % 16 == 1) { /* seldom, since the kernel is slow to stop watching a file */
            ebb_tensor_file_set_lazy(file, true);
            REQUIRE(hash_tensor(0, ebb_tensor_file_read(file, name)) ==
                    hash_tensor(0, ebb_dict_get(dict, name)));
            ebb_tensor_file_set_lazy(file, false);
        }
    }
    ebb_tensor_file_close(file);
    fill_strided_targets(context, fuzz_path(0), dict, EBB_FLOAT32);
    ebb_dict_free(dict);
}

static void run_pytorch(ebb_context *context, struct bytes input)
{
    write_file(0, input);
    check_pytorch_file(context, input.count);
}

/* The input is an archive's pickle. In a whole archive, its checksum would stop most changes. */
static void run_pickle(ebb_context *context, struct bytes input)
{
    write_pytorch_zip(fuzz_path(0), (struct pickle_bytes){input.data, input.count}, 0);
    check_pytorch_file(context, input.count);
}

/* The input is an index, in a folder with one shard, "s", of one tensor, "a". */
static void run_index(ebb_context *context, struct bytes input)
{
    char folder[512], shard[520], index[520];
    snprintf(folder, sizeof folder, "%s.XXXXXX", fuzz_path(0));
    REQUIRE(mkdtemp(folder));
    snprintf(shard, sizeof shard, "%s/s", folder);
    snprintf(index, sizeof index, "%s/i.json", folder);
    ebb_dict *saved = ebb_dict_create(context);
    ebb_dict_set(saved, "a", ebb_ones(context, EBB_SHAPE(2), EBB_FLOAT32));
    REQUIRE(ebb_save_safetensors(saved, shard) == EBB_OK &&
            symlink(write_file(0, input), index) == 0);
    ebb_dict *dict = ebb_load_safetensors(context, index);
    REQUIRE(was_refused(context, input.count) == !dict);
    REQUIRE(!ebb_dict_count(dict) ||
            ebb_allclose(ebb_dict_get(dict, "a"), ebb_dict_get(saved, "a"), 0, 0));
    ebb_dict_free(dict);
    ebb_dict_free(saved);
    REQUIRE(unlink(shard) == 0 && unlink(index) == 0 && rmdir(folder) == 0);
}

static void seed_index(ebb_context *context)
{
    static const char text[] = "{\"metadata\":{\"total_size\":8},\"weight_map\":{\"a\":\"s\"}}";
    keep_seed((struct bytes){(const uint8_t *)text, sizeof text - 1});
}

static void keep_plain_and_gzipped(struct bytes seed)
{
    keep_seed(seed);
    gzFile file = gzopen(fuzz_path(1), "wb");
    REQUIRE(gzfwrite(seed.data, 1, seed.count, file) == seed.count && gzclose(file) == Z_OK);
    keep_file_as_seed(fuzz_path(1));
}

static ebb_tensor sample(ebb_context *context, ebb_dtype dtype)
{
    const ebb_shape shapes[] = {EBB_SHAPE(2, 3), EBB_SCALAR_SHAPE, EBB_SHAPE(0, 2),
                                EBB_SHAPE(2, 1, 2)};
    return ebb_cast(ebb_randint(context, 0, 5, shapes[dtype % LENGTH(shapes)]), dtype);
}

static void seed_safetensors(ebb_context *context)
{
    for (ebb_dtype dtype = 0; ebb_dtype_name(dtype); dtype++) {
        ebb_dict *dict = ebb_dict_create(context);
        ebb_dict_set(dict, "a", sample(context, dtype));
        if (dtype % 2)
            ebb_dict_set(dict, "b\n\u00e9", sample(context, dtype - 1));
        if (dtype % 3)
            ebb_dict_set_metadata(dict, dtype % 3 == 1 ? EBB_CHECKSUM_KEY : "format", "pt");
        ebb_save_safetensors(dict, fuzz_path(0));
        keep_file_as_seed(fuzz_path(0));
        ebb_dict_free(dict);
    }
}

static void seed_gguf(ebb_context *context)
{
    static const ebb_gguf_string texts[] = {{"a", 1}, {"\xff", 1}};
    static const uint64_t numbers[] = {1, 0};
    for (ebb_gguf_type type = 0; type <= EBB_GGUF_FLOAT64; type++) {
        const ebb_block_traits *traits = ebb_block_traits_of((ebb_block_type)type);
        const void *items = type == EBB_GGUF_STRING ? (const void *)texts : numbers;
        ebb_gguf *gguf = ebb_gguf_create(context);
        if (ebb_gguf_type_name(type)) {
            ebb_gguf_set(gguf, "one", (ebb_gguf_value){type, items});
            ebb_gguf_set(gguf, "two", (ebb_gguf_value){type, items, true, 2});
        } else {
            ebb_gguf_set(gguf, "general.alignment",
                         (ebb_gguf_value){EBB_GGUF_UINT32, &(uint32_t){8}});
        }
        ebb_dict_set(ebb_gguf_tensors(gguf), "a",
                     sample(context, type % 2 ? EBB_FLOAT32 : EBB_BFLOAT16));
        if (traits)
            ebb_dict_set(ebb_gguf_tensors(gguf), "b",
                         ebb_ones(context, EBB_SHAPE(1, 1, traits->bytes), EBB_UINT8));
        ebb_save_gguf(gguf, fuzz_path(0));
        keep_file_as_seed(fuzz_path(0));
        ebb_gguf_free(gguf);
    }
}

static void seed_npy(ebb_context *context)
{
    for (ebb_dtype dtype = 0; ebb_dtype_name(dtype); dtype++) {
        ebb_save_npy(sample(context, dtype), fuzz_path(0));
        struct bytes seed = read_file(fuzz_path(0));
        keep_plain_and_gzipped(seed);
        free((void *)seed.data);
    }
    static const char other[] =
        "\x93NUMPY\2\0\x33\0\0\0{'descr':'>i2','fortran_order':True,'shape':(2L,2)}12345678";
    keep_plain_and_gzipped((struct bytes){(const uint8_t *)other, sizeof other - 1});
}

static void seed_npz(ebb_context *context)
{
    for (int method = 0; method <= Z_DEFLATED; method += Z_DEFLATED) {
        ebb_save_npy(sample(context, EBB_FLOAT32), fuzz_path(0));
        write_archive(fuzz_path(1), fuzz_path(0), method);
        keep_file_as_seed(fuzz_path(1));
    }
}

static void seed_idx(ebb_context *context)
{
    static const uint8_t types[][2] = {{8, 1}, {9, 1}, {11, 2}, {12, 4}, {13, 4}, {14, 8}};
    for (int index = 0; index < LENGTH(types); index++) {
        uint8_t file[12 + 6 * 8] = {0, 0, types[index][0], 2, 0, 0, 0, 2, 0, 0, 0, 3, 200, 1};
        keep_plain_and_gzipped((struct bytes){file, 12 + 6 * (size_t)types[index][1]});
    }
}

static const struct pickle_bytes pickles[] = {
    PICKLE_OF(PICKLE_DICT(PICKLE_KEY("a") PICKLE_MATRIX "q\0" PICKLE_KEY("b") "h\0")),
    PICKLE_OF("}U\5model" PICKLE_DICT(PICKLE_KEY("a") PICKLE_TRANSPOSED) "}bs"),
    PICKLE_OF(PICKLE_GLOBAL("collections", "OrderedDict") "]" PICKLE_KEY("a")
                  PICKLE_GLOBAL("torch._utils", "_rebuild_parameter") PICKLE_MATRIX "\x88N\x87R\x86"
                                                                                    "a\x85R"),
    PICKLE_OF("}" PICKLE_KEY("a") PICKLE_VIEW(PICKLE_STORAGE("Bool", "\30"), "\1", "(K\1K\2K\2t",
                                              "(J\4\0\0\0\x8a\1\1M\2\0t") "s"),
    PICKLE_OF("}\x94" PICKLE_KEY("a") "\x8c\14torch._utils\x8c\20_rebuild_qtensor\x93)Rs"),
};

static void seed_pytorch(ebb_context *context)
{
    for (int index = 0; index < LENGTH(pickles); index++) {
        write_pytorch_zip(fuzz_path(0), pickles[index], 0);
        keep_file_as_seed(fuzz_path(0));
        write_pytorch_old(fuzz_path(0), pickles[index]);
        keep_file_as_seed(fuzz_path(0));
    }
}

static void seed_pickle(ebb_context *context)
{
    for (int index = 0; index < LENGTH(pickles); index++)
        keep_seed((struct bytes){pickles[index].bytes, pickles[index].count});
}

const struct target safetensors_target = {
    "safetensors", run_safetensors, seed_safetensors, true, 0, 8};
const struct target gguf_target = {"gguf", run_gguf, seed_gguf};
const struct target npy_target = {"npy", run_npy, seed_npy, true, 8, 2};
const struct target npz_target = {"npz", run_npz, seed_npz};
const struct target index_target = {"index", run_index, seed_index};
const struct target idx_target = {"idx", run_idx, seed_idx};
const struct target pytorch_target = {"pytorch", run_pytorch, seed_pytorch};
const struct target pickle_target = {"pickle", run_pickle, seed_pickle};
