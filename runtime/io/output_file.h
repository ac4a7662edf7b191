/* Writing a file atomically: beside its path, and then renaming it. Each failure raises an error
 * that names it. */
#ifndef RUNTIME_IO_OUTPUT_FILE_H
#define RUNTIME_IO_OUTPUT_FILE_H

#include "ebbgrad/error.h"

struct output_file {
    ebb_context *context;
    const char *op, *path;
    int folder, descriptor;
    char *target;     /* the path with its links followed, cut after the folder */
    const char *name; /* within the folder */
    char draft[64];   /* the new file's name there until it is whole; "" while it has none */
};

/* The caller sets the first three fields. `bytes` is the whole file's size. Fails while an error is
 * pending. ebbi_output_finish must follow, even then. */
bool ebbi_output_begin(struct output_file *file, uint64_t bytes);

/* A byte_sink for an output_file. */
bool ebbi_output_write(void *output, const void *bytes, size_t count);

/* Puts the new file in place, or discards it if an error is pending. */
ebb_status ebbi_output_finish(struct output_file *file);

/* These two fail with errno set. The first asks RLIMIT_FSIZE, since a write past that limit would
 * end the process with a signal. */
bool ebbi_may_write(uint64_t bytes);
bool ebbi_write_all(int descriptor, const void *bytes, size_t count);

#endif
