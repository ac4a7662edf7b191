/* An npz file is a zip archive with a member NAME.npy for each array. minizip unpacks it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/npy.h"

#if EBB_HAVE_MINIZIP

#include <unzip.h>

#define SUFFIX ".npy"
enum { MOST_NAME_BYTES = 4096, MOST_READ = 1 << 30 };

/* minizip gives one failure for damage and for a lack of memory. */
static bool reject(const struct input_file *file, const char *cause)
{
    return errno == ENOMEM ? ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory")
                           : ebbi_file_reject(file, EBB_ERROR_FORMAT, "%s", cause);
}

static size_t read_member(const struct input_file *file, void *destination, size_t bytes)
{
    size_t count = 0;
    for (int part = 1; count < bytes && part > 0; count += part > 0 ? (size_t)part : 0) {
        part =
            unzReadCurrentFile(file->stream, (char *)destination + count,
                               bytes - count < MOST_READ ? (unsigned)(bytes - count) : MOST_READ);
        if (part < 0)
            reject(file, "its compressed data is corrupt");
    }
    return count;
}

/* `unread` is what the file has beyond the members so far. Members that overlap could make a small
 * file stand for any number of large arrays. */
static void add_array(const struct input_file *archive, unzFile zip, uint64_t *unread,
                      ebb_dict *dict)
{
    char name[MOST_NAME_BYTES] = "", path[640];
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(zip, &info, name, sizeof name - 1, NULL, 0, NULL, 0) != UNZ_OK ||
        info.size_filename != strlen(name) || info.compressed_size > *unread ||
        unzOpenCurrentFile(zip) != UNZ_OK) {
        reject(archive, "its list of members is corrupt, or names an unknown compression");
        return;
    }
    *unread -= info.compressed_size;
    snprintf(path, sizeof path, "%.400s: %.200s", archive->path, name);
    struct input_file member = {archive->context,
                                archive->op,
                                path,
                                .stream = zip,
                                .read = read_member,
                                .own_bytes = info.compressed_size,
                                .most_bytes = info.compressed_size * BEST_COMPRESSION};
    ebb_tensor tensor = ebbi_read_npy(&member);
    ebbi_file_finish(&member, true);
    ebbi_file_forget_ahead(&member);
    if (unzCloseCurrentFile(zip) != UNZ_OK)
        reject(&member, "it is corrupt: its checksum is wrong");
    char *suffix = strrchr(name, '.');
    if (suffix && strcmp(suffix, SUFFIX) == 0)
        *suffix = 0;
    ebb_dict_set(dict, name, ebbi_file_result(&member, tensor));
}

static void read_archive(struct input_file *archive, ebb_dict *dict)
{
    errno = 0;
    unzFile zip = unzOpen64(archive->path);
    unz_global_info64 info = {0};
    if (!zip || unzGetGlobalInfo64(zip, &info) != UNZ_OK)
        reject(archive, "it is cut, or not an npz archive");
    uint64_t unread = archive->own_bytes;
    for (uint64_t index = 0; index < info.number_entry && !ebb_check(archive->context); index++) {
        if ((index ? unzGoToNextFile(zip) : unzGoToFirstFile(zip)) == UNZ_OK)
            add_array(archive, zip, &unread, dict);
        else
            reject(archive, "its list of members is corrupt");
    }
    if (zip)
        unzClose(zip);
}

#else

static void read_archive(struct input_file *archive, ebb_dict *dict)
{
    ebbi_file_reject(
        archive, EBB_ERROR_UNSUPPORTED,
        "this build has no zip library: install minizip (libminizip-dev) and build again");
}

#endif

ebb_dict *ebb_load_npz(ebb_context *context, const char *path)
{
    struct input_file archive = {context, "load_npz", path};
    if (!ebbi_file_open(&archive))
        return NULL;
    ebb_dict *dict = ebb_dict_create(context);
    if (dict)
        read_archive(&archive, dict);
    ebbi_file_close(&archive);
    if (!ebb_check(context))
        return dict;
    ebb_dict_free(dict);
    return NULL;
}
