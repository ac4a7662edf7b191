/* What ops with no data as input share. Attributes come in the order of PyTorch's arguments. */
#ifndef OPS_CREATION_CREATION_H
#define OPS_CREATION_CREATION_H

#include "ops/common/common.h"

/* clang-format off */
#define SHAPE_ATTRIBUTE {"shape", EBB_ATTRIBUTE_SIZES, .required = true}
#define DTYPE_ATTRIBUTE {"dtype", EBB_ATTRIBUTE_DTYPE, {.dtype = EBB_FLOAT32}}
#define LIKE_INPUT {{"like", EBB_SHAPE_ONLY}}
/* clang-format on */

/* The output has the shape that the attribute `sizes` gives. */
static inline ebb_status describe(ebb_call *call, int sizes, ebb_dtype dtype)
{
    ebb_shape *shape = &call->outputs[0]->shape;
    call->outputs[0]->dtype = dtype;
    TRY(ebbi_shape_attribute(call, sizes, shape));
    return ebbi_check_open_shape(call->context, call->op->name, "shape", shape);
}

static inline ebb_tensor create(ebb_context *context, const ebb_op *op, const ebb_value *attributes)
{
    return ebb_apply_with(op, (ebb_tensors){0}, attributes,
                          &(ebb_apply_options){.context = context});
}

#endif
