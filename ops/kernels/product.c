#include "ops/kernels/product.h"

#include <cblas.h>
#include <limits.h>

#include "ops/kernels/blas.h"
#include "runtime/dtype.h"

/* The multiplications from which a product is worth another thread. Cuts fall on multiples of
 * PANEL, which BLAS's register tiles divide. */
enum { PRODUCT_GRAIN = 1 << 18, PANEL = 16 };

static char *entry(const struct matrix *matrix, ebb_dtype dtype, int64_t row, int64_t column)
{
    int64_t offset = row * matrix->row_stride + column * matrix->column_stride;
    return (char *)matrix->data + (size_t)offset * ebb_dtype_size(dtype);
}

/* The leading dimension with which BLAS can read a matrix by rows, or 0. It takes 32-bit sizes and
 * rejects a stride that is shorter than a row, even where there is only one row. */
static int leading_dimension(struct matrix m)
{
    int64_t stride = m.rows > 1 ? m.row_stride : maximum(m.columns, 1);
    bool suits = (m.columns <= 1 || m.column_stride == 1) && stride >= maximum(m.columns, 1);
    return suits && stride <= INT_MAX && m.rows <= INT_MAX ? (int)stride : 0;
}

bool ebbi_suits_blas(const struct matrix *matrix)
{
    return leading_dimension(*matrix) || leading_dimension(transposed(*matrix));
}

static void multiply_plainly(const struct product *product)
{
    ebb_dtype dtype = product->dtype;
    for (int64_t row = 0; row < product->result.rows; row++) {
        for (int64_t column = 0; column < product->result.columns; column++) {
            char *result = entry(&product->result, dtype, row, column);
            double total = product->start.data ? ebbi_load_real(result, dtype) : 0;
            for (int64_t inner = 0; inner < product->left.columns; inner++)
                total += ebbi_load_real(entry(&product->left, dtype, row, inner), dtype) *
                         ebbi_load_real(entry(&product->right, dtype, inner, column), dtype);
            ebbi_store_real(result, dtype, total);
        }
    }
}

static void multiply_with_blas(const struct product *product)
{
    const struct matrix *left = &product->left, *right = &product->right;
    int rows = (int)left->rows, columns = (int)right->columns, depth = (int)left->columns;
    int left_stride = leading_dimension(*left), right_stride = leading_dimension(*right);
    enum CBLAS_TRANSPOSE left_order = left_stride ? CblasNoTrans : CblasTrans;
    enum CBLAS_TRANSPOSE right_order = right_stride ? CblasNoTrans : CblasTrans;
    if (!left_stride)
        left_stride = leading_dimension(transposed(*left));
    if (!right_stride)
        right_stride = leading_dimension(transposed(*right));
    int result_stride = leading_dimension(product->result);
    float kept = product->start.data ? 1 : 0;

    int token = ebbi_blas_enter();
    if (product->dtype == EBB_FLOAT32)
        cblas_sgemm(CblasRowMajor, left_order, right_order, rows, columns, depth, 1, left->data,
                    left_stride, right->data, right_stride, kept, product->result.data,
                    result_stride);
    else
        cblas_dgemm(CblasRowMajor, left_order, right_order, rows, columns, depth, 1, left->data,
                    left_stride, right->data, right_stride, kept, product->result.data,
                    result_stride);
    ebbi_blas_leave(token);
}

void ebbi_multiply_here(const struct product *product)
{
    const struct matrix *result = &product->result, *start = &product->start;
    ebb_dtype dtype = product->dtype;
    if (result->rows == 0 || result->columns == 0)
        return;
    for (int64_t row = 0; start->data && start->data != result->data && row < result->rows; row++)
        ebbi_copy_run(entry(result, dtype, row, 0), 1, entry(start, dtype, row, 0),
                      start->column_stride, result->columns, ebb_dtype_size(dtype));
    /* With an inner size of 0, BLAS may return without writing the zeros. */
    if (product->left.columns > 0 && leading_dimension(*result) &&
        ebbi_suits_blas(&product->left) && ebbi_suits_blas(&product->right))
        multiply_with_blas(product);
    else
        multiply_plainly(product);
}

static void keep_rows(struct matrix *matrix, ebb_dtype dtype, int64_t first, int64_t count)
{
    if (matrix->data)
        matrix->data = entry(matrix, dtype, first, 0);
    matrix->rows = count;
}

static void keep_columns(struct matrix *matrix, ebb_dtype dtype, int64_t first, int64_t count)
{
    if (matrix->data)
        matrix->data = entry(matrix, dtype, 0, first);
    matrix->columns = count;
}

/* Each thread packs the whole of the operand that is not cut, so the longer side is the one cut. */
static void multiply_panels(void *job, int64_t begin, int64_t end, int part)
{
    struct product piece = *(const struct product *)job;
    bool by_rows = piece.result.rows >= piece.result.columns;
    int64_t first = begin * PANEL;
    int64_t count =
        minimum(end * PANEL, by_rows ? piece.result.rows : piece.result.columns) - first;
    struct matrix *cut[] = {&piece.result, &piece.start, by_rows ? &piece.left : &piece.right};
    for (size_t index = 0; index < sizeof cut / sizeof cut[0]; index++)
        (by_rows ? keep_rows : keep_columns)(cut[index], piece.dtype, first, count);
    ebbi_multiply_here(&piece);
}

/* The items that make a grain, if each costs `area` times `depth` multiplications. */
static int64_t grain_of(int64_t area, int64_t depth)
{
    return divide_up(divide_up(PRODUCT_GRAIN, maximum(area, 1)), maximum(depth, 1));
}

void ebbi_multiply(struct machine machine, const struct product *product)
{
    int64_t rows = product->result.rows, columns = product->result.columns;
    if (rows > 0 && columns > 0)
        ebbi_parallel_for(machine.pool, divide_up(maximum(rows, columns), PANEL),
                          grain_of(PANEL * minimum(rows, columns), product->left.columns),
                          multiply_panels, (void *)product);
}

struct batch_job {
    const struct product *first;
    const struct walk *batch;
};

static struct product product_at(const struct batch_job *job, int64_t position)
{
    struct product product = *job->first;
    struct matrix *operands[] = {&product.result, &product.left, &product.right};
    for (int index = 0; index < 3; index++)
        operands[index]->data =
            (char *)operands[index]->data +
            (size_t)walk_offset(job->batch, index, position) * ebb_dtype_size(product.dtype);
    return product;
}

static void multiply_each(void *job, int64_t begin, int64_t end, int part)
{
    for (int64_t position = begin; position < end; position++) {
        struct product product = product_at(job, position);
        ebbi_multiply_here(&product);
    }
}

void ebbi_multiply_batch(struct machine machine, const struct product *first,
                         const struct walk *batch)
{
    struct batch_job job = {first, batch};
    if (batch->count >= machine.pool->thread_count) {
        int64_t grain = grain_of(first->result.rows * first->result.columns, first->left.columns);
        ebbi_parallel_for(machine.pool, batch->count, grain, multiply_each, &job);
        return;
    }
    for (int64_t position = 0; position < batch->count; position++) {
        struct product product = product_at(&job, position);
        ebbi_multiply(machine, &product);
    }
}
