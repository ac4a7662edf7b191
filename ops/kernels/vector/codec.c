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
    const uint8_t *from = row + encoded_bytes(encoding, first);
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

/* Runs a statement for each block of a row's values [begin, end), with `first` as its first value's
 * number and `offset` as its first byte's. */
#define FOR_BLOCKS(begin, end)                                                           \
    for (int64_t first = (begin), stop = (end), offset = encoded_bytes(encoding, first); \
         first < stop;                                                                   \
         first += (int64_t)groups_in_block(encoding) * GROUP, offset += bytes_in_block(encoding))

/* Likewise for each of its groups, whose first value is number `place`. */
#define FOR_GROUPS_IN_BLOCK                                                   \
    for (int64_t group = 0, place = first; group < groups_in_block(encoding); \
         group++, place += GROUP)

INLINE void decode(enum encoding encoding, float *restrict to, const uint8_t *from, int64_t count)
{
    FOR_BLOCKS (0, whole_groups(count)) {
        struct block block;
        unpack(encoding, &block, from + offset);
        FOR_GROUPS_IN_BLOCK
            FOR_GROUP(store(to + place + at, load_values(encoding, &block, group, at), LANES))
    }
    const int64_t first = whole_groups(count);
    if (block_values(encoding) == 1 && first > 0 && first < count) { /* the last group overlaps */
        struct block block;
        unpack(encoding, &block, from + encoded_bytes(encoding, count - GROUP));
        FOR_GROUP(store(to + count - GROUP + at, load_values(encoding, &block, 0, at), LANES))
    } else if (first < count) {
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
INLINE void prefetch_block(enum encoding encoding, const struct block *block, int64_t ahead)
{
    const uintptr_t address = (uintptr_t)block->bytes + (uintptr_t)ahead;
    for (int64_t line = 0; line < bytes_in_block(encoding); line += 64)
        /* NOLINTNEXTLINE(*-int-to-ptr) */
        __builtin_prefetch((const void *)(address + (uintptr_t)line), 0, 2);
}

/* The portable level is the reference, and unrolling would multiply its size. */
#define FOR_WEIGHT_ROWS UNROLLED_VECTORS for (int row = 0; row < GEMV_ROWS; row++)

INLINE void unpack_rows(enum encoding encoding, struct block *blocks,
                        const struct weight_rows *weights, int64_t offset)
{
    FOR_WEIGHT_ROWS {
        unpack(encoding, &blocks[row], weights->rows[row] + offset);
        prefetch_block(encoding, &blocks[row], weights->ahead);
    }
}

/* Whether values are their codes times a scale, which can then multiply many of them at once. */
INLINE bool is_scaled(enum encoding encoding)
{
    return block_values(encoding) > 1 && !has_minimum(encoding);
}

/* Adds the products of a group and x to the lanes of `sums`. */
INLINE vector add_products(enum encoding encoding, vector sums, const struct block *block,
                           int64_t group, const float *x)
{
    vector part = {0};
    FOR_GROUP({
        vector own = load(x + at, LANES);
        if (is_scaled(encoding)) {
            vector codes = load_codes(encoding, block, group, at);
            part = at % scale_run(encoding) ? multiply_add(codes, own, part) : codes * own;
            if ((at + LANES) % scale_run(encoding) == 0)
                sums = multiply_add(part, load_scale(encoding, block, group, at), sums);
        } else {
            sums = multiply_add(load_values(encoding, block, group, at), own, sums);
        }
    })
    return sums;
}

/* A horizontal sum by pairs, in float32. For short rows it is much of a dot product's cost. */
INLINE float fold_lanes(vector x)
{
#if VECTOR_BYTES
    typedef float quartet __attribute__((vector_size(16)));
    union {
        vector whole;
        quartet parts[LANES / 4];
    } split = {x};
    _Pragma("GCC unroll 2") for (int half = LANES / 8; half > 0; half /= 2)
        _Pragma("GCC unroll 2") for (int index = 0; index < half; index++)
            split.parts[index] += split.parts[half + index];
    return (split.parts[0][0] + split.parts[0][2]) + (split.parts[0][1] + split.parts[0][3]);
#else
    return x;
#endif
}

INLINE void dot(enum encoding encoding, float *results, const struct weight_rows *weights,
                const float *x)
{
    const int64_t whole = whole_groups(weights->length);
    double totals[GEMV_ROWS] = {0};
    for (int64_t start = 0; start < whole; start += VALUES_PER_PARTIAL) {
        vector sums[GEMV_ROWS] = {0};
        FOR_BLOCKS (start, minimum(start + VALUES_PER_PARTIAL, whole)) {
            struct block blocks[GEMV_ROWS];
            unpack_rows(encoding, blocks, weights, offset);
            FOR_GROUPS_IN_BLOCK
                FOR_WEIGHT_ROWS
                    sums[row] = add_products(encoding, sums[row], &blocks[row], group, x + place);
        }
        FOR_WEIGHT_ROWS
            totals[row] += fold_lanes(sums[row]);
    }
    for (int row = 0; row < GEMV_ROWS && whole < weights->length; row++) {
        float rest[GROUP];
        decode_rest(encoding, weights->rows[row], whole, weights->length, rest);
        for (int64_t index = whole; index < weights->length; index++)
            totals[row] += (double)rest[index - whole] * x[index];
    }
    FOR_WEIGHT_ROWS
        results[row] = (float)totals[row];
}

INLINE vector add_multiple(enum encoding encoding, vector sums, const struct block *block,
                           int64_t group, int64_t at, vector factor)
{
    if (is_scaled(encoding))
        return multiply_add(load_codes(encoding, block, group, at),
                            load_scale(encoding, block, group, at) * factor, sums);
    return multiply_add(load_values(encoding, block, group, at), factor, sums);
}

INLINE void axpy(enum encoding encoding, float *restrict totals, const struct weight_rows *given,
                 const float *factors)
{
    const struct weight_rows weights = *given;
    const int64_t whole = whole_groups(weights.length);
    vector factor[GEMV_ROWS];
    FOR_WEIGHT_ROWS
        factor[row] = splat(factors[row]);
    FOR_BLOCKS (0, whole) {
        struct block blocks[GEMV_ROWS];
        unpack_rows(encoding, blocks, &weights, offset);
        FOR_GROUPS_IN_BLOCK {
            vector sums[GROUP_VECTORS];
            FOR_GROUP(sums[at / LANES] = load(totals + place + at, LANES))
            FOR_WEIGHT_ROWS
                FOR_GROUP(sums[at / LANES] = add_multiple(encoding, sums[at / LANES], &blocks[row],
                                                          group, at, factor[row]))
            FOR_GROUP(store(totals + place + at, sums[at / LANES], LANES))
        }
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

static double dot_of_floats(const float *x, const float *y, int64_t count)
{
    double sum = 0;
    ADD_UP(sum, count, load(x + index, lanes) * load(y + index, lanes))
    return sum;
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
}, dot_of_floats};
/* clang-format on */
