/* What is shared by each pair of an op that joins tensors and one that gives views of the parts.
 * Each is the other's backward formula, so neither formula reads a size that may be dynamic. */
#ifndef OPS_SHAPE_JOINING_H
#define OPS_SHAPE_JOINING_H

#include "ops/common/common.h"

enum { WHOLE, LIKES }; /* the inputs of a splitting op */

/* Gives each output of a splitting op the shape of its like. */
ebb_status ebbi_infer_parts(ebb_call *call);

/* The backward formulas of a joining and of a splitting op. */
void ebbi_split_gradient(ebb_backward_call *call, const ebb_op *split);
void ebbi_join_gradients(ebb_backward_call *call, const ebb_op *join);

#endif
