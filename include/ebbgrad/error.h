/* Errors.
 *
 * The first error sticks to its context. Until it is cleared, ops consume their arguments and
 * return a failed handle, and backward and optimizer steps do nothing. So one check per training
 * step is enough. Queries and ebb_free still work.
 *
 * A message is one line of UTF-8, and safe to print: whatever else it quotes becomes '?'.
 */
#ifndef EBBGRAD_ERROR_H
#define EBBGRAD_ERROR_H

#include "base.h"

typedef enum ebb_status {
    EBB_OK,
    EBB_ERROR_ARGUMENT,    /* a missing input, or an option out of range */
    EBB_ERROR_SHAPE,       /* shapes that do not fit together */
    EBB_ERROR_DTYPE,       /* a dtype that the call does not take */
    EBB_ERROR_INDEX,       /* an index or a dimension out of range */
    EBB_ERROR_HANDLE,      /* a consumed, freed, failed or foreign handle */
    EBB_ERROR_OVERFLOW,    /* a size too large to address */
    EBB_ERROR_MEMORY,      /* an allocation failed */
    EBB_ERROR_GRADIENT,    /* a gradient that cannot be computed */
    EBB_ERROR_VERSION,     /* backward needs data that was since changed in place */
    EBB_ERROR_FILE,        /* a file cannot be opened, read or written */
    EBB_ERROR_FORMAT,      /* a file is cut, corrupt or of another kind */
    EBB_ERROR_UNSUPPORTED, /* this build or this CPU lacks the feature */
    EBB_ERROR_CALLBACK,    /* a hook or a user-defined op failed */
    EBB_ERROR_ANOMALY,     /* anomaly detection found a NaN */
    EBB_ERROR_CAPTURE,     /* a captured function did what no program can repeat */
    EBB_ERROR_WORLD,       /* another rank failed, or the ranks cannot reach each other */
    EBB_ERROR_INTERRUPTED, /* the interrupt callback asked to stop */
} ebb_status;

typedef struct ebb_error {
    ebb_status code;
    const char *op;       /* the op or function that failed */
    const char *argument; /* the argument at fault, or "" */
    const char *message;  /* "op: argument: cause (in the module at PATH)" */
    const char *cause;    /* what is wrong, with the values */
    const char *module;   /* the path to the child module whose forward failed, or "" */
    int system_error;     /* errno, if a system call failed; else 0 */
} ebb_error;

/* The pending error's code, or EBB_OK. A NULL context counts as out of memory. */
EBB_API ebb_status ebb_check(const ebb_context *context);

/* The pending error, or NULL. The context owns it until the error is cleared. */
EBB_API const ebb_error *ebb_get_error(const ebb_context *context);

/* The pending error's message, or "". The context owns it until the error is cleared. */
EBB_API const char *ebb_error_message(const ebb_context *context);

/* Forgets the pending error. Handles that failed stay failed. */
EBB_API void ebb_clear_error(ebb_context *context);

/* Raises an error from user code, such as a hook, unless one is pending. `argument` may be NULL.
 * The strings are copied. Returns the pending error's code. */
EBB_API ebb_status ebb_fail(ebb_context *context, ebb_status code, const char *op,
                            const char *argument, const char *format, ...) EBB_PRINTF(5, 6);

/* As ebb_fail, from fields. The message is made from the others, and a NULL text is an empty one.
 * To reword an error, copy it, clear it, change the copy's fields and raise that. */
EBB_API ebb_status ebb_raise(ebb_context *context, ebb_error error);

/* The handle that a failed call returns. It needs no freeing. */
EBB_API ebb_tensor ebb_failed(ebb_context *context);

/* Whether `x` is what a failed call returned. Consumes nothing and cannot fail. */
EBB_API bool ebb_is_failed(ebb_tensor x);

/* Gets a message about something that is allowed and is likely a mistake. It may call ebb_fail, to
 * make an error of that. */
typedef void ebb_warning_callback(const char *message, void *user_data);

/* Sets the context's one warning callback. With none, warnings are dropped. The caller owns
 * `user_data`. */
EBB_API void ebb_set_warning_callback(ebb_context *context, ebb_warning_callback *callback,
                                      void *user_data);

/* Returns true to end the work in progress with EBB_ERROR_INTERRUPTED. It runs often, on the thread
 * that called the library, so it should do little more than read a flag or a clock. */
typedef bool ebb_interrupt_callback(void *user_data);

/* Sets the context's one interrupt callback, or with NULL none. It is polled before each op that
 * computes a new tensor, each node of a backward and each pass of a loop. It is never polled within
 * an op or before a write. Once a backward or a program has begun to change parameters, only its
 * loops poll. So a training step is whole or not at all. The caller owns `user_data`. */
EBB_API void ebb_set_interrupt_callback(ebb_context *context, ebb_interrupt_callback *callback,
                                        void *user_data);

#endif
