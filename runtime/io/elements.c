/* Decoding and encoding the elements of tensor files, with byte swapping and conversion of
 * dtypes. */
#include "runtime/io/elements.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/io/dict.h"
#include "runtime/io/file_range.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are written as they are in memory");

bool ebbi_dtype_for(struct encoding encoding, ebb_dtype *dtype)
{
    for (*dtype = 0; ebb_traits_of(*dtype); ++*dtype)
        if (ebbi_encoding_of(*dtype).kind == encoding.kind && item_size(*dtype) == encoding.bytes)
            return true;
    /* Other integers get a wider signed dtype. uint64 has none, so its values are checked. */
    *dtype = encoding.bytes < sizeof(int32_t) ? EBB_INT32 : EBB_INT64;
    bool is_machine_size = __builtin_popcount(encoding.bytes) == 1 && encoding.bytes <= 8;
    return is_machine_size &&
           (encoding.kind == EBB_KIND_SIGNED || encoding.kind == EBB_KIND_UNSIGNED);
}

struct encoding ebbi_encoding_of(ebb_dtype dtype)
{
    return (struct encoding){(char)ebb_traits_of(dtype)->kind, (uint8_t)item_size(dtype)};
}

uint64_t ebbi_encoded_bytes(const ebb_shape *shape, size_t element_bytes)
{
    double reach = 1;
    uint64_t bytes = element_bytes;
    for (int dim = 0; dim < shape->rank; dim++) {
        reach *= shape->sizes[dim] ? (double)shape->sizes[dim] : 1;
        bytes *= (uint64_t)shape->sizes[dim];
    }
    return reach < 0x1p56 ? bytes : UINT64_MAX;
}

/* Walks an array in row-major order. */
struct cursor {
    const ebb_array *array;
    int64_t index[EBB_MAX_RANK], offset;
};

static void *next_element(struct cursor *cursor, size_t element_bytes)
{
    const ebb_array *array = cursor->array;
    char *element = (char *)array->data + (size_t)cursor->offset * element_bytes;
    for (int dim = array->shape.rank - 1; dim >= 0; dim--) {
        cursor->offset += array->strides[dim];
        if (++cursor->index[dim] < array->shape.sizes[dim])
            break;
        cursor->offset -= array->strides[dim] * array->shape.sizes[dim];
        cursor->index[dim] = 0;
    }
    return element;
}

static bool is_row_major(const ebb_array *array)
{
    int64_t stride = 1;
    for (int dim = array->shape.rank - 1; dim >= 0; stride *= array->shape.sizes[dim--])
        if (array->shape.sizes[dim] != 1 && array->strides[dim] != stride)
            return false;
    return true;
}

/* Gives a number whose first bytes are the element, in the dtype of its encoding. */
static uint64_t decode(const uint8_t *bytes, struct encoding encoding)
{
    uint64_t value = 0, sign = (uint64_t)1 << (8 * encoding.bytes - 1);
    for (int index = 0; index < encoding.bytes; index++)
        value = value << 8 | bytes[encoding.big_endian ? index : encoding.bytes - 1 - index];
    if (encoding.kind == 'b')
        return value != 0;
    return encoding.kind == 'i' ? (value ^ sign) - sign : value;
}

static void convert(void *to, ebb_dtype to_dtype, size_t to_bytes, const void *from,
                    ebb_dtype from_dtype)
{
    if (to_dtype == from_dtype)
        memcpy(to, from, to_bytes);
    else if (ebb_dtype_is_floating(from_dtype))
        ebbi_store_real(to, to_dtype, ebbi_load_real(from, from_dtype));
    else
        ebbi_store_integer(to, to_dtype, ebbi_load_integer(from, from_dtype));
}

bool ebbi_read_elements(struct input_file *file, struct encoding encoding, const ebb_array *target)
{
    uint64_t left = ebbi_encoded_bytes(&target->shape, encoding.bytes);
    struct encoding own = ebbi_encoding_of(target->dtype);
    if (target->data && is_row_major(target) && own.kind == encoding.kind &&
        own.bytes == encoding.bytes && own.kind != 'b' && (!encoding.big_endian || own.bytes == 1))
        return ebbi_file_read(file, target->data, left, "the data");

    ebb_dtype dtype = EBB_FLOAT32;
    ebbi_dtype_for(encoding, &dtype);
    bool may_overflow = encoding.kind == 'u' && encoding.bytes == sizeof(uint64_t);
    bool may_wrap =
        dtype != target->dtype && !is_floating(target->dtype) && target->dtype != EBB_INT64;
    struct cursor cursor = {target};
    uint8_t chunk[CHUNK_BYTES];
    for (size_t bytes = 0; left > 0; left -= bytes) {
        bytes = left < sizeof chunk ? left : sizeof chunk;
        if (!ebbi_file_read(file, chunk, bytes, "a part of the data"))
            return false;
        for (size_t start = 0; (target->data || may_overflow || may_wrap) && start < bytes;
             start += encoding.bytes) {
            uint64_t value = decode(chunk + start, encoding);
            if (may_overflow && value > INT64_MAX)
                return ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED,
                                        "it holds %" PRIu64 ", which is too large for int64",
                                        value);
            if (may_wrap && !ebbi_holds_integer(target->dtype, (int64_t)value))
                return ebbi_file_reject(file, EBB_ERROR_DTYPE,
                                        "it holds %" PRId64 ", which does not fit %s",
                                        (int64_t)value, ebb_dtype_name(target->dtype));
            if (target->data)
                convert(next_element(&cursor, own.bytes), target->dtype, own.bytes, &value, dtype);
        }
    }
    return true;
}

static ebb_array reversed(const ebb_array *array)
{
    ebb_array result = *array;
    for (int dim = 0, mirror = array->shape.rank - 1; mirror >= 0; dim++, mirror--) {
        result.shape.sizes[dim] = array->shape.sizes[mirror];
        result.strides[dim] = array->strides[mirror];
    }
    return result;
}

ebb_tensor ebbi_empty_on_cpu(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    ebb_device device = ebb_set_default_device(context, EBB_DEVICE_CPU);
    ebb_tensor x = ebb_empty(context, shape, dtype);
    ebb_set_default_device(context, device);
    return x;
}

ebb_tensor ebbi_read_tensor(struct input_file *file, struct encoding encoding, ebb_shape shape,
                            bool column_major)
{
    uint64_t bytes = ebbi_encoded_bytes(&shape, encoding.bytes);
    if (bytes == UINT64_MAX || bytes > file->most_bytes)
        ebbi_file_reject(file, EBB_ERROR_FORMAT,
                         "it is cut or corrupt: it is too short for the shape %s in its header",
                         ebb_format_shape(&shape).text);
    else
        ebbi_file_vouch(file, bytes);
    ebb_dtype dtype = EBB_FLOAT32;
    ebbi_dtype_for(encoding, &dtype);
    ebb_tensor tensor = ebbi_empty_on_cpu(file->context, shape, dtype);
    const ebb_array *pinned = ebb_check(file->context) ? NULL : ebb_pin(tensor, EBB_WRITE);
    if (pinned) {
        ebb_array target = column_major ? reversed(pinned) : *pinned;
        ebbi_read_elements(file, encoding, &target);
    }
    ebb_unpin(pinned);
    return ebbi_file_result(file, tensor);
}

static bool write_array(const ebb_array *source, ebb_dtype dtype, byte_sink *write, void *sink)
{
    size_t element_bytes = ebb_dtype_size(dtype), source_bytes = ebb_dtype_size(source->dtype);
    uint64_t left = ebbi_encoded_bytes(&source->shape, element_bytes);
    bool as_it_is = dtype == source->dtype && is_row_major(source), written = true;
    struct cursor cursor = {source};
    _Alignas(double) uint8_t chunk[CHUNK_BYTES];
    for (size_t bytes = 0; written && left > 0; left -= bytes) {
        bytes = as_it_is || left < sizeof chunk ? left : sizeof chunk;
        for (size_t start = 0; !as_it_is && start < bytes; start += element_bytes)
            convert(chunk + start, dtype, element_bytes, next_element(&cursor, source_bytes),
                    source->dtype);
        written = write(sink, as_it_is ? source->data : chunk, bytes);
    }
    return written;
}

/* Copies a whole range, with no room taken for it. */
static bool write_range(ebb_context *context, struct file_range *range, byte_sink *write,
                        void *sink)
{
    _Alignas(double) uint8_t chunk[4 * PIECE_BYTES];
    for (size_t done = 0; done < range->bytes; done += sizeof chunk) {
        size_t bytes = range->bytes - done < sizeof chunk ? range->bytes - done : sizeof chunk;
        if (!ebbi_file_range_read(context, range, done, chunk, bytes) || !write(sink, chunk, bytes))
            return false;
    }
    return true;
}

/* It takes no public pin, after which a tensor could never be evicted again. */
bool ebbi_write_elements(ebb_tensor x, ebb_dtype dtype, byte_sink *write, void *sink)
{
    ebb_context *context = ebb_context_of(x);
    struct tensor *tensor = ebbi_resolve_for_reading(x, "save");
    if (!tensor)
        return false;
    const struct value *value = tensor->storage->current;
    struct file_range *range = value->buffer.data ? NULL : context->remat_hooks->range_of(value);
    if (range && dtype == tensor->array.dtype && is_row_major(&tensor->array) &&
        array_bytes(&tensor->array) == range->bytes)
        return write_range(context, range, write, sink);
    if (!ebbi_tensor_pin(context, tensor))
        return false;
    bool written = write_array(&tensor->array, dtype, write, sink);
    tensor_unpin(tensor);
    return written;
}

bool ebbi_write_entry(const ebb_dict *dict, const char *name, byte_sink *write, void *sink)
{
    enum { SLICE_ELEMENTS = 1 << 20 };
    ebb_tensor x = ebb_dict_get(dict, name);
    ebb_array slice = ebb_layout_of(x);
    if (ebb_device_of(x) != EBB_DEVICE_META)
        return ebbi_write_elements(x, slice.dtype, write, sink);
    if (!dict->source || slice.shape.rank == 0)
        return !ebb_fail(dict->context, EBB_ERROR_ARGUMENT, "save", NULL,
                         "\"%.200s\" is on the meta device, and so has no data: load it first",
                         name);
    const int64_t rows = slice.shape.sizes[0],
                  width = size_product(&slice.shape, 1, slice.shape.rank);
    bool written = true;
    for (int64_t first = 0; written && width && first < rows; first += slice.shape.sizes[0]) {
        slice.shape.sizes[0] = minimum(divide_up(SLICE_ELEMENTS, width), rows - first);
        ebb_scope scope = ebb_scope_begin(dict->context);
        ebb_tensor part = dict->source(name, first, slice.shape.sizes[0], dict->source_data);
        ebb_array given = ebb_layout_of(part);
        if (given.dtype != slice.dtype || !ebb_shapes_equal(&given.shape, &slice.shape))
            ebb_fail(dict->context, EBB_ERROR_CALLBACK, "save", "source",
                     "for \"%.200s\" it gave %s %s, and not %s %s", name,
                     ebb_dtype_name(given.dtype), SHAPE_TEXT(given.shape),
                     ebb_dtype_name(slice.dtype), SHAPE_TEXT(slice.shape));
        written = !ebb_check(dict->context) && ebbi_write_elements(part, slice.dtype, write, sink);
        ebb_scope_end(scope);
    }
    return written;
}
