/* cross_entropy and nll_loss, with all of their options. */
#include "ops/loss/loss.h"

enum { SCORES, TARGET, WEIGHT };
enum { IGNORE_INDEX, REDUCTION, SMOOTHING };

static ebb_status check_weight(const ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[SCORES]->shape;
    TRY(ebbi_check_floating(call, SCORES, ALSO(WEIGHT)));
    TRY(ebbi_expect_rank(call, SCORES, 1, EBB_MAX_RANK));
    return ebbi_expect_shape(call, WEIGHT, &EBB_SHAPE(shape->sizes[class_dim(shape->rank)]));
}

/* Borrows the weight, and multiplies each class's scores by it. */
static ebb_tensor weighted(const ebb_call *call, ebb_tensor scores, ebb_tensor weight)
{
    if (ebb_is_none(weight))
        return scores;
    weight = ebb_borrow(weight);
    for (int dim = 2; dim < call->inputs[SCORES]->shape.rank; dim++)
        weight = ebb_unsqueeze(weight, -1);
    return ebb_mul(scores, weight);
}

static ebb_tensor class_count(ebb_tensor scores, int dim)
{
    return APPLY(reduced_count, EBB_VALUES({.integers = EBB_INTEGERS(dim)}), ebb_borrow(scores));
}

/* The loss of class numbers, from log-probabilities. */
static ebb_tensor of_classes(const ebb_call *call, ebb_tensor scores, const ebb_tensor *inputs,
                             double smoothing)
{
    int dim = class_dim(call->inputs[SCORES]->shape.rank);
    ebb_tensor target = ebb_cast(inputs[TARGET], EBB_INT64), weight = ebb_borrow(inputs[WEIGHT]);
    ebb_tensor ignored = ebb_borrow(ebb_eq(
        ebb_borrow(target), ebb_integer_for(target, call->attributes[IGNORE_INDEX].integer)));
    target = ebb_borrow(zero_where(target, ignored));
    ebb_tensor losses = ebb_gather(ebb_borrow(scores), dim, ebb_unsqueeze(target, dim));
    losses = ebb_squeeze(losses, EBB_INTEGERS(dim));
    ebb_tensor counts = ebb_borrow(ebb_is_none(weight) ? ebb_ones_like(ebb_borrow(losses))
                                                       : APPLY(pick, NULL, weight, target));
    if (!ebb_is_none(weight))
        losses = ebb_mul(losses, counts);
    if (smoothing > 0) {
        ebb_tensor classes = class_count(scores, dim);
        ebb_tensor spread = ebb_div(
            ebb_sum_over(weighted(call, scores, weight), EBB_INTEGERS(dim), false), classes);
        losses = ebb_add_scaled(ebb_mul_scalar(losses, 1 - smoothing), spread, smoothing);
        if (ebb_rank(losses) == 0) /* the count of classes, a float32, has promoted it */
            losses = ebb_cast(losses, ebb_dtype_of(counts));
    }
    losses = zero_where(ebb_neg(losses), ignored);
    if (call->attributes[REDUCTION].integer != EBB_REDUCTION_MEAN)
        return reduce_losses(losses, call->attributes[REDUCTION]);
    return mean_over(losses, wide_sum(zero_where(counts, ignored)));
}

static ebb_tensor of_probabilities(const ebb_call *call, ebb_tensor scores,
                                   const ebb_tensor *inputs, double smoothing)
{
    int dim = class_dim(call->inputs[SCORES]->shape.rank);
    ebb_tensor target = inputs[TARGET];
    if (smoothing > 0)
        target = ebb_add_scaled(ebb_mul_scalar(target, 1 - smoothing),
                                ebb_reciprocal(class_count(scores, dim)), smoothing);
    ebb_tensor losses = ebb_sum_over(weighted(call, ebb_mul(scores, target), inputs[WEIGHT]),
                                     EBB_INTEGERS(dim), false);
    return reduce_losses(ebb_neg(losses), call->attributes[REDUCTION]);
}

static ebb_status cross_entropy_compose(ebb_call *call, const ebb_tensor *inputs,
                                        ebb_tensor *outputs)
{
    const ebb_shape *shape = &call->inputs[SCORES]->shape;
    double smoothing = call->attributes[SMOOTHING].real;
    bool soft = ebb_dtype_is_floating(call->inputs[TARGET]->dtype) &&
                same_shape(&call->inputs[TARGET]->shape, shape);
    TRY(check_weight(call));
    if (!(smoothing >= 0 && smoothing <= 1))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "label_smoothing", "%g is outside 0 to 1",
                          smoothing);
    if (soft && call->attributes[IGNORE_INDEX].integer >= 0)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "ignore_index",
                          "a target of probabilities has no class to ignore");
    if (!soft)
        TRY(ebbi_check_classes(call));
    if (!soft && smoothing == 0 && !call->inputs[WEIGHT])
        return give_output(
            outputs, APPLY(class_cross_entropy, call->attributes, inputs[SCORES], inputs[TARGET]));
    ebb_tensor scores = ebb_log_softmax(inputs[SCORES], class_dim(shape->rank));
    return give_output(outputs,
                       (soft ? of_probabilities : of_classes)(call, scores, inputs, smoothing));
}

const ebb_op ebbi_op_cross_entropy = {
    .name = "cross_entropy",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[SCORES] = {"logits"},
               [TARGET] = {"target", EBB_INDICES},
               [WEIGHT] = {"weight", EBB_DISPENSABLE}},
    .attributes = {IGNORE_ATTRIBUTE,
                   REDUCTION_ATTRIBUTE, [SMOOTHING] = {"label_smoothing", EBB_ATTRIBUTE_REAL}},
    .compose = cross_entropy_compose,
    .doc = "-log softmax(logits)[target], for logits [n, classes, ...]. The target holds class "
           "numbers or probabilities.",
};

static ebb_status nll_loss_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    TRY(check_weight(call));
    TRY(ebbi_check_classes(call));
    return give_output(outputs, of_classes(call, inputs[SCORES], inputs, 0));
}

const ebb_op ebbi_op_nll_loss = {
    .name = "nll_loss",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[SCORES] = {"x"},
               [TARGET] = {"target", EBB_INDICES},
               [WEIGHT] = {"weight", EBB_DISPENSABLE}},
    .attributes = {IGNORE_ATTRIBUTE, REDUCTION_ATTRIBUTE},
    .compose = nll_loss_compose,
    .doc = "-x[target], for log-probabilities [n, classes, ...].",
};

ebb_tensor ebb_cross_entropy(ebb_tensor logits, ebb_tensor target)
{
    return APPLY(cross_entropy, NULL, logits, target);
}

ebb_tensor ebb_cross_entropy_with(ebb_tensor logits, ebb_tensor target,
                                  ebb_cross_entropy_options options)
{
    return APPLY(cross_entropy,
                 EBB_VALUES({.integer = ebb_integer_or(options.ignore_index, DEFAULT_IGNORE_INDEX)},
                            {.integer = options.reduction}, {.real = options.label_smoothing}),
                 logits, target, options.weight);
}

ebb_tensor ebb_nll_loss_with(ebb_tensor x, ebb_tensor target, ebb_nll_loss_options options)
{
    return APPLY(nll_loss,
                 EBB_VALUES({.integer = ebb_integer_or(options.ignore_index, DEFAULT_IGNORE_INDEX)},
                            {.integer = options.reduction}),
                 x, target, options.weight);
}

ebb_tensor ebb_nll_loss(ebb_tensor x, ebb_tensor target)
{
    return ebb_nll_loss_with(x, target, (ebb_nll_loss_options){0});
}
