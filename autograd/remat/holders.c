/* Counting the live bytes by their holders. */
#include "autograd/remat/holders.h"

#include <stdio.h>
#include <string.h>

#include "autograd/remat/content.h"
#include "runtime/sharing.h"

const char *const ebbi_holder_names[HOLDER_COUNT] = {
    "file-backed weights",
    "parameters",
    "gradients",
    "operands of the running op, and pinned tensors",
    "other tensors, such as optimizer state, frozen weights and data",
    "data saved for backward",
    "data kept for rebuilding",
    "graph, recipes and scratch",
};

/* 0 if it was counted in this census. */
static size_t count_once(struct value *value)
{
    bool counted = value->is_counted;
    value->is_counted = true;
    if (counted || (value->buffer.wrapped && !ebbi_is_first_sharer(&value->buffer)) ||
        is_file_backed(value->content))
        return 0;
    return value->bits ? bitmask_bytes(value) : value->buffer.data ? value->buffer.bytes : 0;
}

void ebbi_take_census(ebb_context *context, size_t bytes[HOLDER_COUNT])
{
    struct autograd *autograd = context->autograd;
    memset(bytes, 0, HOLDER_COUNT * sizeof *bytes);
    for (struct link *link = autograd->nodes.next; link != &autograd->nodes; link = link->next) {
        const struct tensor *leaf = ((struct node *)link)->leaf;
        if (leaf)
            bytes[HOLDER_PARAMETERS] += count_once(leaf->storage->current);
        if (leaf && leaf->history.gradient)
            bytes[HOLDER_GRADIENTS] += count_once(leaf->history.gradient->storage->current);
    }
    for (struct link *link = context->values.next; link != &context->values; link = link->next) {
        struct value *value = (struct value *)link;
        bool pinned = value->storage->pins > 0 || (value->content && value->content->pins > 0);
        bytes[pinned                         ? HOLDER_KERNEL
              : value->storage->user_holders ? HOLDER_TENSORS
                                             : HOLDER_NODES] += count_once(value);
        value->is_counted = false;
    }
    bytes[HOLDER_FILES] = context->memory.resident_file_bytes;
    bytes[HOLDER_RECIPES] = autograd->remat.retained_bytes;
    const struct link *in_files = &autograd->remat.file_backed;
    for (const struct link *link = in_files->next; link != in_files; link = link->next)
        if (!((const struct content *)link)->value)
            bytes[HOLDER_RECIPES] -= ((const struct content *)link)->bytes;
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
