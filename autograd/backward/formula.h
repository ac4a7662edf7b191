/* Running one node's backward formula, its vector-Jacobian product (VJP). */
#ifndef AUTOGRAD_BACKWARD_FORMULA_H
#define AUTOGRAD_BACKWARD_FORMULA_H

#include "autograd/graph/node.h"

/* What a formula has done with one slot so far. */
struct slot_use {
    ebb_tensor data, gradient;
    bool given;
};

struct formula {
    ebb_backward_call call; /* first, so that the accessors can find the rest */
    struct node *node;
    bool retain_graph;
    bool pruned;                      /* gradients that the node could give may not be wanted */
    struct tensor **output_gradients; /* the formula takes them from here */
    struct tensor ***input_gradients; /* where each adds up; NULL if it is not wanted */
    struct slot_use *uses;            /* room for one per slot */
};

/* Whether an input needed a gradient when the node was recorded, even if this backward wants none.
 * What a formula gives one input must never depend on which others are wanted. */
static inline bool needed_gradient(const ebb_backward_call *call, int input)
{
    return ((const struct formula *)call)->node->slots[input].edge.node != NULL;
}

/* The caller sets all but `call`. */
void ebbi_run_formula(ebb_context *context, struct formula *formula);

#endif
