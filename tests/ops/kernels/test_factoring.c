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

static void a_float32_svd_agrees_with_the_float64_one(void **state)
{
    static const int64_t sides[][2] = {{64, 70}, {65, 65}, {66, 90}, {150, 67}, {65, 140}};
    for (int trial = 0; trial < 2 * LENGTH(sides); trial++) {
        const int64_t *own = sides[trial / 2], least = own[own[0] > own[1]];
        ebb_tensor x =
            HOLD(ebb_cast(ebb_select(matrices(own[0], own[1], trial / 2), 1, 0), EBB_FLOAT32));
        ebb_tensor s, vh, exact, u = HOLD(ebb_svd(x, trial % 2, &s, &vh));
        ebb_svd(ebb_cast(x, EBB_FLOAT64), false, &exact, NULL);
        s = HOLD(s);
        assert_close(s, ebb_cast(exact, EBB_FLOAT32), 2e-5);
        assert_close(ebb_matmul(ebb_mul(ebb_narrow(u, -1, 0, least), ebb_unsqueeze(s, -2)),
                                ebb_narrow(vh, -2, 0, least)),
                     x, 5e-5);
        ebb_tensor gram = HOLD(ebb_matmul(turned(u), u));
        assert_close(gram, ebb_diag_embed(ebb_ones_like(ebb_select(gram, -1, 0)), 0, -2, -1), 1e-5);
    }
}

static void a_matrix_power_takes_any_dtype_that_a_product_does(void **state)
{
    for (int trial = 0; trial < 2; trial++) {
        ebb_tensor x =
            HOLD(tensor_of(trial ? EBB_INT64 : EBB_BFLOAT16, EBB_SHAPE(2, 2), NUMBERS(1, 1, 1, 0)));
        assert_values(ebb_matrix_power(x, 5), 8, 5, 5, 3);
        assert_values(ebb_matrix_power(x, 0), 1, 0, 0, 1);
        ebb_matrix_power(x, -1);
        assert_error(EBB_ERROR_DTYPE, "matrix_power");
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
          TEST(factors_multiply_to_their_matrix), TEST(a_float32_svd_agrees_with_the_float64_one),
          TEST(a_matrix_power_takes_any_dtype_that_a_product_does),
          TEST(the_last_step_can_find_a_matrix_unfit))
