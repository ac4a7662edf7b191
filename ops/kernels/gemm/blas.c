/* Calling OpenBLAS safely: which library answers, its threads, its work buffers, and exit.
 *
 * OpenBLAS's thread count belongs to the whole process, and the host may use OpenBLAS too. So
 * the count is 1 only while one of our calls runs, and then goes back to what the host had set.
 */
#include "ops/kernels/gemm/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "ebbgrad/context.h"

/* OpenBLAS maps a work buffer for each caller: 128 MiB on x86, and less elsewhere. It keeps them.
 * Its paths for small matrices, which take none, end well below LARGE_GEMM multiplications. */
enum { BUFFER_BYTES = 129 << 20, SPARE_BYTES = 512 << 20, LARGE_GEMM = 1 << 24 };

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(openblas_get_num_threads) *get_threads;
    __typeof__(openblas_set_num_threads) *set_threads;
} functions = {cblas_sgemm, cblas_dgemm, openblas_get_num_threads, openblas_set_num_threads};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t room;
    int callers, most_callers;
    int host_threads;
    bool has_buffer, is_closed;
    /* Set only for the OpenMP build, which takes its thread count from the calling thread. */
    int (*get_openmp_threads)(void);
    void (*set_openmp_threads)(int);
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER, .room = PTHREAD_COND_INITIALIZER};

static _Thread_local bool is_caller;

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

/* The dynamic linker binds a name to the first global library that has it, which may be the MKL of
 * a PyTorch that was imported earlier. A lookup through our own handle sees only what we link. A
 * static build has no handle, and was bound by its linker. */
void ebbi_bind_own_blas(const char *name, void *function)
{
    Dl_info info;
    void *own = dladdr(&blas, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!own)
        return;
    void *found = dlsym(own, name);
    if (found)
        memcpy(function, &found, sizeof found);
    dlclose(own);
}

static void bind_own_openblas(void)
{
    ebbi_bind_own_blas("cblas_sgemm", &functions.sgemm);
    ebbi_bind_own_blas("cblas_dgemm", &functions.dgemm);
    ebbi_bind_own_blas("openblas_get_num_threads", &functions.get_threads);
    ebbi_bind_own_blas("openblas_set_num_threads", &functions.set_threads);
}

/* OpenBLAS's destructor unmaps its buffers, even under a thread that is still using one. Exit
 * handlers run before destructors. */
static void wait_for_callers(void)
{
    pthread_mutex_lock(&blas.lock);
    blas.is_closed = true;
    while (blas.callers > (int)is_caller)
        pthread_cond_wait(&blas.room, &blas.lock);
    pthread_mutex_unlock(&blas.lock);
}

static void inspect_build(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
    atexit(wait_for_callers);
    bind_own_openblas();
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

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* Where it cannot map a buffer, OpenBLAS tries again for ever. The callers before this one may not
 * have mapped theirs yet, nor may OpenBLAS's own threads, which take one each. The probe reserves
 * nothing, so it also wants room for what other threads may map meanwhile, such as malloc's arenas.
 */
static bool has_room_for_a_caller(void)
{
    size_t bytes = (size_t)(blas.callers + 1 - blas.has_buffer) * BUFFER_BYTES;
    if (bytes == 0 || !(is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)))
        return true;
    bytes += (size_t)(blas.host_threads > 1 ? blas.host_threads : functions.get_threads()) *
                 BUFFER_BYTES +
             SPARE_BYTES;
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/* Callers take turns rather than go without, and once there is no buffer at all none is tried
 * again: so which kernel computes a GEMM, and with that its bits, does not depend on timing. */
static bool enter(void)
{
    pthread_mutex_lock(&blas.lock);
    while (!blas.is_closed && (blas.callers == blas.most_callers || !has_room_for_a_caller())) {
        if (blas.callers == 0)
            blas.is_closed = true;
        else
            pthread_cond_wait(&blas.room, &blas.lock);
    }
    is_caller = !blas.is_closed;
    if (is_caller && blas.callers++ == 0 && !blas.set_openmp_threads) {
        blas.host_threads = functions.get_threads();
        if (blas.host_threads > 1)
            functions.set_threads(1);
    }
    pthread_mutex_unlock(&blas.lock);
    return is_caller;
}

static void leave(bool used_buffer)
{
    pthread_mutex_lock(&blas.lock);
    is_caller = false;
    blas.has_buffer |= used_buffer;
    if (--blas.callers == 0 && blas.host_threads > 1)
        functions.set_threads(blas.host_threads);
    pthread_cond_broadcast(&blas.room);
    pthread_mutex_unlock(&blas.lock);
}

static void multiply(void *argument)
{
    const struct blas_gemm *gemm = argument;
    enum CBLAS_TRANSPOSE left = gemm->left.is_transposed ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE right = gemm->right.is_transposed ? CblasTrans : CblasNoTrans;
    if (gemm->dtype == EBB_FLOAT32)
        functions.sgemm(CblasRowMajor, left, right, gemm->rows, gemm->columns, gemm->k, 1,
                        gemm->left.data, gemm->left.stride, gemm->right.data, gemm->right.stride,
                        gemm->adds, gemm->result.data, gemm->result.stride);
    else
        functions.dgemm(CblasRowMajor, left, right, gemm->rows, gemm->columns, gemm->k, 1,
                        gemm->left.data, gemm->left.stride, gemm->right.data, gemm->right.stride,
                        gemm->adds, gemm->result.data, gemm->result.stride);
}

static bool run(void (*task)(void *argument), void *argument, bool uses_buffer)
{
    inspect_once();
    if (!enter())
        return false;
    int openmp_threads = blas.set_openmp_threads ? blas.get_openmp_threads() : 0;
    if (openmp_threads)
        blas.set_openmp_threads(1);
    task(argument);
    if (openmp_threads)
        blas.set_openmp_threads(openmp_threads);
    leave(uses_buffer);
    return true;
}

bool ebbi_blas_gemm(const struct blas_gemm *gemm)
{
    return run(multiply, (void *)gemm, (double)gemm->rows * gemm->columns * gemm->k >= LARGE_GEMM);
}

bool ebbi_with_blas(void (*task)(void *argument), void *argument)
{
    return run(task, argument, false);
}

bool ebbi_blas_is_fast(void)
{
    inspect_once();
    return blas.most_callers > 1 && !description.warning;
}

const ebb_blas_info *ebb_get_blas_info(void)
{
    inspect_once();
    return &description;
}
