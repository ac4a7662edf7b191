/* Gradient accumulation, into the `grad` of a leaf or of a tensor that retains one. */
#ifndef AUTOGRAD_GRAPH_LEAF_H
#define AUTOGRAD_GRAPH_LEAF_H

#include "autograd/autograd.h"

/* As ebbi_make_private, for a gradient that leaves the engine. With recording off it has no
 * history. */
struct tensor *ebbi_finish_gradient(ebb_context *context, struct tensor *gradient);

/* Takes over `gradient`, and adds it to the one that `tensor` keeps. */
void ebbi_accumulate_gradient(ebb_context *context, struct tensor *tensor, struct tensor *gradient);

#endif
