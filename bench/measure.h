/* Measuring one workload in one mode from one host. docs/benchmarks.md defines each figure. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "workloads.h"

enum host { HOST_C, HOST_PYTHON, HOST_LUA, HOST_COUNT };

struct row {
    const struct workload *workload;
    ebb_memory_mode mode;
    enum host host;
    int64_t scale, steps;
    size_t budget; /* 0 for none */

    size_t base_bytes, held_bytes, peak_bytes, rss_peak_bytes;
    double step_seconds, loss;
};

/* Fills in the row's figures. On failure the cause is on standard error. */
bool measure(struct row *row);

#endif
