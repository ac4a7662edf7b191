/* The dispatcher's entry for a tracer that looks inside a composite op. */
#ifndef AUTOGRAD_APPLY_UNTRACED_H
#define AUTOGRAD_APPLY_UNTRACED_H

#include "ebbgrad/op.h"

/* ebb_apply_with, but this call is not reported to the capture hooks. They stay on, and so get the
 * casts that promote its inputs and the ops that it applies. `options` is required. */
ebb_tensor ebbi_apply_untraced(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                               const ebb_value *attributes, const ebb_apply_options *options);

#endif
