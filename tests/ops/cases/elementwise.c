#include "ops/cases.h"

#define FORMULA(name, expression)                                                              \
    static double name(const struct arguments *arguments, const int64_t *index, int64_t place) \
    {                                                                                          \
        return expression;                                                                     \
    }
#define X element(arguments, 0, index, arguments->output.rank)
#define Y element(arguments, 1, index, arguments->output.rank)

FORMULA(sum, X + Y)
FORMULA(difference, X - Y)
FORMULA(product, (X * Y))
FORMULA(quotient, X / Y)
FORMULA(equality, X == Y)
FORMULA(negation, -X)
FORMULA(rectified, fmax(X, 0))
FORMULA(tangent, tanh(X))
FORMULA(first, X)
FORMULA(second, Y)
FORMULA(truncated, trunc(X))
FORMULA(either, X || Y)
FORMULA(constant, arguments->attributes[1].real)

/* clang-format off */
#define ARITHMETIC(op, formula, SECOND) \
    {op, formula, SIZES(N, 7), {REAL(N, 7), SECOND(N, 7)}}, \
    {op, formula, SIZES(N, 70), {REAL(N, 70), SECOND(70)}}, \
    {op, formula, SIZES(2, N, 3), {REAL(N, 1), SECOND(2, 1, 3)}}, \
    {op, formula, SIZES(N), {REAL_SCALAR, SECOND(N)}}, \
    {op, formula, SIZES(N, 2), {REAL(N, 2), WHOLE(EBB_INT32, 9, 2)}}

const struct op_case elementwise_cases[] = {
    ARITHMETIC("add", sum, REAL),
    ARITHMETIC("sub", difference, REAL),
    ARITHMETIC("mul", product, REAL),
    {"add", sum, SIZES(2, 1, 2, 1, 2, 1, 2, N), {REAL(2, 1, 1, 1, 2, 1, 1, N), REAL(2, 1, 1, 1, 2, 1)}},
    {"add", sum, SIZES(N, 5), {WHOLE(EBB_INT64, 99, N, 5), WHOLE(EBB_UINT8, 99, 5)}},
    {"add", either, SIZES(N, 5), {WHOLE(EBB_BOOL, 2, N, 5), WHOLE(EBB_BOOL, 2, 5)}},
    {"sub", difference, SIZES(N, 5), {WHOLE(EBB_INT32, 99, N, 5), WHOLE(EBB_INT32, 99, N, 1)}},
    {"mul", product, SIZES(N, 5), {WHOLE(EBB_UINT8, 15, N, 5), WHOLE(EBB_UINT8, 15, N, 5)}},
    {"mul", product, SIZES(N, 5), {WHOLE(EBB_BOOL, 2, N, 5), WHOLE(EBB_BOOL, 2, N, 5)}},
    {"div", quotient, SIZES(N, 7), {REAL(N, 7), POSITIVE(N, 7)}},
    {"div", quotient, SIZES(2, N, 3), {REAL(N, 1), POSITIVE(2, 1, 3)}},
    {"div", quotient, SIZES(N), {WHOLE(EBB_INT64, 9, 1), POSITIVE(N)}},
    {"eq", equality, SIZES(N, 9), {WHOLE(EBB_FLOAT32, 3, N, 9), WHOLE(EBB_INT64, 3, 9)}},
    {"eq", equality, SIZES(N, 9), {WHOLE(EBB_INT64, 3, N, 9), WHOLE(EBB_UINT8, 3, N, 9)}},
    {"eq", equality, SIZES(N, 9), {WHOLE(EBB_BOOL, 2, N, 9), WHOLE(EBB_BOOL, 2, N, 9)}},
    {"neg", negation, SIZES(N, 7), {REAL(N, 7)}},
    {"neg", negation, SIZES(N, 7), {WHOLE(EBB_INT32, 99, N, 7)}},
    {"relu", rectified, SIZES(N, 7), {REAL(N, 7)}},
    {"relu", rectified, SIZES(N), {WHOLE(EBB_INT64, 9, N)}},
    {"relu_backward", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}},
    {"tanh", tangent, SIZES(N, 7), {REAL(N, 7)}},
    {"tanh", tangent, {0}, {REAL_SCALAR}},
    {"tanh_backward", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}},

    {"cast", first, SIZES(N, 7), {REAL(N, 7)}, {DTYPE(EBB_FLOAT64)}},
    {"cast", first, SIZES(N, 7), {REAL(N, 7)}, {DTYPE(EBB_FLOAT32)}, .step = 64},
    {"cast", truncated, SIZES(N, 7), {REAL(N, 7)}, {DTYPE(EBB_INT32)}},
    {"cast", first, SIZES(N, 7), {WHOLE(EBB_UINT8, 256, N, 7)}, {DTYPE(EBB_FLOAT32)}},
    {"clone", first, SIZES(N, 2, 3), {REAL(N, 2, 3)}},
    {"contiguous", first, SIZES(N, 2, 3), {REAL(N, 2, 3)}},
    {"contiguous", first, SIZES(N, 3), {WHOLE(EBB_BOOL, 2, N, 3)}},
    {"detach", first, SIZES(N, 3), {REAL(N, 3)}},
    {"copy", second, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}},
    {"copy", second, SIZES(N, 7), {REAL(N, 7), REAL(7)}},
    {"copy", second, SIZES(N, 7), {REAL(N, 7), WHOLE(EBB_INT64, 9, N, 1)}},
    {"dropout", NULL, SIZES(N, 29), {REAL(N, 29)}, {NUMBER(0.3), FLAG(true)}},
    {"dropout", first, SIZES(N, 3), {REAL(N, 3)}, {NUMBER(0.3), FLAG(false)}},

    {"full", constant, SIZES(N, 3), .attributes = {LIST(N, 3), NUMBER(0.1), DTYPE(EBB_FLOAT64)}},
    {"full", constant, {0}, .attributes = {NO_LIST, NUMBER(-7), DTYPE(EBB_INT32)}},
    {"rand", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT32)}},
    {"rand", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT64)}},
    {"randn", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT32)}},
    {"randint", NULL, SIZES(N, 7), .attributes = {INTEGER(-5), INTEGER(5), LIST(N, 7)}},
    {"randperm", NULL, SIZES(N), .attributes = {INTEGER(N)}},

    {"sgd_update", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), REAL(N, 7)},
     {NUMBER(0.1), NUMBER(0.01), INTEGER(2), NUMBER(0.9), NUMBER(0), FLAG(true)}},
    {"adam_update", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), REAL(N, 7), POSITIVE(N, 7)},
     {NUMBER(0.1), NUMBER(0.01), INTEGER(2), NUMBER(0.9), NUMBER(0.99), NUMBER(1e-8), FLAG(false)}},
    {0},
};
/* clang-format on */
