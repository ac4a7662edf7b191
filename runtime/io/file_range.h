/* The bytes of one buffer, as they lie in a backing file. A read gives the same bytes as every
 * earlier read, or an error that names the file.
 *
 * A range is cut into pieces, and remembers a checksum of each that it has read. That catches the
 * writes that leave a file's status as it was, such as those through a shared mapping. */
#ifndef RUNTIME_IO_FILE_RANGE_H
#define RUNTIME_IO_FILE_RANGE_H

#include "runtime/dtype.h"
#include "runtime/io/backing_file.h"

struct file_range {
    struct backing_file *file;
    uint64_t offset;
    size_t bytes; /* in memory */
    /* If it `converts`, a read turns numbers of the stored form into `dtype`. */
    bool converts;
    struct stored_form stored;
    ebb_dtype dtype;
    uint32_t checksums[]; /* 0 for a piece that was never read */
};

/* A range like `model`, with a reference to its file; or NULL with no error. */
struct file_range *ebbi_file_range_create(const struct file_range *model);

/* Reads `bytes` of the buffer from byte `first` on, on all threads. If the range converts, both
 * must be whole elements and whole blocks. It allocates nothing. */
bool ebbi_file_range_read(ebb_context *context, struct file_range *range, size_t first,
                          void *destination, size_t bytes);

/* What a read takes from the file at the least. */
enum { PIECE_BYTES = 16 << 10 };

/* Accepts NULL. */
void ebbi_file_range_free(struct file_range *range);

#endif
