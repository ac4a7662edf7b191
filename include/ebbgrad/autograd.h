/* Reverse-mode automatic differentiation. Only the functions that say so consume a handle. */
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
 * leaf a tensor of its own. One that cannot be written, or has a history, is copied with that.
 * EBB_NONE releases the gradient, even while an error is pending. Fails unless shape and dtype are
 * x's. */
EBB_API ebb_status ebb_set_grad(ebb_tensor x, ebb_tensor gradient);

/* PyTorch's x.data = source. Consumes `source`, and makes `x` show its memory, shape and dtype,
 * while keeping its own history, hooks and gradient. Views of `x` keep the old memory. Fails for
 * another shape or dtype unless `x` is a leaf, and for an integer one if it needs a gradient. */
EBB_API ebb_status ebb_set_data(ebb_tensor x, ebb_tensor source);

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
    /* Records backward itself, so that the gradients can be differentiated in turn, to any order.
     * It implies retain_graph, unless release_graph is set. */
    bool create_graph;
    bool release_graph;
    bool allow_unused;     /* ebb_differentiate: an input that gets no gradient is no error */
    ebb_tensors gradients; /* in place of `gradient`, one per root */
    ebb_tensors inputs;    /* ebb_backward: if any are listed, only these accumulate */
    /* ebb_differentiate: a result may be a view of a gradient that was given, as in PyTorch.
     * Otherwise each result has memory of its own. */
    bool allow_views;
} ebb_backward_options;

/* As ebb_backward, from a root of any shape if a gradient is given. */
EBB_API ebb_status ebb_backward_with(ebb_tensor root, ebb_backward_options options);

/* As ebb_backward_with, from several roots in one pass. Consumes them all. */
EBB_API ebb_status ebb_backward_all(ebb_tensors roots, ebb_backward_options options);

/* PyTorch's autograd.grad. Consumes `root`, and returns its gradient for `input`, which need not be
 * a leaf, as a temporary. Only the nodes that lead to `input` run, and no leaf accumulates. Fails
 * as ebb_backward does, if `input` needs no gradient, or if it gets none; with allow_unused the
 * result is then EBB_NONE. */
EBB_API ebb_tensor ebb_differentiate(ebb_tensor root, ebb_tensor input,
                                     ebb_backward_options options);

/* As ebb_differentiate, for the sum over several roots. `results` gets one handle per input. */
EBB_API ebb_status ebb_differentiate_all(ebb_tensors roots, ebb_tensors inputs, ebb_tensor *results,
                                         ebb_backward_options options);

/* Makes the result of a recorded op accumulate its gradient as a leaf does, for as long as it
 * lives. Fails if `x` needs no gradient. */
EBB_API ebb_status ebb_retain_grad(ebb_tensor x);

/* Whether ebb_retain_grad was called on `x`, and it is no leaf. */
EBB_API bool ebb_retains_grad(ebb_tensor x);

/* The name of the op whose grad node `x` leads to, or NULL for a leaf and on failure. */
EBB_API const char *ebb_producer_name(ebb_tensor x);

/* When on, an op fails with EBB_ERROR_ANOMALY if its result has a NaN and its inputs have none, and
 * so does a backward formula that gives a NaN. An in-place op has written by then. It reads every
 * tensor once more. Returns the old setting. */
EBB_API bool ebb_set_anomaly_detection(ebb_context *context, bool enabled);

/* Gets a tensor's whole gradient, borrowed, before backward goes on with it. Returns a replacement
 * of the same shape and dtype, which is consumed, or EBB_NONE to leave it. It starts with recording
 * off unless backward creates a graph, may run ops and even backward; its leftover temporaries are
 * freed. To stop backward, call ebb_fail. */
typedef ebb_tensor ebb_hook(ebb_tensor gradient, void *user_data);

typedef uint64_t ebb_hook_id;

/* Adds a hook after x's other hooks. It lives as long as x's grad node, even when `x` is gone, and
 * then `deleter`, unless NULL, gets `user_data`. Fails, with 0, if `x` needs no gradient; the
 * deleter then runs at once. */
EBB_API ebb_hook_id ebb_add_hook(ebb_tensor x, ebb_hook *hook, void *user_data,
                                 ebb_deleter *deleter);

/* As ebb_add_hook, for a hook that runs each time backward has added to a leaf's gradient. It gets
 * the leaf, borrowed, and must return EBB_NONE. Fails unless `x` is a leaf. */
EBB_API ebb_hook_id ebb_add_accumulation_hook(ebb_tensor x, ebb_hook *hook, void *user_data,
                                              ebb_deleter *deleter);

/* Says that a leaf's gradient serves only its accumulation hooks: backward releases it after them,
 * and clipping refuses the leaf. Fails unless `x` is a leaf that has needed a gradient. */
EBB_API ebb_status ebb_set_transient_grad(ebb_tensor x, bool transient);
EBB_API bool ebb_has_transient_grad(ebb_tensor x);

/* Removes a hook, if it is still there. Legal from inside any hook. */
EBB_API void ebb_remove_hook(ebb_context *context, ebb_hook_id id);

/* A part of a model. It gets borrowed inputs and returns a temporary; any other that it leaves is
 * freed. To fail, it calls ebb_fail. */
typedef ebb_tensor ebb_block(ebb_tensors inputs, void *user_data);

/* Activation checkpointing. Consumes `inputs` and returns the block's result. The graph keeps none
 * of the tensors that the block made: backward runs it again, with the same random numbers, when it
 * first needs one. So `user_data` must last until `deleter`, unless NULL, gets it. The block may
 * use other tensors, such as weights, which get their gradients as ever. That backward fails if the
 * second run records other ops, or if a tensor that the block reads was changed in place after it
 * ended. */
EBB_API ebb_tensor ebb_checkpoint(ebb_block *block, ebb_tensors inputs, void *user_data,
                                  ebb_deleter *deleter);

/* ebb_checkpoint in two halves, for a caller that makes the first run itself, between them: to get
 * several results, say. This consumes nothing. If it succeeds, ebb_checkpoint_end must follow in
 * the same thread state, even after an error. */
EBB_API ebb_status ebb_checkpoint_begin(ebb_context *context, ebb_block *block, ebb_tensors inputs,
                                        void *user_data, ebb_deleter *deleter);

/* Ends the activation checkpoint that began last. Fails if there is none. */
EBB_API ebb_status ebb_checkpoint_end(ebb_context *context);

/* Whether a block is running again for backward. Batch norm then moves no statistics; a block with
 * another side effect, such as a counter, asks this and skips it. */
EBB_API bool ebb_is_recomputing(const ebb_context *context);

typedef struct ebb_gradcheck_options {
    double step;                          /* of the finite differences; 0 means 1e-6 */
    ebb_optional_real absolute_tolerance; /* 1e-5 unless given */
    ebb_optional_real relative_tolerance; /* 1e-3 unless given */
    int order; /* also checks the gradients' gradients, up to this; 0 means 1 */
} ebb_gradcheck_options;

/* Compares the block's whole Jacobian, for the inputs that need gradients, with finite differences.
 * Consumes nothing, and leaves the inputs and their gradients as they were. Every run draws the
 * same random numbers. Fails with EBB_ERROR_GRADIENT, naming the first entry that differs, or
 * unless those inputs are float64. */
EBB_API ebb_status ebb_gradcheck(ebb_block *block, ebb_tensors inputs, void *user_data,
                                 ebb_gradcheck_options options);

#endif
