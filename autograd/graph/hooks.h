/* Tensor hooks. They hang on grad nodes, so they outlive the tensor and do not hold its data. */
#ifndef AUTOGRAD_GRAPH_HOOKS_H
#define AUTOGRAD_GRAPH_HOOKS_H

#include "autograd/graph/node.h"

/* Passes each of a node's output gradients that is present through its hooks, and then to the
 * tensors that retain it. */
void ebbi_run_hooks(ebb_context *context, struct node *node, struct tensor **gradients);

void ebbi_run_accumulation_hooks(ebb_context *context, struct node *node, struct tensor *leaf);

#endif
