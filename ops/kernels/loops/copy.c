#include "ops/kernels/loops/copy.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/loops/map.h"
#include "runtime/dtype.h"
#include "runtime/half.h"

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
#define CONVERTER(name, from_type, value, whole)                        \
    static void name(const struct chunk *chunk)                         \
    {                                                                   \
        void *to = chunk->operands[0];                                  \
        const from_type *from = chunk->operands[1];                     \
        int64_t count = chunk->count;                                   \
        switch (*(const ebb_dtype *)chunk->parameters) {                \
        case EBB_FLOAT32:                                               \
            CONVERT_LOOP(float, value);                                 \
        case EBB_FLOAT64:                                               \
            CONVERT_LOOP(double, value);                                \
        case EBB_INT64:                                                 \
            CONVERT_LOOP(int64_t, whole);                               \
        case EBB_INT32:                                                 \
            CONVERT_LOOP(int32_t, whole);                               \
        case EBB_UINT8:                                                 \
            CONVERT_LOOP(uint8_t, whole);                               \
        case EBB_BOOL:                                                  \
            CONVERT_LOOP(uint8_t, (value) != 0);                        \
        case EBB_FLOAT16:                                               \
            CONVERT_LOOP(uint16_t, narrow_to_float16((float)(value)));  \
        case EBB_BFLOAT16:                                              \
            CONVERT_LOOP(uint16_t, narrow_to_bfloat16((float)(value))); \
        }                                                               \
    }

CONVERTER(from_float32, float, from[index], truncate_real(from[index]))
CONVERTER(from_float64, double, from[index], truncate_real(from[index]))
CONVERTER(from_int64, int64_t, from[index], from[index])
CONVERTER(from_int32, int32_t, from[index], from[index])
CONVERTER(from_uint8, uint8_t, from[index], from[index])
CONVERTER(from_bool, uint8_t, from[index] != 0, from[index] != 0)
CONVERTER(from_float16, uint16_t, widen_float16(from[index]),
          truncate_real(widen_float16(from[index])))
CONVERTER(from_bfloat16, uint16_t, widen_bfloat16(from[index]),
          truncate_real(widen_bfloat16(from[index])))

void ebbi_copy(struct machine machine, const ebb_array *destination, const ebb_array *source)
{
    static map_kernel *const converters[DTYPE_COUNT] = {
        [EBB_FLOAT32] = from_float32, [EBB_FLOAT64] = from_float64,   [EBB_INT64] = from_int64,
        [EBB_INT32] = from_int32,     [EBB_UINT8] = from_uint8,       [EBB_BOOL] = from_bool,
        [EBB_FLOAT16] = from_float16, [EBB_BFLOAT16] = from_bfloat16,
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

bool ebbi_contains(const ebb_array *array, double value)
{
    struct walk walk;
    ebbi_plan_walk(&walk, &array, 1, 0);
    for (int64_t row = 0; row < walk.count; row += walk.sizes[0]) {
        int64_t start = walk_offset(&walk, 0, row);
        for (int64_t column = 0; column < walk.sizes[0]; column++) {
            double element = ebbi_load_real(element_at(array, start + column * walk.strides[0][0]),
                                            array->dtype);
            if (isnan(value) ? isnan(element) : element == value)
                return true;
        }
    }
    return false;
}
