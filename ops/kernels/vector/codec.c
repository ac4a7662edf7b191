/* The kernels of each encoding: decoding to float32, encoding from it, and the two inner loops of a
 * GEMV, which decode weights in registers and never store them. Built for float32 only. */
#include "ops/kernels/vector/decode.h"

/* A dot product's lanes are emptied into a double this often, so that a long one keeps its digits.
 */
enum { VALUES_PER_PARTIAL = 4096 };

/* The last values of a row that is no whole number of groups, with zeros after them. Only the plain
 * encodings have such rows. */
SLOW_PATH void decode_rest(enum encoding encoding, const uint8_t *row, int64_t first, int64_t end,
                           float *values)
{
    const uint8_t *from = block_at(encoding, row, first);
    memset(values, 0, GROUP * sizeof *values);
    for (int64_t index = 0; index < end - first; index++) {
        if (encoding == ENCODED_float32)
            values[index] = ((const float *)from)[index];
        else
            values[index] = (encoding == ENCODED_float16 ? widen_float16 : widen_bfloat16)(
                ((const uint16_t *)from)[index]);
    }
}

INLINE int64_t whole_groups(int64_t count)
{
    return count / GROUP * GROUP;
}

INLINE void decode(enum encoding encoding, float *to, const uint8_t *from, int64_t count)
{
    int64_t first = 0;
    for (; first < whole_groups(count); first += GROUP) {
        vector values[GROUP_VECTORS];
        decode_group(encoding, from, first, values);
        FOR_GROUP(store(to + first + at, values[at / LANES], LANES))
    }
    if (first < count) {
        float rest[GROUP];
        decode_rest(encoding, from, first, count, rest);
        memcpy(to + first, rest, (size_t)(count - first) * sizeof *to);
    }
}

static void encode_float32(void *to, const float *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof *from);
}

static void encode_bfloat16(void *to, const float *from, int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        ((uint16_t *)to)[index] = narrow_to_bfloat16(from[index]);
}

static void encode_float16(void *to, const float *from, int64_t count)
{
    int64_t index = 0;
#if VECTOR_BYTES >= 32
    for (; index + LANES <= count; index += LANES) {
#if VECTOR_BYTES == 32
        __m128i halves = _mm256_cvtps_ph(load(from + index, LANES), _MM_FROUND_TO_NEAREST_INT);
#else
        __m256i halves = _mm512_cvtps_ph(load(from + index, LANES), _MM_FROUND_TO_NEAREST_INT);
#endif
        memcpy((uint16_t *)to + index, &halves, sizeof halves);
    }
#endif
    for (; index < count; index++)
        ((uint16_t *)to)[index] = narrow_to_float16(from[index]);
}

/* Software prefetching of the rows that come next, since a row is too short a stream for the
 * hardware's. The address may lie past the weights, which a prefetch allows and pointer arithmetic
 * does not. */
INLINE void prefetch_group(enum encoding encoding, const uint8_t *row, int64_t first, int64_t ahead)
{
    const int64_t bytes = encoded_bytes(encoding, 256) / 8; /* about those of a group */
    uintptr_t address =
        (uintptr_t)row + (uintptr_t)(ahead + (int64_t)((uint64_t)first / GROUP) * bytes);
    for (int64_t line = 0; line < bytes; line += 64)
        __builtin_prefetch((const void *)(address + (uintptr_t)line), 0,
                           2); /* NOLINT(*-int-to-ptr) */
}

#define FOR_WEIGHT_ROWS _Pragma("GCC unroll 4") for (int row = 0; row < GEMV_ROWS; row++)

INLINE void dot(enum encoding encoding, float *results, const struct weight_rows *given,
                const float *x)
{
    const struct weight_rows weights = *given;
    const int64_t whole = whole_groups(weights.length);
    double totals[GEMV_ROWS] = {0};
    for (int64_t start = 0; start < whole; start += VALUES_PER_PARTIAL) {
        vector sums[GEMV_ROWS] = {0};
        for (int64_t first = start, end = minimum(start + VALUES_PER_PARTIAL, whole); first < end;
             first += GROUP) {
            FOR_WEIGHT_ROWS
            {
                vector values[GROUP_VECTORS];
                prefetch_group(encoding, weights.rows[row], first, weights.ahead);
                decode_group(encoding, weights.rows[row], first, values);
                FOR_GROUP(sums[row] = multiply_add(values[at / LANES], load(x + first + at, LANES),
                                                   sums[row]))
            }
        }
        FOR_WEIGHT_ROWS totals[row] += sum_of_lanes(sums[row]);
    }
    for (int row = 0; row < GEMV_ROWS; row++) {
        float rest[GROUP];
        if (whole < weights.length)
            decode_rest(encoding, weights.rows[row], whole, weights.length, rest);
        for (int64_t index = whole; index < weights.length; index++)
            totals[row] += (double)rest[index - whole] * x[index];
        results[row] = (float)totals[row];
    }
}

INLINE void axpy(enum encoding encoding, float *totals, const struct weight_rows *given,
                 const float *factors)
{
    const struct weight_rows weights = *given;
    const int64_t whole = whole_groups(weights.length);
    vector factor[GEMV_ROWS];
    FOR_WEIGHT_ROWS factor[row] = splat(factors[row]);
    for (int64_t first = 0; first < whole; first += GROUP) {
        vector sums[GROUP_VECTORS], values[GROUP_VECTORS];
        FOR_GROUP(sums[at / LANES] = load(totals + first + at, LANES))
        FOR_WEIGHT_ROWS
        {
            prefetch_group(encoding, weights.rows[row], first, weights.ahead);
            decode_group(encoding, weights.rows[row], first, values);
            FOR_GROUP(sums[at / LANES] =
                          multiply_add(values[at / LANES], factor[row], sums[at / LANES]))
        }
        FOR_GROUP(store(totals + first + at, sums[at / LANES], LANES))
    }
    for (int row = 0; row < GEMV_ROWS && whole < weights.length; row++) {
        float rest[GROUP];
        decode_rest(encoding, weights.rows[row], whole, weights.length, rest);
        FOR_GROUP(store(totals + whole + at,
                        multiply_add(load(rest + at, LANES), splat(factors[row]),
                                     load(totals + whole + at, LANES)),
                        LANES))
    }
}

#define CODEC(constant, name, ...)                                                                \
    static void decode_##name##_run(float *to, const void *from, int64_t count)                   \
    {                                                                                             \
        decode(ENCODED_##name, to, from, count);                                                  \
    }                                                                                             \
    static void dot_##name(float *sums, const struct weight_rows *weights, const float *x)        \
    {                                                                                             \
        dot(ENCODED_##name, sums, weights, x);                                                    \
    }                                                                                             \
    static void axpy_##name(float *sums, const struct weight_rows *weights, const float *factors) \
    {                                                                                             \
        axpy(ENCODED_##name, sums, weights, factors);                                             \
    }

FOR_EACH_ENCODING(CODEC)

#define ENTRY(name, encode) \
    [ENCODED_##name] = {decode_##name##_run, encode, dot_##name, axpy_##name},
#define BLOCK_ENTRY(constant, name, ...) ENTRY(name, NULL)

/* clang-format off */
const struct codec_kernels VARIANT(codec) = {{
    ENTRY(float32, encode_float32)
    ENTRY(float16, encode_float16)
    ENTRY(bfloat16, encode_bfloat16)
    EBB_FOR_EACH_BLOCK_TYPE(BLOCK_ENTRY)
}};
/* clang-format on */
