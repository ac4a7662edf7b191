/* Reading op descriptors. */
#ifndef AUTOGRAD_DESCRIPTOR_H
#define AUTOGRAD_DESCRIPTOR_H

#include "ebbgrad/op.h"

/* A slot flag of built-in ops: the kernel asks ebbi_input_bits, and so needs no packed input
 * expanded.
 */
enum { TAKES_BITS = 1 << 30 };

/* The lengths of a descriptor's lists. */
struct arity {
    int inputs, outputs, attributes;
};

struct arity ebbi_arity(const ebb_op *op);

/* The slot for a call's input or output. A variadic slot stands for all from its place on. */
static inline const ebb_slot *input_slot(const ebb_op *op, struct arity arity, int input)
{
    return &op->inputs[input < arity.inputs ? input : arity.inputs - 1];
}

const ebb_slot *ebbi_output_slot(const ebb_op *op, struct arity arity, int output);

/* A slot's flags, with those that they imply. */
static inline unsigned slot_flags(const ebb_slot *slot)
{
    unsigned flags = slot->flags;
    if (flags & EBB_SHAPE_ONLY)
        flags |= EBB_NO_NEED_BUFFER | EBB_NO_GRADIENT | EBB_ANY_STRIDES;
    return flags & EBB_WRITTEN ? flags | EBB_ANY_STRIDES : flags;
}

static inline bool holds_list(ebb_attribute_type type)
{
    return type == EBB_ATTRIBUTE_INTEGERS || type == EBB_ATTRIBUTE_DIMS ||
           type == EBB_ATTRIBUTE_SIZES;
}

/* Checks that the descriptor can be applied, and that the call has as many slots as it may. */
ebb_status ebbi_check_descriptor(const ebb_call *call, struct arity arity);

/* Checks the call's attributes. If it has none, points it to `defaults`, which this fills. */
ebb_status ebbi_check_attributes(ebb_call *call, struct arity arity, ebb_value *defaults);

#endif
