/* Decoding one group of 32 values, of any encoding, into float32 vectors. Every decoded value is
 * exact, except that a K-quant's last multiply-add rounds once. With a constant encoding, all of
 * this inlines into straight code, and the vectors stay in registers. */
#ifndef OPS_KERNELS_VECTOR_DECODE_H
#define OPS_KERNELS_VECTOR_DECODE_H

#include "ops/kernels/codec.h"
#include "ops/kernels/vector/simd.h"

enum { GROUP_VECTORS = GROUP / LANES };

#if VECTOR_BYTES
#define UNROLLED_VECTORS _Pragma("GCC unroll 8")
#else
#define UNROLLED_VECTORS
#endif

/* Runs `statement` for each vector of a group, with `at` as its first value's place. */
#define FOR_GROUP(statement)                                       \
    UNROLLED_VECTORS for (int64_t at = 0; at < GROUP; at += LANES) \
    {                                                              \
        statement;                                                 \
    }

/* Defines load_TYPE, which reads a vector's worth of small integers into 32-bit lanes. GCC splits
 * such a conversion into halves, so x86 names the instruction. */
#if VECTOR_BYTES >= 32
#define BY_WIDTH(avx2, avx512) (BY_WIDTH_EXPANDED(VECTOR_BYTES, avx2, avx512))
#define BY_WIDTH_EXPANDED(bytes, avx2, avx512) BY_WIDTH_JOINED(bytes, avx2, avx512)
#define BY_WIDTH_JOINED(bytes, avx2, avx512) BY_WIDTH_##bytes(avx2, avx512)
#define BY_WIDTH_32(avx2, avx512) avx2
#define BY_WIDTH_64(avx2, avx512) avx512
#define LOAD_BYTES(from) BY_WIDTH(_mm_loadl_epi64, _mm_loadu_si128)((const __m128i *)(from))
#define LOAD_HALVES(from) BY_WIDTH(_mm_loadu_si128, _mm256_loadu_si256)((const void *)(from))
#define WIDENING_LOAD(type, x86, loaded)                                                       \
    INLINE mask load_##type(const uint8_t *from)                                               \
    {                                                                                          \
        return (mask)BY_WIDTH(_mm256_cvt##x86##_epi32, _mm512_cvt##x86##_epi32)(loaded(from)); \
    }
#elif VECTOR_BYTES
#define WIDENING_LOAD(type, x86, loaded)                                       \
    INLINE mask load_##type(const uint8_t *from)                               \
    {                                                                          \
        type##_t __attribute__((vector_size(LANES * sizeof(type##_t)))) small; \
        memcpy(&small, from, sizeof small);                                    \
        return __builtin_convertvector(small, mask);                           \
    }
#else
#define WIDENING_LOAD(type, x86, loaded)         \
    INLINE mask load_##type(const uint8_t *from) \
    {                                            \
        type##_t small;                          \
        memcpy(&small, from, sizeof small);      \
        return (mask)small;                      \
    }
#endif

WIDENING_LOAD(uint8, epu8, LOAD_BYTES)
WIDENING_LOAD(int8, epi8, LOAD_BYTES) /* NOLINT(*-signed-char-misuse,cert-str34-c) */
WIDENING_LOAD(uint16, epu16, LOAD_HALVES)

#if VECTOR_BYTES
typedef uint32_t unsigned_bits __attribute__((vector_size(VECTOR_BYTES)));
#define AS_REAL(integers) __builtin_convertvector(integers, vector)
#else
typedef uint32_t unsigned_bits;
#define AS_REAL(integers) ((real)(integers))
#endif

INLINE vector vector_of_bits(unsigned_bits bits)
{
    vector value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A block's scale, which is a float16, in every lane. Tables spare the vector units, which bound
 * the speed of decoding, every conversion of a scale. */
INLINE vector load_scale(const uint8_t *from)
{
    uint16_t half = 0;
    memcpy(&half, from, sizeof half);
    return splat(ebbi_scale_tables.of_float16[half]);
}

INLINE vector small_factor(int8_t factor)
{
    return splat(ebbi_scale_tables.of_int8[(uint8_t)factor]);
}

/* A count from 0 to 7 in every lane. A shift by a vector costs less than one by a variable. */
INLINE mask shift_count(int count)
{
#define SIXTEEN(n)                                     \
    {                                                  \
        n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n \
    }
    static const _Alignas(64)
        int32_t counts[8][16] = {SIXTEEN(0), SIXTEEN(1), SIXTEEN(2), SIXTEEN(3),
                                 SIXTEEN(4), SIXTEEN(5), SIXTEEN(6), SIXTEEN(7)};
    mask lanes;
    memcpy(&lanes, counts[count], sizeof lanes);
    return lanes;
}

/* scale * code + shift, for the code in each lane's low 4 bits; and scale * (code - 8). AVX-512 has
 * a lane for each code, and so looks the values up. */
#if VECTOR_BYTES == 64
#define CODES ((vector){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

INLINE vector scale_nibbles(mask bytes, vector scale, vector shift)
{
    return _mm512_permutexvar_ps((__m512i)bytes, multiply_add(CODES, scale, shift));
}

INLINE vector scale_centred_nibbles(mask bytes, vector scale)
{
    return _mm512_permutexvar_ps((__m512i)bytes, (CODES - 8) * scale);
}
#else
INLINE vector scale_nibbles(mask bytes, vector scale, vector shift)
{
    return multiply_add(AS_REAL(bytes & 15), scale, shift);
}

INLINE vector scale_centred_nibbles(mask bytes, vector scale)
{
    return scale_nibbles(bytes, scale, scale * -8);
}
#endif

INLINE vector load_float16(const uint8_t *from)
{
#if VECTOR_BYTES >= 32
    return BY_WIDTH(_mm256_cvtph_ps, _mm512_cvtph_ps)(LOAD_HALVES(from));
#elif VECTOR_BYTES
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
#else
    return widen_float16((uint16_t)load_uint16(from));
#endif
}

/* Q4_0 and Q5_0 keep value j in the low half of byte j, and value j + 16 in its high half. A
 * lane's higher bits may be set. */
INLINE mask load_nibbles(const uint8_t *codes, int64_t at)
{
    mask bytes = load_uint8(codes + at % 16);
    return at < 16 ? bytes : (mask)((unsigned_bits)bytes >> 4);
}

/* Q5_0's fifth bits, each moved to its value's lane and to its place there. */
INLINE mask load_fifth_bits(const uint8_t *from, int64_t at)
{
    static const uint32_t places[GROUP] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                           11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                           22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    uint32_t word = 0;
    unsigned_bits place;
    memcpy(&word, from, sizeof word);
    memcpy(&place, places + at, sizeof place);
    return (mask)((word + (unsigned_bits){0}) >> place << 4 & 16);
}

/* A Q4_K block is two float16s, for the scales and for the minima; 12 bytes with a 6-bit scale and
 * minimum for each group; and the codes, in which two groups share 32 bytes. Q5_K has its fifth
 * bits before the codes, with a bit of each of 32 bytes for each group. */
INLINE void decode_with_minimum(const uint8_t *block, int group, bool has_fifth_bit, vector *values)
{
    const uint8_t *packed = block + 4 + group % 4, *fifths = block + 16;
    const uint8_t *codes = fifths + (has_fifth_bit + (int64_t)group / 2) * GROUP;
    int factor = group < 4 ? packed[0] & 63 : (packed[8] & 15) | packed[0] >> 6 << 4;
    int least = group < 4 ? packed[4] & 63 : packed[8] >> 4 | packed[4] >> 6 << 4;
    vector scale = load_scale(block) * small_factor((int8_t)factor);
    vector shift = load_scale(block + 2) * small_factor((int8_t)-least);
    FOR_GROUP({
        mask code = load_uint8(codes + at) >> shift_count(group % 2 * 4);
        if (has_fifth_bit)
            code = (code & 15) | (load_uint8(fifths + at) << 4 >> shift_count(group) & 16);
        values[at / LANES] = has_fifth_bit ? multiply_add(AS_REAL(code), scale, shift)
                                           : scale_nibbles(code, scale, shift);
    })
}

/* A Q6_K block is 128 bytes of low nibbles, 64 bytes of high pairs of bits, an int8 scale for each
 * 16 values, and a float16. Each half of the block has half of each of the first two parts. */
INLINE void decode_q6_k(const uint8_t *block, int64_t group, vector *values)
{
    const uint8_t *low = block + group / 4 * 64 + group % 2 * GROUP,
                  *high = block + 128 + group / 4 * GROUP;
    const int8_t *factors = (const int8_t *)block + 192 + 2 * group;
    const mask low_shift = shift_count((int)(group % 4 / 2 * 4)),
               high_shift = shift_count((int)(group % 4 * 2));
    const vector scale = load_scale(block + 208);
    const vector scales[] = {scale * small_factor(factors[0]), scale * small_factor(factors[1])};
    FOR_GROUP({
        mask code = (load_uint8(low + at) >> low_shift & 15) |
                    (load_uint8(high + at) << 4 >> high_shift & 48);
        values[at / LANES] = AS_REAL(code - 32) * scales[at / 16];
    })
}

/* Where the block lies that has a row's value number `first`. */
INLINE const uint8_t *block_at(enum encoding encoding, const uint8_t *row, int64_t first)
{
    return row + encoded_bytes(encoding, first);
}

/* Decodes a row's values from number `first` on, which is a multiple of GROUP. */
INLINE void decode_group(enum encoding encoding, const uint8_t *row, int64_t first, vector *values)
{
    const uint8_t *block = block_at(encoding, row, first);
    const int group = (int)((uint64_t)first / GROUP % 8);
    if (encoding == ENCODED_float32) {
        FOR_GROUP(values[at / LANES] = load((const real *)block + at, LANES))
    } else if (encoding == ENCODED_float16) {
        FOR_GROUP(values[at / LANES] = load_float16(block + 2 * at))
    } else if (encoding == ENCODED_bfloat16) {
        FOR_GROUP(values[at / LANES] =
                      vector_of_bits((unsigned_bits)load_uint16(block + 2 * at) << 16))
    } else if (encoding == ENCODED_q8_0) {
        const vector scale = load_scale(block);
        FOR_GROUP(values[at / LANES] = AS_REAL(load_int8(block + 2 + at)) * scale)
    } else if (encoding == ENCODED_q4_0) {
        const vector scale = load_scale(block);
        FOR_GROUP(values[at / LANES] = scale_centred_nibbles(load_nibbles(block + 2, at), scale))
    } else if (encoding == ENCODED_q5_0) {
        const vector scale = load_scale(block), shift = scale * -16;
        FOR_GROUP(values[at / LANES] = multiply_add(
                      AS_REAL((load_nibbles(block + 6, at) & 15) | load_fifth_bits(block + 2, at)),
                      scale, shift))
    } else if (encoding == ENCODED_q6_k) {
        decode_q6_k(block, group, values);
    } else {
        decode_with_minimum(block, group, encoding == ENCODED_q5_k, values);
    }
}

#endif
