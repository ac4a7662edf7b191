/* Beginning or resuming a run of fine-tuning. Nothing is written before all has been checked. */
#include "models/tuning/tuning.h"

#define OP "tuning_begin"

enum { MOST_SEQUENCES = 1 << 20 }; /* in a step */

static void complete_options(ebb_context *context, ebb_tuning_options *options)
{
    options->learning_rate = options->learning_rate != 0 ? options->learning_rate : 2e-4;
    options->accumulate = options->accumulate ? options->accumulate : 1;
    options->batch = options->batch ? options->batch : ebb_world_size(options->world);
    if (!(options->learning_rate > 0 && isfinite(options->learning_rate)))
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "learning_rate", "it must be positive");
    if (options->epochs < 0 || options->steps < 0 || options->epochs > INT32_MAX ||
        options->steps > INT32_MAX || (options->epochs && options->steps))
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "options",
                 "give the epochs or the steps, and from 1 to %d", INT32_MAX);
    if (options->batch < 0 || options->accumulate < 0 ||
        options->batch > MOST_SEQUENCES / options->accumulate)
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "options",
                 "batch and accumulate must be positive, and their product at most %d",
                 MOST_SEQUENCES);
}

static void check_agreement(const ebb_tuning *tuning, ebb_adapter_options given)
{
    const struct adapter *own = &tuning->lm->adapter;
    const unsigned targets =
        given.targets ? ebbm_parse_targets(&tuning->data.source, given.targets) : own->targets[0];
    const char *other = given.rank && given.rank != own->rank           ? "rank"
                        : given.alpha != 0 && given.alpha != own->alpha ? "alpha"
                        : targets != own->targets[0]                    ? "targets"
                                                                        : NULL;
    if (other)
        ebb_fail(tuning->lm->context, EBB_ERROR_ARGUMENT, OP, other,
                 "the adapter to start from has its own: leave this out");
}

static void prepare_adapter(ebb_tuning *tuning)
{
    ebb_lm *lm = tuning->lm;
    const ebb_random_key state = ebb_get_random_state(lm->context);
    ebb_manual_seed(lm->context, tuning->options.seed);
    if (lm->adapter.weights)
        check_agreement(tuning, tuning->options.adapter);
    else
        ebb_lm_add_adapter(lm, tuning->options.adapter);
    ebb_set_random_state(lm->context, state);
    tuning->parameters = ebb_nn_module(lm->context, NULL);
    for (int index = 0; index < ebb_dict_count(lm->adapter.weights); index++) {
        char name[16];
        snprintf(name, sizeof name, "%d", index);
        ebb_set_parameter(
            tuning->parameters, name,
            ebb_dict_get(lm->adapter.weights, ebb_dict_name(lm->adapter.weights, index)));
    }
    const ebb_tensors all = ebb_parameters(lm->decoder);
    int trainable = 0;
    for (int index = 0; index < all.count; index++)
        trainable += ebb_requires_grad(all.items[index]);
    if (trainable != ebb_dict_count(lm->adapter.weights))
        ebb_fail(lm->context, EBB_ERROR_ARGUMENT, OP, "lm",
                 "its adapter must be trainable, and nothing else");
}

static void read_data(ebb_tuning *tuning, const char *data, time_t now)
{
    ebb_lm *lm = tuning->lm;
    const ebb_tuning_options *options = &tuning->options;
    ebbm_read_corpus(&tuning->data, lm, ebbm_source(lm->context, OP, data, NULL), options->data,
                     now);
    if (options->validation)
        ebbm_read_corpus(&tuning->validation, lm,
                         ebbm_source(lm->context, OP, options->validation, NULL), options->data,
                         now);
    tuning->state.data = tuning->data.summary;
    tuning->state.validation_data = tuning->validation.summary;
    if (ebb_check(lm->context))
        return;
    tuning->epoch_steps =
        divide_up(tuning->data.summary.sequences, options->batch * options->accumulate);
    tuning->state.steps = options->steps
                              ? options->steps
                              : most(options->epochs, 1) * least(tuning->epoch_steps, UINT32_MAX);
}

/* Collective. */
static int64_t from_first_rank(const ebb_tuning *tuning, int64_t number)
{
    ebb_world *world = tuning->options.world;
    const double sum =
        ebbm_sum_over_ranks(tuning->lm->context, world, ebb_world_rank(world) ? 0 : (double)number);
    return isnan(sum) ? 0 : (int64_t)sum;
}

static void check_ranks_agree(const ebb_tuning *tuning)
{
    struct buffer text = {tuning->lm->context};
    ebbm_append_json(&text, tuning->settings);
    ebbm_print(&text, "%" PRId64 " %" PRIu32, tuning->state.steps, tuning->validation.digest);
    const int64_t own = (int64_t)crc32_z(0, (const Bytef *)text.data, text.size);
    free(text.data);
    if (from_first_rank(tuning, own) != own)
        ebb_fail(tuning->lm->context, EBB_ERROR_ARGUMENT, OP, NULL,
                 "this rank has another model, other data or other settings than rank 0");
}

static void begin(ebb_tuning *tuning, const char *data, const char *folder)
{
    ebb_lm *lm = tuning->lm;
    ebb_world *world = tuning->options.world;
    const bool leads = ebb_world_rank(world) == 0;
    complete_options(lm->context, &tuning->options);
    json_t *saved = NULL;
    if (folder && leads) {
        tuning->folder = ebbm_source(lm->context, OP, folder, NULL);
        saved = ebbm_exists(&tuning->folder) ? ebbm_enter_folder(tuning) : NULL;
    }
    read_data(tuning, data,
              from_first_rank(tuning,
                              saved ? json_integer_value(member_of(saved, "began")) : time(NULL)));
    if (folder && leads && tuning->lock < 0) /* only now, so that bad data leaves no new folder */
        saved = ebbm_enter_folder(tuning);
    const bool goes_on = from_first_rank(tuning, saved && ebbm_is_own_adapter(tuning));
    const struct digest start = goes_on ? lm->adapter.run.start : ebbm_adapter_digest(lm);
    prepare_adapter(tuning);
    tuning->settings = ebbm_describe_run(tuning, start.text);
    if (leads)
        tuning->optimizer = ebb_adamw(lm->context, ebb_parameters(tuning->parameters),
                                      tuning->options.learning_rate, (ebb_adam_options){0});
    check_ranks_agree(tuning);
    if (saved) {
        ebbm_check_same_run(tuning, saved);
        ebbm_resume(tuning);
        if (tuning->state.step == tuning->state.steps) /* it may have been killed while it saved */
            ebbm_save_run(tuning);
    }
    json_decref(saved);
    tuning->state.step = from_first_rank(tuning, tuning->state.step);
    ebbm_share_parameters(tuning);
    if (!ebb_check(lm->context))
        ebbm_mark_adapter(tuning);
}

ebb_tuning *ebb_tuning_begin(ebb_lm *lm, const char *data, const char *folder,
                             ebb_tuning_options options)
{
    ebb_tuning *tuning =
        lm && !ebb_check(lm->context) ? ebbm_allocated(lm->context, malloc(sizeof *tuning)) : NULL;
    if (!tuning)
        return NULL;
    lm->holders++;
    ebb_world_keep(options.world);
    *tuning = (ebb_tuning){
        lm, options, {.loss = NAN, .validation_loss = NAN}, .history = {lm->context}, .lock = -1};
    const bool had_adapter = lm->adapter.weights;
    const ebb_scope scope = ebb_scope_begin(lm->context);
    begin(tuning, data, folder);
    ebb_scope_end(scope);
    tuning->options.adapter.targets = tuning->options.validation = NULL;
    if (!ebb_check(lm->context)) {
        if (tuning->state.step == tuning->state.steps)
            ebbm_leave_folder(tuning);
        return tuning;
    }
    if (!had_adapter)
        ebbm_remove_adapter(lm);
    ebb_tuning_free(tuning);
    return NULL;
}

const ebb_tuning_state *ebb_tuning_state_of(const ebb_tuning *tuning)
{
    return tuning ? &tuning->state : NULL;
}

void ebb_tuning_free(ebb_tuning *tuning)
{
    if (!tuning)
        return;
    ebbm_leave_folder(tuning);
    ebbm_close_corpus(&tuning->data);
    ebbm_close_corpus(&tuning->validation);
    json_decref(tuning->settings);
    free(tuning->history.data);
    ebb_optimizer_free(tuning->optimizer);
    ebb_module_free(tuning->parameters);
    ebb_lm_free(tuning->lm);
    ebb_world_release(tuning->options.world);
    free(tuning);
}
