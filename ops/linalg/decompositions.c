/* QR, the singular value and symmetric eigenvalue decompositions, and what is built on them. The
 * gradients are those of Seeger et al. (2017) and Townsend (2016). */
#include <math.h>
#include <string.h>

#include "ops/kernels/loops/strided.h"
#include "ops/linalg/factoring.h"

enum { X };

/* The lesser of two sizes. The unknown one is the least of all. */
static void read_sides(const ebb_call *call, int64_t *rows, int64_t *columns, int64_t *least)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    *rows = shape->sizes[shape->rank - 2];
    *columns = shape->sizes[shape->rank - 1];
    *least = minimum(*rows, *columns);
}

/* x - x^T */
static ebb_tensor skew(ebb_tensor x)
{
    return ebb_sub(x, transposed(ebb_borrow(x)));
}

/* values[j] - values[i], with ones on the diagonal. */
static ebb_tensor gaps_between(ebb_tensor values)
{
    ebb_tensor gaps = ebb_sub(ebb_unsqueeze(values, -2), ebb_unsqueeze(values, -1));
    return ebb_add(gaps, ebb_diag_embed(ebb_ones_like(values), 0, -2, -1));
}

static ebb_status qr_infer(ebb_call *call)
{
    int64_t rows = 0, columns = 0, least = 0;
    TRY(ebbi_check_matrices(call, X, false));
    read_sides(call, &rows, &columns, &least);
    if (is_known(least) && rows < columns)
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and has fewer rows than columns",
                          SHAPE_TEXT(call->inputs[X]->shape));
    const int64_t width = call->attributes[0].flag ? rows : columns;
    ebbi_set_batched(call, 0, EBB_SHAPE(rows, width));
    ebbi_set_batched(call, 1, EBB_SHAPE(width, columns));
    return EBB_OK;
}

static int find_qr(struct factoring *job)
{
    const int m = job->rows, n = job->columns, width = job->call->attributes[0].flag ? m : n;
    double *q = job->outputs[0];
    if (!job->work.reals)
        return ebbi_lapack_qr_room(m, n, width, &job->work);
    ebbi_lapack_qr(m, n, q, job->vector, &job->work);
    ebbi_store_upper_triangle(job, 1, q, m);
    return ebbi_lapack_form_q(m, n, width, q, job->vector, &job->work);
}

static ebb_status qr_forward(ebb_call *call)
{
    return ebbi_factor_each(call,
                            &(struct routine){find_qr, "cannot be factored", .asks_for_room = true,
                                              .in_place = true, .stored_outputs = 1u << 1},
                            NULL);
}

static void qr_backward(ebb_backward_call *call)
{
    ebb_tensor q = ebb_borrow(ebb_saved_output(call, 0)), r = ebb_borrow(ebb_saved_output(call, 1)),
               of_q = lent_gradient(call, 0);
    if (call->attributes[0].flag) {
        ebb_fail(call->context, EBB_ERROR_GRADIENT, "qr", "complete",
                 "the further columns are arbitrary, and have no gradient");
        return;
    }
    ebb_tensor middle = ebb_borrow(ebb_sub(ebb_matmul(ebb_output_gradient(call, 1), transposed(r)),
                                           ebb_matmul(transposed(q), of_q)));
    middle = ebb_add(ebb_triu(middle, 0), transposed(ebb_triu(middle, 1)));
    ebb_give_gradient(call, X,
                      transposed(ebb_solve_triangular(
                          r, transposed(ebb_add(ebb_matmul(q, middle), of_q)), true, false)));
}

KERNEL_DESCRIPTOR(tall_qr, EBB_OP_HELPER, "qr, of matrices with no more columns than rows.",
                  SLOT(x, FORWARD_ONLY), FLAG(complete, false), RETURNS(q, 0), RESULT(r, 0),
                  FUNCTIONS(.infer = qr_infer, .forward = qr_forward, .backward = qr_backward));

COMPOSITE_OP(qr, 0,
             "x = Q @ R, where Q has orthonormal columns and R is upper triangular. If `complete`, "
             "Q is square.",
             TENSOR(x), FLAG(complete, false), RETURNS(Q, 0), RESULT(R, 0))
{
    CHECK(ebbi_check_matrices(call, X, false));
    const int64_t rows = size_in(call, X, -2), columns = size_in(call, X, -1);
    x = ebb_borrow(x);
    ebb_tensor q = ebbi_apply_for_two(&ebbi_op_tall_qr, EBB_TENSORS(ebb_slice(x, -1, 0, rows, 1)),
                                      EBB_VALUES({.flag = complete && rows > columns}), R);
    if (rows < columns)
        *R = ebb_cat(EBB_TENSORS(*R, ebb_matmul(transposed(ebb_borrow(q)),
                                                ebb_slice(x, -1, rows, EBB_END, 1))),
                     -1);
    return q;
}

enum { LEFT, VALUES, RIGHT };

static ebb_status svd_infer(ebb_call *call)
{
    int64_t rows = 0, columns = 0, least = 0;
    TRY(ebbi_check_matrices(call, X, false));
    read_sides(call, &rows, &columns, &least);
    ebbi_set_batched(call, LEFT, EBB_SHAPE(rows, call->attributes[0].flag ? rows : least));
    ebbi_set_batched(call, VALUES, EBB_SHAPE(least));
    ebbi_set_batched(call, RIGHT, EBB_SHAPE(call->attributes[0].flag ? columns : least, columns));
    return EBB_OK;
}

static int find_svd(struct factoring *job)
{
    return ebbi_lapack_svd(job->rows, job->columns, job->call->attributes[0].flag, job->inputs[X],
                           job->outputs[LEFT], job->outputs[VALUES], job->outputs[RIGHT],
                           &job->work);
}

/* Turns a column-major matrix into a row-major one. `spare` has room for one that is not square. */
static void make_row_major(float *matrix, int64_t rows, int64_t columns, float *spare,
                           int64_t spare_count)
{
    if (rows * columns <= spare_count) {
        memcpy(spare, matrix, (size_t)(rows * columns) * sizeof *spare);
        ebbi_copy_matrix((struct strided_matrix){(char *)matrix, 1, columns},
                         (struct strided_matrix){(char *)spare, rows, 1}, columns, rows,
                         sizeof *spare);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < row; column++) {
            const float kept = matrix[row * rows + column];
            matrix[row * rows + column] = matrix[column * rows + row];
            matrix[column * rows + row] = kept;
        }
}

/* The input's copy is narrowed where it lies, and LAPACK writes straight to the outputs. */
static int find_single_svd(struct factoring *job)
{
    const int64_t m = job->rows, n = job->columns, least = minimum(m, n);
    const bool full = job->call->attributes[0].flag;
    const int64_t width = full ? m : least, height = full ? n : least;
    ebb_array *const *outputs = job->call->outputs;
    float *a = (float *)job->inputs[X], *u = (float *)outputs[LEFT]->data + job->index * m * width,
          *s = (float *)outputs[VALUES]->data + job->index * least,
          *vh = (float *)outputs[RIGHT]->data + job->index * height * n;
    if (!job->work.reals)
        return ebbi_lapack_single_svd(job->rows, job->columns, full, a, u, s, vh, &job->work);
    for (int64_t index = 0; index < m * n; index++)
        memcpy(a + index, &(float){(float)job->inputs[X][index]}, sizeof *a);
    const int info = ebbi_lapack_single_svd(job->rows, job->columns, full, a, u, s, vh, &job->work);
    make_row_major(u, m, width, a, 2 * m * n);
    make_row_major(vh, height, n, a, 2 * m * n);
    return info;
}

/* In float64, the copies and the workspace are twelve times the size of a float32 matrix. So only a
 * small one is widened. */
static ebb_status svd_forward(ebb_call *call)
{
    enum { MOST_WIDENED = 64 };
    int64_t rows = 0, columns = 0, least = 0;
    read_sides(call, &rows, &columns, &least);
    const bool is_single = call->inputs[X]->dtype == EBB_FLOAT32 && least > MOST_WIDENED;
    return ebbi_factor_each(call,
                            &(struct routine){is_single ? find_single_svd : find_svd,
                                              "does not converge", true, true,
                                              .stored_outputs = is_single ? ~0u : 0},
                            NULL);
}

/* The part of a gradient of the columns `basis` that leaves their span, over the singular values.
 * A square basis has none, and would give 0 / 0 for a singular matrix. */
static ebb_tensor off_span(ebb_tensor basis, ebb_tensor gradient, ebb_tensor s)
{
    ebb_tensor is_square =
        ebb_borrow(ebb_eq(ebb_size_tensor(basis, -2), ebb_size_tensor(basis, -1)));
    ebb_tensor rest = ebb_sub(gradient, ebb_matmul(basis, ebb_matmul(transposed(basis), gradient)));
    return ebb_div(zero_where(rest, is_square),
                   ebb_unsqueeze(ebb_masked_fill(s, is_square, 1), -2));
}

static void svd_backward(ebb_backward_call *call)
{
    const bool has_vectors =
        ebb_has_output_gradient(call, LEFT) || ebb_has_output_gradient(call, RIGHT);
    ebb_tensor s = ebb_borrow(ebb_saved_output(call, VALUES));
    ebb_tensor parts[] = {ebb_saved_output(call, LEFT), transposed(ebb_saved_output(call, RIGHT)),
                          ebb_output_gradient(call, LEFT),
                          transposed(ebb_output_gradient(call, RIGHT))};
    for (int part = 0; part < 4; part++) /* the further vectors of full matrices are arbitrary */
        parts[part] =
            ebb_borrow(call->attributes[0].flag ? ebb_narrow(parts[part], -1, 0, ebb_size(s, -1))
                                                : parts[part]);
    ebb_tensor u = parts[0], v = parts[1], of_u = parts[2], of_v = parts[3];
    ebb_tensor left = ebb_mul(u, ebb_unsqueeze(ebb_output_gradient(call, VALUES), -2));
    if (!has_vectors) { /* then equal singular values do no harm */
        ebb_give_gradient(call, X, ebb_matmul(left, transposed(v)));
        return;
    }
    ebb_tensor turn = ebb_add(ebb_mul(skew(ebb_matmul(transposed(u), of_u)), ebb_unsqueeze(s, -2)),
                              ebb_mul(skew(ebb_matmul(transposed(v), of_v)), ebb_unsqueeze(s, -1)));
    turn = ebb_div(turn, gaps_between(ebb_borrow(ebb_mul(s, s))));
    left = ebb_add(ebb_add(left, ebb_matmul(u, turn)), off_span(u, of_u, s));
    ebb_give_gradient(
        call, X,
        ebb_add(ebb_matmul(left, transposed(v)), ebb_matmul(u, transposed(off_span(v, of_v, s)))));
}

KERNEL_OP(svd, 0,
          "x = U @ diag(S) @ Vh, with the singular values S in descending order. With "
          "full_matrices, U and Vh are square.",
          SLOT(x, FORWARD_ONLY), FLAG(full_matrices, true), RETURNS(U, 0), RESULT(S, 0),
          RESULT(Vh, 0),
          FUNCTIONS(.infer = svd_infer, .forward = svd_forward, .backward = svd_backward));

static ebb_status eigh_infer(ebb_call *call)
{
    int64_t rows = 0, columns = 0, least = 0;
    TRY(ebbi_check_matrices(call, X, true));
    read_sides(call, &rows, &columns, &least);
    ebbi_set_batched(call, 0, EBB_SHAPE(rows));
    ebbi_set_batched(call, 1, EBB_SHAPE(rows, rows));
    return EBB_OK;
}

static int find_eigh(struct factoring *job)
{
    return ebbi_lapack_eigh(job->rows, job->call->attributes[0].flag, job->outputs[1],
                            job->outputs[0], &job->work);
}

static ebb_status eigh_forward(ebb_call *call)
{
    return ebbi_factor_each(call,
                            &(struct routine){find_eigh, "does not converge", true, true,
                                              .in_place = true, .written = 1},
                            NULL);
}

static void eigh_backward(ebb_backward_call *call)
{
    ebb_tensor values = ebb_borrow(ebb_saved_output(call, 0)),
               vectors = ebb_borrow(ebb_saved_output(call, 1));
    ebb_tensor left = ebb_mul(vectors, ebb_unsqueeze(ebb_output_gradient(call, 0), -2));
    if (ebb_has_output_gradient(call, 1)) {
        ebb_tensor turn = skew(ebb_matmul(transposed(vectors), ebb_output_gradient(call, 1)));
        left = ebb_add_scaled(left, ebb_matmul(vectors, ebb_div(turn, gaps_between(values))), 0.5);
    }
    ebb_give_gradient(call, X, ebb_matmul(left, transposed(vectors)));
}

KERNEL_OP(eigh, 0,
          "The eigenvalues of symmetric matrices in ascending order, and their eigenvectors as "
          "columns. It reads only the lower triangle, or the upper.",
          SLOT(x, FORWARD_ONLY), FLAG(upper, false), RETURNS(eigenvalues, 0),
          RESULT(eigenvectors, 0),
          FUNCTIONS(.infer = eigh_infer, .forward = eigh_forward, .backward = eigh_backward));

static ebb_status pinv_infer(ebb_call *call)
{
    int64_t rows = 0, columns = 0, least = 0;
    TRY(ebbi_check_matrices(call, X, false));
    read_sides(call, &rows, &columns, &least);
    ebbi_set_batched(call, 0, EBB_SHAPE(columns, rows));
    return EBB_OK;
}

static ebb_status pinv_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const double atol = call->attributes[0].real, given = call->attributes[1].real;
    const double eps = ldexp(2, -ebb_traits_of(call->inputs[X]->dtype)->digits);
    const double rtol = !isnan(given) ? given
                        : atol > 0
                            ? 0
                            : eps * (double)maximum(size_in(call, X, -2), size_in(call, X, -1));
    ebb_tensor s, vh, u = ebb_svd(inputs[X], false, &s, &vh);
    s = ebb_borrow(s);
    ebb_tensor least =
        ebb_clamp_scalar(ebb_mul_scalar(ebb_slice(s, -1, 0, 1, 1), rtol), atol, INFINITY);
    ebb_tensor factors = zero_where(ebb_reciprocal(s), ebb_le(s, least));
    return give_output(
        outputs, ebb_matmul(ebb_mul(transposed(vh), ebb_unsqueeze(factors, -2)), transposed(u)));
}

/* Golub and Pereyra (1973). Unlike the SVD's, it holds where singular values are equal. */
static void pinv_backward(ebb_backward_call *call)
{
    ebb_tensor x = lent_input(call, X), inverse = ebb_borrow(ebb_saved_output(call, 0)),
               gradient = lent_gradient(call, 0);
    ebb_tensor left =
        ebb_borrow(ebb_matmul(transposed(gradient), ebb_matmul(inverse, transposed(inverse))));
    ebb_tensor right =
        ebb_borrow(ebb_matmul(transposed(inverse), ebb_matmul(inverse, transposed(gradient))));
    ebb_tensor total = ebb_sub(ebb_add(left, right), ebb_matmul(x, ebb_matmul(inverse, left)));
    total = ebb_sub(total, ebb_matmul(right, ebb_matmul(inverse, x)));
    ebb_give_gradient(
        call, X,
        ebb_sub(total, ebb_matmul(transposed(inverse), ebb_matmul(gradient, transposed(inverse)))));
}

KERNEL_OP(
    pinv, 0,
    "The pseudoinverse. Singular values up to max(atol, rtol * the greatest) count as 0. An rtol "
    "of NaN means 0 if there is an atol, and else the dtype's precision times the longer side.",
    SLOT(x, 0), REAL(atol, 0), REAL(rtol, NAN), RETURNS(output, 0),
    FUNCTIONS(.infer = pinv_infer, .compose = pinv_compose, .backward = pinv_backward));

COMPOSITE_OP(matrix_norm, 0,
             "A norm of the matrices in the last two dimensions. An order of 1 or infinity gives "
             "the greatest sum of magnitudes in a column or a row, and 2 the greatest singular "
             "value; their negatives give the least. `nuclear` sums the singular values instead.",
             TENSOR(x), REAL(ord, 2), FLAG(nuclear, false))
{
    CHECK(ebbi_check_floating(call, X, 0) || ebbi_expect_rank(call, X, 2, EBB_MAX_RANK));
    const double size = fabs(ord);
    REQUIRE(size == 1 || size == 2 || isinf(size), EBB_ERROR_ARGUMENT, "ord",
            "%g is none of 1, 2, infinity and their negatives", ord);
    ebb_tensor values;
    if (size == 2 || nuclear)
        ebb_svd(x, false, &values, NULL);
    else
        values = ebb_sum_over(ebb_abs(x), EBB_INTEGERS(size == 1 ? -2 : -1), false);
    const bool is_zero = ord > 0 && ebb_size(values, -1) == 0;
    return (nuclear || is_zero ? ebb_sum_over
            : ord > 0          ? ebb_amax
                               : ebb_amin)(values, EBB_INTEGERS(-1), false);
}

COMPOSITE_OP(newton_schulz, KEEPS_SIZES,
             "Brings a matrix near to the closest orthogonal one, by so many steps of X = a X + (b "
             "G + c G G) X with G = X X^T, as the Muon optimizer does.",
             TENSOR(x), INTEGER_OR(steps, 5), REAL(a, 3.4445), REAL(b, -4.775), REAL(c, 2.0315),
             REAL(eps, 1e-7))
{
    CHECK(ebbi_check_floating(call, X, 0) || ebbi_expect_rank(call, X, 2, 2));
    REQUIRE(steps >= 0 && steps < 100, EBB_ERROR_ARGUMENT, "steps",
            "%" PRId64 " is not from 0 to 99", steps);
    const bool is_tall = ebb_size(x, 0) > ebb_size(x, 1);
    x = ebb_normalize(is_tall ? transposed(x) : x, 2, EBB_ALL_DIMS, eps);
    /* The steps magnify rounding errors, so each 16-bit addmm is rounded only once. */
    const ebb_dtype dtype = call->inputs[X]->dtype, wide = computed_as(dtype);
    for (int step = 0; step < steps; step++) {
        ebb_tensor gram = ebb_cast(ebb_matmul(ebb_borrow(x), transposed(ebb_borrow(x))), wide);
        ebb_tensor factor = ebb_cast(ebb_cast(ebb_addmm(gram, gram, gram, b, c), dtype), wide);
        x = ebb_cast(x, wide);
        x = ebb_cast(ebb_addmm(x, factor, x, a, 1), dtype);
    }
    return is_tall ? transposed(x) : x;
}
