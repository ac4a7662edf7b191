/* Control of OpenBLAS's threading, and the description of its build.
 *
 * OpenBLAS's thread count belongs to the whole process, and the host may use OpenBLAS too. So the
 * count is 1 only while one of our calls runs, and then goes back to what the host had set. */
#include "ops/kernels/gemm/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ebbgrad/context.h"

static struct {
    pthread_mutex_t lock;
    pthread_cond_t room;
    int callers, most_callers;
    int host_threads;
    /* Set only for the OpenMP build, which takes its thread count from the calling thread. */
    int (*get_openmp_threads)(void);
    void (*set_openmp_threads)(int);
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER, .room = PTHREAD_COND_INITIALIZER};

/* A copy, because openblas_get_config rewrites its own buffer on each call, from any thread. */
static char build_text[256];
static ebb_blas_info description = {build_text};

/* On a CPU that it does not know, OpenBLAS takes the kernels of its oldest one. */
static bool has_fallen_back(const char *core)
{
    static const char *const before_avx2[] = {"katmai",  "prescott",  "core2",       "penryn",
                                              "nehalem", "barcelona", "sandybridge", "unknown"};
    for (size_t index = 0; index < sizeof before_avx2 / sizeof *before_avx2; index++)
        if (strcasecmp(core, before_avx2[index]) == 0)
            return ebb_cpu_supports(EBB_CPU_AVX2);
    return strcasecmp(core, "generic") == 0 || strcasecmp(core, "armv8") == 0;
}

static void describe(void)
{
    int kind = openblas_get_parallel();
    snprintf(build_text, sizeof build_text, "%s", openblas_get_config());
    description.core = openblas_get_corename();
    description.threading = kind == OPENBLAS_OPENMP   ? "openmp"
                            : kind == OPENBLAS_THREAD ? "pthreads"
                                                      : "none";
    if (has_fallen_back(description.core))
        description.warning = "OpenBLAS has fallen back to generic kernels, which are slower. "
                              "Install a newer one, or name a CPU in OPENBLAS_CORETYPE";
}

static void reset_after_fork(void)
{
    pthread_mutex_init(&blas.lock, NULL);
    pthread_cond_init(&blas.room, NULL);
    blas.callers = 0;
}

static void inspect_build(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
    describe();

    /* OpenBLAS has work buffers for MAX_THREADS callers at once, and prints or exits beyond that. A
     * build without threads names no such number, and may not be safe for two callers. */
    static const char key[] = "MAX_THREADS=";
    const char *limit = strstr(build_text, key);
    long most = limit ? strtol(limit + strlen(key), NULL, 10) : 1;
    blas.most_callers = most > 1 ? (int)most : 1;

    void *get = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
    void *set = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    if (openblas_get_parallel() == OPENBLAS_OPENMP && get && set) {
        memcpy(&blas.get_openmp_threads, &get, sizeof get);
        memcpy(&blas.set_openmp_threads, &set, sizeof set);
    }
}

static void inspect_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, inspect_build);
}

int ebbi_blas_enter(void)
{
    inspect_once();
    pthread_mutex_lock(&blas.lock);
    while (blas.callers == blas.most_callers)
        pthread_cond_wait(&blas.room, &blas.lock);
    if (blas.callers++ == 0 && !blas.set_openmp_threads) {
        blas.host_threads = openblas_get_num_threads();
        if (blas.host_threads > 1)
            openblas_set_num_threads(1);
    }
    pthread_mutex_unlock(&blas.lock);

    if (!blas.set_openmp_threads)
        return 0;
    int openmp_threads = blas.get_openmp_threads();
    blas.set_openmp_threads(1);
    return openmp_threads;
}

void ebbi_blas_leave(int token)
{
    if (blas.set_openmp_threads)
        blas.set_openmp_threads(token);
    pthread_mutex_lock(&blas.lock);
    if (--blas.callers == 0 && blas.host_threads > 1)
        openblas_set_num_threads(blas.host_threads);
    pthread_cond_signal(&blas.room);
    pthread_mutex_unlock(&blas.lock);
}

const ebb_blas_info *ebb_get_blas_info(void)
{
    inspect_once();
    return &description;
}
