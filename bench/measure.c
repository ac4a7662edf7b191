/* Every host prints a line per step: base, held and peak bytes, and the loss. The time between two
 * lines is a step's, so all hosts are timed by one clock. */
#include "measure.h"

#include <stdlib.h>

#include "child.h"

/* The first steps make the optimizer's state and fault the pages in. */
enum { WARM_UP_STEPS = 3, SEED = 1 };

static void run_step(ebb_context *context, const struct workload *workload,
                     const struct training *training)
{
    ebb_zero_grad(training->optimizer);
    ebb_reset_peak(context);
    size_t base = ebb_get_memory_stats(context).live_bytes;
    ebb_tensor loss = workload->loss(training);
    size_t held = ebb_get_memory_stats(context).live_bytes - base;
    double value = ebb_item(loss);
    ebb_backward(loss);
    ebb_step(training->optimizer);
    printf("%zu %zu %zu %.17g\n", base, held, ebb_get_memory_stats(context).peak_bytes - base,
           value);
    fflush(stdout);
}

static int run_in_c(const struct row *row)
{
    ebb_context *context = ebb_context_create();
    ebb_manual_seed(context, SEED);
    ebb_set_memory_mode(context, row->mode);
    struct training training = row->workload->build(context, (struct recipe){row->scale});
    ebb_set_memory_budget(context, row->budget);
    for (int step = 0; step < row->steps && !ebb_check(context); step++)
        run_step(context, row->workload, &training);
    bool failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s: %s\n", row->workload->name, ebb_error_message(context));
    free_training(&training);
    ebb_context_free(context);
    return failed;
}

static _Noreturn void run_steps(const struct row *row)
{
    if (row->host == HOST_C)
        exit(run_in_c(row));
    struct number_text scale = as_text(row->scale), steps = as_text(row->steps),
                       seed = as_text(SEED), budget = as_text((long long)row->budget);
    const char *arguments[] = {row->workload->name,
                               ebb_memory_mode_name(row->mode),
                               scale.text,
                               steps.text,
                               seed.text,
                               budget.text,
                               NULL};
    if (row->host == HOST_PYTHON)
        run_script("python3", "steps.py", arguments);
    run_script(lua_interpreter(), "steps.lua", arguments);
}

bool measure(struct row *row)
{
    struct child child;
    if (start_child(&child))
        run_steps(row);
    double *times = calloc((size_t)row->steps, sizeof *times), previous = seconds();
    char line[256];
    int step = 0;
    for (; times && step < row->steps && fgets(line, sizeof line, child.output); step++) {
        times[step] = seconds() - previous;
        previous += times[step];
        char *rest = line;
        row->base_bytes = strtoull(rest, &rest, 10);
        row->held_bytes = strtoull(rest, &rest, 10);
        row->peak_bytes = strtoull(rest, &rest, 10);
        row->loss = strtod(rest, NULL);
    }
    int warm_up = step > WARM_UP_STEPS ? WARM_UP_STEPS : step - 1;
    row->step_seconds = step ? median(times + warm_up, (size_t)(step - warm_up)) : 0;
    free(times);
    row->rss_peak_bytes = finish_child(&child);
    return step == row->steps && row->rss_peak_bytes > 0;
}
