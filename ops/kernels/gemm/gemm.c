/* Single-threaded GEMM: the choice between OpenBLAS and our own blocked GEMM. */
#include "ops/kernels/gemm/gemm.h"

#include <limits.h>
#include <string.h>

#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/gemm/blocked.h"
#include "ops/kernels/gemm/pairs.h"

/* OpenBLAS takes a GEMM whose M, N and K all reach this size. With AVX2 and AVX-512, our
 * microkernel measures faster below it. With NEON the microkernel has not been timed, so it takes
 * only small or thin GEMMs. */
enum { LARGE_SIDE = 1024, LARGE_SIDE_NEON = 128 };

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

static struct blas_matrix for_blas(struct matrix m)
{
    int stride = leading_dimension(m);
    return (struct blas_matrix){m.data, stride ? stride : leading_dimension(transposed(m)),
                                !stride};
}

/* If the GEMM has a start, the caller has copied it into C. */
static bool blas_gemm(const struct gemm *gemm)
{
    return ebbi_blas_gemm(&(struct blas_gemm){gemm->dtype, (int)gemm->left.rows,
                                              (int)gemm->right.columns, (int)gemm->left.columns,
                                              gemm->start.data != NULL, for_blas(gemm->result),
                                              for_blas(gemm->left), for_blas(gemm->right)});
}

/* The portable level is the reference, so it gives OpenBLAS every GEMM whose layouts allow that.
 * The vector levels keep even a large GEMM if its B is already packed, or if this OpenBLAS would
 * be slower. */
static bool suits_blas(struct machine machine, const struct gemm *gemm)
{
    int64_t side = minimum(minimum(gemm->result.rows, gemm->result.columns), gemm->left.columns);
    bool large = side >= (machine.level == EBB_CPU_NEON ? LARGE_SIDE_NEON : LARGE_SIDE) &&
                 !gemm->panels.data && !gemm->of_pairs && ebbi_blas_is_fast();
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
    const struct gemm_kernels *kernels = ebbi_gemm_kernels(machine, gemm->dtype, gemm->of_pairs);
    const struct matrix *start = &gemm->start;
    if (gemm->result.rows == 0 || gemm->result.columns == 0)
        return;
    if (gemm->left.columns == 0) {
        fill_with_start(gemm);
    } else if (suits_blas(machine, gemm)) {
        if (start->data)
            fill_with_start(gemm);
        struct gemm onto = *gemm;
        onto.start = start->data ? onto.result : onto.start;
        if (!blas_gemm(gemm))
            ebbi_blocked_gemm(kernels, &onto, NULL);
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
