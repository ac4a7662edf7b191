/* Backward formulas (VJPs) that many ops share: the identity, and zero. */
#include "ops/common/gradients.h"

void ebbi_pass_gradient(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0, ebb_output_gradient(call, 0));
}

ebb_tensor ebbi_zeros_like_input(ebb_backward_call *call, int input)
{
    ebb_tensor like = ebb_input_like(call, input);
    ebb_tensor zero =
        ebb_from_data(call->context, &(double){0}, EBB_SCALAR_SHAPE, ebb_dtype_of(like));
    return ebb_expand_as(zero, like);
}

void ebbi_give_zeros(ebb_backward_call *call)
{
    for (int input = 0; input < call->input_count; input++)
        if (ebb_wants_gradient(call, input))
            ebb_give_gradient(call, input, ebbi_zeros_like_input(call, input));
}

ebb_tensor ebbi_partial_or_zeros(ebb_backward_call *call, int input)
{
    ebb_tensor partial = ebb_take_partial_gradient(call, input);
    return ebb_is_none(partial) ? ebbi_zeros_like_input(call, input) : partial;
}
