/* Solving and factoring, at orders on both sides of the hand-over from our loops to LAPACK and of
 * the inverse's blocks. Each result is multiplied back. */
#include "support/testing.h"

static const int64_t orders[] = {1, 2, 3, 7, 8, 9, 17, 48, 49, 101};

static ebb_tensor turned(ebb_tensor x)
{
    return ebb_transpose(x, -2, -1);
}

/* A batch of matrices, which are row-major or column-major. */
static ebb_tensor matrices(int64_t rows, int64_t columns, int trial)
{
    ebb_tensor x = ebb_randn(context, EBB_SHAPE(2, 3, rows, columns), EBB_FLOAT64);
    return HOLD(trial % 2 ? turned(ebb_contiguous(turned(x))) : x);
}

static void assert_product(ebb_tensor left, ebb_tensor right, ebb_tensor expected)
{
    assert_true(take_item(ebb_max(ebb_abs(ebb_sub(ebb_matmul(left, right), expected)))) < 1e-8);
}

static void solutions_and_inverses_satisfy_their_systems(void **state)
{
    for (int trial = 0; trial < 2 * LENGTH(orders); trial++) {
        const int64_t n = orders[trial / 2];
        ebb_tensor x = matrices(n, n, trial), b = matrices(n, 1 + trial * 7 % 45, trial / 2);
        assert_product(x, ebb_solve(x, b), b);
        assert_product(x, ebb_matmul(ebb_inverse(x), b), b);
        ebb_tensor shared = HOLD(ebb_select(b, 0, 1));
        assert_product(x, ebb_solve(x, shared), shared);
        assert_close(ebb_mul(ebb_det(x), ebb_det(ebb_inverse(x))),
                     ebb_ones(context, EBB_SHAPE(2, 3), EBB_FLOAT64), 1e-8);
    }
}

static void factors_multiply_to_their_matrix(void **state)
{
    for (int trial = 0; trial < 2 * LENGTH(orders); trial++) {
        const int64_t n = orders[trial / 2];
        ebb_tensor tall = matrices(2 * n + 1, n, trial), r;
        ebb_tensor q = ebb_qr(tall, trial % 3 == 0, &r);
        r = HOLD(r);
        assert_product(q, r, tall);
        assert_identical(r, ebb_triu(r, 0));
        ebb_tensor gram = HOLD(ebb_matmul(turned(tall), tall)), lower = HOLD(ebb_cholesky(gram));
        assert_product(lower, turned(lower), gram);
        assert_product(gram, ebb_cholesky_solve(turned(tall), lower, false), turned(tall));
    }
}

static void the_last_step_can_find_a_matrix_unfit(void **state)
{
    for (int index = 0; index < LENGTH(orders); index++) {
        const int64_t n = orders[index];
        ebb_tensor x = HOLD(ebb_diag_embed(ebb_ones(context, EBB_SHAPE(n), EBB_FLOAT32), 0, 0, 1));
        ebb_copy_(ebb_select(x, 0, n - 1), ebb_real_for(x, 0));
        assert_values(ebb_det(x), 0);
        ebb_inverse(x);
        assert_error(EBB_ERROR_ARGUMENT, "is singular");
        ebb_cholesky(x);
        assert_error(EBB_ERROR_ARGUMENT, "is not positive-definite");
    }
}

TEST_MAIN(TEST(solutions_and_inverses_satisfy_their_systems),
          TEST(factors_multiply_to_their_matrix), TEST(the_last_step_can_find_a_matrix_unfit))
