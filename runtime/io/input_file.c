/* Reading a file by pread or as a gzip stream, with a guard against decompression bombs. */
#include "runtime/io/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "runtime/context.h"

/* A header is believed up to this many times the bytes that are known to be there, or to a floor.
 */
enum { TRUSTED_FACTOR = 8, TRUSTED_BYTES = 1 << 20 };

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
    ebbi_fail_errno(file->context, file->op, file->path);
    return false;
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
    if (!file->path)
        ebb_fail(file->context, EBB_ERROR_ARGUMENT, file->op, "path", "it is NULL");
    if (!file->path || ebb_check(file->context))
        return false;
    /* Opening a pipe must not wait for a writer where a pipe is then refused. */
    int descriptor =
        open(file->path, O_RDONLY | O_CLOEXEC | (file->may_be_gzipped ? 0 : O_NONBLOCK));
    if (descriptor < 0)
        return reject_errno(file);
    unsigned char magic[2] = {0};
    bool gzipped = file->may_be_gzipped &&
                   pread(descriptor, magic, sizeof magic, 0) == sizeof magic && magic[0] == 0x1f &&
                   magic[1] == 0x8b;
    bool regular = fstat(descriptor, &file->status) == 0 && S_ISREG(file->status.st_mode);
    file->descriptor = descriptor;
    file->read = read_stream;
    file->own_bytes = regular ? (uint64_t)file->status.st_size : 0;
    file->most_bytes = regular ? file->own_bytes * (gzipped ? BEST_COMPRESSION : 1) : UINT64_MAX;
    if (file->may_be_gzipped)
        file->stream = open_stream(file, descriptor, gzipped);
    else if (!regular)
        ebbi_file_reject(file, EBB_ERROR_FILE, "it is not a regular file");
    if (ebb_check(file->context))
        close(descriptor);
    return !ebb_check(file->context);
}

void ebbi_file_forget_ahead(struct input_file *file)
{
    ebbi_release(file->context, file->ahead.bytes, file->ahead.room);
    memset(&file->ahead, 0, sizeof file->ahead);
}

void ebbi_file_close(struct input_file *file)
{
    ebbi_file_forget_ahead(file);
    if (file->stream)
        close_stream(file->stream);
    else
        close(file->descriptor);
}

static size_t read_at_position(struct input_file *file, char *destination, size_t bytes)
{
    size_t count = 0;
    while (count < bytes) {
        ssize_t part = pread(file->descriptor, destination + count, bytes - count,
                             (off_t)(file->position + count));
        if (part < 0 && errno == EINTR)
            continue;
        if (part < 0)
            reject_errno(file);
        if (part <= 0)
            break;
        count += (size_t)part;
    }
    file->position += count;
    return count;
}

static bool read_ahead(struct input_file *file, size_t room)
{
    char *bytes = enter(file->context, file->op) ? ebbi_allocate(file->context, room) : NULL;
    if (!bytes)
        return false;
    size_t count = file->ahead.count;
    if (count)
        memcpy(bytes, file->ahead.bytes, count);
    ebbi_release(file->context, file->ahead.bytes, file->ahead.room);
    file->ahead.bytes = bytes;
    file->ahead.room = room;
    file->ahead.count += file->read(file, bytes + count, room - count);
    return file->ahead.count == room && !ebb_check(file->context);
}

bool ebbi_file_vouch(struct input_file *file, uint64_t bytes)
{
    uint64_t part_due = bytes / TRUSTED_FACTOR;
    while (bytes > TRUSTED_BYTES && part_due > file->own_bytes && part_due > file->ahead.count) {
        uint64_t room = file->ahead.count ? 2 * file->ahead.count : TRUSTED_BYTES;
        if (!read_ahead(file, room < part_due ? room : part_due))
            return ebbi_file_reject(file, EBB_ERROR_FORMAT,
                                    "it is cut: the data has %zu of %" PRIu64 " bytes",
                                    file->ahead.count, bytes);
    }
    return !ebb_check(file->context);
}

static size_t read_in_order(struct input_file *file, char *destination, size_t bytes)
{
    size_t waiting = file->ahead.count - file->ahead.used,
           count = waiting < bytes ? waiting : bytes;
    if (count)
        memcpy(destination, file->ahead.bytes + file->ahead.used, count);
    file->ahead.used += count;
    return count == bytes ? count : count + file->read(file, destination + count, bytes - count);
}

bool ebbi_file_read(struct input_file *file, void *destination, size_t bytes, const char *what)
{
    size_t count = (file->stream ? read_in_order(file, destination, bytes)
                                 : read_at_position(file, destination, bytes));
    if (count < bytes)
        ebbi_file_reject(file, EBB_ERROR_FORMAT, "it is cut: %s has %zu of %zu bytes", what, count,
                         bytes);
    return count == bytes && !ebb_check(file->context);
}

void ebbi_file_finish(struct input_file *file, bool may_go_on)
{
    char extra[4096];
    bool has_checksum = file->own_bytes && file->most_bytes > file->own_bytes;
    while (!ebb_check(file->context) && (has_checksum || !may_go_on) &&
           file->read(file, extra, sizeof extra) > 0)
        if (!may_go_on)
            ebbi_file_reject(file, EBB_ERROR_FORMAT, "it has more data than its header says");
}

ebb_tensor ebbi_file_result(const struct input_file *file, ebb_tensor tensor)
{
    if (!ebb_check(file->context))
        return tensor;
    ebb_free(tensor);
    return ebb_failed(file->context);
}

const char *ebbi_guess_format(const void *start)
{
    static const char *const signs[][2] = {
        {"PK\3\4", " (it is a zip archive, which load_weights reads if it is PyTorch's, and "
                   "load_npz if it is NumPy's)"},
        {"\x93NUMPY", " (it is an npy file)"},
        {"\x1f\x8b\x08", " (it is gzipped)"},
        {"version ", " (it may be a Git LFS pointer)"},
        {"GGUF", " (it is a GGUF file, which load_gguf reads)"},
    };
    for (size_t index = 0; index < sizeof signs / sizeof *signs; index++)
        if (memcmp(start, signs[index][0], strlen(signs[index][0])) == 0)
            return signs[index][1];
    return "";
}
