/* A step of fine-tuning, with gradient accumulation and data parallelism. Every token of the step's
 * sequences has the same weight, however they are split into batches and over ranks. */
#include "models/tuning/tuning.h"

/* A checkpoint is saved once the steps since the last have taken this many times as long as it did.
 */
enum { STEPS_PER_SAVE_TIME = 20 };

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Where a shuffle of `count` things sends one. A Feistel network with cycle walking needs no table.
 */
static int64_t shuffled(int64_t position, int64_t count, uint64_t key)
{
    enum { ROUNDS = 8 };
    int half = 1;
    while ((uint64_t)count > (uint64_t)1 << 2 * half)
        half++;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    uint64_t number = (uint64_t)position;
    do
        for (uint64_t round = 0; round < ROUNDS; round++)
            number = (number & mask) << half |
                     (number >> half ^ (mix(mix(key + round) + (number & mask)) & mask));
    while (number >= (uint64_t)count);
    return (int64_t)number;
}

/* Leaves this rank's share of the gradient, and gives its share of the loss. */
static double accumulate(ebb_tuning *tuning, int64_t *tokens)
{
    ebb_context *context = tuning->lm->context;
    const ebb_tuning_options *options = &tuning->options;
    const int64_t all = tuning->data.summary.sequences, size = options->batch * options->accumulate;
    const int64_t first = tuning->state.step % tuning->epoch_steps * size,
                  count = least(size, all - first);
    const uint64_t key =
        mix(mix(options->seed + 1) + (uint64_t)(tuning->state.step / tuning->epoch_steps));
    struct sequence *sequences = ebbm_allocated(context, calloc((size_t)count, sizeof *sequences));
    for (int64_t index = 0; sequences && index < count; index++) {
        sequences[index] = ebbm_sequence_at(&tuning->data, shuffled(first + index, all, key));
        *tokens += sequences[index].counted;
    }
    const int64_t rank = ebb_world_rank(options->world), ranks = ebb_world_size(options->world);
    const int64_t end = divide_up(count * (rank + 1), ranks),
                  batch = divide_up(options->batch, ranks);
    double loss = 0;
    for (int64_t at = divide_up(count * rank, ranks); at < end && !ebb_check(context);
         at += batch) {
        ebb_manual_seed(context, mix(key + (uint64_t)(first + at))); /* for dropout */
        ebb_tensor share = ebbm_batch_loss(&tuning->data, sequences + at, least(batch, end - at),
                                           1 / (double)*tokens);
        loss += ebb_item(share);
        ebb_backward(share);
    }
    free(sequences);
    return loss;
}

static void sum_gradients(const ebb_tuning *tuning, ebb_tensors parameters)
{
    for (int index = 0; tuning->options.world && index < parameters.count; index++) {
        ebb_tensor gradient = ebb_grad(parameters.items[index]);
        if (ebb_is_none(gradient)) /* an epoch's last step may have no sequence for this rank */
            gradient = ebb_zeros_like(parameters.items[index]);
        ebb_world_sum(tuning->options.world, gradient);
        ebb_set_grad(parameters.items[index], gradient);
    }
}

void ebbm_share_parameters(const ebb_tuning *tuning)
{
    const ebb_tensors parameters = ebb_parameters(tuning->parameters);
    for (int index = 0; tuning->options.world && index < parameters.count; index++)
        ebb_world_broadcast(tuning->options.world, parameters.items[index], 0);
}

static void release_gradients(ebb_tensors parameters)
{
    for (int index = 0; index < parameters.count; index++)
        ebb_set_grad(parameters.items[index], EBB_NONE);
}

static void update(ebb_tuning *tuning)
{
    const ebb_lm *lm = tuning->lm;
    const ebb_tensors parameters = ebb_parameters(tuning->parameters);
    const double start = seconds_now();
    const ebb_random_key state = ebb_get_random_state(lm->context);
    const bool recording = ebb_set_grad_enabled(lm->context, true),
               training = ebb_is_training(lm->decoder);
    ebb_set_training(lm->decoder, true);
    release_gradients(parameters);
    int64_t tokens = 0;
    const double loss =
        ebbm_sum_over_ranks(lm->context, tuning->options.world, accumulate(tuning, &tokens));
    ebb_set_training(lm->decoder, training);
    ebb_set_grad_enabled(lm->context, recording);
    ebb_set_random_state(lm->context, state);
    sum_gradients(tuning, parameters);
    if (!isfinite(loss + ebb_clip_grad_norm(parameters, INFINITY)))
        ebb_fail(lm->context, EBB_ERROR_ANOMALY, "tuning_step", NULL,
                 "the loss or its gradient is not finite at step %" PRId64
                 ": begin again with a lower learning rate, in another folder",
                 tuning->state.step + 1);
    struct losses *entry =
        ebb_check(lm->context) ? NULL : ebbm_extend(&tuning->history, sizeof *entry);
    if (entry && tuning->optimizer && ebb_step(tuning->optimizer))
        tuning->history.size -= sizeof *entry;
    release_gradients(parameters);
    if (!entry || ebb_check(lm->context))
        return;
    *entry = (struct losses){(float)loss, NAN};
    ebbm_share_parameters(tuning);
    ebbm_mark_adapter(tuning);
    tuning->state = (ebb_tuning_state){tuning->state.step + 1,
                                       tuning->state.steps,
                                       tokens,
                                       loss,
                                       seconds_now() - start,
                                       NAN,
                                       tuning->state.data,
                                       tuning->state.validation_data};
}

bool ebb_tuning_step(ebb_tuning *tuning)
{
    if (!tuning || tuning->state.step >= tuning->state.steps || ebb_check(tuning->lm->context))
        return false;
    ebb_context *context = tuning->lm->context;
    ebb_tuning_state *state = &tuning->state;
    const ebb_scope scope = ebb_scope_begin(context);
    update(tuning);
    const bool is_last = state->step == state->steps;
    if (!ebb_check(context) && tuning->validation.summary.sequences &&
        (is_last || state->step % tuning->epoch_steps == 0)) {
        state->validation_loss = ebbm_corpus_loss(&tuning->validation, tuning->options.world);
        ((struct losses *)(tuning->history.data + tuning->history.size))[-1].validation =
            (float)state->validation_loss;
    }
    if (!ebb_check(context) && tuning->lock >= 0 &&
        (is_last || seconds_now() - tuning->saved_at >= STEPS_PER_SAVE_TIME * tuning->save_seconds))
        ebbm_save_run(tuning);
    if (is_last)
        ebbm_leave_folder(tuning);
    ebb_scope_end(scope);
    return !ebb_check(context);
}
