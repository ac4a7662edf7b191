/* Running a function in a forked child process, so that it can change nothing of the caller's.
 *
 * Copy-on-write isolates ordinary memory. The child also gives up the descriptors and mappings that
 * a fork leaves shared (private_resources.h). Files that it opens by name are the real ones. */
#ifndef RUNTIME_ISOLATION_H
#define RUNTIME_ISOLATION_H

#include "runtime/context.h"

struct isolated_call {
    const char *caller; /* for errors */
    void (*function)(void *argument, void *answer);
    void *argument;
    void *answer;                 /* which the function fills, and is copied back */
    size_t answer_bytes;          /* at most 512, so that the reply is within PIPE_BUF */
    double patience;              /* seconds without computing, after which the child is ended */
    int (*fork)(void *fork_data); /* NULL for the system's */
    void *fork_data;
};

/* Waits for the call, and ends every process that it started. An error that the function left
 * pending is raised here. A child that the kernel killed counts as EBB_ERROR_MEMORY. */
ebb_status ebbi_call_isolated(ebb_context *context, const struct isolated_call *call);

#endif
