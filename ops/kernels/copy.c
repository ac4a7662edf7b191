#include "ops/kernels/copy.h"

#include <string.h>

#include "ops/kernels/map.h"
#include "runtime/dtype.h"

static void copy_same(const struct chunk *chunk)
{
    const ebb_dtype *dtypes = chunk->parameters;
    if (chunk->operands[0] != chunk->operands[1])
        memcpy(chunk->operands[0], chunk->operands[1],
               (size_t)chunk->count * ebb_dtype_size(dtypes[0]));
}

#define CONVERT_LOOP(to_type, expression)               \
    for (int64_t index = 0; index < count; index++)     \
        ((to_type *)to)[index] = (to_type)(expression); \
    break

/* `value` reads element `index` of `from`; `whole` is that value rounded to an integer. */
#define CONVERTER(name, from_type, value, whole)         \
    static void name(const struct chunk *chunk)          \
    {                                                    \
        void *to = chunk->operands[0];                   \
        const from_type *from = chunk->operands[1];      \
        int64_t count = chunk->count;                    \
        switch (*(const ebb_dtype *)chunk->parameters) { \
        case EBB_FLOAT32:                                \
            CONVERT_LOOP(float, value);                  \
        case EBB_FLOAT64:                                \
            CONVERT_LOOP(double, value);                 \
        case EBB_INT64:                                  \
            CONVERT_LOOP(int64_t, whole);                \
        case EBB_INT32:                                  \
            CONVERT_LOOP(int32_t, whole);                \
        case EBB_UINT8:                                  \
            CONVERT_LOOP(uint8_t, whole);                \
        case EBB_BOOL:                                   \
            CONVERT_LOOP(uint8_t, (value) != 0);         \
        }                                                \
    }

CONVERTER(from_float32, float, from[index], truncate_real(from[index]))
CONVERTER(from_float64, double, from[index], truncate_real(from[index]))
CONVERTER(from_int64, int64_t, from[index], from[index])
CONVERTER(from_int32, int32_t, from[index], from[index])
CONVERTER(from_uint8, uint8_t, from[index], from[index])
CONVERTER(from_bool, uint8_t, from[index] != 0, from[index] != 0)

void ebbi_copy(struct machine machine, const ebb_array *destination, const ebb_array *source)
{
    static map_kernel *const converters[DTYPE_COUNT] = {
        [EBB_FLOAT32] = from_float32, [EBB_FLOAT64] = from_float64, [EBB_INT64] = from_int64,
        [EBB_INT32] = from_int32,     [EBB_UINT8] = from_uint8,     [EBB_BOOL] = from_bool,
    };
    ebbi_map(machine, &(struct map){
                          .kernel = destination->dtype == source->dtype ? copy_same
                                                                        : converters[source->dtype],
                          .parameters = &destination->dtype,
                          .operands = {destination, source},
                      });
}

void ebbi_fill(struct machine machine, const ebb_array *destination, double value)
{
    double element = 0;
    ebbi_store_real(&element, destination->dtype, value);
    ebbi_copy(machine, destination, &(ebb_array){.data = &element, .dtype = destination->dtype});
}
