/* Saving a bitmask in place of an activation. For relu and its kind, backward asks only whether
 * each element is within a range, so once grad nodes alone hold the value, one bit per element
 * will do. A bool tensor is packed in the same way. */
#include "autograd/remat/content.h"
#include "autograd/remat/remat.h"
#include "runtime/deferral.h"

/* Whether the operand's slot needs only a range, and which. */
static bool find_range(const struct kernel_call *kernel, unsigned wanted,
                       const struct operand *operand, ebb_range *range)
{
    const ebb_call *call = &kernel->call;
    ebb_dtype dtype = operand->tensor->array.dtype;
    *range = (ebb_range){1, 1};
    if (dtype == EBB_BOOL)
        return true;
    if (!(operand->flags & EBB_RANGE_ONLY) || !call->op->find_range || !is_floating(dtype))
        return false;
    for (int index = 0; index < call->input_count; index++) /* find_range may read saved inputs */
        if (kernel->operands[index].saved &&
            storage_can_change_unseen(kernel->operands[index].tensor->storage))
            return false;
    return call->op->find_range(call, wanted, range) && range->low <= range->high;
}

/* A value has one bitmask, for the first range that a slot asks about. A slot with another range
 * needs the elements. */
void ebbi_plan_bitmasks(const struct kernel_call *kernel, struct node *node, unsigned wanted,
                        int first, int end)
{
    const ebb_context *context = kernel->call.context;
    for (int index = first; context->memory_mode == EBB_MEMORY_LEAN && index < end; index++) {
        const struct operand *operand = &kernel->operands[index];
        struct saved_slot *slot = &node->slots[index];
        if (!operand->saved)
            continue;
        struct value *value = slot->value ? slot->value : operand->tensor->storage->current;
        ebb_range range;
        if (value->buffer.bytes < context->memory.threshold ||
            !find_range(kernel, wanted, operand, &range))
            continue;
        struct bitmask *bitmask = &value->bitmask;
        if (bitmask->holders == 0 && !value->bits)
            *bitmask = (struct bitmask){0, range.low, range.high, operand->tensor->array.dtype};
        slot->needs_only_bits = bitmask->low == range.low && bitmask->high == range.high &&
                                bitmask->dtype == operand->tensor->array.dtype;
        bitmask->holders +=
            slot->needs_only_bits && slot->value; /* an output's slot is filled later */
    }
}

void ebbi_free_bits(ebb_context *context, struct value *value)
{
    ebbi_release(context, value->bits, bitmask_bytes(value));
    value->bits = NULL;
}

char *ebbi_pack(ebb_context *context, struct value *value)
{
    value->storage->pins++;
    value->bits = ebbi_allocate_optional(context, bitmask_bytes(value));
    value->storage->pins--;
    if (!value->bits || has_dependents(value)) { /* that allocation may have evicted some */
        ebbi_free_bits(context, value);
        return NULL;
    }
    await_buffer(context, &value->buffer);
    engine_ops(context)->pack(context, value->bits, value->buffer.data, count_bits(value),
                              &value->bitmask);
    if (value->content)
        ebbi_content_leave_value(context, value->content);
    char *data = value->buffer.data;
    value->buffer.data = NULL;
    return data;
}

bool ebbi_expand(ebb_context *context, struct value *value)
{
    value->buffer.data = ebbi_allocate(context, value->buffer.bytes);
    if (!value->buffer.data)
        return false;
    engine_ops(context)->expand(context, value->bits, value->buffer.data, count_bits(value),
                                &value->bitmask);
    ebbi_free_bits(context, value);
    return true;
}
