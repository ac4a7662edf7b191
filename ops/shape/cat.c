/* cat and stack save nothing. Their inputs' gradients are views of the result's. */
#include "ops/common/common.h"
#include "ops/kernels/loops/copy.h"
#include "ops/shape/joining.h"

/* clang-format off */
#define DIM_ATTRIBUTE {{"dim", EBB_ATTRIBUTE_DIM}}
/* clang-format on */

/* As in PyTorch, a tensor of shape [0] joins tensors of any rank. One of shape [?] may be such. */
static bool is_skipped(const ebb_array *part, int rank)
{
    return rank != 1 && part->shape.rank == 1 && sizes_agree(part->shape.sizes[0], 0);
}

/* The shape of the inputs from `first` on, end to end. */
static ebb_status joined_shape(const ebb_call *call, int first, ebb_shape *shape)
{
    int model = first, dim = 0;
    while (model + 1 < call->input_count && is_skipped(call->inputs[model], 0))
        model++;
    *shape = call->inputs[model]->shape;
    TRY(ebbi_expect_rank(call, model, 1, EBB_MAX_RANK));
    if (is_skipped(call->inputs[model], 0)) {
        for (int input = first; input < call->input_count; input++)
            shape->sizes[0] =
                minimum(shape->sizes[0], call->inputs[input]->shape.sizes[0]); /* 0 or unknown */
        return EBB_OK;
    }
    TRY(ebbi_check_dim(call, 0, shape, &dim));
    int64_t total = 0;
    for (int input = first; input < call->input_count; input++) {
        const ebb_shape *own = &call->inputs[input]->shape;
        if (is_skipped(call->inputs[input], shape->rank))
            continue;
        bool fits = own->rank == shape->rank;
        for (int other = 0; fits && other < own->rank; other++)
            fits = other == dim || sizes_agree(own->sizes[other], shape->sizes[other]);
        if (!fits)
            return ebb_reject(call, EBB_ERROR_SHAPE, "tensors",
                              "number %d is %s, and number %d is %s: only dimension %d may differ",
                              input - first, SHAPE_TEXT(*own), model - first, SHAPE_TEXT(*shape),
                              dim);
        bool known = is_known(total) && is_known(own->sizes[dim]);
        total = known ? minimum(total + own->sizes[dim], 2 * MAX_ELEMENTS) : EBB_UNKNOWN_SIZE;
    }
    shape->sizes[dim] = total;
    return EBB_OK;
}

/* Gives `part` the strides and offset of its place in `whole`, which is at `*start`, and moves that
 * on. */
static void place_part(const ebb_call *call, const ebb_array *whole, ebb_array *part,
                       int64_t *start)
{
    if (element_count(&part->shape) > 0) {
        int dim = wrap_dim(call->attributes[0].integer, whole->shape.rank);
        ebb_shape shape = part->shape;
        *part = *whole;
        part->shape = shape;
        part->offset += *start * whole->strides[dim];
        *start += shape.sizes[dim];
    }
}

static ebb_status cat_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[0]->dtype;
    return joined_shape(call, 0, &call->outputs[0]->shape);
}

static ebb_status cat_forward(ebb_call *call)
{
    int64_t start = 0;
    for (int input = 0; input < call->input_count; input++) {
        ebb_array part = *call->inputs[input];
        if (element_count(&part.shape) == 0)
            continue;
        place_part(call, call->outputs[0], &part, &start);
        part.data = element_at(&part, part.offset);
        if (call->inputs[input]->data)
            ebbi_copy(machine_of(call), &part, call->inputs[input]);
    }
    return EBB_OK;
}

void ebbi_split_gradient(ebb_backward_call *call, const ebb_op *split)
{
    int count = call->input_count;
    ebb_tensor *inputs = allocate_handles(call->context, 2 * (int64_t)count + 1);
    if (!inputs)
        return;
    ebb_tensor *parts = inputs + LIKES + count;
    inputs[WHOLE] = ebb_output_gradient(call, 0);
    for (int input = 0; input < count; input++)
        inputs[LIKES + input] = ebb_input_like(call, input);
    apply_into(split, (ebb_tensors){inputs, LIKES + count}, call->attributes, parts, count);
    for (int input = 0; input < count; input++)
        ebb_give_gradient(call, input, parts[input]);
    release_handles(call->context, inputs, 2 * (int64_t)count + 1);
}

static void cat_backward(ebb_backward_call *call)
{
    ebbi_split_gradient(call, &ebbi_op_split_as);
}

const ebb_op ebbi_op_cat = {
    .name = "cat",
    .flags = EBB_OP_CHEAP | JOINS_INPUTS,
    .inputs = {{"tensors", FORWARD_ONLY | EBB_PROMOTED | EBB_VARIADIC}},
    .attributes = DIM_ATTRIBUTE,
    .infer = cat_infer,
    .forward = cat_forward,
    .backward = cat_backward,
    .doc = "The tensors end to end along dim.",
};

ebb_status ebbi_infer_parts(ebb_call *call)
{
    if (call->output_count != call->input_count - LIKES)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "outputs", "there must be one for each like");
    for (int part = 0; part < call->output_count; part++) {
        call->outputs[part]->dtype = call->inputs[WHOLE]->dtype;
        call->outputs[part]->shape = call->inputs[LIKES + part]->shape;
    }
    return EBB_OK;
}

static ebb_status split_as_infer(ebb_call *call)
{
    ebb_shape whole;
    TRY(ebbi_infer_parts(call));
    TRY(joined_shape(call, LIKES, &whole));
    return ebbi_expect_shape(call, WHOLE, &whole);
}

static bool split_as_view(ebb_call *call)
{
    int64_t start = 0;
    for (int part = 0; part < call->output_count; part++)
        place_part(call, call->inputs[WHOLE], call->outputs[part], &start);
    return true;
}

void ebbi_join_gradients(ebb_backward_call *call, const ebb_op *join)
{
    ebb_tensor *parts = allocate_handles(call->context, call->output_count);
    for (int part = 0; parts && part < call->output_count; part++)
        parts[part] = ebb_output_gradient(call, part);
    if (parts)
        ebb_give_gradient(
            call, WHOLE,
            ebb_apply(join, (ebb_tensors){parts, call->output_count}, call->attributes));
    release_handles(call->context, parts, call->output_count);
}

static void split_as_backward(ebb_backward_call *call)
{
    ebbi_join_gradients(call, &ebbi_op_cat);
}

/* The views of `whole` that cat would have made it from, if they were like these. */
const ebb_op ebbi_op_split_as = {
    .name = "split_as",
    .flags = VIEW | EBB_OP_HELPER,
    .inputs =
        {[WHOLE] = {"whole", FORWARD_ONLY}, [LIKES] = {"likes", EBB_SHAPE_ONLY | EBB_VARIADIC}},
    .outputs = {{"parts", EBB_NO_NEED_BUFFER | EBB_VARIADIC}},
    .attributes = DIM_ATTRIBUTE,
    .infer = split_as_infer,
    .view = split_as_view,
    .backward = split_as_backward,
};

static ebb_status stack_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    for (int input = 1; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input, &call->inputs[0]->shape));
    ebb_tensor *raised = ebb_scratch(call, call->input_count, sizeof *raised);
    for (int input = 0; raised && input < call->input_count; input++)
        raised[input] = APPLY(unsqueeze, call->attributes, inputs[input]);
    return give_output(outputs, ebb_apply(&ebbi_op_cat, (ebb_tensors){raised, call->input_count},
                                          call->attributes));
}

const ebb_op ebbi_op_stack = {
    .name = "stack",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"tensors", EBB_VARIADIC}},
    .attributes = DIM_ATTRIBUTE,
    .compose = stack_compose,
    .doc = "The tensors side by side along a new dimension.",
};

ebb_tensor ebb_cat(ebb_tensors tensors, int dim)
{
    return ebb_apply(&ebbi_op_cat, tensors, EBB_VALUES({.integer = dim}));
}

ebb_tensor ebb_stack(ebb_tensors tensors, int dim)
{
    return ebb_apply(&ebbi_op_stack, tensors, EBB_VALUES({.integer = dim}));
}
