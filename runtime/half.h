/* Conversions between float32 and the 16-bit formats, float16 (IEEE half precision) and
 * bfloat16. They round to the nearest, with ties to even. They use selects and no branches, so
 * that loops over them are vectorised. */
#ifndef RUNTIME_HALF_H
#define RUNTIME_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Shifts right, rounding. A carry out of the mantissa rightly raises the exponent. */
static inline uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static inline float widen_bfloat16(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

static inline uint16_t narrow_to_bfloat16(float value)
{
    uint32_t bits = bits_of_float(value);
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : round_off(bits, 16));
}

/* What turns float16's exponent into float32's, in the latter's place. */
#define REBIAS ((uint32_t)(127 - 15) << 23)

static inline float widen_float16(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffu;
    uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * REBIAS : REBIAS);
    uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24f);
    return float_of_bits((magnitude < 0x400 ? subnormal : bits) | (half & 0x8000u) << 16);
}

static inline uint16_t narrow_to_float16(float value)
{
    uint32_t magnitude = bits_of_float(value) & 0x7fffffff;
    /* A float32 near 0.5 has float16's smallest step, so this addition does the rounding. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5f) - bits_of_float(0.5f);
    uint32_t bits = magnitude < 0x38800000 ? subnormal : round_off(magnitude - REBIAS, 13);
    bits = magnitude > 0x7f800000 ? 0x7e00 : bits > 0x7c00 ? 0x7c00 : bits;
    return (uint16_t)(bits | (bits_of_float(value) >> 16 & 0x8000));
}

#endif
