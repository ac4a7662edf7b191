/* Linking hooks into their nodes' lists, and out again. */
#include "autograd/graph/hook_list.h"

void ebbi_release_hook(ebb_context *context, struct hook *hook)
{
    if (--hook->references > 0)
        return;
    struct hook last = *hook;
    ebbi_release(context, hook, sizeof *hook);
    if (last.deleter)
        last.deleter(last.user_data);
}

/* The pointer in its node's list that leads to `hook`, or where it belongs. */
static struct hook **link_to(const struct hook *hook)
{
    struct hook **link = &hook->node->hooks;
    while (*link && (*link)->id < hook->id)
        link = &(*link)->next;
    return link;
}

void ebbi_hang_hook(struct hook *hook, struct edge edge)
{
    hook->node = edge.node;
    hook->output = edge.output;
    struct hook **link = link_to(hook);
    hook->next = *link;
    *link = hook;
}

static void remove_hook(ebb_context *context, struct hook *hook)
{
    *link_to(hook) = hook->next;
    list_remove(&hook->link);
    ebbi_release_hook(context, hook);
}

void ebbi_free_hooks(ebb_context *context, struct node *node)
{
    while (node->hooks)
        remove_hook(context, node->hooks);
}

void ebb_remove_hook(ebb_context *context, ebb_hook_id id)
{
    if (!context)
        return;
    struct link *hooks = &context->autograd->hooks;
    for (struct link *link = hooks->previous; link != hooks; link = link->previous) {
        if (((struct hook *)link)->id == id && ((struct hook *)link)->kind != HOOK_RETAINER) {
            remove_hook(context, (struct hook *)link);
            return;
        }
    }
}

void ebbi_move_retainer(ebb_context *context, struct tensor *tensor)
{
    struct hook *hook = tensor->history.retainer;
    if (tensor->history.edge.node) {
        *link_to(hook) = hook->next;
        ebbi_hang_hook(hook, tensor->history.edge);
    } else {
        tensor->history.retainer = NULL;
        remove_hook(context, hook);
    }
}
