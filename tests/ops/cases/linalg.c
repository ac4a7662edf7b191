#include "ops/cases.h"

/* clang-format off */
#define SCALES {NUMBER(0.5), NUMBER(2)}
#define FACTORED .wide_only = true

const struct op_case linalg_cases[] = {
    {"addmm", RECORDED, SIZES(N, 4), {REAL(N, 4), REAL(N, 3), REAL(3, 4)}, SCALES},
    {"addmv", RECORDED, SIZES(N), {REAL(N), REAL(N, 3), REAL(3)}, SCALES},
    {"baddbmm", RECORDED, SIZES(N, 2, 4), {REAL(N, 2, 4), REAL(N, 2, 3), REAL(N, 3, 4)}, SCALES},
    {"outer", RECORDED, SIZES(N, 3), {REAL(N), REAL(3)}},
    {"kron", RECORDED, SIZES(N, 6), {REAL(N, 2), REAL(3)}},
    {"cross", RECORDED, SIZES(N, 3), {REAL(N, 3), REAL(1, 3)}, {INTEGER(1)}},
    {"bilinear", RECORDED, SIZES(N, 2), {REAL(N, 3), REAL(N, 4), REAL(2, 3, 4), REAL(2)}},
    {"grouped_mm", RECORDED, SIZES(VARIES, VARIES), {REAL(5, N), REAL(3, N, 2), RISING(2, 3)}, .required = 1 << 2},
    {"cosine_similarity", RECORDED, SIZES(N), {REAL(N, 5), REAL(5)}, {INTEGER(1), NUMBER(1e-8)}},
    {"pairwise_distance", RECORDED, SIZES(N), {REAL(N, 5), REAL(5)}, {NUMBER(2), NUMBER(1e-6)}},
    {"cdist", RECORDED, SIZES(N, 3), {REAL(N, 5), REAL(3, 5)}, {NUMBER(3)}},
    {"cdist", RECORDED, SIZES(N, 3), {FRACTION(N, 9), REAL(3, 9)}, {NUMBER(2), FLAG(true)}},
    {"einsum", RECORDED, SIZES(4, N), {REAL(N, 2, 3), REAL(3, 4), REAL(2)},
     {LIST('a', 'b', 'c', ',', 'c', 'D', ',', 'b')}},
    {"einsum", RECORDED, SIZES(N), {REAL(N, 3, 3)}, {LIST('.', '.', '.', 'i', 'i')}},
    {"tensordot", RECORDED, SIZES(N, 4), {REAL(2, N, 3), REAL(3, 4, 2)}, {LIST(0, 2), LIST(2, 0)}},
    {"trace", RECORDED, {0}, {REAL(N, 4)}},
    {"newton_schulz", RECORDED, SIZES(N, 3), {REAL(N, 3)}, {INTEGER(2), NUMBER(1.5), NUMBER(-0.5), NUMBER(0.1), NUMBER(1e-7)}, .widens = true},
    {"matrix_norm", RECORDED, SIZES(N), {REAL(N, 3, 2)}, {NUMBER(2), FLAG(true)}, FACTORED},

    {"solve", RECORDED, SIZES(N, 3, 2), {DEFINITE(3, 3), REAL(N, 3, 2)}, FACTORED},
    {"solve_triangular", RECORDED, SIZES(N, 3, 2), {DEFINITE(N, 3, 3), REAL(3, 2)}, {FLAG(true)}, FACTORED},
    {"solve_triangular", RECORDED, SIZES(3, N), {REAL(3, 3), REAL(3, N)}, {FLAG(false), FLAG(true)}, FACTORED},
    {"cholesky_solve", RECORDED, SIZES(3, N), {REAL(3, N), DEFINITE(3, 3)}, FACTORED},
    {"inverse", RECORDED, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, FACTORED},
    {"cholesky", RECORDED, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, .symmetric = true, FACTORED},
    {"det", RECORDED, SIZES(N), {DEFINITE(N, 4, 4)}, FACTORED},
    {"cofactors", NULL, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, FACTORED},
    {"slogdet", RECORDED, SIZES(N), {DEFINITE(N, 4, 4)}, FACTORED},
    {"logdet", RECORDED, SIZES(N), {DEFINITE(N, 4, 4)}, FACTORED},
    {"matrix_power", RECORDED, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, {INTEGER(-3)}, FACTORED},
    {"tall_qr", NULL, SIZES(N, 6, 3), {REAL(N, 6, 3)}, FACTORED},
    {"qr", RECORDED, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, FACTORED},
    {"qr", RECORDED, SIZES(N, 1, 1), {POSITIVE(N, 1, 9)}, FACTORED},
    {"svd", RECORDED, SIZES(N, 4, 4), {DEFINITE(N, 4, 4)}, {FLAG(false)}, FACTORED},
    {"svd", RECORDED, SIZES(VARIES, VARIES), {REAL(N, 2)}, {FLAG(false)}, FACTORED},
    {"eigh", RECORDED, SIZES(N, 4), {DEFINITE(N, 4, 4)}, .symmetric = true, FACTORED},
    {"pinv", RECORDED, SIZES(N, 2, 9), {REAL(N, 9, 2)}, {NUMBER(0), NUMBER(NAN)}, FACTORED},
    {0},
};
/* clang-format on */
