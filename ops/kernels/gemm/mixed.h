/* Mixed-precision GEMM: each operand has an encoding of its own, and the sums are in float32.
 *
 * mixed.c decodes a cache block at a time, just before that block is packed. gemv.c takes products
 * with a few rows, whose cost is that of reading B: it reads B once, where it lies, and packs
 * nothing. */
#ifndef OPS_KERNELS_GEMM_MIXED_H
#define OPS_KERNELS_GEMM_MIXED_H

#include "ops/kernels/codec.h"
#include "ops/kernels/gemm/gemm.h"

/* Strides count values. A matrix of blocks has them along its dimension of stride 1. */
struct coded_matrix {
    struct matrix matrix;
    enum encoding encoding;
};

/* As struct gemm. A and B are row-major or column-major, and only B may be of blocks. */
struct mixed_gemm {
    struct coded_matrix result, left, right, start;
};

static inline struct coded_matrix coded_part(struct coded_matrix whole, int64_t first_row,
                                             int64_t rows, int64_t first_column, int64_t columns)
{
    struct matrix *m = &whole.matrix;
    int64_t offset = first_row * m->row_stride + first_column * m->column_stride;
    m->data = m->data ? (char *)m->data + encoded_bytes(whole.encoding, offset) : NULL;
    m->rows = rows;
    m->columns = columns;
    return whole;
}

static inline struct coded_matrix coded_transposed(struct coded_matrix coded)
{
    return (struct coded_matrix){transposed(coded.matrix), coded.encoding};
}

/* The GEMM at a position of a batch, which may be NULL. */
static inline struct mixed_gemm mixed_gemm_at(const struct mixed_gemm *first,
                                              const struct walk *batch, int64_t position)
{
    struct mixed_gemm gemm = *first;
    struct coded_matrix *operands[] = {&gemm.result, &gemm.left, &gemm.right};
    for (int index = 0; batch && index < 3; index++)
        operands[index]->matrix.data =
            (char *)operands[index]->matrix.data +
            encoded_bytes(operands[index]->encoding, walk_offset(batch, index, position));
    return gemm;
}

/* Whether a matrix's rows are contiguous. If not, its columns are. */
static inline bool lies_by_rows(const struct matrix *m)
{
    return m->columns > 1 ? m->column_stride == 1 : m->row_stride != 1;
}

/* Finishes `count` elements of a row of C: adds the start to their sums, and encodes them. */
void ebbi_finish_sums(struct machine machine, const struct mixed_gemm *gemm, int64_t row,
                      int64_t first, int64_t count, float *sums);

/* One GEMM like `first` per position of `batch`, as for ebbi_batched_gemm, or just one if that is
 * NULL; and the floats of scratch that this needs. C must have elements. */
int64_t ebbi_mixed_gemm_scratch(struct machine machine, const struct mixed_gemm *first,
                                const struct walk *batch);
void ebbi_mixed_gemm(struct machine machine, const struct mixed_gemm *first,
                     const struct walk *batch, float *scratch);

/* Whether a product is one for the GEMV: it has few rows or columns, and a large other operand. */
bool ebbi_suits_gemv(const struct mixed_gemm *gemm);
int64_t ebbi_gemv_scratch(struct machine machine, const struct mixed_gemm *gemm);
void ebbi_gemv(struct machine machine, const struct mixed_gemm *gemm, float *scratch);

/* Runs a batch of products if each is one row of short dot products, and returns whether it did. */
bool ebbi_try_batched_gemv(struct machine machine, const struct mixed_gemm *first,
                           const struct walk *batch);

/* dots.c: the test, the scratch and the kernel for products of one row and one column. Their
 * scratch counts doubles. */
bool ebbi_suits_dots(const struct mixed_gemm *gemm);
int64_t ebbi_dots_scratch(const struct mixed_gemm *first, const struct walk *batch);
void ebbi_dots(struct machine machine, const struct mixed_gemm *first, const struct walk *batch,
               void *scratch);

#endif
