/* The cross-entropy of class numbers, with no weights or smoothing. It saves the logits and builds
 * nothing else of their size. Once it is their only holder, their gradient is written over them. */
#include "ops/kernels/panels.h"
#include "ops/kernels/softmax.h"
#include "ops/loss/loss.h"
#include "runtime/dtype.h"

enum { LOGITS, TARGET, SCALE };
enum { IGNORE_INDEX, REDUCTION };

ebb_status ebbi_check_classes(const ebb_call *call)
{
    ebb_array rows = *call->inputs[LOGITS];
    ebb_dtype dtype = call->inputs[TARGET]->dtype;
    TRY(ebbi_check_floating(call, LOGITS, 0));
    TRY(ebbi_expect_rank(call, LOGITS, 1, EBB_MAX_RANK));
    if (dtype != EBB_INT64 && dtype != EBB_UINT8)
        return ebb_reject(call, EBB_ERROR_DTYPE, "target",
                          "it is %s, and must be class numbers in int64 or uint8",
                          ebb_dtype_name(dtype));
    ebbi_remove_dim(&rows, class_dim(rows.shape.rank));
    const ebb_shape *logits = &call->inputs[LOGITS]->shape, *target = &call->inputs[TARGET]->shape;
    if (logits->rank > 2 && target->rank == rows.shape.rank && is_known(target->sizes[1]) &&
        is_known(rows.shape.sizes[1]) && target->sizes[1] != rows.shape.sizes[1])
        return ebb_reject(call, EBB_ERROR_SHAPE, "target",
                          "it is %s, and must be %s: the classes of logits %s are in the second "
                          "dimension, not the last",
                          SHAPE_TEXT(*target), SHAPE_TEXT(rows.shape), SHAPE_TEXT(*logits));
    return ebbi_expect_shape(call, TARGET, &rows.shape);
}

static struct targets targets_of(const ebb_call *call)
{
    return (struct targets){call->inputs[TARGET]->dtype, call->attributes[IGNORE_INDEX].integer};
}

/* Checks every target, and counts those that are not ignored. */
static ebb_status check_targets(const ebb_call *call, int64_t *counted)
{
    const ebb_shape *logits = &call->inputs[LOGITS]->shape;
    int64_t classes = logits->sizes[class_dim(logits->rank)];
    int64_t count = element_count(&call->inputs[TARGET]->shape);
    const struct targets targets = targets_of(call);
    const void *data = call->inputs[TARGET]->data;
    int64_t ignored = 0;
    for (int64_t position = 0; position < count; position++) {
        int64_t target = target_at(&targets, data, position);
        if (target == targets.ignore_index)
            ignored++;
        else if (target < 0 || target >= classes)
            return ebb_reject(call, EBB_ERROR_INDEX, "target",
                              "%" PRId64 ", at place %" PRId64 ", is not one of %" PRId64
                              " classes",
                              target, position, classes);
    }
    *counted = count - ignored;
    return EBB_OK;
}

/* Runs a kernel on each row of logits. Operands of the target's shape get a dimension of classes.
 */
static ebb_status run_on_rows(ebb_call *call, map_kernel *kernel, panel_kernel *across,
                              const ebb_array *result, const ebb_array *scale)
{
    const ebb_array *logits = call->inputs[LOGITS], *target = call->inputs[TARGET];
    int dim = class_dim(logits->shape.rank);
    struct targets targets = targets_of(call);
    struct rows rows = {
        kernel,          &targets, {result, logits, target, scale}, dim, logits->shape.sizes[dim],
        .across = across};
    ebb_array widened[MAX_OPERANDS];
    for (int index = 0; rows.operands[index]; index++) {
        widened[index] = *rows.operands[index];
        if (widened[index].shape.rank < logits->shape.rank)
            ebbi_insert_dim(&widened[index], dim);
        rows.operands[index] = &widened[index];
    }
    return ebbi_run_rows(call, &rows);
}

static const struct softmax_kernels *loss_kernels(const ebb_call *call)
{
    return KERNELS(softmax, machine_of(call), call->inputs[LOGITS]->dtype);
}

static const struct panel_kernels *loss_panels(const ebb_call *call)
{
    return KERNELS(panel, machine_of(call), call->inputs[LOGITS]->dtype);
}

static ebb_status cross_entropy_infer(ebb_call *call)
{
    TRY(ebbi_check_classes(call));
    bool reduced = call->attributes[REDUCTION].integer != EBB_REDUCTION_NONE;
    return set_output(call, call->inputs[LOGITS]->dtype,
                      reduced ? &EBB_SCALAR_SHAPE : &call->inputs[TARGET]->shape);
}

static ebb_status cross_entropy_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    int64_t counted = 0, reduction = call->attributes[REDUCTION].integer;
    TRY(check_targets(call, &counted));
    if (reduction == EBB_REDUCTION_NONE)
        return run_on_rows(call, loss_kernels(call)->cross_entropy,
                           loss_panels(call)->cross_entropy, output, NULL);

    ebb_array losses = {.dtype = computed_as(output->dtype), .shape = call->inputs[TARGET]->shape};
    ebbi_set_contiguous(&losses);
    losses.data = ebb_scratch(call, element_count(&losses.shape), ebb_dtype_size(losses.dtype));
    if (!losses.data)
        return ebb_check(call->context);
    TRY(run_on_rows(call, loss_kernels(call)->cross_entropy, loss_panels(call)->cross_entropy,
                    &losses, NULL));
    return ebbi_run_reduce(call, REDUCE_SUM, output->data, &losses, ~0u,
                           reduction == EBB_REDUCTION_MEAN ? (double)counted : 1);
}

/* Borrows `target`. */
static ebb_tensor loss_weights(ebb_backward_call *call, ebb_tensor target, int64_t reduction)
{
    return ebb_apply(&ebbi_op_loss_weights,
                     EBB_TENSORS(ebb_input_like(call, LOGITS), ebb_borrow(target)),
                     EBB_VALUES(call->attributes[IGNORE_INDEX], {.integer = reduction}));
}

static ebb_tensor through_loss(ebb_backward_call *call, ebb_tensor logits, ebb_tensor target,
                               ebb_tensor scale)
{
    return ebb_apply(&ebbi_op_cross_entropy_backward, EBB_TENSORS(logits, target, scale),
                     call->attributes);
}

static void cross_entropy_backward(ebb_backward_call *call)
{
    ebb_tensor target = ebb_saved_input(call, TARGET);
    ebb_tensor scale = ebb_mul(loss_weights(call, target, call->attributes[REDUCTION].integer),
                               ebb_output_gradient(call, 0));
    ebb_give_gradient(call, LOGITS,
                      through_loss(call, ebb_saved_input(call, LOGITS), target, scale));
}

const ebb_op ebbi_op_class_cross_entropy = {
    .name = "class_cross_entropy",
    .flags = EBB_OP_HELPER,
    .inputs = {[LOGITS] = {"logits", EBB_ANY_STRIDES | EBB_PRESERVED},
               [TARGET] = {"target", EBB_NO_GRADIENT | EBB_INDICES}},
    .attributes = {IGNORE_ATTRIBUTE, REDUCTION_ATTRIBUTE},
    .infer = cross_entropy_infer,
    .forward = cross_entropy_forward,
    .backward = cross_entropy_backward,
};

static ebb_status loss_weights_infer(ebb_call *call)
{
    TRY(ebbi_check_classes(call));
    return set_output(call, computed_as(call->inputs[LOGITS]->dtype), &call->inputs[TARGET]->shape);
}

static ebb_status loss_weights_forward(ebb_call *call)
{
    const ebb_array *weights = call->outputs[0];
    int64_t counted = 0, count = element_count(&weights->shape);
    TRY(check_targets(call, &counted));
    double weight =
        call->attributes[REDUCTION].integer == EBB_REDUCTION_MEAN ? 1 / (double)counted : 1;
    const struct targets targets = targets_of(call);
    const void *data = call->inputs[TARGET]->data;
    const bool is_double = weights->dtype == EBB_FLOAT64;
    void *result = weights->data;
    for (int64_t position = 0; position < count; position++) {
        const double own = class_at(&targets, data, position) < 0 ? 0 : weight;
        if (is_double)
            ((double *)result)[position] = own;
        else
            ((float *)result)[position] = (float)own;
    }
    return EBB_OK;
}

/* What each target's loss counts for in the reduced loss, in at least float32. */
const ebb_op ebbi_op_loss_weights = {
    .name = "loss_weights",
    .flags = EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
    .inputs = {[LOGITS] = {"logits", EBB_SHAPE_ONLY}, [TARGET] = {"target", EBB_NO_NEED_BUFFER}},
    .attributes = {IGNORE_ATTRIBUTE, REDUCTION_ATTRIBUTE},
    .infer = loss_weights_infer,
    .forward = loss_weights_forward,
};

static ebb_status gradient_infer(ebb_call *call)
{
    TRY(ebbi_check_classes(call));
    TRY(ebbi_check_floating(call, LOGITS, ALSO(SCALE)));
    TRY(ebbi_expect_shape(call, SCALE, &call->inputs[TARGET]->shape));
    return ebbi_infer_same(call);
}

static ebb_status gradient_forward(ebb_call *call)
{
    int64_t counted = 0;
    TRY(check_targets(call, &counted));
    return run_on_rows(call, loss_kernels(call)->cross_entropy_backward,
                       loss_panels(call)->cross_entropy_backward, call->outputs[0],
                       call->inputs[SCALE]);
}

static void gradient_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    ebb_tensor logits = ebb_saved_input(call, LOGITS), target = ebb_saved_input(call, TARGET);
    ebb_tensor counts = loss_weights(call, target, EBB_REDUCTION_SUM);
    int dim = class_dim(ebb_rank(logits));
    if (ebb_wants_gradient(call, SCALE)) {
        ebb_tensor unscaled = through_loss(call, ebb_borrow(logits), target, ebb_borrow(counts));
        ebb_give_gradient(
            call, SCALE,
            ebb_sum_over(ebb_mul(unscaled, ebb_borrow(outer)), EBB_INTEGERS(dim), false));
    }
    if (ebb_wants_gradient(call, LOGITS)) {
        ebb_tensor scale = ebb_unsqueeze(ebb_mul(counts, ebb_saved_input(call, SCALE)), dim);
        ebb_give_gradient(call, LOGITS,
                          ebb_apply(&ebbi_op_softmax_backward,
                                    EBB_TENSORS(ebb_mul(outer, scale), ebb_softmax(logits, dim)),
                                    EBB_VALUES({.integer = dim})));
    }
}

/* scale * (softmax(logits) - one_hot(target)), and 0 in the rows that are ignored. */
const ebb_op ebbi_op_cross_entropy_backward = {
    .name = "cross_entropy_backward",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [LOGITS] = {"logits", MAPPED | GIVES_DTYPE},
            [TARGET] = {"target", EBB_NO_GRADIENT},
            [SCALE] = {"scale", EBB_ANY_STRIDES, EBB_GRAD_OF(LOGITS)},
        },
    .attributes = {IGNORE_ATTRIBUTE},
    .infer = gradient_infer,
    .forward = gradient_forward,
    .backward = gradient_backward,
};
