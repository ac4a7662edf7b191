/* Linear systems, inverses and determinants. The gradients are those of Giles (2008). */
#include <math.h>

#include "ops/linalg/factoring.h"
#include "ops/reduction/reduction.h"

enum { X, B };
enum { UPPER, UNIT };

static ebb_status system_infer(ebb_call *call)
{
    ebb_shape matrices = call->inputs[X]->shape, sides = call->inputs[B]->shape, result;
    TRY(ebbi_check_matrices(call, X, true));
    TRY(ebbi_expect_dtype(call, B, call->inputs[X]->dtype));
    TRY(ebbi_expect_rank(call, B, 2, EBB_MAX_RANK));
    matrices.rank -= 2;
    sides.rank -= 2;
    if (!ebbi_broadcast_shapes(&matrices, &sides, &result) ||
        !sizes_agree(matrices.sizes[matrices.rank], sides.sizes[sides.rank]))
        return ebb_reject(call, EBB_ERROR_SHAPE, "b", "it is %s, which does not fit %s",
                          SHAPE_TEXT(call->inputs[B]->shape), SHAPE_TEXT(call->inputs[X]->shape));
    result.sizes[result.rank++] = sides.sizes[sides.rank];
    result.sizes[result.rank++] = sides.sizes[sides.rank + 1];
    return set_output(call, call->inputs[X]->dtype, &result);
}

/* With no right side it inverts. */
static int solve_system(struct factoring *job)
{
    const ebb_call *call = job->call;
    const int n = job->rows,
              columns = (int)size_along(call->outputs[0], call->outputs[0]->shape.rank - 1);
    if (!job->inputs[B])
        return ebbi_lapack_lu(n, job->inputs[X], job->pivots) ||
               ebbi_lapack_invert_lu(n, job->inputs[X], job->pivots, job->outputs[0]);
    if (call->op == &ebbi_op_solve_triangular)
        return ebbi_lapack_solve_triangle(n, columns, job->inputs[X], job->outputs[0],
                                          call->attributes[UPPER].flag,
                                          call->attributes[UNIT].flag);
    return ebbi_lapack_lu(n, job->inputs[X], job->pivots) ||
           ebbi_lapack_solve_lu(n, columns, job->inputs[X], job->pivots, job->outputs[0]);
}

static ebb_status system_forward(ebb_call *call)
{
    return ebbi_factor_each(
        call, &(struct routine){solve_system, "is singular", .in_place = true, .read = B}, NULL);
}

static void system_backward(ebb_backward_call *call)
{
    const bool is_triangle = call->op == &ebbi_op_solve_triangular;
    const bool upper = is_triangle && call->attributes[UPPER].flag,
               unit = is_triangle && call->attributes[UNIT].flag;
    ebb_tensor matrices = transposed(ebb_saved_input(call, X)),
               gradient = ebb_output_gradient(call, 0);
    ebb_tensor of_sides =
        ebb_borrow(is_triangle ? ebb_solve_triangular(matrices, gradient, !upper, unit)
                               : ebb_solve(matrices, gradient));
    ebb_give_gradient(call, B, of_sides);
    if (!ebb_wants_gradient(call, X))
        return;
    gradient = ebb_neg(ebb_matmul(of_sides, transposed(ebb_saved_output(call, 0))));
    ebb_give_gradient(call, X,
                      !is_triangle ? gradient
                      : upper      ? ebb_triu(gradient, unit)
                                   : ebb_tril(gradient, -(int64_t)unit));
}

KERNEL_OP(solve, 0,
          "The solution of x @ result = b, for square matrices x and right sides b [..., n, k]. It "
          "fails for a singular matrix.",
          SLOT(x, EBB_ANY_STRIDES | EBB_BROADCAST), SLOT(b, FORWARD_ONLY | EBB_BROADCAST),
          RETURNS(output, 0, EBB_GRAD_OF(X)),
          FUNCTIONS(.infer = system_infer, .forward = system_forward, .backward = system_backward));

KERNEL_OP(solve_triangular, 0,
          "As solve, and reads only one triangle of x; with `unitriangular`, not even its "
          "diagonal, which counts as ones.",
          SLOT(x, EBB_ANY_STRIDES | EBB_BROADCAST), SLOT(b, FORWARD_ONLY | EBB_BROADCAST),
          FLAG(upper, false), FLAG(unitriangular, false), RETURNS(output, 0, EBB_GRAD_OF(X)),
          FUNCTIONS(.infer = system_infer, .forward = system_forward, .backward = system_backward));

static ebb_status square_infer(ebb_call *call)
{
    TRY(ebbi_check_matrices(call, X, true));
    return ebbi_infer_same(call);
}

static void inverse_backward(ebb_backward_call *call)
{
    ebb_tensor inverse = ebb_borrow(transposed(ebb_saved_output(call, 0)));
    ebb_give_gradient(
        call, X, ebb_neg(ebb_matmul(ebb_matmul(inverse, ebb_output_gradient(call, 0)), inverse)));
}

KERNEL_OP(inverse, KEEPS_SIZES, "The inverse of each square matrix. It fails for a singular one.",
          SLOT(x, FORWARD_ONLY), RETURNS(output, 0),
          FUNCTIONS(.infer = square_infer, .forward = system_forward,
                    .backward = inverse_backward));

static int find_cholesky(struct factoring *job)
{
    return ebbi_lapack_cholesky(job->rows, job->outputs[0]);
}

static ebb_status cholesky_forward(ebb_call *call)
{
    return ebbi_factor_each(
        call, &(struct routine){find_cholesky, "is not positive-definite", .in_place = true}, NULL);
}

/* Murray (2016). The input counts as symmetric, and so is its gradient. */
static void cholesky_backward(ebb_backward_call *call)
{
    ebb_tensor upper = ebb_borrow(transposed(ebb_saved_output(call, 0)));
    ebb_tensor middle = ebb_borrow(ebb_tril(ebb_matmul(upper, ebb_output_gradient(call, 0)), 0));
    middle = ebb_mul_scalar(ebb_add(middle, transposed(ebb_tril(middle, -1))), 0.5);
    middle = transposed(ebb_solve_triangular(upper, middle, true, false));
    ebb_give_gradient(call, X, ebb_solve_triangular(upper, middle, true, false));
}

KERNEL_OP(cholesky, KEEPS_SIZES,
          "The lower triangle L with L @ L^T = x, for symmetric positive-definite matrices. It "
          "reads only their lower triangle.",
          SLOT(x, FORWARD_ONLY), RETURNS(output, 0),
          FUNCTIONS(.infer = square_infer, .forward = cholesky_forward,
                    .backward = cholesky_backward));

COMPOSITE_OP(cholesky_solve, 0, "The solution of A @ result = x, from the Cholesky factor of A.",
             TENSOR(x), TENSOR(factor), FLAG(upper, false))
{
    ebb_tensor lower = ebb_borrow(upper ? transposed(factor) : factor);
    return ebb_solve_triangular(transposed(lower), ebb_solve_triangular(lower, x, false, false),
                                true, false);
}

static ebb_status determinant_infer(ebb_call *call)
{
    TRY(ebbi_check_matrices(call, X, true));
    for (int output = 0; output < call->output_count; output++)
        ebbi_set_batched(call, output, EBB_SCALAR_SHAPE);
    return EBB_OK;
}

static int find_determinant(struct factoring *job)
{
    const bool is_split = job->call->op == &ebbi_op_slogdet;
    double product = 1, logarithm = 0;
    ebbi_lapack_lu(job->rows, job->inputs[X], job->pivots); /* a singular matrix leaves a 0 */
    for (int64_t row = 0; row < job->rows; row++) {
        const double pivot =
            job->inputs[X][row * (job->rows + 1)] * (job->pivots[row] == row + 1 ? 1 : -1);
        product *= is_split ? (pivot > 0) - (pivot < 0) : pivot;
        logarithm += is_split ? log(fabs(pivot)) : 0;
    }
    *job->outputs[0] = product;
    if (is_split)
        *job->outputs[1] = logarithm;
    return 0;
}

static ebb_status determinant_forward(ebb_call *call)
{
    return ebbi_factor_each(call, &(struct routine){find_determinant}, (const double[]){1, 0});
}

static ebb_tensor per_matrix(ebb_tensor numbers)
{
    return ebb_unsqueeze(ebb_unsqueeze(numbers, -1), -1);
}

static void det_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      ebb_mul(APPLY(cofactors, NULL, ebb_saved_input(call, X)),
                              per_matrix(ebb_output_gradient(call, 0))));
}

KERNEL_OP(det, 0, "The determinant of each square matrix.", SLOT(x, EBB_ANY_STRIDES),
          FUNCTIONS(.infer = determinant_infer, .forward = determinant_forward,
                    .backward = det_backward));

static void slogdet_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      ebb_mul(transposed(ebb_inverse(ebb_saved_input(call, X))),
                              per_matrix(ebb_output_gradient(call, 1))));
}

KERNEL_OP(slogdet, 0,
          "The sign of each square matrix's determinant, and the logarithm of its magnitude.",
          SLOT(x, EBB_ANY_STRIDES), RETURNS(sign, EBB_NO_NEED_BUFFER),
          RESULT(logabsdet, EBB_NO_NEED_BUFFER),
          FUNCTIONS(.infer = determinant_infer, .forward = determinant_forward,
                    .backward = slogdet_backward));

COMPOSITE_OP(logdet, 0,
             "The logarithm of each square matrix's determinant; NaN if that is negative.",
             TENSOR(x))
{
    ebb_tensor logarithm, sign = ebb_slogdet(x, &logarithm);
    return ebb_masked_fill(logarithm, ebb_lt_scalar(sign, 0), NAN);
}

/* By the inverse; or, unless every determinant is a normal number, by the SVD, which is slower and
 * exists for a singular matrix too. */
static ebb_status cofactors_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor determinants = ebb_borrow(ebb_det(inputs[X]));
    ebb_tensor sizes = ebb_borrow(ebb_abs(determinants));
    ebb_tensor are_normal = ebb_logical_and(ebb_gt_scalar(sizes, 1e-30), ebb_isfinite(sizes));
    if (has_values(call) && ebb_take_item(ebb_all(are_normal)) == 1)
        return give_output(outputs,
                           ebb_mul(transposed(ebb_inverse(inputs[X])), per_matrix(determinants)));
    ebb_tensor s, vh, u = ebb_borrow(ebb_svd(inputs[X], false, &s, &vh));
    ebb_tensor sign = per_matrix(ebb_sign(ebb_det(ebb_matmul(u, ebb_borrow(vh)))));
    return give_output(
        outputs,
        ebb_mul(ebb_matmul(ebb_mul(u, ebb_unsqueeze(ebbi_product_of_others(s, -1), -2)), vh),
                sign));
}

static void cofactors_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0), cofactors = ebb_borrow(ebb_saved_output(call, 0));
    ebb_tensor inverse = ebb_borrow(transposed(ebb_inverse(ebb_saved_input(call, X))));
    ebb_tensor overlap = ebb_sum_over(ebb_mul(gradient, cofactors), EBB_INTEGERS(-2, -1), true);
    ebb_give_gradient(call, X,
                      ebb_sub(ebb_mul(inverse, overlap),
                              ebb_matmul(ebb_matmul(inverse, transposed(gradient)), cofactors)));
}

KERNEL_DESCRIPTOR(cofactors, EBB_OP_HELPER,
                  "The matrix of cofactors, which is the determinant's gradient.", SLOT(x, 0),
                  RETURNS(output, 0),
                  FUNCTIONS(.infer = square_infer, .compose = cofactors_compose,
                            .backward = cofactors_backward));

COMPOSITE_OP(matrix_power, KEEPS_SIZES,
             "Each square matrix to the power n. A negative power is that of the inverse.",
             TENSOR(x), INTEGER(n))
{
    CHECK(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK));
    const ebb_shape *shape = &call->inputs[X]->shape;
    REQUIRE(sizes_agree(shape->sizes[shape->rank - 2], shape->sizes[shape->rank - 1]),
            EBB_ERROR_SHAPE, "x", "it is %s, and must hold square matrices", SHAPE_TEXT(*shape));
    CHECK(n < 0 && ebbi_check_matrices(call, X, true));
    if (n == 0) { /* the identity still has a history, and a gradient of 0 */
        ebb_tensor always = ebb_ones(call->context, EBB_SCALAR_SHAPE, EBB_BOOL);
        return ebb_diag_embed(ebb_masked_fill(ebb_diagonal(x, 0, -2, -1), always, 1), 0, -2, -1);
    }
    ebb_tensor result = EBB_NONE, square = ebb_borrow(n < 0 ? ebb_inverse(x) : x);
    for (uint64_t bits = n < 0 ? 0 - (uint64_t)n : (uint64_t)n; bits; bits >>= 1) {
        if (bits & 1)
            result = ebb_is_none(result) ? ebb_clone(square) : ebb_matmul(result, square);
        if (bits > 1)
            square = ebb_borrow(ebb_matmul(square, square));
    }
    return result;
}
