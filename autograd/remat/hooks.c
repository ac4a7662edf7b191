/* The remat hooks, which runtime/ calls when a value's holders go, and before its data is read
 * or written. */
#include "autograd/remat/remat.h"

#include <string.h>

#include "autograd/remat/content.h"
#include "runtime/deferral.h"

/* A value with dependents stays, which bounds the length of their rebuilds. The exception is a
 * value that was itself rebuilt: its dependents did without it before, and a retained graph must
 * not fill up as backward passes through it. */
char *ebbi_yield_buffer(ebb_context *context, struct value *value)
{
    struct content *content = value->content;
    if (!value->buffer.data || value->buffer.wrapped || (content && content->pins > 0) ||
        (has_dependents(value) && !value->was_rebuilt))
        return NULL;
    if (value->bitmask.holders == value->node_holders && !has_dependents(value))
        return ebbi_pack(context, value);
    return content && !value->in_demand ? ebbi_take_if_cheap(context, content) : NULL;
}

/* Only grad nodes hold the value now, so the lean mode may pack or drop its data. */
static void reconsider(ebb_context *context, struct value *value)
{
    size_t bytes = value->buffer.bytes;
    if (value->storage->pins == 0)
        ebbi_release(context, ebbi_yield_buffer(context, value), bytes);
}

/* The value ends, and its content may outlive it as an ingredient. The content takes the buffer
 * if that is `offered`, and settling frees the buffer unless some recipe needs it. */
static void vacate(ebb_context *context, struct value *value, bool offered)
{
    struct content *content = value->content;
    if (!content) {
        ebbi_free_bits(context, value);
        return;
    }
    char *data = offered ? ebbi_content_take(context, content) : NULL;
    ebbi_content_unbind(content);
    ebbi_content_put(context, content, data);
    if (!data || content->dependents == 0 || content->pins > 0 || value->in_demand ||
        !ebbi_drop_if_cheap(context, content))
        ebbi_settle(context, content);
}

/* Copy-on-write: the value's data is about to change, so its content leaves it. If absent
 * contents depend on the old bytes, and nothing can restore those, the content keeps a copy. */
static bool disown(ebb_context *context, struct value *value)
{
    struct content *content = value->content;
    bool copies = content->dependents > 0 && !can_be_restored(content);
    content->pins++;
    char *copy = copies ? ebbi_allocate(context, content->bytes) : NULL;
    if (copies && !copy) {
        ebb_error error = context->state->error;
        ebb_clear_error(context);
        ebb_fail(context, error.code, "a write", NULL,
                 "it must first copy its target, from which a dropped result that is still in use "
                 "was made. Let such results go earlier. %s",
                 error.message);
    }
    await_buffer(context, &value->buffer);
    if (copy || !copies)
        ebbi_content_unbind(content);
    if (copy)
        ebbi_content_put(context, content, memcpy(copy, value->buffer.data, content->bytes));
    ebbi_content_unpin(context, content);
    return copy || !copies;
}

/* Makes the value's buffer resident, for a pin. */
static bool load(ebb_context *context, struct value *value)
{
    if (value->bits)
        return ebbi_expand(context, value);
    struct content *content = value->content;
    content->last_use = ++remat_of(context)->clock;
    if (content->file && value->buffer.data) {
        list_remove(&content->link);
        list_append(&remat_of(context)->file_backed, &content->link);
    }
    return value->buffer.data || ebbi_rebuild(context, content);
}

static struct file_range *range_of(const struct value *value)
{
    return is_file_backed(value->content) ? value->content->file : NULL;
}

bool ebbi_await_input(ebb_context *context, struct operand *input, const struct tensor *read)
{
    struct value *value = read->storage->current;
    if (!(input->content = value->content))
        return true;
    input->content->pins++;
    input->content->waiters++;
    return value->buffer.data || value->bits || ebbi_rebuild(context, value->content);
}

void ebbi_end_waiting(ebb_context *context, struct operand *input)
{
    struct content *content = input->content;
    input->content = NULL;
    if (content) {
        content->waiters--;
        ebbi_content_unpin(context, content);
    }
}

void ebbi_remat_open(ebb_context *context)
{
    static const struct remat_hooks hooks = {
        .reconsider = reconsider,
        .vacate = vacate,
        .disown = disown,
        .load = load,
        .evict = ebbi_evict_one,
        .refuse = ebbi_refuse_over_budget,
        .back_by_file = ebbi_back_by_file,
        .range_of = range_of,
        .drop_file_backed = ebbi_drop_file_backed,
    };
    list_init(&remat_of(context)->evictable);
    list_init(&remat_of(context)->file_backed);
    context->remat_hooks = &hooks;
}
