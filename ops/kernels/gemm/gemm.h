/* GEMM, the general matrix multiplication: C = start + A B, where A is M x K and B is K x N.
 *
 * The layers, from the outside in:
 *
 *   parallel.c               gives each thread a piece: a part of C, or of K (split-K)
 *   gemm.c                   sends one thread's GEMM to OpenBLAS or to blocked.c
 *   blocked.c                cache blocking and packing, in the style of GotoBLAS and BLIS
 *   ../vector/microkernel.c  the MR x NR microkernel, the two loops around it, and the packing
 *
 * mixed.h has the products of 16-bit and quantized operands, and those with a few rows.
 *
 * No function here allocates. The caller asks how much scratch a GEMM wants and provides it, so
 * that the memory is counted. */
#ifndef OPS_KERNELS_GEMM_GEMM_H
#define OPS_KERNELS_GEMM_GEMM_H

#include "ops/kernels/gemm/microkernel.h"
#include "ops/kernels/loops/walk.h"

/* result = start + left * right. Comments call `left` A, `right` B and `result` C. */
struct gemm {
    ebb_dtype dtype;
    struct matrix result; /* row-major */
    struct matrix left, right;
    /* The addend, which is zero if its data is NULL. A bias has a stride of 0, and a GEMM that
     * accumulates has `result` itself here. */
    struct matrix start;
    /* Optional: B already packed by ebbi_pack_right, for a B that serves many GEMMs. The packed
     * matrix may be larger than B, if B is its top left corner. */
    struct panels panels;
    /* A and B hold the bfloat16 pairs of pairs.h. Only ebbi_gemm_on_this_thread takes those. */
    bool of_pairs;
};

/* A GEMM whose M, N and K are all within this gains nothing from threads, scratch or blocking. */
enum { SMALL_SIDE = 32 };

static inline bool is_small_gemm(const struct gemm *gemm)
{
    return gemm->result.rows <= SMALL_SIDE && gemm->result.columns <= SMALL_SIDE &&
           gemm->left.columns <= SMALL_SIDE;
}

/* Whether a matrix is row-major or column-major, with a leading dimension that BLAS accepts. A and
 * B must be. */
bool ebbi_has_blas_layout(const struct matrix *matrix);

/* Pre-packing of B. ebbi_packed_size gives the elements that `buffer` must hold. Where that is 0,
 * as at the portable level, ebbi_pack_right copies nothing and returns panels with no data. */
int64_t ebbi_packed_size(struct machine machine, ebb_dtype dtype, int64_t rows, int64_t columns);
struct panels ebbi_pack_right(struct machine machine, ebb_dtype dtype, struct matrix right,
                              void *buffer);

/* A GEMM on the calling thread alone, with no scratch. It is meant for operands that fit in that
 * thread's cache, and may be called from inside a parallel task. */
void ebbi_gemm_on_this_thread(struct machine machine, const struct gemm *gemm);

/* The parallel GEMM, and the elements of scratch that it wants. With NULL scratch it packs into the
 * stack and never uses split-K, so it may be slower and round differently. */
int64_t ebbi_gemm_scratch(struct machine machine, const struct gemm *gemm);
void ebbi_gemm(struct machine machine, const struct gemm *gemm, void *scratch);

/* Batched GEMM: one GEMM like `first` per position of `batch`. The walk's operands 0, 1 and 2 give
 * the offsets of C, A and B. */
int64_t ebbi_batched_gemm_scratch(struct machine machine, const struct gemm *first,
                                  const struct walk *batch);
void ebbi_batched_gemm(struct machine machine, const struct gemm *first, const struct walk *batch,
                       void *scratch);

/* What parallel.c calls in gemm.c: one thread's GEMM, and the elements of scratch that it wants. */
int64_t ebbi_serial_gemm_scratch(struct machine machine, const struct gemm *gemm);
void ebbi_serial_gemm(struct machine machine, const struct gemm *gemm, void *scratch);

#endif
