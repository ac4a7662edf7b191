/* The capture hooks: how the layers below program/ report to the tracer, and ask what it allows.
 *
 * A thread state has the hooks only while the captured function's own code runs, or a backward
 * formula that is being traced, and never inside an op. A hook that refuses has raised the
 * error. */
#ifndef RUNTIME_CAPTURE_HOOKS_H
#define RUNTIME_CAPTURE_HOOKS_H

#include "ebbgrad/autograd.h"
#include "ebbgrad/op.h"
#include "ebbgrad/program.h"
#include "runtime/context.h"

struct capture_hooks {
    /* These run in place of ebb_apply_with, ebb_output_count and ebb_record. */
    ebb_tensor (*apply)(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                        const ebb_value *attributes, const ebb_apply_options *options);
    int (*count_outputs)(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                         const ebb_value *attributes);
    void (*record)(ebb_context *context, const ebb_op *op, ebb_record_options options,
                   ebb_tensor *results);

    /* Whether the host may read a tensor's data, or one of its sizes. */
    bool (*allows_read)(ebb_context *context, const struct tensor *tensor, const char *op);
    bool (*allows_size)(ebb_context *context, const struct tensor *tensor, int dim, const char *op);
    /* The sizes that a dimension can have in a run. */
    ebb_size_range (*range_of)(const ebb_context *context, const struct tensor *tensor, int dim);
    /* The value of a symbol as a temporary, or EBB_NONE for a plain number. */
    ebb_tensor (*read_symbol)(ebb_context *context, double number, ebb_dtype dtype);
    /* A tensor has become a leaf that needs a gradient. */
    void (*track)(ebb_context *context, struct tensor *leaf);

    /* Either runs a backward as one instruction and returns true, or leaves the engine to apply its
     * backward formulas, whose ops are then traced. It consumes nothing. */
    bool (*takes_backward)(ebb_context *context, ebb_tensors roots, ebb_tensors inputs,
                           ebb_tensor *results, ebb_backward_options options);
    /* A backward formula is being given `tensor` for one of its node's saved slots. */
    void (*bind)(ebb_context *context, struct tensor *tensor, const struct node *node, int slot);
    /* Whether a gradient has the input's shape at every size. */
    bool (*always_fits)(ebb_context *context, const struct tensor *gradient,
                        const struct node *node, int input);
    /* Whether the tensor is a view at some dynamic size. */
    bool (*may_be_view)(ebb_context *context, const struct tensor *tensor);
};

/* Accepts NULL. */
static inline const struct capture_hooks *capture_hooks_of(const ebb_context *context)
{
    return context ? context->state->capture_hooks : NULL;
}

/* For calls that no program can repeat. If the capture hooks are on, raises an error and returns
 * true. */
static inline bool refused_in_capture(ebb_context *context, const char *op, const char *reason)
{
    return capture_hooks_of(context) &&
           ebb_fail(context, EBB_ERROR_CAPTURE, op, NULL, "%s", reason);
}

#endif
