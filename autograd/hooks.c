#include "autograd/hooks.h"

#include "autograd/history.h"

struct hook {
    struct link link;  /* among the context's hooks; first, so that it converts */
    struct hook *next; /* among the node's, by rising id */
    struct node *node;
    int output;
    int references; /* the node's, and one per call in progress */
    ebb_hook_id id;
    ebb_hook *function;
    void *user_data;
    ebb_deleter *deleter;
};

static void release_hook(ebb_context *context, struct hook *hook)
{
    if (--hook->references > 0)
        return;
    struct hook last = *hook;
    ebbi_release(context, hook, sizeof *hook);
    if (last.deleter)
        last.deleter(last.user_data);
}

/* The pointer in the node's list that leads to `hook`, or that ends the list if `hook` is NULL. */
static struct hook **place_of(struct node *node, const struct hook *hook)
{
    struct hook **place = &node->hooks;
    while (*place != hook)
        place = &(*place)->next;
    return place;
}

static void remove_hook(ebb_context *context, struct hook *hook)
{
    *place_of(hook->node, hook) = hook->next;
    list_remove(&hook->link);
    release_hook(context, hook);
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
        if (((struct hook *)link)->id == id) {
            remove_hook(context, (struct hook *)link);
            return;
        }
    }
}

static ebb_hook_id attach(ebb_context *context, struct tensor *tensor, struct hook hook)
{
    if (!hook.function)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "add_hook", "hook", "it is NULL");
    else if (ebbi_refresh_edge(context, tensor) && !edge_is_live(tensor->history.edge))
        ebb_fail(context, EBB_ERROR_GRADIENT, "add_hook", "x", "it needs no gradient");
    struct hook *added = pending(context) ? NULL : ebbi_allocate(context, sizeof *added);
    if (!added)
        return 0;
    *added = hook;
    added->node = tensor->history.edge.node;
    added->output = tensor->history.edge.output;
    added->id = ++context->autograd->last_hook;
    *place_of(added->node, NULL) = added;
    list_append(&context->autograd->hooks, &added->link);
    return added->id;
}

ebb_hook_id ebb_add_hook(ebb_tensor x, ebb_hook *hook, void *user_data, ebb_deleter *deleter)
{
    ebb_context *context = ebb_context_of(x);
    struct tensor *tensor = ebbi_handle_resolve(context, x, "add_hook", "x");
    ebb_hook_id id = 0;
    if (enter(context, "add_hook")) {
        id = attach(context, tensor_retain(tensor),
                    (struct hook){
                        .references = 1,
                        .function = hook,
                        .user_data = user_data,
                        .deleter = deleter,
                    });
        ebbi_tensor_release(context, tensor);
    }
    if (!id && deleter)
        deleter(user_data);
    return id;
}

static void call_hook(ebb_context *context, const struct hook *hook, struct tensor **gradient)
{
    /* Several tensors can share one gradient, and a hook that writes must change only its own. */
    *gradient = ebbi_make_private(context, *gradient);
    if (!*gradient)
        return;
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor lent = ebb_borrow(ebbi_handle_create(context, tensor_retain(*gradient)));
    ebb_tensor result = pending(context) ? EBB_NONE : hook->function(lent, hook->user_data);
    struct tensor *replacement =
        ebb_is_none(result) ? NULL : ebbi_handle_take(context, result, "hook", "result");
    ebb_scope_end(scope);

    if (replacement && ebbi_require_data(context, replacement, "hook", "result") &&
        !ebbi_check_gradient(context, "hook", "result", &replacement->array, &(*gradient)->array)) {
        /* It may be a leaf's own gradient, to which this backward is about to add. */
        ebbi_tensor_release(context, *gradient);
        *gradient = ebbi_make_private(context, replacement);
        return;
    }
    ebbi_tensor_release(context, replacement);
}

void ebbi_run_hooks(ebb_context *context, struct node *node, struct tensor **gradients)
{
    /* A hook may add or remove hooks, so each turn looks for its successor afresh. Those that are
     * added meanwhile wait for the next backward. */
    ebb_hook_id done = 0, newest = context->autograd->last_hook;
    while (!pending(context)) {
        struct hook *hook = node->hooks;
        while (hook && hook->id <= done)
            hook = hook->next;
        if (!hook || hook->id > newest)
            return;
        done = hook->id;
        hook->references++;
        call_hook(context, hook, &gradients[hook->output]);
        release_hook(context, hook);
    }
}
