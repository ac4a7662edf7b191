/* The lifetimes of storages and values: reference counting, the version counter, copy-on-write and
 * buffer donation. storage.h states the model. */
#include "runtime/storage.h"

#include <string.h>

#include "runtime/context.h"
#include "runtime/deferral.h"

static struct value *add_value(ebb_context *context, struct storage *storage)
{
    struct value *value = ebbi_allocate(context, sizeof *value);
    if (value) {
        *value = (struct value){.storage = storage};
        list_append(&context->values, &value->link);
        storage->value_count++;
    }
    return value;
}

static void free_if_unheld(ebb_context *context, struct value *value)
{
    struct storage *storage = value->storage;
    bool current = value == storage->current;
    if (current && storage->user_holders > 0)
        return;
    if (value->node_holders > 0) {
        if (current && (value->content || value->bitmask.holders))
            context->remat_hooks->reconsider(context, value);
        return;
    }

    if (value->content || value->bits)
        context->remat_hooks->vacate(context, value, true);
    list_remove(&value->link);
    struct buffer buffer = value->buffer;
    if (current)
        storage->current = NULL;
    ebbi_release(context, value, sizeof *value);
    if (--storage->value_count == 0)
        ebbi_release(context, storage, sizeof *storage);
    /* Last, since a deleter may come back into the runtime. */
    if (!buffer.wrapped)
        ebbi_release(context, buffer.data, buffer.bytes);
    else if (buffer.deleter)
        buffer.deleter(buffer.owner);
}

struct storage *ebbi_storage_create(ebb_context *context)
{
    struct storage *storage = ebbi_allocate(context, sizeof *storage);
    if (!storage)
        return NULL;
    *storage = (struct storage){.user_holders = 1,
                                .serial = ++context->last_storage,
                                .cannot_be_constant = !context->state->capture_hooks};
    storage->current = add_value(context, storage);
    if (storage->current)
        return storage;
    ebbi_release(context, storage, sizeof *storage);
    return NULL;
}

void ebbi_storage_release(ebb_context *context, struct storage *storage)
{
    storage->user_holders--;
    free_if_unheld(context, storage->current);
}

void ebbi_value_release(ebb_context *context, struct value *value)
{
    value->node_holders--;
    free_if_unheld(context, value);
}

static void move_buffer(struct value *to, struct value *from)
{
    to->buffer = from->buffer;
    from->buffer = (struct buffer){0};
}

bool ebbi_storage_begin_write(ebb_context *context, struct storage *storage)
{
    /* If no node can tell the old value from the new, one struct serves both. */
    struct value *old = storage->current;
    if (old->content && !context->remat_hooks->disown(context, old))
        return false;
    if (old->node_holders > 0) {
        struct value *fresh = add_value(context, storage);
        if (!fresh)
            return false;
        move_buffer(fresh, old);
        storage->current = fresh;
        free_if_unheld(context, old); /* the pressure callback may have freed its holders */
    }
    storage->current->version = ++storage->version;
    return true;
}

/* The old value moves to `apart`, a new storage, where it is still current. */
static void swap_values(struct storage *storage, struct storage *apart)
{
    struct value *old = storage->current, *fresh = apart->current;
    fresh->storage = storage;
    fresh->version = storage->version;
    old->storage = apart;
    apart->current = old;
    apart->version = old->version;
    apart->serial = storage->serial;
    storage->current = fresh;
}

void ebbi_storage_replace(struct storage *storage, struct storage *donor)
{
    swap_values(storage, donor);
    storage->current->version = ++storage->version;
    donor->version += donor->current->preservers == 0; /* which makes the old value stale */
}

bool ebbi_storage_preserve(ebb_context *context, struct storage *storage)
{
    struct value *old = storage->current;
    size_t bytes = old->buffer.bytes;
    if (old->preservers == 0)
        return true;
    struct storage *apart = ebbi_storage_create(context);
    char *copy = apart && bytes ? ebbi_allocate(context, bytes) : NULL;
    bool made = apart && (copy || !bytes);
    if (made) {
        await_buffer(context, &old->buffer);
        /* The buffer stays where its tensors expect it. */
        apart->current->buffer = old->buffer;
        old->buffer = (struct buffer){bytes ? memcpy(copy, old->buffer.data, bytes) : NULL, bytes};
        swap_values(storage, apart);
    }
    if (apart)
        ebbi_storage_release(context, apart);
    return made;
}

bool ebbi_storage_is_private(const struct storage *storage)
{
    const struct value *value = storage->current;
    return storage->user_holders == 1 && value->node_holders == 0 && !value->buffer.wrapped;
}

void ebbi_storage_take_buffer(ebb_context *context, struct storage *storage, struct storage *donor)
{
    if (donor->current->content)
        context->remat_hooks->vacate(context, donor->current, false);
    move_buffer(storage->current, donor->current);
}
