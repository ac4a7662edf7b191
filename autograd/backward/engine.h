/* One reverse-mode pass over an autograd graph. */
#ifndef AUTOGRAD_BACKWARD_ENGINE_H
#define AUTOGRAD_BACKWARD_ENGINE_H

#include "autograd/backward/schedule.h"

struct pass {
    struct node *root;         /* its inputs' edges are the roots' */
    struct tensor **gradients; /* one per input of `root`; the pass takes them from here */
    struct target *targets;
    int target_count;
    bool captures; /* the targets get their gradients, and no leaf accumulates */
    bool retain_graph;
};

/* Takes over the reference to `root`. It is recorded if recording is on. */
void ebbi_run_pass(ebb_context *context, const struct pass *pass);

#endif
