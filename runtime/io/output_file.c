/* Atomic file replacement: write a temporary file (O_TMPFILE), fsync it, and rename it. */
#include "runtime/io/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ebbgrad/files.h"
#include "runtime/context.h"

enum { MOST_LINKS = 40, MOST_DRAFTS = 1000 };

bool ebbi_may_write(uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

bool ebbi_write_all(int descriptor, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t part = write(descriptor, (const char *)bytes + done, count - done);
        if (part < 0 && errno != EINTR)
            return false;
        done += part > 0 ? (size_t)part : 0;
    }
    return true;
}

static bool reject_errno(const struct output_file *file)
{
    ebbi_fail_errno(file->context, file->op, file->path);
    return false;
}

/* Steps into the folder of `path`, which it takes over. */
static bool enter_folder(struct output_file *file, char *path)
{
    free(file->target);
    file->target = path;
    if (!path)
        return false;
    char *slash = strrchr(path, '/');
    file->name = slash ? slash + 1 : path;
    if (slash)
        *slash = 0;
    int folder = openat(file->folder < 0 ? AT_FDCWD : file->folder,
                        !slash          ? "."
                        : slash == path ? "/"
                                        : path,
                        O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && file->folder >= 0)
        close(file->folder);
    file->folder = folder < 0 ? file->folder : folder;
    return folder >= 0;
}

/* A link stays a link, and the file that it leads to is replaced. */
static bool find_target(struct output_file *file)
{
    bool entered = enter_folder(file, strdup(file->path));
    for (int count = 0; entered && count < MOST_LINKS; count++) {
        char link[PATH_MAX];
        ssize_t length = readlinkat(file->folder, file->name, link, sizeof link);
        if (length < 0)
            return true;
        entered = enter_folder(file, strndup(link, (size_t)length));
    }
    errno = entered ? ELOOP : errno;
    return reject_errno(file);
}

/* Creates the draft under a free name, or gives it one if it is open already. */
static bool name_draft(struct output_file *file)
{
    char own[32];
    snprintf(own, sizeof own, "/proc/self/fd/%d", file->descriptor);
    for (int number = 0; number < MOST_DRAFTS; number++) {
        snprintf(file->draft, sizeof file->draft, ".ebbgrad-%d-%d.part", (int)getpid(), number);
        int result =
            file->descriptor >= 0
                ? linkat(AT_FDCWD, own, file->folder, file->draft, AT_SYMLINK_FOLLOW)
                : (file->descriptor = openat(file->folder, file->draft,
                                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (result >= 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    file->draft[0] = 0;
    return reject_errno(file);
}

/* Gives the draft the old file's owner, group, mode and access control list, as far as the process
 * and the file system allow. If the group cannot stay, the new one gets no more than others had. */
static void keep_access(const struct output_file *file, const struct stat *old)
{
    static const char acl[] = "system.posix_acl_access";
    bool has_group = fchown(file->descriptor, old->st_uid, old->st_gid) == 0 ||
                     fchown(file->descriptor, (uid_t)-1, old->st_gid) == 0;
    mode_t mode = old->st_mode & 0777;
    fchmod(file->descriptor, has_group ? mode : mode & (0707 | mode << 3));
    char entries[4096];
    ssize_t bytes = has_group ? getxattr(file->path, acl, entries, sizeof entries) : 0;
    if (bytes > 0)
        fsetxattr(file->descriptor, acl, entries, (size_t)bytes, 0);
    else
        fremovexattr(file->descriptor, acl); /* any that the folder passed down */
}

bool ebbi_output_begin(struct output_file *file, uint64_t bytes)
{
    file->folder = file->descriptor = -1;
    if (!file->path || !*file->path)
        return !ebb_fail(file->context, EBB_ERROR_ARGUMENT, file->op, "path",
                         "it is NULL or empty");
    if (ebb_check(file->context) || !find_target(file))
        return false;
    struct stat old;
    bool replaces = fstatat(file->folder, *file->name ? file->name : ".", &old, 0) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return !ebb_fail(file->context, EBB_ERROR_FILE, file->op, "path",
                         "%.400s: it is not a regular file", file->path);
    if (replaces ? faccessat(file->folder, file->name, W_OK, AT_EACCESS) != 0 : errno != ENOENT)
        return reject_errno(file);
    if (!ebbi_may_write(bytes))
        return reject_errno(file);
    /* A draft with no name leaves nothing behind if the process is killed. */
    if (access("/proc/self/fd", F_OK) == 0)
        file->descriptor = openat(file->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (file->descriptor < 0 && !name_draft(file))
        return false;
    if (replaces)
        keep_access(file, &old);
    return true;
}

bool ebbi_output_write(void *output, const void *bytes, size_t count)
{
    const struct output_file *file = output;
    return ebbi_write_all(file->descriptor, bytes, count) || reject_errno(file);
}

static bool commit(struct output_file *file)
{
    if (fsync(file->descriptor) != 0)
        return reject_errno(file);
    if (!file->draft[0] && !name_draft(file))
        return false;
    if (renameat(file->folder, file->draft, file->folder, file->name) != 0)
        return reject_errno(file);
    /* This hastens the new name to the disk. Either file is whole without it. */
    int folder = openat(file->folder, ".", O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

ebb_status ebbi_output_finish(struct output_file *file)
{
    if ((ebb_check(file->context) || !commit(file)) && file->draft[0])
        unlinkat(file->folder, file->draft, 0);
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->folder >= 0)
        close(file->folder);
    free(file->target);
    return ebb_check(file->context);
}

ebb_status ebb_save_bytes(ebb_context *context, const char *path, const void *bytes, size_t count)
{
    if (count && !bytes)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "save_bytes", "bytes", "it is NULL");
    struct output_file file = {context, "save_bytes", path};
    if (ebbi_output_begin(&file, count))
        ebbi_output_write(&file, bytes, count);
    return ebbi_output_finish(&file);
}
