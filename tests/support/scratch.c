#include "scratch.h"

#include <sys/stat.h>
#include <unistd.h>

#include "testing.h"

static char path[] = "/tmp/ebbgrad-scratch-XXXXXX";
static bool created;

static void remove_scratch(void)
{
    unlink(path);
}

const char *scratch_path(void)
{
    if (!created) {
        assert_int_equal(close(mkstemp(path)), 0);
        atexit(remove_scratch);
    }
    created = true;
    return path;
}

size_t scratch_size(void)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return (size_t)status.st_size;
}

void cut_scratch(size_t size)
{
    assert_int_equal(truncate(path, (off_t)size), 0);
}

void flip_scratch_bits(size_t offset, int bits)
{
    FILE *file = fopen(path, "r+b");
    assert_int_equal(fseek(file, (long)offset, SEEK_SET), 0);
    int byte = fgetc(file);
    fseek(file, (long)offset, SEEK_SET);
    fputc(byte ^ bits, file);
    assert_int_equal(fclose(file), 0);
}

char *read_scratch(void)
{
    char *bytes = malloc(scratch_size() + 1);
    FILE *file = fopen(path, "rb");
    assert_int_equal(fread(bytes, 1, scratch_size(), file), scratch_size());
    fclose(file);
    return bytes;
}
