/* The arithmetic of gradient clipping by global norm (Pascanu et al., 2013). */
#include "ops/common/composite.h"

COMPOSITE_OP(total_norm, 0, "The norm of all the tensors' elements, as if they were one vector.",
             TENSORS(tensors), REAL(norm_type, 2))
{
    ebb_tensor *norms = allocate_handles(call->context, tensors.count);
    for (int index = 0; norms && index < tensors.count; index++)
        norms[index] = ebb_vector_norm(tensors.items[index], norm_type, EBB_ALL_DIMS, false);
    ebb_tensor joined =
        norms ? ebb_stack((ebb_tensors){norms, tensors.count}, 0) : ebb_failed(call->context);
    release_handles(call->context, norms, tensors.count);
    return ebb_vector_norm(joined, norm_type, EBB_ALL_DIMS, false);
}

COMPOSITE_OP(clip_coefficient, KEEPS_SIZES,
             "The factor, in float64, that brings a norm down to max_norm: min(max_norm / (norm + "
             "1e-6), 1).",
             TENSOR(norm), REAL(max_norm, 1))
{
    ebb_tensor divisor = ebb_add_scalar(ebb_cast(norm, EBB_FLOAT64), 1e-6);
    ebb_tensor ratio = ebb_div(scalar_beside(divisor, max_norm), divisor);
    return ebb_clamp(ratio, EBB_NONE, scalar_beside(ratio, 1));
}
