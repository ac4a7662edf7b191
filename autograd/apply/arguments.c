/* The first stage of apply: resolving the caller's handles to tensors, and type promotion by
 * PyTorch's rules. A cast is an ordinary op, so it is recorded and differentiated like any
 * other. */
#include "autograd/apply/invocation.h"
#include "autograd/graph/region.h"
#include "autograd/remat/remat.h"
#include "runtime/dtype.h"

bool ebbi_gather_inputs(struct invocation *invocation, ebb_tensors inputs)
{
    ebb_context *context = invocation->kernel.call.context;
    const ebb_thread_state *state = context->state;
    invocation->any_flags = invocation->dtypes = 0;
    invocation->meets_meta = state->device == EBB_DEVICE_META;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        ebb_tensor handle = index < inputs.count ? inputs.items[index] : EBB_NONE;
        if (!handle.slot && (input->flags & EBB_DISPENSABLE) &&
            !(index == 0 && invocation->kernel.call.in_place))
            continue;
        const char *name = input->slot->name;
        struct tensor *tensor = handle_resolve(context, handle, invocation->name, name);
        bool is_read = !(input->flags & EBB_SHAPE_ONLY);
        if (!tensor || (!tensor->storage && is_read && !state->shapes_only &&
                        !ebbi_require_data(context, tensor, invocation->name, name)))
            return false;
        input->tensor = tensor_retain(tensor);
        invocation->arrays[index] = &tensor->array;
        invocation->any_flags |= input->flags;
        invocation->meets_meta |= storage_is_meta(tensor->storage);
        invocation->dtypes |= (unsigned)(is_read || (input->flags & GIVES_DTYPE))
                              << tensor->array.dtype;
        if (state->region && !state->shapes_only && is_read && !(input->flags & EBB_WRITTEN) &&
            !ebbi_note_read(context, tensor->storage))
            return false;
    }
    return true;
}

static bool is_promoted(const struct operand *input)
{
    return input->tensor && (input->flags & EBB_PROMOTED);
}

static bool is_floating_data(const struct operand *input)
{
    return input->tensor && !(input->flags & EBB_SHAPE_ONLY) &&
           is_floating(input->tensor->array.dtype);
}

/* PyTorch's result_type, of the inputs that count: a tensor of rank 0 matters only if it is of a
 * higher kind than all the others. */
static ebb_dtype common_dtype(const struct invocation *invocation,
                              bool (*counts)(const struct operand *))
{
    ebb_dtype of_scalars = EBB_BOOL, of_others = EBB_BOOL;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (!counts(input))
            continue;
        ebb_dtype *group = input->tensor->array.shape.rank == 0 ? &of_scalars : &of_others;
        *group = ebbi_promote(*group, input->tensor->array.dtype);
    }
    ebb_dtype common = category_of(of_scalars) > category_of(of_others) ? of_scalars : of_others;
    bool widen =
        (invocation->kernel.call.op->flags & EBB_OP_FLOATING) && !ebb_dtype_is_floating(common);
    return widen ? EBB_FLOAT32 : common;
}

static bool run_out_of_place(struct invocation *invocation, ebb_dtype dtype)
{
    const struct operand *target = &invocation->inputs[0];
    ebb_dtype own = target->tensor->array.dtype;
    if (category_of(dtype) > category_of(own))
        return !ebb_reject(&invocation->kernel.call, EBB_ERROR_DTYPE, target->slot->name,
                           "it is %s, and cannot hold a result of %s", ebb_dtype_name(own),
                           ebb_dtype_name(dtype));
    invocation->write_back = tensor_retain(target->tensor);
    invocation->kernel.call.in_place = false;
    return true;
}

static bool cast_operand(ebb_context *context, struct operand *operand, ebb_dtype dtype)
{
    ebb_tensor original = ebbi_handle_create(context, operand->tensor);
    operand->tensor = take_result(context, engine_ops(context)->cast(original, dtype));
    return operand->tensor != NULL;
}

/* The dtype that an input is cast to, before 16-bit dtypes are considered. */
static ebb_dtype promoted_dtype(const struct invocation *invocation, int index, ebb_dtype common)
{
    const struct operand *input = &invocation->inputs[index];
    if (is_promoted(input))
        return common;
    const struct tensor *first = invocation->inputs[0].tensor;
    bool is_number = (input->flags & EBB_NUMBER) && input->tensor->array.shape.rank == 0 && first;
    return (is_number ? first : input->tensor)->array.dtype;
}

static bool has_narrow_input(const struct invocation *invocation)
{
    for (ebb_dtype dtype = 0; invocation->dtypes >> dtype; dtype++)
        if ((invocation->dtypes >> dtype & 1) && is_narrow(dtype))
            return true;
    return false;
}

/* A kernel that converts needs no cast between float32 and 16 bits. As in PyTorch, a number keeps
 * float32's digits in arithmetic, and is rounded for a comparison. */
static ebb_dtype dtype_for_converting(const ebb_op *op, const struct operand *input,
                                      ebb_dtype promoted)
{
    const ebb_array *own = &input->tensor->array;
    if (own->dtype == promoted || computed_as(promoted) != EBB_FLOAT32)
        return promoted;
    if (own->shape.rank == 0)
        return is_promoted(input) && !(op->flags & EBB_OP_PREDICATE) ? EBB_FLOAT32 : promoted;
    return computed_as(own->dtype) == EBB_FLOAT32 ? own->dtype : promoted;
}

/* A composite op hands a number on with float32's digits, for the ops inside it to treat so. */
static bool stays_a_number(const ebb_call *call, int input, ebb_dtype promoted)
{
    const ebb_array *own = call->inputs[input];
    return (call->op->flags & EBB_OP_COMPOSITE) && (call->op->inputs[0].flags & EBB_PROMOTED) &&
           is_narrow(promoted) && own->dtype == EBB_FLOAT32 && own->shape.rank == 0;
}

static ebb_dtype choose_result_dtype(const struct invocation *invocation, ebb_dtype common)
{
    const ebb_call *call = &invocation->kernel.call;
    ebb_dtype dtype =
        invocation->any_flags & EBB_PROMOTED ? common : common_dtype(invocation, is_floating_data);
    for (int index = 0; index < call->input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (input->tensor && ((input->flags & GIVES_DTYPE) || (index == 0 && call->in_place)))
            dtype = input->tensor->array.dtype;
    }
    return is_narrow(dtype) ? dtype : EBB_FLOAT32;
}

bool ebbi_promote_inputs(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    ebb_dtype common = common_dtype(invocation, is_promoted);
    if (call->in_place && (call->op->flags & EBB_OP_PREDICATE))
        run_out_of_place(invocation, EBB_BOOL);
    bool widens = !(call->op->flags & (EBB_OP_ANY_DTYPE | EBB_OP_COMPOSITE));
    invocation->converts =
        widens && has_narrow_input(invocation) && is_built_in(call->context, call->op);
    for (int index = 0; index < call->input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        if (!input->tensor || (input->flags & EBB_SHAPE_ONLY))
            continue;
        ebb_dtype dtype = promoted_dtype(invocation, index, common);
        if (invocation->converts) {
            dtype = dtype_for_converting(call->op, input, dtype);
        } else if (is_narrow(dtype) && widens) {
            if (input->flags & EBB_WRITTEN)
                return !ebb_reject(call, EBB_ERROR_DTYPE, input->slot->name,
                                   "it is %s, and the op writes only float32 state",
                                   ebb_dtype_name(dtype));
            invocation->narrow_to = dtype;
            dtype = EBB_FLOAT32;
        }
        if (dtype == input->tensor->array.dtype || stays_a_number(call, index, dtype))
            continue;
        if ((index == 0 && call->in_place && !run_out_of_place(invocation, dtype)) ||
            !cast_operand(call->context, input, dtype))
            return false;
        invocation->arrays[index] = &input->tensor->array;
    }
    if (invocation->converts)
        invocation->narrow_to = choose_result_dtype(invocation, common);
    return true;
}

bool ebbi_narrow_outputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->output_count; index++) {
        struct operand *output = &invocation->outputs[index];
        if (output->tensor->array.dtype == EBB_FLOAT32 &&
            !cast_operand(call->context, output, invocation->narrow_to))
            return false;
    }
    return true;
}

/* Makes a contiguous copy, which the kernel reads in place of the input. */
bool ebbi_copy_input(struct invocation *invocation, struct operand *input)
{
    ebb_context *context = invocation->kernel.call.context;
    input->copy = ebbi_tensor_create(context, &input->tensor->array);
    if (!input->copy)
        return false;
    ebbi_set_contiguous(&input->copy->array);
    if (!ebbi_tensor_pin(context, input->tensor))
        return false;
    /* A copy that the grad node saves is an activation like any other, so it gets a recipe. */
    struct operand operands[] = {{input->tensor, .pinned = input->tensor, .needs_gradient = true},
                                 {input->copy}};
    const ebb_call call = {
        context, engine_ops(context)->contiguous_op,   (const ebb_array *[]){&input->tensor->array},
        1,       (ebb_array *[]){&input->copy->array}, 1};
    bool copied = (!input->saves_copy || !input->saved || ebbi_begin_recipe(&call, operands)) &&
                  ebbi_tensor_allocate(context, input->copy);
    if (copied) {
        engine_ops(context)->copy_array(context, ebbi_tensor_pin(context, input->copy),
                                        &input->tensor->array);
        tensor_unpin(input->copy);
    }
    ebbi_finish_recipe(&call, operands, copied);
    tensor_unpin(input->tensor);
    return copied;
}
