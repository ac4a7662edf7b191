/* The C side of the speed benchmark, which speed.py drives.
 *
 * Each line of input has a workload's name and a time in seconds. The answer is the
 * median time of the steps that fit in it. The line "machine" gets a description instead.
 */
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "workloads.h"

enum { WARM_UP_STEPS = 2, MAX_STEPS = 1000 };

struct worker {
    ebb_context *context;
    const struct workload *workload;
    struct training training;
};

static void train(struct worker *worker)
{
    ebb_backward(worker->workload->loss(&worker->training));
    ebb_step(worker->training.optimizer);
    ebb_zero_grad(worker->training.optimizer);
}

static double time_steps(struct worker *worker, double duration)
{
    double times[MAX_STEPS], start = seconds(), now = start;
    size_t count = 0;
    do {
        train(worker);
        times[count] = seconds() - now;
        now += times[count++];
    } while (count < MAX_STEPS && now - start < duration);
    return median(times, count);
}

static void answer_workload(struct worker *worker, const char *name, double duration)
{
    const struct workload *workload = find_workload(name);
    if (!workload) {
        ebb_fail(worker->context, EBB_ERROR_ARGUMENT, name, NULL, "there is no such workload");
        return;
    }
    if (workload != worker->workload) {
        free_training(&worker->training);
        worker->workload = workload;
        worker->training = workload->build(worker->context, (struct recipe){1});
        for (int step = 0; step < WARM_UP_STEPS; step++)
            train(worker);
    }
    double time = time_steps(worker, duration);
    if (!ebb_check(worker->context))
        printf("%.9g\n", time);
}

static void describe(const ebb_context *context)
{
    const ebb_blas_info *blas = ebb_get_blas_info();
    printf("ebbgrad %s, kernels %s, %d threads; %s, threading %s, core %s\n", ebb_version(),
           ebb_cpu_level_name(ebb_get_cpu_level(context)), ebb_get_threads(context), blas->build,
           blas->threading, blas->core);
    if (blas->warning)
        fprintf(stderr, "warning: %s\n", blas->warning);
}

int main(void)
{
    struct worker worker = {ebb_context_create()};
    ebb_manual_seed(worker.context, 1);
    char line[64];
    while (!ebb_check(worker.context) && fgets(line, sizeof line, stdin)) {
        char *rest = line + strcspn(line, " \n");
        double duration = strtod(rest, NULL);
        *rest = '\0';
        if (strcmp(line, "machine") == 0)
            describe(worker.context);
        else
            answer_workload(&worker, line, duration);
        fflush(stdout);
    }
    bool failed = ebb_check(worker.context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(worker.context));
    free_training(&worker.training);
    ebb_context_free(worker.context);
    return failed;
}
