/* Transposing in registers. Every level can shuffle within 16 bytes, which we call a piece. */
#ifndef OPS_KERNELS_VECTOR_TRANSPOSE_H
#define OPS_KERNELS_VECTOR_TRANSPOSE_H

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

#define PIECE BY_PRECISION(4, 2)

/* A piece from each of as many places, `stride` apart, as fill a vector. */
INLINE vector load_pieces(const real *from, int64_t stride)
{
#if VECTOR_BYTES == 16
    return load(from, LANES);
#else
#define PIECE_AT(number) _mm_loadu_ps((const float *)(from + (number)*stride))
    __m256 low = _mm256_set_m128(PIECE_AT(1), PIECE_AT(0));
#if VECTOR_BYTES == 32
    return (vector)low;
#else
    return (vector)_mm512_insertf32x8(_mm512_castps256_ps512(low),
                                      _mm256_set_m128(PIECE_AT(3), PIECE_AT(2)), 1);
#endif
#endif
}

/* In each piece, the lanes of the low or the high halves of `x` and `y` in turn. */
#if VECTOR_BYTES == 64
#define INTERLEAVED(x86, arm) BY_PRECISION(_mm512_unpack##x86##_ps, _mm512_unpack##x86##_pd)
#elif VECTOR_BYTES == 32
#define INTERLEAVED(x86, arm) BY_PRECISION(_mm256_unpack##x86##_ps, _mm256_unpack##x86##_pd)
#else
#define INTERLEAVED(x86, arm) BY_PRECISION(vzip##arm##q_f32, vzip##arm##q_f64)
#endif

/* LANES rows of PIECE elements become PIECE rows of LANES. */
INLINE void transpose_pieces(real *to, int64_t to_stride, const real *from, int64_t from_stride)
{
    vector rows[PIECE], mixed[PIECE];
    for (int row = 0; row < PIECE; row++)
        rows[row] = load_pieces(from + row * from_stride, PIECE * from_stride);
    for (int span = 1; span < PIECE; span *= 2) {
        for (size_t pair = 0; pair < PIECE / 2; pair++) {
            mixed[2 * pair] = INTERLEAVED(lo, 1)(rows[pair], rows[pair + PIECE / 2]);
            mixed[2 * pair + 1] = INTERLEAVED(hi, 2)(rows[pair], rows[pair + PIECE / 2]);
        }
        for (int row = 0; row < PIECE; row++)
            rows[row] = mixed[row];
    }
    for (int row = 0; row < PIECE; row++)
        store(to + row * to_stride, rows[row], LANES);
}

#else

#define PIECE 1

INLINE void transpose_pieces(real *to, int64_t to_stride, const real *from, int64_t from_stride)
{
    *to = *from;
}

#endif

#endif
