/* The portable SIMD layer, with which one source serves every CPU level and precision.
 *
 * The build sets LEVEL, VECTOR_BYTES and PRECISION. A `vector` is a GCC and Clang vector of `real`,
 * on which C's operators work; at the portable level it is one `real`, and the kernels are plain C.
 * A loop's tail goes through the same code as its body, with fewer lanes, so that a result never
 * depends on where a thread's part or a buffer ends. */
#ifndef OPS_KERNELS_VECTOR_SIMD_H
#define OPS_KERNELS_VECTOR_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if VECTOR_BYTES >= 32
#include <immintrin.h>
#elif VECTOR_BYTES == 16
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))

/* The name of this build's table, as machine.h expects it. */
#define VARIANT(name) VARIANT_EXPANDED(name, LEVEL, PRECISION)
#define VARIANT_EXPANDED(name, level, precision) VARIANT_JOINED(name, level, precision)
#define VARIANT_JOINED(name, level, precision) ebbi_##name##_##level##_##precision

#if PRECISION == 32
typedef float real;
typedef int32_t real_bits;
#define BY_PRECISION(single, double) single
#else
typedef double real;
typedef int64_t real_bits;
#define BY_PRECISION(single, double) double
#endif

#if VECTOR_BYTES
#define LANES (VECTOR_BYTES * 8 / PRECISION)
typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
/* What a comparison gives: all ones or all zeros in each lane. */
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES)));
#define MASK(comparison) ((mask)(comparison))
#else
#define LANES 1
typedef real vector;
typedef real_bits mask;
#define MASK(comparison) (-(mask)(comparison))
#endif

/* Runs `statement` for each vector of `count` elements, with `index` at the vector's first element
 * and `lanes` as its length. `lanes` is a compile-time constant except in the tail. */
#define FOR_VECTORS(count, statement)                    \
    do {                                                 \
        int64_t index = 0, total = (count);              \
        for (; index + LANES <= total; index += LANES) { \
            const int lanes = LANES;                     \
            statement;                                   \
        }                                                \
        if (index < total) {                             \
            const int lanes = (int)(total - index);      \
            statement;                                   \
        }                                                \
    } while (0)

INLINE vector splat(real value)
{
    return value - (vector){0}; /* not +, which would lose the sign of -0 */
}

INLINE vector choose(mask condition, vector yes, vector no)
{
#if VECTOR_BYTES
    return (vector)((condition & (mask)yes) | (~condition & (mask)no));
#else
    return condition ? yes : no;
#endif
}

INLINE mask first_lanes(int lanes)
{
#if VECTOR_BYTES
    static const real_bits numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    mask number;
    memcpy(&number, numbers, sizeof number);
    return MASK(number < (real_bits)lanes);
#else
    return MASK(lanes > 0);
#endif
}

/* Reads `lanes` elements and no more. The other lanes are 0. */
INLINE vector load(const real *from, int lanes)
{
    vector value = {0};
    if (lanes == LANES) {
        memcpy(&value, from, sizeof value);
        return value;
    }
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)((1u << lanes) - 1, from);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_maskload_ps, _mm256_maskload_pd)(from, (__m256i)first_lanes(lanes));
#else
    memcpy(&value, from, (size_t)lanes * sizeof *from);
    return value;
#endif
}

/* As load, with `padding` in the other lanes. */
INLINE vector load_padded(const real *from, int lanes, real padding)
{
    vector value = load(from, lanes);
    return lanes == LANES ? value : choose(first_lanes(lanes), value, splat(padding));
}

INLINE void store(real *to, vector value, int lanes)
{
    if (lanes == LANES) {
        memcpy(to, &value, sizeof value);
        return;
    }
#if VECTOR_BYTES == 64
    BY_PRECISION(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, (1u << lanes) - 1, value);
#elif VECTOR_BYTES == 32
    BY_PRECISION(_mm256_maskstore_ps, _mm256_maskstore_pd)(to, (__m256i)first_lanes(lanes), value);
#else
    memcpy(to, &value, (size_t)lanes * sizeof *to);
#endif
}

INLINE real lane(vector value, int index)
{
#if VECTOR_BYTES
    return value[index];
#else
    return value;
#endif
}

/* a * b + c: an FMA, except at the portable level. The build contracts nothing by itself, so that
 * every compiler rounds alike. */
INLINE vector multiply_add(vector a, vector b, vector c)
{
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, c);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c);
#elif VECTOR_BYTES == 16
    return BY_PRECISION(vfmaq_f32, vfmaq_f64)(c, a, b);
#else
    return a * b + c;
#endif
}

INLINE vector square_root(vector x)
{
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_sqrt_ps, _mm512_sqrt_pd)(x);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_sqrt_ps, _mm256_sqrt_pd)(x);
#elif VECTOR_BYTES == 16
    return BY_PRECISION(vsqrtq_f32, vsqrtq_f64)(x);
#else
    return BY_PRECISION(sqrtf, sqrt)(x);
#endif
}

/* These two give `x` if either is NaN, as x86's instructions give their second operand. */
INLINE vector at_least(vector x, vector bound)
{
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_max_ps, _mm512_max_pd)(bound, x);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_max_ps, _mm256_max_pd)(bound, x);
#else
    return choose(MASK(x < bound), bound, x);
#endif
}

INLINE vector at_most(vector x, vector bound)
{
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_min_ps, _mm512_min_pd)(bound, x);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_min_ps, _mm256_min_pd)(bound, x);
#else
    return choose(MASK(x > bound), bound, x);
#endif
}

INLINE bool all_lanes(mask condition)
{
#if VECTOR_BYTES == 32
    return _mm256_movemask_epi8((__m256i)condition) == -1;
#elif VECTOR_BYTES == 16
    return vminvq_u32((uint32x4_t)condition) != 0;
#elif VECTOR_BYTES == 64
    return _mm512_movepi32_mask((__m512i)condition) == 0xffff;
#else
    return condition != 0;
#endif
}

INLINE mask is_nan(vector x)
{
    return MASK(x != x); /* NOLINT(misc-redundant-expression) */
}

/* These two give NaN if either is. */
INLINE vector greater(vector x, vector y)
{
    return choose(is_nan(y), y, at_least(x, y));
}

INLINE vector lesser(vector x, vector y)
{
    return choose(is_nan(y), y, at_most(x, y));
}

INLINE vector magnitude(vector x)
{
#if VECTOR_BYTES
    return (vector)((mask)x & ~(mask)splat((real)-0.0));
#else
    return BY_PRECISION(fabsf, fabs)(x);
#endif
}

/* Reads `lanes` bools. */
INLINE mask load_flags(const uint8_t *from, int lanes)
{
#if VECTOR_BYTES
    uint8_t __attribute__((vector_size(LANES))) bytes = {0};
    memcpy(&bytes, from, (size_t)lanes);
    return MASK(__builtin_convertvector(bytes, mask) != 0);
#else
    return MASK(*from != 0);
#endif
}

/* Rounds to a whole number. The arguments name the rounding mode for x86, Arm and libm. */
#if VECTOR_BYTES == 64
#define ROUNDED(x, x86, arm, libm)                           \
    BY_PRECISION(_mm512_roundscale_ps, _mm512_roundscale_pd) \
    (x, _MM_FROUND_TO_##x86 | _MM_FROUND_NO_EXC)
#elif VECTOR_BYTES == 32
#define ROUNDED(x, x86, arm, libm) \
    BY_PRECISION(_mm256_round_ps, _mm256_round_pd)(x, _MM_FROUND_TO_##x86 | _MM_FROUND_NO_EXC)
#elif VECTOR_BYTES == 16
#define ROUNDED(x, x86, arm, libm) BY_PRECISION(arm##q_f32, arm##q_f64)(x)
#else
#define ROUNDED(x, x86, arm, libm) BY_PRECISION(libm##f, libm)(x)
#endif

/* A horizontal sum, by pairs: in a chain, each addition would wait for the one before. */
INLINE double sum_of_lanes(vector x)
{
    double terms[LANES];
    for (int index = 0; index < LANES; index++)
        terms[index] = lane(x, index);
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int index = 0; index < half; index++)
            terms[index] += terms[half + index];
    return terms[0];
}

enum { PER_LINE = 64 / sizeof(real) };

/* Software prefetching, for runs that begin where the hardware prefetcher cannot guess. */
INLINE void prefetch_run(const real *from, int64_t count)
{
    for (int64_t index = 0; index < count; index += PER_LINE)
        __builtin_prefetch(from + index);
}

/* Blocked summation: adds `term`, over `count` elements, to the double `sum`. `term` is a vector
 * expression in `index` and `lanes`, as for FOR_VECTORS, and must be 0 in its unused lanes. The
 * accumulators are emptied into `sum` every 128 vectors, so that a long sum keeps its digits. */
#define ADD_UP(sum, count, term)                                                                   \
    for (int64_t start = 0, stop = (count); start < stop; start += 128 * (int64_t)LANES) {         \
        vector partial = splat(0), other = splat(0);                                               \
        int64_t index = start,                                                                     \
                limit = stop - start < 128 * (int64_t)LANES ? stop : start + 128 * (int64_t)LANES; \
        _Pragma("GCC unroll 2") for (; index + LANES <= limit; index += LANES)                     \
        {                                                                                          \
            const int lanes = LANES;                                                               \
            vector added = other + (term);                                                         \
            other = partial; /* two sums take turns, so that neither waits */                      \
            partial = added;                                                                       \
        }                                                                                          \
        if (index < limit) {                                                                       \
            const int lanes = (int)(limit - index);                                                \
            other += (term);                                                                       \
        }                                                                                          \
        (sum) += sum_of_lanes(partial + other);                                                    \
    }

#endif
