/* The GEMM microkernel's interface, and the packing routines that feed it.
 *
 * As in BLIS, the microkernel holds an MR x NR tile of C in vector registers, and adds one outer
 * product to it per step of K: MR elements of A, each broadcast, times NR elements of a row of B. B
 * comes from packed panels. Unlike in BLIS, A is read where it lies, through strides or through
 * tables of offsets, which lets a direct convolution use an image as A.
 *
 * Sizes, strides and offsets count elements. */
#ifndef OPS_KERNELS_GEMM_MICROKERNEL_H
#define OPS_KERNELS_GEMM_MICROKERNEL_H

#include "ops/kernels/gemm/matrix.h"
#include "ops/kernels/machine.h"

/* MR is the rows of a tile; its columns, NR, depend on the CPU level and the precision. LINE
 * elements fill whole cache lines in either precision, and whole vectors at every level. */
enum { MR = 6, LINE = 16 };

/* A packed B: panels of K rows and at most NR columns, which BLIS calls micro-panels. The
 * microkernel loads whole vectors from a panel's rows, so those are padded to whole vectors. */
struct panels {
    const void *data;
    int64_t row_stride, panel_stride;
};

/* The macrokernel's arguments: one cache block of C = A B, plus either the bias or C's old
 * contents. */
struct gemm_block {
    int64_t rows, columns, k; /* M, N and K */
    void *result;
    int64_t result_stride;
    const int32_t *result_offsets; /* of each row of C, in place of the stride; or NULL */
    const void *bias;              /* one per column, or NULL */
    bool adding;                   /* C += A B, and the bias is ignored */

    const void *left;
    int64_t row_stride, k_stride; /* one of the two is 1, unless A's size along it is 1 */
    /* Both tables or neither. With them, A[i][j] is left[row_offsets[i] + k_offsets[j]], and the
     * strides are ignored. */
    const int32_t *row_offsets, *k_offsets;

    struct panels right;
    /* Memory that the caller will use next: matrices with a column stride of 1, or with no rows.
     * The macrokernel prefetches a little of each per tile, so that arithmetic hides the
     * latency. */
    struct matrix ahead[2];
};

struct gemm_kernels {
    int64_t lanes, panel_width; /* the elements of a vector, and NR */
    void (*macrokernel)(const struct gemm_block *block);
    struct panels (*pack_panels)(void *buffer, const struct matrix *right);
    /* Both take a matrix with a column stride of 1. `to_stride` is the row stride of the copy, or
     * of the transposed copy. */
    void (*copy)(void *to, int64_t to_stride, const struct matrix *from);
    void (*transpose)(void *to, int64_t to_stride, const struct matrix *from);
};

DECLARE_KERNELS(gemm);

static inline int64_t round_up(int64_t count, int64_t multiple)
{
    return divide_up(count, multiple) * multiple;
}

/* A block size: cuts `count` into the fewest parts of at most `longest`, and evens them out so that
 * the last is no sliver. If there are several, their size is a multiple of `multiple`. */
static inline int64_t even_part(int64_t count, int64_t longest, int64_t multiple)
{
    return count <= longest ? count
                            : round_up(divide_up(count, divide_up(count, longest)), multiple);
}

/* A leading dimension for rows of `count` elements: an odd multiple of LINE. With a power of two,
 * the elements of a column would all compete for the same few cache sets. */
static inline int64_t spread_stride(int64_t count)
{
    return (divide_up(count, LINE) | 1) * LINE;
}

/* The elements that pack_panels needs for each row of a B with so many columns, padding
 * included. */
static inline int64_t packed_columns(const struct gemm_kernels *kernels, int64_t columns)
{
    return round_up(columns,
                    columns < kernels->panel_width ? kernels->lanes : kernels->panel_width);
}

#endif
