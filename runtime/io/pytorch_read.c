/* The weights in a file of torch.save: a pickle that describes tensors, and their storages' bytes.
 * Since PyTorch 1.6 those are members of a zip archive. Before, they followed the pickle. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/io/pickle.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/zip_directory.h"
#include "runtime/layout.h"

#if EBB_HAVE_ZLIB
#include <zlib.h>
#endif

/* Tied weights are read once for each name. The limit keeps a small file from standing for a huge
 * model. */
enum { MOST_NAME_BYTES = 1024, MOST_SHARING = 64 };
enum { STORAGE_TYPE = 1, STORAGE_KEY, STORAGE_VIEW = 5 };
enum {
    TENSOR_STORAGE,
    TENSOR_OFFSET,
    TENSOR_SIZES,
    TENSOR_STRIDES,
    TENSOR_METADATA = 6,
    TENSOR_V3_DTYPE = 6
};

/* The old format's magic number follows the pickle's protocol, and from protocol 4 on a frame. */
static const char zip_start[] = "PK\3\4",
                  old_magic[] = "\x8a\nl\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
enum { MAGIC_AT = 2, FRAMED_MAGIC_AT = 11 };

struct member {
    const char *name;
    uint64_t begin, bytes;
    int item_bytes; /* in the old format, which counts a storage's elements */
};

struct reader {
    ebb_tensor_file *file;
    struct pickle pickle;
    uint8_t *bytes;
    struct table storages; /* of struct member, by key */
    uint64_t total_bytes;
};

static bool reject(const struct reader *reader, const char *cause)
{
    return ebbi_file_reject(&reader->file->input, EBB_ERROR_FORMAT, "%s", cause);
}

static void *present(const struct reader *reader, void *memory)
{
    if (!memory)
        ebbi_file_reject(&reader->file->input, EBB_ERROR_MEMORY, "out of memory");
    return memory;
}

static bool has_at(const struct input_file *file, off_t position, const char *text)
{
    char own[sizeof old_magic];
    const size_t count = strlen(text);
    return pread(file->descriptor, own, count, position) == (ssize_t)count &&
           memcmp(own, text, count) == 0;
}

static bool make_room(struct reader *reader, uint64_t bytes)
{
    if (bytes > MOST_PICKLE_BYTES || reader->bytes)
        return reject(reader, "its pickle is above the limit of 16 MiB, or there are two");
    reader->bytes = present(reader, malloc(bytes + 1));
    reader->pickle = (struct pickle){&reader->file->input, reader->bytes, bytes};
    return reader->bytes != NULL;
}

/* "" for a value that is no text, or is too long or has a NUL. */
static const char *text_of(const struct reader *reader, const struct pickled *value,
                           char text[MOST_NAME_BYTES])
{
    *text = 0;
    if (value->kind != PICKLED_TEXT || value->count >= MOST_NAME_BYTES ||
        memchr(reader->bytes + value->integer, 0, value->count))
        return text;
    memcpy(text, reader->bytes + value->integer, value->count);
    text[value->count] = 0;
    return text;
}

static const struct pickled *item(const struct reader *reader, const struct pickled *list,
                                  uint32_t index)
{
    return ebbi_pickled_item(&reader->pickle, list, index);
}

/* Of no kind for a type that we lack. */
static struct encoding encoding_of(const struct reader *reader, const struct pickled *storage)
{
    static const struct {
        const char *name;
        struct encoding encoding;
    } types[] = {
        {"Float", {'f', 4}}, {"Double", {'f', 8}}, {"Half", {'f', 2}},  {"BFloat16", {'B', 2}},
        {"Long", {'i', 8}},  {"Int", {'i', 4}},    {"Short", {'i', 2}}, {"Char", {'i', 1}},
        {"Byte", {'u', 1}},  {"Bool", {'b', 1}},
    };
    const struct pickled *type = item(reader, storage, STORAGE_TYPE);
    for (size_t index = 0; index < sizeof types / sizeof *types; index++) {
        char name[32];
        snprintf(name, sizeof name, "%sStorage", types[index].name);
        if (ebbi_pickled_is_global(&reader->pickle, type, "torch", name) ||
            ebbi_pickled_is_global(&reader->pickle, type, "torch.cuda", name))
            return types[index].encoding;
    }
    return (struct encoding){0};
}

/* PyTorch can be told to write 0 in place of each CRC. */
static bool has_right_crc(const struct reader *reader, uint32_t crc)
{
#if EBB_HAVE_ZLIB
    return crc == 0 || crc == crc32(0, reader->bytes, (uInt)reader->pickle.count);
#else
    return true;
#endif
}

static bool read_member(const struct zip_member *zipped, void *data)
{
    struct reader *reader = data;
    struct input_file *input = &reader->file->input;
    const char *slash = strchr(zipped->name, '/'), *name = slash ? slash + 1 : "";
    const bool is_pickle = strcmp(name, "data.pkl") == 0,
               is_storage = strncmp(name, "data/", strlen("data/")) == 0;
    if (strcmp(name, "constants.pkl") == 0)
        return reject(reader, "it is a TorchScript program: save the model's state_dict");
    if (!is_pickle && !is_storage && strcmp(name, "byteorder") != 0)
        return true;
    if (zipped->packing != ZIP_STORED)
        return reject(reader,
                      "it is compressed, as a state dict of torch.save never is: load it in "
                      "Python, and save it again");
    input->position = zipped->begin;
    if (is_pickle)
        return make_room(reader, zipped->bytes) &&
               ebbi_file_read(input, reader->bytes, zipped->bytes, "its pickle") &&
               (has_right_crc(reader, zipped->crc) ||
                reject(reader, "it is corrupt: its pickle has a wrong checksum"));
    if (!is_storage)
        return has_at(input, (off_t)zipped->begin, "little") ||
               reject(reader, "it is not little-endian");
    struct member *member = present(
        reader, ebbi_table_place(&reader->storages, name + strlen("data/"), sizeof *member));
    if (member)
        *member = (struct member){member->name, zipped->begin, zipped->bytes};
    return member != NULL;
}

static const struct pickled *read_archive(struct reader *reader)
{
    if (ebbi_list_zip(&reader->file->input, read_member, reader) && !reader->bytes)
        reject(reader, "it is a zip archive, and not one of torch.save; load_npz reads .npz");
    return ebb_check(reader->file->input.context) ? NULL : ebbi_unpickle(&reader->pickle);
}

/* Each storage is its count of elements and then those, in the order of `keys`. */
static bool locate_storages(struct reader *reader, const struct pickled *keys)
{
    struct input_file *input = &reader->file->input;
    char key[MOST_NAME_BYTES];
    for (const struct pickled *value = reader->pickle.values;
         value < reader->pickle.values + reader->pickle.value_count; value++) {
        if (value->kind != PICKLED_STORAGE)
            continue;
        struct member *member =
            present(reader, ebbi_table_place(&reader->storages,
                                             text_of(reader, item(reader, value, STORAGE_KEY), key),
                                             sizeof *member));
        if (!member)
            return false;
        member->item_bytes = encoding_of(reader, value).bytes;
    }
    input->position = reader->pickle.position;
    for (uint32_t done = 0, link = keys->first; keys->kind == PICKLED_TUPLE && done < keys->count;
         done++, link = reader->pickle.links[link].next) {
        struct member *member = ebbi_table_find(
            &reader->storages,
            text_of(reader, &reader->pickle.values[reader->pickle.links[link].value], key));
        uint64_t count = 0;
        if (!member || !member->item_bytes)
            return reject(reader, "a storage is of an unknown type");
        if (!ebbi_file_read(input, &count, sizeof count, "a storage's length"))
            return false;
        if (count > input->most_bytes)
            return reject(reader, "it is cut: a storage is longer than the file");
        member->begin = input->position;
        member->bytes = count * (uint64_t)member->item_bytes;
        input->position += member->bytes;
    }
    return true;
}

/* A magic number, a version and the system's sizes come before the object, each as a pickle. */
static const struct pickled *read_old_format(struct reader *reader)
{
    struct input_file *input = &reader->file->input;
    const struct pickled *value = NULL;
    if (!make_room(reader,
                   input->most_bytes < MOST_PICKLE_BYTES ? input->most_bytes : MOST_PICKLE_BYTES) ||
        !ebbi_file_read(input, reader->bytes, reader->pickle.count, "its pickles"))
        return NULL;
    for (int count = 0; count < 4; count++)
        value = ebbi_unpickle(&reader->pickle);
    const ptrdiff_t object = value ? value - reader->pickle.values : 0;
    const struct pickled *keys = ebbi_unpickle(&reader->pickle);
    return keys && locate_storages(reader, keys) ? &reader->pickle.values[object] : NULL;
}

static bool read_numbers(const struct reader *reader, const struct pickled *tuple, int64_t *numbers)
{
    bool valid = tuple->kind == PICKLED_TUPLE && tuple->count <= EBB_MAX_RANK;
    for (uint32_t dim = 0; valid && dim < tuple->count; dim++) {
        numbers[dim] = item(reader, tuple, dim)->integer;
        valid = item(reader, tuple, dim)->kind == PICKLED_INTEGER && numbers[dim] >= 0;
    }
    return valid;
}

/* Finds the order of the dimensions in the file. False if the elements have gaps, or repeat. */
static bool find_order(struct stored_tensor *tensor, const int64_t *strides)
{
    const ebb_shape *shape = &tensor->shape;
    unsigned placed = 0;
    int64_t step = 1;
    for (int place = shape->rank - 1; place >= 0; place--) {
        int dim = shape->rank - 1;
        while (dim >= 0 && ((placed >> dim & 1) || (shape->sizes[dim] > 1 && strides[dim] != step)))
            dim--;
        if (dim < 0)
            return false;
        placed |= 1u << dim;
        step *= shape->sizes[dim];
        tensor->order[place] = (uint8_t)dim;
        tensor->is_permuted |= dim != place;
    }
    return true;
}

/* Lists a tensor that cannot be read, so that asking for it gives the cause. The global names its
 * type, between a prefix and a suffix that it may have. */
static bool add_unreadable(struct reader *reader, const char *name, const struct pickled *global,
                           const char *prefix, const char *suffix)
{
    char text[MOST_NAME_BYTES] = "";
    const char *type = text_of(reader, item(reader, global, 1), text);
    type += strncmp(type, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    char *end = *suffix ? strstr(type, suffix) : NULL;
    if (end)
        *end = 0;
    struct stored_tensor *tensor =
        present(reader, ebbi_table_place(&reader->file->tensors, name, sizeof *tensor));
    if (tensor) {
        *tensor = (struct stored_tensor){tensor->name};
        snprintf(tensor->type, sizeof tensor->type, "%.15s", *type ? type : "unknown");
    }
    return tensor != NULL;
}

static bool add_tensor(struct reader *reader, const char *name, const struct pickled *value)
{
    struct input_file *input = &reader->file->input;
    const struct pickled *storage = item(reader, value, TENSOR_STORAGE),
                         *offset = item(reader, value, TENSOR_OFFSET);
    char key[MOST_NAME_BYTES];
    const struct member *member = ebbi_table_find(
        &reader->storages, text_of(reader, item(reader, storage, STORAGE_KEY), key));
    struct stored_tensor *tensor =
        present(reader, ebbi_table_place(&reader->file->tensors, name, sizeof *tensor));
    if (!tensor)
        return false;
    *tensor = (struct stored_tensor){tensor->name,
                                     "unknown",
                                     encoding_of(reader, storage),
                                     {(int)item(reader, value, TENSOR_SIZES)->count}};
    int64_t strides[EBB_MAX_RANK] = {0};
    if (!member || storage->kind != PICKLED_STORAGE || offset->kind != PICKLED_INTEGER ||
        item(reader, value, TENSOR_SIZES)->count != item(reader, value, TENSOR_STRIDES)->count ||
        !read_numbers(reader, item(reader, value, TENSOR_SIZES), tensor->shape.sizes) ||
        !read_numbers(reader, item(reader, value, TENSOR_STRIDES), strides))
        return ebbi_file_reject(input, EBB_ERROR_FORMAT, "the description of \"%.200s\" is corrupt",
                                name);
    ebbi_match_type(tensor);
    const uint64_t width = tensor->encoding.bytes,
                   bytes = ebbi_encoded_bytes(&tensor->shape, width);
    const bool is_view = item(reader, storage, STORAGE_VIEW)->kind == PICKLED_TUPLE ||
                         item(reader, value, TENSOR_METADATA)->count > 0;
    if (is_view || (bytes && bytes != UINT64_MAX && !find_order(tensor, strides)))
        return ebbi_file_reject(input, EBB_ERROR_UNSUPPORTED,
                                "\"%.200s\" is a view with gaps, repeats or a lazy sign: load the "
                                "file in Python, and save a copy",
                                name);
    if (member->begin > input->most_bytes || member->bytes > input->most_bytes - member->begin ||
        bytes > member->bytes ||
        (bytes && (uint64_t)offset->integer > (member->bytes - bytes) / width))
        return ebbi_file_reject(
            input, EBB_ERROR_FORMAT,
            "it is cut or corrupt: \"%.200s\" reaches outside its storage or the file", name);
    tensor->begin = member->begin + (bytes ? (uint64_t)offset->integer * width : 0);
    tensor->end = tensor->begin + bytes;
    reader->total_bytes += bytes;
    return reader->total_bytes / MOST_SHARING <= input->most_bytes ||
           reject(reader, "its tensors share their bytes over 64 times");
}

/* Calls `visit` for each value whose key is a text, until that returns false. */
static bool for_each_entry(struct reader *reader, const struct pickled *dict,
                           bool (*visit)(struct reader *, const char *key, const struct pickled *,
                                         void *),
                           void *data)
{
    const struct pickle *pickle = &reader->pickle;
    char key[MOST_NAME_BYTES];
    for (uint32_t left = dict->kind == PICKLED_DICT ? dict->count / 2 : 0, link = dict->first;
         left > 0; left--) {
        const struct pickle_link first = pickle->links[link], second = pickle->links[first.next];
        if (*text_of(reader, &pickle->values[first.value], key) &&
            !visit(reader, key, &pickle->values[second.value], data))
            return false;
        link = second.next;
    }
    return true;
}

/* A script's checkpoint has the weights under one of these keys. */
static bool find_model(struct reader *reader, const char *key, const struct pickled *value,
                       void *found)
{
    const bool is_model = value->kind == PICKLED_DICT &&
                          (strcmp(key, "state_dict") == 0 || strcmp(key, "model") == 0 ||
                           strcmp(key, "model_state_dict") == 0);
    if (is_model)
        *(const struct pickled **)found = value;
    return !is_model;
}

static bool add_if_tensor(struct reader *reader, const char *key, const struct pickled *value,
                          void *unused)
{
    if (value->kind == PICKLED_EXOTIC)
        return add_unreadable(reader, key, value, "_rebuild_", "_tensor");
    if (value->kind != PICKLED_TENSOR)
        return true;
    const struct pickled *storage = item(reader, value, TENSOR_STORAGE);
    if (item(reader, value, TENSOR_V3_DTYPE)->kind == PICKLED_GLOBAL) /* only newer dtypes use it */
        return add_unreadable(reader, key, item(reader, value, TENSOR_V3_DTYPE), "", "");
    if (storage->kind == PICKLED_STORAGE && !encoding_of(reader, storage).bytes)
        return add_unreadable(reader, key, item(reader, storage, STORAGE_TYPE), "", "Storage");
    return add_tensor(reader, key, value);
}

bool ebbi_is_pytorch(struct input_file *file)
{
    return has_at(file, 0, zip_start) || has_at(file, MAGIC_AT, old_magic) ||
           has_at(file, FRAMED_MAGIC_AT, old_magic);
}

bool ebbi_read_pytorch_header(ebb_tensor_file *file)
{
    struct reader reader = {file};
    const struct pickled *dict =
        (has_at(&file->input, 0, zip_start) ? read_archive : read_old_format)(&reader);
    if (dict) {
        for_each_entry(&reader, dict, find_model, (void *)&dict);
        for_each_entry(&reader, dict, add_if_tensor, NULL);
    }
    if (dict && (dict->kind != PICKLED_DICT || (dict->count > 0 && file->tensors.count == 0)))
        reject(&reader, "it holds no state dict: save the model's state_dict(), alone or under the "
                        "key \"model\" or \"state_dict\"");
    ebbi_pickle_free(&reader.pickle);
    ebbi_table_free(&reader.storages);
    free(reader.bytes);
    return !ebb_check(file->input.context);
}
