/* Generational handles: the table behind ebb_tensor.
 *
 * A handle is a slot of the table and a serial number, its generation. Slots are reused but live as
 * long as the context, and no two handles get the same serial number. So a stale handle is
 * recognised by its number, without reading freed memory. */
#ifndef RUNTIME_HANDLE_H
#define RUNTIME_HANDLE_H

#include "ebbgrad/context.h"
#include "ebbgrad/ownership.h"
#include "runtime/list.h"
#include "runtime/tensor.h"

/* A handle's tag is its even serial number, plus this bit. */
#define BORROWED ((uint64_t)1)

struct ebb_handle_slot {
    struct link link; /* among the temporaries, or the free slots; first, so that it converts */
    ebb_context *context;
    struct tensor *tensor;
    uint64_t serial;   /* 0 while free */
    const char *maker; /* the op that returned it, for the memory report; or NULL */
    bool kept;
};

/* How many ended handles are remembered, to say which op consumed one. */
enum { ENDING_LOG_LENGTH = 16384 };

struct handle_table {
    struct link free_slots;
    struct slot_chunk *chunks;
    struct ebb_handle_slot failed;
    uint64_t last_serial;
    size_t live_count;
    uint64_t ending_count;
    struct ending {
        uint64_t serial;
        const char *consumer; /* NULL if it was freed */
    } endings[ENDING_LOG_LENGTH];
};

void ebbi_handles_open(ebb_context *context);
void ebbi_handles_close(ebb_context *context);

/* A temporary that takes ownership of the caller's reference. A NULL tensor gives a failed
 * handle. */
ebb_tensor ebbi_handle_create(ebb_context *context, struct tensor *tensor);

/* The tensor behind a valid handle, else NULL. */
static inline struct tensor *handle_peek(ebb_tensor x)
{
    return x.slot && x.slot->serial == (x.tag & ~BORROWED) ? x.slot->tensor : NULL;
}

/* Notes the op that made a handle, and returns the handle. `op` must outlive the context. */
static inline ebb_tensor made_by(const char *op, ebb_tensor x)
{
    if (x.tag)
        x.slot->maker = op;
    return x;
}

/* Raises the error for a handle that handle_resolve cannot resolve, and returns NULL. */
struct tensor *ebbi_handle_refuse(ebb_context *context, ebb_tensor x, const char *op,
                                  const char *argument);

/* As handle_peek, and raises an error that says what is wrong with the handle. `context` is where
 * the handle must belong; NULL means wherever it does. */
static inline struct tensor *handle_resolve(ebb_context *context, ebb_tensor x, const char *op,
                                            const char *argument)
{
    struct tensor *tensor =
        x.slot && (x.slot->context == context || !context) ? handle_peek(x) : NULL;
    return tensor ? tensor : ebbi_handle_refuse(context, x, op, argument);
}

/* Ends `x` if it is a temporary that is not borrowed. `op` must outlive the context. */
void ebbi_handle_consume(ebb_tensor x, const char *op);

/* Resolves and consumes `x`, and gives the caller a reference to its tensor, or NULL. */
struct tensor *ebbi_handle_take(ebb_context *context, ebb_tensor x, const char *op,
                                const char *argument);

/* Frees the state's temporaries whose serial numbers are above `start`. */
void ebbi_free_temporaries(ebb_thread_state *state, uint64_t start);

#endif
