/* Gradients. Only the functions that say so consume a handle. */
#ifndef EBBGRAD_AUTOGRAD_H
#define EBBGRAD_AUTOGRAD_H

#include "error.h"

/* Consumes `x` and returns a kept leaf over the same data, which needs a gradient and has no
 * history. Fails unless `x` is floating. */
EBB_API ebb_tensor ebb_parameter(ebb_tensor x);

/* Says whether a leaf needs a gradient. Fails for an integer tensor, and for turning it off on the
 * result of a recorded op: use ebb_detach there. */
EBB_API ebb_status ebb_set_requires_grad(ebb_tensor x, bool required);

/* Whether backward can reach `x`; false for an invalid handle, which is an error. */
EBB_API bool ebb_requires_grad(ebb_tensor x);

/* Whether `x` is not the result of a recorded op. Only leaves accumulate gradients. */
EBB_API bool ebb_is_leaf(ebb_tensor x);

/* A temporary for the accumulated gradient itself, of x's shape and dtype, or EBB_NONE. */
EBB_API ebb_tensor ebb_grad(ebb_tensor x);

/* Consumes `gradient` and makes its very memory x's gradient, to which backward adds: give each
 * leaf a tensor of its own. One that cannot be written is copied. EBB_NONE releases the gradient,
 * even while an error is pending. Fails unless shape and dtype are x's. */
EBB_API ebb_status ebb_set_grad(ebb_tensor x, ebb_tensor gradient);

/* Turns recording on or off, and returns the old setting. Off is PyTorch's no_grad. */
EBB_API bool ebb_set_grad_enabled(ebb_context *context, bool enabled);

/* Whether ops record grad nodes. */
EBB_API bool ebb_is_grad_enabled(const ebb_context *context);

/* Consumes a `loss` of one element, and adds its gradient to every leaf that needs one. Each node's
 * data is freed as backward passes it. Fails if `loss` needs no gradient, or if data that a node
 * needs was changed in place or freed by an earlier backward. After a failure some leaves may hold
 * new gradients: release them before the next step. */
EBB_API ebb_status ebb_backward(ebb_tensor loss);

typedef struct ebb_backward_options {
    ebb_tensor gradient; /* of the root's shape, and consumed; EBB_NONE means 1 */
    bool retain_graph;   /* keeps the nodes' data for another backward */
} ebb_backward_options;

/* As ebb_backward, from a root of any shape if a gradient is given. */
EBB_API ebb_status ebb_backward_with(ebb_tensor root, ebb_backward_options options);

/* Gets a tensor's whole gradient, borrowed, before backward goes on with it. Returns a replacement
 * of the same shape and dtype, which is consumed, or EBB_NONE to leave it. It starts with recording
 * off, may run ops and even backward; its leftover temporaries are freed. To stop backward, call
 * ebb_fail. */
typedef ebb_tensor ebb_hook(ebb_tensor gradient, void *user_data);

typedef uint64_t ebb_hook_id;

/* Adds a hook after x's other hooks. It lives as long as x's grad node, even when `x` is gone, and
 * then `deleter`, unless NULL, gets `user_data`. Fails, with 0, if `x` needs no gradient; the
 * deleter then runs at once. */
EBB_API ebb_hook_id ebb_add_hook(ebb_tensor x, ebb_hook *hook, void *user_data,
                                 ebb_deleter *deleter);

/* Removes a hook, if it is still there. Legal from inside any hook. */
EBB_API void ebb_remove_hook(ebb_context *context, ebb_hook_id id);

#endif
