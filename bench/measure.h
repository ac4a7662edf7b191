/* Measuring one workload in one mode. docs/benchmarks.md defines each figure. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "workloads.h"

struct measurement {
    size_t base_bytes, held_bytes, peak_bytes, rss_peak_bytes;
    double step_seconds, loss;
};

/* Runs in a process of its own, so that no row inherits another's pages. On failure it prints the
 * cause to standard error and returns false. */
bool measure(const struct workload *workload, ebb_memory_mode mode, int64_t scale,
             struct measurement *result);

#endif
