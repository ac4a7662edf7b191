/* CPU feature detection for run-time dispatch, and the usable cores from the affinity mask and the
 * cgroup's quota. */
#include "runtime/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/layout.h"

const char *ebb_cpu_level_name(ebb_cpu_level level)
{
    static const char *const names[] = {"portable", "neon", "avx2", "avx512"};
    return (unsigned)level <= EBB_CPU_AVX512 ? names[level] : NULL;
}

/* The features here must cover the compiler flags of each level in ops/kernels/meson.build. */
bool ebb_cpu_supports(ebb_cpu_level level)
{
#if defined(__x86_64__)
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

/* A container often sees every core of its host, and is throttled if it uses more than its share.
 */
static int64_t cores_in_quota(void)
{
    char line[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest = NULL;
    int64_t quota = strtoll(line, &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? divide_up(quota, period) : EBB_MAX_THREADS;
}

int ebbi_usable_cores(void)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)maximum(1, minimum(minimum(cores, cores_in_quota()), EBB_MAX_THREADS));
}
