/* Reading a GGUF file's header. Every count is checked against the bytes that are left before
 * anything is allocated for it, so memory grows no faster than the file. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/io/gguf.h"
#include "runtime/io/safetensors.h"

/* The header has no stated length, so it is read in growing steps. */
struct header {
    struct input_file *input;
    char *bytes;
    size_t count, used;
};

/* Makes sure of `count` more items of `size` bytes, which may move the bytes. */
static bool has_more(struct header *header, uint64_t count, size_t size)
{
    struct input_file *input = header->input;
    if (ebb_check(input->context))
        return false;
    if (count > (input->own_bytes - header->used) / size)
        return ebbi_file_reject(input, EBB_ERROR_FORMAT,
                                "it is cut or corrupt: its header goes on past its end");
    size_t end = header->used + count * size;
    if (end > GGUF_MOST_HEADER_BYTES)
        return ebbi_file_reject(input, EBB_ERROR_FORMAT,
                                "its header is above the limit of %d bytes",
                                GGUF_MOST_HEADER_BYTES);
    if (end <= header->count)
        return true;
    size_t room =
        (size_t)minimum((int64_t)(end + end / 2 + CHUNK_BYTES), (int64_t)input->own_bytes);
    char *bytes = realloc(header->bytes, room);
    if (!bytes)
        return ebbi_file_reject(input, EBB_ERROR_MEMORY, "out of memory");
    size_t before = header->count;
    header->bytes = bytes;
    header->count = room;
    return ebbi_file_read(input, bytes + before, room - before, "the header");
}

/* 0 on failure. */
static uint64_t take_number(struct header *header, size_t size)
{
    uint64_t number = 0;
    if (has_more(header, 1, size) && header->bytes) {
        memcpy(&number, header->bytes + header->used, size);
        header->used += size;
    }
    return number;
}

/* The text lasts until the next has_more. */
static ebb_gguf_string take_string(struct header *header)
{
    uint64_t bytes = take_number(header, sizeof(uint64_t));
    if (!has_more(header, bytes, 1))
        return (ebb_gguf_string){""};
    header->used += bytes;
    return (ebb_gguf_string){header->bytes + header->used - bytes, bytes};
}

/* A name that `table` lacks, from malloc. Fails with NULL. */
static char *take_new_name(struct header *header, const struct table *table)
{
    ebb_gguf_string string = take_string(header);
    char *name = NULL;
    if (!string.bytes || string.bytes > GGUF_MOST_NAME_BYTES ||
        memchr(string.text, 0, string.bytes))
        ebbi_file_reject(header->input, EBB_ERROR_FORMAT,
                         "it is corrupt: a name is empty, has a NUL or is longer than %d bytes",
                         GGUF_MOST_NAME_BYTES);
    else if (!(name = strndup(string.text, string.bytes)))
        ebbi_file_reject(header->input, EBB_ERROR_MEMORY, "out of memory");
    else if (ebbi_table_find(table, name))
        ebbi_file_reject(header->input, EBB_ERROR_FORMAT, "it has \"%.200s\" twice", name);
    else
        return name;
    free(name);
    return NULL;
}

static void take_strings(struct header *header, ebb_tensor_file *file, const char *key,
                         ebb_gguf_value value)
{
    size_t start = header->used;
    has_more(header, value.count, sizeof(uint64_t));
    for (size_t index = 0; index < value.count && !ebb_check(header->input->context); index++)
        take_string(header);
    /* Now that the bytes no longer move, a second pass can point into them. */
    ebb_gguf_string *strings =
        ebb_check(header->input->context) ? NULL : calloc(value.count + 1, sizeof *strings);
    if (!strings) {
        ebbi_file_reject(header->input, EBB_ERROR_MEMORY, "out of memory");
        return;
    }
    header->used = start;
    for (size_t index = 0; index < value.count; index++)
        strings[index] = take_string(header);
    value.items = strings;
    ebb_gguf_set(file->gguf, key, value);
    if (!value.is_array)
        ebb_dict_set_metadata_bytes(file->metadata, key, strings->text, strings->bytes);
    free(strings);
}

static void take_key(struct header *header, ebb_tensor_file *file)
{
    char *key = take_new_name(header, &file->gguf->keys);
    uint64_t type = take_number(header, sizeof(uint32_t));
    ebb_gguf_value value = {.is_array = type == GGUF_ARRAY, .count = 1};
    if (value.is_array) {
        type = take_number(header, sizeof(uint32_t));
        value.count = take_number(header, sizeof(uint64_t));
    }
    value.type = type <= EBB_GGUF_FLOAT64 ? (ebb_gguf_type)type : (ebb_gguf_type)GGUF_ARRAY;
    size_t size = ebb_gguf_type_size(value.type);
    if (key && !size) {
        ebbi_file_reject(header->input,
                         type == GGUF_ARRAY ? EBB_ERROR_UNSUPPORTED : EBB_ERROR_FORMAT,
                         "its \"%.200s\" is %s", key,
                         type == GGUF_ARRAY ? "an array of arrays" : "of no known type");
    } else if (key && value.type == EBB_GGUF_STRING) {
        take_strings(header, file, key, value);
    } else if (key && has_more(header, value.count, size)) {
        value.items = header->bytes + header->used;
        header->used += value.count * size;
        ebb_gguf_set(file->gguf, key, value);
    }
    free(key);
}

/* For messages: the types of block that llama.cpp has, and we lack. */
static void name_unknown_type(struct stored_tensor *tensor, uint64_t number)
{
    static const char *const names[] = {
        [3] = "Q4_1",    [7] = "Q5_1",     [9] = "Q8_1",    [10] = "Q2_K",    [11] = "Q3_K",
        [15] = "Q8_K",   [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",
        [20] = "IQ4_NL", [21] = "IQ3_S",   [22] = "IQ2_S",  [23] = "IQ4_XS",  [29] = "IQ1_M",
        [34] = "TQ1_0",  [35] = "TQ2_0",   [39] = "MXFP4",
    };
    if (number < sizeof names / sizeof *names && names[number])
        snprintf(tensor->type, sizeof tensor->type, "%s", names[number]);
    else
        snprintf(tensor->type, sizeof tensor->type, "type %" PRIu32, (uint32_t)number);
}

/* False if the last size is no whole number of the type's blocks. */
static bool set_type(struct stored_tensor *tensor, uint64_t number)
{
    for (ebb_dtype dtype = 0; ebb_traits_of(dtype); dtype++) {
        if ((int64_t)number == ebbi_gguf_number_of(dtype)) {
            tensor->encoding = ebbi_encoding_of(dtype);
            ebbi_match_type(tensor);
            return true;
        }
    }
    const ebb_block_traits *traits = NULL;
    while ((traits = ebb_block_traits_of(tensor->block_type)) &&
           (int64_t)number != traits->gguf_number)
        tensor->block_type++;
    if (!traits) {
        name_unknown_type(tensor, number);
        return true;
    }
    tensor->has_blocks = true;
    tensor->encoding = ebbi_encoding_of(EBB_UINT8);
    for (size_t index = 0; traits->name[index]; index++)
        tensor->type[index] = (char)toupper((unsigned char)traits->name[index]);
    int64_t *last = &tensor->shape.sizes[maximum(tensor->shape.rank - 1, 0)], values = *last;
    *last = values / traits->values * traits->bytes;
    return tensor->shape.rank > 0 && values % traits->values == 0;
}

static void take_tensor(struct header *header, ebb_tensor_file *file)
{
    struct input_file *input = header->input;
    char *name = take_new_name(header, &file->tensors);
    struct stored_tensor *tensor =
        name ? ebbi_table_place(&file->tensors, name, sizeof *tensor) : NULL;
    free(name);
    if (!tensor) {
        ebbi_file_reject(input, EBB_ERROR_MEMORY, "out of memory");
        return;
    }
    uint64_t rank = take_number(header, sizeof(uint32_t)), largest = 0;
    tensor->shape.rank = rank <= GGUF_MOST_RANK ? (int)rank : 0;
    for (int dim = tensor->shape.rank - 1; dim >= 0; dim--) {
        uint64_t size = take_number(header, sizeof size);
        largest = size > largest ? size : largest;
        tensor->shape.sizes[dim] = size <= MAX_ELEMENTS ? (int64_t)size : 0;
    }
    bool fits = rank <= GGUF_MOST_RANK && largest <= MAX_ELEMENTS &&
                set_type(tensor, take_number(header, sizeof(uint32_t)));
    uint64_t bytes = ebbi_encoded_bytes(&tensor->shape, tensor->encoding.bytes);
    tensor->begin = fits ? take_number(header, sizeof(uint64_t)) : 0;
    tensor->end = tensor->begin + bytes;
    if (!fits || bytes == UINT64_MAX || tensor->end < tensor->begin)
        ebbi_file_reject(input, EBB_ERROR_FORMAT,
                         "its header is corrupt: \"%.200s\" has a rank above %d, is too large, or "
                         "has rows that are no whole blocks",
                         tensor->name, GGUF_MOST_RANK);
}

/* No two ranges may overlap. So a small file can never stand for many large tensors. */
static bool check_ranges(ebb_tensor_file *file, uint64_t alignment)
{
    struct input_file *input = &file->input;
    struct stored_tensor **sorted = ebbi_sort_by_position(file);
    uint64_t end = 0;
    uint64_t data_bytes =
        input->own_bytes > file->data_start ? input->own_bytes - file->data_start : 0;
    for (int index = 0; sorted && index < file->tensors.count; end = sorted[index++]->end) {
        const struct stored_tensor *tensor = sorted[index];
        if (tensor->begin < end || tensor->begin % alignment)
            ebbi_file_reject(input, EBB_ERROR_FORMAT,
                             "its header is corrupt: \"%.200s\" overlaps another tensor, or is not "
                             "aligned",
                             tensor->name);
        if (tensor->end > data_bytes)
            ebbi_file_reject(input, EBB_ERROR_FORMAT,
                             "it is cut: \"%.200s\" ends at byte %" PRIu64
                             " of the data, which has %" PRIu64,
                             tensor->name, tensor->end, data_bytes);
    }
    free(sorted);
    return !ebb_check(input->context);
}

/* Each part of a split model has only some of its tensors. */
static bool is_split(const ebb_gguf *gguf)
{
    const ebb_gguf_value *count = ebb_gguf_get(gguf, "split.count");
    return count && count->type == EBB_GGUF_UINT16 && !count->is_array &&
           *(const uint16_t *)count->items > 1;
}

static bool take_start(struct header *header, uint64_t *tensors, uint64_t *keys)
{
    struct input_file *input = header->input;
    if (!ebbi_is_gguf(input)) {
        uint64_t start = input->own_bytes < sizeof start ? 0 : take_number(header, sizeof start);
        return ebbi_file_reject(input, EBB_ERROR_FORMAT, "it is not a GGUF file%s",
                                ebbi_guess_format(&start));
    }
    uint32_t version = (uint32_t)(take_number(header, sizeof(uint64_t)) >> 32);
    if (version != 2 && version != GGUF_VERSION)
        return ebbi_file_reject(input, EBB_ERROR_UNSUPPORTED,
                                "it is GGUF of version %" PRIu32
                                "%s, and only little-endian files of versions 2 and 3 can be read",
                                version & 0xffff ? version : __builtin_bswap32(version),
                                version & 0xffff ? "" : ", big-endian");
    *tensors = take_number(header, sizeof *tensors);
    *keys = take_number(header, sizeof *keys);
    if (*tensors > GGUF_MOST_ENTRIES || *keys > GGUF_MOST_ENTRIES)
        ebbi_file_reject(input, EBB_ERROR_FORMAT,
                         "it lists more than the limit of %d tensors or keys", GGUF_MOST_ENTRIES);
    return !ebb_check(input->context);
}

bool ebbi_is_gguf(const struct input_file *input)
{
    char magic[sizeof GGUF_MAGIC] = "";
    return pread(input->descriptor, magic, sizeof magic - 1, 0) > 0 &&
           strcmp(magic, GGUF_MAGIC) == 0;
}

bool ebbi_read_gguf_header(ebb_tensor_file *file)
{
    struct input_file *input = &file->input;
    struct header header = {input};
    uint64_t tensors = 0, keys = 0;
    if (take_start(&header, &tensors, &keys))
        file->gguf = ebb_gguf_create(input->context);
    for (; keys > 0 && file->gguf && !ebb_check(input->context); keys--)
        take_key(&header, file);
    for (; tensors > 0 && !ebb_check(input->context); tensors--)
        take_tensor(&header, file);
    free(header.bytes);
    uint64_t alignment = ebbi_gguf_alignment(file->gguf);
    if (!alignment)
        return ebbi_file_reject(input, EBB_ERROR_FORMAT,
                                "its general.alignment is not a uint32 power of two");
    if (is_split(file->gguf))
        return ebbi_file_reject(input, EBB_ERROR_UNSUPPORTED,
                                "it is one part of a split model: join the parts with "
                                "llama-gguf-split --merge");
    file->data_start = ebbi_gguf_aligned(header.used, alignment);
    return !ebb_check(input->context) && check_ranges(file, alignment);
}

ebb_gguf *ebb_load_gguf(ebb_context *context, const char *path, ebb_load_options options)
{
    ebb_tensor_file *file =
        ebbi_open_tensor_file(context, "load_gguf", path, ebbi_read_gguf_header);
    if (!file)
        return NULL;
    /* A type that we lack should show before gigabytes have been read. */
    for (int index = 0; index < file->tensors.count; index++)
        ebbi_seek_tensor(file, ebb_tensor_file_name(file, index));
    file->is_lazy = options.lazy;
    ebbi_read_all_tensors(file, file->gguf->tensors);
    for (int index = 0; index < file->tensors.count; index++) {
        const struct stored_tensor *tensor = file->tensors.entries[index];
        if (tensor->has_blocks)
            ebb_gguf_set_block_type(file->gguf, tensor->name, tensor->block_type);
    }
    ebb_gguf *gguf = ebb_check(context) ? NULL : file->gguf;
    if (gguf)
        file->gguf = NULL;
    ebb_tensor_file_close(file);
    return gguf;
}
