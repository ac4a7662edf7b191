/* Samples do not meet, so each thread takes some through all the steps and never waits. */
#include "ops/kernels/recurrence.h"

#include <string.h>

#include "ops/kernels/product.h"

enum { RECURRENCE_GRAIN = 1 << 18 };

/* Samples [first, first + count). Turns count the steps in the order that forward takes them. */
struct share {
    const struct recurrence *layer;
    const struct cell_kernels *kernels;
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

/* Gates [first, first + count) of a turn, against the weight's rows from gate `weight_first` on. In
 * forward the product goes from `hidden` to the gates, and in backward the other way. */
struct gate_span {
    int64_t first, count, weight_first;
};

static void multiply(const struct share *share, int64_t turn, struct gate_span span, void *hidden,
                     bool backward, bool adding)
{
    const struct recurrence *layer = share->layer;
    int64_t width = layer->width, bytes = width * share->item_bytes;
    struct matrix state = row_major(hidden, share->count, width, width);
    struct matrix gates =
        row_major(at_turn(share, layer->gates, KEPT_GATES, turn) + span.first * bytes, share->count,
                  span.count * width, KEPT_GATES * width);
    struct matrix weight = row_major((char *)layer->weight + span.weight_first * width * bytes,
                                     span.count * width, width, width);
    struct product product = backward
                                 ? (struct product){layer->dtype, state, gates, weight}
                                 : (struct product){layer->dtype, gates, state, transposed(weight)};
    if (adding)
        product.start = product.result;
    ebbi_multiply_here(&product);
}

static void cross_weight(const struct share *share, int64_t turn, void *hidden, bool backward)
{
    if (share->layer->is_lstm) {
        multiply(share, turn, (struct gate_span){0, 4, 0}, hidden, backward, !backward);
        return;
    }
    multiply(share, turn, (struct gate_span){0, 2, 0}, hidden, backward, true);
    multiply(share, turn, (struct gate_span){3, 1, 2}, hidden, backward, backward);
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
        cross_weight(&share, turn, hidden, false);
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
        cross_weight(&share, turn, step.of_hidden, true);
    }
    memcpy(first, rows_in(&share, layer->first_hidden, 1), bytes);
}

static void share_out(struct machine machine, const struct recurrence *layer, range_task *task)
{
    const struct recurrence_kernels *kernels = KERNELS(recurrence, machine, layer->dtype);
    struct share whole = {layer, layer->is_lstm ? &kernels->lstm : &kernels->gru,
                          (int64_t)ebb_dtype_size(layer->dtype)};
    if (layer->batch > 0 && layer->width > 0)
        ebbi_parallel_for(
            machine.pool, layer->batch,
            divide_up(divide_up(RECURRENCE_GRAIN, layer->steps * KEPT_GATES * layer->width),
                      layer->width),
            task, &whole);
}

void ebbi_recur(struct machine machine, const struct recurrence *recurrence)
{
    share_out(machine, recurrence, forward_share);
}

void ebbi_recur_backward(struct machine machine, const struct recurrence *recurrence)
{
    share_out(machine, recurrence, backward_share);
}
