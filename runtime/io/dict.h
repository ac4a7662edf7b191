/* The struct behind ebb_dict, for the readers and writers of files. */
#ifndef RUNTIME_IO_DICT_H
#define RUNTIME_IO_DICT_H

#include "ebbgrad/dict.h"
#include "runtime/io/table.h"

struct ebb_dict {
    ebb_context *context;
    struct table tensors, metadata;
    char *path; /* of the file that it was read from, or NULL */
    ebb_row_source *source;
    void *source_data;
};

#endif
