/* Products and distances that are composites of matmul and the elementwise ops. */
#include <math.h>

#include "ops/common/blockwise.h"
#include "ops/elementwise/elementwise.h"

enum { X, Y };

/* As in BLAS, a beta of 0 keeps even a NaN in x out of the result. */
static ebb_tensor add_product(ebb_call *call, ebb_tensor x, ebb_tensor product, double beta,
                              double alpha)
{
    const ebb_shape shape = ebb_shape_of(product);
    CHECK(ebb_check(call->context) || ebbi_expect_broadcast(call, X, &shape));
    if (!is_floating(ebb_dtype_of(product))) {
        REQUIRE(alpha == trunc(alpha) && fabs(alpha) < 0x1p63, EBB_ERROR_ARGUMENT, "alpha",
                "%g must be whole, for a product of integers", alpha);
        return ebb_add_scaled(ebb_mul_integer(product, (int64_t)alpha), x, beta);
    }
    if (beta == 0)
        x = zero_where(x, ebb_ones(call->context, EBB_SCALAR_SHAPE, EBB_BOOL));
    return ebb_add_scaled(alpha == 1 ? product : ebb_mul_scalar(product, alpha), x, beta);
}

COMPOSITE_OP_AND_IN_PLACE(addmm, COPIES_BACK, "beta * x + alpha * mat1 @ mat2, for two matrices.",
                          TENSOR(x), TENSOR(mat1), TENSOR(mat2), REAL(beta, 1), REAL(alpha, 1))
{
    CHECK(ebbi_expect_rank(call, 1, 2, 2) || ebbi_expect_rank(call, 2, 2, 2));
    return add_product(call, x, ebb_matmul(mat1, mat2), beta, alpha);
}

COMPOSITE_OP_AND_IN_PLACE(addmv, COPIES_BACK,
                          "beta * x + alpha * mat @ vec, for a matrix and a vector.", TENSOR(x),
                          TENSOR(mat), TENSOR(vec), REAL(beta, 1), REAL(alpha, 1))
{
    CHECK(ebbi_expect_rank(call, 1, 2, 2) || ebbi_expect_rank(call, 2, 1, 1));
    return add_product(call, x, ebb_matmul(mat, vec), beta, alpha);
}

COMPOSITE_OP_AND_IN_PLACE(
    baddbmm, COPIES_BACK,
    "beta * x + alpha * batch1 @ batch2, for two batches of as many matrices.", TENSOR(x),
    TENSOR(batch1), TENSOR(batch2), REAL(beta, 1), REAL(alpha, 1))
{
    CHECK(ebbi_expect_rank(call, 1, 3, 3) ||
          ebbi_expect_shape(
              call, 2,
              &EBB_SHAPE(call->inputs[1]->shape.sizes[0], EBB_UNKNOWN_SIZE, EBB_UNKNOWN_SIZE)));
    return add_product(call, x, ebb_matmul(batch1, batch2), beta, alpha);
}

COMPOSITE_OP(outer, 0, "The matrix of each element of one vector times each of another.", TENSOR(x),
             TENSOR(vec2))
{
    CHECK(ebbi_expect_rank(call, X, 1, 1) || ebbi_expect_rank(call, Y, 1, 1));
    return ebb_mul(ebb_unsqueeze(x, 1), vec2);
}

/* Whether the elementwise loop would gather both operands again for each short row of the result,
 * when repeating them along their last dimensions once takes a small share of its memory. */
static bool has_short_rows(const ebb_call *call)
{
    enum { SHORT_ROW = 64, FEWEST_ROWS = 16 };
    for (int input = X; input <= Y; input++) {
        const ebb_shape *shape = &call->inputs[input]->shape;
        if (!has_values(call) || shape->rank < 2 ||
            size_product(shape, 0, shape->rank - 1) < FEWEST_ROWS)
            return false;
    }
    return size_in(call, Y, -1) < SHORT_ROW;
}

static ebb_tensor with_last_sizes(ebb_tensor x, int64_t before_last, int64_t last)
{
    ebb_shape shape = ebb_shape_of(x);
    if (shape.rank >= 2) { /* unless x has failed */
        shape.sizes[shape.rank - 2] = before_last;
        shape.sizes[shape.rank - 1] = last;
    }
    return ebb_contiguous(ebb_expand(x, shape));
}

COMPOSITE_OP(kron, 0, "The Kronecker product: a copy of y for each element of x, times that.",
             TENSOR(x), TENSOR(y))
{
    CHECK(ebbi_expect_rank(call, X, 0, EBB_MAX_RANK / 2) ||
          ebbi_expect_rank(call, Y, 0, EBB_MAX_RANK / 2));
    const int rank = (int)maximum(rank_in(call, X), rank_in(call, Y));
    for (int dim = 0; dim < rank; dim++) {
        x = ebb_unsqueeze(dim < rank - rank_in(call, X) ? ebb_unsqueeze(x, 2 * dim) : x,
                          2 * dim + 1);
        y = ebb_unsqueeze(dim < rank - rank_in(call, Y) ? ebb_unsqueeze(y, 2 * dim) : y, 2 * dim);
    }
    if (has_short_rows(call)) {
        const int64_t x_size = size_in(call, X, -1), y_size = size_in(call, Y, -1);
        x = with_last_sizes(x, x_size, y_size);
        y = with_last_sizes(y, x_size, y_size);
    }
    ebb_tensor product = ebb_mul(x, y);
    for (int dim = 0; dim < rank; dim++)
        product = ebb_flatten(product, dim, dim + 1);
    return product;
}

COMPOSITE_OP(cross, 0, "The cross products of vectors of three elements along dim.", TENSOR(x),
             TENSOR(y), DIM(dim, -1))
{
    CHECK(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK) ||
          ebbi_expect_rank(call, Y, rank_in(call, X), rank_in(call, X)));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(size_in(call, X, axis) == 3 && size_in(call, Y, axis) == 3, EBB_ERROR_SHAPE, "dim",
            "%s and %s must have 3 entries along it", SHAPE_TEXT(call->inputs[X]->shape),
            SHAPE_TEXT(call->inputs[Y]->shape));
    const ebb_integers back = EBB_INTEGERS(-1), along = EBB_INTEGERS(axis);
    x = ebb_borrow(x);
    y = ebb_borrow(y);
    ebb_tensor first = ebb_mul(x, ebb_roll(y, back, along));
    return ebb_roll(ebb_sub(first, ebb_mul(ebb_roll(x, back, along), y)), back, along);
}

/* For a weight [out * m, n]. Its product with y is [..., out, m]. */
static ebb_tensor bilinear_form(ebb_tensor x, ebb_tensor y, ebb_tensor weight, const int64_t *sizes)
{
    ebb_tensor half =
        ebb_unflatten(ebb_linear(y, weight, EBB_NONE), -1, EBB_SHAPE(sizes[0], sizes[1]));
    return ebb_select(ebb_matmul(half, ebb_unsqueeze(x, -1)), -1, 0);
}

/* Many rows go in blocks, so that their product with the weight is small, or as large as the weight
 * itself, which each block reads. */
static ebb_tensor bilinear_in_blocks(ebb_call *call, ebb_tensor x, ebb_tensor y, ebb_tensor weight)
{
    enum { BLOCK_ELEMENTS = 1 << 16 };
    const int64_t *sizes = call->inputs[2]->shape.sizes;
    ebb_shape shape = call->inputs[X]->shape;
    if (!has_values(call) || element_count(&call->inputs[2]->shape) == 0)
        return bilinear_form(x, y, weight, sizes);
    const int64_t rows = size_product(&shape, 0, shape.rank - 1);
    const int64_t step = maximum(BLOCK_ELEMENTS / (sizes[0] * sizes[1]), sizes[2]);
    const int64_t count = divide_up(rows, step);
    if (count <= 1 || count > INT32_MAX)
        return bilinear_form(x, y, weight, sizes);
    ebb_tensor *blocks = ebb_scratch(call, count, sizeof *blocks);
    x = ebb_borrow(ebb_flatten(x, 0, -2));
    y = ebb_borrow(ebb_flatten(y, 0, -2));
    for (int64_t block = 0; blocks && block < count; block++) {
        const int64_t first = block * step;
        blocks[block] =
            bilinear_form(ebb_slice(x, 0, first, first + step, 1),
                          ebb_slice(y, 0, first, first + step, 1), ebb_borrow(weight), sizes);
    }
    shape.sizes[shape.rank - 1] = sizes[0];
    return blocks ? ebb_reshape(ebb_cat((ebb_tensors){blocks, (int)count}, 0), shape) : EBB_NONE;
}

COMPOSITE_OP(bilinear, 0,
             "x @ weight[k] @ y + bias[k] for each k: x [..., m], y [..., n] and weight [out, m, "
             "n] give [..., out].",
             TENSOR(x), TENSOR(y), TENSOR(weight), OPTIONAL(bias))
{
    CHECK(ebbi_expect_rank(call, 2, 3, 3) || ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    const int64_t *sizes = call->inputs[2]->shape.sizes;
    ebb_shape wanted = call->inputs[X]->shape;
    wanted.sizes[wanted.rank - 1] = sizes[2];
    CHECK(ebbi_expect_shape(call, Y, &wanted) || ebbi_expect_shape(call, 3, &EBB_SHAPE(sizes[0])));
    ebb_tensor result = bilinear_in_blocks(call, x, y, ebb_flatten(weight, 0, 1));
    return call->inputs[3] ? ebb_add(result, bias) : result;
}

/* One group's share of an operand: a matrix of a batch, or entries of the one matrix. */
static ebb_tensor group_of(ebb_tensor operand, int dim, int64_t group, int64_t begin, int64_t end)
{
    return ebb_rank(operand) == 3 ? ebb_select(operand, 0, group)
                                  : ebb_narrow(operand, dim, begin, end - begin);
}

COMPOSITE_OP(
    grouped_mm, 0,
    "A product for each group, as a mixture of experts needs. An operand of rank 3 has a matrix "
    "per group, and one of rank 2 is cut where `offs` says each group ends: x by rows, y by "
    "columns, and if both are, along the sum. What lies past the last group gives zeros.",
    TENSOR(x), TENSOR(y), OPTIONAL(offs))
{
    enum { ENDS = 2 };
    CHECK(ebbi_check_floating(call, X, ALSO(Y)) || ebbi_expect_rank(call, X, 2, 3) ||
          ebbi_expect_rank(call, Y, 2, 3) ||
          (call->inputs[ENDS] && ebbi_expect_rank(call, ENDS, 1, 1)));
    const bool cuts_x = rank_in(call, X) == 2, cuts_y = rank_in(call, Y) == 2;
    REQUIRE((cuts_x || cuts_y) == (call->inputs[ENDS] != NULL), EBB_ERROR_ARGUMENT, "offs",
            "give it exactly if an operand is of rank 2");
    if (!call->inputs[ENDS])
        return ebb_matmul(x, y);
    const int64_t groups = size_in(call, ENDS, 0);
    REQUIRE(groups > 0 && groups < INT32_MAX &&
                (cuts_x == cuts_y || size_in(call, cuts_x, 0) == groups),
            EBB_ERROR_SHAPE, "offs", "it has %" PRId64 " ends, and needs one for each matrix",
            groups);
    ebb_tensor *products = allocate_handles(call->context, groups);
    CHECK(!products);
    int64_t begin = 0;
    for (int64_t group = 0; group < groups; group++) {
        const int64_t end = ebb_take_item_integer(ebb_select(ebb_borrow(offs), 0, group));
        if (end < begin)
            ebb_reject(call, EBB_ERROR_ARGUMENT, "offs", "%" PRId64 " follows %" PRId64, end,
                       begin);
        products[group] =
            ebb_matmul(group_of(ebb_borrow(x), cuts_y, group, begin, maximum(begin, end)),
                       group_of(ebb_borrow(y), !cuts_x, group, begin, maximum(begin, end)));
        begin = maximum(begin, end);
    }
    const ebb_tensors all = {products, (int)groups};
    ebb_tensor result = cuts_x == cuts_y ? ebb_stack(all, 0) : ebb_cat(all, cuts_y);
    release_handles(call->context, products, groups);
    const int64_t rest = cuts_x == cuts_y ? 0 : size_in(call, cuts_y, cuts_y) - begin;
    return rest ? ebb_pad(result, EBB_INTEGERS(0, cuts_y ? rest : 0, 0, cuts_x ? rest : 0),
                          EBB_PAD_CONSTANT, 0)
                : result;
}

/* x over its norm. As in PyTorch, a norm that is raised to eps keeps its own gradient. */
static ebb_tensor direction_of(ebb_tensor x, int64_t dim, double eps)
{
    ebb_tensor norm = ebb_borrow(ebb_vector_norm(x, 2, EBB_INTEGERS(dim), true));
    ebb_tensor lift = ebb_relu(ebb_sub(scalar_beside(norm, eps), ebb_detach(norm)));
    return ebb_div(x, ebb_add(norm, lift));
}

COMPOSITE_OP(cosine_similarity, 0,
             "The cosine of the angle between the vectors along dim. The two broadcast, and no "
             "norm counts as less than eps.",
             TENSOR(x1), TENSOR(x2), DIM(dim, 1), REAL(eps, 1e-8))
{
    ebb_shape shape;
    REQUIRE(ebbi_broadcast_shapes(&call->inputs[X]->shape, &call->inputs[Y]->shape, &shape),
            EBB_ERROR_SHAPE, "x2", "it is %s, which does not broadcast with %s",
            SHAPE_TEXT(call->inputs[Y]->shape), SHAPE_TEXT(call->inputs[X]->shape));
    CHECKED_DIM(axis, dim, shape.rank);
    ebb_tensor directions[] = {x1, x2};
    for (int input = X; input <= Y; input++) { /* only the vectors' own dimension is expanded */
        ebb_shape sizes = shape;
        for (int other = 0; other < shape.rank; other++)
            if (other != axis)
                sizes.sizes[other] = other < shape.rank - rank_in(call, input) ? 1 : -1;
        directions[input] =
            direction_of(ebb_borrow(ebb_expand(directions[input], sizes)), axis, eps);
    }
    return ebb_sum_over(ebb_mul(directions[X], directions[Y]), EBB_INTEGERS(axis), false);
}

COMPOSITE_OP(pairwise_distance, 0, "The p-norm of x1 - x2 + eps along the last dimension.",
             TENSOR(x1), TENSOR(x2), REAL(p, 2), REAL(eps, 1e-6), FLAG(keepdim, false))
{
    return ebb_vector_norm(ebb_add_scalar(ebb_sub(x1, x2), eps), p, EBB_INTEGERS(-1), keepdim);
}

static ebb_tensor squared_lengths(ebb_tensor rows)
{
    return ebb_sum_over(ebb_mul(rows, rows), EBB_INTEGERS(-1), true);
}

/* |a|^2 - 2 a.b + |b|^2. A distance of 0 has no gradient. */
static ebb_tensor distances_by_matmul(const ebb_call *call, ebb_tensor x, ebb_tensor y)
{
    ebb_tensor squares = ebb_add_scaled(squared_lengths(x), ebb_matmul(x, transposed(y)), -2);
    squares = ebb_add(squares, transposed(squared_lengths(y)));
    if (!is_recorded(call, x) && !is_recorded(call, y))
        return ebb_sqrt(ebb_relu(squares));
    ebb_tensor is_zero = ebb_borrow(ebb_le_scalar(ebb_borrow(squares), 0));
    return zero_where(ebb_sqrt(ebb_masked_fill(squares, is_zero, 1)), is_zero);
}

/* The other operand of distances. Its rows lie across the vectors if it has more rows than columns.
 */
struct points {
    ebb_tensor y;
    bool is_transposed;
    double p;
};

static void measure_distances(ebb_call *call, ebb_tensor x, int64_t first, const void *parameters,
                              ebb_tensor *results)
{
    const struct points *points = parameters;
    ebb_tensor differences =
        ebb_sub(ebb_unsqueeze(x, points->is_transposed ? -1 : -2), ebb_unsqueeze(points->y, -3));
    *results = ebb_vector_norm(differences, points->p,
                               EBB_INTEGERS(points->is_transposed ? -2 : -1), false);
}

/* The rows of x are halved until their differences from all of y are few enough to hold. */
static ebb_tensor distances_by_blocks(ebb_call *call, ebb_tensor x, const struct points *points)
{
    enum { MOST_DIFFERENCES = 1 << 16, MOST_RECORDED = 1 << 18 };
    const ebb_array own = ebb_layout_of(x), other = ebb_layout_of(points->y);
    const int64_t rows = ebb_size(x, -2),
                  each = ebbi_known_product(&other.shape, 0, other.shape.rank),
                  count = ebbi_known_product(&own.shape, 0, own.shape.rank);
    ebb_tensor result;
    if (rows <= 1 || !is_known(each) || !is_known(count) || each <= MOST_RECORDED / rows) {
        measure_distances(call, x, 0, points, &result);
        return result;
    }
    if (!is_recorded(call, x) && !is_recorded(call, points->y)) {
        ebbi_by_blocks(call, x,
                       &(struct blockwise){measure_distances, points, 1, -2,
                                           count / rows * maximum(MOST_DIFFERENCES / each, 1)},
                       &result);
        return result;
    }
    result = distances_by_blocks(call, ebb_borrow(ebb_slice(x, -2, 0, rows / 2, 1)), points);
    return ebb_cat(
        EBB_TENSORS(result, distances_by_blocks(
                                call, ebb_borrow(ebb_slice(x, -2, rows / 2, EBB_END, 1)), points)),
        -2);
}

COMPOSITE_OP(cdist, 0,
             "The p-norm of the difference of each row of x1 [..., m, k] and each of x2 [..., n, "
             "k], as [..., m, n]. `by_matmul` is for a p of 2: it is faster, and loses digits for "
             "rows that are close.",
             TENSOR(x1), TENSOR(x2), REAL(p, 2), FLAG(by_matmul, false))
{
    CHECK(ebbi_check_floating(call, X, ALSO(Y)) || ebbi_expect_rank(call, X, 2, EBB_MAX_RANK - 1) ||
          ebbi_expect_rank(call, Y, 2, EBB_MAX_RANK - 1));
    REQUIRE(p >= 0, EBB_ERROR_ARGUMENT, "p", "%g is negative", p);
    REQUIRE(sizes_agree(ebb_size(x1, -1), ebb_size(x2, -1)), EBB_ERROR_SHAPE, "x2",
            "it is %s, and its rows are not as long as those of %s",
            SHAPE_TEXT(call->inputs[Y]->shape), SHAPE_TEXT(call->inputs[X]->shape));
    if (p == 2 && by_matmul)
        return distances_by_matmul(call, ebb_borrow(x1), ebb_borrow(x2));
    const bool is_tall = ebb_size(x2, -2) > ebb_size(x2, -1);
    const struct points points = {ebb_borrow(is_tall ? ebb_contiguous(transposed(x2)) : x2),
                                  is_tall, ebb_size(x1, -1) ? p : 2};
    return distances_by_blocks(call, ebb_borrow(x1), &points);
}
