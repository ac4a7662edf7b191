/* The time loop of an LSTM or GRU layer: per step, GEMMs with the recurrent weight and a fused cell
 * kernel. Samples are independent, so each thread takes a shard of the batch through all the steps,
 * with no barrier between steps. */
#include "ops/kernels/recurrence.h"

#include <string.h>

#include "ops/kernels/gemm/gemm.h"

enum { RECURRENCE_GRAIN = 1 << 18 };

/* One GEMM of a step. It pairs gates [first, first + count) with the weight's rows from gate
 * `weight_first` on. In forward the GEMM goes from the hidden state to the gates, and in backward
 * from the gates' gradients to the hidden state's. The flags say whether it adds to its result or
 * overwrites it. A GRU needs two spans, because it keeps W_hn h apart from the input's term. */
struct gate_span {
    int64_t first, count, weight_first;
    bool adds_forward, adds_backward;
};

enum { MAX_SPANS = 2 };
static const struct gate_span lstm_spans[MAX_SPANS] = {{0, 4, 0, true, false}};
static const struct gate_span gru_spans[MAX_SPANS] = {{0, 2, 0, true, true},
                                                      {3, 1, 2, false, true}};

/* One thread's samples, [first, first + count). A turn is a step's number in the order that forward
 * takes them, which in a reverse layer is from the last step to the first. */
struct shard {
    const struct recurrence *layer;
    struct machine machine;
    const struct cell_kernels *kernels;
    const struct gate_span *spans;
    struct panels panels[MAX_SPANS]; /* the weight is packed once, for all turns and threads */
    int64_t item_bytes, first, count;
};

/* The shard's first row in an array of shape [batch, parts * width]. */
static char *rows_in(const struct shard *shard, const void *array, int64_t parts)
{
    return (char *)array + shard->first * parts * shard->layer->width * shard->item_bytes;
}

static char *at_turn(const struct shard *shard, const void *array, int64_t parts, int64_t turn)
{
    const struct recurrence *layer = shard->layer;
    int64_t step = layer->reverse ? layer->steps - 1 - turn : turn;
    return rows_in(shard, array, parts) +
           step * layer->batch * parts * layer->width * shard->item_bytes;
}

static struct matrix weight_of(const struct shard *shard, struct gate_span span)
{
    const struct recurrence *layer = shard->layer;
    int64_t width = layer->width;
    struct matrix rows =
        row_major((char *)layer->weight + span.weight_first * width * width * shard->item_bytes,
                  span.count * width, width, width);
    return layer->backward ? rows : transposed(rows);
}

static void recurrent_gemm(const struct shard *shard, int64_t turn, void *hidden)
{
    const struct recurrence *layer = shard->layer;
    struct matrix state = row_major(hidden, shard->count, layer->width, layer->width);
    for (int index = 0; index < MAX_SPANS && shard->spans[index].count; index++) {
        struct gate_span span = shard->spans[index];
        struct matrix gates =
            row_major(at_turn(shard, layer->gates, GATES_PER_STEP, turn) +
                          span.first * layer->width * shard->item_bytes,
                      shard->count, span.count * layer->width, GATES_PER_STEP * layer->width);
        struct gemm gemm = {layer->dtype, layer->backward ? state : gates,
                            layer->backward ? gates : state, weight_of(shard, span),
                            .panels = shard->panels[index]};
        if (layer->backward ? span.adds_backward : span.adds_forward)
            gemm.start = gemm.result;
        ebbi_gemm_on_this_thread(shard->machine, &gemm);
    }
}

static void *offset_by(const void *array, int64_t bytes)
{
    return array ? (char *)array + bytes : NULL;
}

/* Runs a cell kernel on each sample of the shard. `first` has the first sample's pointers, except
 * for the gates and the bias. */
static void run_step(const struct shard *shard, void (*kernel)(const struct step *), int64_t turn,
                     struct step first)
{
    const struct recurrence *layer = shard->layer;
    for (int64_t row = 0; row < shard->count; row++) {
        int64_t bytes = row * layer->width * shard->item_bytes;
        kernel(&(struct step){
            layer->width,
            at_turn(shard, layer->gates, GATES_PER_STEP, turn) + GATES_PER_STEP * bytes,
            layer->bias,
            offset_by(first.state_before, bytes),
            offset_by(first.state_after, bytes),
            offset_by(first.hidden, bytes),
            offset_by(first.gradient, bytes),
            offset_by(first.of_hidden, bytes),
            offset_by(first.of_cell, bytes),
        });
    }
}

static void forward_shard(void *job, int64_t begin, int64_t end, int part)
{
    struct shard shard = *(const struct shard *)job;
    shard.first = begin;
    shard.count = end - begin;
    const struct recurrence *layer = shard.layer;
    char *hidden = rows_in(&shard, layer->first_hidden, 1);
    char *cell = layer->is_lstm ? rows_in(&shard, layer->first_cell, 1) : NULL;
    for (int64_t turn = 0; turn < layer->steps; turn++) {
        recurrent_gemm(&shard, turn, hidden);
        struct step step = {.state_before = cell ? cell : hidden};
        step.hidden = hidden = at_turn(&shard, layer->states, 1, turn);
        cell = cell ? rows_in(&shard, layer->last_cell, 1) : NULL;
        step.state_after = cell ? cell : hidden;
        run_step(&shard, shard.kernels->forward, turn, step);
    }
}

/* During backward, `states` holds the state from before each turn, and `last_cell` the state after
 * the last turn. */
static struct step states_around(const struct shard *shard, int64_t turn)
{
    const struct recurrence *layer = shard->layer;
    return (struct step){
        .state_before = at_turn(shard, layer->states, 1, turn),
        .state_after = turn + 1 < layer->steps ? at_turn(shard, layer->states, 1, turn + 1)
                                               : rows_in(shard, layer->last_cell, 1),
    };
}

/* Recomputes the states from the saved gates, first turn to last, and then backpropagates from the
 * last turn to the first. */
static void backward_shard(void *job, int64_t begin, int64_t end, int part)
{
    struct shard shard = *(const struct shard *)job;
    shard.first = begin;
    shard.count = end - begin;
    const struct recurrence *layer = shard.layer;
    size_t bytes = (size_t)(shard.count * layer->width * shard.item_bytes);
    char *first = at_turn(&shard, layer->states, 1, 0);
    memcpy(first, rows_in(&shard, layer->is_lstm ? layer->first_cell : layer->first_hidden, 1),
           bytes);
    for (int64_t turn = 0; turn < layer->steps; turn++)
        run_step(&shard, shard.kernels->advance, turn, states_around(&shard, turn));
    for (int64_t turn = layer->steps; turn-- > 0;) {
        struct step step = states_around(&shard, turn);
        step.gradient = layer->gradient ? at_turn(&shard, layer->gradient, 1, turn) : NULL;
        step.of_hidden = rows_in(&shard, layer->of_hidden, 1);
        step.of_cell = rows_in(&shard, layer->of_cell, 1);
        run_step(&shard, shard.kernels->backward, turn, step);
        recurrent_gemm(&shard, turn, step.of_hidden);
    }
    memcpy(first, rows_in(&shard, layer->first_hidden, 1), bytes);
}

static struct shard whole_batch(struct machine machine, const struct recurrence *layer)
{
    const struct recurrence_kernels *kernels = KERNELS(recurrence, machine, layer->dtype);
    return (struct shard){layer, machine, layer->is_lstm ? &kernels->lstm : &kernels->gru,
                          layer->is_lstm ? lstm_spans : gru_spans,
                          .item_bytes = item_size(layer->dtype)};
}

/* A single step gains nothing from a copy of the whole weight. */
static int64_t packed_size(const struct shard *shard, int span)
{
    struct matrix weight = weight_of(shard, shard->spans[span]);
    return shard->layer->steps > 1
               ? ebbi_packed_size(shard->machine, shard->layer->dtype, weight.rows, weight.columns)
               : 0;
}

int64_t ebbi_recurrence_scratch(struct machine machine, const struct recurrence *recurrence)
{
    struct shard whole = whole_batch(machine, recurrence);
    return packed_size(&whole, 0) + packed_size(&whole, 1);
}

void ebbi_recur(struct machine machine, const struct recurrence *recurrence, void *scratch)
{
    if (recurrence->batch == 0 || recurrence->width == 0)
        return;
    struct shard whole = whole_batch(machine, recurrence);
    for (int span = 0; span < MAX_SPANS && packed_size(&whole, span); span++) {
        whole.panels[span] = ebbi_pack_right(machine, recurrence->dtype,
                                             weight_of(&whole, whole.spans[span]), scratch);
        scratch = offset_by(scratch, packed_size(&whole, span) * whole.item_bytes);
    }
    int64_t gates = recurrence->steps * GATES_PER_STEP * recurrence->width;
    ebbi_parallel_for(machine.pool, recurrence->batch,
                      divide_up(divide_up(RECURRENCE_GRAIN, gates), recurrence->width),
                      recurrence->backward ? backward_shard : forward_shard, &whole);
}
