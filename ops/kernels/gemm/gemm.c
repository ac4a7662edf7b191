/* Single-threaded GEMM: the choice between OpenBLAS and our own blocked GEMM. */
#include "ops/kernels/gemm/gemm.h"

#include <cblas.h>
#include <limits.h>
#include <string.h>

#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/gemm/blocked.h"

/* OpenBLAS takes a GEMM whose M, N and K all reach this size. With AVX2 that is where it measures
 * faster than our microkernel. At the other levels the microkernel has not been timed, so it takes
 * only small or thin GEMMs. */
enum { LARGE_SIDE_AVX2 = 1024, LARGE_SIDE = 128 };

/* The leading dimension with which BLAS can read a matrix as row-major, or 0 if there is none. BLAS
 * takes 32-bit sizes, and rejects a stride that is shorter than a row even where there is only one
 * row. */
static int leading_dimension(struct matrix m)
{
    int64_t stride = m.rows > 1 ? m.row_stride : maximum(m.columns, 1);
    bool suits = (m.columns <= 1 || m.column_stride == 1) && stride >= maximum(m.columns, 1);
    return suits && stride <= INT_MAX && m.rows <= INT_MAX ? (int)stride : 0;
}

bool ebbi_has_blas_layout(const struct matrix *matrix)
{
    return leading_dimension(*matrix) || leading_dimension(transposed(*matrix));
}

/* If the GEMM has a start, the caller has copied it into C, and beta is 1. */
static void blas_gemm(const struct gemm *gemm)
{
    const struct matrix *left = &gemm->left, *right = &gemm->right;
    int rows = (int)left->rows, columns = (int)right->columns, k = (int)left->columns;
    int left_stride = leading_dimension(*left), right_stride = leading_dimension(*right);
    enum CBLAS_TRANSPOSE left_order = left_stride ? CblasNoTrans : CblasTrans;
    enum CBLAS_TRANSPOSE right_order = right_stride ? CblasNoTrans : CblasTrans;
    if (!left_stride)
        left_stride = leading_dimension(transposed(*left));
    if (!right_stride)
        right_stride = leading_dimension(transposed(*right));
    int result_stride = leading_dimension(gemm->result);
    float beta = gemm->start.data ? 1 : 0;

    int token = ebbi_blas_enter();
    if (gemm->dtype == EBB_FLOAT32)
        cblas_sgemm(CblasRowMajor, left_order, right_order, rows, columns, k, 1, left->data,
                    left_stride, right->data, right_stride, beta, gemm->result.data, result_stride);
    else
        cblas_dgemm(CblasRowMajor, left_order, right_order, rows, columns, k, 1, left->data,
                    left_stride, right->data, right_stride, beta, gemm->result.data, result_stride);
    ebbi_blas_leave(token);
}

/* The portable level is the reference, so it gives OpenBLAS every GEMM whose layouts allow that.
 * The vector levels keep even a large GEMM if its B is already packed, or if OpenBLAS has fallen
 * back to generic kernels. */
static bool suits_blas(struct machine machine, const struct gemm *gemm)
{
    int64_t side = minimum(minimum(gemm->result.rows, gemm->result.columns), gemm->left.columns);
    bool large = side >= (machine.level == EBB_CPU_AVX2 ? LARGE_SIDE_AVX2 : LARGE_SIDE) &&
                 !gemm->panels.data && !ebb_get_blas_info()->warning;
    return (large || machine.level == EBB_CPU_PORTABLE) && leading_dimension(gemm->result) &&
           ebbi_has_blas_layout(&gemm->left) && ebbi_has_blas_layout(&gemm->right);
}

/* C = start. Nothing is written if the start is C itself. */
static void fill_with_start(const struct gemm *gemm)
{
    const struct matrix *result = &gemm->result, *start = &gemm->start;
    int64_t item_bytes = item_size(gemm->dtype);
    for (int64_t row = 0; start->data != result->data && row < result->rows; row++) {
        void *to = part_of(*result, item_bytes, row, 1, 0, 0).data;
        if (start->data)
            ebbi_copy_run(to, 1, part_of(*start, item_bytes, row, 1, 0, 0).data,
                          start->column_stride, result->columns, (size_t)item_bytes);
        else
            memset(to, 0, (size_t)(result->columns * item_bytes));
    }
}

void ebbi_serial_gemm(struct machine machine, const struct gemm *gemm, void *scratch)
{
    const struct gemm_kernels *kernels = KERNELS(gemm, machine, gemm->dtype);
    const struct matrix *start = &gemm->start;
    if (gemm->result.rows == 0 || gemm->result.columns == 0)
        return;
    if (gemm->left.columns == 0) {
        fill_with_start(gemm);
    } else if (suits_blas(machine, gemm)) {
        if (start->data)
            fill_with_start(gemm);
        blas_gemm(gemm);
    } else if (!start->data || (start->row_stride == 0 && start->column_stride == 1)) {
        ebbi_blocked_gemm(kernels, gemm, scratch);
    } else {
        struct gemm onto = *gemm;
        fill_with_start(gemm);
        onto.start = onto.result;
        ebbi_blocked_gemm(kernels, &onto, scratch);
    }
}

int64_t ebbi_serial_gemm_scratch(struct machine machine, const struct gemm *gemm)
{
    bool empty = !gemm->result.rows || !gemm->result.columns || !gemm->left.columns;
    return empty || suits_blas(machine, gemm)
               ? 0
               : ebbi_blocked_scratch(KERNELS(gemm, machine, gemm->dtype), gemm);
}

void ebbi_gemm_on_this_thread(struct machine machine, const struct gemm *gemm)
{
    ebbi_serial_gemm(machine, gemm, NULL);
}

int64_t ebbi_packed_size(struct machine machine, ebb_dtype dtype, int64_t rows, int64_t columns)
{
    return machine.level == EBB_CPU_PORTABLE
               ? 0
               : rows * packed_columns(KERNELS(gemm, machine, dtype), columns);
}

struct panels ebbi_pack_right(struct machine machine, ebb_dtype dtype, struct matrix right,
                              void *buffer)
{
    return ebbi_packed_size(machine, dtype, right.rows, right.columns)
               ? KERNELS(gemm, machine, dtype)->pack_panels(buffer, &right)
               : (struct panels){0};
}
