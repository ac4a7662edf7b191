/* The kernels of int64, and the casts among the usual dtypes, as plain loops that the
 * compiler vectorises for each CPU level. Also the fill and the transposition of
 * strided copies. Built once per level. */
#include "ops/kernels/loops/integer_kernels.h"
#include "ops/kernels/vector/transpose.h"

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

/* Each square passes through the stack. That reads each cache line once, which matters when the
 * source's stride maps its rows to a few cache sets. */
static void transpose(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                      int64_t columns, int64_t rows)
{
    _Alignas(64) real square[LANES * LANES];
    for (int64_t row = 0; row < rows; row += LANES)
        for (int64_t column = 0; column < columns; column += LANES) {
            const real *corner = (const real *)from + column * from_stride + row;
#pragma GCC unroll 4
            for (int64_t line = 0; line < LANES; line++)
                store(square + line * LANES, load(corner + line * from_stride, LANES), LANES);
#pragma GCC unroll 1
            for (int64_t first = 0; first < LANES; first += SEGMENT)
                transpose_segments((real *)to + (row + first) * to_stride + column, to_stride,
                                   square + first, LANES);
        }
}

const struct integer_kernels VARIANT(integer) = {
    &of_int64,
    fill,
    transpose,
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
