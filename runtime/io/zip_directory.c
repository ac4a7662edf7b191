/* A zip archive's central directory, with the zip64 extensions, as PKWARE's APPNOTE lays it out. */
#include "runtime/io/zip_directory.h"

#include <stdlib.h>
#include <string.h>

/* The fixed lengths of the records. */
enum { END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { END64_UNCOUNTED_BYTES = 12 }; /* which its own length leaves out */
enum { FIELD_HEADER_BYTES = 4, ZIP64_FIELD = 1, ENCRYPTED_FLAG = 1, DEFLATE_METHOD = 8 };

struct directory {
    struct input_file *file;
    uint64_t position, count;               /* of the entries that are left */
    uint64_t end;                           /* where the first of the end records begins */
    uint8_t buffer[END_BYTES + UINT16_MAX]; /* for the end with its comment, or for extra fields */
};

static uint64_t number_at(const uint8_t *bytes, int width)
{
    uint64_t number = 0;
    while (width-- > 0)
        number = number << 8 | bytes[width];
    return number;
}

static bool corrupt(const struct input_file *file)
{
    ebbi_file_reject(file, EBB_ERROR_FORMAT, "it is a zip archive that is cut or corrupt");
    return false;
}

static bool has_range(const struct input_file *file, uint64_t position, uint64_t bytes)
{
    return (position <= file->own_bytes && bytes <= file->own_bytes - position) || corrupt(file);
}

static bool read_at(struct input_file *file, uint64_t position, void *destination, size_t bytes)
{
    file->position = position;
    return has_range(file, position, bytes) && ebbi_file_read(file, destination, bytes, "a record");
}

static bool read_record(struct input_file *file, uint64_t position, uint8_t *record, size_t bytes,
                        const char *signature)
{
    return read_at(file, position, record, bytes) &&
           (memcmp(record, signature, strlen(signature)) == 0 || corrupt(file));
}

/* The end record is last but for a comment. A locator just before it leads to the zip64 one. */
static bool find_entries(struct directory *directory)
{
    struct input_file *file = directory->file;
    const size_t tail =
        file->own_bytes < sizeof directory->buffer ? file->own_bytes : sizeof directory->buffer;
    if (!read_at(file, file->own_bytes - tail, directory->buffer, tail))
        return false;
    ptrdiff_t at = (ptrdiff_t)tail - END_BYTES;
    while (at >= 0 && memcmp(directory->buffer + at, "PK\5\6", 4) != 0)
        at--;
    if (at < 0)
        return corrupt(file);
    const uint8_t *end = directory->buffer + at;
    directory->end = file->own_bytes - tail + (uint64_t)at;
    directory->count = number_at(end + 10, 2);
    directory->position = number_at(end + 16, 4);
    if (at < LOCATOR_BYTES || memcmp(end - LOCATOR_BYTES, "PK\6\7", 4) != 0)
        return true;
    uint8_t end64[END64_BYTES] = {0};
    const uint64_t locator_at = directory->end - LOCATOR_BYTES;
    directory->end = number_at(end - LOCATOR_BYTES + 8, 8);
    if (!read_record(file, directory->end, end64, sizeof end64, "PK\6\6"))
        return false;
    if (directory->end + END64_UNCOUNTED_BYTES + number_at(end64 + 4, 8) != locator_at)
        return corrupt(file);
    directory->count = number_at(end64 + 32, 8);
    directory->position = number_at(end64 + 48, 8);
    return true;
}

/* The zip64 field has, in order, those of the numbers whose own 32 bits are all ones. */
static void widen(uint64_t *numbers, int count, const uint8_t *fields, size_t bytes)
{
    for (size_t at = 0, next; at + FIELD_HEADER_BYTES <= bytes; at = next) {
        const bool is_zip64 = number_at(fields + at, 2) == ZIP64_FIELD;
        next = at + FIELD_HEADER_BYTES + number_at(fields + at + 2, 2);
        at += FIELD_HEADER_BYTES;
        for (int index = 0; is_zip64 && next <= bytes && index < count; index++) {
            if (numbers[index] == UINT32_MAX && at + sizeof *numbers <= next) {
                numbers[index] = number_at(fields + at, sizeof *numbers);
                at += sizeof *numbers;
            }
        }
    }
}

static enum zip_packing packing_of(uint64_t flags, uint64_t method)
{
    if (flags & ENCRYPTED_FLAG)
        return ZIP_UNREADABLE;
    return method == 0 ? ZIP_STORED : method == DEFLATE_METHOD ? ZIP_DEFLATED : ZIP_UNREADABLE;
}

static bool read_entry(struct directory *directory, struct zip_member *member)
{
    enum { UNPACKED, STORED, HEADER, NUMBERS };
    struct input_file *file = directory->file;
    uint8_t entry[ENTRY_BYTES] = {0}, local[LOCAL_BYTES] = {0};
    if (!read_record(file, directory->position, entry, sizeof entry, "PK\1\2"))
        return false;
    const size_t name_bytes = number_at(entry + 28, 2), extra_bytes = number_at(entry + 30, 2);
    const uint64_t name_at = directory->position + sizeof entry;
    directory->position = name_at + name_bytes + extra_bytes + number_at(entry + 32, 2);
    *member = (struct zip_member){
        .crc = (uint32_t)number_at(entry + 16, 4),
        .packing = packing_of(number_at(entry + 8, 2), number_at(entry + 10, 2)),
    };
    const size_t kept_bytes = name_bytes < sizeof member->name ? name_bytes : 0;
    if (!read_at(file, name_at, member->name, kept_bytes) ||
        !read_at(file, name_at + name_bytes, directory->buffer, extra_bytes))
        return false;
    uint64_t numbers[NUMBERS] = {[UNPACKED] = number_at(entry + 24, 4),
                                 [STORED] = number_at(entry + 20, 4),
                                 [HEADER] = number_at(entry + 42, 4)};
    widen(numbers, NUMBERS, directory->buffer, extra_bytes);
    /* The local header has the name again, extra fields of its own, and then the bytes. No checksum
     * covers a name, so only its copy shows damage. */
    if (!read_record(file, numbers[HEADER], local, sizeof local, "PK\3\4") ||
        !read_at(file, numbers[HEADER] + sizeof local, directory->buffer, kept_bytes))
        return false;
    if (number_at(local + 26, 2) != name_bytes ||
        memcmp(directory->buffer, member->name, kept_bytes) != 0)
        return corrupt(file);
    if (strlen(member->name) != name_bytes)
        member->name[0] = 0;
    member->begin =
        numbers[HEADER] + sizeof local + number_at(local + 26, 2) + number_at(local + 28, 2);
    member->bytes = numbers[STORED];
    return has_range(file, member->begin, member->bytes);
}

bool ebbi_list_zip(struct input_file *file, bool (*visit)(const struct zip_member *, void *),
                   void *data)
{
    struct directory *directory = calloc(1, sizeof *directory);
    if (!directory)
        return ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory");
    directory->file = file;
    struct zip_member member;
    bool valid = find_entries(directory);
    for (; valid && directory->count > 0; directory->count--)
        valid = read_entry(directory, &member) && visit(&member, data);
    /* Else the count is damaged and members are missing, or this is two archives end to end. */
    valid = valid && (directory->position == directory->end || corrupt(file));
    free(directory);
    return valid;
}
