#include "autograd/node.h"

#include <string.h>

#include "autograd/hooks.h"

static struct node *allocate_node(ebb_context *context, size_t bytes)
{
    struct node *node = ebbi_allocate(context, bytes);
    if (!node)
        return NULL;
    *node = (struct node){
        .references = 1,
        .sequence = ++context->autograd->last_sequence,
        .bytes = bytes,
    };
    context->live_nodes++;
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

struct node *ebbi_node_create(const ebb_call *call, int attribute_count)
{
    int slot_count = call->input_count + call->output_count;
    struct node *node =
        allocate_node(call->context, sizeof *node + (size_t)slot_count * sizeof(struct saved_slot) +
                                         (size_t)attribute_count * sizeof(ebb_value) +
                                         count_integers(call, attribute_count) * sizeof(int64_t));
    if (!node)
        return NULL;
    node->op = call->op;
    node->input_count = call->input_count;
    node->output_count = call->output_count;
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

struct node *ebbi_leaf_node_create(ebb_context *context, struct tensor *leaf)
{
    struct node *node = allocate_node(context, sizeof *node);
    if (node) {
        node->output_count = 1;
        node->leaf = leaf;
    }
    return node;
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

void ebbi_slot_release(ebb_context *context, struct saved_slot *slot)
{
    struct value *value = slot->value;
    slot->value = NULL;
    if (slot->state == SLOT_DATA)
        slot->state = SLOT_RELEASED;
    if (value)
        ebbi_value_release(context, value);
}

static void drop_reference(struct node *node, struct node **dead)
{
    if (node && --node->references == 0) {
        node->next = *dead;
        *dead = node;
    }
}

void ebbi_node_release(ebb_context *context, struct node *node)
{
    /* A list and not recursion, since a graph can be millions of nodes deep. */
    struct node *dead = NULL;
    drop_reference(node, &dead);
    while (dead) {
        node = dead;
        dead = node->next;
        int slot_count = node->op ? node->input_count + node->output_count : 0;
        for (int slot = 0; slot < slot_count; slot++) {
            drop_reference(node->slots[slot].edge.node, &dead);
            ebbi_slot_release(context, &node->slots[slot]);
        }
        if (node->hooks)
            ebbi_free_hooks(context, node);
        context->live_nodes--;
        ebbi_release(context, node, node->bytes);
    }
}
