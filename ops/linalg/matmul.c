/* matmul, with NumPy's broadcasting of batch dimensions, as one GEMM or a batched one. */
#include "autograd/kernel_call.h"
#include "ops/kernels/loops/copy.h"
#include "ops/linalg/matrix.h"

enum { X, Y };

/* An operand with a vector made into a matrix: one row on the left, one column on the right. */
static ebb_array as_matrices(const ebb_call *call, int input)
{
    ebb_array array = *call->inputs[input];
    if (array.shape.rank == 1)
        ebbi_insert_dim(&array, input == X ? 0 : 1);
    return array;
}

/* The shape of the product of two such operands; false if there is none. */
static bool product_shape(ebb_shape x, ebb_shape y, ebb_shape *shape)
{
    x.rank -= 2;
    y.rank -= 2;
    if (!sizes_agree(x.sizes[x.rank + 1], y.sizes[y.rank]) || !ebbi_broadcast_shapes(&x, &y, shape))
        return false;
    shape->sizes[shape->rank++] = x.sizes[x.rank];
    shape->sizes[shape->rank++] = y.sizes[y.rank + 1];
    return true;
}

static ebb_status matmul_infer(ebb_call *call)
{
    const ebb_shape *x = &call->inputs[X]->shape, *y = &call->inputs[Y]->shape;
    const ebb_dtype dtype = call->inputs[X]->dtype;
    TRY(is_floating(dtype) || dtype == EBB_BOOL ? ebbi_check_floating(call, X, ALSO(Y))
                                                : ebbi_expect_dtype(call, Y, dtype));
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, Y, 1, EBB_MAX_RANK));
    ebb_shape shape;
    if (!product_shape(as_matrices(call, X).shape, as_matrices(call, Y).shape, &shape))
        return ebb_reject(
            call, EBB_ERROR_SHAPE, "y",
            "x is %s and y is %s: the inner sizes must be equal, and the leading ones "
            "must broadcast",
            SHAPE_TEXT(*x), SHAPE_TEXT(*y));
    if (x->rank == 1)
        shape.sizes[shape.rank - 2] = shape.sizes[shape.rank - 1];
    shape.rank -= (x->rank == 1) + (y->rank == 1);
    return set_output(call, call->inputs[X]->dtype, &shape);
}

/* Sums of products wrap around alike with and without a sign, so only the width matters. */
#define INTEGER_PRODUCT(type)                                                                     \
    static void product_of_##type(const ebb_array *x, const ebb_array *y, const int64_t *offsets, \
                                  const ebb_array *result)                                        \
    {                                                                                             \
        const int64_t *of_x = x->strides + x->shape.rank - 2,                                     \
                      *of_y = y->strides + y->shape.rank - 2;                                     \
        const int64_t *sizes = x->shape.sizes + x->shape.rank - 2;                                \
        const int64_t columns = y->shape.sizes[y->shape.rank - 1];                                \
        for (int64_t row = 0; row < sizes[0]; row++)                                              \
            for (int64_t inner = 0; inner < sizes[1]; inner++) {                                  \
                const uint64_t factor =                                                           \
                    ((const type *)x->data)[offsets[1] + row * of_x[0] + inner * of_x[1]];        \
                const int64_t from = offsets[2] + inner * of_y[0],                                \
                              to = offsets[0] + row * columns;                                    \
                for (int64_t column = 0; column < columns; column++)                              \
                    ((type *)result->data)[to + column] +=                                        \
                        (type)(factor * ((const type *)y->data)[from + column * of_y[1]]);        \
            }                                                                                     \
    }

INTEGER_PRODUCT(uint8_t)
INTEGER_PRODUCT(uint16_t)
INTEGER_PRODUCT(uint32_t)
INTEGER_PRODUCT(uint64_t)

/* Integers have no GEMM: their products are rare and small. */
static ebb_status multiply_integers(ebb_call *call, const ebb_array *x, ebb_array *y,
                                    const ebb_array *result)
{
    ebbi_fill(machine_of(call), result, 0);
    if (element_count(&result->shape) == 0 || element_count(&x->shape) == 0)
        return EBB_OK;
    if (is_streamed(call, Y) &&
        !(y->data = ebbi_input_rows(call, Y, 0, y->shape.sizes[y->strides[0] == 1], NULL)))
        return ebb_check(call->context);
    struct walk batch;
    ebbi_plan_walk(&batch, (const ebb_array *[]){result, x, y}, 3, 3u << (result->shape.rank - 2));
    const int64_t width = item_size(result->dtype);
    for (int64_t matrix = 0; matrix < batch.count; matrix++) {
        const int64_t offsets[] = {walk_offset(&batch, 0, matrix), walk_offset(&batch, 1, matrix),
                                   walk_offset(&batch, 2, matrix)};
        (width == 1   ? product_of_uint8_t
         : width == 2 ? product_of_uint16_t
         : width == 4 ? product_of_uint32_t
                      : product_of_uint64_t)(x, y, offsets, result);
    }
    return EBB_OK;
}

static ebb_status matmul_forward(ebb_call *call)
{
    ebb_array x = as_matrices(call, X), y = as_matrices(call, Y), result = *call->outputs[0];
    product_shape(x.shape, y.shape, &result.shape);
    ebbi_set_contiguous(&result);
    if (!is_floating(result.dtype))
        return multiply_integers(call, &x, &y, &result);
    struct gemm gemm = {0};
    const struct stored_as dtypes = {result.dtype, x.dtype, y.dtype};
    TRY(ebbi_first_matrix(call, &y, &gemm.right));

    /* With one matrix on the right, the whole batch is one tall GEMM. */
    if (y.shape.rank == 2) {
        TRY(ebbi_fold_rows(call, &result, &gemm.result));
        TRY(ebbi_fold_rows(call, &x, &gemm.left));
        return ebbi_multiply_by_weight(call, Y, &gemm, dtypes);
    }
    if (element_count(&result.shape) == 0 || element_count(&x.shape) == 0) {
        ebbi_fill(machine_of(call), &result, 0);
        return EBB_OK;
    }
    TRY(ebbi_first_matrix(call, &result, &gemm.result));
    TRY(ebbi_first_matrix(call, &x, &gemm.left));
    struct walk batch;
    ebbi_plan_walk(&batch, (const ebb_array *[]){&result, &x, &y}, 3,
                   3u << (result.shape.rank - 2));
    return ebbi_run_gemm(call, &gemm, dtypes, &batch);
}

/* The batch is summed inside the GEMM, so no gradient of y per matrix of x is ever built. */
static void backward_with_one_matrix(ebb_backward_call *call, ebb_tensor gradient)
{
    if (ebb_wants_gradient(call, Y))
        ebbi_give_weight_gradient(call, Y, ebb_saved_input(call, X), ebb_borrow(gradient));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebb_linear(gradient, ebb_saved_input(call, Y), EBB_NONE));
}

/* The transpose of a saved operand as a matrix. */
static ebb_tensor saved_transposed(ebb_backward_call *call, int input, bool is_vector)
{
    ebb_tensor operand = ebb_saved_input(call, input);
    return is_vector ? ebb_unsqueeze(operand, input == X ? 1 : 0) : ebb_transpose(operand, -2, -1);
}

/* Gives an operand the gradient left @ right, summed over the batch dimensions that it lacks. The
 * choice is by ranks alone, so that a captured program makes the same one at every size. */
static void give_product(ebb_backward_call *call, int input, ebb_tensor left, ebb_tensor right)
{
    ebb_tensor like = ebb_input_like(call, input);
    bool sums = ebb_rank(like) > 1 && ebb_rank(input == X ? left : right) > 2;
    ebb_give_gradient(call, input,
                      sums ? APPLY(summed_matmul, NULL, left, right, like)
                           : ebb_matmul(left, right));
}

static void matmul_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    int x_rank = ebb_rank(ebb_input_like(call, X)), y_rank = ebb_rank(ebb_input_like(call, Y));
    if (y_rank == 2) {
        backward_with_one_matrix(call, gradient);
        return;
    }
    if (x_rank == 1 && y_rank == 1) {
        for (int input = X; input <= Y; input++)
            if (ebb_wants_gradient(call, input))
                ebb_give_gradient(
                    call, input,
                    ebb_mul(ebb_saved_input(call, input == X ? Y : X), ebb_borrow(gradient)));
        return;
    }
    if (y_rank == 1)
        gradient = ebb_unsqueeze(gradient, -1);
    if (x_rank == 1)
        gradient = ebb_unsqueeze(gradient, -2);
    if (ebb_wants_gradient(call, Y)) {
        ebb_tensor x = saved_transposed(call, X, x_rank == 1);
        if (y_rank == 1)
            ebb_give_gradient(call, Y, ebb_transpose(ebb_matmul(x, ebb_borrow(gradient)), -2, -1));
        else
            give_product(call, Y, x, ebb_borrow(gradient));
    }
    if (ebb_wants_gradient(call, X))
        give_product(call, X, gradient, saved_transposed(call, Y, y_rank == 1));
}

static double matmul_products(const ebb_call *call)
{
    const ebb_shape *x = &call->inputs[X]->shape;
    return (double)element_count(&call->outputs[0]->shape) * (double)x->sizes[x->rank - 1];
}

const ebb_op ebbi_op_matmul = {
    .name = "matmul",
    .inputs =
        {
            [X] = {"x", EBB_ANY_STRIDES | EBB_BROADCAST, EBB_GRAD_OF(Y)},
            [Y] = {"y", EBB_ANY_STRIDES | EBB_BROADCAST | STREAMED, EBB_GRAD_OF(X)},
        },
    .infer = matmul_infer,
    .forward = matmul_forward,
    .backward = matmul_backward,
    .count_products = matmul_products,
    .doc = "The matrix product. Leading dimensions broadcast, and a vector counts as a row or a "
           "column.",
};

ebb_tensor ebb_matmul(ebb_tensor x, ebb_tensor y)
{
    return ebb_apply(&ebbi_op_matmul, EBB_TENSORS(x, y), NULL);
}
