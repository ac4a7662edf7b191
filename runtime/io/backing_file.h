/* An open file that holds tensors' bytes while they are out of memory: a user's weight file, or a
 * temporary one for spilling. It is read with pread and never mapped, so that a fault in it is an
 * error and not a signal. The descriptor keeps it readable after it is deleted or replaced. */
#ifndef RUNTIME_IO_BACKING_FILE_H
#define RUNTIME_IO_BACKING_FILE_H

#include <stdatomic.h>
#include <sys/stat.h>

#include "ebbgrad/base.h"

struct backing_file {
    int descriptor;
    int watch; /* an inotify instance that becomes readable when the file is written; or -1 */
    atomic_int references; /* an ebb_tensor_file may be closed from any thread */
    bool is_temporary, has_changed;
    struct stat seen; /* when it was last known to be unchanged */
    char *full_path;  /* with no links, for telling whether it has moved; or NULL */
    char path[];      /* as the user gave it, for messages */
};

/* A temporary file with no name and with these bytes, or NULL with no error. */
struct backing_file *ebbi_backing_file_with(const void *data, size_t bytes);

/* The same file as `descriptor`, which stays the caller's and had `status` when it was opened.
 * Fails with NULL and errno. */
struct backing_file *ebbi_backing_file_over(int descriptor, const struct stat *status,
                                            const char *path);

/* Waits until any further write must give the file another timestamp. That takes a tick of the file
 * system's clock if the file was written just now, and else no time. */
void ebbi_await_next_timestamp(const struct backing_file *file);

/* For a file that stays in use: begins to watch for writes, if the system allows that. */
void ebbi_watch_backing_file(struct backing_file *file);

/* Whether the watch or the file's status shows a write since it was opened. Ask after reading,
 * since the kernel stamps a file before it changes the bytes. */
bool ebbi_backing_file_has_changed(struct backing_file *file);

/* Accepts NULL. */
void ebbi_backing_file_release(struct backing_file *file);

#endif
