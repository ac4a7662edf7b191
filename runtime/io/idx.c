/* An IDX file is two zero bytes, a type code, a rank, a 32-bit size per dimension, and then the
 * elements in row-major order. All of it is big-endian. */
#include <endian.h>

#include "runtime/io/elements.h"

static const struct encoding encodings[] = {
    [0x08] = {'u', 1, true}, [0x09] = {'i', 1, true}, [0x0B] = {'i', 2, true},
    [0x0C] = {'i', 4, true}, [0x0D] = {'f', 4, true}, [0x0E] = {'f', 8, true},
};

static bool read_header(struct input_file *file, struct encoding *encoding, ebb_shape *shape)
{
    uint32_t magic = 0, sizes[EBB_MAX_RANK];
    if (!ebbi_file_read(file, &magic, sizeof magic, "the header"))
        return false;
    magic = be32toh(magic);
    if (magic >> 8 >= sizeof encodings / sizeof *encodings || !encodings[magic >> 8].kind)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT,
                                "it is not an IDX file: it begins with 0x%08x", magic);
    *encoding = encodings[magic >> 8];
    shape->rank = (uint8_t)magic;
    if (shape->rank > EBB_MAX_RANK)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT, "its rank of %d is above %d", shape->rank,
                                EBB_MAX_RANK);
    if (!ebbi_file_read(file, sizes, (size_t)shape->rank * sizeof *sizes, "the list of sizes"))
        return false;
    for (int dim = 0; dim < shape->rank; dim++)
        shape->sizes[dim] = be32toh(sizes[dim]);
    return true;
}

ebb_tensor ebb_load_idx(ebb_context *context, const char *path)
{
    struct input_file file = {
        .context = context, .op = "load_idx", .path = path, .may_be_gzipped = true};
    if (!ebbi_file_open(&file))
        return ebb_failed(context);
    struct encoding encoding = {0};
    ebb_shape shape = {0};
    ebb_tensor tensor = read_header(&file, &encoding, &shape)
                            ? ebbi_read_tensor(&file, encoding, shape, false)
                            : EBB_NONE;
    ebbi_file_finish(&file, false);
    ebbi_file_close(&file);
    return ebbi_file_result(&file, tensor);
}
