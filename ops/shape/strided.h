/* Layouts as inputs of ops. */
#ifndef OPS_SHAPE_STRIDED_H
#define OPS_SHAPE_STRIDED_H

#include "ops/common/composite.h"

/* A temporary with this layout and no data, for the ops strided_view and add_view. */
ebb_tensor ebbi_layout_tensor(const ebb_call *call, const ebb_array *layout);

#endif
