/* How the layers below tell a capture what happens, and ask what it allows. A thread state has a
 * listener only while the captured function's own code runs, and none inside an op. A member that
 * refuses has raised the error. */
#ifndef RUNTIME_CAPTURE_HOOKS_H
#define RUNTIME_CAPTURE_HOOKS_H

#include "ebbgrad/autograd.h"
#include "ebbgrad/op.h"
#include "runtime/context.h"

struct capture_hooks {
    /* These run in place of ebb_apply_with, ebb_output_count and ebb_record. */
    ebb_tensor (*apply)(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                        const ebb_value *attributes, const ebb_apply_options *options);
    int (*count_outputs)(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                         const ebb_value *attributes);
    void (*record)(ebb_context *context, const ebb_op *op, ebb_record_options options,
                   ebb_tensor *results);

    /* The caller wants a tensor's data, or one of its sizes. */
    bool (*allows_read)(ebb_context *context, const struct tensor *tensor, const char *op);
    bool (*allows_size)(ebb_context *context, const struct tensor *tensor, int dim, const char *op);
    /* The value of a symbol as a temporary, or EBB_NONE for a plain number. */
    ebb_tensor (*read_symbol)(ebb_context *context, double number, ebb_dtype dtype);
    /* A tensor has become a leaf that needs a gradient. */
    void (*track)(ebb_context *context, struct tensor *leaf);

    /* Runs a backward as one instruction and returns true, or leaves the engine to apply its rules,
     * whose ops are then captured. It consumes nothing. */
    bool (*takes_backward)(ebb_context *context, ebb_tensors roots, ebb_tensors inputs,
                           ebb_tensor *results, ebb_backward_options options);
    /* A rule gets `tensor` for a slot of its node. */
    void (*bind)(ebb_context *context, struct tensor *tensor, const struct node *node, int slot);
    /* Whether a gradient has the input's shape at every size. */
    bool (*always_fits)(ebb_context *context, const struct tensor *gradient,
                        const struct node *node, int input);
    /* Whether it is a view at some size. */
    bool (*may_be_view)(ebb_context *context, const struct tensor *tensor);
};

/* Accepts NULL. */
static inline const struct capture_hooks *capture_hooks_of(const ebb_context *context)
{
    return context ? context->state->capture_hooks : NULL;
}

/* For what no program can repeat. True if a capture is listening, and then it fails. */
static inline bool refused_in_capture(ebb_context *context, const char *op, const char *reason)
{
    return capture_hooks_of(context) &&
           ebb_fail(context, EBB_ERROR_CAPTURE, op, NULL, "%s", reason);
}

#endif
