#include "train/input_file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

/* Deflate cannot pack more than this many bytes into one. */
enum { BEST_COMPRESSION = 1032 };

bool ebbi_file_reject(const struct input_file *file, ebb_status code, const char *format, ...)
{
    char cause[512];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    ebb_fail(file->context, code, file->op, "path", "%.400s: %s", file->path, cause);
    return false;
}

static bool reject_errno(const struct input_file *file)
{
    return ebbi_file_reject(file, EBB_ERROR_FILE, "%m");
}

#if EBB_HAVE_ZLIB

#include <zlib.h>

/* zlib passes a file that is not gzipped through as it is. */
static void *open_stream(const struct input_file *file, int descriptor, bool gzipped)
{
    gzFile stream = gzdopen(descriptor, "rb");
    if (!stream)
        ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory");
    return stream;
}

static void close_stream(void *stream)
{
    gzclose(stream);
}

static size_t read_stream(const struct input_file *file, void *destination, size_t bytes)
{
    size_t count = gzfread(destination, 1, bytes, file->stream);
    int code = Z_OK;
    gzerror(file->stream, &code);
    if (code == Z_ERRNO)
        reject_errno(file);
    else if (code == Z_MEM_ERROR)
        ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory");
    else if (code != Z_OK)
        ebbi_file_reject(file, EBB_ERROR_FORMAT, "its gzip stream is %s",
                         code == Z_BUF_ERROR ? "cut" : "corrupt");
    return count;
}

#else

static void *open_stream(const struct input_file *file, int descriptor, bool gzipped)
{
    if (gzipped) {
        ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED,
                         "it is gzipped, and this build has no zlib: unpack it first");
        return NULL;
    }
    FILE *stream = fdopen(descriptor, "rb");
    if (!stream)
        reject_errno(file);
    return stream;
}

static void close_stream(void *stream)
{
    fclose(stream);
}

static size_t read_stream(const struct input_file *file, void *destination, size_t bytes)
{
    size_t count = fread(destination, 1, bytes, file->stream);
    if (ferror(file->stream))
        reject_errno(file);
    return count;
}

#endif

bool ebbi_file_open(struct input_file *file)
{
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return reject_errno(file);
    unsigned char magic[2] = {0};
    bool gzipped = pread(descriptor, magic, sizeof magic, 0) == sizeof magic && magic[0] == 0x1f &&
                   magic[1] == 0x8b;
    struct stat status;
    file->most_bytes = UINT64_MAX; /* a pipe has no size */
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
        file->most_bytes = (uint64_t)status.st_size * (gzipped ? BEST_COMPRESSION : 1);
    file->stream = open_stream(file, descriptor, gzipped);
    if (!file->stream)
        close(descriptor);
    return file->stream != NULL;
}

void ebbi_file_close(struct input_file *file)
{
    close_stream(file->stream);
}

bool ebbi_file_read(struct input_file *file, void *destination, size_t bytes, const char *what)
{
    size_t count = read_stream(file, destination, bytes);
    if (count < bytes)
        ebbi_file_reject(file, EBB_ERROR_FORMAT, "it is cut: %s has %zu of %zu bytes", what, count,
                         bytes);
    return !ebb_check(file->context);
}

bool ebbi_file_finish(struct input_file *file)
{
    char extra = 0;
    if (read_stream(file, &extra, 1) > 0)
        ebbi_file_reject(file, EBB_ERROR_FORMAT, "it has more data than its header says");
    return !ebb_check(file->context);
}
