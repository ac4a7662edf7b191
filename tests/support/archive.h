/* Writing an npz archive. */
#ifndef TESTS_SUPPORT_ARCHIVE_H
#define TESTS_SUPPORT_ARCHIVE_H

#include <stdio.h>
#include <stdlib.h>
#include <zip.h>

/* With the arrays "a" and "b", each a copy of a small npy file. `method` is 0 or Z_DEFLATED. */
static inline void write_archive(const char *path, const char *npy_path, int method)
{
    char bytes[1024];
    FILE *npy = fopen(npy_path, "rb");
    if (!npy)
        abort();
    size_t count = fread(bytes, 1, sizeof bytes, npy);
    fclose(npy);
    zipFile archive = zipOpen(path, APPEND_STATUS_CREATE);
    for (char name[] = "a.npy"; name[0] <= 'b'; name[0]++) {
        zipOpenNewFileInZip(archive, name, NULL, NULL, 0, NULL, 0, NULL, method, method ? 6 : 0);
        zipWriteInFileInZip(archive, bytes, (unsigned)count);
        zipCloseFileInZip(archive);
    }
    zipClose(archive, NULL);
}

#endif
