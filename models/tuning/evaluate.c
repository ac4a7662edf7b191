/* The mean loss per token of a data file. */
#include "models/tuning/data.h"

/* Short sequences run together up to this many positions, since each run reads all of the weights.
 */
enum { BATCH_POSITIONS = 512 };

double ebbm_sum_over_ranks(ebb_context *context, ebb_world *world, double number)
{
    if (!world)
        return number;
    ebb_tensor x = ebb_from_data(context, &number, EBB_SCALAR_SHAPE, EBB_FLOAT64);
    ebb_world_sum(world, x);
    return ebb_take_item(x);
}

double ebbm_corpus_loss(const struct corpus *corpus, ebb_world *world)
{
    const ebb_lm *lm = corpus->lm;
    const bool recording = ebb_set_grad_enabled(lm->context, false),
               training = ebb_is_training(lm->decoder);
    ebb_set_training(lm->decoder, false);
    double sum = 0;
    for (int64_t next = ebb_world_rank(world);
         next < corpus->summary.sequences && !ebb_check(lm->context);) {
        struct sequence batch[BATCH_POSITIONS];
        int64_t count = 0;
        for (int64_t longest = 1; next < corpus->summary.sequences; next += ebb_world_size(world)) {
            const struct sequence sequence = ebbm_sequence_at(corpus, next);
            longest = most(longest, sequence.length);
            if (count && (count + 1) * longest > BATCH_POSITIONS)
                break;
            batch[count++] = sequence;
        }
        sum += ebb_take_item(ebbm_batch_loss(corpus, batch, count, 1));
    }
    ebb_set_training(lm->decoder, training);
    ebb_set_grad_enabled(lm->context, recording);
    return ebbm_sum_over_ranks(lm->context, world, sum) / (double)corpus->summary.tokens;
}

double ebb_lm_evaluate(ebb_lm *lm, const char *data, ebb_data_options options,
                       ebb_data_summary *summary)
{
    if (!lm)
        return NAN;
    struct corpus corpus;
    const double loss =
        ebbm_read_corpus(&corpus, lm, ebbm_source(lm->context, "lm_evaluate", data, NULL), options,
                         time(NULL))
            ? ebbm_corpus_loss(&corpus, NULL)
            : NAN;
    ebbm_close_corpus(&corpus);
    if (summary)
        *summary = corpus.summary;
    if (!isfinite(loss))
        ebb_fail(lm->context, EBB_ERROR_ANOMALY, "lm_evaluate", NULL,
                 "the loss is not finite: the model's weights, or its adapter's, are broken");
    return ebb_check(lm->context) ? NAN : loss;
}
