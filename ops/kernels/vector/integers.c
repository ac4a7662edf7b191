/* The kernels of int64, and the casts among the usual dtypes, as plain loops that the
 * compiler vectorises for each CPU level. Built once per level. */
#include "ops/kernels/loops/integer_kernels.h"
#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

INTEGER_KERNELS(int64, int64_t, of_int64);

#define CASTS_FROM(name, type, decoded)                                 \
    LOOP_KERNEL(name##_to_float32, float, type, 1, decoded)             \
    LOOP_KERNEL(name##_to_float64, double, type, 1, decoded)            \
    LOOP_KERNEL(name##_to_int64, int64_t, type, 1, AS_INTEGER(decoded)) \
    LOOP_KERNEL(name##_to_bool, uint8_t, type, 1, (decoded) != 0)
#define CAST_ENTRIES(name)                                                    \
    {                                                                         \
        [EBB_FLOAT32] = name##_to_float32, [EBB_FLOAT64] = name##_to_float64, \
        [EBB_INT64] = name##_to_int64, [EBB_BOOL] = name##_to_bool,           \
    }

CASTS_FROM(float32, float, x)
CASTS_FROM(float64, double, x)
CASTS_FROM(int64, int64_t, x)
CASTS_FROM(bool, uint8_t, x != 0)

static void fill(void *to, const void *element, int64_t count, int64_t item_bytes)
{
    uint32_t word = 0;
    uint64_t double_word = 0;
    if (item_bytes == sizeof word) {
        memcpy(&word, element, sizeof word);
        double_word = (uint64_t)word << 32 | word;
    } else {
        memcpy(&double_word, element, sizeof double_word);
    }
    typedef uint64_t pattern __attribute__((vector_size(VECTOR_BYTES)));
    const pattern repeated = double_word + (pattern){0};
    /* After the first store, none spans two cache lines. */
    memcpy(to, &repeated, sizeof repeated);
    for (int64_t done = VECTOR_BYTES - (int64_t)((uintptr_t)to % VECTOR_BYTES);
         done < count * item_bytes; done += VECTOR_BYTES)
        memcpy((char *)to + done, &repeated, sizeof repeated);
}

const struct integer_kernels VARIANT(integer) = {
    &of_int64,
    fill,
    {
        [EBB_FLOAT32] = CAST_ENTRIES(float32),
        [EBB_FLOAT64] = CAST_ENTRIES(float64),
        [EBB_INT64] = CAST_ENTRIES(int64),
        [EBB_BOOL] = CAST_ENTRIES(bool),
    },
};

#else

const struct integer_kernels VARIANT(integer) = {0};

#endif
