/* The fused time loop of one LSTM or GRU layer, and its backpropagation through time.
 *
 * A step saves four vectors of `width` elements. For an LSTM they are the input, forget, candidate
 * and output gates. For a GRU they are the reset, update and candidate gates, and then the hidden
 * state's term of the candidate, W_hn h + b_hn. The states follow from the gates by elementwise
 * arithmetic, with no GEMM, so backward recomputes them and none is saved. */
#ifndef OPS_KERNELS_RECURRENCE_H
#define OPS_KERNELS_RECURRENCE_H

#include "ops/kernels/machine.h"

enum { GATES_PER_STEP = 4 };

/* All arrays are contiguous. The caller provides every [batch, width] array that the cell uses, as
 * zeros if it has nothing else. */
struct recurrence {
    ebb_dtype dtype;
    bool is_lstm, reverse, backward;
    int64_t steps, batch, width;
    const void *weight; /* W_hh, which multiplies the hidden state */
    const void *bias;   /* b_hh; forward only */
    /* [steps, batch, 4 * width]. Forward takes the input's projection here, and leaves the gates.
     * Backward takes the gates, and leaves the gradients of their pre-activations. */
    void *gates;
    /* [steps, batch, width]. Forward writes the hidden state after each step, and backward writes
     * the hidden state before each step. */
    void *states;
    const void *first_hidden, *first_cell;
    void *last_cell;      /* forward's result, and backward's scratch */
    const void *gradient; /* of the states, or NULL */
    /* Backward takes the last states' gradients here, and leaves those of the first states. */
    void *of_hidden, *of_cell;
};

/* How many elements of scratch ebbi_recur needs. */
int64_t ebbi_recurrence_scratch(struct machine machine, const struct recurrence *recurrence);

void ebbi_recur(struct machine machine, const struct recurrence *recurrence, void *scratch);

/* The arguments of a cell kernel: one sample at one step. "State" means an LSTM's cell state, or a
 * GRU's hidden state. */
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
    void (*advance)(const struct step *step); /* recomputes the state from saved gates */
    void (*backward)(const struct step *step);
};

struct recurrence_kernels {
    struct cell_kernels lstm, gru;
};

DECLARE_KERNELS(recurrence);

#endif
