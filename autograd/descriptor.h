/* Reading op descriptors, which are what PyTorch calls operator schemas. */
#ifndef AUTOGRAD_DESCRIPTOR_H
#define AUTOGRAD_DESCRIPTOR_H

#include "ebbgrad/op.h"

/* A slot flag of built-in ops: the kernel calls ebbi_input_bits, so a bitmask need not be
 * expanded for it. */
enum { TAKES_BITS = 1 << 30 };

/* Slot flags of built-in ops with one output, for a weight. */
enum {
    /* The kernel gets at this input through ebbi_input_rows, so it may stay in its file. */
    STREAMED = 1 << 27,
    /* With STREAMED: the kernel reads one row for each element of input 0. */
    READS_FEW_ROWS = 1 << 26,
};

/* Slot flags of built-in ops, whose kernels take any mix of float32 and 16-bit operands. A floating
 * result has the inputs' common dtype, unless one of these says otherwise. */
enum {
    GIVES_DTYPE = 1 << 29,   /* the results have this input's dtype, if the input is given */
    STAYS_FLOAT32 = 1 << 28, /* this output is never rounded to 16 bits */
};

/* Op flags of built-in ops, which tell a capture how output 0's sizes follow from input 0's. Shape
 * inference alone cannot say that two dynamic sizes are equal. EBB_OP_ELEMENTWISE says it too. */
enum {
    KEEPS_SIZES = 1 << 30,         /* every size is input 0's */
    KEEPS_LEADING_SIZES = 1 << 29, /* every size but output 0's last is */
    SWAPS_DIMS = 1 << 28,          /* with KEEPS_SIZES: attributes 0 and 1 name two that swap */
    DROPS_UNIT_DIMS = 1 << 27,     /* of the dimensions in attribute 0, those of size 1 go */
};

/* An op flag of built-in random ops: a call whose attribute 0, a probability, is 0 draws no key. So
 * validating a model does not change the numbers of a seeded run. */
enum { RANDOM_UNLESS_ZERO = 1 << 26 };

/* An op flag of built-in composite ops: the in-place form copies a new result to its target. */
enum { COPIES_BACK = 1 << 25 };

/* An op flag of built-in ops with one output: the kernel copies each input to its own part of the
 * output, and skips an input whose data is NULL. A rebuild then needs one input at a time. */
enum { JOINS_INPUTS = 1 << 19 };

/* The lengths of a descriptor's lists. */
struct arity {
    int inputs, outputs, attributes;
};

struct arity ebbi_arity(const ebb_op *op);

/* A hash set of the built-in descriptors, by address. They never change and tests have checked
 * them, so a call need not. The table is at most half full. */
enum { BUILT_IN_BITS = 10, BUILT_IN_BUCKETS = 1 << BUILT_IN_BITS };

struct built_in {
    const ebb_op *op; /* NULL in an empty bucket */
    struct arity arity;
    bool any_attributes_do; /* no value of theirs is malformed */
};

/* The bucket of `op`, or else the empty one that it would take. */
static inline struct built_in *find_built_in(struct built_in *table, const ebb_op *op)
{
    uint64_t bucket = (uint64_t)(uintptr_t)op * 0x9e3779b97f4a7c15u >> (64 - BUILT_IN_BITS);
    while (table[bucket].op && table[bucket].op != op)
        bucket = (bucket + 1) % BUILT_IN_BUCKETS;
    return &table[bucket];
}

void ebbi_note_built_in(struct built_in *table, const ebb_op *op);

/* The slot for a call's input or output. A variadic slot stands for all from its index on. */
static inline const ebb_slot *input_slot(const ebb_op *op, struct arity arity, int input)
{
    return &op->inputs[input < arity.inputs ? input : arity.inputs - 1];
}

static inline const ebb_slot *output_slot(const ebb_op *op, struct arity arity, int output)
{
    static const ebb_slot only_output = {.name = "output", .flags = EBB_NO_NEED_BUFFER};
    if (!op->outputs[0].name)
        return &only_output;
    return &op->outputs[output < arity.outputs ? output : arity.outputs - 1];
}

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
           type == EBB_ATTRIBUTE_SIZES || type == EBB_ATTRIBUTE_TEXT;
}

/* Checks that the descriptor can be applied, and that the call has as many slots as it may. */
ebb_status ebbi_check_descriptor(const ebb_call *call, struct arity arity);

/* Checks the call's attributes. If it has none, points it to `defaults`, which this fills. */
ebb_status ebbi_check_attributes(ebb_call *call, struct arity arity, ebb_value *defaults);

#endif
