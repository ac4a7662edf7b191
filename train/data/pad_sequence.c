#include <stdlib.h>

#include "ebbgrad/ebbgrad.h"

static ebb_tensor pad_to(ebb_tensor sequence, int64_t length, double padding)
{
    int64_t amounts[2 * EBB_MAX_RANK] = {0};
    int count = 2 * ebb_rank(sequence);
    /* This refuses a padding that the dtype cannot hold. */
    ebb_free(ebb_full(ebb_context_of(sequence), EBB_SCALAR_SHAPE, padding, ebb_dtype_of(sequence)));
    if (count > 0)
        amounts[count - 1] = length - ebb_size(sequence, 0);
    return ebb_pad(ebb_borrow(sequence), (ebb_integers){amounts, count}, EBB_PAD_CONSTANT, padding);
}

ebb_tensor ebb_pad_sequence(ebb_tensors sequences, bool batch_first, double padding)
{
    int count = sequences.items && sequences.count > 0 ? sequences.count : 0;
    ebb_context *context = count ? ebb_context_of(sequences.items[0]) : NULL;
    int64_t longest = 0;
    for (int index = 0; index < count; index++) {
        if (ebb_rank(sequences.items[index]) == 0)
            ebb_fail(context, EBB_ERROR_SHAPE, "pad_sequence", "sequences",
                     "number %d has no length", index);
        int64_t length = ebb_size(sequences.items[index], 0);
        longest = length > longest ? length : longest;
    }
    ebb_tensor *padded = calloc((size_t)count + 1, sizeof *padded);
    if (!padded)
        ebb_fail(context, EBB_ERROR_MEMORY, "pad_sequence", NULL, "out of memory");
    for (int index = 0; padded && index < count; index++)
        padded[index] = pad_to(sequences.items[index], longest, padding);
    for (int index = 0; index < count; index++)
        ebb_consume(sequences.items[index]);
    ebb_tensor result = padded && count ? ebb_stack((ebb_tensors){padded, count}, !batch_first)
                                        : ebb_failed(context);
    free(padded);
    return result;
}
