/* Backing files: their reference count, and noticing that one was written. */
#include "runtime/io/backing_file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <time.h>
#include <unistd.h>

#include "runtime/io/output_file.h"

static struct backing_file *adopt(int descriptor, const char *path)
{
    struct backing_file *file = descriptor < 0 ? NULL : malloc(sizeof *file + strlen(path) + 1);
    if (file) {
        *file = (struct backing_file){descriptor, -1, 1};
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
    if (file && ebbi_may_write(bytes) && ebbi_write_all(file->descriptor, data, bytes)) {
        file->is_temporary = true;
        return file;
    }
    if (file)
        close(file->descriptor);
    free(file);
    return NULL;
}

struct backing_file *ebbi_backing_file_over(int descriptor, const struct stat *status,
                                            const char *path)
{
    struct backing_file *file = adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), path);
    if (file) {
        file->seen = *status;
        file->full_path = realpath(path, NULL);
    }
    return file;
}

static double seconds_between(struct timespec earlier, struct timespec later)
{
    return (double)(later.tv_sec - earlier.tv_sec) +
           (double)(later.tv_nsec - earlier.tv_nsec) / 1e9;
}

/* Linux stamps files by a clock that ticks at least every 10 ms. A file system that stores no
 * fraction of a second may count in twos, as FAT does. */
void ebbi_await_next_timestamp(const struct backing_file *file)
{
    double tick = file->seen.st_ctim.tv_nsec ? 0.011 : 2.011;
    struct timespec now;
    while (clock_gettime(CLOCK_REALTIME, &now) == 0 &&
           seconds_between(file->seen.st_ctim, now) >= 0 &&
           seconds_between(file->seen.st_ctim, now) < tick)
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

void ebbi_watch_backing_file(struct backing_file *file)
{
    if (file->watch >= 0)
        return;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->descriptor);
    int watch = inotify_init1(IN_CLOEXEC);
    bool is_watched = watch >= 0 && inotify_add_watch(watch, path, IN_MODIFY) >= 0;
    ebbi_backing_file_has_changed(file); /* by its status, for the time before the watch */
    if (is_watched)
        file->watch = watch;
    else if (watch >= 0)
        close(watch);
}

/* What changes st_ctime and not the bytes: deleting, linking, renaming, chmod and chown. */
static bool explains_status_change(const struct backing_file *file, const struct stat *now)
{
    const struct stat *seen = &file->seen;
    struct stat there;
    return now->st_nlink != seen->st_nlink || now->st_mode != seen->st_mode ||
           now->st_uid != seen->st_uid || now->st_gid != seen->st_gid || !file->full_path ||
           stat(file->full_path, &there) != 0 || there.st_ino != now->st_ino;
}

/* A program that writes may put st_mtime back, as `cp -p` can, but none can set st_ctime. That
 * has harmless causes too, so it counts only without a watch. Events are never read, since a forked
 * child shares them. */
bool ebbi_backing_file_has_changed(struct backing_file *file)
{
    struct stat now;
    if (file->is_temporary || file->has_changed || fstat(file->descriptor, &now) != 0)
        return file->has_changed;
    file->has_changed = now.st_size != file->seen.st_size ||
                        seconds_between(file->seen.st_mtim, now.st_mtim) != 0 ||
                        (file->watch >= 0 ? poll(&(struct pollfd){file->watch, POLLIN}, 1, 0) > 0
                                          : seconds_between(file->seen.st_ctim, now.st_ctim) != 0 &&
                                                !explains_status_change(file, &now));
    file->seen = now;
    return file->has_changed;
}

void ebbi_backing_file_release(struct backing_file *file)
{
    if (!file || --file->references > 0)
        return;
    close(file->descriptor);
    if (file->watch >= 0)
        close(file->watch);
    free(file->full_path);
    free(file);
}
