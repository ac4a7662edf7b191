/* Scaled dot-product attention and its gradients.
 *
 * A tile is a few queries against all the keys that they may see. Its softmax is then whole, so
 * backward needs nothing from forward, and scratch grows with one length and not with both.
 */
#ifndef OPS_KERNELS_ATTENTION_H
#define OPS_KERNELS_ATTENTION_H

#include "ops/kernels/random.h"

/* Arrays are [..., group, rows, columns] and of one rank, with matrices that lie evenly. The
 * keys' and values' group has size 1. Other sizes of 1 broadcast to those of `output`. */
struct attention {
    ebb_array query, key, value;
    ebb_array mask;   /* with no data if there is none */
    ebb_array output; /* in backward, its gradient */
    /* Backward's results, contiguous and with nothing broadcast; with no data if not wanted. */
    ebb_array of_query, of_key, of_value;
    bool backward, causal;
    double scale;
    struct draw dropout; /* as the dropout op would draw it on all the probabilities */
};

/* How many elements of scratch ebbi_attend needs. */
int64_t ebbi_attention_scratch(struct machine machine, const struct attention *attention);

void ebbi_attend(struct machine machine, const struct attention *attention, void *scratch);

#endif
