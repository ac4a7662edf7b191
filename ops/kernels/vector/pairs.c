/* The loops that make the bfloat16 pairs of gemm/pairs.h, and its thin product. Built for AVX-512
 * only. */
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

/* A vector holds several whole rows of C. One load fetches their rows of A, and for each step of K
 * a permutation puts each row's pair in that row's lanes. */
static void multiply_thin(float *result, const struct matrix *left, struct panels right,
                          int64_t columns)
{
    const int64_t k = left->columns, steps = divide_up(k, 2);
    const int64_t together = minimum(LANES / columns, 2L * LANES / k);
    mask row_start = {0}, column = {0};
    for (int lane = 0, row = 0; row < together; row++) {
        for (int index = 0; index < columns; index++, lane++) {
            row_start[lane] = row * (int)k;
            column[lane] = index;
        }
    }
    __m512i places[THIN_K / 2], factors[THIN_K / 2];
    __mmask32 present[THIN_K / 2];
    for (int step = 0; step < steps; step++) {
        const mask low = row_start + 2 * step;
        const vector row = load((const real *)right.data + step * right.row_stride, (int)columns);
        places[step] = (__m512i)(low | (low + 1) << 16);
        factors[step] = _mm512_permutexvar_epi32((__m512i)column, (__m512i)row);
        present[step] = 2 * step + 1 < k ? 0xffffffff : 0x55555555;
    }
    const uint16_t *from = left->data;
    for (int64_t first = 0, all = left->rows; first < all; first += together) {
        const int64_t rows = minimum(together, all - first);
        const __m512i halves =
            _mm512_maskz_loadu_epi16((__mmask32)((1ull << rows * k) - 1), from + first * k);
        __m512 sums = _mm512_setzero_ps();
        for (int step = 0; step < steps; step++) {
            const __m512i pairs =
                _mm512_maskz_permutexvar_epi16(present[step], places[step], halves);
            sums = _mm512_dpbf16_ps(sums, (__m512bh)pairs, (__m512bh)factors[step]);
        }
        store(result + first * columns, sums, (int)(rows * columns));
    }
}

const struct pair_kernels ebbi_pair_kernels = {interleave, copy, multiply_thin};
