/* A fork-join thread pool with static partitioning. The parts of a loop are fixed in advance, and
 * threads claim them from an atomic counter. The calling thread works too. */
#include "runtime/thread_pool.h"

#include <sched.h>
#include <signal.h>

#include "runtime/layout.h"
#include "runtime/partition.h"

/* Ops follow each other within microseconds, and waking a sleeper takes tens of them. So a waiting
 * thread spins, then yields, which keeps more threads than cores usable, and only then sleeps. */
enum { SPINS = 1024, YIELDS = 512 };

static atomic_uint fork_count;

static void count_fork(void)
{
    fork_count++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static void wait_briefly(int64_t attempt)
{
    if (attempt >= SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_part(const struct thread_pool *pool, int part)
{
    pool->task(pool->job, part_begin(pool->item_count, pool->part_count, part),
               part_begin(pool->item_count, pool->part_count, part + 1), part);
}

static bool run_unclaimed_part(struct thread_pool *pool)
{
    int part = pool->unclaimed;
    while (part > 0) {
        if (atomic_compare_exchange_weak(&pool->unclaimed, &part, part - 1)) {
            run_part(pool, part);
            pool->unfinished--;
            return true;
        }
    }
    return false;
}

static void sleep_until_needed(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->unclaimed == 0 && !pool->stopping)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_sleepers(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument)
{
    struct thread_pool *pool = argument;
    int idle = 0;
    while (!pool->stopping) {
        if (run_unclaimed_part(pool)) {
            idle = 0;
        } else if (idle < SPINS + YIELDS) {
            wait_briefly(idle++);
        } else {
            sleep_until_needed(pool);
            idle = 0;
        }
    }
    return NULL;
}

/* A forked child has none of the workers, and may have inherited the lock while it was held. */
static bool is_running(const struct thread_pool *pool)
{
    return pool->started && pool->forks_at_start == fork_count;
}

static void start_workers(struct thread_pool *pool)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pool->started = true;
    pool->forks_at_start = fork_count;
    pool->unclaimed = pool->unfinished = pool->sleepers = 0;
    pool->stopping = false;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);

    /* The host's signals belong to its own threads. If a worker cannot start, the others and the
     * caller do its parts. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pool->worker_count = 0;
    while (pool->worker_count < pool->size - 1 &&
           pthread_create(&pool->workers[pool->worker_count], NULL, work, pool) == 0)
        pool->worker_count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void ebbi_pool_open(struct thread_pool *pool, int thread_count)
{
    pool->thread_count = pool->size = thread_count;
    pool->started = false;
}

void ebbi_pool_close(struct thread_pool *pool)
{
    if (!is_running(pool))
        return;
    pool->stopping = true;
    wake_sleepers(pool);
    for (int worker = 0; worker < pool->worker_count; worker++)
        pthread_join(pool->workers[worker], NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    pool->started = false;
}

int ebbi_part_count(const struct thread_pool *pool, int64_t count, int64_t grain)
{
    grain = maximum(grain, 1);
    return count / 2 < grain ? 1 : (int)minimum(pool->thread_count, count / grain);
}

void ebbi_parallel_for(struct thread_pool *pool, int64_t count, int64_t grain, range_task *task,
                       void *job)
{
    int part_count = ebbi_part_count(pool, count, grain);
    if (part_count == 1) {
        if (count > 0)
            task(job, 0, count, 0);
        return;
    }
    if (!is_running(pool))
        start_workers(pool);
    pool->task = task;
    pool->job = job;
    pool->item_count = count;
    pool->part_count = part_count;
    pool->unfinished = part_count - 1;
    pool->unclaimed = part_count - 1;
    if (pool->sleepers > 0)
        wake_sleepers(pool);

    run_part(pool, 0);
    for (int64_t attempt = 0; pool->unfinished > 0; attempt++)
        if (!run_unclaimed_part(pool))
            wait_briefly(attempt);
}

struct balanced_job {
    range_task *task;
    void *job;
    int64_t count, grain, parts;
    _Atomic int64_t next;
};

static void claim_runs(void *argument, int64_t unused_begin, int64_t unused_end, int part)
{
    struct balanced_job *job = argument;
    for (int64_t begin = job->next; begin < job->count;) {
        int64_t end = guided_run_end(job->count, job->parts, job->grain, begin);
        if (atomic_compare_exchange_weak(&job->next, &begin, end)) {
            job->task(job->job, begin, end, part);
            begin = job->next;
        }
    }
}

void ebbi_parallel_for_balanced(struct thread_pool *pool, int64_t count, int64_t grain,
                                range_task *task, void *job)
{
    const int parts = ebbi_part_count(pool, count, grain);
    if (parts == 1)
        ebbi_parallel_for(pool, count, grain, task, job);
    else
        ebbi_parallel_for(pool, parts, 1, claim_runs,
                          &(struct balanced_job){task, job, count, grain, parts});
}
