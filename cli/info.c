/* ebb info: prints the version, the CPU level, the allocator and the BLAS build. */
#include "commands.h"

int info_command(ebb_context *context, const struct arguments *arguments)
{
    if (ebb_check(context))
        return 0;
    const ebb_blas_info *blas = ebb_get_blas_info();
    printf("ebbgrad    %s\n", ebb_version());
    printf("CPU level  %s\n", ebb_cpu_level_name(ebb_get_cpu_level(context)));
    printf("threads    %d\n", ebb_get_threads(context));
    printf("allocator  %s\n", ebb_allocator_name(context));
    printf("BLAS       %s; kernels for %s; threading %s\n", blas->build, blas->core,
           blas->threading);
    return 0;
}
