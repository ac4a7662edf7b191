/* One call of an op's own code, with what that code can ask for: scratch memory, and inputs that
 * are bitmasks. Both apply/ and remat/ run kernels through it, and a kernel cannot tell which. */
#ifndef AUTOGRAD_KERNEL_CALL_H
#define AUTOGRAD_KERNEL_CALL_H

#include "autograd/autograd.h"

/* An input or output. It holds a reference to `tensor` and to `copy`. */
struct operand {
    struct tensor *tensor; /* NULL for an omitted input */
    struct tensor *copy;   /* what the kernel reads in its place */
    struct tensor *pinned;
    const uint8_t *bits;     /* what the kernel reads, if the input stays packed */
    struct content *content; /* an awaited input's; an output's until its kernel has run */
    const ebb_slot *slot;
    unsigned flags;
    bool needs_gradient;
    bool saved;      /* backward reads its data */
    bool saves_copy; /* because the call overwrites the original */
};

struct kernel_call {
    ebb_call call;            /* first, so that ebb_scratch and ebbi_input_bits can find the rest */
    struct operand *operands; /* the inputs, and then the outputs */
    struct scratch *scratch;  /* a list of the blocks that ebb_scratch gave */
};

/* For the kernel of a TAKES_BITS input: the input's bitmask, or NULL if it has its elements. An
 * input with a bitmask has output 0's strides, and its offset counts bits. */
const uint8_t *ebbi_input_bits(const ebb_call *call, int input);

/* For a kernel that works in rounds: the second frees the scratch that was taken since the first.
 */
const void *ebbi_mark_scratch(const ebb_call *call);
void ebbi_free_scratch_since(ebb_call *call, const void *mark);

void ebbi_end_kernel_call(struct kernel_call *kernel, ebb_status status);

/* Follows each call of an op's own function, with the status that it returned. Frees the scratch,
 * and raises an error if the function failed and raised none. True if no error is pending. */
static inline bool accept_status(struct kernel_call *kernel, ebb_status status)
{
    if (status || kernel->scratch)
        ebbi_end_kernel_call(kernel, status);
    return !pending(kernel->call.context);
}

#endif
