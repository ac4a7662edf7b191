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
    BOTH_WAYS("interpolate", 7, 4, LIST(7, 4), NUMBER(0), NUMBER(0), INTEGER(EBB_INTERPOLATE_BICUBIC)),
    BOTH_WAYS("interpolate", 2, 7, LIST(2, 7), NUMBER(0), NUMBER(0), INTEGER(EBB_INTERPOLATE_BICUBIC), FLAG(false), FLAG(true)),
    {"conv3d", RECORDED, SIZES(N, 2, 4, 1, 2), {REAL(N, 1, 3, 2, 3), REAL(2, 1, 2, 2, 2), REAL(2)},
     {NO_LIST, LIST(1, 0, 0), NO_LIST, INTEGER(1)}},
    {"conv_transpose3d", RECORDED, SIZES(N, 2, 3, 3, 2), {REAL(N, 1, 2, 2, 2), REAL(1, 2, 2, 2, 1), REAL(2)},
     {LIST(2, 1, 1), LIST(1, 0, 0), LIST(1, 0, 0), INTEGER(1), NO_LIST}},
    {"conv_transpose1d", RECORDED, SIZES(N, 3, 5), {REAL(N, 2, 3), REAL(2, 3, 3), REAL(3)},
     {LIST(2), LIST(1), NO_LIST, INTEGER(1), NO_LIST}},
    {"max_pool3d", RECORDED, SIZES(N, 1, 2, 2, 2), {REAL(N, 1, 3, 4, 3)}, OVERLAPPING},
    {"max_pool3d_with_indices", RECORDED, SIZES(VARIES, VARIES, VARIES, VARIES, VARIES), {REAL(N, 1, 3, 4, 3)}, OVERLAPPING},
    {"avg_pool3d", RECORDED, SIZES(N, 1, 2, 2, 2), {REAL(N, 1, 3, 4, 3)}, {LIST(3), LIST(2), LIST(1)}},
    {"adaptive_avg_pool3d", RECORDED, SIZES(N, 1, 2, 3, 1), {REAL(N, 1, 3, 4, 3)}, {LIST(2, 3, 1)}},
    {"adaptive_max_pool", RECORDED, SIZES(N, 2, 3), {REAL(N, 5, 4)}, {LIST(2, 3)}},
    {"im2col", RECORDED, SIZES(N, 8, 8), {REAL(N, 2, 3, 4)}, {LIST(2), LIST(1, 2), LIST(1, 0), LIST(1)}},
    {"col2im", RECORDED, SIZES(N, 2, 3, 3), {REAL(N, 8, 4)}, {LIST(3), LIST(2), NO_LIST, NO_LIST, NO_LIST}},
    {"local_response_norm", RECORDED, SIZES(N, 4, 2), {REAL(N, 4, 2)}, {INTEGER(2), NUMBER(0.5), NUMBER(0.75), NUMBER(1)}},
    {"instance_norm", RECORDED, SIZES(N, 2, 9), {REAL(N, 2, 9), REAL(2), POSITIVE(2), REAL(2), REAL(2)},
     {FLAG(true), NUMBER(0.1), NUMBER(0.01)}, .required = 1 << 1 | 1 << 2},
    {"grid_sample", RECORDED, SIZES(N, 2, 2, 3), {REAL(N, 2, 3, 4), REAL(N, 2, 3, 2)},
     {INTEGER(EBB_SAMPLE_BICUBIC), INTEGER(EBB_BORDER_REFLECT)}, .first_order = true},
    {"grid_sample", RECORDED, SIZES(N, 1, 1, 2, 2), {REAL(N, 1, 2, 3, 4), REAL(N, 1, 2, 2, 3)}, .first_order = true},
    {"grid_sample_backward", NULL, SIZES(N, 2, 3, 4), {REAL(N, 2, 3, 4), REAL(N, 2, 3, 2), REAL(N, 2, 2, 3)}},
    {"affine_grid", RECORDED, SIZES(N, 3, 4, 2), {REAL(N, 2, 3)}, {LIST(N, 1, 3, 4)}},
    {0},
};
/* clang-format on */
