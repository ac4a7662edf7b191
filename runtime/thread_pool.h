/* The fork-join thread pool behind every kernel and BLAS call of a context. */
#ifndef RUNTIME_THREAD_POOL_H
#define RUNTIME_THREAD_POOL_H

#include <pthread.h>
#include <stdatomic.h>

#include "ebbgrad/context.h"

/* Does items [begin, end). `part` is below ebbi_part_count, and selects scratch of its own. */
typedef void range_task(void *job, int64_t begin, int64_t end, int part);

struct thread_pool {
    /* Loops are cut for `thread_count` threads. That is `size`, the threads that really run, except
     * while a computation is repeated as it first ran. */
    int thread_count, size;

    /* Workers start on first use, and again in a forked child. */
    bool started;
    unsigned forks_at_start;
    int worker_count;
    pthread_t workers[EBB_MAX_THREADS - 1];
    pthread_mutex_t lock;
    pthread_cond_t wake;

    /* The current job. A worker reads it only after it has claimed a part. */
    range_task *task;
    void *job;
    int64_t item_count;
    int part_count;

    atomic_int unclaimed, unfinished, sleepers;
    atomic_bool stopping;
};

void ebbi_pool_open(struct thread_pool *pool, int thread_count);
void ebbi_pool_close(struct thread_pool *pool);

/* How many parts `count` items are cut into, if a part is worth a thread from `grain` items on. */
int ebbi_part_count(const struct thread_pool *pool, int64_t count, int64_t grain);

/* Runs `task` on each part and waits. The cuts depend only on the arguments and the thread count,
 * never on timing or on how many workers could be started, so results repeat. A task must not call
 * this again. */
void ebbi_parallel_for(struct thread_pool *pool, int64_t count, int64_t grain, range_task *task,
                       void *job);

/* The same with guided self-scheduling, for a task whose results do not depend on how the items are
 * cut. Each part claims runs of them, ever shorter, so a core that is slowed holds no other up. */
void ebbi_parallel_for_balanced(struct thread_pool *pool, int64_t count, int64_t grain,
                                range_task *task, void *job);

#endif
