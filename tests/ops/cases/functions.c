#include "ops/cases.h"

/* clang-format off */
#define ON(fill, op, ...) {op, RECORDED, SIZES(N, 7), {fill(N, 7)}, {__VA_ARGS__}}
#define ON_TWO(op, second) {op, RECORDED, SIZES(N, 7), {REAL(N, 7), second(7)}}
#define WITH_BACKWARD(op) ON(REAL, op, {0}), {op "_backward", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7)}}
#define SHIFT(op) {op, RECORDED, SIZES(N, 7), {WHOLE(EBB_INT32, 999, N, 7), WHOLE(EBB_INT32, 40, 7)}}
#define UPDATE(op, states, ...) \
    {op "_update", NULL, SIZES(N, 7), {REAL(N, 7), REAL(N, 7), STATES_##states, WHOLE(EBB_INT16, 999, N, 7)}, \
     {NUMBER(0.1), NUMBER(0.01), INTEGER(9), __VA_ARGS__}}
#define STATES_1 POSITIVE(N, 7)
#define STATES_2 STATES_1, POSITIVE(N, 7)
#define STATES_3 STATES_2, FRACTION(N, 7)
#define ADAM_LIKE NUMBER(0.9), NUMBER(0.99), NUMBER(1e-8), FLAG(true), FLAG(true)

const struct op_case function_cases[] = {
    ON(FRACTION, "acos", {0}), ON(FRACTION, "asin", {0}), ON(FRACTION, "atanh", {0}), ON(FRACTION, "tan", {0}),
    ON(FRACTION, "erfinv", {0}), ON(FRACTION, "logit", NUMBER(0.25)),
    ON(REAL, "atan", {0}), ON(REAL, "asinh", {0}), ON(REAL, "sinh", {0}), ON(REAL, "cosh", {0}), ON(REAL, "erfc", {0}),
    ON(REAL, "exp2", {0}), ON(REAL, "trunc", {0}), ON(REAL, "frac", {0}), ON(REAL, "sinc", {0}),
    ON(REAL, "deg2rad", {0}), ON(REAL, "rad2deg", {0}), ON(REAL, "signbit", {0}),
    ON(REAL, "isposinf", {0}), ON(REAL, "isneginf", {0}), ON(REAL, "nan_to_num", NUMBER(1), NUMBER(2), NUMBER(3)),
    ON(POSITIVE, "log2", {0}), ON(POSITIVE, "log10", {0}), ON(POSITIVE, "lgamma", {0}), ON(POSITIVE, "digamma", {0}),
    ON(POSITIVE, "polygamma", INTEGER(1)),
    {"acosh", RECORDED, SIZES(N, 1, 1), {DEFINITE(N, 1, 1)}},
    {"round_decimals", RECORDED, SIZES(N, 7), {REAL(N, 7)}, {INTEGER(1)}},
    ON_TWO("atan2", POSITIVE), ON_TWO("hypot", POSITIVE), ON_TWO("logaddexp", REAL), ON_TWO("xlogy", POSITIVE),
    ON_TWO("copysign", REAL), ON_TWO("fmod", POSITIVE), ON_TWO("fmax", REAL), ON_TWO("fmin", REAL),
    ON_TWO("heaviside", REAL), ON_TWO("ldexp", REAL),
    SHIFT("bitwise_left_shift"), SHIFT("bitwise_right_shift"),
    {"lerp", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL(7), FRACTION(N, 1)}},
    {"addcmul", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL(7), REAL(N, 1)}, {NUMBER(0.5)}},
    {"addcdiv", RECORDED, SIZES(N, 7), {REAL(N, 7), REAL(7), POSITIVE(N, 1)}, {NUMBER(0.5)}},

    WITH_BACKWARD("mish"), WITH_BACKWARD("hardswish"), WITH_BACKWARD("hardsigmoid"), WITH_BACKWARD("logsigmoid"),
    ON(REAL, "selu", {0}), ON(REAL, "celu", NUMBER(0.7)), ON(POSITIVE, "celu", NUMBER(-2)),
    ON(REAL, "threshold", NUMBER(0.25), NUMBER(2)), ON(REAL, "hardshrink", NUMBER(0.5)),
    ON(REAL, "softshrink", NUMBER(0.5)), ON(REAL, "tanhshrink", {0}), ON(REAL, "softsign", {0}),
    {"prelu", RECORDED, SIZES(N, 3, 2), {REAL(N, 3, 2), REAL(3)}},
    {"glu", RECORDED, SIZES(N, 3), {REAL(N, 6)}, {INTEGER(-1)}},
    ON(REAL, "gumbel_softmax", NUMBER(2), FLAG(false), INTEGER(1)),
    ON(REAL, "alpha_dropout", NUMBER(0.3), FLAG(true)),

    {"logit_backward", NULL, SIZES(N, 7), {REAL(N, 7), FRACTION(N, 7)}, {NUMBER(0.25)}},
    {"logistic_loss", NULL, SIZES(N, 7), {REAL(N, 7), FRACTION(N, 7), POSITIVE(7)}},
    {"one_pass", NULL, SIZES(N, 7), {REAL(N, 7), REAL(7)}, {NUMBER(0.5), NUMBER(0.5), INTEGER(5)}, .required = 1 << 1},
    {"exponential_draws", NULL, SIZES(N, 7), {REAL(N, 7)}, {NUMBER(2)}},
    ON(FRACTION, "bernoulli", {0}), ON(REAL, "exponential_like", NUMBER(2)),
    ON(REAL, "truncated_normal_like", NUMBER(0), NUMBER(1), NUMBER(-1), NUMBER(2)),
    ON(REAL, "orthogonal_like", NUMBER(2)),
    {"standard_gamma", RECORDED, SIZES(N, 2), {POSITIVE(N, 2)}, .first_order = true},
    {"gamma_quantile", NULL, SIZES(N, 2), {POSITIVE(N, 2), FRACTION(N, 2)}, .first_order = true},
    {"gamma_quantile_slope", NULL, SIZES(N, 2), {POSITIVE(N, 2), FRACTION(N, 2)}},

    UPDATE("amsgrad", 3, ADAM_LIKE), UPDATE("adamax", 2, ADAM_LIKE), UPDATE("radam", 2, ADAM_LIKE),
    UPDATE("nadam", 2, ADAM_LIKE, NUMBER(0.004), NUMBER(NAN)),
    UPDATE("adagrad", 1, NUMBER(1e-8), FLAG(false), NUMBER(0.1), NUMBER(1)),
    UPDATE("adadelta", 2, NUMBER(1e-6), FLAG(false), NUMBER(0.9)),
    {"rmsprop_update", NULL, SIZES(N, 1, 1),
     {REAL(N, 1, 1), FRACTION(N, 1, 1), DEFINITE(N, 1, 1), REAL(N, 1, 1), FRACTION(N, 1, 1), WHOLE(EBB_INT16, 999, N, 1, 1)},
     {NUMBER(0.1), NUMBER(0.01), INTEGER(9), NUMBER(1e-8), FLAG(false), NUMBER(0.9), NUMBER(0.5), FLAG(true)}},
    {0},
};
/* clang-format on */
