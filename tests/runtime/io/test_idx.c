#include <unistd.h>
#if HAVE_ZLIB
#include <zlib.h>
#endif

#include "support/testing.h"

struct bytes {
    const uint8_t *items;
    size_t count;
};

#define BYTES(...) \
    ((struct bytes){(const uint8_t[]){__VA_ARGS__}, EBB_COUNT_OF(uint8_t, __VA_ARGS__)})

static const uint8_t matrix[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255};

static ebb_tensor load(struct bytes bytes)
{
    char path[] = "/tmp/ebbgrad-idx-XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, bytes.items, bytes.count), bytes.count);
    close(descriptor);
    ebb_tensor tensor = ebb_load_idx(context, path);
    unlink(path);
    return tensor;
}

static void every_element_type_is_read_big_endian(void **state)
{
    ebb_tensor x = HOLD(load((struct bytes){matrix, sizeof matrix}));
    assert_int_equal(ebb_dtype_of(x), EBB_UINT8);
    assert_shape(x, EBB_SHAPE(2, 3));
    assert_values(x, 1, 2, 3, 4, 5, 255);
    assert_values(load(BYTES(0, 0, 0x09, 1, 0, 0, 0, 3, 1, 0xff, 0x80)), 1, -1, -128);
    assert_values(load(BYTES(0, 0, 0x0B, 1, 0, 0, 0, 2, 1, 2, 0xff, 0xfe)), 258, -2);
    assert_values(load(BYTES(0, 0, 0x0C, 1, 0, 0, 0, 1, 0xff, 0xff, 0xfe, 0)), -512);
    assert_values(load(BYTES(0, 0, 0x0D, 1, 0, 0, 0, 1, 0xbf, 0xc0, 0, 0)), -1.5);
    assert_values(load(BYTES(0, 0, 0x0E, 0, 0x40, 0x04, 0, 0, 0, 0, 0, 0)), 2.5);
    assert_shape(load(BYTES(0, 0, 8, 2, 0, 0, 0, 0, 0, 0, 0, 9)), EBB_SHAPE(0, 9));
}

static void check_cut_at_any_length(struct bytes whole)
{
    for (size_t count = 0; count < whole.count; count++) {
        assert_true(ebb_is_failed(load((struct bytes){whole.items, count})));
        assert_error(EBB_ERROR_FORMAT, "load_idx", "/tmp/ebbgrad-idx-", "cut");
    }
}

static void a_bad_file_is_named_with_its_fault(void **state)
{
    check_cut_at_any_length((struct bytes){matrix, sizeof matrix});
    load(BYTES(0, 0, 8, 1, 0, 0, 0, 1, 7, 7));
    assert_error(EBB_ERROR_FORMAT, "more data");
    load(BYTES('<', 'h', 't', 'm', 'l', '>'));
    assert_error(EBB_ERROR_FORMAT, "not an IDX file");
    load(BYTES(0, 0, 8, 200));
    assert_error(EBB_ERROR_FORMAT, "rank of 200");
    ebb_load_idx(context, "/no/such/file");
    assert_error(EBB_ERROR_FILE, "/no/such/file", "No such file");
    ebb_load_idx(context, "/");
    assert_error(EBB_ERROR_FILE, "directory");
    assert_int_equal(live_bytes(), 0);
}

static void a_header_alone_allocates_nothing(void **state)
{
    load(BYTES(0, 0, 8, 2, 0, 0, 0xff, 0xff, 0, 0, 0xff, 0xff));
    assert_error(EBB_ERROR_FORMAT, "too short", "[65535, 65535]");
    assert_int_equal(ebb_get_memory_stats(context).peak_bytes, 0);
}

static void gzip_is_recognised_and_checked(void **state)
{
#if HAVE_ZLIB
    enum { GZIP_WRAPPER = 16, TRAILER = 8 };
    uint8_t packed[128];
    z_stream stream = {(Bytef *)matrix, sizeof matrix, 0, packed, sizeof packed};
    deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, 8,
                 Z_DEFAULT_STRATEGY);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    struct bytes file = {packed, stream.total_out};
    deflateEnd(&stream);

    assert_values(load(file), 1, 2, 3, 4, 5, 255);
    check_cut_at_any_length(file);
    packed[file.count - TRAILER] ^= 1;
    load(file);
    assert_error(EBB_ERROR_FORMAT, "corrupt");
#else
    load(BYTES(0x1f, 0x8b, 8, 0));
    assert_error(EBB_ERROR_UNSUPPORTED, "no zlib");
#endif
}

TEST_MAIN(TEST(every_element_type_is_read_big_endian), TEST(a_bad_file_is_named_with_its_fault),
          TEST(a_header_alone_allocates_nothing), TEST(gzip_is_recognised_and_checked))
