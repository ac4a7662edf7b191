/* CPU feature detection for run-time dispatch, and the usable cores from the affinity mask and the
 * cgroup's quota. */
#include "runtime/cpu.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/layout.h"
#include "runtime/limits.h"

const char *ebb_cpu_level_name(ebb_cpu_level level)
{
    static const char *const names[] = {"portable", "neon", "avx2", "avx512"};
    return (unsigned)level <= EBB_CPU_AVX512 ? names[level] : NULL;
}

/* The features here must cover the compiler flags of each level in ops/kernels/meson.build. */
bool ebb_cpu_supports(ebb_cpu_level level)
{
#if defined(__x86_64__)
    /* F16C is older than AVX2, and is in every CPU that has that. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (level == EBB_CPU_AVX2)
        return avx2;
    if (level == EBB_CPU_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (level == EBB_CPU_NEON)
        return true;
#endif
    return level == EBB_CPU_PORTABLE;
}

ebb_cpu_level ebbi_best_cpu_level(void)
{
    ebb_cpu_level level = EBB_CPU_AVX512;
    while (!ebb_cpu_supports(level))
        level--;
    return level;
}

/* OpenMP's variable is how job schedulers and launchers say how many cores a process has. It is a
 * list, whose first number is for the outermost level. 0 if it says nothing. */
static int64_t requested_threads(void)
{
    const char *text = getenv("OMP_NUM_THREADS");
    char *end = NULL;
    int64_t count = text ? strtoll(text, &end, 10) : 0;
    return count > 0 && (!end[strspn(end, " \t")] || *end == ',') ? count : 0;
}

int ebbi_usable_cores(void)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    /* A container often sees every core of its host, and is throttled past its quota. */
    cores = requested_threads() ? requested_threads() : minimum(cores, ebbi_cpu_quota());
    return (int)maximum(1, minimum(cores, EBB_MAX_THREADS));
}
