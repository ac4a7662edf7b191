/* The stages of apply that build the tape for reverse mode: deciding which operands backward
 * will read, and recording a grad node that holds those and no others. */
#include "autograd/apply/invocation.h"
#include "autograd/graph/region.h"

static bool is_differentiable(const struct operand *operand)
{
    return operand->tensor && !(operand->flags & EBB_NO_GRADIENT) &&
           is_floating(operand->tensor->array.dtype);
}

/* The heart of early release: a grad node holds a slot's data only if the formula of a wanted
 * gradient reads that data. */
static bool is_read(const struct operand *operand, unsigned wanted)
{
    unsigned readers = operand->slot->read_for ? operand->slot->read_for : ~0u;
    return operand->tensor && !(operand->flags & EBB_NO_NEED_BUFFER) && (readers & wanted);
}

bool ebbi_plan_recording(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    invocation->recording = false;
    if (!call->context->state->grad_enabled || (call->op->flags & EBB_OP_NO_GRADIENT))
        return true;
    bool has_result = false;
    for (int index = 0; index < call->output_count; index++)
        has_result |= is_differentiable(&invocation->outputs[index]);

    unsigned wanted = 0;
    for (int index = 0; has_result && index < call->input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        if (!is_differentiable(input))
            continue;
        if (!ebbi_refresh_edge(call->context, input->tensor))
            return false;
        input->needs_gradient = edge_is_live(input->tensor->history.edge);
        if (input->needs_gradient)
            wanted |= EBB_GRAD_OF(input->slot - call->op->inputs);
    }
    invocation->wanted = wanted;
    invocation->recording = wanted != 0;
    for (int index = 0; wanted && index < call->input_count + call->output_count; index++)
        invocation->inputs[index].saved = is_read(&invocation->inputs[index], wanted);
    return true;
}

static void save(const ebb_context *context, struct saved_slot *slot, const struct operand *operand)
{
    const struct tensor *tensor = operand->saves_copy ? operand->copy : operand->tensor;
    ebbi_slot_set_layout(slot, &tensor->array);
    if (operand->saved)
        slot->state = SLOT_DATA;
    slot->preserves = operand->saved && (operand->flags & EBB_PRESERVED);
    if (operand->saved || (context->memory_mode == EBB_MEMORY_KEEP && tensor->storage))
        slot_hold(slot, tensor->storage->current);
}

bool ebbi_record_inputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    struct node *node = invocation->node = ebbi_node_create(call, invocation->arity.attributes);
    if (!node || !note_node(call->context, node))
        return false;
    for (int index = 0; index < call->input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (input->tensor)
            save(call->context, &node->slots[index], input);
        if (input->tensor && input->needs_gradient)
            node->slots[index].edge = edge_retain(input->tensor->history.edge);
    }

    const struct tensor *target = invocation->inputs[0].tensor;
    if (!call->in_place || !target || target->history.role != ROLE_VIEW)
        return true;
    invocation->view_write = ebbi_view_write_node(call->context, target, (struct edge){node, 0});
    return invocation->view_write != NULL;
}

void ebbi_record_outputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    struct node *node = invocation->node;
    node->key = call->key;
    for (int index = 0; index < call->output_count; index++) {
        const struct operand *output = &invocation->outputs[index];
        struct saved_slot *slot = &node->slots[call->input_count + index];
        save(call->context, slot, output);
        slot->is_result = is_differentiable(output);
        slot->edge.output = index;
        if (index == 0 && call->in_place)
            ebbi_record_write(
                call->context, output->tensor,
                (struct edge){invocation->view_write ? invocation->view_write : node, 0});
        else if (is_differentiable(output))
            ebbi_set_edge(call->context, output->tensor, (struct edge){node, index});
    }
}
