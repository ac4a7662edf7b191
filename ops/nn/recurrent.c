/* LSTM and GRU as stacks of layers, and as cells, which are layers of one step. */
#include <stdlib.h>

#include "ops/nn/recurrent_layer.h"

/* The inputs begin with `x` and the states, of which a GRU has one, and go on with these four for
 * each layer and direction. The outputs are the result and the states; a cell's are only the
 * states. */
enum { FIRST_STATE = X + 1, WEIGHT_COUNT = 4 };
enum { DROPOUT, TRAINING, BIDIRECTIONAL, BATCH_FIRST };

static int state_count(const ebb_op *op)
{
    return is_lstm(op->user_data) ? 2 : 1;
}

/* Replaces the first states by the last ones, and returns the hidden state after each step. */
static ebb_tensor run_layer(const ebb_call *call, ebb_tensor x, const ebb_tensor *weights,
                            ebb_tensor *states, bool reverse)
{
    ebb_tensor results[LAST_CELL + 1] = {0};
    ebb_tensors inputs =
        EBB_TENSORS(x, weights[0], weights[1], weights[2], weights[3], states[0], states[1]);
    inputs.count -= 2 - state_count(call->op);
    apply_into(call->op->user_data, inputs, EBB_VALUES({.flag = reverse}), results,
               GATES + state_count(call->op));
    ebb_consume(results[GATES]);
    states[0] = ebb_select(ebb_borrow(results[STATES]), 0, reverse ? 0 : -1);
    states[1] = results[LAST_CELL];
    return results[STATES];
}

static ebb_tensor with_batch(ebb_tensor x, int dim, bool batched)
{
    return batched || ebb_is_none(x) ? x : ebb_unsqueeze(x, dim);
}

static ebb_tensor as_given(ebb_tensor x, int dim, bool batched)
{
    return batched ? x : ebb_squeeze(x, EBB_INTEGERS(dim));
}

static ebb_status check_ranks(const ebb_call *call, int batched_rank)
{
    TRY(ebbi_expect_rank(call, X, batched_rank - 1, batched_rank));
    int rank = call->inputs[X]->shape.rank;
    for (int input = FIRST_STATE; input < FIRST_STATE + state_count(call->op); input++)
        if (call->inputs[input])
            TRY(ebbi_expect_rank(call, input, rank, rank));
    return EBB_OK;
}

static ebb_status cell_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    TRY(check_ranks(call, 2));
    bool batched = call->inputs[X]->shape.rank == 2;
    int count = state_count(call->op);
    ebb_tensor states[2] = {0};
    for (int state = 0; state < count; state++)
        states[state] = with_batch(inputs[FIRST_STATE + state], 0, batched);
    ebb_tensor step = ebb_unsqueeze(with_batch(inputs[X], 0, batched), 0);
    states[0] = ebb_squeeze(run_layer(call, step, inputs + FIRST_STATE + count, states, false),
                            EBB_INTEGERS(0));
    for (int state = 0; state < count; state++)
        outputs[state] = as_given(states[state], 0, batched);
    return EBB_OK;
}

static ebb_status count_layers(const ebb_call *call, int *count)
{
    int weights = call->input_count - FIRST_STATE - state_count(call->op);
    int per_layer = WEIGHT_COUNT * (1 + call->attributes[BIDIRECTIONAL].flag);
    *count = weights / WEIGHT_COUNT;
    if (weights % per_layer != 0)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "weights",
                          "there are %d, and each layer has %d", weights, per_layer);
    for (int input = FIRST_STATE; input < FIRST_STATE + state_count(call->op); input++)
        if (call->inputs[input] && call->inputs[input]->shape.sizes[0] != *count)
            return ebb_reject(
                call, EBB_ERROR_SHAPE, call->op->inputs[input].name,
                "it is %s, and must have one entry for each of %d layers and directions",
                SHAPE_TEXT(call->inputs[input]->shape), *count);
    return EBB_OK;
}

static ebb_status stack_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    int count = 0, states = state_count(call->op),
        directions = 1 + call->attributes[BIDIRECTIONAL].flag;
    TRY(check_ranks(call, 3));
    TRY(count_layers(call, &count));
    bool batched = call->inputs[X]->shape.rank == 3,
         swapped = batched && call->attributes[BATCH_FIRST].flag;
    ebb_tensor *last = ebb_scratch(call, 2 * (int64_t)count, sizeof *last);
    ebb_tensor x = swapped ? ebb_transpose(inputs[X], 0, 1) : with_batch(inputs[X], 1, batched),
               sides[2];
    for (int index = 0; last && index < count; index++) {
        int side = index % directions;
        ebb_tensor own[2] = {0};
        for (int state = 0; state < states; state++)
            if (call->inputs[FIRST_STATE + state])
                own[state] = with_batch(
                    ebb_select(ebb_borrow(inputs[FIRST_STATE + state]), 0, index), 0, batched);
        if (index > 0 && side == 0)
            x = ebb_dropout(x, call->attributes[DROPOUT].real, call->attributes[TRAINING].flag);
        sides[side] = run_layer(call, ebb_borrow_if(x, side + 1 < directions),
                                inputs + FIRST_STATE + states + (ptrdiff_t)index * WEIGHT_COUNT,
                                own, side == 1);
        last[index] = ebb_clone(own[0]); /* a view would hold all the steps */
        last[count + index] = own[1];
        if (side + 1 == directions)
            x = side ? ebb_cat((ebb_tensors){sides, 2}, -1) : sides[0];
    }
    outputs[0] = swapped ? ebb_transpose(x, 0, 1) : as_given(x, 1, batched);
    for (int state = 0; last && state < states; state++)
        outputs[1 + state] = as_given(
            ebb_stack((ebb_tensors){last + (ptrdiff_t)state * count, count}, 0), 1, batched);
    return EBB_OK;
}

/* clang-format off */
#define STATE(name) {name, EBB_DISPENSABLE}
#define CELL_WEIGHTS {"input_weight"}, {"hidden_weight"}, STATE("input_bias"), STATE("hidden_bias")
#define STACK_WEIGHTS {"weights", EBB_VARIADIC | EBB_DISPENSABLE}
#define STACK_ATTRIBUTES \
    { \
        [DROPOUT] = {"dropout", EBB_ATTRIBUTE_REAL}, \
        [TRAINING] = {"training", EBB_ATTRIBUTE_FLAG}, \
        [BIDIRECTIONAL] = {"bidirectional", EBB_ATTRIBUTE_FLAG}, \
        [BATCH_FIRST] = {"batch_first", EBB_ATTRIBUTE_FLAG}, \
    }
/* clang-format on */

const ebb_op ebbi_op_lstm_cell = {
    .name = "lstm_cell",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}, STATE("hidden"), STATE("cell"), CELL_WEIGHTS},
    .outputs = {{"hidden"}, {"cell"}},
    .compose = cell_compose,
    .user_data = (void *)&ebbi_op_lstm_layer,
    .doc = "One step of an LSTM.",
};

const ebb_op ebbi_op_gru_cell = {
    .name = "gru_cell",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}, STATE("hidden"), CELL_WEIGHTS},
    .compose = cell_compose,
    .user_data = (void *)&ebbi_op_gru_layer,
    .doc = "One step of a GRU.",
};

const ebb_op ebbi_op_lstm = {
    .name = "lstm",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}, STATE("hidden"), STATE("cell"), STACK_WEIGHTS},
    .outputs = {{"output"}, {"hidden"}, {"cell"}},
    .attributes = STACK_ATTRIBUTES,
    .compose = stack_compose,
    .user_data = (void *)&ebbi_op_lstm_layer,
    .doc = "A stack of LSTM layers, with four weights for each layer and direction.",
};

const ebb_op ebbi_op_gru = {
    .name = "gru",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"x"}, STATE("hidden"), STACK_WEIGHTS},
    .outputs = {{"output"}, {"hidden"}},
    .attributes = STACK_ATTRIBUTES,
    .compose = stack_compose,
    .user_data = (void *)&ebbi_op_gru_layer,
    .doc = "A stack of GRU layers, with four weights for each layer and direction.",
};

ebb_recurrent_state ebb_lstm_cell(ebb_tensor x, ebb_recurrent_state state,
                                  ebb_recurrent_weights weights)
{
    state.hidden =
        ebbi_apply_for_two(&ebbi_op_lstm_cell,
                           EBB_TENSORS(x, state.hidden, state.cell, weights.input, weights.hidden,
                                       weights.input_bias, weights.hidden_bias),
                           NULL, &state.cell);
    return state;
}

ebb_tensor ebb_gru_cell(ebb_tensor x, ebb_tensor hidden, ebb_recurrent_weights weights)
{
    return APPLY(gru_cell, NULL, x, hidden, weights.input, weights.hidden, weights.input_bias,
                 weights.hidden_bias);
}

static ebb_tensor run_stack(const ebb_op *op, ebb_tensor x, ebb_recurrent_state *state,
                            const ebb_recurrent_weights *weights, int count,
                            ebb_recurrent_options options)
{
    ebb_context *context = ebb_context_of(x);
    count = weights ? (int)minimum(maximum(count, 0), INT32_MAX / 8) : 0;
    ebb_tensor *flat = calloc((size_t)count * WEIGHT_COUNT + 1, sizeof *flat), *next = flat;
    if (!flat)
        ebb_fail(context, EBB_ERROR_MEMORY, op->name, NULL, "out of memory");
    for (int layer = 0; layer < count; layer++) {
        const ebb_recurrent_weights *own = &weights[layer];
        const ebb_tensor parts[] = {own->input, own->hidden, own->input_bias, own->hidden_bias};
        for (int part = 0; part < WEIGHT_COUNT; part++)
            if (flat)
                *next++ = parts[part];
            else
                ebb_consume(parts[part]);
    }
    ebb_tensor results[3] = {0};
    ebb_tensor first[] = {x, state ? state->hidden : EBB_NONE, state ? state->cell : EBB_NONE};
    ebbi_apply_joined(op, (ebb_tensors){first, FIRST_STATE + state_count(op)},
                      (ebb_tensors){flat, count * WEIGHT_COUNT},
                      EBB_VALUES({.real = options.dropout}, {.flag = options.training},
                                 {.flag = options.bidirectional}, {.flag = options.batch_first}),
                      (ebb_apply_options){.outputs = results, 1 + (state ? state_count(op) : 0)});
    free(flat);
    if (state)
        *state = (ebb_recurrent_state){results[1], op == &ebbi_op_lstm ? results[2] : state->cell};
    return results[0];
}

ebb_tensor ebb_lstm(ebb_tensor x, ebb_recurrent_state *state, const ebb_recurrent_weights *weights,
                    int count, ebb_recurrent_options options)
{
    return run_stack(&ebbi_op_lstm, x, state, weights, count, options);
}

ebb_tensor ebb_gru(ebb_tensor x, ebb_recurrent_state *state, const ebb_recurrent_weights *weights,
                   int count, ebb_recurrent_options options)
{
    return run_stack(&ebbi_op_gru, x, state, weights, count, options);
}
