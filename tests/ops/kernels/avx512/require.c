/* Fails a test program that has bound to the usual library, and so would check another level. */
#include <ebbgrad/ebbgrad.h>
#include <stdlib.h>

__attribute__((constructor)) static void require_the_stand_in(void)
{
    if (!ebb_cpu_supports(EBB_CPU_AVX512) || ebb_cpu_supports(EBB_CPU_AVX2))
        abort();
}
