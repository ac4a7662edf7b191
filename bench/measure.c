#include "measure.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The first steps make the optimizer's state and fault the pages in. */
enum { WARM_UP_STEPS = 3, TIMED_STEPS = 9, SEED = 1 };

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare_doubles(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static void run_step(ebb_context *context, const struct workload *workload,
                     const struct training *training, struct measurement *result)
{
    double start = seconds();
    ebb_zero_grad(training->optimizer);
    ebb_reset_peak(context);
    result->base_bytes = ebb_get_memory_stats(context).live_bytes;
    ebb_tensor loss = workload->loss(training);
    result->held_bytes = ebb_get_memory_stats(context).live_bytes - result->base_bytes;
    result->loss = ebb_item(loss);
    ebb_backward(loss);
    ebb_step(training->optimizer);
    result->peak_bytes = ebb_get_memory_stats(context).peak_bytes - result->base_bytes;
    result->step_seconds = seconds() - start;
}

static bool measure_here(const struct workload *workload, ebb_memory_mode mode, int64_t scale,
                         struct measurement *result)
{
    ebb_context *context = ebb_context_create();
    ebb_manual_seed(context, SEED);
    ebb_set_memory_mode(context, mode);
    struct training training = workload->build(context, scale);
    double times[WARM_UP_STEPS + TIMED_STEPS];
    for (int step = 0; step < WARM_UP_STEPS + TIMED_STEPS; step++) {
        run_step(context, workload, &training, result);
        times[step] = result->step_seconds;
    }
    qsort(times + WARM_UP_STEPS, TIMED_STEPS, sizeof *times, compare_doubles);
    result->step_seconds = times[WARM_UP_STEPS + TIMED_STEPS / 2];

    bool succeeded = ebb_check(context) == EBB_OK;
    if (!succeeded)
        fprintf(stderr, "%s: %s\n", workload->name, ebb_error_message(context));
    free_training(&training);
    ebb_context_free(context);
    return succeeded;
}

bool measure(const struct workload *workload, ebb_memory_mode mode, int64_t scale,
             struct measurement *result)
{
    int channel[2];
    fflush(NULL);
    pid_t child = pipe(channel) == 0 ? fork() : -1;
    if (child < 0) {
        perror("cannot start a process");
        return false;
    }
    if (child == 0)
        _exit(!measure_here(workload, mode, scale, result) ||
              write(channel[1], result, sizeof *result) != sizeof *result);

    close(channel[1]);
    bool received = read(channel[0], result, sizeof *result) == sizeof *result;
    close(channel[0]);
    int status = 0;
    struct rusage usage = {0};
    wait4(child, &status, 0, &usage);
    if (WIFSIGNALED(status))
        fprintf(stderr, "%s: %s\n", workload->name, strsignal(WTERMSIG(status)));
    result->rss_peak_bytes = (size_t)usage.ru_maxrss * 1024;
    return received && status == 0;
}
