/* Applying an op for a script: wrapping plain numbers as tensors, and shifting indices for a
 * host that counts from 1. */
#include "op_call.h"

struct signature signature_of(const ebb_op *op)
{
    struct signature signature = {.outputs = 1, .lists_outputs = op->count_outputs != NULL};
    while (signature.inputs < EBB_MAX_SLOTS && op->inputs[signature.inputs].name)
        signature.inputs++;
    while (signature.attributes < EBB_MAX_ATTRIBUTES && op->attributes[signature.attributes].name)
        signature.attributes++;
    while (signature.outputs < EBB_MAX_SLOTS && op->outputs[signature.outputs].name &&
           !(op->outputs[signature.outputs].flags & EBB_DISPENSABLE))
        signature.outputs++;

    int position = 0;
    for (int input = 0; input <= signature.inputs; input++) {
        for (int attribute = 0; attribute < signature.attributes; attribute++) {
            int before = op->attributes[attribute].before_input;
            if ((before ? before : signature.inputs) == input)
                signature.parameter_at[position++] = (uint8_t)(signature.inputs + attribute);
        }
        if (input < signature.inputs)
            signature.parameter_at[position++] = (uint8_t)input;
    }
    return signature;
}

const char *parameter_name(const ebb_op *op, struct signature signature, int parameter)
{
    return parameter < signature.inputs ? op->inputs[parameter].name
                                        : op->attributes[parameter - signature.inputs].name;
}

/* A number takes its dtype from the tensor beside it, as in PyTorch. With none it is exact, but for
 * a real that will be promoted. */
static ebb_tensor wrap_number(ebb_context *context, const ebb_op *op, const struct operand *number,
                              bool promoted, ebb_tensor beside)
{
    if (number->kind == OPERAND_BOOL)
        return ebb_from_data(context, &(uint8_t){number->integer != 0}, EBB_SCALAR_SHAPE, EBB_BOOL);
    bool integer = number->kind == OPERAND_INTEGER;
    if (promoted && ebb_is_valid(beside))
        return integer && !(op->flags & EBB_OP_FLOATING)
                   ? ebb_integer_for(beside, number->integer)
                   : ebb_real_for(beside, integer ? (double)number->integer : number->real);
    if (integer)
        return ebb_from_data(context, &number->integer, EBB_SCALAR_SHAPE, EBB_INT64);
    ebb_tensor exact = ebb_from_data(context, &number->real, EBB_SCALAR_SHAPE, EBB_FLOAT64);
    return promoted ? ebb_cast(exact, EBB_FLOAT32) : exact;
}

/* A floating tensor is no index, and a bool one is a mask. Both are left to the op. */
static bool holds_indices(ebb_tensor x)
{
    return ebb_is_valid(x) && !ebb_dtype_is_floating(ebb_dtype_of(x)) &&
           ebb_dtype_of(x) != EBB_BOOL;
}

static ebb_tensor shift_indices(ebb_tensor indices, int64_t shift)
{
    if (shift == 0 || !holds_indices(indices))
        return indices;
    indices = ebb_cast(indices, EBB_INT64);
    return ebb_add(indices, ebb_integer_for(indices, shift));
}

ebb_tensor shift_from_end(const ebb_op *op, ebb_tensor indices)
{
    if (!holds_indices(indices))
        return indices;
    indices = ebb_cast(indices, EBB_INT64);
    ebb_tensor zeros = ebb_eq_scalar(ebb_borrow(indices), 0);
    if (ebb_is_capturing(ebb_context_of(indices))) { /* it cannot look, so a 0 goes out of range */
        ebb_tensor beyond = ebb_integer_for(indices, INT64_MAX);
        indices = ebb_where(zeros, beyond, indices);
    } else if (ebb_symbolic_integer(ebb_any(zeros))) {
        ebb_fail(ebb_context_of(indices), EBB_ERROR_ARGUMENT, op->name, "indices",
                 "one is 0, and they count from 1");
    }
    ebb_tensor positive = ebb_gt_scalar(ebb_borrow(indices), 0);
    return ebb_sub(indices, positive);
}

static void check_fits(const struct op_call *call, int index, ebb_tensor beside)
{
    const ebb_slot *slot = slot_of_operand(call->op, call->signature, index);
    const ebb_tensor model = slot->flags & EBB_PROMOTED ? beside : call->operands[0].tensor;
    if (call->operands[index].kind != OPERAND_INTEGER || !holds_indices(model))
        return;
    const ebb_dtype_traits *traits = ebb_traits_of(ebb_dtype_of(model));
    const int64_t number = call->operands[index].integer;
    const int bits = 8 * (int)ebb_dtype_size(ebb_dtype_of(model));
    /* As in PyTorch, a negative number wraps into an unsigned dtype that holds its magnitude. */
    if (traits->kind == EBB_KIND_UNSIGNED ? number / ((int64_t)1 << bits)
                                          : (number < 0 ? ~number : number) >> (bits - 1))
        ebb_fail(ebb_context_of(model), EBB_ERROR_OVERFLOW, call->op->name, slot->name,
                 "%lld does not fit %s", (long long)number, traits->name);
}

static bool is_promoted(const struct op_call *call, int index)
{
    return slot_of_operand(call->op, call->signature, index)->flags & EBB_PROMOTED;
}

/* Whether the op would promote its operands to float32, with no floating tensor among them. */
static bool takes_default_dtype(const struct op_call *call)
{
    bool needs_reals = call->op->flags & EBB_OP_FLOATING;
    for (int index = 0; index < call->operand_count; index++) {
        const struct operand *operand = &call->operands[index];
        if (is_promoted(call, index) && operand->kind == OPERAND_TENSOR &&
            ebb_dtype_is_floating(ebb_dtype_of(operand->tensor)))
            return false;
        needs_reals |= is_promoted(call, index) && operand->kind == OPERAND_REAL;
    }
    return needs_reals && !call->in_place;
}

static void cast_to_default(ebb_context *context, struct op_call *call)
{
    for (int index = 0; index < call->operand_count; index++) {
        struct operand *operand = &call->operands[index];
        if (!is_promoted(call, index) || operand->kind == OPERAND_ABSENT)
            continue;
        if (operand->kind != OPERAND_TENSOR) {
            ebb_consume(call->handles[index]);
            call->handles[index] = wrap_number(context, call->op, operand, false, EBB_NONE);
        }
        operand->moved = false;
        call->handles[index] = ebb_cast(call->handles[index], call->default_dtype);
    }
}

static void make_handles(ebb_context *context, struct op_call *call)
{
    ebb_tensor beside = EBB_NONE;
    for (int index = call->operand_count - 1; index >= 0; index--) {
        const struct operand *operand = &call->operands[index];
        call->handles[index] = operand->kind == OPERAND_TENSOR ? operand->tensor : EBB_NONE;
        if (operand->kind == OPERAND_TENSOR &&
            (slot_of_operand(call->op, call->signature, index)->flags & EBB_PROMOTED))
            beside = operand->tensor;
    }
    for (int index = 0; (call->op->flags & EBB_OP_SELECTS) && index < call->operand_count; index++)
        check_fits(call, index, beside);
    for (int index = 0; index < call->operand_count; index++)
        if (call->operands[index].kind > OPERAND_TENSOR)
            call->handles[index] = wrap_number(
                context, call->op, &call->operands[index],
                slot_of_operand(call->op, call->signature, index)->flags & EBB_PROMOTED, beside);
}

int count_op_outputs(struct op_call *call)
{
    for (int index = 0; index < call->operand_count; index++)
        call->handles[index] = call->operands[index].tensor;
    return ebb_output_count(call->op, (ebb_tensors){call->handles, call->operand_count},
                            call->attributes);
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
    if (call->default_dtype != EBB_FLOAT32 && takes_default_dtype(call))
        cast_to_default(context, call);
    hand_over_moved(call);
    for (int index = 0; call->first_index && index < call->operand_count; index++) {
        unsigned flags = slot_of_operand(op, call->signature, index)->flags;
        if (flags & EBB_INDICES)
            call->handles[index] = flags & EBB_FROM_END ? shift_from_end(op, call->handles[index])
                                                        : shift_indices(call->handles[index], -1);
    }

    int count = call->output_count, first = call->in_place;
    ebb_apply_with(op, (ebb_tensors){call->handles, call->operand_count}, call->attributes,
                   &(ebb_apply_options){context, call->outputs, count, call->in_place});
    for (int index = first; index < count; index++) {
        if (!call->signature.lists_outputs && (op->outputs[index].flags & EBB_INDICES))
            call->outputs[index] = shift_indices(call->outputs[index], call->first_index);
        call->outputs[index] = ebb_keep(call->outputs[index]);
    }
    for (int index = first; ebb_check(context) && index < count; index++)
        ebb_free(call->outputs[index]);
    return ebb_check(context);
}
