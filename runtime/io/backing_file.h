/* An open file that holds a tensor's bytes while they are out of memory. It is read with pread and
 * never mapped, so that a fault in it is an error and not a signal. */
#ifndef RUNTIME_IO_BACKING_FILE_H
#define RUNTIME_IO_BACKING_FILE_H

#include "ebbgrad/base.h"

struct backing_file {
    int descriptor;
    char path[]; /* for messages */
};

/* A temporary file with no name and with these bytes, or NULL with no error. */
struct backing_file *ebbi_backing_file_with(const void *data, size_t bytes);

bool ebbi_backing_file_read(ebb_context *context, const struct backing_file *file, uint64_t offset,
                            void *destination, size_t bytes);

/* Accepts NULL. */
void ebbi_backing_file_release(struct backing_file *file);

#endif
