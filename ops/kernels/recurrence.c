/* Samples do not meet, so each thread takes some through all the steps and never waits. */
#include "ops/kernels/recurrence.h"

#include <string.h>

#include "ops/kernels/gemm/gemm.h"

enum { RECURRENCE_GRAIN = 1 << 18 };

/* Gates [first, first + count) of a turn, against the weight's rows from gate `weight_first` on. In
 * forward the product goes from the hidden state to the gates, and in backward the other way. */
struct gate_span {
    int64_t first, count, weight_first;
    bool adds_forward, adds_backward;
};

enum { MAX_SPANS = 2 };
static const struct gate_span lstm_spans[MAX_SPANS] = {{0, 4, 0, true, false}};
static const struct gate_span gru_spans[MAX_SPANS] = {{0, 2, 0, true, true},
                                                      {3, 1, 2, false, true}};

/* Samples [first, first + count). Turns count the steps in the order that forward takes them. */
struct share {
    const struct recurrence *layer;
    struct machine machine;
    const struct cell_kernels *kernels;
    const struct gate_span *spans;
    struct panels panels[MAX_SPANS]; /* the weight is packed once, for all turns and threads */
    int64_t item_bytes, first, count;
};

/* The share's first row in [batch, parts * width], or in a turn's matrix of that shape. */
static char *rows_in(const struct share *share, const void *array, int64_t parts)
{
    return (char *)array + share->first * parts * share->layer->width * share->item_bytes;
}

static char *at_turn(const struct share *share, const void *array, int64_t parts, int64_t turn)
{
    const struct recurrence *layer = share->layer;
    int64_t step = layer->reverse ? layer->steps - 1 - turn : turn;
    return rows_in(share, array, parts) +
           step * layer->batch * parts * layer->width * share->item_bytes;
}

static struct matrix weight_of(const struct share *share, struct gate_span span)
{
    const struct recurrence *layer = share->layer;
    int64_t width = layer->width;
    struct matrix rows =
        row_major((char *)layer->weight + span.weight_first * width * width * share->item_bytes,
                  span.count * width, width, width);
    return layer->backward ? rows : transposed(rows);
}

static void cross_weight(const struct share *share, int64_t turn, void *hidden)
{
    const struct recurrence *layer = share->layer;
    struct matrix state = row_major(hidden, share->count, layer->width, layer->width);
    for (int index = 0; index < MAX_SPANS && share->spans[index].count; index++) {
        struct gate_span span = share->spans[index];
        struct matrix gates =
            row_major(at_turn(share, layer->gates, KEPT_GATES, turn) +
                          span.first * layer->width * share->item_bytes,
                      share->count, span.count * layer->width, KEPT_GATES * layer->width);
        struct gemm gemm = {layer->dtype, layer->backward ? state : gates,
                            layer->backward ? gates : state, weight_of(share, span),
                            .panels = share->panels[index]};
        if (layer->backward ? span.adds_backward : span.adds_forward)
            gemm.start = gemm.result;
        ebbi_gemm_here(share->machine, &gemm);
    }
}

static void *offset_by(const void *array, int64_t bytes)
{
    return array ? (char *)array + bytes : NULL;
}

/* `first` is the step of the share's first sample, without its gates. */
static void run_step(const struct share *share, void (*kernel)(const struct step *), int64_t turn,
                     struct step first)
{
    const struct recurrence *layer = share->layer;
    for (int64_t row = 0; row < share->count; row++) {
        int64_t bytes = row * layer->width * share->item_bytes;
        kernel(&(struct step){
            layer->width,
            at_turn(share, layer->gates, KEPT_GATES, turn) + KEPT_GATES * bytes,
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

static void forward_share(void *job, int64_t begin, int64_t end, int part)
{
    struct share share = *(const struct share *)job;
    share.first = begin;
    share.count = end - begin;
    const struct recurrence *layer = share.layer;
    char *hidden = rows_in(&share, layer->first_hidden, 1);
    char *cell = layer->is_lstm ? rows_in(&share, layer->first_cell, 1) : NULL;
    for (int64_t turn = 0; turn < layer->steps; turn++) {
        cross_weight(&share, turn, hidden);
        struct step step = {.state_before = cell ? cell : hidden};
        step.hidden = hidden = at_turn(&share, layer->states, 1, turn);
        cell = cell ? rows_in(&share, layer->last_cell, 1) : NULL;
        step.state_after = cell ? cell : hidden;
        run_step(&share, share.kernels->forward, turn, step);
    }
}

/* Backward keeps the state from before each turn in `states`, and the last one apart. */
static struct step states_around(const struct share *share, int64_t turn)
{
    const struct recurrence *layer = share->layer;
    return (struct step){
        .state_before = at_turn(share, layer->states, 1, turn),
        .state_after = turn + 1 < layer->steps ? at_turn(share, layer->states, 1, turn + 1)
                                               : rows_in(share, layer->last_cell, 1),
    };
}

static void backward_share(void *job, int64_t begin, int64_t end, int part)
{
    struct share share = *(const struct share *)job;
    share.first = begin;
    share.count = end - begin;
    const struct recurrence *layer = share.layer;
    size_t bytes = (size_t)(share.count * layer->width * share.item_bytes);
    char *first = at_turn(&share, layer->states, 1, 0);
    memcpy(first, rows_in(&share, layer->is_lstm ? layer->first_cell : layer->first_hidden, 1),
           bytes);
    for (int64_t turn = 0; turn < layer->steps; turn++)
        run_step(&share, share.kernels->advance, turn, states_around(&share, turn));
    for (int64_t turn = layer->steps; turn-- > 0;) {
        struct step step = states_around(&share, turn);
        step.gradient = layer->gradient ? at_turn(&share, layer->gradient, 1, turn) : NULL;
        step.of_hidden = rows_in(&share, layer->of_hidden, 1);
        step.of_cell = rows_in(&share, layer->of_cell, 1);
        run_step(&share, share.kernels->backward, turn, step);
        cross_weight(&share, turn, step.of_hidden);
    }
    memcpy(first, rows_in(&share, layer->first_hidden, 1), bytes);
}

static struct share whole_batch(struct machine machine, const struct recurrence *layer)
{
    const struct recurrence_kernels *kernels = KERNELS(recurrence, machine, layer->dtype);
    return (struct share){layer, machine, layer->is_lstm ? &kernels->lstm : &kernels->gru,
                          layer->is_lstm ? lstm_spans : gru_spans,
                          .item_bytes = item_size(layer->dtype)};
}

/* A single step gains nothing from a copy of the whole weight. */
static int64_t packed_size(const struct share *share, int span)
{
    struct matrix weight = weight_of(share, share->spans[span]);
    return share->layer->steps > 1
               ? ebbi_packed_size(share->machine, share->layer->dtype, weight.rows, weight.columns)
               : 0;
}

int64_t ebbi_recurrence_scratch(struct machine machine, const struct recurrence *recurrence)
{
    struct share whole = whole_batch(machine, recurrence);
    return packed_size(&whole, 0) + packed_size(&whole, 1);
}

void ebbi_recur(struct machine machine, const struct recurrence *recurrence, void *scratch)
{
    if (recurrence->batch == 0 || recurrence->width == 0)
        return;
    struct share whole = whole_batch(machine, recurrence);
    for (int span = 0; span < MAX_SPANS && packed_size(&whole, span); span++) {
        whole.panels[span] = ebbi_pack_right(machine, recurrence->dtype,
                                             weight_of(&whole, whole.spans[span]), scratch);
        scratch = offset_by(scratch, packed_size(&whole, span) * whole.item_bytes);
    }
    int64_t gates = recurrence->steps * KEPT_GATES * recurrence->width;
    ebbi_parallel_for(machine.pool, recurrence->batch,
                      divide_up(divide_up(RECURRENCE_GRAIN, gates), recurrence->width),
                      recurrence->backward ? backward_share : forward_share, &whole);
}
