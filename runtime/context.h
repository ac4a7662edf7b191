/* The context and its thread states: all of the library's mutable state. */
#ifndef RUNTIME_CONTEXT_H
#define RUNTIME_CONTEXT_H

#include <stdarg.h>

#include "ebbgrad/context.h"
#include "runtime/alloc/memory.h"
#include "runtime/dtype.h"
#include "runtime/handle.h"
#include "runtime/list.h"
#include "runtime/thread_pool.h"

struct error_text {
    char op[64], argument[64], message[1024], cause[1024], module[1024];
};

struct ebb_thread_state {
    ebb_context *context;
    bool grad_enabled;
    bool inside_op;        /* in a backward formula or an op's `compose`, whose NaNs do not count */
    int passes;            /* backwards in progress */
    struct region *region; /* the autograd layer's innermost activation checkpoint */
    struct capture *capture; /* the program layer's, while one is in progress */
    const struct capture_hooks *capture_hooks;
    const struct node *running_node; /* whose backward formula is running */
    bool shapes_only;                /* ops run their shape rules, on sizes that may be unknown */
    ebb_device device; /* of new tensors: the user's default, or inside an op that op's */
    bool inside_meta_op;
    int programs_running;
    int layer;        /* see ebb_running_layer */
    int depth;        /* ops and grad nodes in progress, whose own ops are not interrupted */
    bool must_finish; /* the backward or program in progress has begun to change parameters */
    ebb_random_key last_key; /* of a random op */
    struct link temporaries; /* of handle slots, oldest first */
    const char *operation;   /* the call that an allocation failure is blamed on */
    ebb_error error;         /* its strings are in `error_text` */
    struct error_text error_text;
};

struct ebb_context {
    ebb_thread_state *state;
    ebb_cpu_level cpu_level;
    ebb_memory_mode memory_mode;
    ebb_random_key random;
    size_t live_nodes;
    struct link values;
    uint64_t last_storage; /* serial number */
    uint64_t last_capture;
    ebb_warning_callback *on_warning;
    void *warning_data;
    ebb_interrupt_callback *wants_interrupt;
    void *interrupt_data;

    /* Set by the layer above, which this one knows nothing else of. */
    struct autograd *autograd;
    const struct remat_hooks *remat_hooks;
    void (*forget_history)(ebb_context *context, struct tensor *tensor);
    /* Converts numbers to a floating dtype, on the calling thread, which may be any. */
    void (*decode)(ebb_context *context, void *to, ebb_dtype dtype, const void *from,
                   struct stored_form stored, int64_t count);
    struct catalog *catalog;
    void (*close_catalog)(struct catalog *catalog);

    struct memory memory;
    struct handle_table handles;
    struct thread_pool threads;
    ebb_thread_state own_state;

    /* See runtime/deferral.h. */
    struct {
        const struct deferral_hooks *pending; /* NULL unless a kernel is deferred */
        struct fusion *fusion;
        int windows;         /* that are open */
        bool allowed;        /* the forward that is running may defer its kernel */
        bool retains_blocks; /* that were released */
    } deferral;
};

/* Sets up a zeroed context. A NULL allocator means a built-in one. */
bool ebbi_context_open(ebb_context *context, const ebb_allocator *allocator);
void ebbi_context_close(ebb_context *context);

static inline ebb_status pending(const ebb_context *context)
{
    return context->state->error.code;
}

/* Starts a public call that may allocate. False if it must do nothing. */
static inline bool enter(ebb_context *context, const char *operation)
{
    if (!context || pending(context))
        return false;
    context->state->operation = operation;
    return true;
}

/* Polls the interrupt callback. False with an error pending. */
static inline bool poll_interrupt(ebb_context *context, const char *operation)
{
    if (context->wants_interrupt && !pending(context) &&
        context->wants_interrupt(context->interrupt_data))
        ebb_fail(context, EBB_ERROR_INTERRUPTED, operation, NULL, "interrupted");
    return !pending(context);
}

/* The same, unless stopping would leave some parameters changed and others not. */
static inline bool may_go_on(ebb_context *context, const char *operation)
{
    return context->state->must_finish ? !pending(context) : poll_interrupt(context, operation);
}

/* Comes after each backward and each run of a program. */
static inline void allow_interrupts_if_outermost(ebb_thread_state *state)
{
    state->must_finish &= state->passes > 0 || state->programs_running > 0;
}

/* Whether an error says nothing about the call's arguments, so that no caller may hide or rename
 * it. */
static inline bool is_incidental(ebb_status code)
{
    return code == EBB_ERROR_MEMORY || code == EBB_ERROR_INTERRUPTED;
}

ebb_status ebbi_fail_with(ebb_context *context, ebb_status code, const char *op,
                          const char *argument, const char *format, va_list values)
    EBB_PRINTF(5, 0);

/* Raises an error for a system call on `path`, from errno. */
void ebbi_fail_errno(ebb_context *context, const char *op, const char *path);

/* Puts `op` in front of the pending error, which came from a call that it made. */
void ebbi_blame(ebb_context *context, const char *op);

void ebbi_warn(ebb_context *context, const char *format, ...) EBB_PRINTF(2, 3);

#endif
