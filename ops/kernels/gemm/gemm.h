/* Matrix products: with our own tiles, or with OpenBLAS where that suits better. */
#ifndef OPS_KERNELS_GEMM_GEMM_H
#define OPS_KERNELS_GEMM_GEMM_H

#include "ops/kernels/gemm/microkernel.h"
#include "ops/kernels/loops/walk.h"

/* result = start + left * right. */
struct gemm {
    ebb_dtype dtype;
    struct matrix result; /* row-major */
    struct matrix left, right;
    /* Without data it is 0. It may have strides of 0, for a bias, or be the result itself. */
    struct matrix start;
    /* Optional, for a right operand that serves many products: a copy from ebbi_pack_right of it,
     * or of a matrix whose first rows and columns it is. */
    struct panels panels;
};

/* Too small to gain from threads, scratch or blocks. */
enum { SMALL_SIDE = 32 };

static inline bool is_small_gemm(const struct gemm *gemm)
{
    return gemm->result.rows <= SMALL_SIDE && gemm->result.columns <= SMALL_SIDE &&
           gemm->left.columns <= SMALL_SIDE;
}

/* Whether a matrix lies by rows or by columns, as a product's operands must. */
bool ebbi_lies_evenly(const struct matrix *matrix);

/* The elements that ebbi_pack_right needs for a matrix of these sizes. With 0 it makes no copy. */
int64_t ebbi_packed_size(struct machine machine, ebb_dtype dtype, int64_t rows, int64_t columns);
struct panels ebbi_pack_right(struct machine machine, ebb_dtype dtype, struct matrix right,
                              void *buffer);

/* On the calling thread alone, and with no scratch: for operands that fit in its cache. */
void ebbi_gemm_here(struct machine machine, const struct gemm *gemm);

/* How many elements of scratch ebbi_gemm wants. It works with NULL too, more slowly and with
 * other rounding. */
int64_t ebbi_gemm_scratch(struct machine machine, const struct gemm *gemm);
void ebbi_gemm(struct machine machine, const struct gemm *gemm, void *scratch);

/* One product per position of `batch`, whose operands are the result, the left and the right. */
int64_t ebbi_batched_gemm_scratch(struct machine machine, const struct gemm *first,
                                  const struct walk *batch);
void ebbi_batched_gemm(struct machine machine, const struct gemm *first, const struct walk *batch,
                       void *scratch);

/* For the two files behind this header: one thread's product, and the scratch that it wants. */
int64_t ebbi_piece_scratch(struct machine machine, const struct gemm *gemm);
void ebbi_gemm_piece(struct machine machine, const struct gemm *gemm, void *scratch);

#endif
