/* The fused LSTM and GRU cells: the gates' elementwise arithmetic and its gradients, for one sample
 * at one step. ../recurrence.h gives the layout of the gates. */
#include "ops/kernels/recurrence.h"

#include "ops/kernels/vector/exponential.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT };
enum { RESET, UPDATE, HIDDEN_TERM = CANDIDATE + 1 };

/* The position of one SIMD vector, which is the same in each of a step's arrays. */
struct cursor {
    const struct step *step;
    int64_t index;
    int lanes;
};

INLINE vector get(struct cursor at, const void *array, int part)
{
    return load((const real *)array + part * at.step->width + at.index, at.lanes);
}

INLINE vector set(struct cursor at, void *array, int part, vector value)
{
    store((real *)array + part * at.step->width + at.index, value, at.lanes);
    return value;
}

INLINE vector gate(struct cursor at, int part)
{
    return get(at, at.step->gates, part);
}

INLINE vector set_gate(struct cursor at, int part, vector value)
{
    return set(at, at.step->gates, part, value);
}

INLINE vector biased(struct cursor at, int part)
{
    return gate(at, part) + get(at, at.step->bias, part);
}

INLINE vector hidden_gradient(struct cursor at)
{
    vector carried = get(at, at.step->of_hidden, 0);
    return at.step->gradient ? carried + get(at, at.step->gradient, 0) : carried;
}

INLINE vector through_sigmoid(vector gradient, vector result)
{
    return gradient * result * (1 - result);
}

INLINE vector through_tanh(vector gradient, vector result)
{
    return gradient * (1 - result * result);
}

INLINE vector lstm_advance_at(struct cursor at)
{
    return set(at, at.step->state_after, 0,
               multiply_add(gate(at, FORGET), get(at, at.step->state_before, 0),
                            gate(at, INPUT) * gate(at, CANDIDATE)));
}

INLINE void lstm_forward_at(struct cursor at)
{
    set_gate(at, INPUT, vector_sigmoid(biased(at, INPUT)));
    set_gate(at, FORGET, vector_sigmoid(biased(at, FORGET)));
    set_gate(at, CANDIDATE, vector_tanh(biased(at, CANDIDATE)));
    vector output = set_gate(at, OUTPUT, vector_sigmoid(biased(at, OUTPUT)));
    set(at, at.step->hidden, 0, output * vector_tanh(lstm_advance_at(at)));
}

INLINE void lstm_backward_at(struct cursor at)
{
    const struct step *step = at.step;
    vector input = gate(at, INPUT), forget = gate(at, FORGET);
    vector candidate = gate(at, CANDIDATE), output = gate(at, OUTPUT);
    vector squashed = vector_tanh(get(at, step->state_after, 0)), of_hidden = hidden_gradient(at);
    vector of_cell = get(at, step->of_cell, 0) + through_tanh(of_hidden * output, squashed);
    set(at, step->state_after, 0, output * squashed);
    set_gate(at, INPUT, through_sigmoid(of_cell * candidate, input));
    set_gate(at, FORGET, through_sigmoid(of_cell * get(at, step->state_before, 0), forget));
    set_gate(at, CANDIDATE, through_tanh(of_cell * input, candidate));
    set_gate(at, OUTPUT, through_sigmoid(of_hidden * squashed, output));
    set(at, step->of_cell, 0, of_cell * forget);
}

INLINE void gru_advance_at(struct cursor at)
{
    vector candidate = gate(at, CANDIDATE);
    set(at, at.step->state_after, 0,
        multiply_add(get(at, at.step->state_before, 0) - candidate, gate(at, UPDATE), candidate));
}

INLINE void gru_forward_at(struct cursor at)
{
    vector reset = set_gate(at, RESET, vector_sigmoid(biased(at, RESET)));
    set_gate(at, UPDATE, vector_sigmoid(biased(at, UPDATE)));
    vector hidden_term =
        set_gate(at, HIDDEN_TERM, gate(at, HIDDEN_TERM) + get(at, at.step->bias, CANDIDATE));
    set_gate(at, CANDIDATE, vector_tanh(multiply_add(reset, hidden_term, gate(at, CANDIDATE))));
    gru_advance_at(at);
}

INLINE void gru_backward_at(struct cursor at)
{
    vector reset = gate(at, RESET), update = gate(at, UPDATE), candidate = gate(at, CANDIDATE);
    vector of_hidden = hidden_gradient(at);
    vector of_candidate =
        set_gate(at, CANDIDATE, through_tanh(of_hidden * (1 - update), candidate));
    set_gate(at, RESET, through_sigmoid(of_candidate * gate(at, HIDDEN_TERM), reset));
    set_gate(at, UPDATE,
             through_sigmoid(of_hidden * (get(at, at.step->state_before, 0) - candidate), update));
    set_gate(at, HIDDEN_TERM, of_candidate * reset);
    set(at, at.step->of_hidden, 0, of_hidden * update);
}

/* The local copy of the step tells the compiler that no store changes its pointers. */
#define STEP_KERNEL(name)                                                         \
    static void name(const struct step *given)                                    \
    {                                                                             \
        const struct step step = *given;                                          \
        FOR_VECTORS(step.width, name##_at((struct cursor){&step, index, lanes})); \
    }

STEP_KERNEL(lstm_forward)
STEP_KERNEL(lstm_advance)
STEP_KERNEL(lstm_backward)
STEP_KERNEL(gru_forward)
STEP_KERNEL(gru_advance)
STEP_KERNEL(gru_backward)

const struct recurrence_kernels VARIANT(recurrence) = {
    {lstm_forward, lstm_advance, lstm_backward},
    {gru_forward, gru_advance, gru_backward},
};
