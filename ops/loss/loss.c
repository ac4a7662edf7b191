/* Regression losses: mean squared error, L1 and Huber. Losses of the difference of two elements.
 * They save only that. */
#include "ops/loss/loss.h"

#include "ops/common/composite.h"
#include "ops/elementwise/one_pass.h"

enum { X, TARGET, WEIGHT };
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

static ebb_status huber_forward(ebb_call *call)
{
    return ebbi_run_map(call, composed_of(call)->huber, false);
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
    .flags = ONE_MAP | EBB_OP_HELPER,
    .inputs = {[X] = {"x", MAPPED}},
    .attributes = {{"delta", EBB_ATTRIBUTE_REAL}},
    .infer = ebbi_infer_real,
    .forward = huber_forward,
    .backward = huber_backward,
};

static bool is_stretched(const ebb_shape *own, const ebb_shape *other)
{
    for (int back = 1; back <= other->rank; back++)
        if (other->sizes[other->rank - back] > 1 &&
            (back > own->rank || own->sizes[own->rank - back] == 1))
            return true;
    return false;
}

/* [n, 1] against [n] is a mistake, and still gives a loss that falls. A program's shapes were
 * judged when it was captured. */
static ebb_status check_target(const ebb_call *call)
{
    const ebb_shape *x = &call->inputs[X]->shape, *target = &call->inputs[TARGET]->shape;
    const ebb_thread_state *state = call->context->state;
    if (state->programs_running || state->shapes_only || !is_stretched(x, target))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, "target",
                      "it is %s, and would enlarge x, which is %s: give them one shape",
                      SHAPE_TEXT(*target), SHAPE_TEXT(*x));
}

static ebb_status difference_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    bool is_huber = call->op == &ebbi_op_huber_loss;
    TRY(ebbi_check_floating(call, X, 0));
    if (is_huber && !(call->attributes[DELTA].real > 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "delta", "%g is not positive",
                          call->attributes[DELTA].real);
    TRY(ebbi_expect_shape(call, WEIGHT, &call->inputs[X]->shape));
    TRY(check_target(call));
    /* With a delta below 1, float16 can hold the loss of a difference that it cannot hold. */
    const bool widens = is_huber && call->attributes[DELTA].real < 1 &&
                        call->inputs[X]->dtype == EBB_FLOAT16 &&
                        call->inputs[TARGET]->dtype == EBB_FLOAT16;
    ebb_tensor difference =
        widens ? ebb_sub(ebb_cast(inputs[X], EBB_FLOAT32), ebb_cast(inputs[TARGET], EBB_FLOAT32))
               : ebb_sub(inputs[X], inputs[TARGET]);
    ebb_tensor losses = is_huber ? APPLY(huber, &call->attributes[DELTA], difference)
                        : call->op == &ebbi_op_l1_loss ? ebb_abs(difference)
                                                       : ebb_pow_scalar(difference, 2);
    if (widens)
        losses = ebb_cast(losses, EBB_FLOAT16);
    if (!call->inputs[WEIGHT])
        return give_output(outputs, reduce_losses(losses, call->attributes[REDUCTION]));
    losses = ebb_mul(losses, ebb_borrow(inputs[WEIGHT]));
    /* PyTorch divides a weighted mean by the weights' sum, except in the Huber loss. */
    bool by_weights = !is_huber && call->attributes[REDUCTION].integer == EBB_REDUCTION_MEAN;
    return give_output(outputs, by_weights ? mean_over(losses, wide_sum(inputs[WEIGHT]))
                                           : reduce_losses(losses, call->attributes[REDUCTION]));
}

/* Hosts take the weight after the attributes, as PyTorch does. */
#define DIFFERENCE_OP(op, text, ...)                                                            \
    const ebb_op ebbi_op_##op = {                                                               \
        .name = #op,                                                                            \
        .doc = (text),                                                                          \
        .flags = EBB_OP_COMPOSITE,                                                              \
        .inputs = {[X] = {"x"}, [TARGET] = {"target"}, [WEIGHT] = {"weight", EBB_DISPENSABLE}}, \
        .attributes = {{"reduction", EBB_ATTRIBUTE_CHOICE, .choices = ebbi_reductions,          \
                        .before_input = WEIGHT},                                                \
                       __VA_ARGS__},                                                            \
        .compose = difference_compose,                                                          \
    };

DIFFERENCE_OP(mse_loss, "The squared difference.", {0})
DIFFERENCE_OP(l1_loss, "The absolute difference.", {0})
DIFFERENCE_OP(huber_loss,
              "Half the squared difference up to delta, and growing in a line from there.",
              {"delta", EBB_ATTRIBUTE_REAL, {.real = 1}, .before_input = WEIGHT})

ebb_tensor ebb_mse_loss_with(ebb_tensor x, ebb_tensor target, ebb_loss_options options)
{
    return APPLY(mse_loss, EBB_VALUES({.integer = options.reduction}), x, target, options.weight);
}

ebb_tensor ebb_mse_loss(ebb_tensor x, ebb_tensor target)
{
    return ebb_mse_loss_with(x, target, (ebb_loss_options){0});
}

ebb_tensor ebb_l1_loss_with(ebb_tensor x, ebb_tensor target, ebb_loss_options options)
{
    return APPLY(l1_loss, EBB_VALUES({.integer = options.reduction}), x, target, options.weight);
}

ebb_tensor ebb_l1_loss(ebb_tensor x, ebb_tensor target)
{
    return ebb_l1_loss_with(x, target, (ebb_loss_options){0});
}

ebb_tensor ebb_huber_loss_with(ebb_tensor x, ebb_tensor target, ebb_huber_loss_options options)
{
    return APPLY(
        huber_loss,
        EBB_VALUES({.integer = options.reduction}, {.real = ebb_real_or(options.delta, 1)}), x,
        target, options.weight);
}

ebb_tensor ebb_huber_loss(ebb_tensor x, ebb_tensor target)
{
    return ebb_huber_loss_with(x, target, (ebb_huber_loss_options){0});
}

COMPOSITE_OP(smooth_l1_loss, 0,
             "The Huber loss with delta = beta, divided by beta: quadratic for a difference below "
             "beta, and the L1 loss less beta / 2 from there on.",
             TENSOR(x), TENSOR(target), CHOICE(reduction, ebb_reduction, ebbi_reductions),
             REAL(beta, 1))
{
    REQUIRE(beta >= 0, EBB_ERROR_ARGUMENT, "beta", "%g is negative", beta);
    const ebb_value settings[] = {{.integer = reduction}, {.real = beta}};
    return beta ? ebb_div_scalar(APPLY(huber_loss, settings, x, target), beta)
                : APPLY(l1_loss, settings, x, target);
}
