/* Backing files: positioned reads on a descriptor that we hold. */
#include "runtime/io/backing_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/context.h"
#include "runtime/io/output_file.h"

static struct backing_file *adopt(int descriptor, const char *path)
{
    struct backing_file *file = descriptor < 0 ? NULL : malloc(sizeof *file + strlen(path) + 1);
    if (file) {
        *file = (struct backing_file){.descriptor = descriptor};
        memcpy(file->path, path, strlen(path) + 1);
    } else if (descriptor >= 0) {
        close(descriptor);
    }
    return file;
}

struct backing_file *ebbi_backing_file_with(const void *data, size_t bytes)
{
    const char *folder = secure_getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    struct backing_file *file = adopt(open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), folder);
    if (file && ebbi_may_write(bytes) && ebbi_write_all(file->descriptor, data, bytes))
        return file;
    ebbi_backing_file_release(file);
    return NULL;
}

bool ebbi_backing_file_read(ebb_context *context, const struct backing_file *file, uint64_t offset,
                            void *destination, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t part = pread(file->descriptor, (char *)destination + done, bytes - done,
                             (off_t)(offset + done));
        errno = part == 0 ? EIO : errno;
        if (part == 0 || (part < 0 && errno != EINTR)) {
            ebbi_fail_errno(context, context->state->operation, file->path);
            return false;
        }
        done += part > 0 ? (size_t)part : 0;
    }
    return true;
}

void ebbi_backing_file_release(struct backing_file *file)
{
    if (file)
        close(file->descriptor);
    free(file);
}
