/* Bitmask kernels: packing elements into a bit each, expanding the bits again, and gating a
 * gradient by them, as the backward of ReLU, leaky ReLU and clamp does. */
#include "ops/kernels/loops/bitmask.h"

#include "ops/kernels/vector/simd.h"

INLINE uint64_t bits_within(vector x, vector low, vector high)
{
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_mask_cmp_ps_mask, _mm512_mask_cmp_pd_mask)(
        BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, low, _CMP_GE_OQ), x, high,
        _CMP_LE_OQ);
#else
    mask within = MASK(x >= low) & MASK(x <= high);
#if VECTOR_BYTES == 32
    return (uint64_t)BY_PRECISION(_mm256_movemask_ps, _mm256_movemask_pd)((vector)within);
#elif VECTOR_BYTES
    uint64_t bits = 0;
    for (int index = 0; index < LANES; index++)
        bits |= (uint64_t)(within[index] & 1) << index;
    return bits;
#else
    return (uint64_t)within & 1;
#endif
#endif
}

/* A lane mask from the LANES bits that begin at bit `position`. */
INLINE mask lanes_of(const uint8_t *bits, int64_t position)
{
    uint32_t word = 0;
    memcpy(&word, bits + (position >> 3), sizeof word);
    real_bits own = (real_bits)(word >> (position & 7) & 0xffff);
#if VECTOR_BYTES
    static const real_bits powers[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                         256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    mask power;
    memcpy(&power, powers, sizeof power);
    return MASK((power & own) != 0);
#else
    return MASK(own & 1);
#endif
}

static void pack(void *job, int64_t begin, int64_t end, int part)
{
    const struct packing packing = *(const struct packing *)job;
    vector low = splat((real)packing.low), high = splat((real)packing.high);
    for (int64_t word = begin; word < end; word++) {
        const real *elements = (const real *)packing.elements + word * WORD_BITS;
        uint64_t bits = 0;
        FOR_VECTORS(minimum(WORD_BITS, packing.count - word * WORD_BITS),
                    bits |= bits_within(load(elements + index, lanes), low, high) << index);
        packing.words[word] = bits;
    }
}

static void expand(void *job, int64_t begin, int64_t end, int part)
{
    const struct packing packing = *(const struct packing *)job;
    const uint8_t *bits = (const uint8_t *)(packing.words + begin);
    real *elements = (real *)packing.elements + begin * WORD_BITS;
    FOR_VECTORS(minimum(end * WORD_BITS, packing.count) - begin * WORD_BITS,
                store(elements + index,
                      choose(lanes_of(bits, index), splat((real)packing.high), splat(NAN)), lanes));
}

#define GATING_KERNEL(name, inside, outside)                                                      \
    static void name(const struct chunk *chunk)                                                   \
    {                                                                                             \
        const struct gating gating = *(const struct gating *)chunk->parameters;                   \
        const real *gradient = chunk->operands[1];                                                \
        real *result = chunk->operands[0];                                                        \
        int64_t first = gating.offset + chunk->position;                                          \
        FOR_VECTORS(chunk->count, vector x = load(gradient + index, lanes);                       \
                    store(result + index,                                                         \
                          choose(lanes_of(gating.bits, first + index), inside, outside), lanes)); \
    }

GATING_KERNEL(zero_inside, splat(0), x)
GATING_KERNEL(scale_outside, x, (x * (real)gating.slope))
GATING_KERNEL(zero_outside, x, splat(0))

/* Eight bools in each lane. */
#if VECTOR_BYTES
enum { OCTETS = VECTOR_BYTES / 8 };
typedef uint64_t octets __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t octet_bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t octet_bits __attribute__((vector_size(OCTETS)));
#define LOW_BYTES(x) __builtin_convertvector(x, octet_bits)
#else
enum { OCTETS = 1 };
typedef uint64_t octets;
typedef uint8_t octet_bits;
#define LOW_BYTES(x) ((octet_bits)(x))
#endif

/* Bit i of byte i. */
#define OWN_BITS 0x8040201008040201u

/* All ones in each byte that is not 0. */
INLINE octets nonzero_bytes(octets x)
{
#if VECTOR_BYTES
    return (octets)((octet_bytes)x != 0);
#else
    const uint64_t low_seven = 0x7f7f7f7f7f7f7f7fu;
    return ((((x & low_seven) + low_seven) | x) >> 7 & 0x0101010101010101u) * 0xff;
#endif
}

static void pack_bools(uint8_t *bits, const uint8_t *bools, int64_t words)
{
    for (int64_t byte = 0; byte < 8 * words; byte += OCTETS) {
        octets x;
        memcpy(&x, bools + 8 * byte, sizeof x);
        x = nonzero_bytes(x) & OWN_BITS;
        x |= x >> 32;
        x |= x >> 16;
        const octet_bits packed = LOW_BYTES(x | x >> 8);
        memcpy(bits + byte, &packed, sizeof packed);
    }
}

static void expand_bools(uint8_t *bools, const uint8_t *bits, int64_t words)
{
    static const uint64_t places[] = {0, 8, 16, 24, 32, 40, 48, 56};
    octets shifts;
    memcpy(&shifts, places, sizeof shifts);
    for (int64_t byte = 0; byte < 8 * words; byte += OCTETS) {
        uint64_t some = 0;
        memcpy(&some, bits + byte, OCTETS);
        octets x = (some + (octets){0}) >> shifts & 0xff;
        x |= x << 8;
        x |= x << 16;
        x = nonzero_bytes((x | x << 32) & OWN_BITS) & 0x0101010101010101u;
        memcpy(bools + 8 * byte, &x, sizeof x);
    }
}

const struct bitmask_kernels VARIANT(bitmask) = {
    pack, expand, zero_inside, scale_outside, zero_outside, pack_bools, expand_bools};
