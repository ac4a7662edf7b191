/* Stands in for runtime/cpu.c: a CPU with AVX-512, and no other vector level. */
#include "runtime/cpu.h"

const char *ebb_cpu_level_name(ebb_cpu_level level)
{
    if ((unsigned)level > EBB_CPU_AVX512)
        return NULL;
    return level == EBB_CPU_AVX512 ? "avx512" : level == EBB_CPU_PORTABLE ? "portable" : "absent";
}

bool ebb_cpu_supports(ebb_cpu_level level)
{
    return level == EBB_CPU_AVX512 || level == EBB_CPU_PORTABLE;
}

ebb_cpu_level ebbi_best_cpu_level(void)
{
    return EBB_CPU_AVX512;
}

int ebbi_usable_cores(void)
{
    return 2;
}
