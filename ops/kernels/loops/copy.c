/* Strided copies, dtype conversion, and filling and searching arrays. */
#include "ops/kernels/loops/copy.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/integer_kernels.h"
#include "ops/kernels/loops/strided.h"
#include "runtime/dtype.h"

static void copy_same(const struct chunk *chunk)
{
    const ebb_dtype *dtypes = chunk->parameters;
    if (chunk->operands[0] != chunk->operands[1])
        ebbi_copy_run(chunk->operands[0], 1, chunk->operands[1], 1, chunk->count,
                      (size_t)item_size(dtypes[0]));
}

/* A converter is a switch with a loop for each destination dtype, so the table is expanded within
 * its own expansion. The preprocessor allows that only if the inner one waits for a second scan. */
#define NOTHING()
#define TABLE_NAME() EBB_FOR_EACH_DTYPE
#define INNER_TABLE TABLE_NAME NOTHING()()
#define SCAN_AGAIN(...) __VA_ARGS__

/* ebbi_map hands a converter 16-bit floats as float32, so those need no loops. */
#define CONVERT_LOOP(constant, name, kind, class, type, ...)                             \
    case constant:                                                                       \
        for (int64_t index = 0; CLASS_##class != CLASS_NARROW && index < count; index++) \
            ((type *)to)[index] = ENCODE_##class(name, type, decode(from[index]));       \
        break;

#define CONVERTER(constant, name, kind, class, type, ...)                               \
    static inline __typeof__(DECODE_##class(name, (type)0)) decode_##name(type element) \
    {                                                                                   \
        return DECODE_##class(name, element);                                           \
    }                                                                                   \
    static void from_##name(const struct chunk *chunk)                                  \
    {                                                                                   \
        __typeof__(decode_##name) *const decode = decode_##name;                        \
        void *to = chunk->operands[0];                                                  \
        const type *from = chunk->operands[1];                                          \
        int64_t count = CLASS_##class == CLASS_NARROW ? 0 : chunk->count;               \
        switch (*(const ebb_dtype *)chunk->parameters) {                                \
            INNER_TABLE(CONVERT_LOOP)                                                   \
        }                                                                               \
    }

SCAN_AGAIN(EBB_FOR_EACH_DTYPE(CONVERTER))

static void decode_chunk(const struct chunk *chunk)
{
    ((const struct codec *)chunk->parameters)
        ->decode(chunk->operands[0], chunk->operands[1], chunk->count);
}

static void encode_chunk(const struct chunk *chunk)
{
    ((const struct codec *)chunk->parameters)
        ->encode(chunk->operands[0], chunk->operands[1], chunk->count);
}

static map_kernel *converter_for(struct machine machine, ebb_dtype to, ebb_dtype from)
{
#define CONVERTER_NAME(constant, name, ...) from_##name,
    static map_kernel *const converters[] = { EBB_FOR_EACH_DTYPE(CONVERTER_NAME) };
    map_kernel *cast = integer_kernels_of(machine)->casts[from][to];
    return cast ? cast : converters[from];
}

void ebbi_cast_run(struct machine machine, void *to, ebb_dtype to_dtype, const void *from,
                   ebb_dtype from_dtype, int64_t count)
{
    converter_for(machine, to_dtype,
                  from_dtype)(&(struct chunk){{to, (void *)from}, count, .parameters = &to_dtype});
}

void ebbi_copy(struct machine machine, const ebb_array *destination, const ebb_array *source)
{
    ebb_dtype to = destination->dtype, from = source->dtype;
    if (to == from && destination->data != source->data &&
        !(ebbi_is_contiguous(destination) && ebbi_is_contiguous(source) &&
          same_shape(&destination->shape, &source->shape))) {
        ebbi_copy_strided(machine, destination, source);
        return;
    }
    struct map map = {copy_same, &to, {destination, source}, .as_stored = true};
    if ((to == EBB_FLOAT32 && is_narrow(from)) || (from == EBB_FLOAT32 && is_narrow(to))) {
        map.kernel = is_narrow(from) ? decode_chunk : encode_chunk;
        map.parameters = codec_of(machine, encoding_of_dtype(is_narrow(from) ? from : to));
    } else if (to != from) {
        to = computed_as(to);
        map.kernel = converter_for(machine, to, computed_as(from));
        map.as_stored = false;
    }
    ebbi_map(machine, &map);
}

void ebbi_fill(struct machine machine, const ebb_array *destination, double value)
{
    double element = 0;
    ebbi_store_real(&element, destination->dtype, value);
    ebbi_copy(machine, destination, &(ebb_array){.data = &element, .dtype = destination->dtype});
}

/* Only 0 has a sign bit that is clear, and is set once 1 is subtracted. */
static bool has_zero(const uint64_t *run, int64_t stride, int64_t count)
{
    uint64_t signs = 0;
    for (int64_t index = 0; index < count; index++)
        signs |= ~run[index * stride] & (run[index * stride] - 1);
    return signs >> 63;
}

bool ebbi_contains(const ebb_array *array, double value)
{
    struct walk walk;
    ebbi_plan_walk(&walk, &array, 1, 0);
    for (int64_t row = 0; row < walk.count; row += walk.sizes[0]) {
        int64_t start = walk_offset(&walk, 0, row);
        if (array->dtype == EBB_INT64 && value == 0) {
            if (has_zero((const uint64_t *)array->data + start, walk.strides[0][0], walk.sizes[0]))
                return true;
            continue;
        }
        for (int64_t column = 0; column < walk.sizes[0]; column++) {
            const double element = ebbi_load_real(
                element_at(array, start + column * walk.strides[0][0]), array->dtype);
            if (isnan(value) ? isnan(element) : element == value)
                return true;
        }
    }
    return false;
}
