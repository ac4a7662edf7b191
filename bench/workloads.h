/* The benchmark's models, written as a user would write them: no hints, and no fused calls. They
 * are the twins of models.py, down to their tensors' names. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <ebbgrad/ebbgrad.h>

struct recipe {
    int64_t scale; /* multiplies the batch */
    bool no_dropout;
};

/* A model with its optimizer and its one batch. */
struct training {
    ebb_module *model;
    ebb_optimizer *optimizer;
    ebb_tensor x, y;
};

struct workload {
    const char *name;
    struct training (*build)(ebb_context *context, struct recipe recipe);
    ebb_tensor (*loss)(const struct training *training);
};

/* Ends with an entry that has no name. */
extern const struct workload workloads[];

/* NULL if there is none. */
const struct workload *find_workload(const char *name);

void free_training(struct training *training);

#endif
