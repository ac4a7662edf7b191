/* Decoding values of any encoding into float32 vectors, a group of 32 at a time. Every decoded
 * value is exact, except that a K-quant's last multiply-add rounds once. With a constant encoding,
 * all of this inlines into straight code. */
#ifndef OPS_KERNELS_VECTOR_DECODE_H
#define OPS_KERNELS_VECTOR_DECODE_H

#include "ops/kernels/vector/simd.h"
#include "ops/kernels/vector/unpack.h"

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
WIDENING_LOAD(int8, epi8, LOAD_BYTES)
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

/* The low or high half of each lane's byte, less 8. AVX-512 has a lane for each code, and looks
 * them up. Elsewhere one OR fills the other half and adds an exponent at which the wanted half
 * counts in ones. That makes a float of the code plus a constant, which is exact to subtract. */
INLINE vector centred_nibbles(unsigned_bits bytes, bool is_high)
{
#if VECTOR_BYTES == 64
    const vector table = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    return _mm512_permutexvar_ps((__m512i)(is_high ? bytes >> 4 : bytes), table);
#else
    const uint32_t fill = is_high ? bits_of_float(0x1p19f) | 0x0f : bits_of_float(0x1p23f) | 0xf0;
    return vector_of_bits(bytes | fill) - (float_of_bits(fill) + 8);
#endif
}

/* The values from place `at` on of a block's group, before their scale and shift. */
INLINE vector load_codes(enum encoding encoding, const struct block *block, int64_t group,
                         int64_t at)
{
    if (encoding == ENCODED_float32)
        return load((const real *)block->bytes + at, LANES);
    if (encoding == ENCODED_float16)
        return load_float16(block->bytes + 2 * at);
    if (encoding == ENCODED_bfloat16)
        return vector_of_bits((unsigned_bits)load_uint16(block->bytes + 2 * at) << 16);
    if (encoding == ENCODED_q4_0)
        return centred_nibbles((unsigned_bits)load_uint8(block->bytes + 2 + at % 16), at >= 16);
    return AS_REAL(
        load_int8(encoding == ENCODED_q8_0 ? block->bytes + 2 + at : block->codes[group] + at));
}

/* How many neighbouring values share a scale. */
INLINE int64_t scale_run(enum encoding encoding)
{
    return encoding == ENCODED_q6_k ? 16 : GROUP;
}

INLINE vector load_scale(enum encoding encoding, const struct block *block, int64_t group,
                         int64_t at)
{
    return splat(block_values(encoding) == GROUP
                     ? half_at(block->bytes)
                     : block->scales[(group * GROUP + at) / scale_run(encoding)]);
}

INLINE vector load_values(enum encoding encoding, const struct block *block, int64_t group,
                          int64_t at)
{
    vector codes = load_codes(encoding, block, group, at);
    if (block_values(encoding) == 1)
        return codes;
    vector scale = load_scale(encoding, block, group, at);
    return has_minimum(encoding) ? multiply_add(codes, scale, splat(block->shifts[group]))
                                 : codes * scale;
}

#endif
