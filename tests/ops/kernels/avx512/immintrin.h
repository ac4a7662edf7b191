/* Stands in for the compiler's header, so that the AVX-512 kernels run on any x86 machine. The
 * compiler lowers their 64-byte vectors to what it has. Here are the intrinsics that they use, a
 * lane at a time, as Intel's manual defines them. A masked lane is never touched, as in hardware.
 */
#ifndef TESTS_OPS_KERNELS_AVX512_IMMINTRIN_H
#define TESTS_OPS_KERNELS_AVX512_IMMINTRIN_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "runtime/half.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */

typedef float __m128 __attribute__((vector_size(16)));
typedef float __m256 __attribute__((vector_size(32)));
typedef float __m512 __attribute__((vector_size(64)));
typedef double __m512d __attribute__((vector_size(64)));
typedef uint64_t __m128i __attribute__((vector_size(16)));
typedef uint64_t __m256i __attribute__((vector_size(32)));
typedef uint64_t __m512i __attribute__((vector_size(64)));

enum { _CMP_GE_OQ, _CMP_LE_OQ };
enum {
    _MM_FROUND_TO_NEAREST_INT,
    _MM_FROUND_TO_NEG_INF,
    _MM_FROUND_TO_POS_INF,
    _MM_FROUND_TO_ZERO
};
enum { _MM_FROUND_NO_EXC = 8 };

#define STAND_IN static __attribute__((noinline, unused))
#define EACH(type) for (unsigned i = 0; i < 64 / sizeof(type); i++)

#define LANEWISE(vector, type, name, expression, ...) \
    STAND_IN vector _mm512_##name(__VA_ARGS__)        \
    {                                                 \
        vector result = {0};                          \
        EACH(type) result[i] = (expression);          \
        return result;                                \
    }

/* The unpacks work within each 16 bytes. */
#define UNPACKED(type, half)                                                    \
    (i % 2 ? b : a)[i - i % (16 / sizeof(type)) + (half) * (8 / sizeof(type)) + \
                    i % (16 / sizeof(type)) / 2]

#define INTRINSICS(vector, type, s, f)                                                        \
    LANEWISE(vector, type, maskz_loadu_##s, on >> i & 1 ? from[i] : 0, unsigned on,           \
             const type *from)                                                                \
    LANEWISE(vector, type, fmadd_##s, fma##f(a[i], b[i], c[i]), vector a, vector b, vector c) \
    LANEWISE(vector, type, sqrt_##s, sqrt##f(a[i]), vector a)                                 \
    LANEWISE(vector, type, max_##s, a[i] > b[i] ? a[i] : b[i], vector a, vector b)            \
    LANEWISE(vector, type, min_##s, a[i] < b[i] ? a[i] : b[i], vector a, vector b)            \
    LANEWISE(vector, type, unpacklo_##s, UNPACKED(type, 0), vector a, vector b)               \
    LANEWISE(vector, type, unpackhi_##s, UNPACKED(type, 1), vector a, vector b)               \
    LANEWISE(vector, type, roundscale_##s,                                                    \
             ((type(*[])(type)){nearbyint##f, floor##f, ceil##f, trunc##f})[mode & 3](a[i]),  \
             vector a, int mode)                                                              \
    STAND_IN void _mm512_mask_storeu_##s(type *to, unsigned on, vector a)                     \
    {                                                                                         \
        EACH(type) if (on >> i & 1) to[i] = a[i];                                             \
    }                                                                                         \
    STAND_IN unsigned _mm512_mask_cmp_##s##_mask(unsigned on, vector a, vector b, int test)   \
    {                                                                                         \
        unsigned bits = 0;                                                                    \
        EACH(type) bits |= (unsigned)(test == _CMP_GE_OQ ? a[i] >= b[i] : a[i] <= b[i]) << i; \
        return bits & on;                                                                     \
    }                                                                                         \
    STAND_IN unsigned _mm512_cmp_##s##_mask(vector a, vector b, int test)                     \
    {                                                                                         \
        return _mm512_mask_cmp_##s##_mask(~0u, a, b, test);                                   \
    }

INTRINSICS(__m512, float, ps, f)
INTRINSICS(__m512d, double, pd, )

LANEWISE(__m512i, uint64_t, set1_epi64, value, uint64_t value)
LANEWISE(__m512i, uint64_t, mul_epu32, (a[i] & UINT32_MAX) * (b[i] & UINT32_MAX), __m512i a,
         __m512i b)

STAND_IN unsigned _mm512_movepi32_mask(__m512i a)
{
    unsigned bits = 0;
    EACH(uint32_t) bits |= (unsigned)(a[i / 2] >> (i % 2 ? 63 : 31) & 1) << i;
    return bits;
}

#define ELEMENT(type, vector) (((const type *)&(vector))[i])
#define CONVERSION(name, result_type, element_type, expression, ...)          \
    STAND_IN result_type name(__VA_ARGS__)                                    \
    {                                                                         \
        result_type result;                                                   \
        for (int i = 0; i < (int)(sizeof result / sizeof(element_type)); i++) \
            ((element_type *)&result)[i] = (element_type)(expression);        \
        return result;                                                        \
    }

CONVERSION(_mm512_cvtepu8_epi64, __m512i, int64_t, ELEMENT(uint8_t, a), __m128i a)
CONVERSION(_mm512_cvtepu8_epi32, __m512i, int32_t, ELEMENT(uint8_t, a), __m128i a)
CONVERSION(_mm512_cvtepi8_epi32, __m512i, int32_t, ELEMENT(int8_t, a), __m128i a)
CONVERSION(_mm512_cvtepu16_epi32, __m512i, int32_t, ELEMENT(uint16_t, a), __m256i a)
CONVERSION(_mm512_cvtph_ps, __m512, float, widen_float16(ELEMENT(uint16_t, a)), __m256i a)
CONVERSION(_mm512_cvtps_ph, __m256i, uint16_t, narrow_to_float16(a[i]), __m512 a, int rounding)
CONVERSION(_mm512_permutexvar_ps, __m512, float, a[ELEMENT(int32_t, places) & 15], __m512i places,
           __m512 a)
CONVERSION(_mm_loadu_si128, __m128i, uint8_t, ((const uint8_t *)from)[i], const void *from)

STAND_IN __m256i _mm256_loadu_si256(const void *from)
{
    __m256i result;
    memcpy(&result, from, sizeof result);
    return result;
}

/* These move bits that may be halves of doubles, and so use no floating arithmetic. */
STAND_IN __m128 _mm_loadu_ps(const float *from)
{
    __m128 result;
    memcpy(&result, from, sizeof result);
    return result;
}

STAND_IN __m256 _mm256_set_m128(__m128 high, __m128 low)
{
    __m256 result;
    memcpy(&result, (__m128[]){low, high}, sizeof result);
    return result;
}

STAND_IN __m512 _mm512_insertf32x8(__m512 a, __m256 part, int place)
{
    memcpy((char *)&a + place * sizeof part, &part, sizeof part);
    return a;
}

STAND_IN __m512 _mm512_castps256_ps512(__m256 low)
{
    return _mm512_insertf32x8((__m512){0} + NAN, low, 0); /* the high half is undefined */
}

/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

#undef EACH

#endif
