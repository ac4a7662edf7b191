#include "autograd/inspect/census.h"

#include <stdio.h>
#include <string.h>

#include "autograd/remat/content.h"

const char *const ebbi_holder_names[HOLDER_COUNT] = {
    "parameters",
    "gradients",
    "operands of the running op, and pinned tensors",
    "other tensors, such as optimizer state, frozen weights and data",
    "data saved for backward",
    "data kept for rebuilding",
    "graph, recipes and scratch",
};

const char *const ebbi_fate_names[FATE_COUNT] = {"held",    "shared",  "packed",
                                                 "dropped", "rebuilt", "released"};

/* 0 if it was counted in this walk. */
static size_t count_once(struct value *value, uint64_t walk)
{
    bool counted = value->walk == walk;
    value->walk = walk;
    if (counted || value->buffer.wrapped)
        return 0;
    return value->bits ? ebbi_bits_bytes(value) : value->buffer.data ? value->buffer.bytes : 0;
}

void ebbi_take_census(ebb_context *context, size_t bytes[HOLDER_COUNT])
{
    struct autograd *autograd = context->autograd;
    uint64_t walk = ++autograd->last_walk;
    memset(bytes, 0, HOLDER_COUNT * sizeof *bytes);
    for (struct link *link = autograd->nodes.next; link != &autograd->nodes; link = link->next) {
        const struct tensor *leaf = ((struct node *)link)->leaf;
        if (leaf)
            bytes[HOLDER_PARAMETERS] += count_once(leaf->storage->current, walk);
        if (leaf && leaf->history.gradient)
            bytes[HOLDER_GRADIENTS] += count_once(leaf->history.gradient->storage->current, walk);
    }
    for (struct link *link = context->values.next; link != &context->values; link = link->next) {
        struct value *value = (struct value *)link;
        bool pinned = value->storage->pins > 0 || (value->content && value->content->pins > 0);
        bytes[pinned                         ? HOLDER_KERNEL
              : value->storage->user_holders ? HOLDER_TENSORS
                                             : HOLDER_NODES] += count_once(value, walk);
    }
    bytes[HOLDER_RECIPES] = autograd->remat.retained_bytes;
    bytes[HOLDER_REST] = context->memory.live_bytes;
    for (int holder = 0; holder < HOLDER_REST; holder++)
        bytes[HOLDER_REST] -= bytes[holder];
}

void ebbi_describe_census(ebb_context *context, char text[CENSUS_TEXT_BYTES])
{
    size_t bytes[HOLDER_COUNT], length = 0;
    ebbi_take_census(context, bytes);
    snprintf(text, CENSUS_TEXT_BYTES, "none");
    for (int holder = 0; holder < HOLDER_COUNT; holder++)
        if (bytes[holder])
            length +=
                (size_t)snprintf(text + length, CENSUS_TEXT_BYTES - length, "%s%zu by %s",
                                 length ? "; " : "", bytes[holder], ebbi_holder_names[holder]);
}

enum fate ebbi_slot_fate(const struct saved_slot *slot, size_t *bytes)
{
    const struct value *value = slot->value;
    ebb_array layout;
    ebbi_slot_get_layout(slot, &layout);
    *bytes = array_bytes(&layout);
    if (!value || value_is_stale(value))
        return slot->placeholder && !value ? FATE_DROPPED : FATE_RELEASED;
    *bytes = value->bits ? ebbi_bits_bytes(value) : value->buffer.bytes;
    if (value->bits)
        return FATE_PACKED;
    if (!value->buffer.data && value->content)
        return FATE_DROPPED;
    if (value->storage->user_holders > 0 || value->buffer.wrapped)
        return FATE_SHARED;
    return value->was_rebuilt ? FATE_REBUILT : FATE_HELD;
}

struct plain_name ebbi_plain_name(const char *name)
{
    struct plain_name plain = {{0}};
    for (size_t index = 0; index + 1 < sizeof plain.text && name[index]; index++) {
        unsigned char character = (unsigned char)name[index];
        bool is_plain = character >= ' ' && character < 0x7f && !strchr("\"\\&", character);
        plain.text[index] = (char)(is_plain ? name[index] : '?');
    }
    return plain;
}
