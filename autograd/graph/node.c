/* Grad nodes: allocating one with its saved slots, unpacking a saved tensor against its version
 * counter, and freeing a graph without recursion. */
#include "autograd/graph/node.h"

#include <inttypes.h>
#include <string.h>

#include "autograd/graph/hook_list.h"

/* Accepts NULL. */
static struct node *enlist(ebb_context *context, struct node *node)
{
    if (node) {
        node->references = 1;
        node->sequence = ++context->autograd->last_sequence;
        list_append(&context->autograd->nodes, &node->link);
        context->live_nodes++;
    }
    return node;
}

static int rank_in_call(const ebb_call *call, int slot)
{
    const ebb_array *array =
        slot < call->input_count ? call->inputs[slot] : call->outputs[slot - call->input_count];
    return array ? array->shape.rank : 0;
}

static size_t count_integers(const ebb_call *call, int attribute_count)
{
    size_t count = 0;
    for (int slot = 0; slot < call->input_count + call->output_count; slot++)
        count += 2 * (size_t)rank_in_call(call, slot);
    for (int index = 0; index < attribute_count; index++)
        if (holds_list(call->op->attributes[index].type))
            count += (size_t)call->attributes[index].integers.count;
    return count;
}

static struct node *allocate_slots(ebb_context *context, const ebb_op *op, int input_count,
                                   int output_count, int slot_count, size_t bytes_after)
{
    size_t bytes =
        sizeof(struct node) + (size_t)slot_count * sizeof(struct saved_slot) + bytes_after;
    struct node *node = ebbi_allocate(context, bytes);
    if (node)
        *node = (struct node){.op = op,
                              .bytes = bytes,
                              .input_count = input_count,
                              .output_count = output_count,
                              .slot_count = slot_count,
                              .layer = context->state->layer};
    return node;
}

struct node *ebbi_copy_call(const ebb_call *call, int attribute_count)
{
    int slot_count = call->input_count + call->output_count;
    struct node *node =
        allocate_slots(call->context, call->op, call->input_count, call->output_count, slot_count,
                       (size_t)attribute_count * sizeof(ebb_value) +
                           count_integers(call, attribute_count) * sizeof(int64_t));
    if (!node)
        return NULL;
    node->attributes = (ebb_value *)&node->slots[slot_count];

    int64_t *integers = (int64_t *)&node->attributes[attribute_count];
    for (int slot = 0; slot < slot_count; slot++) {
        node->slots[slot] = (struct saved_slot){.dimensions = integers};
        integers += 2 * (size_t)rank_in_call(call, slot);
    }
    for (int index = 0; index < attribute_count; index++) {
        ebb_value *value = &node->attributes[index];
        *value = call->attributes[index];
        if (holds_list(call->op->attributes[index].type) && value->integers.count > 0) {
            value->integers.items = memcpy(integers, value->integers.items,
                                           (size_t)value->integers.count * sizeof *integers);
            integers += value->integers.count;
        }
    }
    return node;
}

struct node *ebbi_node_create(const ebb_call *call, int attribute_count)
{
    return enlist(call->context, ebbi_copy_call(call, attribute_count));
}

struct node *ebbi_node_over(ebb_context *context, const ebb_op *op, struct tensor *const *tensors,
                            int input_count, int output_count, int slot_count)
{
    size_t ranks = 0;
    for (int slot = 0; slot < slot_count; slot++)
        ranks += tensors[slot] ? (size_t)tensors[slot]->array.shape.rank : 0;
    struct node *node = allocate_slots(context, op, input_count, output_count, slot_count,
                                       2 * ranks * sizeof(int64_t));
    int64_t *integers = node ? (int64_t *)&node->slots[slot_count] : NULL;
    for (int slot = 0; node && slot < slot_count; slot++) {
        node->slots[slot] = (struct saved_slot){.dimensions = integers};
        if (tensors[slot])
            ebbi_slot_set_layout(&node->slots[slot], &tensors[slot]->array);
        integers += 2 * (size_t)node->slots[slot].rank;
    }
    return enlist(context, node);
}

struct node *ebbi_leaf_node_create(ebb_context *context, struct tensor *leaf)
{
    struct node *node = allocate_slots(context, NULL, 0, 1, 0, 0);
    if (node)
        node->leaf = leaf;
    return enlist(context, node);
}

const ebb_slot *ebbi_declared_slot(const struct node *node, int slot)
{
    static const ebb_slot saved = {"a saved tensor"};
    if (slot < node->input_count && slot < EBB_MAX_SLOTS && node->op->inputs[slot].name)
        return &node->op->inputs[slot];
    struct arity arity = ebbi_arity(node->op);
    if (slot >= node->input_count + node->output_count ||
        (slot < node->input_count && !arity.inputs))
        return &saved;
    return slot < node->input_count ? input_slot(node->op, arity, slot)
                                    : output_slot(node->op, arity, slot - node->input_count);
}

void ebbi_slot_set_layout(struct saved_slot *slot, const ebb_array *layout)
{
    int rank = layout->shape.rank;
    slot->state = SLOT_LAYOUT;
    slot->dtype = (uint8_t)layout->dtype;
    slot->rank = (uint8_t)rank;
    slot->offset = layout->offset;
    for (int dim = 0; dim < rank; dim++) {
        slot->dimensions[dim] = layout->shape.sizes[dim];
        slot->dimensions[rank + dim] = layout->strides[dim];
    }
}

void ebbi_slot_get_layout(const struct saved_slot *slot, ebb_array *layout)
{
    layout->data = NULL;
    layout->dtype = slot->dtype;
    layout->shape.rank = slot->rank;
    layout->offset = slot->offset;
    for (int dim = 0; dim < slot->rank; dim++) {
        layout->shape.sizes[dim] = slot->dimensions[dim];
        layout->strides[dim] = slot->dimensions[slot->rank + dim];
    }
}

void ebbi_slot_drop_value(ebb_context *context, struct saved_slot *slot)
{
    struct value *value = slot->value;
    slot->value = NULL;
    if (value) {
        value->preservers -= slot->preserves;
        value->bitmask.holders -= slot->needs_only_bits;
        ebbi_value_release(context, value);
    }
}

/* Returns the checkpoint's node, if the slot held one, for the caller to release. */
static struct node *clear_slot(ebb_context *context, struct saved_slot *slot)
{
    struct placeholder *placeholder = slot->placeholder;
    slot->placeholder = NULL;
    if (placeholder)
        placeholder->slot = NULL;
    if (slot->state == SLOT_DATA)
        slot->state = SLOT_RELEASED;
    ebbi_slot_drop_value(context, slot);
    return placeholder ? placeholder->owner : NULL;
}

void ebbi_slot_release(ebb_context *context, struct saved_slot *slot)
{
    node_release(context, clear_slot(context, slot));
}

void ebbi_set_edge(ebb_context *context, struct tensor *tensor, struct edge edge)
{
    struct node *old = tensor->history.edge.node;
    tensor->history.edge = edge_retain(edge);
    if (tensor->history.retainer)
        ebbi_move_retainer(context, tensor);
    if (old && old != edge.node && old->leaf == tensor)
        old->leaf = NULL;
    if (old)
        node_release(context, old);
}

/* Whether the slot holds a leaf that is still as it was saved. A formula then gets the leaf
 * itself, so a backward inside the formula fills the very gradient that the formula can read. */
static bool is_own_leaf(const struct saved_slot *slot)
{
    const struct tensor *leaf = slot->edge.node ? slot->edge.node->leaf : NULL;
    ebb_array layout;
    ebbi_slot_get_layout(slot, &layout);
    return leaf && leaf->storage == slot->value->storage && leaf->array.offset == layout.offset &&
           same_shape(&leaf->array.shape, &layout.shape) &&
           ebbi_same_strides(&leaf->array, &layout);
}

struct tensor *ebbi_slot_unpack(ebb_context *context, struct node *node, int index,
                                const char *name)
{
    struct saved_slot *slot = &node->slots[index];
    const char *op = node->op->name;
    if (slot->state == SLOT_LAYOUT)
        ebb_fail(context, EBB_ERROR_GRADIENT, op, name,
                 "backward read its data, but its flags and read_for say that the wanted "
                 "gradients do not");
    else if (!slot->value)
        ebb_fail(context, EBB_ERROR_GRADIENT, op, name,
                 "an earlier backward freed its data: give that one retain_graph");
    else if (value_is_stale(slot->value))
        ebb_fail(context, EBB_ERROR_VERSION, op, name,
                 "backward needs its data, which was changed in place: it was saved at "
                 "version %" PRIu64 " and is now at version %" PRIu64,
                 slot->value->version, slot->value->storage->version);
    if (!slot->value || pending(context))
        return NULL;
    if (context->state->grad_enabled && is_own_leaf(slot))
        return tensor_retain(slot->edge.node->leaf);
    struct tensor *tensor = ebbi_tensor_over(context, slot->value->storage, NULL);
    if (tensor)
        ebbi_slot_get_layout(slot, &tensor->array);
    if (tensor && context->state->grad_enabled)
        ebbi_set_edge(context, tensor,
                      slot->is_result ? (struct edge){node, slot->edge.output} : slot->edge);
    return tensor;
}

static void drop_reference(struct node *node, struct node **dead)
{
    if (node && --node->references == 0) {
        node->next = *dead;
        *dead = node;
    }
}

void ebbi_node_free(ebb_context *context, struct node *node)
{
    /* A list and not recursion, since a graph can be millions of nodes deep. */
    struct node *dead = node;
    node->next = NULL;
    while (dead) {
        node = dead;
        dead = node->next;
        list_remove(&node->link);
        context->live_nodes--;
        for (int slot = 0; slot < node->slot_count; slot++) {
            drop_reference(node->slots[slot].edge.node, &dead);
            drop_reference(clear_slot(context, &node->slots[slot]), &dead);
        }
        if (node->deleter)
            node->deleter(node->state);
        if (node->hooks)
            ebbi_free_hooks(context, node);
        ebbi_release(context, node, node->bytes);
    }
}
