/* A model of a machine with more cores than this one, for cores.py. The linker sends the library's
 * parallel loops here. Each part runs on the calling thread and is timed, and a loop is taken to
 * last as long as its slowest part. */
#include <time.h>

#include "runtime/partition.h"
#include "runtime/thread_pool.h"

/* Since the process began. cores.py reads them. */
__attribute__((visibility("default"))) extern struct modelled {
    double all_parts, slowest_parts, loops;
} modelled;
struct modelled modelled;

typedef void loop(struct thread_pool *pool, int64_t count, int64_t grain, range_task *task,
                  void *job);
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*): the linker chooses these names */
loop __wrap_ebbi_parallel_for, __wrap_ebbi_parallel_for_balanced;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* A balanced loop's next run goes to the part that would be free first. */
static void run_in_turn(int parts, int64_t count, int64_t grain, bool balanced, range_task *task,
                        void *job)
{
    if (parts == 1) {
        if (count > 0)
            task(job, 0, count, 0);
        return;
    }
    double busy[EBB_MAX_THREADS] = {0}, slowest = 0;
    for (int64_t begin = 0, run = 0; begin < count; run++) {
        int part = balanced ? 0 : (int)run;
        for (int other = 0; balanced && other < parts; other++)
            part = busy[other] < busy[part] ? other : part;
        const int64_t end = balanced ? guided_run_end(count, parts, grain, begin)
                                     : part_begin(count, parts, part + 1);
        const double start = now();
        task(job, begin, end, part);
        busy[part] += now() - start;
        begin = end;
    }
    for (int part = 0; part < parts; part++) {
        modelled.all_parts += busy[part];
        slowest = busy[part] > slowest ? busy[part] : slowest;
    }
    modelled.slowest_parts += slowest;
    modelled.loops++;
}

void __wrap_ebbi_parallel_for(struct thread_pool *pool, int64_t count, int64_t grain,
                              range_task *task, void *job)
{
    run_in_turn(ebbi_part_count(pool, count, grain), count, grain, false, task, job);
}

void __wrap_ebbi_parallel_for_balanced(struct thread_pool *pool, int64_t count, int64_t grain,
                                       range_task *task, void *job)
{
    run_in_turn(ebbi_part_count(pool, count, grain), count, grain, true, task, job);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*) */
