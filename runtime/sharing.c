/* Copy-on-write between storages. sharing.h states the model. */
#include "runtime/sharing.h"

#include <string.h>

#include "runtime/deferral.h"

/* The `owner` of one value's shared buffer. */
struct sharer {
    struct link link; /* in a ring of two or more, with no sentinel; first, so that it converts */
    ebb_context *context;
    struct value *value;
    bool is_first;
};

static struct sharer *next_sharer(const struct sharer *sharer)
{
    return (struct sharer *)sharer->link.next;
}

static void make_ordinary(struct value *value)
{
    value->buffer = (struct buffer){value->buffer.data, value->buffer.bytes};
}

/* The deleter of a shared buffer. It frees no data, since another value always remains. */
static void leave_ring(void *owner)
{
    struct sharer *sharer = owner, *next = next_sharer(sharer);
    ebb_context *context = sharer->context;
    next->is_first |= sharer->is_first;
    list_remove(&sharer->link);
    ebbi_release(context, sharer, sizeof *sharer);
    if (list_is_empty(&next->link)) {
        make_ordinary(next->value);
        ebbi_release(context, next, sizeof *next);
    }
}

bool ebbi_buffer_is_shared(const struct buffer *buffer)
{
    return buffer->deleter == leave_ring;
}

bool ebbi_is_first_sharer(const struct buffer *buffer)
{
    return ebbi_buffer_is_shared(buffer) && ((const struct sharer *)buffer->owner)->is_first;
}

static void start_sharing(ebb_context *context, struct sharer *sharer, struct value *value,
                          const struct buffer *buffer)
{
    *sharer = (struct sharer){.context = context, .value = value, .is_first = value->buffer.data};
    list_init(&sharer->link);
    value->buffer = (struct buffer){buffer->data, buffer->bytes, .wrapped = true,
                                    .deleter = leave_ring, .owner = sharer};
}

static bool can_be_shared(const struct tensor *tensor)
{
    const struct buffer *buffer = &tensor->storage->current->buffer;
    return buffer->data && tensor->storage->pins == 0 &&
           (!buffer->wrapped || ebbi_buffer_is_shared(buffer)) &&
           buffer->bytes == array_bytes(&tensor->array) && !ebbi_overlaps_itself(&tensor->array);
}

/* A shared value has no content, since the end of the value would not hand that the buffer. */
static bool leave_content(ebb_context *context, struct tensor *tensor)
{
    if (!tensor->storage->current->content)
        return true;
    if (!ebbi_tensor_pin(context, tensor))
        return false;
    bool left = context->remat_hooks->disown(context, tensor->storage->current);
    tensor_unpin(tensor);
    return left;
}

struct tensor *ebbi_share_buffer(ebb_context *context, struct tensor *source)
{
    if (!can_be_shared(source))
        return NULL;
    struct tensor *twin = ebbi_tensor_create(context, &source->array);
    if (twin)
        twin->storage = ebbi_storage_create(context);
    struct sharer *own = twin && twin->storage ? ebbi_allocate(context, sizeof *own) : NULL;
    struct sharer *first = own ? ebbi_allocate(context, sizeof *first) : NULL;
    /* The allocations may have evicted the source, or run the pressure callback. */
    if (first && leave_content(context, source) && can_be_shared(source)) {
        struct value *value = source->storage->current;
        if (ebbi_buffer_is_shared(&value->buffer))
            ebbi_release(context, first, sizeof *first);
        else
            start_sharing(context, first, value, &value->buffer);
        start_sharing(context, own, twin->storage->current, &value->buffer);
        list_append(value->buffer.owner, &own->link);
        return twin;
    }
    ebbi_release(context, first, sizeof *first);
    ebbi_release(context, own, sizeof *own);
    tensor_release(context, twin);
    return NULL;
}

/* A pinned value must keep its address, as when a user's kernel exports its own input. The other
 * values then move to the copy. */
static bool move_to_copy(struct value *value, char *copy)
{
    struct sharer *own = value->buffer.owner;
    if (value->storage->pins == 0) {
        value->buffer.data = copy;
        return true;
    }
    for (struct sharer *other = next_sharer(own); other != own; other = next_sharer(other))
        if (other->value->storage->pins > 0)
            return !ebb_fail(own->context, EBB_ERROR_ARGUMENT, own->context->state->operation, NULL,
                             "a running kernel reads both this tensor and a gradient that shares "
                             "its memory, so neither can be written or pinned until that returns");
    for (struct sharer *other = next_sharer(own); other != own; other = next_sharer(other))
        other->value->buffer.data = copy;
    return true;
}

bool ebbi_unshare_buffer(ebb_context *context, struct storage *storage)
{
    if (!ebbi_buffer_is_shared(&storage->current->buffer))
        return true;
    const size_t bytes = storage->current->buffer.bytes;
    const bool had_error = pending(context);
    char *copy = ebbi_allocate(context, bytes);
    struct value *value = storage->current;
    const struct buffer shared = value->buffer;
    /* The pressure callback may have freed the other values, and then no copy is needed. */
    const bool is_alone = !ebbi_buffer_is_shared(&shared);
    if (is_alone && !had_error)
        ebb_clear_error(context);
    if (is_alone || !copy || !move_to_copy(value, copy)) {
        ebbi_release(context, copy, bytes);
        return is_alone;
    }
    await_buffer(context, &shared);
    memcpy(copy, shared.data, bytes);
    make_ordinary(value);
    leave_ring(shared.owner);
    return true;
}
