/* Listing a zip archive's members, with the places of their bytes. minizip cannot serve for this:
 * its version 1.1, which Debian 12 has, misreads the zip64 fields of an archive above 4 GiB. */
#ifndef RUNTIME_IO_ZIP_DIRECTORY_H
#define RUNTIME_IO_ZIP_DIRECTORY_H

#include "runtime/io/input_file.h"

/* A member is unreadable if it is encrypted, or compressed in any other way. */
enum zip_packing { ZIP_STORED, ZIP_DEFLATED, ZIP_UNREADABLE };

struct zip_member {
    char name[1024];       /* empty if it is longer, or has a NUL */
    uint64_t begin, bytes; /* as they are stored; they lie within the file */
    uint32_t crc;
    enum zip_packing packing;
};

/* Calls `visit` for each member, until that returns false, having raised an error. It may move the
 * file's position. */
bool ebbi_list_zip(struct input_file *file, bool (*visit)(const struct zip_member *, void *),
                   void *data);

#endif
