/* Apply on the meta device, where tensors have layouts and histories, and no data. Every stage runs
 * as usual but those that touch data: copying inputs before a write, drawing a key, and the kernel.
 */
#include "autograd/apply/invocation.h"

/* An input that is read decides before one that only lends its shape. */
static ebb_device choose_device(const struct invocation *invocation)
{
    ebb_device by_shape = invocation->kernel.call.context->state->device;
    bool reads = false;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (!input->tensor || !input->tensor->storage)
            continue;
        bool is_meta = storage_is_meta(input->tensor->storage);
        if (input->flags & EBB_SHAPE_ONLY)
            by_shape = is_meta ? EBB_DEVICE_META : EBB_DEVICE_CPU;
        else if (is_meta)
            return EBB_DEVICE_META;
        else
            reads = true;
    }
    return reads ? EBB_DEVICE_CPU : by_shape;
}

/* Real data beside a meta tensor mostly means that a weight was never loaded. But a number may
 * stand beside one, anything may be copied into one, and an op may make constants for itself. */
static bool may_mix(const struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    const struct operand *meta = NULL;
    bool has_data = false, writes_data = false;
    for (int index = 0; index < call->input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (!input->tensor || (input->flags & EBB_SHAPE_ONLY))
            continue;
        if (storage_is_meta(input->tensor->storage)) {
            meta = meta ? meta : input;
            continue;
        }
        has_data |= input->tensor->array.shape.rank > 0;
        writes_data |= is_written(invocation, index);
    }
    if (meta &&
        (writes_data || (has_data && !call->in_place && !call->context->state->inside_meta_op)))
        ebbi_reject_meta(call->context, invocation->name, meta->slot->name);
    return !pending(call->context);
}

bool ebbi_run_on_own_device(struct invocation *invocation, const ebb_random_key *key,
                            bool (*run)(struct invocation *, const ebb_random_key *))
{
    ebb_thread_state *state = invocation->kernel.call.context->state;
    ebb_device outer = state->device, own = choose_device(invocation);
    bool was_inside = state->inside_meta_op;
    if (own == EBB_DEVICE_META && !may_mix(invocation))
        return false;
    state->device = own;
    state->inside_meta_op = own == EBB_DEVICE_META;
    bool succeeded = run(invocation, key);
    state->device = outer;
    state->inside_meta_op = was_inside;
    return succeeded;
}

bool ebbi_make_meta_outputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = call->in_place; index < call->output_count; index++)
        if (!ebbi_tensor_make_meta(call->context, invocation->outputs[index].tensor))
            return false;
    return true;
}
