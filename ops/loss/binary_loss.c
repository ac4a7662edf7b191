/* Cross-entropy between two classes, from logits or from probabilities. */
#include <math.h>

#include "ops/common/declaring.h"
#include "ops/elementwise/one_pass.h"
#include "ops/loss/loss.h"

enum { X, TARGET, WEIGHT, POSITIVE_WEIGHT };
enum { TARGETS_WEIGHT = TARGET + 1 }; /* of logistic_loss */
enum { REDUCTION };

/* PyTorch's bound, which keeps the gradient of a certain and wrong answer finite. */
#define LEAST_VARIANCE 1e-12f

static ebb_status logistic_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, 0));
    return ebbi_infer_broadcast(call);
}

static ebb_status logistic_forward(ebb_call *call)
{
    const struct composed_kernels *kernels = composed_of(call);
    return ebbi_run_map(call,
                        call->inputs[TARGETS_WEIGHT] ? kernels->weighted_logistic_loss
                                                     : kernels->logistic_loss,
                        true);
}

/* Each target has its own term, so that the gradient of the logits is no small difference. */
static void logistic_backward(ebb_backward_call *call)
{
    const bool is_weighted = ebb_has_input(call, TARGETS_WEIGHT);
    ebb_tensor x = lent_input(call, X), gradient = lent_gradient(call, 0);
    if (ebb_wants_gradient(call, X)) {
        ebb_tensor target = lent_input(call, TARGET);
        ebb_tensor of_one = ebb_mul(ebb_sigmoid(ebb_neg(x)), target);
        if (is_weighted)
            of_one = ebb_mul(of_one, lent_input(call, TARGETS_WEIGHT));
        ebb_tensor of_zero = ebb_mul(ebb_sigmoid(x), complement(target));
        ebb_give_gradient(call, X, ebb_mul(ebb_sub(of_zero, of_one), gradient));
    }
    if (ebb_wants_gradient(call, TARGET)) {
        ebb_tensor slope =
            is_weighted ? ebb_sub(ebb_logsigmoid(ebb_neg(x)),
                                  ebb_mul(ebb_logsigmoid(x), lent_input(call, TARGETS_WEIGHT)))
                        : ebb_neg(x);
        ebb_give_gradient(call, TARGET, ebb_mul(slope, gradient));
    }
    if (is_weighted && ebb_wants_gradient(call, TARGETS_WEIGHT)) {
        ebb_tensor slope = ebb_mul(ebb_neg(ebb_logsigmoid(x)), lent_input(call, TARGET));
        ebb_give_gradient(call, TARGETS_WEIGHT, ebb_mul(slope, gradient));
    }
}

KERNEL_DESCRIPTOR(logistic_loss, ONE_MAP | EBB_OP_HELPER,
                  "pos_weight * target * softplus(-logits) + (1 - target) * softplus(logits).",
                  SLOT(logits, OPERAND),
                  SLOT(target, OPERAND, EBB_GRAD_OF(X) | EBB_GRAD_OF(TARGETS_WEIGHT)),
                  SLOT(pos_weight, OPERAND | EBB_DISPENSABLE, EBB_GRAD_OF(X) | EBB_GRAD_OF(TARGET)),
                  FUNCTIONS(.infer = logistic_infer, .forward = logistic_forward,
                            .backward = logistic_backward));

static ebb_status binary_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    TRY(ebbi_check_floating(call, X, 0));
    TRY(ebbi_check_floating(call, TARGET, 0));
    TRY(ebbi_expect_shape(call, TARGET, shape));
    TRY(ebbi_expect_broadcast(call, WEIGHT, shape));
    TRY(ebbi_expect_broadcast(call, POSITIVE_WEIGHT, shape));
    ebb_tensor losses = APPLY(logistic_loss, NULL, inputs[X], inputs[TARGET],
                              call->inputs[POSITIVE_WEIGHT] ? inputs[POSITIVE_WEIGHT] : EBB_NONE);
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
    .doc = "The cross-entropy of sigmoid(logits) and their targets.",
};

static ebb_status surprise_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, ALSO(TARGET)));
    TRY(ebbi_expect_shape(call, TARGET, &call->inputs[X]->shape));
    return ebbi_infer_same(call);
}

/* A quick test for the usual dtypes. False if it cannot tell. */
static bool holds_only_fractions(const ebb_array *array)
{
    const int64_t count = element_count(&array->shape);
    const float *singles = array->data;
    const double *doubles = array->data;
    int all = !is_narrow(array->dtype);
    for (int64_t index = 0; array->dtype == EBB_FLOAT32 && index < count; index++)
        all &= (singles[index] >= 0) & (singles[index] <= 1);
    for (int64_t index = 0; array->dtype == EBB_FLOAT64 && index < count; index++)
        all &= (doubles[index] >= 0) & (doubles[index] <= 1);
    return all;
}

static ebb_status surprise_forward(ebb_call *call)
{
    if (holds_only_fractions(call->inputs[X]) && holds_only_fractions(call->inputs[TARGET]))
        return ebbi_run_map(call, functions_of(call)->surprise, true);
    const ebb_array *output = call->outputs[0];
    for (int64_t position = 0, count = element_count(&output->shape); position < count;
         position++) {
        double x = ebbi_load_real(element_at(call->inputs[X], position), call->inputs[X]->dtype);
        double target =
            ebbi_load_real(element_at(call->inputs[TARGET], position), call->inputs[TARGET]->dtype);
        bool x_fits = x >= 0 && x <= 1;
        if (!x_fits || !(target >= 0 && target <= 1))
            return ebb_reject(call, EBB_ERROR_ARGUMENT, x_fits ? "target" : "x",
                              "%g, at place %" PRId64 ", is outside 0 to 1", x_fits ? target : x,
                              position);
    }
    return ebbi_run_map(call, functions_of(call)->surprise, true);
}

static void surprise_backward(ebb_backward_call *call)
{
    ebb_tensor x = lent_input(call, X), gradient = lent_gradient(call, 0);
    if (ebb_wants_gradient(call, X)) {
        ebb_tensor variance = ebb_clamp_scalar(ebb_mul(x, complement(x)), LEAST_VARIANCE, INFINITY);
        ebb_give_gradient(
            call, X, ebb_div(ebb_mul(ebb_sub(x, lent_input(call, TARGET)), gradient), variance));
    }
    if (ebb_wants_gradient(call, TARGET))
        ebb_give_gradient(call, TARGET, ebb_mul(ebb_log(ebb_div(complement(x), x)), gradient));
}

/* The loss of each probability. Its gradient is not that of the bounded logarithms, which is 0
 * exactly where the answer is most wrong. */
const ebb_op ebbi_op_binary_surprise = {
    .name = "binary_surprise",
    .flags = EBB_OP_HELPER,
    .inputs = {[X] = {"x"}, [TARGET] = {"target", .read_for = EBB_GRAD_OF(X)}},
    .infer = surprise_infer,
    .forward = surprise_forward,
    .backward = surprise_backward,
};

static ebb_status probabilities_compose(ebb_call *call, const ebb_tensor *inputs,
                                        ebb_tensor *outputs)
{
    TRY(ebbi_expect_broadcast(call, WEIGHT, &call->inputs[X]->shape));
    ebb_tensor losses = APPLY(binary_surprise, NULL, inputs[X], inputs[TARGET]);
    if (call->inputs[WEIGHT])
        losses = ebb_mul(losses, inputs[WEIGHT]);
    return give_output(outputs, reduce_losses(losses, call->attributes[REDUCTION]));
}

const ebb_op ebbi_op_binary_cross_entropy = {
    .name = "binary_cross_entropy",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}, [TARGET] = {"target"}, [WEIGHT] = {"weight", EBB_DISPENSABLE}},
    .attributes = {REDUCTION_ATTRIBUTE},
    .compose = probabilities_compose,
    .doc = "The cross-entropy of probabilities and their targets.",
};

ebb_tensor ebb_binary_cross_entropy_with_logits_with(ebb_tensor logits, ebb_tensor target,
                                                     ebb_binary_loss_options options)
{
    return APPLY(binary_cross_entropy_with_logits, EBB_VALUES({.integer = options.reduction}),
                 logits, target, options.weight, options.pos_weight);
}

ebb_tensor ebb_binary_cross_entropy_with(ebb_tensor x, ebb_tensor target,
                                         ebb_binary_loss_options options)
{
    const char *op = "binary_cross_entropy";
    if (!ebb_is_none(options.pos_weight))
        ebb_fail(ebb_context_of(x), EBB_ERROR_ARGUMENT, op, "pos_weight",
                 "only the form with logits takes one");
    ebb_consume(options.pos_weight);
    return APPLY(binary_cross_entropy, EBB_VALUES({.integer = options.reduction}), x, target,
                 options.weight);
}

ebb_tensor ebb_binary_cross_entropy_with_logits(ebb_tensor logits, ebb_tensor target)
{
    return ebb_binary_cross_entropy_with_logits_with(logits, target, (ebb_binary_loss_options){0});
}

ebb_tensor ebb_binary_cross_entropy(ebb_tensor x, ebb_tensor target)
{
    return ebb_binary_cross_entropy_with(x, target, (ebb_binary_loss_options){0});
}
