/* Reading safetensors files: validating the header's ranges, and all-or-nothing fills. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/safetensors.h"

static bool read_header(ebb_tensor_file *file)
{
    struct input_file *input = &file->input;
    uint64_t length = 0;
    if (!ebbi_file_read(input, &length, sizeof length, "the header's length"))
        return false;
    char first = 0;
    if (length > MOST_HEADER_BYTES && length < input->most_bytes &&
        ebbi_file_read(input, &first, 1, "the header") && first == '{')
        return ebbi_file_reject(input, EBB_ERROR_FORMAT,
                                "its header of %" PRIu64 " bytes is above the limit of %d", length,
                                MOST_HEADER_BYTES);
    if (length > MOST_HEADER_BYTES)
        return ebbi_file_reject(input, EBB_ERROR_FORMAT, "it is not a safetensors file%s",
                                ebbi_guess_format(&length));
    file->data_start = sizeof length + length;
    if (file->data_start > input->most_bytes)
        return ebbi_file_reject(
            input, EBB_ERROR_FORMAT,
            "it is cut, or not a safetensors file: it is shorter than its header of %" PRIu64
            " bytes",
            length);
    char *text = malloc(length + 1);
    if (!text)
        return ebbi_file_reject(input, EBB_ERROR_MEMORY, "out of memory");
    bool parsed = ebbi_file_read(input, text, length, "the header") &&
                  ebbi_parse_header(input, text, length, &file->tensors, file->metadata);
    free(text);
    return parsed;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct stored_tensor *a = *(void *const *)left, *b = *(void *const *)right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The ranges must tile the data. So a small file can never stand for many large tensors. */
static bool check_ranges(ebb_tensor_file *file)
{
    struct input_file *input = &file->input;
    size_t count = (size_t)file->tensors.count;
    struct stored_tensor **sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted)
        return ebbi_file_reject(input, EBB_ERROR_MEMORY, "out of memory");
    for (size_t index = 0; index < count; index++)
        sorted[index] = file->tensors.entries[index];
    qsort(sorted, count, sizeof *sorted, compare_ranges);
    uint64_t end = 0, data_bytes = input->most_bytes - file->data_start;
    for (size_t index = 0; index < count && !ebb_check(input->context);
         end = sorted[index++]->end) {
        struct stored_tensor *tensor = sorted[index];
        ebbi_match_type(tensor);
        if (tensor->begin != end)
            ebbi_file_reject(input, EBB_ERROR_FORMAT,
                             "its header is corrupt: \"%.200s\" begins at %" PRIu64
                             ", and the data before it ends at %" PRIu64,
                             tensor->name, tensor->begin, end);
        if (tensor->encoding.kind && ebbi_encoded_bytes(&tensor->shape, tensor->encoding.bytes) !=
                                         tensor->end - tensor->begin)
            ebbi_file_reject(input, EBB_ERROR_FORMAT,
                             "its header is corrupt: \"%.200s\" is %s %s, and has %" PRIu64
                             " bytes",
                             tensor->name, tensor->type, ebb_format_shape(&tensor->shape).text,
                             tensor->end - tensor->begin);
    }
    free(sorted);
    if (end != data_bytes)
        ebbi_file_reject(input, EBB_ERROR_FORMAT,
                         "it is %s: its header lists %" PRIu64
                         " bytes of data, and it has %" PRIu64,
                         end > data_bytes ? "cut" : "too long", end, data_bytes);
    return !ebb_check(input->context);
}

static bool verify_checksum(ebb_tensor_file *file)
{
    struct checksum checksum = {0};
    char chunk[CHUNK_BYTES];
    for (int index = 0; index < file->tensors.count; index++) {
        const struct stored_tensor *tensor = file->tensors.entries[index];
        ebbi_checksum_begin(&checksum, tensor);
        file->input.position = file->data_start + tensor->begin;
        for (uint64_t left = tensor->end - tensor->begin, bytes = 0; left > 0; left -= bytes) {
            bytes = left < sizeof chunk ? left : sizeof chunk;
            if (!ebbi_file_read(&file->input, chunk, bytes, "a part of the data"))
                return false;
            ebbi_checksum_add(&checksum, chunk, bytes);
        }
        ebbi_checksum_end(&checksum);
    }
    return strcmp(checksum.text, ebb_dict_get_metadata(file->metadata, EBB_CHECKSUM_KEY)) == 0 ||
           ebbi_file_reject(&file->input, EBB_ERROR_FORMAT,
                            "it is corrupt: its tensors do not give the " EBB_CHECKSUM_KEY
                            " in its metadata");
}

bool ebbi_read_tensor_header(ebb_tensor_file *file)
{
    return read_header(file) && check_ranges(file) &&
           (!ebbi_has_checksum(file->metadata) || verify_checksum(file));
}

ebb_tensor_file *ebbi_open_tensor_file(ebb_context *context, const char *path,
                                       bool (*read)(ebb_tensor_file *file))
{
    struct input_file input = {context, "load_safetensors", path};
    if (!ebbi_file_open(&input))
        return NULL;
    ebb_tensor_file *file = calloc(1, sizeof *file);
    ebb_dict *metadata = ebb_dict_create(context);
    if (!file || !metadata || !(metadata->path = strdup(path))) {
        ebbi_file_reject(&input, EBB_ERROR_MEMORY, "out of memory");
        ebbi_file_close(&input);
        ebb_dict_free(metadata);
        free(file);
        return NULL;
    }
    input.path = metadata->path;
    *file = (ebb_tensor_file){input, .metadata = metadata};
    if (read(file))
        return file;
    ebb_tensor_file_close(file);
    return NULL;
}

void ebb_tensor_file_close(ebb_tensor_file *file)
{
    if (!file)
        return;
    ebbi_file_close(&file->input);
    for (int index = 0; index < file->shards.count; index++)
        ebb_tensor_file_close(((struct shard *)file->shards.entries[index])->file);
    ebbi_table_free(&file->shards);
    ebbi_table_free(&file->tensors);
    ebb_dict_free(file->metadata);
    free(file);
}

const char *ebb_tensor_file_name(const ebb_tensor_file *file, int index)
{
    return file ? ebbi_table_name(&file->tensors, index) : NULL;
}

bool ebb_tensor_file_has(const ebb_tensor_file *file, const char *name)
{
    return file && ebbi_table_find(&file->tensors, name);
}

const ebb_dict *ebb_tensor_file_metadata(const ebb_tensor_file *file)
{
    return file ? file->metadata : NULL;
}

static const struct stored_tensor *find(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = file ? ebbi_table_find(&file->tensors, name) : NULL;
    if (file && !tensor)
        ebbi_file_reject(&file->input, EBB_ERROR_FORMAT, "it has no tensor \"%.200s\"",
                         name ? name : "");
    return tensor;
}

const char *ebb_tensor_file_type(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    return tensor ? tensor->type : "";
}

ebb_shape ebb_tensor_file_shape(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    return tensor ? tensor->shape : EBB_SCALAR_SHAPE;
}

static struct input_file *input_of(ebb_tensor_file *file, const struct stored_tensor *tensor)
{
    return &(tensor->shard ? tensor->shard : file)->input;
}

/* Moves to a tensor's data. Fails with NULL. */
static const struct stored_tensor *seek(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    if (!tensor)
        return NULL;
    if (!tensor->encoding.kind)
        ebbi_file_reject(&file->input, EBB_ERROR_UNSUPPORTED,
                         "\"%.200s\" is %s, and there is no such dtype here", name, tensor->type);
    else
        input_of(file, tensor)->position =
            (tensor->shard ? tensor->shard : file)->data_start + tensor->begin;
    return ebb_check(file->input.context) ? NULL : tensor;
}

ebb_tensor ebb_tensor_file_read(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = file ? seek(file, name) : NULL;
    if (!tensor)
        return ebb_failed(file ? file->input.context : NULL);
    return ebbi_read_tensor(input_of(file, tensor), tensor->encoding, tensor->shape, false);
}

static bool read_part(ebb_tensor_file *file, const char *name, uint64_t start, char *chunk,
                      size_t bytes)
{
    const struct stored_tensor *tensor = seek(file, name);
    if (!tensor)
        return false;
    input_of(file, tensor)->position += start;
    return ebbi_file_read(input_of(file, tensor), chunk, bytes, "a part of the data");
}

bool ebb_tensor_file_same(ebb_tensor_file *file, const char *first, const char *second)
{
    const struct stored_tensor *a = find(file, first), *b = find(file, second);
    bool same = a && b && strcmp(a->type, b->type) == 0 && ebb_shapes_equal(&a->shape, &b->shape);
    char chunks[2][CHUNK_BYTES];
    for (uint64_t done = 0; same && done < a->end - a->begin; done += CHUNK_BYTES) {
        uint64_t left = a->end - a->begin - done, bytes = left < CHUNK_BYTES ? left : CHUNK_BYTES;
        same = read_part(file, first, done, chunks[0], bytes) &&
               read_part(file, second, done, chunks[1], bytes) &&
               memcmp(chunks[0], chunks[1], bytes) == 0;
    }
    return same;
}

/* Reads the data too, and drops it: a bad sector of the disk must show before any target changes.
 */
static bool check_target(ebb_tensor_file *file, const char *name, ebb_tensor x)
{
    const struct stored_tensor *tensor = seek(file, name);
    ebb_array layout = ebb_layout_of(x);
    if (!tensor)
        return false;
    if (!ebb_shapes_equal(&layout.shape, &tensor->shape))
        return ebbi_file_reject(
            &file->input, EBB_ERROR_SHAPE, "\"%.200s\" is %s there, and %s is needed", name,
            ebb_format_shape(&tensor->shape).text, ebb_format_shape(&layout.shape).text);
    if (strchr("fB", tensor->encoding.kind) && !ebb_dtype_is_floating(layout.dtype))
        return ebbi_file_reject(&file->input, EBB_ERROR_DTYPE,
                                "\"%.200s\" is %s there, and %s is needed", name, tensor->type,
                                ebb_dtype_name(layout.dtype));
    if (!ebb_is_writable(x))
        return ebbi_file_reject(
            &file->input, EBB_ERROR_ARGUMENT,
            "the target for \"%.200s\" is read-only, or has elements that share memory", name);
    return ebbi_read_elements(input_of(file, tensor), tensor->encoding, &layout);
}

ebb_status ebb_tensor_file_fill(ebb_tensor_file *file, const ebb_dict *targets)
{
    if (!file)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = file->input.context;
    if (!targets || targets->context != context)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "tensor_file_fill", "targets",
                        "it is NULL, or of another context");
    int count = ebb_dict_count(targets);
    const ebb_array **pinned = calloc((size_t)count + 1, sizeof *pinned);
    if (!pinned)
        return ebb_fail(context, EBB_ERROR_MEMORY, "tensor_file_fill", NULL, "out of memory");
    for (int index = 0; index < count && !ebb_check(context); index++)
        check_target(file, ebb_dict_name(targets, index),
                     ebb_dict_get(targets, ebb_dict_name(targets, index)));
    for (int index = 0; index < count && !ebb_check(context); index++)
        pinned[index] = ebb_pin(ebb_dict_get(targets, ebb_dict_name(targets, index)), EBB_WRITE);
    for (int index = 0; index < count; index++) {
        const struct stored_tensor *tensor = seek(file, ebb_dict_name(targets, index));
        if (tensor)
            ebbi_read_elements(input_of(file, tensor), tensor->encoding, pinned[index]);
        ebb_unpin(pinned[index]);
    }
    free(pinned);
    return ebb_check(context);
}
