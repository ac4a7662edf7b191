/* One call of an op's own code, with what that code can ask for: scratch memory, and inputs that
 * are bitmasks or in files. Both apply/ and remat/ run kernels through it, and a kernel cannot tell
 * which. */
#ifndef AUTOGRAD_KERNEL_CALL_H
#define AUTOGRAD_KERNEL_CALL_H

#include "autograd/autograd.h"

/* An input or output. It holds a reference to `tensor` and to `copy`. */
struct operand {
    struct tensor *tensor; /* NULL for an omitted input */
    struct tensor *copy;   /* what the kernel reads in its place */
    struct tensor *pinned;
    const uint8_t *bits;     /* what the kernel reads, if the input stays packed */
    struct file_range *file; /* what the kernel reads, if the input is streamed */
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

/* Only such an input is ever streamed: a matrix that lies by rows or by columns, with no gaps. */
static inline bool is_dense_matrix(const ebb_array *array)
{
    const int64_t *sizes = array->shape.sizes, *strides = array->strides;
    return array->shape.rank == 2 && minimum(sizes[0], sizes[1]) > 1 &&
           maximum(sizes[0], sizes[1]) <= INT32_MAX &&
           ((strides[1] == 1 && strides[0] == sizes[1]) ||
            (strides[0] == 1 && strides[1] == sizes[0]));
}

/* For the kernel of a STREAMED input: whether it is in a file, and so has no data. */
static inline bool is_streamed(const ebb_call *call, int input)
{
    return ((const struct kernel_call *)call)->operands[input].file != NULL;
}

/* Some rows of a dense matrix, or columns if it lies by those. If it is streamed they are read into
 * `buffer`, or into new scratch if that is NULL, and else they stay where they are. Fails with
 * NULL.
 */
void *ebbi_input_rows(ebb_call *call, int input, int64_t first, int64_t count, void *buffer);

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
