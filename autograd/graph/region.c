/* Telling the open regions of activation checkpoints what is recorded. */
#include "autograd/graph/region.h"

#include <string.h>

#include "runtime/random.h"

bool ebbi_array_push(ebb_context *context, struct growing_array *array, const void *item,
                     size_t item_bytes)
{
    size_t used = array->count * item_bytes;
    if (used == array->bytes) {
        size_t bytes = used ? 2 * used : 8 * item_bytes;
        void *items = ebbi_allocate(context, bytes);
        if (!items)
            return false;
        if (used)
            memcpy(items, array->items, used);
        ebbi_release(context, array->items, array->bytes);
        *array = (struct growing_array){items, array->count, bytes};
    }
    memcpy((char *)array->items + used, item, item_bytes);
    array->count++;
    return true;
}

void ebbi_array_clear(ebb_context *context, struct growing_array *array)
{
    ebbi_release(context, array->items, array->bytes);
    *array = (struct growing_array){0};
}

/* The next region out that hears of what this one does. A second run belongs to backward, and so
 * to none of the regions that happen to be open. */
static struct region *around(const struct region *region)
{
    return region->repeats ? NULL : region->outer;
}

bool ebbi_note_node(ebb_context *context, struct node *node)
{
    for (struct region *region = context->state->region; region; region = around(region)) {
        if (!ebbi_array_push(context, &region->nodes, &node, sizeof node))
            return false;
        node->references++;
    }
    return true;
}

static bool knows_of(const struct region *region, const struct storage *storage)
{
    struct value *const *reads = region->reads.items;
    for (size_t index = region->reads.count; index-- > 0;)
        if (reads[index]->storage == storage)
            return true;
    for (int slot = 0; slot < region->owner->slot_count; slot++)
        if (region->owner->slots[slot].value == storage->current)
            return true;
    return false;
}

bool ebbi_note_read(ebb_context *context, struct storage *storage)
{
    for (struct region *region = context->state->region; region; region = around(region)) {
        if (!region->owner || storage->serial > region->last_outside || knows_of(region, storage))
            continue;
        if (!ebbi_array_push(context, &region->reads, &storage->current, sizeof storage->current))
            return false;
        storage->current->node_holders++;
    }
    return true;
}

static struct region *second_run(const ebb_context *context)
{
    struct region *region = context->state->region;
    while (region && !region->repeats)
        region = region->outer;
    return region;
}

bool ebb_is_recomputing(const ebb_context *context)
{
    return context && second_run(context);
}

bool ebbi_report_difference(ebb_context *context)
{
    return !ebb_fail(context, EBB_ERROR_GRADIENT, "checkpoint", "block",
                     "its second run recorded other ops or shapes than its first");
}

/* The first run lists its keys. Restoring a generator's state would not do, since another thread
 * may draw between two of them. */
bool ebbi_next_key(ebb_context *context, ebb_random_key *key)
{
    struct region *again = second_run(context);
    if (again && again->keys_used == again->repeats->keys.count)
        return ebbi_report_difference(context);
    *key = again ? ((const ebb_random_key *)again->repeats->keys.items)[again->keys_used++]
                 : ebbi_draw_key(context);
    for (struct region *region = context->state->region; region != again; region = region->outer)
        if (!ebbi_array_push(context, &region->keys, key, sizeof *key))
            return false;
    return true;
}
