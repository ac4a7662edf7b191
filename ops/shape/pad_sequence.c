/* Padding sequences of several lengths into one batch. */
#include "ops/common/composite.h"

typedef enum { RIGHT, LEFT } side;
static const char *const sides[] = {[RIGHT] = "right", [LEFT] = "left", NULL};

/* EBB_UNKNOWN_SIZE if any length is. */
static int64_t longest_length(const ebb_call *call)
{
    int64_t longest = 0;
    for (int index = 0; index < call->input_count && is_known(longest); index++) {
        int64_t length = call->inputs[index]->shape.sizes[0];
        longest = is_known(length) ? maximum(longest, length) : length;
    }
    return longest;
}

COMPOSITE_DESCRIPTOR(pad_sequence, 0,
                     "Pads sequences [length, ...] to the longest one's length, and stacks them as "
                     "[longest, count, ...], or with batch_first as [count, longest, ...].",
                     TENSORS(sequences), REAL(padding_value, 0), FLAG(batch_first, false),
                     CHOICE(padding_side, side, sides))
{
    for (int index = 0; index < sequences.count; index++)
        REQUIRE(call->inputs[index]->shape.rank > 0, EBB_ERROR_SHAPE, "sequences",
                "number %d has no length", index);
    int64_t longest = longest_length(call);
    ebb_tensor *padded = allocate_handles(call->context, sequences.count);
    for (int index = 0; padded && index < sequences.count; index++) {
        const ebb_array *sequence = call->inputs[index];
        int64_t amounts[2 * EBB_MAX_RANK] = {0};
        int count = 2 * sequence->shape.rank;
        if (!is_known(longest)) { /* in shape inference, where only that length matters */
            padded[index] = ebb_narrow(sequences.items[index], 0, 0, longest);
            continue;
        }
        amounts[count - 1 - (padding_side == LEFT)] = longest - sequence->shape.sizes[0];
        /* This refuses a value that the dtype cannot hold. */
        ebb_free(ebb_full(call->context, EBB_SCALAR_SHAPE, padding_value, sequence->dtype));
        padded[index] = ebb_pad(sequences.items[index], (ebb_integers){amounts, count},
                                EBB_PAD_CONSTANT, padding_value);
    }
    ebb_tensor batch = padded ? ebb_stack((ebb_tensors){padded, sequences.count}, !batch_first)
                              : ebb_failed(call->context);
    release_handles(call->context, padded, sequences.count);
    return batch;
}

ebb_tensor ebb_pad_sequence(ebb_tensors sequences, bool batch_first, double padding)
{
    return ebb_apply(&ebbi_op_pad_sequence, sequences,
                     EBB_VALUES({.real = padding}, {.flag = batch_first}, {.integer = RIGHT}));
}
