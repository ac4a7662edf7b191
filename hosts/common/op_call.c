#include "op_call.h"

struct signature signature_of(const ebb_op *op)
{
    struct signature signature = {.outputs = 1};
    while (signature.inputs < EBB_MAX_SLOTS && op->inputs[signature.inputs].name)
        signature.inputs++;
    while (signature.attributes < EBB_MAX_ATTRIBUTES && op->attributes[signature.attributes].name)
        signature.attributes++;
    while (signature.outputs < EBB_MAX_SLOTS && op->outputs[signature.outputs].name &&
           !(op->outputs[signature.outputs].flags & EBB_DISPENSABLE))
        signature.outputs++;

    int place = 0;
    for (int input = 0; input <= signature.inputs; input++) {
        for (int attribute = 0; attribute < signature.attributes; attribute++) {
            int before = op->attributes[attribute].before_input;
            if ((before ? before : signature.inputs) == input)
                signature.parameter_at[place++] = (uint8_t)(signature.inputs + attribute);
        }
        if (input < signature.inputs)
            signature.parameter_at[place++] = (uint8_t)input;
    }
    return signature;
}

const char *parameter_name(const ebb_op *op, struct signature signature, int parameter)
{
    return parameter < signature.inputs ? op->inputs[parameter].name
                                        : op->attributes[parameter - signature.inputs].name;
}

/* A number takes its dtype from the tensor beside it, as in PyTorch. */
static ebb_tensor wrap_number(ebb_context *context, const ebb_op *op, const struct operand *number,
                              ebb_tensor beside)
{
    if (number->kind == OPERAND_BOOL)
        return ebb_from_data(context, &(uint8_t){number->integer != 0}, EBB_SCALAR_SHAPE, EBB_BOOL);
    bool integer = number->kind == OPERAND_INTEGER;
    if (!ebb_is_valid(beside))
        return integer ? ebb_from_data(context, &number->integer, EBB_SCALAR_SHAPE, EBB_INT64)
                       : ebb_from_data(context, &(float){(float)number->real}, EBB_SCALAR_SHAPE,
                                       EBB_FLOAT32);
    if (integer && !(op->flags & EBB_OP_FLOATING))
        return ebb_integer_like(beside, number->integer);
    return ebb_real_like(beside, integer ? (double)number->integer : number->real);
}

/* A floating tensor is no index, and is left for the op to reject. */
static ebb_tensor shift_indices(ebb_tensor indices, int64_t shift)
{
    if (shift == 0 || !ebb_is_valid(indices) || ebb_dtype_is_floating(ebb_dtype_of(indices)) ||
        ebb_dtype_of(indices) == EBB_BOOL)
        return indices;
    indices = ebb_cast(indices, EBB_INT64);
    return ebb_add(indices, ebb_integer_like(indices, shift));
}

static void make_handles(ebb_context *context, struct op_call *call)
{
    ebb_tensor beside = EBB_NONE;
    for (int index = call->operand_count - 1; index >= 0; index--) {
        const struct operand *operand = &call->operands[index];
        call->handles[index] = operand->kind == OPERAND_TENSOR ? operand->tensor : EBB_NONE;
        if (operand->kind == OPERAND_TENSOR)
            beside = operand->tensor;
    }
    for (int index = 0; index < call->operand_count; index++)
        if (call->operands[index].kind > OPERAND_TENSOR)
            call->handles[index] = wrap_number(context, call->op, &call->operands[index], beside);
}

/* Turns each moved handle into a temporary, in every place where it stands. */
static void hand_over_moved(struct op_call *call)
{
    for (int index = 0; index < call->operand_count; index++) {
        ebb_tensor kept = call->operands[index].tensor;
        if (!call->operands[index].moved || !ebb_is_valid(kept) ||
            (call->in_place && kept.slot == call->operands[0].tensor.slot))
            continue;
        ebb_tensor temporary = ebb_move(kept);
        for (int other = index; other < call->operand_count; other++)
            if (call->operands[other].moved && call->operands[other].tensor.slot == kept.slot)
                call->handles[other] = temporary;
    }
}

ebb_status run_op_call(ebb_context *context, struct op_call *call)
{
    const ebb_op *op = call->op;
    make_handles(context, call);
    hand_over_moved(call);
    for (int index = 0; index < call->operand_count; index++)
        if (slot_of_operand(op, call->signature, index)->flags & EBB_INDICES)
            call->handles[index] = shift_indices(call->handles[index], -call->first_index);

    int count = call->signature.outputs, first = call->in_place;
    ebb_apply_with(op, (ebb_tensors){call->handles, call->operand_count}, call->attributes,
                   &(ebb_apply_options){context, call->outputs, count, call->in_place});
    for (int index = first; index < count; index++) {
        if (op->outputs[index].flags & EBB_INDICES)
            call->outputs[index] = shift_indices(call->outputs[index], call->first_index);
        call->outputs[index] = ebb_keep(call->outputs[index]);
    }
    for (int index = first; ebb_check(context) && index < count; index++)
        ebb_free(call->outputs[index]);
    return ebb_check(context);
}
