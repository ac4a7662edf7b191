/* The loops that make the bfloat16 pairs of gemm/pairs.h. Built for AVX-512 only. */
#include "ops/kernels/gemm/pairs.h"

#include "ops/kernels/vector/simd.h"

INLINE __m512i load_halves(const uint16_t *from, int lanes)
{
    return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((__mmask16)((1u << lanes) - 1), from));
}

static void interleave(void *destination, int64_t to_stride, const struct matrix *low,
                       const void *high)
{
    const struct matrix source = *low;
    for (int64_t row = 0; row < source.rows; row++) {
        const int64_t first = row * source.row_stride;
        real *to = (real *)destination + row * to_stride;
        FOR_VECTORS(source.columns, {
            __m512i words = load_halves((const uint16_t *)source.data + first + index, lanes);
            if (high)
                words |= _mm512_slli_epi32(
                    load_halves((const uint16_t *)high + first + index, lanes), 16);
            store(to + index, (vector)words, lanes);
        });
    }
}

static void copy(void *destination, int64_t to_stride, const struct matrix *matrix)
{
    const struct matrix source = *matrix;
    for (int64_t row = 0; row < source.rows; row++) {
        const uint16_t *from = (const uint16_t *)source.data + row * source.row_stride;
        real *to = (real *)destination + row * to_stride;
        FOR_VECTORS((source.columns + 1) / 2, {
            const int64_t halves = minimum(2L * LANES, source.columns - 2 * index);
            const __mmask32 present = (__mmask32)((1ull << halves) - 1);
            store(to + index, (vector)_mm512_maskz_loadu_epi16(present, from + 2 * index), lanes);
        });
    }
}

const struct pair_kernels ebbi_pair_kernels = {interleave, copy};
