/* The memory benchmark of a user's training step: a trial in each mode, and a bisection for the
 * lowest budget.
 *
 * Each trial runs in a forked child. Saving and restoring state in this process would need a list
 * of all that a step changes, the host's own variables included, and would fail with the step. */
#include "ebbgrad/benchmark.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "autograd/remat/holders.h"
#include "runtime/isolation.h"
#include "runtime/limits.h"

enum {
    DEFAULT_STEPS = 5,
    DEFAULT_PATIENCE = 60,
    WARM_UP_STEPS = 2, /* they make the optimizer's state, and fault the pages in */
    KIBIBYTE = 1024,   /* the grain of the search, so that its result can be written exactly */
    MOST_RAISES = 6,
};

static const char caller[] = "benchmark";

struct subject {
    ebb_context *context;
    ebb_training_step *step;
    void *user_data;
    ebb_benchmark_options options;
    const ebb_benchmark_row *lean;                       /* measured before any budget */
    char shortage[sizeof(struct error_text){0}.message]; /* why the latest trial did not fit */
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_times(const void *left, const void *right)
{
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static double median(double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static size_t above(size_t level, size_t base)
{
    return level > base ? level - base : 0;
}

/* Returns the step's time. The row keeps the bytes of the step with the highest peak. Gradients are
 * left out of the base, so that it does not matter at which end of the step they are cleared. */
static double measure_step(const struct subject *subject, ebb_benchmark_row *row)
{
    ebb_context *context = subject->context;
    struct remat_state *remat = &context->autograd->remat;
    size_t holders[HOLDER_COUNT];
    ebbi_take_census(context, holders);
    size_t base = context->memory.live_bytes - holders[HOLDER_GRADIENTS];
    ebb_reset_peak(context);
    remat->forward_level = 0;
    ebb_scope scope = ebb_scope_begin(context);
    double start = now();
    row->loss = subject->step(subject->user_data);
    double seconds = now() - start;
    ebb_scope_end(scope);
    if (context->memory.peak_bytes >= row->base_bytes + row->peak_bytes) {
        row->base_bytes = base;
        row->held_bytes = above(remat->forward_level, base);
        row->peak_bytes = above(context->memory.peak_bytes, base);
    }
    return seconds;
}

/* The runtime recovers from some of the budget's refusals. Any other must count as a lack of
 * memory, even if the step made another error of it, or caught it and skipped its work, which
 * shows in the loss. A step that allocates nothing is never refused, so the peak is checked too. */
static void check_budget_held(const struct subject *subject, const ebb_benchmark_row *row,
                              bool was_refused)
{
    ebb_context *context = subject->context;
    const ebb_benchmark_row *lean = subject->lean;
    if (pending(context) == EBB_ERROR_MEMORY || pending(context) == EBB_ERROR_INTERRUPTED)
        return;
    bool differs =
        lean->fits && row->loss != lean->loss && !(isnan(row->loss) && isnan(lean->loss));
    if (pending(context)
            ? was_refused
            : (was_refused && differs) || row->base_bytes + row->peak_bytes > row->budget_bytes) {
        ebb_clear_error(context);
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL,
                 "the step needs more than a budget of %zu bytes", row->budget_bytes);
    }
}

/* A host's garbage would count in the base, and hide a part of the peak by going during the step.
 * In a plain loop that garbage can cost a step one allowance of repeated work (eviction.c), so the
 * search accepts only a budget for which the other allowance is enough. */
static void start_without_garbage(const struct subject *subject)
{
    const struct memory *memory = &subject->context->memory;
    subject->context->autograd->remat.has_one_allowance = !subject->options.budget;
    if (memory->on_last_resort)
        memory->on_last_resort(0, memory->last_resort_data);
}

/* This runs in the child. The row comes with its mode and its budget. */
static void run_trial(void *argument, void *answer)
{
    const struct subject *subject = argument;
    ebb_benchmark_row *row = answer;
    ebb_context *context = subject->context;
    const int steps = subject->options.steps, warm_up = (int)minimum(WARM_UP_STEPS, steps - 1);
    const uint64_t refusals = context->autograd->remat.refusals;
    double *times = calloc((size_t)steps, sizeof *times);
    if (!times) {
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
        return;
    }
    ebb_set_memory_mode(context, row->mode);
    ebb_set_memory_budget(context, row->budget_bytes);
    for (int step = 0; step < steps && !pending(context); step++) {
        if (step == warm_up)
            row->base_bytes = row->peak_bytes = 0;
        if (step >= warm_up)
            start_without_garbage(subject);
        times[step] = measure_step(subject, row);
    }
    row->step_seconds = median(times + warm_up, steps - warm_up);
    row->rss_peak_bytes = (size_t)ebbi_peak_resident_bytes();
    free(times);
    if (row->budget_bytes)
        check_budget_held(subject, row, context->autograd->remat.refusals != refusals);
}

/* A lack of memory gives a row that does not fit. Any other error stays pending. */
static ebb_benchmark_row try_setting(struct subject *subject, ebb_memory_mode mode, size_t budget)
{
    ebb_context *context = subject->context;
    const ebb_benchmark_row unfit = {mode, budget};
    ebb_benchmark_row row = unfit;
    if (pending(context))
        return unfit;
    const struct isolated_call call = {caller,
                                       run_trial,
                                       subject,
                                       &row,
                                       sizeof row,
                                       subject->options.patience,
                                       subject->options.fork,
                                       subject->user_data};
    row.fits = ebbi_call_isolated(context, &call) == EBB_OK;
    if (pending(context) == EBB_ERROR_MEMORY) {
        snprintf(subject->shortage, sizeof subject->shortage, "%s", ebb_error_message(context));
        ebb_clear_error(context);
    }
    return row.fits ? row : unfit;
}

static ebb_benchmark_row try_kibibytes(struct subject *subject, size_t kibibytes)
{
    return try_setting(subject, EBB_MEMORY_LEAN, kibibytes * KIBIBYTE);
}

/* The search starts from the lean peak. Recipes and the first step may need more than that, so the
 * start is raised until it works. */
static ebb_benchmark_row find_lowest_budget(struct subject *subject)
{
    const ebb_benchmark_row *lean = subject->lean;
    ebb_context *context = subject->context;
    size_t start =
        lean->fits ? lean->base_bytes + lean->peak_bytes : ebb_auto_memory_budget(context);
    size_t failing = 0, working = start / KIBIBYTE + 1;
    ebb_benchmark_row lowest = try_kibibytes(subject, working);
    for (int raises = 0; lean->fits && !lowest.fits && raises < MOST_RAISES; raises++) {
        failing = working;
        working *= 2;
        lowest = try_kibibytes(subject, working);
    }
    while (lowest.fits && !pending(context) && working - failing > 1 &&
           working - failing > working / 100) {
        size_t middle = failing + (working - failing) / 2;
        ebb_benchmark_row row = try_kibibytes(subject, middle);
        if (row.fits) {
            lowest = row;
            working = middle;
        } else {
            failing = middle;
        }
    }
    return lowest;
}

static ebb_status check_request(const struct subject *subject, const ebb_benchmark *result)
{
    ebb_context *context = subject->context;
    const ebb_benchmark_options *options = &subject->options;
    if (!subject->step || !result)
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, result ? "step" : "result", "it is NULL");
    if (options->steps < 2)
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "steps",
                 "%d are too few: one must warm up, and one be measured", options->steps);
    if (!(options->patience > 0))
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "patience", "%g is not positive",
                 options->patience);
    if (context->state->passes || context->state->capture || context->state->region)
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, NULL,
                 "it cannot run inside a backward, a capture or an activation checkpoint");
    return pending(context);
}

ebb_status ebb_benchmark_step(ebb_context *context, ebb_training_step *step, void *user_data,
                              ebb_benchmark_options options, ebb_benchmark *result)
{
    if (result)
        *result = (ebb_benchmark){0};
    options.steps = options.steps ? options.steps : DEFAULT_STEPS;
    options.patience = options.patience != 0 ? options.patience : DEFAULT_PATIENCE;
    ebb_benchmark measured = {0};
    ebb_benchmark_row *rows = measured.rows, *lean = &rows[EBB_MEMORY_LEAN];
    struct subject subject = {context, step, user_data, options, lean};
    if (!enter(context, caller) || check_request(&subject, result) || !result)
        return ebb_check(context);
    ebb_trim(context); /* retained pages would count in each child's resident size */

    for (ebb_memory_mode mode = 0; mode <= EBB_MEMORY_LEAN; mode++)
        rows[mode] = try_setting(&subject, mode, 0);
    rows[EBB_BENCHMARK_BUDGET] = options.budget
                                     ? try_setting(&subject, EBB_MEMORY_LEAN, options.budget)
                                     : find_lowest_budget(&subject);
    bool any_fits = false;
    for (ebb_benchmark_row *row = rows; row < rows + EBB_BENCHMARK_ROWS; row++) {
        any_fits |= row->fits;
        if (lean->step_seconds > 0)
            row->time_over_lean = row->step_seconds / lean->step_seconds;
    }
    if (!any_fits)
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "the step fits in no mode or budget: %s",
                 subject.shortage);
    if (!pending(context))
        *result = measured;
    return pending(context);
}
