/* Going back through a layer's steps in primitive ops, for a backward that is recorded. It is the
 * one formula that loops over a size. Every tensor here is borrowed. */
#include "ops/kernels/recurrence.h"
#include "ops/nn/recurrent_layer.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT };
enum { RESET, UPDATE, SHARE = CANDIDATE + 1 };

struct unrolling {
    ebb_backward_call *call;
    int64_t steps;
    ebb_tensor gates, weight;
    ebb_tensor of_hidden, of_cell;
    /* By turn, which is the order of forward. The first two have one more, for after the last. */
    ebb_tensor *hidden, *cell, *of_gates;
};

static int64_t step_of(const struct unrolling *layer, int64_t turn)
{
    return layer->call->attributes[REVERSE].flag ? layer->steps - 1 - turn : turn;
}

static void split_gates(const struct unrolling *layer, ebb_tensor all, int64_t turn,
                        ebb_tensor *parts)
{
    ebb_chunk(ebb_select(all, 0, step_of(layer, turn)), GATES_PER_STEP, -1, parts);
    for (int part = 0; part < GATES_PER_STEP; part++)
        parts[part] = ebb_borrow(parts[part]);
}

static void advance(struct unrolling *layer, int64_t turn)
{
    ebb_tensor gate[GATES_PER_STEP], hidden;
    split_gates(layer, layer->gates, turn, gate);
    if (is_lstm(layer->call->op)) {
        layer->cell[turn + 1] = ebb_borrow(ebb_add(ebb_mul(gate[FORGET], layer->cell[turn]),
                                                   ebb_mul(gate[INPUT], gate[CANDIDATE])));
        hidden = ebb_mul(gate[OUTPUT], ebb_tanh(layer->cell[turn + 1]));
    } else {
        hidden = ebb_add(ebb_mul(ebb_sub(layer->hidden[turn], gate[CANDIDATE]), gate[UPDATE]),
                         gate[CANDIDATE]);
    }
    layer->hidden[turn + 1] = ebb_borrow(hidden);
}

/* `of` starts as the gates' gradients from outside. This adds `more`, and goes through the
 * activation. */
static void through_gate(const ebb_tensor *gate, ebb_tensor *of, int part, ebb_tensor more)
{
    const ebb_op *op = part == CANDIDATE ? &ebbi_op_tanh_backward : &ebbi_op_sigmoid_backward;
    of[part] = ebb_borrow(ebb_apply(op, EBB_TENSORS(ebb_add(of[part], more), gate[part]), NULL));
}

static ebb_tensor lstm_step_back(struct unrolling *layer, int64_t turn, const ebb_tensor *gate,
                                 ebb_tensor *of, ebb_tensor of_hidden)
{
    ebb_tensor squashed = ebb_borrow(ebb_tanh(layer->cell[turn + 1]));
    ebb_tensor of_cell = ebb_borrow(ebb_add(
        layer->of_cell, APPLY(tanh_backward, NULL, ebb_mul(of_hidden, gate[OUTPUT]), squashed)));
    through_gate(gate, of, INPUT, ebb_mul(of_cell, gate[CANDIDATE]));
    through_gate(gate, of, FORGET, ebb_mul(of_cell, layer->cell[turn]));
    through_gate(gate, of, CANDIDATE, ebb_mul(of_cell, gate[INPUT]));
    through_gate(gate, of, OUTPUT, ebb_mul(of_hidden, squashed));
    layer->of_cell = ebb_mul(of_cell, gate[FORGET]);
    return ebb_matmul(ebb_cat((ebb_tensors){of, GATES_PER_STEP}, -1), layer->weight);
}

static ebb_tensor gru_step_back(struct unrolling *layer, int64_t turn, const ebb_tensor *gate,
                                ebb_tensor *of, ebb_tensor of_hidden)
{
    through_gate(gate, of, CANDIDATE, ebb_mul(of_hidden, complement(gate[UPDATE])));
    through_gate(gate, of, RESET, ebb_mul(of[CANDIDATE], gate[SHARE]));
    through_gate(gate, of, UPDATE,
                 ebb_mul(of_hidden, ebb_sub(layer->hidden[turn], gate[CANDIDATE])));
    of[SHARE] = ebb_borrow(ebb_add(of[SHARE], ebb_mul(of[CANDIDATE], gate[RESET])));
    ebb_tensor through_weight =
        ebb_matmul(ebb_cat(EBB_TENSORS(of[RESET], of[UPDATE], of[SHARE]), -1), layer->weight);
    return ebb_add(through_weight, ebb_mul(of_hidden, gate[UPDATE]));
}

static void step_back(struct unrolling *layer, int64_t turn)
{
    ebb_backward_call *call = layer->call;
    ebb_tensor gate[GATES_PER_STEP], of[GATES_PER_STEP];
    split_gates(layer, layer->gates, turn, gate);
    split_gates(layer, lent_gradient(call, GATES), turn, of);
    ebb_tensor of_hidden =
        ebb_add(layer->of_hidden, ebb_select(lent_gradient(call, STATES), 0, step_of(layer, turn)));
    layer->of_hidden = (is_lstm(call->op) ? lstm_step_back : gru_step_back)(layer, turn, gate, of,
                                                                            ebb_borrow(of_hidden));
    layer->of_gates[turn] = ebb_cat((ebb_tensors){of, GATES_PER_STEP}, -1);
}

static ebb_tensor stack_by_step(const struct unrolling *layer, const ebb_tensor *by_turn)
{
    ebb_tensor stacked = ebb_stack((ebb_tensors){by_turn, (int)layer->steps}, 0);
    return layer->call->attributes[REVERSE].flag ? ebb_flip(stacked, EBB_INTEGERS(0)) : stacked;
}

static ebb_tensor or_else(ebb_tensor x, ebb_tensor absent)
{
    return ebb_is_none(x) ? absent : x;
}

void ebbi_unroll_backward(ebb_backward_call *call, ebb_tensor *results)
{
    struct unrolling layer = {call, .gates = ebb_borrow(ebb_saved_output(call, GATES)),
                              lent_input(call, HIDDEN_WEIGHT)};
    int64_t steps = layer.steps = ebb_size(layer.gates, 0), room = 3 * steps + 2;
    layer.hidden = allocate_handles(call->context, room);
    if (!layer.hidden)
        return;
    layer.cell = layer.hidden + steps + 1;
    layer.of_gates = layer.cell + steps + 1;
    ebb_tensor zeros = layer.of_hidden =
        ebb_borrow(ebb_zeros_like(ebb_select(lent_gradient(call, STATES), 0, 0)));
    layer.hidden[0] = or_else(first_hidden_if_read(call), zeros);
    if (is_lstm(call->op)) {
        layer.cell[0] = or_else(lent_input(call, FIRST_CELL), zeros);
        layer.of_cell = lent_gradient(call, LAST_CELL);
    }
    for (int64_t turn = 0; turn < steps; turn++)
        advance(&layer, turn);
    for (int64_t turn = steps; turn-- > 0;)
        step_back(&layer, turn);
    results[OF_GATES] = stack_by_step(&layer, layer.of_gates);
    results[STATES_BEFORE] = stack_by_step(&layer, layer.hidden);
    results[OF_HIDDEN] = layer.of_hidden;
    results[OF_CELL] = layer.of_cell;
    release_handles(call->context, layer.hidden, room);
}
