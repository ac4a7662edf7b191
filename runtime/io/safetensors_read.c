/* Reading safetensors files: validating the header's ranges, and the checksum. */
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

/* The ranges must tile the data. So a small file can never stand for many large tensors. */
static bool check_ranges(ebb_tensor_file *file)
{
    struct input_file *input = &file->input;
    size_t count = (size_t)file->tensors.count;
    struct stored_tensor **sorted = ebbi_sort_by_position(file);
    if (!sorted)
        return false;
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
