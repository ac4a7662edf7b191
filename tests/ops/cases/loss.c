#include "ops/cases.h"

/* clang-format off */
#define EACH INTEGER(EBB_REDUCTION_NONE)
#define SIGNS(...) WHOLE(EBB_INT32, 2, __VA_ARGS__)
#define PATHS REAL(5, N, 4), PLACES(4, N, 2), PLACES(6, N), PLACES(3, N)
#define TRUE_GRADIENT FLAG(true), FLAG(false)

const struct op_case loss_cases[] = {
    {"kl_div", RECORDED, SIZES(N, 3), {REAL(N, 3), FRACTION(N, 3)}, {EACH}},
    {"kl_div", RECORDED, SIZES(N, 3), {REAL(N, 3), REAL(3)}, {EACH, FLAG(true)}},
    {"margin_ranking_loss", RECORDED, SIZES(N), {POSITIVE(N), FRACTION(N), SIGNS(N)}, {NUMBER(3), EACH}},
    {"hinge_embedding_loss", RECORDED, SIZES(N, 3), {REAL(N, 3), SIGNS(N, 3)}, {NUMBER(0.5), EACH}},
    {"cosine_embedding_loss", RECORDED, SIZES(N), {REAL(N, 9), POSITIVE(N, 9), SIGNS(N)}, {NUMBER(0.1), EACH}},
    {"triplet_margin_loss", RECORDED, SIZES(N), {REAL(N, 4), REAL(N, 4), REAL(N, 4)},
     {NUMBER(9), NUMBER(2), NUMBER(1e-6), FLAG(false), EACH}},
    {"soft_margin_loss", RECORDED, SIZES(N, 3), {REAL(N, 3), REAL(N, 3)}, {EACH}},
    {"multilabel_soft_margin_loss", RECORDED, SIZES(N), {REAL(N, 3), FRACTION(N, 3), POSITIVE(3)}, {EACH}},
    {"multi_margin_loss", RECORDED, SIZES(N), {FRACTION(N, 4), PLACES(4, N), POSITIVE(4)}, {INTEGER(2), NUMBER(1), EACH}},
    {"poisson_nll_loss", RECORDED, SIZES(N, 3), {POSITIVE(N, 3), POSITIVE(N, 3)}, {FLAG(false), FLAG(true), NUMBER(1e-8), EACH}},
    {"gaussian_nll_loss", RECORDED, SIZES(N, 3), {REAL(N, 3), REAL(N, 3), POSITIVE(N, 1)}, {FLAG(true), NUMBER(1e-6), EACH}},
    {"ctc_loss", RECORDED, SIZES(N), {PATHS}, {INTEGER(3), EACH, TRUE_GRADIENT}, .first_order = true},
    {"ctc_paths", NULL, SIZES(N), {PATHS}, {INTEGER(0), TRUE_GRADIENT}, .first_order = true},
    {"ctc_paths_backward", NULL, SIZES(5, N, 4), {PATHS, REAL(N)}, {INTEGER(0), FLAG(true), FLAG(true)}},
    {"rnn_layer", RECORDED, SIZES(3, N, 2), {REAL(3, N, 4), REAL(N, 2), FRACTION(2, 4), FRACTION(2, 2), REAL(2), REAL(2)},
     {FLAG(false), FLAG(true)}},
    {0},
};
/* clang-format on */
