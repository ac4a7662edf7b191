/* The reverse topological order in which one backward visits a graph.
 *
 * A node is ready once every node that leads to it has run. A schedule keeps all of its state
 * apart from the nodes, so a hook can run another backward over the same graph.
 */
#ifndef AUTOGRAD_BACKWARD_SCHEDULE_H
#define AUTOGRAD_BACKWARD_SCHEDULE_H

#include "autograd/backward/formula.h"

/* An edge whose gradient is asked for. */
struct target {
    struct edge edge;
    struct target *next;     /* on the same node */
    struct tensor *gradient; /* what came for it */
};

struct task {
    struct node *node; /* held until it has run */
    size_t waiting_for;
    struct tensor **output_gradients;
    struct tensor ***input_gradients; /* into other tasks' output_gradients */
    struct task **followers;          /* those tasks */
    struct target *targets;
};

/* One allocation, which begins at `tasks`. The root's task is the first. */
struct schedule {
    struct task *tasks;
    size_t task_count, bytes;
    struct task **ready; /* a heap */
    size_t ready_count;
    struct slot_use *uses; /* enough for the node with the most slots */
};

/* Covers all that can be reached from `root`, or with targets only what leads to one. Fails only
 * without memory. */
bool ebbi_schedule_open(ebb_context *context, struct schedule *schedule, struct node *root,
                        struct target *targets, int target_count);

/* Whether any gradient that the task can give is wanted. */
bool ebbi_has_followers(const struct task *task);

/* The next task to run, or NULL at the end. */
struct task *ebbi_schedule_next(struct schedule *schedule);

/* Lets go of a task's node and gradients, and readies what waited for it. */
void ebbi_schedule_finish(ebb_context *context, struct schedule *schedule, struct task *task);

/* Lets go of everything, in unfinished tasks too. */
void ebbi_schedule_close(ebb_context *context, struct schedule *schedule);

#endif
