/* A run of LoRA fine-tuning. What a step does follows from its number and the settings alone, so a
 * checkpoint needs only the adapter and the optimizer to resume to the same bits. */
#ifndef MODELS_TUNING_TUNING_H
#define MODELS_TUNING_TUNING_H

#include "models/tuning/data.h"

/* What a step leaves for the plot. The second is NaN for most. */
struct losses {
    float training, validation;
};

struct ebb_tuning {
    ebb_lm *lm;
    ebb_tuning_options options; /* with the defaults filled in, and without the caller's texts */
    ebb_tuning_state state;
    struct corpus data, validation; /* the second may have no sequences */
    int64_t epoch_steps;
    ebb_module *parameters; /* the adapter's, numbered */
    struct buffer history;  /* the losses of each step */

    /* The rest is rank 0's alone. It steps and saves for all, so no other needs to see the folder.
     */
    ebb_optimizer *optimizer;
    struct source folder;
    int lock; /* the folder's descriptor, or -1 if there is none */
    json_t *settings;
    double saved_at, save_seconds;
};

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* step.c: collective. Gives every rank the adapter of rank 0. */
void ebbm_share_parameters(const ebb_tuning *tuning);

/* settings.c */

/* All that decides a step's result, but for the threads and ranks, which only change its rounding.
 * `start` is the digest of the adapter that was given, or "none". The caller releases it. */
json_t *ebbm_describe_run(const ebb_tuning *tuning, const char *start);

struct digest ebbm_adapter_digest(const ebb_lm *lm);

/* Fails, naming the first setting that differs. */
void ebbm_check_same_run(const ebb_tuning *tuning, const json_t *saved);

/* folder.c */

/* Makes and locks the folder. If it has a checkpoint, this reads the history, and gives that run's
 * settings, which the caller releases. */
json_t *ebbm_enter_folder(ebb_tuning *tuning);
void ebbm_leave_folder(ebb_tuning *tuning);

/* Records that this run wrote the model's adapter last; and asks whether a run in this folder did.
 */
void ebbm_mark_adapter(const ebb_tuning *tuning);
bool ebbm_is_own_adapter(const ebb_tuning *tuning);

/* Loads the checkpoint's adapter and optimizer. */
void ebbm_resume(ebb_tuning *tuning);

/* Saves the checkpoint, and then what follows from it: the adapter and the plot. */
void ebbm_save_run(ebb_tuning *tuning);

/* plot.c: adds an SVG document. */
void ebbm_plot_losses(const struct losses *history, int64_t steps, struct buffer *svg);

#endif
