/* The arithmetic of gradient clipping by global norm (Pascanu et al., 2013). */
#include <math.h>

#include "ops/common/composite.h"

/* The norm of 16-bit gradients may be too large for their dtype, so it is float32. */
static ebb_tensor wide_norm(ebb_context *context, ebb_tensor x, double order)
{
    if (!is_narrow(ebb_dtype_of(x)))
        return ebb_vector_norm(x, order, EBB_ALL_DIMS, false);
    if (order == 0)
        return ebb_cast(ebb_sum(ebb_ne_scalar(x, 0)), EBB_FLOAT32);
    if (isinf(order))
        return ebb_cast(ebb_vector_norm(x, order, EBB_ALL_DIMS, false), EBB_FLOAT32);
    return APPLY(power_norm,
                 EBB_VALUES({.integers = EBB_ALL_DIMS}, {.flag = false}, {.real = order}), x,
                 ebb_zeros(context, EBB_SCALAR_SHAPE, EBB_FLOAT32));
}

COMPOSITE_OP(
    total_norm, 0,
    "The norm of all the tensors' elements, as if they were one vector, in at least float32.",
    TENSORS(tensors), REAL(norm_type, 2))
{
    ebb_tensor *norms = allocate_handles(call->context, tensors.count);
    for (int index = 0; norms && index < tensors.count; index++)
        norms[index] = wide_norm(call->context, tensors.items[index], norm_type);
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
