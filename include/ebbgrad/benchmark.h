/* The memory benchmark, on any training step. docs/measuring.md explains it. */
#ifndef EBBGRAD_BENCHMARK_H
#define EBBGRAD_BENCHMARK_H

#include <stdio.h>

#include "memory.h"

/* One whole training step. It returns the loss, or NaN if it has none, and leaves a failure pending
 * in the context. It must not be left by longjmp or an exception. */
typedef double ebb_training_step(void *user_data);

typedef struct ebb_benchmark_options {
    int steps; /* for each row, from 2 up; 0 means 5. The first two warm up, but never the last */
    size_t budget; /* measures this budget; 0 searches for the lowest that works */
    /* The seconds for which a step may wait without computing, before it counts as deadlocked. 0
     * means 60. */
    double patience;
    /* Takes the place of fork(), for a host whose interpreter must be told of one. */
    int (*fork)(void *user_data);
} ebb_benchmark_options;

/* The figures are 0 unless the step fits. */
typedef struct ebb_benchmark_row {
    ebb_memory_mode mode;
    size_t budget_bytes;   /* 0 for none */
    bool fits;             /* in the budget, and in the memory that the process may use */
    size_t base_bytes;     /* live before a step, without gradients */
    size_t held_bytes;     /* above the base, when the step's last backward began */
    size_t peak_bytes;     /* above the base. A budget caps the sum of the two */
    size_t rss_peak_bytes; /* of the whole process */
    double step_seconds;   /* the median */
    double time_over_lean; /* 0 if the lean mode does not fit */
    double loss;           /* of the last step */
} ebb_benchmark_row;

/* The rows are indexed by ebb_memory_mode, and the last is the lean mode under a budget. */
enum { EBB_BENCHMARK_BUDGET = EBB_MEMORY_LEAN + 1, EBB_BENCHMARK_ROWS };

typedef struct ebb_benchmark {
    ebb_benchmark_row rows[EBB_BENCHMARK_ROWS];
} ebb_benchmark;

/* Measures a step in each mode, and under the lowest budget that works, to within a hundredth.
 *
 * The step runs only in forked copies of the process, so nothing in the caller's memory changes:
 * not the model, the optimizer or the random state, and not `user_data` either. Fails, with a
 * zeroed result, with the step's own error; if the step crashes, exits or deadlocks; if it fits in
 * no row; if it is interrupted; and inside a backward or a capture. */
EBB_API ebb_status ebb_benchmark_step(ebb_context *context, ebb_training_step *step,
                                      void *user_data, ebb_benchmark_options options,
                                      ebb_benchmark *result);

/* Writes a table, or with `json` an object on each line. Fails if the stream does. */
EBB_API ebb_status ebb_print_benchmark(ebb_context *context, const ebb_benchmark *benchmark,
                                       bool json, FILE *stream);

#endif
