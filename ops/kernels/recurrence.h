/* The steps of one LSTM or GRU layer, and their gradients.
 *
 * A step keeps four gates of `width` each: an LSTM's input, forget, candidate and output gates; a
 * GRU's reset, update and candidate gates, and then the hidden state's share of the candidate. The
 * states follow from those by a multiply and an add, so backward makes them again.
 */
#ifndef OPS_KERNELS_RECURRENCE_H
#define OPS_KERNELS_RECURRENCE_H

#include "ops/kernels/machine.h"

enum { KEPT_GATES = 4 };

/* All arrays are contiguous. What is `batch` by `width` is always there, as zeros if need be. */
struct recurrence {
    ebb_dtype dtype;
    bool is_lstm, reverse, backward;
    int64_t steps, batch, width;
    const void *weight; /* of the hidden state */
    const void *bias;   /* likewise; forward only */
    /* [steps, batch, 4 * width]. Forward finds the input's share in it. Backward turns the gates
     * into their gradients, from before the activations. */
    void *gates;
    /* [steps, batch, width]. Forward writes the hidden state after each step, backward that before.
     */
    void *states;
    const void *first_hidden, *first_cell;
    void *last_cell;           /* forward's result, and backward's scratch */
    const void *gradient;      /* of the states, or NULL */
    void *of_hidden, *of_cell; /* from the gradients of the last states to those of the first */
};

/* How many elements of scratch ebbi_recur needs. */
int64_t ebbi_recurrence_scratch(struct machine machine, const struct recurrence *recurrence);

void ebbi_recur(struct machine machine, const struct recurrence *recurrence, void *scratch);

/* One sample's part of one step. A state is an LSTM's cell or a GRU's hidden state. */
struct step {
    int64_t width;
    void *gates;
    const void *bias, *state_before;
    void *state_after; /* LSTM's backward leaves the hidden state here */
    void *hidden;      /* LSTM's forward result */
    const void *gradient;
    void *of_hidden, *of_cell;
};

struct cell_kernels {
    void (*forward)(const struct step *step);
    void (*advance)(const struct step *step); /* only the state, from finished gates */
    void (*backward)(const struct step *step);
};

struct recurrence_kernels {
    struct cell_kernels lstm, gru;
};

DECLARE_KERNELS(recurrence);

#endif
