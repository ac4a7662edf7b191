/* An IDX file is two zero bytes, a type code, a rank, a 32-bit size per dimension, and then the
 * elements in row-major order. All of it is big-endian. */
#include <inttypes.h>
#include <string.h>

#include "train/input_file.h"

struct idx_type {
    uint8_t code;
    uint8_t bytes;
    ebb_dtype dtype;
};

static const struct idx_type types[] = {
    {0x08, 1, EBB_UINT8}, {0x09, 1, EBB_INT32},   {0x0B, 2, EBB_INT32},
    {0x0C, 4, EBB_INT32}, {0x0D, 4, EBB_FLOAT32}, {0x0E, 8, EBB_FLOAT64},
};

static uint64_t big_endian(const uint8_t *bytes, size_t count)
{
    uint64_t value = 0;
    for (size_t index = 0; index < count; index++)
        value = value << 8 | bytes[index];
    return value;
}

static const struct idx_type *read_type(struct input_file *file, int *rank)
{
    uint8_t magic[4];
    if (!ebbi_file_read(file, magic, sizeof magic, "the header"))
        return NULL;
    *rank = magic[3];
    for (size_t index = 0; index < sizeof types / sizeof *types; index++)
        if (magic[0] == 0 && magic[1] == 0 && magic[2] == types[index].code)
            return &types[index];
    ebbi_file_reject(file, EBB_ERROR_FORMAT, "it is not an IDX file: it begins with 0x%08" PRIx64,
                     big_endian(magic, sizeof magic));
    return NULL;
}

static bool read_shape(struct input_file *file, const struct idx_type *type, ebb_shape *shape)
{
    if (shape->rank > EBB_MAX_RANK)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT, "its rank of %d is above %d", shape->rank,
                                EBB_MAX_RANK);
    uint8_t sizes[EBB_MAX_RANK][4];
    if (!ebbi_file_read(file, sizes, (size_t)shape->rank * sizeof *sizes, "the list of sizes"))
        return false;
    double bytes = type->bytes, reach = 1;
    for (int dim = 0; dim < shape->rank; dim++) {
        shape->sizes[dim] = (int64_t)big_endian(sizes[dim], sizeof *sizes);
        bytes *= (double)shape->sizes[dim];
        reach *= shape->sizes[dim] ? (double)shape->sizes[dim] : 1;
    }
    if (bytes > (double)file->most_bytes || reach >= 0x1p56)
        return ebbi_file_reject(
            file, EBB_ERROR_FORMAT,
            "it is cut or corrupt: it is too short for the shape %s in its header",
            ebb_format_shape(shape).text);
    return true;
}

/* In place, and from the back, since an element may grow. */
static void decode(uint8_t *data, size_t count, const struct idx_type *type)
{
    size_t own_bytes = ebb_dtype_size(type->dtype);
    uint64_t sign = (uint64_t)1 << (8 * type->bytes - 1);
    for (size_t index = own_bytes > 1 ? count : 0; index-- > 0;) {
        uint64_t wide = big_endian(data + index * type->bytes, type->bytes);
        uint32_t narrow = (uint32_t)((wide ^ sign) - sign);
        memcpy(data + index * own_bytes, own_bytes == sizeof wide ? (void *)&wide : (void *)&narrow,
               own_bytes);
    }
}

static ebb_tensor read_tensor(struct input_file *file)
{
    ebb_shape shape = {0};
    const struct idx_type *type = read_type(file, &shape.rank);
    if (!type || !read_shape(file, type, &shape))
        return ebb_failed(file->context);

    ebb_tensor tensor = ebb_empty(file->context, shape, type->dtype);
    size_t count = (size_t)ebb_element_count(tensor);
    const ebb_array *array = ebb_pin(tensor, EBB_WRITE);
    if (array && ebbi_file_read(file, array->data, count * type->bytes, "the data") &&
        ebbi_file_finish(file))
        decode(array->data, count, type);
    ebb_unpin(array);
    if (!ebb_check(file->context))
        return tensor;
    ebb_free(tensor);
    return ebb_failed(file->context);
}

ebb_tensor ebb_load_idx(ebb_context *context, const char *path)
{
    if (!path)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "load_idx", "path", "it is NULL");
    struct input_file file = {.context = context, .op = "load_idx", .path = path};
    if (ebb_check(context) || !ebbi_file_open(&file))
        return ebb_failed(context);
    ebb_tensor tensor = read_tensor(&file);
    ebbi_file_close(&file);
    return tensor;
}
