/* LSTM and GRU. They treat their arguments as network.h says. Gates are in PyTorch's order: an
 * LSTM has 4 and a GRU 3. The batch dimension may be missing, from `x` and the states alike. */
#ifndef EBBGRAD_RECURRENT_H
#define EBBGRAD_RECURRENT_H

#include "base.h"

/* The weights of one layer in one direction. Either bias may be EBB_NONE. */
typedef struct ebb_recurrent_weights {
    ebb_tensor input;       /* [gates * width, in] */
    ebb_tensor hidden;      /* [gates * width, width] */
    ebb_tensor input_bias;  /* [gates * width] */
    ebb_tensor hidden_bias; /* [gates * width] */
} ebb_recurrent_weights;

/* EBB_NONE stands for zeros. A GRU has no cell. */
typedef struct ebb_recurrent_state {
    ebb_tensor hidden, cell;
} ebb_recurrent_state;

/* One step, from x [batch, in] and states [batch, width] to the next states. */
EBB_API ebb_recurrent_state ebb_lstm_cell(ebb_tensor x, ebb_recurrent_state state,
                                          ebb_recurrent_weights weights);
EBB_API ebb_tensor ebb_gru_cell(ebb_tensor x, ebb_tensor hidden, ebb_recurrent_weights weights);

typedef struct ebb_recurrent_options {
    double dropout; /* between layers, if `training` */
    bool training;
    bool bidirectional;
    bool batch_first; /* in `x` and the result, and not in the states */
} ebb_recurrent_options;

/* x [steps, batch, in] gives the last layer's [steps, batch, directions * width]. `weights` lists
 * `count` = layers * directions of them, each layer's forward one first. Unless `state` is NULL,
 * its [count, batch, width] tensors are consumed as the first states, and replaced by the last
 * ones. */
EBB_API ebb_tensor ebb_lstm(ebb_tensor x, ebb_recurrent_state *state,
                            const ebb_recurrent_weights *weights, int count,
                            ebb_recurrent_options options);
EBB_API ebb_tensor ebb_gru(ebb_tensor x, ebb_recurrent_state *state,
                           const ebb_recurrent_weights *weights, int count,
                           ebb_recurrent_options options);

#endif
