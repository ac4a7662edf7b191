/* Activations that save their input: elu, gelu, silu and the like. Each one's formula is the
 * gradient times a slope, which a fused kernel finds in one pass. */
#include <math.h>

#include "ops/elementwise/elementwise.h"

enum { ALPHA };
enum { BETA, THRESHOLD };
enum { APPROXIMATE };

static const char *const approximations[] = {"none", "tanh", NULL};

/* Each gets `x` borrowed. */

static ebb_tensor elu_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor below = ebb_exp(zero_where(x, ebb_ge_scalar(x, 0)));
    return ebb_masked_fill(ebb_mul_scalar(below, attributes[ALPHA].real), ebb_gt_scalar(x, 0), 1);
}

static ebb_tensor silu_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor share = ebb_borrow(ebb_sigmoid(x));
    return ebb_mul(share, ebb_add_scalar(ebb_mul(x, complement(share)), 1));
}

static ebb_tensor gelu_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor square = ebb_borrow(ebb_mul(x, x)), signed_share, density;
    if (attributes[APPROXIMATE].integer) {
        ebb_tensor inner = ebb_mul(x, ebb_add_scalar(ebb_mul_scalar(square, GELU_CUBIC), 1));
        signed_share = ebb_borrow(ebb_tanh(ebb_mul_scalar(inner, GELU_SCALE)));
        density = ebb_mul(complement(ebb_mul(signed_share, signed_share)),
                          ebb_add_scalar(ebb_mul_scalar(square, 3 * GELU_CUBIC), 1));
    } else {
        signed_share = ebb_erf(ebb_mul_scalar(x, M_SQRT1_2));
        density = ebb_exp(ebb_mul_scalar(square, -0.5));
    }
    return ebb_mul_scalar(
        ebb_add_scaled(ebb_add_scalar(signed_share, 1), ebb_mul(x, density), GELU_SCALE), 0.5);
}

static ebb_tensor softplus_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor scaled = ebb_borrow(ebb_mul_scalar(x, attributes[BETA].real));
    return ebb_masked_fill(ebb_sigmoid(scaled), ebb_gt_scalar(scaled, attributes[THRESHOLD].real),
                           1);
}

static ebb_tensor mish_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor gate = ebb_borrow(ebb_tanh(ebb_softplus(x, 1, 20)));
    return ebb_add(gate, ebb_mul(ebb_mul(x, ebb_sigmoid(x)), complement(ebb_mul(gate, gate))));
}

static ebb_tensor hardswish_slope(ebb_tensor x, const ebb_value *attributes)
{
    ebb_tensor middle = ebb_add_scalar(ebb_div_scalar(x, 3), 0.5);
    return zero_where(ebb_masked_fill(middle, ebb_logical_not(ebb_lt_scalar(x, 3)), 1),
                      ebb_le_scalar(x, -3));
}

static ebb_tensor hardsigmoid_slope(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_masked_fill(ebb_zeros_like(x), ebb_lt_scalar(ebb_abs(x), 3), 1.0 / 6);
}

static ebb_tensor logsigmoid_slope(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_sigmoid(ebb_neg(x));
}

FUNCTION_FORWARD(mish)
FUNCTION_FORWARD(mish_backward)
FUNCTION_FORWARD(hardswish)
FUNCTION_FORWARD(hardswish_backward)
FUNCTION_FORWARD(hardsigmoid)
FUNCTION_FORWARD(hardsigmoid_backward)
FUNCTION_FORWARD(logsigmoid)
FUNCTION_FORWARD(logsigmoid_backward)
FUNCTION_FORWARD(elu)
FUNCTION_FORWARD(elu_backward)
FUNCTION_FORWARD(silu)
FUNCTION_FORWARD(silu_backward)
FUNCTION_FORWARD(softplus)
FUNCTION_FORWARD(softplus_backward)

static ebb_status gelu_forward(ebb_call *call)
{
    const struct function_kernels *functions = functions_of(call);
    return ebbi_run_map(
        call, call->attributes[APPROXIMATE].integer ? functions->gelu_tanh : functions->gelu, true);
}

static ebb_status gelu_backward_forward(ebb_call *call)
{
    const struct function_kernels *functions = functions_of(call);
    return ebbi_run_map(call,
                        call->attributes[APPROXIMATE].integer ? functions->gelu_tanh_backward
                                                              : functions->gelu_backward,
                        true);
}

/* What follows the name are its attributes. */
#define SMOOTH_OPS(op, text, ...)                                                              \
    static void op##_backward(ebb_backward_call *call)                                         \
    {                                                                                          \
        ebb_tensor slope = op##_slope(lent_input(call, 0), call->attributes);                  \
        ebb_give_gradient(call, 0, ebb_mul(ebb_output_gradient(call, 0), slope));              \
    }                                                                                          \
    static void op##_fused_backward(ebb_backward_call *call)                                   \
    {                                                                                          \
        ebb_give_gradient(call, 0,                                                             \
                          APPLY(op##_backward, call->attributes, ebb_output_gradient(call, 0), \
                                ebb_saved_input(call, 0)));                                    \
    }                                                                                          \
    const ebb_op ebbi_op_##op = {                                                              \
        .name = #op,                                                                           \
        .doc = (text),                                                                         \
        .flags = POINTWISE,                                                                    \
        .inputs = {{"x", MAPPED}},                                                             \
        .attributes = {__VA_ARGS__},                                                           \
        .infer = ebbi_infer_real,                                                              \
        .forward = op##_forward,                                                               \
        .backward = op##_backward,                                                             \
        .fused_backward = op##_fused_backward,                                                 \
    };                                                                                         \
    const ebb_op ebbi_op_##op##_backward = {                                                   \
        .name = #op "_backward",                                                               \
        .flags = ONE_MAP | FUSED,                                                              \
        .inputs = {{"gradient", MAPPED}, {"x", MAPPED}},                                       \
        .attributes = {__VA_ARGS__},                                                           \
        .infer = ebbi_infer_pair,                                                              \
        .forward = op##_backward_forward,                                                      \
    };

SMOOTH_OPS(elu, "x if that is positive, else alpha * (exp(x) - 1).",
           {"alpha", EBB_ATTRIBUTE_REAL, {.real = 1}})
SMOOTH_OPS(silu, "x * sigmoid(x).", {0})
SMOOTH_OPS(mish, "x * tanh(softplus(x)).", {0})
SMOOTH_OPS(hardswish, "x * hardsigmoid(x).", {0})
SMOOTH_OPS(hardsigmoid, "clamp(x + 3, 0, 6) / 6.", {0})
SMOOTH_OPS(logsigmoid, "log(sigmoid(x)).", {0})
SMOOTH_OPS(gelu, "x times the normal distribution's function of x.",
           {"approximate", EBB_ATTRIBUTE_CHOICE, .choices = approximations})
SMOOTH_OPS(softplus, "log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold.",
           {"beta", EBB_ATTRIBUTE_REAL, {.real = 1}},
           {"threshold", EBB_ATTRIBUTE_REAL, {.real = 20}})

enum { GATE, UP };

static ebb_status swiglu_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, 0, ~0u));
    return ebbi_infer_broadcast(call);
}

FUNCTION_FORWARD(swiglu)
FUNCTION_FORWARD(swiglu_backward)

/* Each saved tensor's last use consumes it, so its gradient is computed in its buffer. */
static void give_swiglu_gradients(ebb_backward_call *call, bool fused)
{
    ebb_tensor gradient = lent_gradient(call, 0), gate = lent_input(call, GATE);
    if (ebb_wants_gradient(call, GATE)) {
        ebb_tensor up = ebb_saved_input(call, UP);
        ebb_give_gradient(call, GATE,
                          fused ? APPLY(swiglu_backward, NULL, gradient, gate, up)
                                : ebb_mul(ebb_mul(gradient, up), silu_slope(gate, NULL)));
    }
    if (ebb_wants_gradient(call, UP))
        ebb_give_gradient(call, UP,
                          ebb_swiglu(ebb_saved_input(call, GATE), ebb_output_gradient(call, 0)));
}

static void swiglu_backward(ebb_backward_call *call)
{
    give_swiglu_gradients(call, false);
}

static void swiglu_fused_backward(ebb_backward_call *call)
{
    give_swiglu_gradients(call, true);
}

const ebb_op ebbi_op_swiglu = {
    .name = "swiglu",
    .flags = ONE_MAP,
    .inputs = {[GATE] = {"gate", MAPPED | EBB_BROADCAST},
               [UP] = {"up", MAPPED | EBB_BROADCAST, EBB_GRAD_OF(GATE)}},
    .infer = swiglu_infer,
    .forward = swiglu_forward,
    .backward = swiglu_backward,
    .fused_backward = swiglu_fused_backward,
    .doc = "silu(gate) * up: the product of a gated MLP, in one pass.",
};

const ebb_op ebbi_op_swiglu_backward = {
    .name = "swiglu_backward",
    .flags = ONE_MAP | FUSED,
    .inputs = {{"gradient", MAPPED}, {"gate", MAPPED}, {"up", MAPPED}},
    .infer = swiglu_infer,
    .forward = swiglu_backward_forward,
};

ebb_tensor ebb_swiglu(ebb_tensor gate, ebb_tensor up)
{
    return APPLY(swiglu, NULL, gate, up);
}

BOTH_FORMS(elu, elu, (ebb_tensor x, double alpha), (x), EBB_VALUES({.real = alpha}))
UNARY_FORMS(silu)
UNARY_FORMS(gelu)
UNARY_FORMS(mish)
UNARY_FORMS(hardswish)
UNARY_FORMS(hardsigmoid)
UNARY_FORMS(logsigmoid)

ebb_tensor ebb_gelu_tanh(ebb_tensor x)
{
    return APPLY(gelu, EBB_VALUES({.integer = 1}), x);
}

ebb_tensor ebb_softplus(ebb_tensor x, double beta, double threshold)
{
    return APPLY(softplus, EBB_VALUES({.real = beta}, {.real = threshold}), x);
}
