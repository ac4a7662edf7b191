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
FORMULA(scaled_sum, X + arguments->attributes[0].real * Y)
FORMULA(scaled_difference, X - arguments->attributes[0].real * Y)
FORMULA(power, pow(X, Y))
FORMULA(floor_quotient, floor(X / Y))
FORMULA(trunc_quotient, trunc(X / Y))
FORMULA(rest, X - Y * floor(X / Y))
FORMULA(greater, fmax(X, Y))
FORMULA(lesser, fmin(X, Y))
FORMULA(chosen, X ? Y : element(arguments, 2, index, arguments->output.rank))
FORMULA(filled, Y ? element(arguments, 2, index, 0) : X)
FORMULA(of_three,
        (arguments->attributes[0].real * X + arguments->attributes[1].real) * Y *
                element(arguments, 2, index, arguments->output.rank) +
            (arguments->values[3] ? element(arguments, 3, index, arguments->output.rank) : 0))
FORMULA(of_abs, fabs(X))
FORMULA(of_sign, (X > 0) - (X < 0))
FORMULA(of_floor, floor(X))
FORMULA(of_ceil, ceil(X))
FORMULA(of_round, nearbyint(X))
FORMULA(of_exp, exp(X))
FORMULA(of_expm1, expm1(X))
FORMULA(of_sin, sin(X))
FORMULA(of_cos, cos(X))
FORMULA(of_erf, erf(X))
FORMULA(of_sigmoid, 1 / (1 + exp(-X)))
FORMULA(of_silu, X / (1 + exp(-X)))
FORMULA(of_log, log(X))
FORMULA(of_log1p, log1p(X))
FORMULA(of_sqrt, sqrt(X))
FORMULA(of_rsqrt, 1 / sqrt(X))
FORMULA(of_reciprocal, 1 / X)
FORMULA(of_ne, X != Y)
FORMULA(of_lt, X < Y)
FORMULA(of_le, X <= Y)
FORMULA(of_gt, X > Y)
FORMULA(of_ge, X >= Y)
FORMULA(constant, arguments->attributes[1].real)

/* clang-format off */
#define ARITHMETIC(op, formula) \
    {op, formula, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}, {NUMBER(1)}}, \
    {op, formula, SIZES(N, 70), {REAL(N, 70), REAL(70)}, {NUMBER(1)}}, \
    {op, formula, SIZES(2, N, 3), {REAL(N, 1), REAL(2, 1, 3)}, {NUMBER(1)}}, \
    {op, formula, SIZES(N), {REAL_SCALAR, REAL(N)}, {NUMBER(1)}}, \
    {op, formula, SIZES(N, 2), {REAL(N, 2), WHOLE(EBB_INT32, 9, 2)}, {NUMBER(1)}}
#define UNARY(op, FILL) {#op, of_##op, SIZES(N, 7), {FILL(N, 7)}}
#define PAIR(op, ...) {op, NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}, {__VA_ARGS__}}
#define SMOOTH(op, ...) {op, RECORDED, SIZES(N, 7), {REAL(N, 7)}, {__VA_ARGS__}}, PAIR(op "_backward", __VA_ARGS__)
#define COMPARISON(op) {#op, of_##op, SIZES(N, 9), {WHOLE(EBB_FLOAT32, 3, N, 9), WHOLE(EBB_INT64, 3, 9)}}
#define LOGIC(word, ...) \
    {"logical_" word, RECORDED, SIZES(N, 9), {WHOLE(EBB_FLOAT32, 2, N, 9), __VA_ARGS__}}, \
    {"bitwise_" word, RECORDED, SIZES(N, 9), {WHOLE(EBB_INT32, 99, N, 9), __VA_ARGS__}}

const struct op_case elementwise_cases[] = {
    ARITHMETIC("add", sum),
    ARITHMETIC("sub", difference),
    ARITHMETIC("mul", product),
    {"add", sum, SIZES(2, 1, 2, 1, 2, 1, 2, N), {REAL(2, 1, 1, 1, 2, 1, 1, N), REAL(2, 1, 1, 1, 2, 1)}, {NUMBER(1)}},
    {"add", sum, SIZES(N, 5), {WHOLE(EBB_INT64, 99, N, 5), WHOLE(EBB_UINT8, 99, 5)}, {NUMBER(1)}},
    {"add", either, SIZES(N, 5), {WHOLE(EBB_BOOL, 2, N, 5), WHOLE(EBB_BOOL, 2, 5)}, {NUMBER(1)}},
    {"sub", difference, SIZES(N, 5), {WHOLE(EBB_INT32, 99, N, 5), WHOLE(EBB_INT32, 99, N, 1)}, {NUMBER(1)}},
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
    {"triple_product", of_three, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), REAL(N, 7), REAL(N, 7)},
     {NUMBER(-2), NUMBER(0.5)}},

    {"add", scaled_sum, SIZES(N, 7), {REAL(N, 7), REAL(7)}, {NUMBER(-2.5)}},
    {"sub", scaled_difference, SIZES(N, 7), {WHOLE(EBB_INT32, 99, N, 7), WHOLE(EBB_INT32, 99, 7)}, {NUMBER(3)}},
    {"pow", power, SIZES(N, 7), {POSITIVE(N, 7), REAL(7)}},
    {"pow", power, SIZES(N, 7), {REAL(N, 7), {FILL_INTEGERS, {0}, EBB_INT64, 4}}},
    {"floor_divide", floor_quotient, SIZES(N, 7), {REAL(N, 7), POSITIVE(7)}},
    {"trunc_divide", trunc_quotient, SIZES(N, 7), {REAL(N, 7), POSITIVE(7)}},
    {"remainder", rest, SIZES(N, 7), {REAL(N, 7), POSITIVE(7)}},
    {"maximum", greater, SIZES(N, 7), {REAL(N, 7), REAL(7)}},
    {"minimum", lesser, SIZES(N, 7), {REAL(N, 1), REAL(N, 7)}},
    {"clamp", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL(7), POSITIVE(N, 1)}, .required = 2},
    {"clamp", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL_SCALAR, REAL(N, 7)}, .required = 4},
    {"clamp", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL_SCALAR, REAL_SCALAR}, .required = 2},
    {"clamp_backward", NULL, SIZES(N, 7), {REAL(N, 7), REAL_SCALAR, REAL_SCALAR, REAL(N, 7)}},
    {"where", chosen, SIZES(N, 7), {WHOLE(EBB_BOOL, 2, N, 7), REAL(N, 7), REAL(7)}},
    {"masked_fill", filled, SIZES(N, 7), {REAL(N, 7), WHOLE(EBB_BOOL, 2, 7), REAL_SCALAR}},
    UNARY(abs, REAL), UNARY(sign, REAL), UNARY(floor, REAL), UNARY(ceil, REAL), UNARY(round, REAL),
    UNARY(exp, REAL), UNARY(expm1, REAL), UNARY(sin, REAL), UNARY(cos, REAL), UNARY(erf, REAL),
    UNARY(log, POSITIVE), UNARY(log1p, POSITIVE), UNARY(sqrt, POSITIVE), UNARY(rsqrt, POSITIVE),
    UNARY(reciprocal, POSITIVE), UNARY(sigmoid, REAL), UNARY(silu, REAL),
    PAIR("sigmoid_backward", {0}), PAIR("silu_backward", {0}),
    SMOOTH("leaky_relu", NUMBER(0.2)), SMOOTH("elu", NUMBER(0.7)), SMOOTH("gelu", INTEGER(0)),
    SMOOTH("gelu", INTEGER(1)), SMOOTH("softplus", NUMBER(2), NUMBER(1.5)),
    COMPARISON(ne), COMPARISON(lt), COMPARISON(le), COMPARISON(gt), COMPARISON(ge),
    LOGIC("and", WHOLE(EBB_INT32, 3, 9)), LOGIC("or", WHOLE(EBB_INT32, 3, 9)),
    LOGIC("xor", WHOLE(EBB_BOOL, 2, 9)), LOGIC("not", {0}),
    {"isnan", RECORDED, SIZES(N, 7), {REAL(N, 7)}},
    {"isinf", RECORDED, SIZES(N, 7), {REAL(N, 7)}},
    {"isfinite", RECORDED, SIZES(N, 7), {REAL(N, 7)}},

    {"cast", first, SIZES(N, 7), {WHOLE(EBB_FLOAT16, 2000, N, 7)}, {DTYPE(EBB_INT32)}},
    {"cast", first, SIZES(N, 7), {WHOLE(EBB_UINT8, 256, N, 7)}, {DTYPE(EBB_BFLOAT16)}},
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
    {"hardtanh", RECORDED, SIZES(N, 7), {REAL(N, 7)}, {NUMBER(-0.5), NUMBER(0.75)}},
    {"relu6", RECORDED, SIZES(N, 7), {REAL(N, 7)}},
    {"isclose", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL(7)}, {NUMBER(0.5), NUMBER(0.25), FLAG(true)}},
    {"dropout2d", RECORDED, SIZES(N, 5, 2, 3), {REAL(N, 5, 2, 3)}, {NUMBER(0.3), FLAG(true)}},
    {"dropout2d", first, SIZES(N, 2, 3), {REAL(N, 2, 3)}, {NUMBER(0.3), FLAG(false)}},
    {"uniform_like", RECORDED, SIZES(N, 7), {WHOLE(EBB_FLOAT32, 1, N, 7)}, {NUMBER(-2), NUMBER(5)}},
    {"normal_like", RECORDED, SIZES(N, 7), {WHOLE(EBB_FLOAT64, 1, N, 7)}, {NUMBER(-2), NUMBER(5)}},
    {"variance_scaling", RECORDED, SIZES(N, 3, 2), {WHOLE(EBB_FLOAT32, 1, N, 3, 2)}, {NUMBER(2), INTEGER(EBB_FAN_AVERAGE), FLAG(true)}},
    {"dropout", NULL, SIZES(N, 29), {REAL(N, 29)}, {NUMBER(0.3), FLAG(true)}},
    {"dropout", first, SIZES(N, 3), {REAL(N, 3)}, {NUMBER(0.3), FLAG(false)}},

    {"full", constant, SIZES(N, 3), .attributes = {LIST(N, 3), NUMBER(0.1), DTYPE(EBB_FLOAT64)}},
    {"full", constant, {0}, .attributes = {NO_LIST, NUMBER(-7), DTYPE(EBB_INT32)}},
    {"rand", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT32)}},
    {"rand", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT64)}},
    {"randn", NULL, SIZES(N, 7), .attributes = {LIST(N, 7), DTYPE(EBB_FLOAT32)}},
    {"randint", NULL, SIZES(N, 7), .attributes = {INTEGER(-5), INTEGER(5), LIST(N, 7)}},
    {"rand_like", NULL, SIZES(N, 7), {WHOLE(EBB_FLOAT32, 1, N, 7)}},
    {"randn_like", NULL, SIZES(N, 7), {WHOLE(EBB_FLOAT64, 1, N, 7)}},
    {"scaled_draws", NULL, SIZES(N, 7), {REAL(N, 7)}, {FLAG(false), NUMBER(1), NUMBER(2)}},
    {"full_like", RECORDED, SIZES(N, 7), {REAL(N, 7)}, {NUMBER(2.5)}},
    {"zeros_like", RECORDED, SIZES(N, 7), {REAL(N, 7)}},
    {"ones_like", RECORDED, SIZES(N, 7), {REAL(N, 7)}},
    {"arange", RECORDED, SIZES(5), .attributes = {NUMBER(1), NUMBER(10), NUMBER(2), DTYPE(EBB_INT64)}},
    {"linspace", RECORDED, SIZES(N), .attributes = {NUMBER(-1), NUMBER(2), INTEGER(N), DTYPE(EBB_FLOAT32)}},
    {"eye", RECORDED, SIZES(N, 3), .attributes = {INTEGER(N), INTEGER(3), DTYPE(EBB_FLOAT32)}},
    {"multinomial", NULL, SIZES(N, 3), {POSITIVE(N, 20)}, {INTEGER(3), FLAG(false)}},
    {"multinomial", NULL, SIZES(N, 9), {POSITIVE(N, 5)}, {INTEGER(9), FLAG(true)}},
    {"randperm", NULL, SIZES(N), .attributes = {INTEGER(N)}},

    {"sgd_update", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), REAL(N, 7), WHOLE(EBB_INT16, 999, N, 7)},
     {NUMBER(0.1), NUMBER(0.01), INTEGER(2), NUMBER(0.9), NUMBER(0), FLAG(true)}},
    {"adam_update", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), REAL(N, 7), POSITIVE(N, 7), WHOLE(EBB_INT16, 999, N, 7)},
     {NUMBER(0.1), NUMBER(0.01), INTEGER(2), NUMBER(0.9), NUMBER(0.99), NUMBER(1e-8), FLAG(false)}},
    {0},
};
/* clang-format on */
