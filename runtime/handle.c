/* The table of generational handles, and the public ownership calls: borrow, keep, move, free and
 * scopes. */
#include "runtime/handle.h"

#include <stdlib.h>

#include "runtime/context.h"

enum { CHUNK_SLOTS = 256 };

/* Chunks come from malloc and are not counted: they last as long as the context, and counting them
 * would keep live bytes from returning to where a step began. */
struct slot_chunk {
    struct slot_chunk *next;
    struct ebb_handle_slot slots[CHUNK_SLOTS];
};

/* Where a call fails that has no context to report to. It is never written. */
static struct ebb_handle_slot failed_without_context;

void ebbi_handles_open(ebb_context *context)
{
    list_init(&context->handles.free_slots);
    context->handles.failed.context = context;
}

static void end_handle(struct ebb_handle_slot *slot, const char *consumer)
{
    ebb_context *context = slot->context;
    struct handle_table *table = &context->handles;
    struct tensor *tensor = slot->tensor;
    table->endings[table->ending_count++ % ENDING_LOG_LENGTH] =
        (struct ending){slot->serial, consumer};
    table->live_count--;
    slot->serial = 0;
    slot->tensor = NULL;
    list_remove(&slot->link);
    list_append(&table->free_slots, &slot->link);
    tensor_release(context, tensor);
}

void ebbi_handles_close(ebb_context *context)
{
    struct handle_table *table = &context->handles;
    for (struct slot_chunk *chunk = table->chunks; chunk; chunk = chunk->next)
        for (int index = 0; index < CHUNK_SLOTS; index++)
            if (chunk->slots[index].tensor)
                end_handle(&chunk->slots[index], NULL);
    while (table->chunks) {
        struct slot_chunk *chunk = table->chunks;
        table->chunks = chunk->next;
        free(chunk);
    }
}

SLOW_PATH bool add_chunk(ebb_context *context)
{
    struct handle_table *table = &context->handles;
    struct slot_chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk) {
        ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
                 "out of memory for handles, with %zu live", table->live_count);
        return false;
    }
    chunk->next = table->chunks;
    table->chunks = chunk;
    for (int index = 0; index < CHUNK_SLOTS; index++) {
        chunk->slots[index].context = context;
        list_append(&table->free_slots, &chunk->slots[index].link);
    }
    return true;
}

ebb_tensor ebbi_handle_create(ebb_context *context, struct tensor *tensor)
{
    if (!tensor)
        return ebb_failed(context);
    struct handle_table *table = &context->handles;
    if (table->free_slots.previous == &table->free_slots && !add_chunk(context)) {
        tensor_release(context, tensor);
        return ebb_failed(context);
    }
    struct ebb_handle_slot *slot = (struct ebb_handle_slot *)table->free_slots.previous;
    list_remove(&slot->link);
    list_append(&context->state->temporaries, &slot->link);
    table->last_serial += 2;
    table->live_count++;
    slot->serial = table->last_serial;
    slot->tensor = tensor;
    slot->kept = false;
    slot->maker = NULL;
    return (ebb_tensor){slot, slot->serial};
}

static void explain_stale(ebb_context *context, ebb_tensor x, const char *op, const char *argument)
{
    const struct ending *ending = NULL;
    for (int index = 0; index < ENDING_LOG_LENGTH; index++)
        if (context->handles.endings[index].serial == (x.tag & ~BORROWED))
            ending = &context->handles.endings[index];

    if (ending && !ending->consumer)
        ebb_fail(context, EBB_ERROR_HANDLE, op, argument,
                 "this handle was freed, by ebb_free or at the end of its scope");
    else
        ebb_fail(context, EBB_ERROR_HANDLE, op, argument,
                 "this handle was consumed by %s. Pass ebb_borrow(handle) on every use but the "
                 "last, or ebb_keep it. If both uses are arguments of one call, give one its own "
                 "statement: C leaves their order open",
                 ending ? ending->consumer : "an op, or freed, long ago");
}

struct tensor *ebbi_handle_refuse(ebb_context *context, ebb_tensor x, const char *op,
                                  const char *argument)
{
    ebb_context *home = ebb_context_of(x);
    if (!context)
        context = home;
    if (!context || pending(context))
        return NULL;

    if (ebb_is_none(x))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, argument, "it is required, and is EBB_NONE");
    else if (ebb_is_failed(x))
        ebb_fail(context, EBB_ERROR_HANDLE, op, argument, "it is the result of a call that failed");
    else if (home != context)
        ebb_fail(context, EBB_ERROR_HANDLE, op, argument, "it belongs to another context");
    else
        explain_stale(context, x, op, argument);
    return NULL;
}

static bool is_consumable(ebb_tensor x)
{
    /* A serial number is never odd, as a borrowed tag is, and a failed handle's is 0. */
    return x.slot && x.tag && x.slot->serial == x.tag && !x.slot->kept;
}

void ebbi_handle_consume(ebb_tensor x, const char *op)
{
    if (is_consumable(x))
        end_handle(x.slot, op);
}

struct tensor *ebbi_handle_take(ebb_context *context, ebb_tensor x, const char *op,
                                const char *argument)
{
    struct tensor *tensor = handle_resolve(context, x, op, argument);
    if (tensor) {
        tensor_retain(tensor);
        ebbi_handle_consume(x, op);
    }
    return tensor;
}

ebb_tensor ebb_failed(ebb_context *context)
{
    return (ebb_tensor){context ? &context->handles.failed : &failed_without_context, 0};
}

bool ebb_is_failed(ebb_tensor x)
{
    return x.slot && x.slot == ebb_failed(x.slot->context).slot;
}

bool ebb_is_none(ebb_tensor x)
{
    return !x.slot;
}

bool ebb_is_valid(ebb_tensor x)
{
    return handle_peek(x) != NULL;
}

bool ebb_is_same(ebb_tensor x, ebb_tensor y)
{
    return handle_peek(x) && handle_peek(x) == handle_peek(y);
}

ebb_context *ebb_context_of(ebb_tensor x)
{
    return x.slot ? x.slot->context : NULL;
}

ebb_tensor ebb_borrow(ebb_tensor x)
{
    return ebb_borrow_if(x, true);
}

ebb_tensor ebb_borrow_if(ebb_tensor x, bool used_again)
{
    if (used_again && x.slot)
        x.tag |= BORROWED;
    return x;
}

static ebb_tensor renew(ebb_tensor x, const char *op)
{
    if (ebb_is_none(x) || ebb_is_failed(x))
        return x;
    ebb_context *context = ebb_context_of(x);
    const char *maker = x.slot->maker;
    return made_by(maker, ebbi_handle_create(context, ebbi_handle_take(context, x, op, "x")));
}

ebb_tensor ebb_keep(ebb_tensor x)
{
    if (!is_consumable(x))
        x = renew(x, "keep");
    if (handle_peek(x)) {
        x.slot->kept = true;
        list_remove(&x.slot->link);
    }
    return x;
}

ebb_tensor ebb_temporary(ebb_tensor x)
{
    return renew(x, "temporary");
}

ebb_tensor ebb_move(ebb_tensor x)
{
    if (handle_peek(x) && !(x.tag & BORROWED))
        x.slot->kept = false;
    return renew(x, "move");
}

void ebb_consume(ebb_tensor x)
{
    ebbi_handle_consume(x, "ebb_consume");
}

void ebb_free(ebb_tensor x)
{
    if (handle_peek(x) && !(x.tag & BORROWED))
        end_handle(x.slot, NULL);
}

void ebbi_free_temporaries(ebb_thread_state *state, uint64_t start)
{
    struct link *list = &state->temporaries;
    while (list->previous != list && ((struct ebb_handle_slot *)list->previous)->serial > start)
        end_handle((struct ebb_handle_slot *)list->previous, NULL);
}

ebb_scope ebb_scope_begin(ebb_context *context)
{
    return (ebb_scope){context, context ? context->handles.last_serial : 0};
}

void ebb_scope_end(ebb_scope scope)
{
    if (scope.context)
        ebbi_free_temporaries(scope.context->state, scope.start);
}

ebb_tensor ebb_scope_return(ebb_scope scope, ebb_tensor result)
{
    result = ebb_keep(result);
    ebb_scope_end(scope);
    return ebb_move(result);
}
