/* Reading a file that may be gzipped. Each failure raises an error that names the file. */
#ifndef TRAIN_INPUT_FILE_H
#define TRAIN_INPUT_FILE_H

#include "ebbgrad/ebbgrad.h"

struct input_file {
    ebb_context *context;
    const char *op, *path;
    void *stream;
    uint64_t most_bytes; /* that it can hold once unpacked, so that a header can be doubted early */
};

/* The caller sets the first three fields. */
bool ebbi_file_open(struct input_file *file);
void ebbi_file_close(struct input_file *file);

/* Reads exactly `bytes`. `what` names them in the error for a file that is cut. */
bool ebbi_file_read(struct input_file *file, void *destination, size_t bytes, const char *what);

/* Checks that nothing is left, and with that a gzip stream's checksum. */
bool ebbi_file_finish(struct input_file *file);

/* Always returns false. */
bool ebbi_file_reject(const struct input_file *file, ebb_status code, const char *format, ...)
    EBB_PRINTF(3, 4);

#endif
