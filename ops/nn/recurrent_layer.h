/* What the ops of one LSTM or GRU layer, in one direction, share with their formulas and their
 * users.
 *
 * A layer saves its gates, and no state of any step. The gates are an output with a gradient, so a
 * formula that reads them can be differentiated without the biases' data.
 */
#ifndef OPS_NN_RECURRENT_LAYER_H
#define OPS_NN_RECURRENT_LAYER_H

#include "ops/elementwise/elementwise.h"

/* A GRU has no last input and no last output. */
enum { X, INPUT_WEIGHT, HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS, FIRST_HIDDEN, FIRST_CELL };
enum { STATES, GATES, LAST_CELL };
enum { REVERSE };

/* What going back through the steps gives, as the fused op's outputs or from primitive ops. */
enum { OF_GATES, STATES_BEFORE, OF_HIDDEN, OF_CELL, UNROLLED_COUNT };

/* Those, in primitive ops. */
void ebbi_unroll_backward(ebb_backward_call *call, ebb_tensor *results);

static inline bool is_lstm(const ebb_op *layer)
{
    return layer == &ebbi_op_lstm_layer;
}

/* An LSTM's first hidden state counts only as what the weight was multiplied by. */
static inline ebb_tensor first_hidden_if_read(ebb_backward_call *call)
{
    return !is_lstm(call->op) || ebb_wants_gradient(call, HIDDEN_WEIGHT)
               ? lent_input(call, FIRST_HIDDEN)
               : EBB_NONE;
}

#endif
