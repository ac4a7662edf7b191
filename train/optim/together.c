/* The all-or-nothing step: an in-place op over many tensors, as PyTorch's foreach ops are, in two
 * phases. The first does what can fail, for every call; only the second writes. */
#include "ebbgrad/ebbgrad.h"
#include "train/optim/settings.h"

static bool has_16_bits(ebb_tensor x)
{
    return ebb_is_valid(x) && ebb_traits_of(ebb_dtype_of(x))->computed_as != ebb_dtype_of(x);
}

ebb_tensor ebb_zero_state(ebb_tensor parameter)
{
    if (has_16_bits(parameter))
        return ebb_zeros(ebb_context_of(parameter), ebb_shape_of(parameter), EBB_FLOAT32);
    return ebb_zeros_like(ebb_borrow(parameter));
}

ebb_tensor ebb_zero_remainder(ebb_tensor parameter)
{
    return ebb_zeros(ebb_context_of(parameter), ebb_shape_of(parameter), EBB_INT16);
}

ebb_tensor ebbi_initial_state(const ebb_op *op, int input, ebb_tensor parameter)
{
    return (op->update->states[input].is_remainder ? ebb_zero_remainder
                                                   : ebb_zero_state)(parameter);
}

bool ebbi_parameter_has_state(const ebb_op *op, const ebb_value *attributes, int input,
                              ebb_tensor parameter)
{
    return ebbi_needs_state(op, attributes, input) &&
           (!op->update->states[input].is_remainder || has_16_bits(parameter));
}

/* Without a remainder, a 16-bit parameter would lose each update that is under half its step. */
static bool check_remainder(ebb_context *context, const ebb_op *op, ebb_tensor parameter)
{
    bool is_kept = !op->update || !has_16_bits(parameter);
    for (int input = 0; !is_kept && input < EBB_MAX_SLOTS; input++)
        is_kept = op->update->states[input].is_remainder;
    return is_kept || !ebb_fail(context, EBB_ERROR_DTYPE, op->name, op->inputs[0].name,
                                "it is %s, and this op keeps no remainder, so small updates would "
                                "be lost: train it in float32",
                                ebb_dtype_name(ebb_dtype_of(parameter)));
}

static bool check_inputs(ebb_context *context, const ebb_op *op, ebb_tensors inputs)
{
    for (int index = 0; index < inputs.count; index++) {
        ebb_tensor x = inputs.items[index];
        if (index > 0 && ebb_is_none(x))
            continue;
        if (!ebb_is_valid(x) || ebb_context_of(x) != context)
            return !ebb_fail(context, EBB_ERROR_HANDLE, op->name, op->inputs[index].name,
                             "it is not a valid handle of this context");
        if ((index == 0 || (op->inputs[index].flags & EBB_WRITTEN)) && !ebb_is_writable(x))
            return !ebb_fail(context, EBB_ERROR_ARGUMENT, op->name, op->inputs[index].name,
                             "it is read-only, or has elements that share memory");
    }
    return true;
}

/* Runs the shape rule, which sees 16-bit inputs as the kernel will. */
static void check_shapes(ebb_context *context, const ebb_op *op, const ebb_arguments *arguments)
{
    ebb_array layouts[EBB_MAX_SLOTS], results[EBB_MAX_SLOTS], *outputs[EBB_MAX_SLOTS];
    const ebb_array *inputs[EBB_MAX_SLOTS];
    ebb_call call = {context, op, inputs, 0, outputs, 0, arguments->attributes, .in_place = true};
    for (int index = 0; index < EBB_MAX_SLOTS; index = ++call.input_count) {
        bool is_listed = index < arguments->inputs.count;
        if (!is_listed && !op->inputs[index].name)
            break;
        inputs[index] = NULL;
        if (!is_listed || ebb_is_none(arguments->inputs.items[index]))
            continue;
        layouts[index] = ebb_layout_of(arguments->inputs.items[index]);
        if (!(op->flags & EBB_OP_ANY_DTYPE))
            layouts[index].dtype = ebb_traits_of(layouts[index].dtype)->computed_as;
        inputs[index] = &layouts[index];
    }
    do {
        results[call.output_count] = (ebb_array){0};
        outputs[call.output_count] = &results[call.output_count];
    } while (++call.output_count < EBB_MAX_SLOTS && op->outputs[call.output_count].name);

    if (ebb_infer(&call) == EBB_OK && inputs[0] &&
        !ebb_shapes_equal(&results[0].shape, &inputs[0]->shape))
        ebb_reject(&call, EBB_ERROR_SHAPE, op->inputs[0].name, "it is %s, and the result is %s",
                   ebb_format_shape(&inputs[0]->shape).text,
                   ebb_format_shape(&results[0].shape).text);
}

/* Allocates what the call would. Data that was pinned once is never evicted again, and marking the
 * target copies the old value for any graph that still holds it. */
static void allocate_ahead(ebb_context *context, ebb_tensors inputs)
{
    for (int index = 1; index < inputs.count && !ebb_check(context); index++)
        if (!ebb_is_none(inputs.items[index]))
            ebb_unpin(ebb_pin(inputs.items[index], EBB_READ));
    if (!ebb_check(context))
        ebb_mark_modified(inputs.items[0]);
}

ebb_status ebb_apply_together(ebb_context *context, const ebb_op *op, const ebb_arguments *calls,
                              int count)
{
    const char *caller = "apply_together";
    if (!op || !op->name || !(op->flags & EBB_OP_IN_PLACE))
        return ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "op", "it is no in-place op");
    /* A capture allows no pin, and its attributes may be symbols. */
    bool is_capturing = ebb_is_capturing(context);
    for (int index = 0; index < count && !ebb_check(context); index++) {
        ebb_tensors inputs = calls ? calls[index].inputs : (ebb_tensors){0};
        if (!inputs.items || inputs.count < 1 || inputs.count > EBB_MAX_SLOTS)
            return ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "calls",
                            "call %d must have from 1 to %d inputs", index, EBB_MAX_SLOTS);
        if (!is_capturing && !calls[index].is_repeat && check_inputs(context, op, inputs) &&
            check_remainder(context, op, inputs.items[0]) && op->infer)
            check_shapes(context, op, &calls[index]);
    }
    bool grad_enabled = ebb_set_grad_enabled(context, false);
    for (int index = 0; index < count && !is_capturing && !ebb_check(context); index++)
        allocate_ahead(context, calls[index].inputs);
    for (int index = 0; index < count && !ebb_check(context); index++) {
        ebb_tensor borrowed[EBB_MAX_SLOTS];
        ebb_tensors inputs = calls[index].inputs;
        for (int input = 0; input < inputs.count; input++)
            borrowed[input] = ebb_borrow(inputs.items[input]);
        ebb_apply_in_place(op, (ebb_tensors){borrowed, inputs.count}, calls[index].attributes);
    }
    ebb_set_grad_enabled(context, grad_enabled);
    return ebb_check(context);
}
