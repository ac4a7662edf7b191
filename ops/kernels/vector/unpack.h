/* Unpacking GGUF's quantized blocks: each value's bits are gathered into a signed byte, and the
 * scales become floats. Gathering takes the same instructions for a vector of bytes as for one of
 * floats, which holds a quarter as many, so it is done before the codes are widened. */
#ifndef OPS_KERNELS_VECTOR_UNPACK_H
#define OPS_KERNELS_VECTOR_UNPACK_H

#include "ops/kernels/codec.h"
#include "ops/kernels/vector/simd.h"

enum { MOST_GROUPS = 8 };

/* A value is scale * code + shift. A plain encoding's block is one group here, and has only its
 * bytes. A block of one group keeps its scale there too, and Q8_0 and Q4_0 their codes. */
struct block {
    _Alignas(GROUP) uint8_t codes[MOST_GROUPS][GROUP];
    float scales[2 * MOST_GROUPS], shifts[MOST_GROUPS];
    const uint8_t *bytes;
};

typedef uint8_t group_bytes __attribute__((vector_size(GROUP), aligned(1), may_alias));
typedef uint8_t half_bytes __attribute__((vector_size(GROUP / 2), aligned(1), may_alias));
typedef uint64_t half_words __attribute__((vector_size(GROUP / 2)));

#define GROUP_AT(address) (*(const group_bytes *)(address))
#define FOR_UNROLLED(name, count) \
    _Pragma("GCC unroll 16") for (int64_t name = 0; name < (count); name++)

INLINE int groups_in_block(enum encoding encoding)
{
    return (int)divide_up(block_values(encoding), GROUP);
}

INLINE int64_t bytes_in_block(enum encoding encoding)
{
    return encoded_bytes(encoding, (int64_t)groups_in_block(encoding) * GROUP);
}

INLINE bool has_minimum(enum encoding encoding)
{
    return encoding == ENCODED_q4_k || encoding == ENCODED_q5_k;
}

/* A table spares the vector units, which bound the speed of decoding, the conversion. */
INLINE float half_at(const uint8_t *from)
{
    uint16_t half = 0;
    memcpy(&half, from, sizeof half);
    return ebbi_block_tables.of_float16[half];
}

/* Q4_0 and Q5_0 keep value j in the low half of byte j, and value j + 16 in its high half. Q5_0 has
 * its 32 fifth bits before those bytes. */
INLINE void unpack_q5_0(struct block *block)
{
    const uint8_t *fifths = block->bytes + 2;
    const uint64_t *high = ebbi_block_tables.of_fifth_bits;
    half_bytes pairs = *(const half_bytes *)(block->bytes + 6), *codes = (half_bytes *)block->codes;
    codes[0] = (pairs & 15) | (half_bytes)(half_words){high[fifths[0]], high[fifths[1]]};
    codes[1] = (pairs >> 4) | (half_bytes)(half_words){high[fifths[2]], high[fifths[3]]};
}

/* to = scale * factors, for eight signed bytes. */
INLINE void scale_factors(float *to, const void *factors, float scale)
{
#if VECTOR_BYTES == 32
    __m256i whole = _mm256_cvtepi8_epi32(_mm_loadl_epi64(factors));
    _mm256_storeu_ps(to, _mm256_cvtepi32_ps(whole) * scale);
#else
    for (int index = 0; index < 8; index++)
        to[index] = (float)((const int8_t *)factors)[index] * scale;
#endif
}

/* A Q4_K block is two float16s, for the scales and for the minima; 12 bytes with a 6-bit scale and
 * minimum for each group; and the codes, in which two groups share 32 bytes. Q5_K has its fifth
 * bits before the codes, with a bit of each of 32 bytes for each group. */
INLINE void unpack_with_minimum(struct block *block, bool has_fifth_bit)
{
    const uint8_t *fifths = block->bytes + 16, *pairs = fifths + (has_fifth_bit ? GROUP : 0);
    uint32_t packed[3];
    memcpy(packed, block->bytes + 4, sizeof packed);
    FOR_UNROLLED (part, 2) {
        uint32_t later = (packed[2] >> 4 * part & 0x0f0f0f0f) | (packed[part] >> 2 & 0x30303030);
        uint64_t factors = (packed[part] & 0x3f3f3f3f) | (uint64_t)later << 32;
        float scale = half_at(block->bytes + 2 * part);
        scale_factors(part ? block->shifts : block->scales, &factors, part ? -scale : scale);
    }
    FOR_UNROLLED (group, MOST_GROUPS) {
        group_bytes codes = GROUP_AT(pairs + group / 2 * GROUP) >> group % 2 * 4 & 15;
        if (has_fifth_bit)
            codes |=
                (group_bytes)((GROUP_AT(fifths) & (uint8_t)(1 << group)) == (uint8_t)(1 << group)) &
                16;
        *(group_bytes *)block->codes[group] = codes;
    }
}

/* A Q6_K block is 128 bytes of low nibbles, 64 bytes of high pairs of bits, an int8 scale for each
 * 16 values, and a float16. Each half of the block has half of each of the first two parts. */
INLINE void unpack_q6_k(struct block *block)
{
    const uint8_t *bytes = block->bytes;
    FOR_UNROLLED (part, 2)
        scale_factors(block->scales + 8 * part, bytes + 192 + 8 * part, half_at(bytes + 208));
    FOR_UNROLLED (group, MOST_GROUPS) {
        typedef uint32_t words __attribute__((vector_size(GROUP)));
        words low = (words)GROUP_AT(bytes + group / 4 * 64 + group % 2 * GROUP);
        words high = (words)GROUP_AT(bytes + 128 + group / 4 * GROUP);
        low = low >> group % 4 / 2 * 4 & 0x0f0f0f0f;
        high = (group % 4 == 3 ? high >> 2 : high << (4 - group % 4 * 2)) & 0x30303030;
        *(group_bytes *)block->codes[group] = (group_bytes)(low | high) - 32;
    }
}

INLINE void unpack(enum encoding encoding, struct block *block, const uint8_t *bytes)
{
    block->bytes = bytes;
    if (encoding == ENCODED_q5_0)
        unpack_q5_0(block);
    else if (encoding == ENCODED_q6_k)
        unpack_q6_k(block);
    else if (has_minimum(encoding))
        unpack_with_minimum(block, encoding == ENCODED_q5_k);
    else
        return;
    /* The codes must pass through memory: a load widens for free, and a register needs shuffles. */
    __asm__("" : "+m"(block->codes));
}

#endif
