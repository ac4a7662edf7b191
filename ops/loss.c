/* Losses of single elements. Those of a difference save only that. */
#include "ops/loss.h"

#include <math.h>

enum { X, TARGET, WEIGHT, POSITIVE_WEIGHT };
enum { REDUCTION, DELTA };

const char *const ebbi_reductions[] = {
    [EBB_REDUCTION_MEAN] = "mean",
    [EBB_REDUCTION_SUM] = "sum",
    [EBB_REDUCTION_NONE] = "none",
    NULL,
};

static ebb_tensor clipped(ebb_tensor x, const ebb_value *delta)
{
    return ebb_clamp_scalar(x, -delta->real, delta->real);
}

static ebb_status huber_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor slope = clipped(inputs[X], call->attributes);
    ebb_tensor rest = ebb_add_scaled(inputs[X], ebb_borrow(slope), -0.5);
    return give_output(outputs, ebb_mul(slope, rest));
}

static void huber_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, X,
        ebb_mul(clipped(ebb_saved_input(call, X), call->attributes), ebb_output_gradient(call, 0)));
}

/* x^2 / 2 up to `delta`, and from there on in a line. */
const ebb_op ebbi_op_huber = {
    .name = "huber",
    .flags = EBB_OP_HELPER,
    .inputs = {[X] = {"x"}},
    .attributes = {{"delta", EBB_ATTRIBUTE_REAL}},
    .infer = ebbi_infer_real,
    .compose = huber_compose,
    .backward = huber_backward,
};

static ebb_status difference_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    bool is_huber = call->op == &ebbi_op_huber_loss;
    TRY(ebbi_check_floating(call, X, 0));
    if (is_huber && !(call->attributes[DELTA].real > 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "delta", "%g is not positive",
                          call->attributes[DELTA].real);
    ebb_tensor difference = ebb_sub(inputs[X], inputs[TARGET]);
    ebb_tensor losses = is_huber ? APPLY(huber, &call->attributes[DELTA], difference)
                        : call->op == &ebbi_op_l1_loss ? ebb_abs(difference)
                                                       : ebb_pow_scalar(difference, 2);
    return give_output(outputs, reduce_losses(losses, call->attributes[REDUCTION]));
}

#define DIFFERENCE_OP(op, ...)                          \
    const ebb_op ebbi_op_##op = {                       \
        .name = #op,                                    \
        .flags = EBB_OP_COMPOSITE,                      \
        .inputs = {[X] = {"x"}, [TARGET] = {"target"}}, \
        .attributes = {__VA_ARGS__},                    \
        .compose = difference_compose,                  \
    };

DIFFERENCE_OP(mse_loss, REDUCTION_ATTRIBUTE)
DIFFERENCE_OP(l1_loss, REDUCTION_ATTRIBUTE)
DIFFERENCE_OP(huber_loss, REDUCTION_ATTRIBUTE, [DELTA] = {"delta", EBB_ATTRIBUTE_REAL, {.real = 1}})

/* Each target has its own term, so that neither the loss nor its gradient is a small difference. */
static ebb_status binary_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    TRY(ebbi_check_floating(call, X, 0));
    TRY(ebbi_check_floating(call, TARGET, 0));
    TRY(ebbi_expect_shape(call, TARGET, shape));
    TRY(ebbi_expect_broadcast(call, WEIGHT, shape));
    TRY(ebbi_expect_broadcast(call, POSITIVE_WEIGHT, shape));
    ebb_tensor of_one = ebb_mul(ebb_softplus(ebb_neg(ebb_borrow(inputs[X])), 1, INFINITY),
                                ebb_borrow(inputs[TARGET]));
    ebb_tensor of_zero = ebb_mul(ebb_softplus(inputs[X], 1, INFINITY), complement(inputs[TARGET]));
    ebb_tensor losses = ebb_add(
        call->inputs[POSITIVE_WEIGHT] ? ebb_mul(of_one, inputs[POSITIVE_WEIGHT]) : of_one, of_zero);
    if (call->inputs[WEIGHT])
        losses = ebb_mul(losses, inputs[WEIGHT]);
    return give_output(outputs, reduce_losses(losses, call->attributes[REDUCTION]));
}

const ebb_op ebbi_op_binary_cross_entropy_with_logits = {
    .name = "binary_cross_entropy_with_logits",
    .flags = EBB_OP_COMPOSITE,
    .inputs =
        {
            [X] = {"logits"},
            [TARGET] = {"target"},
            [WEIGHT] = {"weight", EBB_DISPENSABLE},
            [POSITIVE_WEIGHT] = {"pos_weight", EBB_DISPENSABLE},
        },
    .attributes = {REDUCTION_ATTRIBUTE},
    .compose = binary_compose,
};

ebb_tensor ebb_mse_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction)
{
    return APPLY(mse_loss, EBB_VALUES({.integer = reduction}), x, target);
}

ebb_tensor ebb_l1_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction)
{
    return APPLY(l1_loss, EBB_VALUES({.integer = reduction}), x, target);
}

ebb_tensor ebb_huber_loss(ebb_tensor x, ebb_tensor target, ebb_reduction reduction, double delta)
{
    return APPLY(huber_loss, EBB_VALUES({.integer = reduction}, {.real = delta}), x, target);
}

ebb_tensor ebb_binary_cross_entropy_with_logits(ebb_tensor logits, ebb_tensor target,
                                                ebb_binary_loss_options options)
{
    CHECK_RESERVED(ebb_context_of(logits), "binary_cross_entropy_with_logits", "options", options);
    return APPLY(binary_cross_entropy_with_logits, EBB_VALUES({.integer = options.reduction}),
                 logits, target, options.weight, options.pos_weight);
}
