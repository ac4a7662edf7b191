/* bfloat16 products by AVX512-BF16's dot product instruction, vdpbf16ps.
 *
 * A pair is a 32-bit word that holds two bfloat16 neighbours along K, the earlier in its low half.
 * An odd K is padded with a zero. The instruction multiplies two pairs and adds both products to a
 * float32 sum. So a product of pairs is a float32 GEMM with half the K and another microkernel, and
 * code that only moves elements, as packing and im2col do, takes pairs as if they were floats.
 *
 * The instruction takes subnormal operands and sums as zero. */
#ifndef OPS_KERNELS_GEMM_PAIRS_H
#define OPS_KERNELS_GEMM_PAIRS_H

#include "ops/kernels/gemm/microkernel.h"

/* Whether this machine multiplies pairs. Nothing else here may be used unless it does. */
bool ebbi_multiplies_pairs(struct machine machine);

/* The GEMM kernels for a floating dtype, or those whose A and B are pairs and whose C is float32.
 */
const struct gemm_kernels *ebbi_gemm_kernels(struct machine machine, ebb_dtype dtype,
                                             bool of_pairs);

/* The pairs along each row of a bfloat16 matrix, which is row-major or column-major. They are read
 * in place if they are aligned words already. Otherwise they go to `buffer`, which must hold the
 * product of spread_stride of the result's two sizes. */
struct matrix ebbi_pair_rows(struct matrix from, void *buffer);

/* Packs a bfloat16 B as panels of pairs. `buffer` is as for ebbi_pair_rows, on one panel. */
struct panels ebbi_pack_pairs(struct matrix right, void *panels, void *buffer);

/* C = A B for a bfloat16 A, if the product is thin: K and N are within these bounds, and A and C
 * are row-major with no gaps. It gives the microkernel's bits. Returns false for any other product.
 */
enum { THIN_K = 16, THIN_N = 8 };
bool ebbi_multiply_thin_pairs(struct matrix result, struct matrix left, struct panels right);

/* Pairs a bfloat16 array along `dim`, on all threads. `to` is float32, with half the size there. */
void ebbi_pair_array(struct machine machine, const ebb_array *to, const ebb_array *from, int dim);

/* vector/pairs.c. Matrices have a column stride of 1, and `to_stride` counts pairs. */
struct pair_kernels {
    /* to[i][j] = (low[i][j], high[i][j]). `high` has the strides of `low`, or is NULL for zeros. */
    void (*interleave)(void *to, int64_t to_stride, const struct matrix *low, const void *high);
    /* to[i][j] = (from[i][2 j], from[i][2 j + 1]) */
    void (*copy)(void *to, int64_t to_stride, const struct matrix *from);
    void (*multiply_thin)(float *result, const struct matrix *left, struct panels right,
                          int64_t columns);
};

extern const struct pair_kernels ebbi_pair_kernels;

/* vector/microkernel.c, as built for pairs. */
void ebbi_pairs_macrokernel(const struct gemm_block *block);

#endif
