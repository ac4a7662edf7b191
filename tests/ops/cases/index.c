#include "ops/cases.h"

/* clang-format off */
#define PLACES(limit, ...) WHOLE(EBB_INT64, limit, __VA_ARGS__)
#define MASK(...) WHOLE(EBB_BOOL, 2, __VA_ARGS__)

/* An op that overwrites gets one place per row, since only the last of two writes has a slope. */
const struct op_case index_cases[] = {
    {"gather", RECORDED, SIZES(N, 6), {REAL(N, 4), PLACES(4, N, 6)}, {INTEGER(1)}},
    {"gather", RECORDED, SIZES(N, 3), {REAL(4, 5), WHOLE(EBB_INT32, 4, N, 3)}, {INTEGER(0)}},
    {"scatter", RECORDED, SIZES(N, 4), {REAL(N, 4), PLACES(4, N, 1), REAL(N, 2)}, {INTEGER(1)}},
    {"scatter_add", RECORDED, SIZES(N, 4), {REAL(N, 4), PLACES(4, N, 6), REAL(N, 6)}, {INTEGER(-1)}},
    {"scatter_add", RECORDED, SIZES(3, N), {REAL(3, N), PLACES(3, 5, N), REAL_SCALAR}, {INTEGER(0)}},
    {"pick", NULL, SIZES(2, 3, N), {REAL(4, N, 5), PLACES(4, 2, 1), SKIPPED, PLACES(5, 3)}},
    {"pick", NULL, SIZES(2, N, 3), {REAL(2, 4, 3), SKIPPED, PLACES(4, N)}},
    {"put", NULL, SIZES(4, N), {REAL(4, N), REAL(N), PLACES(4, 1)}},
    {"put_add", NULL, SIZES(N, 4, 2), {REAL(N, 4, 2), REAL(N, 6), SKIPPED, PLACES(4, 6), PLACES(2, 6)}},
    {"put_add", NULL, SIZES(3, N), {REAL(3, N), REAL(5, N), PLACES(3, 5)}},
    {"masked_select", RECORDED, SIZES(VARIES), {REAL(N, 1, 4), MASK(3, 4)}},
    {"index", RECORDED, SIZES(N, VARIES), {REAL(N, 3, 4), SKIPPED, MASK(3, 4)}},
    {"index_put", RECORDED, SIZES(N, 5), {REAL(N, 5), REAL(N, 1), SKIPPED, MASK(5)}, {FLAG(false)}},
    {"index_put", RECORDED, SIZES(3, 5), {REAL(3, 5), REAL(N, 5), PLACES(3, N)}, {FLAG(true)}},
    {"nonzero", RECORDED, SIZES(VARIES, 2), {WHOLE(EBB_FLOAT32, 2, N, 3)}},
    {"one_hot", RECORDED, SIZES(N, 2, 5), {PLACES(5, N, 2)}, {INTEGER(5)}},
    {"embedding", RECORDED, SIZES(N, 2, 3), {PLACES(5, N, 2), REAL(5, 3)}, {INTEGER(INT64_MAX), FLAG(false)}},
    {0},
};
/* clang-format on */
