/* The benchmark's models, written as a user would write them: no hints, and no fused calls. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <ebbgrad/ebbgrad.h>

/* A model with its optimizer and its one batch. */
struct training {
    ebb_module *model;
    ebb_optimizer *optimizer;
    ebb_tensor x, y;
};

struct workload {
    const char *name;
    struct training (*build)(ebb_context *context,
                             int64_t scale); /* `scale` multiplies the batch */
    ebb_tensor (*loss)(const struct training *training);
};

/* Ends with an entry that has no name. */
extern const struct workload workloads[];

void free_training(struct training *training);

#endif
