/* Ending what a forked child still shares with its parent: open file descriptions and writable
 * shared mappings. */
#include "runtime/private_resources.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A read-only description of the same file, with the same offset as its own; or -1. */
static int reopen(int descriptor)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    int copy = open(path, O_RDONLY);
    if (copy >= 0)
        lseek(copy, lseek(descriptor, 0, SEEK_CUR), SEEK_SET);
    return copy;
}

/* A descriptor is replaced and never closed, since its owner would go on to use the number for
 * whatever was opened next. Reading or writing an O_PATH descriptor fails with EBADF. */
static bool make_descriptor_private(int descriptor)
{
    struct stat status;
    int flags = fcntl(descriptor, F_GETFL), substitute = -1;
    if (flags < 0 || (flags & O_PATH) || fstat(descriptor, &status) != 0)
        return true;
    if (descriptor == STDOUT_FILENO || (flags & O_ACCMODE) == O_WRONLY)
        substitute = open("/dev/null", O_WRONLY);
    else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        substitute = reopen(descriptor);
    else if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode) && !isatty(descriptor))
        return true; /* such as /dev/urandom, or the inotify watch of file-backed weights */
    if (substitute < 0)
        substitute = open("/", O_PATH);
    if (substitute < 0)
        return false;
    bool replaced =
        dup3(substitute, descriptor, fcntl(descriptor, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;
    close(substitute);
    return replaced;
}

static bool make_descriptors_private(int kept)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return false;
    bool succeeded = true;
    for (const struct dirent *entry = NULL; succeeded && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && descriptor != STDERR_FILENO && descriptor != kept &&
            descriptor != dirfd(folder))
            succeeded = make_descriptor_private(descriptor);
    }
    closedir(folder);
    return succeeded;
}

struct mapping {
    void *start;
    size_t bytes;
    off_t offset;
    ino_t inode;
    const char *path;
};

static bool begins_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A file that still has its name is mapped again, so that it is not copied. */
static bool remap_file(const struct mapping *mapping)
{
    struct stat status;
    if (stat(mapping->path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != mapping->inode)
        return false;
    int file = open(mapping->path, O_RDONLY);
    if (file < 0)
        return false;
    const void *mapped = mmap(mapping->start, mapping->bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, mapping->offset);
    close(file);
    return mapped != MAP_FAILED;
}

static bool make_mapping_private(const struct mapping *mapping)
{
    const char *path = mapping->path;
    /* Reading a device's memory may have effects, so that is only protected. */
    if (begins_with(path, "anon_inode:") ||
        (begins_with(path, "/dev/") && !begins_with(path, "/dev/shm/") &&
         !begins_with(path, "/dev/zero")))
        return mprotect(mapping->start, mapping->bytes, PROT_READ) == 0;
    if (remap_file(mapping))
        return true;
    void *copy =
        mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return copy != MAP_FAILED &&
           mremap(memcpy(copy, mapping->start, mapping->bytes), mapping->bytes, mapping->bytes,
                  MREMAP_MAYMOVE | MREMAP_FIXED, mapping->start) != MAP_FAILED;
}

/* The kernel writes "START-END rw-s OFFSET DEVICE INODE PATH". False unless the line is of a shared
 * mapping that can be written. */
static bool parse_shared_mapping(char *line, struct mapping *mapping)
{
    line[strcspn(line, "\n")] = '\0';
    uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
    if (!begins_with(line, " rw-s "))
        return false;
    mapping->start = (void *)start; /* NOLINT(performance-no-int-to-ptr) */
    mapping->bytes = end - start;
    mapping->offset = (off_t)strtoull(line + strlen(" rw-s "), &line, 16);
    mapping->inode = strtoull(line + 1 + strcspn(line + 1, " "), &line, 10);
    mapping->path = line + strspn(line, " ");
    return true;
}

static bool make_mappings_private(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t room = 0;
    bool succeeded = true;
    while (succeeded && getline(&line, &room, maps) > 0) {
        struct mapping mapping;
        succeeded = !parse_shared_mapping(line, &mapping) || make_mapping_private(&mapping);
    }
    succeeded = succeeded && feof(maps);
    free(line);
    fclose(maps);
    return succeeded;
}

bool ebbi_make_resources_private(int kept)
{
    return make_descriptors_private(kept) && make_mappings_private();
}
