/* relu, leaky_relu, tanh and sigmoid. All but leaky_relu save their output and not their input: the
 * next layer mostly keeps that tensor anyway, and the input's buffer is free to become it. Each
 * gradient is one op with a formula of its own, so a recorded backward keeps no more than its
 * operands.
 */
#include <float.h>
#include <math.h>

#include "autograd/kernel_call.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/bitmask.h"

enum { X };
enum { GRADIENT, SAVED };

/* clang-format off */
#define SLOPE_ATTRIBUTE {{"negative_slope", EBB_ATTRIBUTE_REAL, {.real = 0.01}}}
/* clang-format on */

/* The descriptor's user data is the op of its gradient. */
static void activation_backward(ebb_backward_call *call)
{
    ebb_tensor saved =
        call->op == &ebbi_op_leaky_relu ? ebb_saved_input(call, X) : ebb_saved_output(call, 0);
    ebb_give_gradient(call, X,
                      ebb_apply(call->op->user_data,
                                EBB_TENSORS(ebb_output_gradient(call, 0), saved),
                                call->attributes));
}

/* Each gradient op is linear in the gradient, so that part of its formula is itself. */
static void give_through(ebb_backward_call *call)
{
    if (ebb_wants_gradient(call, GRADIENT))
        ebb_give_gradient(
            call, GRADIENT,
            ebb_apply(call->op,
                      EBB_TENSORS(ebb_output_gradient(call, 0), ebb_saved_input(call, SAVED)),
                      call->attributes));
}

/* Zeros and not nothing, so that a second derivative of such a network reaches its input. */
static void rectifier_backward_backward(ebb_backward_call *call)
{
    if (ebb_wants_gradient(call, SAVED))
        ebb_give_gradient(call, SAVED, ebbi_zeros_like_input(call, SAVED));
    give_through(call);
}

/* The slopes are 1 - y^2 and y - y^2. */
static void squashing_backward_backward(ebb_backward_call *call)
{
    if (ebb_wants_gradient(call, SAVED)) {
        double shift = call->op == &ebbi_op_sigmoid_backward ? 1 : 0;
        ebb_give_gradient(call, SAVED,
                          APPLY(triple_product, EBB_VALUES({.real = -2}, {.real = shift}),
                                lent_input(call, SAVED), lent_gradient(call, 0),
                                ebb_saved_input(call, GRADIENT),
                                ebb_take_partial_gradient(call, SAVED)));
    }
    give_through(call);
}

/* A NaN passes through relu's gradient, and is scaled in leaky_relu's, so the ranges are opposite.
 */
static bool find_blocked(const ebb_call *call, unsigned wanted, ebb_range *range)
{
    *range = (ebb_range){-INFINITY, 0};
    return true;
}

static bool find_positive(const ebb_call *call, unsigned wanted, ebb_range *range)
{
    *range =
        (ebb_range){call->inputs[0]->dtype == EBB_FLOAT64 ? DBL_TRUE_MIN : FLT_TRUE_MIN, INFINITY};
    return true;
}

static ebb_status rectifier_backward_forward(ebb_call *call)
{
    bool leaky = call->op == &ebbi_op_leaky_relu_backward;
    const struct gating gating = {ebbi_input_bits(call, SAVED), call->inputs[SAVED]->offset,
                                  leaky ? call->attributes[0].real : 0};
    if (!gating.bits)
        return ebbi_run_map(call,
                            leaky ? functions_of(call)->leaky_relu_backward
                                  : functions_of(call)->relu_backward,
                            true);
    const struct bitmask_kernels *kernels =
        KERNELS(bitmask, machine_of(call), call->inputs[GRADIENT]->dtype);
    ebbi_map(machine_of(call), &(struct map){leaky ? kernels->scale_outside : kernels->zero_inside,
                                             &gating,
                                             {call->outputs[0], call->inputs[GRADIENT]}});
    return EBB_OK;
}

ELEMENTWISE_FORWARD(relu)

const ebb_op ebbi_op_relu = {
    .name = "relu",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .outputs = {{"output", EBB_RANGE_ONLY}},
    .find_range = find_blocked,
    .infer = ebbi_infer_number,
    .forward = relu_forward,
    .backward = activation_backward,
    .user_data = (void *)&ebbi_op_relu_backward,
    .doc = "max(x, 0).",
};

const ebb_op ebbi_op_relu_backward = {
    .name = "relu_backward",
    .flags = ONE_MAP | EBB_OP_HELPER,
    .inputs = {[GRADIENT] = {"gradient", MAPPED | EBB_NO_NEED_BUFFER},
               [SAVED] = {"result", MAPPED | EBB_RANGE_ONLY | TAKES_BITS, EBB_GRAD_OF(GRADIENT)}},
    .find_range = find_blocked,
    .infer = ebbi_infer_pair,
    .forward = rectifier_backward_forward,
    .backward = rectifier_backward_backward,
};

FUNCTION_FORWARD(leaky_relu)

const ebb_op ebbi_op_leaky_relu = {
    .name = "leaky_relu",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", MAPPED | EBB_RANGE_ONLY}},
    .find_range = find_positive,
    .attributes = SLOPE_ATTRIBUTE,
    .infer = ebbi_infer_real,
    .forward = leaky_relu_forward,
    .backward = activation_backward,
    .user_data = (void *)&ebbi_op_leaky_relu_backward,
    .doc = "x if that is positive, else negative_slope * x.",
};

const ebb_op ebbi_op_leaky_relu_backward = {
    .name = "leaky_relu_backward",
    .flags = ONE_MAP | EBB_OP_HELPER,
    .inputs = {[GRADIENT] = {"gradient", MAPPED | EBB_NO_NEED_BUFFER},
               [SAVED] = {"x", MAPPED | EBB_RANGE_ONLY | TAKES_BITS, EBB_GRAD_OF(GRADIENT)}},
    .find_range = find_positive,
    .attributes = SLOPE_ATTRIBUTE,
    .infer = ebbi_infer_pair,
    .forward = rectifier_backward_forward,
    .backward = rectifier_backward_backward,
};

#define SQUASHING_OPS(op, text)                                                                    \
    FUNCTION_FORWARD(op)                                                                           \
    FUNCTION_FORWARD(op##_backward)                                                                \
    const ebb_op ebbi_op_##op = {                                                                  \
        .name = #op,                                                                               \
        .doc = (text),                                                                             \
        .flags = POINTWISE | EBB_OP_FLOATING,                                                      \
        .inputs = {[X] = {"x", MAPPED | EBB_PROMOTED | EBB_NO_NEED_BUFFER}},                       \
        .outputs = {{"output"}},                                                                   \
        .infer = ebbi_infer_same,                                                                  \
        .forward = op##_forward,                                                                   \
        .backward = activation_backward,                                                           \
        .user_data = (void *)&ebbi_op_##op##_backward,                                             \
    };                                                                                             \
    const ebb_op ebbi_op_##op##_backward = {                                                       \
        .name = #op "_backward",                                                                   \
        .flags = ONE_MAP | EBB_OP_HELPER,                                                          \
        .inputs =                                                                                  \
            {[GRADIENT] = {"gradient", MAPPED, EBB_GRAD_OF(SAVED)}, [SAVED] = {"result", MAPPED}}, \
        .infer = ebbi_infer_pair,                                                                  \
        .forward = op##_backward_forward,                                                          \
        .backward = squashing_backward_backward,                                                   \
    };                                                                                             \
    UNARY_FORMS(op)

SQUASHING_OPS(tanh, "The hyperbolic tangent.")
SQUASHING_OPS(sigmoid, "1 / (1 + exp(-x)).")

UNARY_FORMS(relu)
BOTH_FORMS(leaky_relu, leaky_relu, (ebb_tensor x, double negative_slope), (x),
           EBB_VALUES({.real = negative_slope}))
