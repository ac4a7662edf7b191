/* Reading the weights in a file of torch.save. tests/conformance/pytorch_files.py has real ones. */
#include "support/pytorch_file.h"
#include "support/scratch.h"
#include "support/testing.h"

#define PICKLE(value) ((struct pickle_bytes)PICKLE_OF(value))
#define WEIGHT(tensor) PICKLE(PICKLE_DICT(PICKLE_KEY("w") tensor))

static ebb_tensor read_weight(const char *name, bool lazy)
{
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    ebb_tensor_file_set_lazy(file, lazy);
    ebb_tensor weight = file ? ebb_tensor_file_read(file, name) : ebb_failed(context);
    ebb_tensor_file_close(file);
    return weight;
}

static ebb_tensor read_zipped(struct pickle_bytes pickle)
{
    write_pytorch_zip(scratch_path(), pickle, 0);
    return read_weight("w", false);
}

static void both_formats_give_views_of_a_shared_storage(void **state)
{
    const struct pickle_bytes pickle = PICKLE(
        PICKLE_DICT(PICKLE_KEY("w") PICKLE_MATRIX PICKLE_KEY("t") PICKLE_TRANSPOSED PICKLE_KEY("r")
                        PICKLE_FLOATS("\3", PICKLE_PAIR("\1", "\3"), PICKLE_PAIR("\77", "\1"))));
    for (int round = 0; round < 4; round++) {
        const bool lazy = round % 2;
        if (round < 2)
            write_pytorch_zip(scratch_path(), pickle, 0);
        else
            write_pytorch_old(scratch_path(), pickle);
        assert_int_equal(ebb_is_file_backed(read_weight("w", lazy)), lazy);
        assert_identical(read_weight("w", lazy), FLOATS(EBB_SHAPE(2, 3), 0, 1, 2, 3, 4, 5));
        assert_identical(read_weight("t", lazy), FLOATS(EBB_SHAPE(3, 2), 0, 3, 1, 4, 2, 5));
        assert_identical(read_weight("r", lazy), FLOATS(EBB_SHAPE(1, 3), 3, 4, 5));
    }
}

static void a_permuted_tensor_fills_a_target_of_another_dtype(void **state)
{
    write_pytorch_zip(scratch_path(), WEIGHT(PICKLE_TRANSPOSED), 0);
    ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
    ebb_dict *targets = ebb_dict_create(context);
    ebb_dict_set(targets, "w", ebb_zeros(context, EBB_SHAPE(3, 2), EBB_BFLOAT16));
    ebb_tensor_file_fill(file, targets);
    assert_values(ebb_dict_get(targets, "w"), 0, 3, 1, 4, 2, 5);
    ebb_dict_free(targets);
    ebb_tensor_file_close(file);
}

/* A bfloat16 is the high half of a float. */
static void the_storage_gives_the_dtype(void **state)
{
    ebb_tensor halves =
        read_zipped(WEIGHT(PICKLE_VIEW(PICKLE_STORAGE("BFloat16", "\14"), "\2",
                                       PICKLE_PAIR("\2", "\2"), PICKLE_PAIR("\2", "\1"))));
    assert_int_equal(ebb_dtype_of(halves), EBB_BFLOAT16);
    assert_values(halves, 0, 1, 0, 2);
}

static void a_checkpoints_model_is_found_and_no_code_runs(void **state)
{
    assert_values(read_zipped(PICKLE("}(" PICKLE_KEY("x") PICKLE_GLOBAL(
                      "os", "abort") ")R}b"
                                     "U\5model" PICKLE_DICT(PICKLE_KEY("w") PICKLE_GLOBAL(
                                         "torch._utils", "_rebuild_parameter") PICKLE_MATRIX
                                                            "\x88N\x87R") "u")),
                  0, 1, 2, 3, 4, 5);
}

static void protocol_4_names_globals_on_the_stack(void **state)
{
    assert_values(
        read_zipped(PICKLE(
            "\x80\4\x95\0\0\0\0\0\0\0\0\x8c\13collections\x94\x8c\13OrderedDict\x93)R" PICKLE_KEY(
                "s") "\x8f(h\0\x90s" PICKLE_KEY("w") PICKLE_MATRIX "s")),
        0, 1, 2, 3, 4, 5);
}

static void what_cannot_be_read_is_named(void **state)
{
    read_zipped(WEIGHT(PICKLE_FLOATS("\1", PICKLE_PAIR("\2", "\3"), PICKLE_PAIR("\3", "\1"))));
    assert_error(EBB_ERROR_FORMAT, "\"w\" reaches outside");
    read_zipped(WEIGHT(PICKLE_FLOATS("\0", PICKLE_PAIR("\2", "\2"), PICKLE_PAIR("\3", "\1"))));
    assert_error(EBB_ERROR_UNSUPPORTED, "\"w\" is a view with gaps");
    read_zipped(WEIGHT(PICKLE_FLOATS("\0", PICKLE_PAIR("\2", "\3"), ")")));
    assert_error(EBB_ERROR_FORMAT, "description of \"w\"");
    read_zipped(WEIGHT(PICKLE_VIEW(PICKLE_STORAGE("ComplexFloat", "\3"), "\0", ")", ")")));
    assert_error(EBB_ERROR_UNSUPPORTED, "\"w\" is ComplexFloat,");
    read_zipped(WEIGHT(PICKLE_GLOBAL("torch._utils", "_rebuild_sparse_tensor") ")R"));
    assert_error(EBB_ERROR_UNSUPPORTED, "\"w\" is sparse,");
    read_zipped(PICKLE(PICKLE_MATRIX));
    assert_error(EBB_ERROR_FORMAT, "no state dict");
    write_pytorch_zip(scratch_path(), WEIGHT(PICKLE_MATRIX), Z_DEFLATED);
    read_weight("w", false);
    assert_error(EBB_ERROR_FORMAT, "compressed");
}

static void a_pickle_is_limited(void **state)
{
    const size_t count = 17 * MEBIBYTE;
    char *nones = malloc(count);
    assert_non_null(nones);
    memset(nones, 'N', count);
    write_pytorch_zip(scratch_path(), (struct pickle_bytes){nones, count}, 0);
    read_weight("w", false);
    assert_error(EBB_ERROR_FORMAT, "16 MiB");
    write_pytorch_old(scratch_path(), (struct pickle_bytes){nones, 2 * MEBIBYTE});
    read_weight("w", false);
    assert_error(EBB_ERROR_FORMAT, "2000000 values");
    free(nones);
}

static void a_file_that_is_cut_anywhere_is_refused(void **state)
{
    for (int is_old = 0; is_old < 2; is_old++) {
        if (is_old)
            write_pytorch_old(scratch_path(), WEIGHT(PICKLE_MATRIX));
        else
            write_pytorch_zip(scratch_path(), WEIGHT(PICKLE_MATRIX), 0);
        for (size_t size = scratch_size(); size-- > 0;) {
            cut_scratch(size);
            read_weight("w", false);
            assert_error(EBB_ERROR_FORMAT, scratch_path());
        }
    }
}

TEST_MAIN(TEST(both_formats_give_views_of_a_shared_storage),
          TEST(a_permuted_tensor_fills_a_target_of_another_dtype),
          TEST(the_storage_gives_the_dtype), TEST(a_checkpoints_model_is_found_and_no_code_runs),
          TEST(protocol_4_names_globals_on_the_stack), TEST(what_cannot_be_read_is_named),
          TEST(a_pickle_is_limited), TEST(a_file_that_is_cut_anywhere_is_refused))
