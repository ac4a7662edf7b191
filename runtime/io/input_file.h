/* Reading a file. Each failure raises an error that names it. */
#ifndef RUNTIME_IO_INPUT_FILE_H
#define RUNTIME_IO_INPUT_FILE_H

#include <sys/stat.h>

#include "ebbgrad/gguf.h"
#include "ebbgrad/ownership.h"
#include "ebbgrad/tensor.h"

/* Deflate cannot pack more than this many bytes into one. */
enum { BEST_COMPRESSION = 1032 };

struct input_file {
    ebb_context *context;
    const char *op, *path;
    bool may_be_gzipped; /* else it is read at `position`, and must be a regular file */
    int descriptor;
    struct stat status; /* when it was opened */
    void *stream;
    size_t (*read)(const struct input_file *file, void *destination, size_t bytes); /* of that */
    uint64_t position;
    uint64_t most_bytes; /* that it can hold once unpacked, so that a header can be doubted early */
    uint64_t own_bytes;  /* that it has on the disk; 0 for a pipe */
    struct {
        char *bytes;
        size_t room, count, used;
    } ahead;
};

/* The caller sets the first four fields. Fails while an error is pending. */
bool ebbi_file_open(struct input_file *file);
void ebbi_file_close(struct input_file *file);

/* The part of closing that a stream of the caller's own needs. */
void ebbi_file_forget_ahead(struct input_file *file);

/* Reads exactly `bytes`. `what` names them in the error for a file that is cut. */
bool ebbi_file_read(struct input_file *file, void *destination, size_t bytes, const char *what);

/* Call it before allocating the `bytes` that a header promises. A gzipped file or a pipe must first
 * deliver a part of them, which later reads return. */
bool ebbi_file_vouch(struct input_file *file, uint64_t bytes);

/* Checks a gzip stream's checksum, and that nothing is left unless the file may go on. */
void ebbi_file_finish(struct input_file *file, bool may_go_on);

/* Gives `tensor`, or frees it and fails if an error is pending. */
ebb_tensor ebbi_file_result(const struct input_file *file, ebb_tensor tensor);

/* Names the file, and then the cause. Always returns false. */
bool ebbi_file_reject(const struct input_file *file, ebb_status code, const char *format, ...)
    EBB_PRINTF(3, 4);

/* Says what a file that begins with these 8 bytes seems to be, or gives "". */
const char *ebbi_guess_format(const void *start);

#endif
