/* Calling any registered op from a script. A host fills an op_call from its own values, by the
 * descriptor, and this does the rest. So a new op needs no binding code. */
#ifndef HOSTS_COMMON_OP_CALL_H
#define HOSTS_COMMON_OP_CALL_H

#include <ebbgrad/ebbgrad.h>

enum { SHORT_LIST = 32, MAX_PARAMETERS = EBB_MAX_SLOTS + EBB_MAX_ATTRIBUTES };

/* An op's parameters are its inputs and then its attributes. */
struct signature {
    int inputs, attributes;
    int outputs; /* those that a script gets; with a variadic one, the script gets a list */
    bool lists_outputs;
    uint8_t parameter_at[MAX_PARAMETERS]; /* by the position of its argument in a call */
};

struct signature signature_of(const ebb_op *op);

const char *parameter_name(const ebb_op *op, struct signature signature, int parameter);

/* An input: a tensor, a plain number, or with OPERAND_ABSENT nothing. */
struct operand {
    enum { OPERAND_ABSENT, OPERAND_TENSOR, OPERAND_BOOL, OPERAND_INTEGER, OPERAND_REAL } kind;
    bool moved; /* the script gave the kept handle up */
    ebb_tensor tensor;
    int64_t integer;
    double real;
};

/* Whether a slot takes a plain number in place of a tensor. */
static inline bool takes_numbers(const ebb_slot *slot)
{
    return slot->flags & (EBB_PROMOTED | EBB_NUMBER) && !(slot->flags & EBB_VARIADIC);
}

static inline const ebb_slot *slot_of_operand(const ebb_op *op, struct signature signature,
                                              int operand)
{
    return &op->inputs[operand < signature.inputs ? operand : signature.inputs - 1];
}

struct op_call {
    const ebb_op *op;
    struct signature signature;
    bool in_place;
    int64_t first_index;     /* what the host counts from, in EBB_INDICES slots */
    ebb_dtype default_dtype; /* the floating one, which integers become beside a real number */

    /* The host provides both arrays, with room for the operands. */
    struct operand *operands;
    ebb_tensor *handles;
    int operand_count;

    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    int64_t lists[EBB_MAX_ATTRIBUTES][SHORT_LIST]; /* the host finds room for a longer one */

    /* As many as the signature has, or as count_op_outputs says. The host provides the array. */
    ebb_tensor *outputs;
    int output_count;
};

/* For an op that lists its outputs. Negative on failure. */
int count_op_outputs(struct op_call *call);

/* Applies the op. Its outputs are then kept handles, but for the target of an in-place call, which
 * is left as it was given. On failure there is nothing to free. */
ebb_status run_op_call(ebb_context *context, struct op_call *call);

/* From counting at 1, where -1 is still the last and 0 is nothing. Consumes `indices`. */
ebb_tensor shift_from_end(const ebb_op *op, ebb_tensor indices);

/* How a host writes an op's parameters. */
struct spelling {
    const char *none, *falsehood, *truth; /* `none` also stands for a default that has no literal */
    int64_t first_index;
    const char *(*rename)(const char *parameter); /* optional */
};

/* An op's parameters with their defaults, as "(x, dim=0)". The caller frees it; NULL without
 * memory. */
char *describe_parameters(const ebb_op *op, const struct spelling *spelling);

#endif
