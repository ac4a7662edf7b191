/* Fused, chunked linear cross-entropy. The cross-entropy of a linear layer's output. Forward and
 * backward each make the logits of a few rows at a time, so it costs one more GEMM than the two
 * ops do, and never holds all logits. */
#include "ops/loss/loss.h"

enum { X, WEIGHT, TARGET, BIAS, CLASS_WEIGHT, GRADIENT };
enum { IGNORE_INDEX, SMOOTHING, WANTED, REDUCTION = WANTED };

/* Enough rows that a GEMM runs at full speed, and more while their logits stay in the cache. */
enum { LEAST_ROWS = 128, BLOCK_ELEMENTS = 1 << 20 };

/* clang-format off */
#define ROW_ATTRIBUTES IGNORE_ATTRIBUTE, [SMOOTHING] = {"label_smoothing", EBB_ATTRIBUTE_REAL}
#define ROW_INPUTS [X] = {"x"}, [WEIGHT] = {"linear_weight"}, \
    [TARGET] = {"target", EBB_INDICES | EBB_NO_GRADIENT}, [BIAS] = {"linear_bias", EBB_DISPENSABLE}, \
    [CLASS_WEIGHT] = {"weight", EBB_DISPENSABLE | EBB_NO_GRADIENT}
/* clang-format on */

static ebb_status check_inputs(const ebb_call *call, int least_rank, int most_rank)
{
    const ebb_shape *weight = &call->inputs[WEIGHT]->shape;
    ebb_shape rows = call->inputs[X]->shape;
    ebb_dtype dtype = call->inputs[TARGET]->dtype;
    TRY(ebbi_check_floating(call, X, ~ALSO(TARGET)));
    TRY(ebbi_expect_rank(call, X, least_rank, most_rank));
    TRY(ebbi_expect_rank(call, WEIGHT, 2, 2));
    rows.rank--;
    TRY(ebbi_expect_shape(call, WEIGHT, &EBB_SHAPE(weight->sizes[0], rows.sizes[rows.rank])));
    TRY(ebbi_expect_shape(call, BIAS, &EBB_SHAPE(weight->sizes[0])));
    TRY(ebbi_expect_shape(call, CLASS_WEIGHT, &EBB_SHAPE(weight->sizes[0])));
    if (dtype != EBB_INT64 && dtype != EBB_UINT8)
        return ebb_reject(call, EBB_ERROR_DTYPE, "target",
                          "it is %s, and must be class numbers in int64 or uint8",
                          ebb_dtype_name(dtype));
    return ebbi_expect_shape(call, TARGET, &rows);
}

/* Some rows of a call. The count is -1 before the first block, which may have none. */
struct block {
    int64_t first, count;
};

static bool next_block(const ebb_call *call, struct block *block)
{
    int64_t rows = call->inputs[X]->shape.sizes[0], classes = call->inputs[WEIGHT]->shape.sizes[0];
    bool is_first = block->count < 0;
    block->first += is_first ? 0 : block->count;
    block->count =
        minimum(rows - block->first, maximum(LEAST_ROWS, BLOCK_ELEMENTS / maximum(classes, 1)));
    return (is_first || block->count > 0) && !ebb_check(call->context);
}

static ebb_tensor rows_of(ebb_tensor x, struct block block)
{
    return ebb_narrow(ebb_borrow(x), 0, block.first, block.count);
}

static ebb_tensor losses_of(ebb_tensor logits, ebb_tensor target, ebb_tensor class_weight,
                            const ebb_value *attributes)
{
    return APPLY(cross_entropy,
                 EBB_VALUES(attributes[IGNORE_INDEX], {.integer = EBB_REDUCTION_NONE},
                            attributes[SMOOTHING]),
                 logits, target, class_weight);
}

static ebb_status rows_infer(ebb_call *call)
{
    TRY(check_inputs(call, 2, 2));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[TARGET]->shape);
}

static ebb_status rows_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    outputs[0] = ebb_empty(call->context, call->inputs[TARGET]->shape, call->outputs[0]->dtype);
    for (struct block block = {0, -1}; next_block(call, &block);) {
        ebb_tensor logits = ebb_linear(rows_of(inputs[X], block), inputs[WEIGHT], inputs[BIAS]);
        ebb_tensor losses = losses_of(logits, rows_of(inputs[TARGET], block), inputs[CLASS_WEIGHT],
                                      call->attributes);
        ebb_free(ebb_copy_(rows_of(outputs[0], block), losses));
    }
    return EBB_OK;
}

/* The logits' gradient, in their own buffer if the loss is the plain one. Consumes its tensors. */
static ebb_tensor through_losses(ebb_tensor logits, ebb_tensor target, ebb_tensor class_weight,
                                 ebb_tensor gradient, const ebb_value *attributes)
{
    if (ebb_is_none(class_weight) && attributes[SMOOTHING].real == 0)
        return APPLY(cross_entropy_backward, attributes, logits, target, gradient);
    ebb_context *context = ebb_context_of(logits);
    bool recording = ebb_set_grad_enabled(context, true);
    logits = recording ? ebb_keep(logits) : ebb_parameter(logits);
    ebb_tensor result =
        ebb_differentiate(losses_of(logits, target, class_weight, attributes), logits,
                          (ebb_backward_options){gradient, .create_graph = recording});
    ebb_set_grad_enabled(context, recording);
    ebb_free(logits);
    return result;
}

/* A recorded gradient needs all the logits anyway. */
static void rows_backward(ebb_backward_call *call)
{
    ebb_tensor x = lent_input(call, X), weight = lent_input(call, WEIGHT);
    ebb_tensor logits = ebb_linear(x, weight, ebb_saved_input(call, BIAS));
    ebb_tensor of_logits = ebb_borrow(
        through_losses(logits, ebb_saved_input(call, TARGET), ebb_saved_input(call, CLASS_WEIGHT),
                       ebb_output_gradient(call, 0), call->attributes));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebb_matmul(of_logits, weight));
    if (ebb_wants_gradient(call, WEIGHT))
        ebb_give_gradient(call, WEIGHT, APPLY(linear_weight_gradient, NULL, of_logits, x));
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, ebb_sum_over(of_logits, EBB_INTEGERS(0), false));
}

/* The inputs whose gradients are the fused op's outputs. */
static const int differentiable[] = {X, WEIGHT, BIAS};
enum { OF_X, OF_WEIGHT, OF_BIAS, GRADIENT_COUNT };

static void rows_fused_backward(ebb_backward_call *call)
{
    ebb_tensor inputs[GRADIENT + 1], gradients[GRADIENT_COUNT];
    int64_t wanted = 0;
    for (int input = X; input < GRADIENT; input++) {
        inputs[input] = ebb_saved_input(call, input);
        wanted |= ebb_wants_gradient(call, input) ? EBB_GRAD_OF(input) : 0;
    }
    inputs[GRADIENT] = ebb_output_gradient(call, 0);
    apply_into(&ebbi_op_linear_row_losses_backward, (ebb_tensors){inputs, GRADIENT + 1},
               EBB_VALUES(call->attributes[IGNORE_INDEX], call->attributes[SMOOTHING],
                          {.integer = wanted}),
               gradients, GRADIENT_COUNT);
    for (int output = 0; output < GRADIENT_COUNT; output++)
        ebb_give_gradient(call, differentiable[output], gradients[output]);
}

/* One loss per row of a matrix. */
const ebb_op ebbi_op_linear_row_losses = {
    .name = "linear_row_losses",
    .flags = EBB_OP_HELPER,
    .inputs = {ROW_INPUTS},
    .attributes = {ROW_ATTRIBUTES},
    .infer = rows_infer,
    .compose = rows_compose,
    .backward = rows_backward,
    .fused_backward = rows_fused_backward,
};

static ebb_status gradients_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    TRY(check_inputs(call, 2, 2));
    TRY(ebbi_expect_shape(call, GRADIENT, &call->inputs[TARGET]->shape));
    bool wants[GRADIENT_COUNT];
    for (int output = 0; output < GRADIENT_COUNT; output++) {
        const ebb_array *input = call->inputs[differentiable[output]];
        wants[output] =
            input && (call->attributes[WANTED].integer & EBB_GRAD_OF(differentiable[output]));
        outputs[output] = ebb_zeros(call->context, wants[output] ? input->shape : EBB_SHAPE(0),
                                    output == OF_X ? call->inputs[X]->dtype
                                                   : computed_as(call->inputs[X]->dtype));
    }
    for (struct block block = {0, -1}; next_block(call, &block);) {
        ebb_tensor logits = ebb_linear(rows_of(inputs[X], block), inputs[WEIGHT], inputs[BIAS]);
        ebb_tensor of_logits =
            through_losses(logits, rows_of(inputs[TARGET], block), inputs[CLASS_WEIGHT],
                           rows_of(inputs[GRADIENT], block), call->attributes);
        ebb_tensor lent = ebb_borrow(of_logits);
        if (wants[OF_X])
            ebb_free(ebb_copy_(rows_of(outputs[OF_X], block), ebb_matmul(lent, inputs[WEIGHT])));
        if (wants[OF_WEIGHT])
            outputs[OF_WEIGHT] = APPLY(linear_weight_gradient, NULL, lent,
                                       rows_of(inputs[X], block), outputs[OF_WEIGHT]);
        if (wants[OF_BIAS])
            outputs[OF_BIAS] =
                ebb_add(outputs[OF_BIAS], ebb_sum_over(lent, EBB_INTEGERS(0), false));
        ebb_free(of_logits);
    }
    return EBB_OK;
}

/* A gradient that is not wanted is empty. Those that are sums over the blocks are at least float32.
 */
const ebb_op ebbi_op_linear_row_losses_backward = {
    .name = "linear_row_losses_backward",
    .flags = FUSED,
    .inputs = {ROW_INPUTS, [GRADIENT] = {"gradient"}},
    .outputs = {[OF_X] = {"of_x"},
                [OF_WEIGHT] = {"of_weight", STAYS_FLOAT32},
                [OF_BIAS] = {"of_bias", STAYS_FLOAT32}},
    .attributes = {ROW_ATTRIBUTES, [WANTED] = {"wanted", EBB_ATTRIBUTE_INTEGER}},
    .compose = gradients_compose,
};

/* What a mean divides by. Borrows its tensors. */
static ebb_tensor total_weight(const ebb_call *call, ebb_tensor target, ebb_tensor class_weight)
{
    target = ebb_borrow(ebb_cast(target, EBB_INT64));
    ebb_tensor ignored =
        ebb_borrow(ebb_eq(target, ebb_integer_for(target, call->attributes[IGNORE_INDEX].integer)));
    if (ebb_is_none(class_weight))
        return ebb_sum(ebb_logical_not(ignored));
    return wide_sum(
        zero_where(APPLY(pick, NULL, class_weight, zero_where(target, ignored)), ignored));
}

static ebb_status whole_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    TRY(check_inputs(call, 1, EBB_MAX_RANK - 1));
    ebb_tensor target = ebb_borrow(inputs[TARGET]), class_weight = ebb_borrow(inputs[CLASS_WEIGHT]);
    if (call->inputs[CLASS_WEIGHT] && ebb_is_grad_enabled(call->context) &&
        ebb_requires_grad(class_weight))
        return ebb_reject(call, EBB_ERROR_GRADIENT, "weight",
                          "it needs a gradient, and the classes' weights get none");
    ebb_tensor losses =
        APPLY(linear_row_losses, call->attributes, ebb_flatten(ebb_unsqueeze(inputs[X], 0), 0, -2),
              inputs[WEIGHT], ebb_flatten(target, 0, -1), inputs[BIAS], class_weight);
    if (call->attributes[REDUCTION].integer != EBB_REDUCTION_MEAN)
        return give_output(
            outputs, reduce_losses(ebb_reshape_as(losses, target), call->attributes[REDUCTION]));
    return give_output(outputs, mean_over(losses, total_weight(call, target, class_weight)));
}

const ebb_op ebbi_op_linear_cross_entropy = {
    .name = "linear_cross_entropy",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {ROW_INPUTS},
    .attributes = {ROW_ATTRIBUTES, [REDUCTION] = REDUCTION_ATTRIBUTE},
    .compose = whole_compose,
    .doc = "The cross-entropy of a linear layer's logits, which it never holds whole.",
};

ebb_tensor ebb_linear_cross_entropy(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                    ebb_tensor target, ebb_cross_entropy_options options)
{
    return APPLY(linear_cross_entropy,
                 EBB_VALUES({.integer = ebb_integer_or(options.ignore_index, DEFAULT_IGNORE_INDEX)},
                            {.real = options.label_smoothing}, {.integer = options.reduction}),
                 x, weight, target, bias, options.weight);
}
