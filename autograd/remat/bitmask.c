/* A bit per element, for data of which backward asks only whether it is within a range. */
#include "autograd/remat/content.h"
#include "autograd/remat/remat.h"

static int64_t count_elements(const struct value *value)
{
    return (int64_t)(value->buffer.bytes / ebb_dtype_size(value->bitmask.dtype));
}

/* Whole words and one more, since a kernel reads a word from any bit on. */
size_t ebbi_bits_bytes(const struct value *value)
{
    return (size_t)(divide_up(count_elements(value), 64) + 1) * sizeof(uint64_t);
}

static bool find_range(const struct invocation *invocation, const struct operand *operand,
                       ebb_range *range)
{
    const ebb_call *call = &invocation->call;
    ebb_dtype dtype = operand->tensor->array.dtype;
    *range = (ebb_range){1, 1};
    if (dtype == EBB_BOOL)
        return true;
    if (!(operand->flags & EBB_RANGE_ONLY) || !call->op->find_range ||
        (dtype != EBB_FLOAT32 && dtype != EBB_FLOAT64))
        return false;
    for (int index = 0; index < call->input_count; index++) /* the range may be read from them */
        if (invocation->inputs[index].saved &&
            storage_can_change_unseen(invocation->inputs[index].tensor->storage))
            return false;
    return call->op->find_range(call, invocation->wanted, range) && range->low <= range->high;
}

/* A value has one digest, for the first range that is asked for. */
void ebbi_plan_bitmasks(struct invocation *invocation)
{
    const ebb_context *context = invocation->call.context;
    for (int index = 0;
         context->memory_mode == EBB_MEMORY_LEAN && index < invocation->node->slot_count; index++) {
        const struct operand *operand = &invocation->inputs[index];
        struct saved_slot *slot = &invocation->node->slots[index];
        if (!operand->saved)
            continue;
        struct value *value = slot->value ? slot->value : operand->tensor->storage->current;
        ebb_range range;
        if (value->buffer.bytes < context->memory.threshold ||
            !find_range(invocation, operand, &range))
            continue;
        struct bitmask *bitmask = &value->bitmask;
        if (bitmask->holders == 0 && !value->bits)
            *bitmask = (struct bitmask){0, range.low, range.high, operand->tensor->array.dtype};
        slot->needs_only_bits = bitmask->low == range.low && bitmask->high == range.high;
        bitmask->holders +=
            slot->needs_only_bits && slot->value; /* an output's slot is filled later */
    }
}

void ebbi_free_bits(ebb_context *context, struct value *value)
{
    ebbi_release(context, value->bits, ebbi_bits_bytes(value));
    value->bits = NULL;
}

void ebbi_pack(ebb_context *context, struct value *value)
{
    value->storage->pins++;
    value->bits = ebbi_allocate_optional(context, ebbi_bits_bytes(value));
    value->storage->pins--;
    if (!value->bits || is_relied_on(value)) { /* by what was evicted just now */
        ebbi_free_bits(context, value);
        return;
    }
    engine_ops(context)->pack(context, value->bits, value->buffer.data, count_elements(value),
                              &value->bitmask);
    if (value->content)
        ebbi_vacate(context, value, false);
    ebbi_release(context, value->buffer.data, value->buffer.bytes);
    value->buffer.data = NULL;
}

bool ebbi_expand(ebb_context *context, struct value *value)
{
    value->buffer.data = ebbi_allocate(context, value->buffer.bytes);
    if (!value->buffer.data)
        return false;
    engine_ops(context)->expand(context, value->bits, value->buffer.data, count_elements(value),
                                &value->bitmask);
    ebbi_free_bits(context, value);
    return true;
}
