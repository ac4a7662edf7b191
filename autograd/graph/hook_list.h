/* The list of hooks on a grad node. A retainer is the hook behind retain_grad. */
#ifndef AUTOGRAD_GRAPH_HOOK_LIST_H
#define AUTOGRAD_GRAPH_HOOK_LIST_H

#include "autograd/graph/node.h"

enum hook_kind { HOOK_GRADIENT, HOOK_RETAINER, HOOK_ACCUMULATION };

struct hook {
    /* Among the node's hooks, oldest first. The first one's `previous` is the last. */
    struct hook *next, *previous;
    struct node *node;
    int output;
    enum hook_kind kind;
    int references; /* the node's, and one per call in progress */
    bool removed;   /* it stays in the list, unused, until the calls in progress end */
    ebb_hook_id id;
    ebb_hook *function;
    void *user_data; /* a retainer's is its tensor, which is not held */
    ebb_deleter *deleter;
};

/* Puts a new hook into the list of the edge's node, and unless it is a retainer into the context's
 * index by id. Fails only without memory. */
bool ebbi_hang_hook(ebb_context *context, struct hook *hook, struct edge edge);

/* Drops one reference, and frees the hook with the last. */
void ebbi_release_hook(ebb_context *context, struct hook *hook);

/* Makes a tensor's retainer follow its edge, or removes it if there is none. */
void ebbi_move_retainer(ebb_context *context, struct tensor *tensor);

void ebbi_free_hooks(ebb_context *context, struct node *node);

#endif
