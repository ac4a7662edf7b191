/* An npz file is a zip archive with a member NAME.npy for each array, stored or deflated. */
#include <stdlib.h>
#include <string.h>

#include "runtime/io/npy.h"
#include "runtime/io/zip_directory.h"

#if EBB_HAVE_ZLIB

#include <zlib.h>

#define SUFFIX ".npy"
enum { MOST_INFLATED = 1 << 30 }; /* at once, since zlib counts in 32 bits */

struct npz_reader {
    struct input_file *archive;
    ebb_dict *dict;
    /* What the file has beyond the members so far. Members that overlap could make a small file
     * stand for any number of large arrays. */
    uint64_t unclaimed;

    /* The member that is being read. */
    uint64_t unread; /* of its bytes in the archive */
    uint32_t crc;    /* of what it has delivered */
    z_stream inflater;
    Bytef deflated[1 << 16];
};

static size_t read_raw(struct npz_reader *reader, void *destination, size_t bytes)
{
    const size_t count = bytes < reader->unread ? bytes : reader->unread;
    reader->unread -= count;
    return ebbi_file_read(reader->archive, destination, count, "a member") ? count : 0;
}

static size_t read_stored(const struct input_file *member, void *destination, size_t bytes)
{
    struct npz_reader *reader = member->stream;
    const size_t count = read_raw(reader, destination, bytes);
    reader->crc = (uint32_t)crc32_z(reader->crc, destination, count);
    return count;
}

static size_t read_deflated(const struct input_file *member, void *destination, size_t bytes)
{
    struct npz_reader *reader = member->stream;
    z_stream *inflater = &reader->inflater;
    inflater->next_out = destination;
    size_t count = 0;
    int code = Z_OK;
    while (count < bytes && code == Z_OK) {
        if (inflater->avail_in == 0) {
            inflater->next_in = reader->deflated;
            inflater->avail_in = (uInt)read_raw(reader, reader->deflated, sizeof reader->deflated);
        }
        inflater->avail_out = bytes - count < MOST_INFLATED ? (uInt)(bytes - count) : MOST_INFLATED;
        code = inflate(inflater, Z_NO_FLUSH);
        count = (size_t)(inflater->next_out - (Bytef *)destination);
    }
    if (code == Z_MEM_ERROR)
        ebbi_file_reject(member, EBB_ERROR_MEMORY, "out of memory");
    else if (code != Z_OK && code != Z_STREAM_END)
        ebbi_file_reject(member, EBB_ERROR_FORMAT, "its compressed data is corrupt");
    reader->crc = (uint32_t)crc32_z(reader->crc, destination, count);
    return count;
}

static bool claim(struct npz_reader *reader, const struct zip_member *zipped)
{
    if (!zipped->name[0])
        return ebbi_file_reject(reader->archive, EBB_ERROR_FORMAT,
                                "a member's name is corrupt, or above the limit of %zu bytes",
                                sizeof zipped->name - 1);
    if (zipped->packing == ZIP_UNREADABLE)
        return ebbi_file_reject(reader->archive, EBB_ERROR_FORMAT,
                                "%.200s is encrypted, or compressed otherwise than by deflate",
                                zipped->name);
    if (zipped->bytes > reader->unclaimed)
        return ebbi_file_reject(reader->archive, EBB_ERROR_FORMAT,
                                "it is corrupt: its members overlap");
    reader->unclaimed -= zipped->bytes;
    return true;
}

static bool add_array(const struct zip_member *zipped, void *data)
{
    struct npz_reader *reader = data;
    struct input_file *archive = reader->archive;
    if (!claim(reader, zipped))
        return false;
    if (zipped->name[strlen(zipped->name) - 1] == '/') /* a folder, as zip -r lists them */
        return true;
    archive->position = zipped->begin;
    reader->unread = zipped->bytes;
    reader->crc = 0;
    reader->inflater.avail_in = 0;
    inflateReset(&reader->inflater);

    char name[sizeof zipped->name], path[640];
    snprintf(path, sizeof path, "%.400s: %.200s", archive->path, zipped->name);
    struct input_file member = {archive->context,
                                archive->op,
                                path,
                                .stream = reader,
                                .read = zipped->packing == ZIP_STORED ? read_stored : read_deflated,
                                .own_bytes = zipped->bytes,
                                .most_bytes = zipped->bytes * BEST_COMPRESSION};
    ebb_tensor tensor = ebbi_read_npy(&member);
    ebbi_file_finish(&member, true);
    ebbi_file_forget_ahead(&member);
    if (reader->crc != zipped->crc)
        ebbi_file_reject(&member, EBB_ERROR_FORMAT, "it is corrupt: its checksum is wrong");

    memcpy(name, zipped->name, sizeof name);
    char *suffix = strrchr(name, '.');
    if (suffix && strcmp(suffix, SUFFIX) == 0)
        *suffix = 0;
    ebb_dict_set(reader->dict, name, ebbi_file_result(&member, tensor));
    return !ebb_check(archive->context);
}

static void read_archive(struct input_file *archive, ebb_dict *dict)
{
    char start[8];
    if (!ebbi_file_read(archive, start, sizeof start, "the header"))
        return;
    if (memcmp(start, "PK", 2) != 0) {
        ebbi_file_reject(archive, EBB_ERROR_FORMAT, "it is not an npz archive%s",
                         ebbi_guess_format(start));
        return;
    }
    struct npz_reader *reader = calloc(1, sizeof *reader);
    /* A negative window size means deflate with no zlib header, as zip has it. */
    if (reader && inflateInit2(&reader->inflater, -MAX_WBITS) == Z_OK) {
        reader->archive = archive;
        reader->dict = dict;
        reader->unclaimed = archive->own_bytes;
        ebbi_list_zip(archive, add_array, reader);
        inflateEnd(&reader->inflater);
    } else {
        ebbi_file_reject(archive, EBB_ERROR_MEMORY, "out of memory");
    }
    free(reader);
}

#else

static void read_archive(struct input_file *archive, ebb_dict *dict)
{
    ebbi_file_reject(archive, EBB_ERROR_UNSUPPORTED,
                     "this build has no zlib: install it (zlib1g-dev) and build again");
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
