/* Who holds a tensor.
 *
 * An op returns a temporary. Passing a temporary to an op consumes it, on failure too, and the op
 * may reuse its buffer. So nested calls leak nothing, and there is one rule: borrow on every
 * use but the last. A function that "consumes" an argument leaves a borrowed or kept one alone.
 *
 * Using a handle that was consumed or freed is EBB_ERROR_HANDLE. A failed handle passes through
 * every function here, and so does EBB_NONE.
 */
#ifndef EBBGRAD_OWNERSHIP_H
#define EBBGRAD_OWNERSHIP_H

#include "base.h"

/* `x`, marked so that the call that gets it does not consume it. It is valid as long as `x` is. */
EBB_API ebb_tensor ebb_borrow(ebb_tensor x);

/* ebb_borrow(x) if `x` is `used_again`, else `x`. */
EBB_API ebb_tensor ebb_borrow_if(ebb_tensor x, bool used_again);

/* A handle that no op consumes and no scope frees, until ebb_free. A temporary becomes that
 * handle; a borrowed or kept `x` gets a second one. */
EBB_API ebb_tensor ebb_keep(ebb_tensor x);

/* Consumes `x` and returns a temporary for the same tensor: the identity op. */
EBB_API ebb_tensor ebb_temporary(ebb_tensor x);

/* As ebb_temporary, and ends a kept `x` too, so that the next op can take over its buffer. */
EBB_API ebb_tensor ebb_move(ebb_tensor x);

/* Consumes `x` and does nothing with it. For functions that must treat an argument as an op
 * would. Never fails. */
EBB_API void ebb_consume(ebb_tensor x);

/* Ends a temporary or kept handle, and ignores any other. Never fails, and is legal from a hook, a
 * deleter or the pressure callback. */
EBB_API void ebb_free(ebb_tensor x);

/* Whether `x` is EBB_NONE. Cannot fail. */
EBB_API bool ebb_is_none(ebb_tensor x);

/* Whether `x` leads to a tensor: not EBB_NONE, failed, consumed or freed. Cannot fail. */
EBB_API bool ebb_is_valid(ebb_tensor x);

/* Whether two valid handles lead to one tensor, and not just to the same data. Cannot fail. */
EBB_API bool ebb_is_same(ebb_tensor x, ebb_tensor y);

/* The context that made `x`, even if `x` is failed or stale; NULL for EBB_NONE. */
EBB_API ebb_context *ebb_context_of(ebb_tensor x);

/* Marks a point in time. Scopes nest, cost no memory and prolong nothing. */
typedef struct ebb_scope {
    ebb_context *context;
    uint64_t start;
} ebb_scope;

/* Opens a scope. Cannot fail. */
EBB_API ebb_scope ebb_scope_begin(ebb_context *context);

/* Frees the temporaries that were made since the scope began and never consumed. */
EBB_API void ebb_scope_end(ebb_scope scope);

/* Consumes `result`, ends the scope, and returns `result` as a temporary of the scope around. */
EBB_API ebb_tensor ebb_scope_return(ebb_scope scope, ebb_tensor result);

#endif
