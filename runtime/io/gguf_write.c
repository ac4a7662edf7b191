/* Writing GGUF files, streamed from tensors of any strides. Each file is laid out twice: first only
 * to check it and count its bytes. */
#include <string.h>

#include "runtime/io/gguf.h"
#include "runtime/io/output_file.h"

#define OP "save_gguf"

enum { LONGEST_TENSOR_NAME = 63, MOST_ALIGNMENT = 1 << 20 };

struct writer {
    const ebb_gguf *gguf;
    uint64_t alignment, position;
    struct output_file *file; /* NULL while counting */
    size_t waiting;
    char chunk[CHUNK_BYTES]; /* so that each token of a vocabulary is no system call */
};

static void flush(struct writer *writer)
{
    if (!ebb_check(writer->gguf->context))
        ebbi_output_write(writer->file, writer->chunk, writer->waiting);
    writer->waiting = 0;
}

/* NULL stands for zeros. */
static void put(struct writer *writer, const void *bytes, size_t count)
{
    writer->position += count;
    for (size_t done = 0, part = 0; writer->file && done < count; done += part) {
        part = (size_t)minimum((int64_t)(count - done), (int64_t)(CHUNK_BYTES - writer->waiting));
        if (bytes)
            memcpy(writer->chunk + writer->waiting, (const char *)bytes + done, part);
        else
            memset(writer->chunk + writer->waiting, 0, part);
        if ((writer->waiting += part) == CHUNK_BYTES)
            flush(writer);
    }
}

static void put_number(struct writer *writer, uint64_t number, size_t size)
{
    put(writer, &number, size);
}

static void put_string(struct writer *writer, const char *text, size_t bytes)
{
    put_number(writer, bytes, sizeof(uint64_t));
    put(writer, text, bytes);
}

static uint64_t aligned(const struct writer *writer, uint64_t position)
{
    return ebbi_gguf_aligned(position, writer->alignment);
}

static void put_padding(struct writer *writer)
{
    put(writer, NULL, aligned(writer, writer->position) - writer->position);
}

static void put_key(struct writer *writer, const char *key, const ebb_gguf_value *value)
{
    put_string(writer, key, strlen(key));
    if (value->is_array)
        put_number(writer, GGUF_ARRAY, sizeof(uint32_t));
    put_number(writer, value->type, sizeof(uint32_t));
    if (value->is_array)
        put_number(writer, value->count, sizeof(uint64_t));
    const ebb_gguf_string *strings = value->items;
    for (size_t index = 0; value->type == EBB_GGUF_STRING && index < value->count; index++)
        put_string(writer, strings[index].text, strings[index].bytes);
    if (value->type != EBB_GGUF_STRING)
        put(writer, value->items, value->count * ebb_gguf_type_size(value->type));
}

/* Gives the tensor's type as a GGUF number, or -1, and turns its shape into that of its values. */
static int type_number(const ebb_gguf *gguf, const char *name, ebb_array *layout)
{
    ebb_shape *shape = &layout->shape;
    ebb_block_type type = 0;
    bool is_named = ebb_gguf_block_type(gguf, name, &type);
    if (layout->dtype != EBB_UINT8)
        return is_named ? -1 : ebbi_gguf_number_of(layout->dtype);
    if (!is_named && (shape->rank < 2 || !ebb_block_type_of_weight(shape, &type)))
        return -1;
    const ebb_block_traits *traits = ebb_block_traits_of(type);
    if (!is_named)
        shape->sizes[--shape->rank - 1] *= traits->bytes;
    if (shape->rank == 0 || shape->sizes[shape->rank - 1] % traits->bytes)
        return -1;
    shape->sizes[shape->rank - 1] = shape->sizes[shape->rank - 1] / traits->bytes * traits->values;
    return traits->gguf_number;
}

/* Returns the offset of the next tensor. */
static uint64_t put_description(struct writer *writer, const char *name, uint64_t offset)
{
    const ebb_gguf *gguf = writer->gguf;
    const ebb_array own = ebb_layout_of(ebb_dict_get(gguf->tensors, name));
    ebb_array values = own;
    int number = type_number(gguf, name, &values);
    if (number < 0)
        ebb_fail(gguf->context, EBB_ERROR_DTYPE, OP, "tensors",
                 "\"%.200s\" is %s %s. GGUF has no bool, and uint8 only as whole blocks of a type",
                 name, ebb_dtype_name(own.dtype), SHAPE_TEXT(own.shape));
    if (!*name || strlen(name) > LONGEST_TENSOR_NAME || values.shape.rank > GGUF_MOST_RANK)
        ebb_fail(gguf->context, EBB_ERROR_ARGUMENT, OP, "tensors",
                 "\"%.200s\" must have a name of 1 to %d bytes, and a rank of at most %d", name,
                 LONGEST_TENSOR_NAME, GGUF_MOST_RANK);
    put_string(writer, name, strlen(name));
    put_number(writer, (uint64_t)values.shape.rank, sizeof(uint32_t));
    for (int dim = values.shape.rank - 1; dim >= 0; dim--)
        put_number(writer, (uint64_t)values.shape.sizes[dim], sizeof(uint64_t));
    put_number(writer, (uint64_t)number, sizeof(uint32_t));
    put_number(writer, offset, sizeof offset);
    return aligned(writer, offset + array_bytes(&own));
}

static void put_data(struct writer *writer, const char *name)
{
    const ebb_array layout = ebb_layout_of(ebb_dict_get(writer->gguf->tensors, name));
    writer->position += array_bytes(&layout);
    if (writer->file)
        flush(writer);
    if (writer->file && !ebb_check(writer->gguf->context))
        ebbi_write_entry(writer->gguf->tensors, name, ebbi_output_write, writer->file);
    put_padding(writer);
}

static void put_file(struct writer *writer)
{
    const ebb_gguf *gguf = writer->gguf;
    const char *name = NULL;
    put(writer, GGUF_MAGIC, strlen(GGUF_MAGIC));
    put_number(writer, GGUF_VERSION, sizeof(uint32_t));
    put_number(writer, (uint64_t)ebb_dict_count(gguf->tensors), sizeof(uint64_t));
    put_number(writer, (uint64_t)gguf->keys.count, sizeof(uint64_t));
    for (int index = 0; (name = ebb_gguf_key(gguf, index)); index++)
        put_key(writer, name, ebb_gguf_get(gguf, name));
    uint64_t offset = 0;
    for (int index = 0; (name = ebb_dict_name(gguf->tensors, index)); index++)
        offset = put_description(writer, name, offset);
    if (writer->position > GGUF_MOST_HEADER_BYTES ||
        maximum(gguf->keys.count, ebb_dict_count(gguf->tensors)) > GGUF_MOST_ENTRIES)
        ebb_fail(gguf->context, EBB_ERROR_OVERFLOW, OP, "gguf",
                 "its header would pass the limit of %d bytes, or of %d keys or tensors",
                 GGUF_MOST_HEADER_BYTES, GGUF_MOST_ENTRIES);
    put_padding(writer);
    for (int index = 0; (name = ebb_dict_name(gguf->tensors, index)); index++)
        put_data(writer, name);
}

ebb_status ebb_save_gguf(const ebb_gguf *gguf, const char *path)
{
    if (!gguf || ebb_check(gguf->context))
        return gguf ? ebb_check(gguf->context) : EBB_ERROR_ARGUMENT;
    struct writer writer = {gguf, ebbi_gguf_alignment(gguf)};
    if (!writer.alignment || writer.alignment > MOST_ALIGNMENT)
        return ebb_fail(gguf->context, EBB_ERROR_ARGUMENT, OP, "general.alignment",
                        "it must be a uint32 power of two, up to %d", MOST_ALIGNMENT);
    put_file(&writer);
    struct output_file file = {gguf->context, OP, path};
    if (ebbi_output_begin(&file, writer.position)) {
        writer.position = 0;
        writer.file = &file;
        put_file(&writer);
        flush(&writer);
    }
    return ebbi_output_finish(&file);
}
