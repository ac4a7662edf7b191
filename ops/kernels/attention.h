/* Fused scaled dot-product attention, O = dropout(softmax(scale Q K^T + mask)) V, and its
 * gradients.
 *
 * As in flash attention, scores exist only for one tile of queries at a time. The kernel skips the
 * keys that a causal mask hides from the whole tile, and in backward it recomputes the
 * probabilities and redraws the dropout mask.
 *
 * Unlike flash attention, the kernel does not tile the keys. A tile of at most 48 queries meets all
 * of its keys at once, so each row's softmax is an ordinary one. There is no online softmax and no
 * rescaling, and backward needs neither a saved log-sum-exp nor the output. The price is that a
 * thread's scratch grows linearly with the number of keys.
 *
 * 16-bit operands are widened into scratch: a head's keys and values, and a tile's queries. */
#ifndef OPS_KERNELS_ATTENTION_H
#define OPS_KERNELS_ATTENTION_H

#include "ops/kernels/random.h"

/* All arrays have the same rank, and are [..., group, rows, columns]. `group` counts the query
 * heads that share one head of keys and values (grouped-query attention), so it is 1 in `key` and
 * `value`. Other leading sizes of 1 broadcast to those of `output`. The matrices of `query`, `key`,
 * `value` and `output` are row-major or column-major. */
struct attention {
    ebb_array query, key, value;
    ebb_array mask;   /* with no data if there is none */
    ebb_array output; /* in backward, its gradient */
    /* Backward's results dQ, dK and dV: contiguous, with nothing broadcast. One that is not wanted
     * has no data. */
    ebb_array of_query, of_key, of_value;
    bool backward, causal;
    int64_t causal_offset; /* how many keys come before the first query's own */
    double scale;
    struct draw dropout; /* gives the mask that the dropout op would, on all probabilities */
};

/* How many elements of scratch ebbi_attend needs, in the dtype that it computes in. */
int64_t ebbi_attention_scratch(struct machine machine, const struct attention *attention);

void ebbi_attend(struct machine machine, const struct attention *attention, void *scratch);

#endif
