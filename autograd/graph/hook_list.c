/* Linking hooks into their nodes' lists, and out again. A search tree finds a hook by its id. */
#include "autograd/graph/hook_list.h"

#include <search.h>

static int compare_ids(const void *left, const void *right)
{
    ebb_hook_id a = ((const struct hook *)left)->id, b = ((const struct hook *)right)->id;
    return (a > b) - (a < b);
}

static void link_hook(struct hook *hook, struct edge edge)
{
    struct hook *first = edge.node->hooks;
    hook->node = edge.node;
    hook->output = edge.output;
    hook->next = NULL;
    hook->previous = first ? first->previous : hook;
    *(first ? &first->previous->next : &edge.node->hooks) = hook;
    edge.node->hooks->previous = hook;
}

static void unlink_hook(const struct hook *hook)
{
    struct hook *first = hook->node->hooks;
    (hook->next ? hook->next : first)->previous = hook->previous;
    if (hook == first)
        hook->node->hooks = hook->next;
    else
        hook->previous->next = hook->next;
}

bool ebbi_hang_hook(ebb_context *context, struct hook *hook, struct edge edge)
{
    if (hook->kind != HOOK_RETAINER && !tsearch(hook, &context->autograd->hooks, compare_ids))
        return !ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
                         "out of memory");
    link_hook(hook, edge);
    return true;
}

void ebbi_release_hook(ebb_context *context, struct hook *hook)
{
    if (--hook->references > 0)
        return;
    unlink_hook(hook);
    struct hook last = *hook;
    ebbi_release(context, hook, sizeof *hook);
    if (last.deleter)
        last.deleter(last.user_data);
}

static void remove_hook(ebb_context *context, struct hook *hook)
{
    if (hook->kind != HOOK_RETAINER)
        tdelete(hook, &context->autograd->hooks, compare_ids);
    hook->removed = true;
    ebbi_release_hook(context, hook);
}

void ebbi_free_hooks(ebb_context *context, struct node *node)
{
    while (node->hooks)
        remove_hook(context, node->hooks);
}

void ebb_remove_hook(ebb_context *context, ebb_hook_id id)
{
    struct hook *const *found =
        context ? tfind(&(struct hook){.id = id}, &context->autograd->hooks, compare_ids) : NULL;
    if (found)
        remove_hook(context, *found);
}

void ebbi_move_retainer(ebb_context *context, struct tensor *tensor)
{
    struct hook *hook = tensor->history.retainer;
    if (tensor->history.edge.node) {
        unlink_hook(hook);
        link_hook(hook, tensor->history.edge);
    } else {
        tensor->history.retainer = NULL;
        remove_hook(context, hook);
    }
}
