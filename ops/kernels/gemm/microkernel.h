/* The register-tiled core of our own matrix products, and the copies that feed it.
 *
 * A tile is TILE_ROWS rows of the result, a few vectors wide. It takes the left operand an element
 * at a time, by rows, by columns or through tables. It takes the right one a vector at a time, from
 * panels. Sizes, strides and offsets count elements.
 */
#ifndef OPS_KERNELS_GEMM_MICROKERNEL_H
#define OPS_KERNELS_GEMM_MICROKERNEL_H

#include "ops/kernels/gemm/matrix.h"
#include "ops/kernels/machine.h"

/* LINE elements fill whole cache lines in either precision, and whole vectors at every level. */
enum { TILE_ROWS = 6, LINE = 16 };

/* A matrix cut into panels that are each one tile wide, with rows padded to whole vectors. */
struct panels {
    const void *data;
    int64_t row_stride, panel_stride;
};

/* result = left * right, plus either the bias or what the result held. */
struct block {
    int64_t rows, columns, depth;
    void *result;
    int64_t result_stride;
    const int32_t *result_offsets; /* of each row, in place of the stride; or NULL */
    const void *bias;              /* one per column, or NULL */
    bool adding;

    const void *left;
    int64_t row_stride, depth_stride; /* one of them is 1, unless its size is */
    /* Both or neither. In place of the strides, an element lies at the sum of these. */
    const int32_t *row_offsets, *depth_offsets;

    struct panels right;
    /* What the caller will read next, with column strides of 1, or no rows. It is prefetched a
     * little per tile, while the arithmetic hides the wait. */
    struct matrix ahead[2];
};

struct tiles_kernels {
    int64_t lanes, panel_width;
    void (*multiply)(const struct block *block);
    struct panels (*pack_panels)(void *buffer, const struct matrix *right);
    /* Each takes a matrix with a column stride of 1, and writes its rows or its columns. */
    void (*copy)(void *to, int64_t to_stride, const struct matrix *from);
    void (*transpose)(void *to, int64_t to_stride, const struct matrix *from);
};

DECLARE_KERNELS(tiles);

static inline int64_t round_up(int64_t count, int64_t multiple)
{
    return divide_up(count, multiple) * multiple;
}

/* The length of the fewest equal parts that are each within `longest`. */
static inline int64_t even_part(int64_t count, int64_t longest, int64_t multiple)
{
    return count <= longest ? count
                            : round_up(divide_up(count, divide_up(count, longest)), multiple);
}

/* A stride for rows of `count` with which a column spreads over the cache, as it would not at a
 * power of two. */
static inline int64_t spread_stride(int64_t count)
{
    return (divide_up(count, LINE) | 1) * LINE;
}

/* The elements that pack_panels writes for each row of a matrix. */
static inline int64_t packed_columns(const struct tiles_kernels *kernels, int64_t columns)
{
    return round_up(columns,
                    columns < kernels->panel_width ? kernels->lanes : kernels->panel_width);
}

#endif
