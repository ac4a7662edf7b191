/* Writing safetensors files, streamed from tensors of any strides. */
#include <stdlib.h>
#include <string.h>

#include "runtime/io/output_file.h"
#include "runtime/io/safetensors.h"

enum { WIDEST = sizeof(uint64_t) };

/* Wide elements come first, so that each tensor is aligned for a reader that maps the file. Gives
 * the bytes of all. */
static uint64_t lay_out(const ebb_dict *dict, struct stored_tensor *stored)
{
    for (int index = 0; index < ebb_dict_count(dict); index++) {
        const char *name = ebb_dict_name(dict, index);
        ebb_array layout = ebb_layout_of(ebb_dict_get(dict, name));
        stored[index] = (struct stored_tensor){name, .encoding = ebbi_encoding_of(layout.dtype),
                                               .shape = layout.shape};
        ebbi_match_type(&stored[index]);
    }
    uint64_t end = 0;
    for (size_t width = WIDEST; width > 0; width /= 2) {
        for (struct stored_tensor *tensor = stored; tensor->name; tensor++) {
            if (tensor->encoding.bytes != width)
                continue;
            tensor->begin = end;
            tensor->end = end += ebbi_encoded_bytes(&tensor->shape, width);
        }
    }
    return end;
}

static char *make_header(const ebb_dict *dict, const struct stored_tensor *stored)
{
    struct checksum checksum = {0};
    for (const struct stored_tensor *tensor = stored; ebbi_has_checksum(dict) && tensor->name;
         tensor++) {
        ebbi_checksum_begin(&checksum, tensor);
        ebbi_write_entry(dict, tensor->name, ebbi_checksum_add, &checksum);
        ebbi_checksum_end(&checksum);
    }
    return ebbi_format_header(dict, stored, ebbi_has_checksum(dict) ? checksum.text : NULL);
}

static void write_file(const ebb_dict *dict, const char *path, const char *header,
                       const struct stored_tensor *stored, uint64_t data_bytes)
{
    uint64_t used = strlen(header), length = (used + WIDEST - 1) / WIDEST * WIDEST;
    struct output_file file = {dict->context, "save_safetensors", path};
    if (length > MOST_HEADER_BYTES)
        ebb_fail(dict->context, EBB_ERROR_OVERFLOW, file.op, "dict",
                 "its names and metadata take more than the format's %d bytes", MOST_HEADER_BYTES);
    bool written = ebbi_output_begin(&file, sizeof length + length + data_bytes) &&
                   ebbi_output_write(&file, &length, sizeof length) &&
                   ebbi_output_write(&file, header, used) &&
                   ebbi_output_write(&file, "        ", length - used);
    for (size_t width = WIDEST; width > 0; width /= 2)
        for (const struct stored_tensor *tensor = stored; written && tensor->name; tensor++)
            if (tensor->encoding.bytes == width)
                written = ebbi_write_entry(dict, tensor->name, ebbi_output_write, &file);
    ebbi_output_finish(&file);
}

ebb_status ebb_save_safetensors(const ebb_dict *dict, const char *path)
{
    if (!dict || ebb_check(dict->context))
        return dict ? ebb_check(dict->context) : EBB_ERROR_ARGUMENT;
    struct stored_tensor *stored = calloc((size_t)ebb_dict_count(dict) + 1, sizeof *stored);
    if (!stored)
        return ebb_fail(dict->context, EBB_ERROR_MEMORY, "save_safetensors", NULL, "out of memory");
    uint64_t data_bytes = lay_out(dict, stored);
    char *header = make_header(dict, stored);
    if (header)
        write_file(dict, path, header, stored, data_bytes);
    free(header);
    free(stored);
    return ebb_check(dict->context);
}
