#include "ops/cases.h"

/* clang-format off */
#define BOTH_WAYS(op, height, width, ...) \
    {op, RECORDED, SIZES(N, 2, height, width), {REAL(N, 2, 5, 6)}, {__VA_ARGS__}}, \
    {op "_backward", NULL, SIZES(N, 5, 6), {REAL(N, height, width), REAL(N, 5, 6)}, {__VA_ARGS__}}
#define OVERLAPPING {LIST(3), LIST(2), LIST(1), NO_LIST, FLAG(false)}

const struct op_case image_cases[] = {
    {"conv1d", RECORDED, SIZES(N, 4, 3), {REAL(N, 2, 7), REAL(4, 1, 3), REAL(4)},
     {LIST(2), LIST(1), LIST(2), INTEGER(2)}},
    {"conv2d", RECORDED, SIZES(N, 2, 3, 4), {REAL(N, 1, 3, 4), REAL(2, 1, 2, 4), REAL(2)},
     {NO_LIST, NO_LIST, NO_LIST, INTEGER(1), FLAG(true)}},
    {"conv_transpose2d", RECORDED, SIZES(N, 4, 4, 8), {REAL(N, 2, 2, 3), REAL(2, 2, 3, 2), REAL(4)},
     {LIST(2, 1), LIST(1, 0), LIST(1, 2), INTEGER(2), LIST(1, 3)}},
    {"max_pool1d", RECORDED, SIZES(N, 2, 4), {REAL(N, 2, 7)}, OVERLAPPING},
    {"max_pool2d_with_indices", RECORDED, SIZES(N, 3, 3), {REAL(N, 5, 6)}, OVERLAPPING},
    {"max_pool2d_places", NULL, SIZES(N, 3, 3), {REAL(N, 5, 6), WHOLE(EBB_UINT8, 9, N, 3, 3)}, OVERLAPPING},
    BOTH_WAYS("avg_pool2d", 3, 4, LIST(3), LIST(2), LIST(1), FLAG(true), FLAG(false), INTEGER(0)),
    BOTH_WAYS("adaptive_avg_pool2d", 3, 7, LIST(3, 7)),
    BOTH_WAYS("interpolate", 7, 4, LIST(7, 4), NUMBER(0), NUMBER(0), INTEGER(EBB_INTERPOLATE_BILINEAR)),
    BOTH_WAYS("interpolate", 2, 9, NO_LIST, NUMBER(0.5), NUMBER(1.5), INTEGER(EBB_INTERPOLATE_NEAREST)),
    {"avg_pool1d", RECORDED, SIZES(N, 3), {REAL(N, 7)}, {LIST(2), NO_LIST, NO_LIST, FLAG(false), FLAG(true)}},
    {"adaptive_avg_pool1d", RECORDED, SIZES(N, 3), {REAL(N, 7)}, {LIST(3)}},
    {0},
};
/* clang-format on */
