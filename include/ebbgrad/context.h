/* Contexts and their settings. Every function accepts a NULL context, and then does nothing. */
#ifndef EBBGRAD_CONTEXT_H
#define EBBGRAD_CONTEXT_H

#include "error.h"
#include "memory.h"

/* A new context, or NULL without memory. It reads EBB_THREADS, EBB_CPU_LEVEL and EBB_ALLOCATOR
 * from the environment; a bad value leaves the default and a pending error. */
EBB_API ebb_context *ebb_context_create(void);

/* As ebb_context_create, with every tensor, grad node and scratch block from `allocator`. The
 * table is copied. Returns NULL if it lacks `allocate` or `release`. */
EBB_API ebb_context *ebb_context_create_with(const ebb_allocator *allocator);

/* Frees a context with all of its tensors. First free its layers, optimizers, batches and thread
 * states, and unpin its data. No handle of it may be used afterwards, not even by ebb_free. */
EBB_API void ebb_context_free(ebb_context *context);

#define EBB_MAX_THREADS 256

/* Sets the threads for BLAS and for our kernels; 0 means one per usable core. Results repeat bit
 * for bit at a given count. Fails outside 0 to EBB_MAX_THREADS. */
EBB_API ebb_status ebb_set_threads(ebb_context *context, int count);

/* The number of threads in use, the caller's included. */
EBB_API int ebb_get_threads(const ebb_context *context);

typedef enum ebb_cpu_level {
    EBB_CPU_PORTABLE,
    EBB_CPU_NEON,
    EBB_CPU_AVX2,
    EBB_CPU_AVX512,
} ebb_cpu_level;

/* "portable", "neon", "avx2" or "avx512"; NULL past the last level. */
EBB_API const char *ebb_cpu_level_name(ebb_cpu_level level);

/* Whether this CPU can run a level's kernels. */
EBB_API bool ebb_cpu_supports(ebb_cpu_level level);

/* Chooses our kernels; the default is the best level here. BLAS chooses its own. Fails for a level
 * that this CPU lacks. */
EBB_API ebb_status ebb_set_cpu_level(ebb_context *context, ebb_cpu_level level);

/* The level in use. */
EBB_API ebb_cpu_level ebb_get_cpu_level(const ebb_context *context);

typedef enum ebb_device {
    EBB_DEVICE_CPU,
    /* A tensor here has a layout and no data. An op on such tensors only checks and infers shapes,
     * and draws no random number. Reading one fails, and so does mixing it with a CPU tensor of
     * rank above 0. Loading a file into it moves it to the CPU. */
    EBB_DEVICE_META,
} ebb_device;

/* Sets the device on which ebb_empty and the ops with no input, and so the layers' constructors,
 * make their tensors, and returns the old one. Like grad mode, it belongs to the thread state. */
EBB_API ebb_device ebb_set_default_device(ebb_context *context, ebb_device device);
EBB_API ebb_device ebb_get_default_device(const ebb_context *context);

/* The OpenBLAS in this process. */
typedef struct ebb_blas_info {
    const char *build;     /* its version and options */
    const char *core;      /* the CPU whose kernels it chose */
    const char *threading; /* "none", "pthreads" or "openmp" */
    const char *warning;   /* NULL, unless it fell back to kernels for a lesser CPU than this one */
} ebb_blas_info;

/* Never NULL. It is constant, and so are its texts. */
EBB_API const ebb_blas_info *ebb_get_blas_info(void);

/* Names one stream of random numbers. Each random op uses up one stream, whatever its size. */
typedef struct ebb_random_key {
    uint64_t seed;
    uint64_t stream;
} ebb_random_key;

/* Restarts the random numbers. A new context has seed 0. */
EBB_API void ebb_manual_seed(ebb_context *context, uint64_t seed);

/* The key that the next random op will draw: the generator's whole state. */
EBB_API ebb_random_key ebb_get_random_state(const ebb_context *context);

/* Goes back to a state from ebb_get_random_state. */
EBB_API void ebb_set_random_state(ebb_context *context, ebb_random_key state);

/* Grad mode, temporaries and the pending error. A host that lets its threads take turns in one
 * context, under its own lock, gives each thread one of these. */
typedef struct ebb_thread_state ebb_thread_state;

/* A state with gradients on and no error, or NULL without memory. The caller frees it. */
EBB_API ebb_thread_state *ebb_thread_state_create(ebb_context *context);

/* Makes `state` current, and returns the one that was. NULL stands for the context's own. A state
 * of another context is an error. */
EBB_API ebb_thread_state *ebb_thread_state_swap(ebb_context *context, ebb_thread_state *state);

/* Frees a state and its temporaries. If it was current, the context's own takes its place. */
EBB_API void ebb_thread_state_free(ebb_thread_state *state);

#endif
