/* Interleaving planes into vector lanes (the nChw16c layout of oneDNN), and back. Arithmetic on an
 * interleaved buffer fills every lane, however small the planes are and whatever the windows'
 * stride is. */
#include "ops/kernels/conv/lanes.h"

#include "ops/kernels/vector/transpose.h"
#if PRECISION == 32
#include "ops/kernels/vector/decode.h"
#endif

#define REAL_DTYPE BY_PRECISION(EBB_FLOAT32, EBB_FLOAT64)

/* Planes are read this many bytes ahead: a hardware prefetcher is slow to pick up a short run in
 * each of many planes. */
enum { AHEAD = 256 };
enum { SQUARE = LANES * LANES };

#if PRECISION == 32
INLINE vector load_halves(ebb_dtype dtype, const uint8_t *from)
{
    return dtype == EBB_FLOAT16 ? load_float16(from)
                                : vector_of_bits((unsigned_bits)load_uint16(from) << 16);
}

static __attribute__((noinline)) void pad_halves(uint16_t *halves, const char *from, int lanes)
{
    memset(halves, 0, LANES * sizeof *halves);
    memcpy(halves, from, (size_t)lanes * sizeof *halves);
}
#endif

/* Reads `lanes` elements of a floating dtype. */
INLINE vector load_as(ebb_dtype dtype, const char *from, int lanes)
{
#if PRECISION == 32
    if (dtype != EBB_FLOAT32) {
        uint16_t halves[LANES];
        if (lanes < LANES)
            pad_halves(halves, from, lanes);
        return load_halves(dtype, lanes < LANES ? (const uint8_t *)halves : (const uint8_t *)from);
    }
#endif
    return load((const real *)from, lanes);
}

/* Converts a square to another dtype, which is no wider. The compiler vectorises these loops.
 */
static SMALL_IF_PORTABLE __attribute__((noinline)) void convert(ebb_dtype dtype, void *restrict to,
                                                                const real *restrict from)
{
    if (dtype == EBB_UINT8)
        for (int64_t index = 0; index < SQUARE; index++)
            ((uint8_t *)to)[index] = (uint8_t)(int32_t)from[index];
    if (dtype == EBB_INT32)
        for (int64_t index = 0; index < SQUARE; index++)
            ((int32_t *)to)[index] = (int32_t)from[index];
#if PRECISION == 32
    if (dtype == EBB_BFLOAT16)
        for (int64_t index = 0; index < SQUARE; index++)
            ((uint16_t *)to)[index] = narrow_to_bfloat16(from[index]);
    for (int64_t index = 0; dtype == EBB_FLOAT16 && index < SQUARE; index += LANES) {
#if VECTOR_BYTES == 64
        const __m256i halves =
            _mm512_cvtps_ph(load(from + index, LANES), _MM_FROUND_TO_NEAREST_INT);
#elif VECTOR_BYTES == 32
        const __m128i halves =
            _mm256_cvtps_ph(load(from + index, LANES), _MM_FROUND_TO_NEAREST_INT);
#else
        uint16_t halves[LANES];
        for (int place = 0; place < LANES; place++)
            halves[place] = narrow_to_float16(from[index + place]);
#endif
        memcpy((uint16_t *)to + index, &halves, sizeof halves);
    }
#endif
}

/* Transposes a contiguous square of LANES by LANES elements. */
INLINE void transpose_square(real *to, const real *from)
{
#pragma GCC unroll 1
    for (int64_t first = 0; first < LANES; first += SEGMENT)
        transpose_segments(to + first * LANES, LANES, from + first, LANES);
}

/* The address may lie past the planes, which a prefetch allows and pointer arithmetic does not. */
INLINE void prefetch_ahead(const char *run)
{
    __builtin_prefetch((const void *)((uintptr_t)run + AHEAD), 0, 2); /* NOLINT(*-int-to-ptr) */
}

/* In a channels-last image, a pixel's channels are a vector already. */
static SMALL_IF_PORTABLE void copy_pixels(real *buffer, int64_t row_stride, struct planes from)
{
    for (int64_t row = 0; row < from.rows; row++) {
        const real *line = (const real *)from.data + row * from.row_stride;
        real *to = buffer + row * row_stride * LANES;
#pragma GCC unroll 4
        for (int64_t column = 0; column < from.columns; column++)
            store(to + column * LANES, load(line + column * from.column_stride, LANES), LANES);
    }
}

/* For other planes whose rows are not contiguous. `starts` has each plane's offset in bytes. */
static SMALL_IF_PORTABLE void interleave_by_pixels(real *buffer, int64_t row_stride,
                                                   struct planes from, const int64_t *starts)
{
    const int64_t size = item_size(from.dtype), count = minimum(from.count, LANES);
    const bool adjoin = from.plane_stride == 1 && from.count <= from.per_image;
    real gathered[LANES] = {0};
    for (int64_t row = 0; row < from.rows; row++)
        for (int64_t column = 0; column < from.columns; column++) {
            const char *pixel = (const char *)from.data +
                                (row * from.row_stride + column * from.column_stride) * size;
            real *to = buffer + (row * row_stride + column) * LANES;
            if (adjoin) {
                store(to, load_as(from.dtype, pixel, (int)from.count), LANES);
            } else if (from.dtype == REAL_DTYPE) {
                store(to, splat(0), LANES);
#pragma GCC unroll 1
                for (int64_t plane = 0; plane < count; plane++)
                    to[plane] = *(const real *)(pixel + starts[plane]);
            } else {
#pragma GCC unroll 1
                for (int64_t plane = 0; plane < count; plane++)
                    memcpy((char *)gathered + 2 * plane, pixel + starts[plane], 2);
                store(to, load_as(from.dtype, (const char *)gathered, LANES), LANES);
            }
        }
}

/* Reads a row of a square from each plane. */
INLINE void stage(real *square, const char *run, const int64_t *starts, struct planes from,
                  int pixels)
{
    if (from.dtype == REAL_DTYPE && pixels == LANES && from.count == LANES) {
#pragma GCC unroll 4
        for (int64_t plane = 0; plane < LANES; plane++) {
            prefetch_ahead(run + starts[plane]);
            store(square + plane * LANES, load((const real *)(run + starts[plane]), LANES), LANES);
        }
        return;
    }
    const int64_t count = minimum(from.count, LANES);
#pragma GCC unroll 1
    for (int64_t plane = 0; plane < count; plane++) {
        prefetch_ahead(run + starts[plane]);
        store(square + plane * LANES, load_as(from.dtype, run + starts[plane], pixels), LANES);
    }
}

/* Pixels pass through a square on the stack. That reads each cache line once, which matters when
 * the planes' stride maps them all to one cache set. Rows that adjoin in the planes are read as one
 * run, so that narrow planes fill the square too. A run's last square overlaps the one before it,
 * and only its segments with new pixels are transposed. */
static SMALL_IF_PORTABLE void interleave_by_squares(real *buffer, int64_t row_stride,
                                                    struct planes from, const int64_t *starts)
{
    _Alignas(64) real square[SQUARE];
#pragma GCC unroll 1
    for (int64_t plane = from.count; plane < LANES; plane++)
        store(square + plane * LANES, splat(0), LANES);
    const int64_t run_rows = from.row_stride == from.columns ? from.rows : 1;
    const int64_t length = run_rows * from.columns, size = item_size(from.dtype);
    const int64_t width = row_stride == from.columns ? length : from.columns;
    const int64_t gap = row_stride - from.columns;
    const int pixels = (int)minimum(LANES, length);
    for (int64_t row = 0; row < from.rows; row += run_rows) {
        int64_t at = row * row_stride, left_in_row = width;
        for (int64_t next = 0; next < length; next += LANES) {
            const int64_t first = minimum(next, length - pixels);
            stage(square, (const char *)from.data + (row * from.row_stride + first) * size, starts,
                  from, pixels);
            for (int64_t pixel = next - first; pixel < pixels;) {
                int64_t step = 1;
                if (left_in_row >= SEGMENT && pixel + SEGMENT <= pixels) {
                    transpose_segments(buffer + at * LANES, LANES, square + pixel, LANES);
                    step = SEGMENT;
                } else {
                    _Alignas(64) real turned[SEGMENT * LANES];
                    const int64_t start = minimum(pixel, LANES - SEGMENT);
                    transpose_segments(turned, LANES, square + start, LANES);
                    step = minimum(left_in_row, pixels - pixel);
#pragma GCC unroll 1
                    for (int64_t index = 0; index < SEGMENT - 1 && index < step; index++)
                        store(buffer + (at + index) * LANES,
                              load(turned + (pixel - start + index) * LANES, LANES), LANES);
                }
                pixel += step;
                at += step;
                left_in_row -= step;
                if (left_in_row == 0) {
                    left_in_row = width;
                    at += gap;
                }
            }
        }
    }
}

static SMALL_IF_PORTABLE void interleave(void *buffer, int64_t row_stride,
                                         const struct planes *from)
{
    if (from->plane_stride == 1 && from->count == LANES && from->dtype == REAL_DTYPE &&
        (from->per_image >= LANES || from->image_stride == from->per_image)) {
        copy_pixels(buffer, row_stride, *from);
        return;
    }
    int64_t starts[LANES] = {0};
#pragma GCC unroll 1
    for (int64_t plane = 0, image = 0, channel = 0; plane < from->count; plane++) {
        starts[plane] =
            (image * from->image_stride + channel * from->plane_stride) * item_size(from->dtype);
        if (++channel == from->per_image) {
            channel = 0;
            image++;
        }
    }
    (from->column_stride == 1 ? interleave_by_squares : interleave_by_pixels)(buffer, row_stride,
                                                                              *from, starts);
}

/* A copy of a constant size is one instruction, and one of a variable size is a call. */
INLINE void store_converted(char *to, const char *from, int pixels, int64_t size)
{
    if (pixels == LANES && size == 1)
        memcpy(to, from, LANES);
    else if (pixels == LANES && size == 2)
        memcpy(to, from, (size_t)2 * LANES);
    else
        memcpy(to, from, (size_t)(pixels * size));
}

/* A run's last square overlaps the one before it, since masked stores are slow on some CPUs. Whole
 * segments of planes that need no conversion are transposed straight into place. */
static SMALL_IF_PORTABLE __attribute__((noinline)) void
deinterleave_run(struct planes to, const real *from, int64_t length)
{
    _Alignas(64) real square[SQUARE], turned[SQUARE];
    const int pixels = (int)minimum(length, LANES);
    const bool converts = to.dtype != REAL_DTYPE;
    const int64_t direct = pixels == LANES && !converts ? to.count / SEGMENT * SEGMENT : 0;
    for (int64_t plane = 0; plane < direct; plane += SEGMENT)
        for (int64_t next = 0; next < length; next += LANES) {
            const int64_t first = minimum(next, length - LANES);
            transpose_segments((real *)to.data + plane * to.plane_stride + first, to.plane_stride,
                               from + first * LANES + plane, LANES);
        }
    if (direct == to.count)
        return;
    if (pixels < LANES) {
#pragma GCC unroll 1
        for (int64_t pixel = 0; pixel < LANES; pixel++)
            store(square + pixel * LANES, load(from + minimum(pixel, pixels - 1) * LANES, LANES),
                  LANES);
        from = square;
    }
    _Alignas(64) char converted[sizeof turned];
    const int64_t size = item_size(to.dtype);
    for (int64_t next = 0; next < length; next += LANES) {
        const int64_t first = minimum(next, length - pixels);
        transpose_square(turned, from + first * LANES);
        if (converts)
            convert(to.dtype, converted, turned);
#pragma GCC unroll 1
        for (int64_t plane = direct; plane < to.count; plane++) {
            char *run = (char *)to.data + (plane * to.plane_stride + first) * size;
            if (converts)
                store_converted(run, converted + plane * LANES * size, pixels, size);
            else
                store((real *)run, load(turned + plane * LANES, LANES), pixels);
        }
    }
}

static SMALL_IF_PORTABLE void deinterleave(const struct planes *to, const void *buffer,
                                           int64_t row_stride)
{
    if (to->plane_stride == 1 && to->dtype == REAL_DTYPE) { /* planes of one pixel */
        store(to->data, load(buffer, LANES), (int)to->count);
        return;
    }
    if (to->plane_stride == 1 && to->dtype == EBB_UINT8) {
        for (int64_t plane = 0, count = to->count; plane < count; plane++)
            ((uint8_t *)to->data)[plane] = (uint8_t)(int32_t)((const real *)buffer)[plane];
        return;
    }
    const bool adjoin = to->row_stride == to->columns && row_stride == to->columns;
    const int64_t run_rows = adjoin ? to->rows : 1;
    for (int64_t row = 0; row < to->rows; row += run_rows) {
        struct planes run = *to;
        run.data = (char *)to->data + row * to->row_stride * item_size(to->dtype);
        deinterleave_run(run, (const real *)buffer + row * row_stride * LANES,
                         run_rows * to->columns);
    }
}

const struct lanes_kernels VARIANT(lanes) = {LANES, interleave, deinterleave};
