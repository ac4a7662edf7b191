/* In-register matrix transposition. Every instruction set can shuffle within a 128-bit segment of a
 * vector, so the loads gather segments, and the shuffles never cross one. SEGMENT is the elements
 * in a segment. */
#ifndef OPS_KERNELS_VECTOR_TRANSPOSE_H
#define OPS_KERNELS_VECTOR_TRANSPOSE_H

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

#define SEGMENT BY_PRECISION(4, 2)

/* Fills a vector with segments that lie `stride` elements apart in memory. */
INLINE vector load_segments(const real *from, int64_t stride)
{
#if VECTOR_BYTES == 16
    return load(from, LANES);
#else
#define SEGMENT_AT(number) _mm_loadu_ps((const float *)(from + (number)*stride))
    __m256 low = _mm256_set_m128(SEGMENT_AT(1), SEGMENT_AT(0));
#if VECTOR_BYTES == 32
    return (vector)low;
#else
    return (vector)_mm512_insertf32x8(_mm512_castps256_ps512(low),
                                      _mm256_set_m128(SEGMENT_AT(3), SEGMENT_AT(2)), 1);
#endif
#endif
}

/* Interleaves the low halves, or the high halves, of each segment of two vectors. */
#if VECTOR_BYTES == 64
#define INTERLEAVED(x86, arm) BY_PRECISION(_mm512_unpack##x86##_ps, _mm512_unpack##x86##_pd)
#elif VECTOR_BYTES == 32
#define INTERLEAVED(x86, arm) BY_PRECISION(_mm256_unpack##x86##_ps, _mm256_unpack##x86##_pd)
#else
#define INTERLEAVED(x86, arm) BY_PRECISION(vzip##arm##q_f32, vzip##arm##q_f64)
#endif

/* Transposes LANES rows of SEGMENT elements into SEGMENT rows of LANES elements. */
INLINE void transpose_segments(real *to, int64_t to_stride, const real *from, int64_t from_stride)
{
    vector rows[SEGMENT], mixed[SEGMENT];
    for (int row = 0; row < SEGMENT; row++)
        rows[row] = load_segments(from + row * from_stride, SEGMENT * from_stride);
    for (int span = 1; span < SEGMENT; span *= 2) {
        for (size_t pair = 0; pair < SEGMENT / 2; pair++) {
            mixed[2 * pair] = INTERLEAVED(lo, 1)(rows[pair], rows[pair + SEGMENT / 2]);
            mixed[2 * pair + 1] = INTERLEAVED(hi, 2)(rows[pair], rows[pair + SEGMENT / 2]);
        }
        for (int row = 0; row < SEGMENT; row++)
            rows[row] = mixed[row];
    }
    for (int row = 0; row < SEGMENT; row++)
        store(to + row * to_stride, rows[row], LANES);
}

#else

#define SEGMENT 1

INLINE void transpose_segments(real *to, int64_t to_stride, const real *from, int64_t from_stride)
{
    *to = *from;
}

#endif

#endif
