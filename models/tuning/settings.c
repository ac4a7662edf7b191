/* A run's settings as JSON, by which a checkpoint is known to be of the same run. The model, the
 * data and the first adapter are there as CRC-32 digests of what they compute with, so their files
 * may be moved, or saved in another form. */
#include "models/tuning/tuning.h"

enum { SAMPLED_ROWS = 4 };

static struct digest written(uLong crc)
{
    struct digest digest;
    snprintf(digest.text, sizeof digest.text, "%08" PRIx32, (uint32_t)crc);
    return digest;
}

/* Consumes `x`. */
static uLong add_tensor(uLong crc, ebb_tensor x)
{
    struct buffer bytes = {ebb_context_of(x)};
    x = ebb_cast(x, EBB_FLOAT32);
    if (ebbm_extend(&bytes, (size_t)ebb_element_count(x) * sizeof(float)) &&
        !ebb_read(x, bytes.data, bytes.size))
        crc = crc32_z(crc, (const Bytef *)bytes.data, bytes.size);
    ebb_consume(x);
    free(bytes.data);
    return crc;
}

/* Of a matrix it reads a few rows: training or quantizing changes them all. */
static struct digest model_digest(const ebb_lm *lm)
{
    const struct config *config = &lm->config;
    const double numbers[] = {(double)config->heads,
                              (double)config->window,
                              config->eps,
                              config->attention_dropout,
                              config->rope.theta,
                              config->rope.factor,
                              config->rope.gain,
                              config->rope.scaling,
                              config->rope.fewest_turns,
                              config->rope.most_turns,
                              config->rope.scaling == ROPE_PLAIN ? 0
                                                                 : config->rope.original_context};
    uLong crc = crc32_z(crc32_z(0, (const Bytef *)numbers, sizeof numbers),
                        (const Bytef *)config->slides, (size_t)config->layers);
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        ebb_tensor weight = ebb_member(part.module, "weight");
        const double rows = (double)ebb_size(weight, 0);
        crc = add_tensor(
            crc,
            ebb_rank(weight) == 1
                ? weight
                : ebbm_weight_rows(part.module, ebb_arange(lm->context, 0, rows,
                                                           ceil(rows / SAMPLED_ROWS), EBB_INT64)));
        if (ebb_has_member(part.module, "bias"))
            crc = add_tensor(crc, ebb_member(part.module, "bias"));
    }
    return written(crc);
}

struct digest ebbm_adapter_digest(const ebb_lm *lm)
{
    if (!lm->adapter.weights)
        return (struct digest){"none"};
    uLong crc = 0;
    for (int index = 0; index < ebb_dict_count(lm->adapter.weights); index++)
        crc = add_tensor(
            crc, ebb_dict_get(lm->adapter.weights, ebb_dict_name(lm->adapter.weights, index)));
    return written(crc);
}

json_t *ebbm_describe_run(const ebb_tuning *tuning, const char *start)
{
    const ebb_tuning_options *options = &tuning->options;
    const ebb_lm *lm = tuning->lm;
    const bool recording = ebb_set_grad_enabled(lm->context, false);
    struct buffer targets = {lm->context};
    for (int index = 0; index < PROJECTION_COUNT; index++)
        if (lm->adapter.targets[0] >> index & 1)
            ebbm_print(&targets, "%s%s", targets.size ? "," : "", ebbm_projection_name(index));
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, options->seed);
    json_t *settings = json_pack(
        "{ss sI sb ss ss sI sf sf ss sf sI sI ss sI}", "model", model_digest(lm).text, "context",
        (json_int_t)tuning->data.summary.context, "special", options->data.special, "data",
        written(tuning->data.digest).text, "starting adapter", start, "rank",
        (json_int_t)lm->adapter.rank, "alpha", lm->adapter.alpha, "dropout", lm->adapter.dropout,
        "targets", targets.size ? targets.data : "", "learning rate", options->learning_rate,
        "batch", (json_int_t)options->batch, "accumulate", (json_int_t)options->accumulate, "seed",
        seed, "began", (json_int_t)tuning->data.now);
    free(targets.data);
    ebb_set_grad_enabled(lm->context, recording);
    return ebbm_allocated(lm->context, settings);
}

struct shown {
    char text[80];
};

static struct shown shown(const json_t *value)
{
    struct shown shown;
    if (json_is_number(value))
        snprintf(shown.text, sizeof shown.text, "%.15g", json_number_value(value));
    else
        snprintf(shown.text, sizeof shown.text, "%s",
                 json_is_boolean(value) ? (json_is_true(value) ? "on" : "off")
                                        : text_of_json(value).data);
    return shown;
}

void ebbm_check_same_run(const ebb_tuning *tuning, const json_t *saved)
{
#define ADVICE ". Nothing was overwritten: give the same to resume it, or name another folder"
    const char *key = NULL;
    json_t *own = NULL;
    json_object_foreach (tuning->settings, key, own) {
        const json_t *old = json_object_get(saved, key);
        if (json_equal(own, old))
            continue;
        if (strcmp(key, "data") == 0)
            ebbm_reject(&tuning->folder, EBB_ERROR_ARGUMENT,
                        "it holds a run with other data" ADVICE);
        else if (strcmp(key, "model") == 0 || strcmp(key, "starting adapter") == 0)
            ebbm_reject(&tuning->folder, EBB_ERROR_ARGUMENT,
                        "it holds a run with other settings: its %s differs" ADVICE, key);
        else
            ebbm_reject(&tuning->folder, EBB_ERROR_ARGUMENT,
                        "it holds a run with other settings: %s %s, and not %s" ADVICE, key,
                        shown(old).text, shown(own).text);
    }
    if (tuning->state.step > tuning->state.steps)
        ebbm_reject(&tuning->folder, EBB_ERROR_ARGUMENT,
                    "it holds a run with other settings: it has taken %" PRId64
                    " steps, and this would take %" PRId64 ADVICE,
                    tuning->state.step, tuning->state.steps);
}
