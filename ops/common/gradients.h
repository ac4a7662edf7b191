/* Helpers for backward formulas, the vector-Jacobian products (VJPs) of ops. */
#ifndef OPS_COMMON_GRADIENTS_H
#define OPS_COMMON_GRADIENTS_H

#include "ebbgrad/ebbgrad.h"

/* The backward formula of an op that hands its gradient to input 0 as it is. */
void ebbi_pass_gradient(ebb_backward_call *call);

/* Zeros like an input of a node, in the memory of one element. */
ebb_tensor ebbi_zeros_like_input(ebb_backward_call *call, int input);

/* The backward formula of a step function: zeros, for every input. */
void ebbi_give_zeros(ebb_backward_call *call);

/* The partial gradient of an input, or zeros, for an op that adds to its input 0. */
ebb_tensor ebbi_partial_or_zeros(ebb_backward_call *call, int input);

/* For formulas in which memory is no concern: handles that last to the formula's end. */
static inline ebb_tensor lent_input(ebb_backward_call *call, int input)
{
    return ebb_borrow(ebb_saved_input(call, input));
}

static inline ebb_tensor lent_gradient(ebb_backward_call *call, int output)
{
    return ebb_borrow(ebb_output_gradient(call, output));
}

#endif
