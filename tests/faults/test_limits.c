/* The limits in docs/limits.md: what is within them loads, and what is past them is refused by name
 * before much is allocated. */
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "support/scratch.h"
#include "support/testing.h"

/* A safetensors file whose header has `count` times the middle part, and as often the next. */
static void write_header(const char *start, const char *middle, const char *next, int count,
                         const char *end)
{
    FILE *file = fopen(scratch_path(), "wb");
    uint64_t length = strlen(start) + (strlen(middle) + strlen(next)) * (size_t)count + strlen(end);
    fwrite(&length, sizeof length, 1, file);
    fputs(start, file);
    for (int index = 0; index < 2 * count; index++)
        fputs(index < count ? middle : next, file);
    fputs(end, file);
    assert_int_equal(fclose(file), 0);
}

#define EMPTY_TENSOR "{\"a\":{\"dtype\":\"U8\",\"data_offsets\":[0,0],\"shape\":[0"

static void assert_loads(void)
{
    ebb_dict *dict = ebb_load_safetensors(context, scratch_path());
    assert_no_error();
    assert_true(ebb_dict_has(dict, "a"));
    ebb_dict_free(dict);
}

static void assert_refused(const char *phrase)
{
    assert_null(ebb_load_safetensors(context, scratch_path()));
    assert_error(ebb_check(context), scratch_path(), phrase);
}

static void a_header_has_limits_on_rank_nesting_values_and_length(void **state)
{
    write_header(EMPTY_TENSOR, ",1", "", EBB_MAX_RANK - 1, "]}}");
    assert_loads();
    write_header(EMPTY_TENSOR, ",1", "", EBB_MAX_RANK, "]}}");
    assert_refused("rank of 13, which is above 12");
    write_header(EMPTY_TENSOR "],\"x\":", "[", "]", 198, "}}");
    assert_loads();
    write_header(EMPTY_TENSOR "],\"x\":", "[", "]", 199, "}}");
    assert_refused("nest 201 deep, and the limits are 2000000 and 200");
    write_header(EMPTY_TENSOR "],\"x\":\"", "\\\"[,", "", 2000000, "\"}}"); /* all in one string */
    assert_loads();
    write_header(EMPTY_TENSOR "],\"x\":[0", ",{}", "", 1000000, "]}}");
    assert_refused("has 2000009 values");
    write_header("{\"a\":{\"dtype\":\"F32\",\"data_offsets\":[0,0],\"shape\":[0", ",4294967296", "",
                 2, "]}}");
    assert_refused("4294967296");

    uint64_t length = 100000001;
    FILE *file = fopen(scratch_path(), "wb");
    fwrite(&length, sizeof length, 1, file);
    fputc('{', file);
    fclose(file);
    cut_scratch(length + sizeof length);
    assert_refused("above the limit of 100000000");
}

/* An IDX file that promises `promised` bytes, and has `count` of 0, 1, 2 and so on. */
static void write_idx(gzFile file, uint32_t promised, uint32_t count, bool is_noisy)
{
    const uint8_t header[] = {0, 0, 8, 1, promised >> 24, promised >> 16, promised >> 8, promised};
    gzwrite(file, header, sizeof header);
    unsigned seed = 1;
    for (uint32_t index = 0; index < count; index++)
        gzputc(file, is_noisy ? rand_r(&seed) & 0xff : (int)(index % 251));
    gzclose(file);
}

static void assert_counts_up(ebb_tensor x, int64_t count)
{
    ebb_tensor period = ebb_arange(context, 0, 251, 1, EBB_UINT8);
    assert_true(take_item(ebb_all(ebb_eq(ebb_view(x, EBB_SHAPE(count / 251, 251)), period))));
}

static void a_gzip_stream_must_deliver_before_it_is_believed(void **state)
{
    write_idx(gzopen(scratch_path(), "wb"), 1000 << 20, 1 << 20, true);
    ebb_load_idx(context, scratch_path());
    assert_error(EBB_ERROR_FORMAT, "it is cut", "1048576 of 1048576000");
    assert_true(ebb_get_memory_stats(context).peak_bytes < 4 * MEBIBYTE);

    enum { COUNT = 251 * 80000 };
    write_idx(gzopen(scratch_path(), "wb1"), COUNT, COUNT, false);
    ebb_tensor x = ebb_load_idx(context, scratch_path());
    assert_true(ebb_get_memory_stats(context).peak_bytes < COUNT + COUNT / 7);
    assert_counts_up(x, COUNT);
}

static ebb_tensor load_from_pipe(uint32_t promised, uint32_t count)
{
    int ends[2];
    char path[32];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        write_idx(gzdopen(ends[1], "wT"), promised, count, false);
        _exit(0);
    }
    close(ends[1]);
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    ebb_tensor x = ebb_load_idx(context, path);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return x;
}

static void so_must_a_pipe(void **state)
{
    load_from_pipe(UINT32_MAX, 10);
    assert_error(EBB_ERROR_FORMAT, "it is cut", "10 of 4294967295");
    assert_true(ebb_get_memory_stats(context).peak_bytes < 2 * MEBIBYTE);
    assert_counts_up(load_from_pipe(251 * 8000, 251 * 8000), 251L * 8000);
}

static void a_message_is_one_line_of_plain_utf8(void **state)
{
    /* NOLINTNEXTLINE(misc-misleading-bidirectional) */
    ebb_load_npy(context, "/no/\x1b[2J\n\x9b\xc2\x9b\xe2\x80\xae\xc0\xaf\xed\xa0\x80/é€😀\xe2\x82");
    assert_error(EBB_ERROR_FILE, "/no/?[2J????????????"
                                 "/é€😀??: No such file");
    ebb_fail(context, EBB_ERROR_CALLBACK, "a\tb", "c\rd", "e\a");
    assert_string_equal(ebb_get_error(context)->op, "a?b");
    assert_error(EBB_ERROR_CALLBACK, "a?b: c?d: e?");
}

TEST_MAIN(TEST(a_header_has_limits_on_rank_nesting_values_and_length),
          TEST(a_gzip_stream_must_deliver_before_it_is_believed), TEST(so_must_a_pipe),
          TEST(a_message_is_one_line_of_plain_utf8))
