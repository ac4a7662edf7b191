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

const struct bitmask_kernels VARIANT(bitmask) = {pack, expand, zero_inside, scale_outside,
                                                 zero_outside};
