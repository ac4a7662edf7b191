/* Run-time CPU dispatch: the threads and the instruction set that a kernel runs on.
 *
 * Each file in vector/ is compiled once per CPU level and precision, and defines a table of
 * function pointers whose name includes both. KERNELS picks one of those tables at run time. */
#ifndef OPS_KERNELS_MACHINE_H
#define OPS_KERNELS_MACHINE_H

#include "runtime/layout.h"
#include "runtime/thread_pool.h"

struct machine {
    struct thread_pool *pool;
    ebb_cpu_level level;
};

/* Grain sizes for ebbi_parallel_for: the fewest elements that are worth a thread, for cheap and for
 * costly work per element. */
enum { CHEAP_GRAIN = 32768, COSTLY_GRAIN = 8192 };

#define DECLARE_LEVEL(name, level) \
    extern const struct name##_kernels ebbi_##name##_##level##_32, ebbi_##name##_##level##_64

#define DECLARE_KERNELS(name)      \
    DECLARE_LEVEL(name, portable); \
    DECLARE_LEVEL(name, neon);     \
    DECLARE_LEVEL(name, avx2);     \
    DECLARE_LEVEL(name, avx512)

#define AT_LEVEL(name, level, dtype) \
    ((dtype) == EBB_FLOAT64 ? &ebbi_##name##_##level##_64 : &ebbi_##name##_##level##_32)

/* The `struct name_kernels` for a machine and a floating dtype. */
#if defined(__x86_64__)
#define KERNELS(name, machine, dtype)                                  \
    ((machine).level == EBB_CPU_AVX512 ? AT_LEVEL(name, avx512, dtype) \
     : (machine).level == EBB_CPU_AVX2 ? AT_LEVEL(name, avx2, dtype)   \
                                       : AT_LEVEL(name, portable, dtype))
#elif defined(__aarch64__)
#define KERNELS(name, machine, dtype)                              \
    ((machine).level == EBB_CPU_NEON ? AT_LEVEL(name, neon, dtype) \
                                     : AT_LEVEL(name, portable, dtype))
#else
#define KERNELS(name, machine, dtype) AT_LEVEL(name, portable, dtype)
#endif

#endif
