/* Tensor hooks: adding them, and running them during backward. */
#include "autograd/graph/hooks.h"

#include "autograd/graph/hook_list.h"
#include "autograd/graph/leaf.h"
#include "autograd/graph/view_history.h"

/* NULL on failure, and for a retainer that is not needed. */
static struct hook *attach(ebb_context *context, struct tensor *tensor, struct hook hook)
{
    const char *op = context->state->operation;
    const struct edge *edge = &tensor->history.edge;
    if (!hook.function && hook.kind != HOOK_RETAINER)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "hook", "it is NULL");
    else if (ebbi_refresh_edge(context, tensor) && !edge_is_live(*edge))
        ebb_fail(context, EBB_ERROR_GRADIENT, op, "x", "it needs no gradient");
    else if (hook.kind == HOOK_ACCUMULATION && edge->node && edge->node->op)
        ebb_fail(context, EBB_ERROR_GRADIENT, op, "x", "it is no leaf");
    else if (hook.kind == HOOK_ACCUMULATION && edge->node && edge->node->transient)
        ebb_fail(context, EBB_ERROR_GRADIENT, op, "x",
                 "it is stepped in backward, before this hook would run: add the hook first");
    if (pending(context) ||
        (hook.kind == HOOK_RETAINER && (tensor->history.retainer || !edge->node->op)))
        return NULL;
    struct hook *added = ebbi_allocate(context, sizeof *added);
    if (!added)
        return NULL;
    *added = hook;
    added->references = 1;
    added->id = ++context->autograd->last_hook;
    if (!ebbi_hang_hook(context, added, *edge)) {
        ebbi_release(context, added, sizeof *added);
        return NULL;
    }
    if (hook.kind == HOOK_RETAINER) {
        added->user_data = tensor;
        tensor->history.retainer = added;
    }
    return added;
}

static ebb_hook_id add_hook(ebb_tensor x, const char *op, struct hook hook)
{
    ebb_context *context = ebb_context_of(x);
    struct tensor *tensor = handle_resolve(context, x, op, "x");
    ebb_hook_id id = 0;
    if (hook.kind != HOOK_RETAINER)
        refused_in_capture(context, op, "a program cannot hold a hook");
    if (enter(context, op)) {
        const struct hook *added = attach(context, tensor_retain(tensor), hook);
        id = added ? added->id : 0;
        tensor_release(context, tensor);
    }
    if (!id && hook.deleter)
        hook.deleter(hook.user_data);
    return id;
}

ebb_hook_id ebb_add_hook(ebb_tensor x, ebb_hook *hook, void *user_data, ebb_deleter *deleter)
{
    return add_hook(x, "add_hook",
                    (struct hook){.function = hook, .user_data = user_data, .deleter = deleter});
}

ebb_hook_id ebb_add_accumulation_hook(ebb_tensor x, ebb_hook *hook, void *user_data,
                                      ebb_deleter *deleter)
{
    return add_hook(x, "add_accumulation_hook",
                    (struct hook){
                        .kind = HOOK_ACCUMULATION,
                        .function = hook,
                        .user_data = user_data,
                        .deleter = deleter,
                    });
}

ebb_status ebb_retain_grad(ebb_tensor x)
{
    add_hook(x, "retain_grad", (struct hook){.kind = HOOK_RETAINER});
    return ebb_context_of(x) ? pending(ebb_context_of(x)) : EBB_ERROR_HANDLE;
}

bool ebb_retains_grad(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "retains_grad", "x");
    return tensor && tensor->history.retainer;
}

/* Gives a reference to what the hook returned, or NULL. */
static struct tensor *lend_to(ebb_context *context, const struct hook *hook, struct tensor *tensor)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor lent = ebb_borrow(ebbi_handle_create(context, tensor_retain(tensor)));
    ebb_tensor result = pending(context) ? EBB_NONE : hook->function(lent, hook->user_data);
    struct tensor *returned =
        ebb_is_none(result) ? NULL : ebbi_handle_take(context, result, "hook", "result");
    ebb_scope_end(scope);
    return returned;
}

static void call_hook(ebb_context *context, const struct hook *hook, struct tensor **gradient)
{
    /* Several tensors can share one gradient, and a hook that writes must change only its own. */
    *gradient = ebbi_make_private(context, *gradient);
    if (!*gradient)
        return;
    struct tensor *replacement = lend_to(context, hook, *gradient);
    if (replacement && ebbi_require_data(context, replacement, "hook", "result") &&
        !ebbi_check_gradient(context, "hook", "result", &replacement->array, &(*gradient)->array)) {
        /* It may be a leaf's own gradient, to which this backward is about to add. */
        tensor_release(context, *gradient);
        *gradient = ebbi_make_private(context, replacement);
        return;
    }
    tensor_release(context, replacement);
}

static void call_accumulation_hook(ebb_context *context, const struct hook *hook,
                                   struct tensor *leaf)
{
    struct tensor *returned = lend_to(context, hook, leaf);
    if (returned)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "hook", "result",
                 "an accumulation hook must return no tensor");
    tensor_release(context, returned);
}

static void run_hook(ebb_context *context, const struct hook *hook, struct tensor **tensors)
{
    if (hook->kind == HOOK_GRADIENT)
        call_hook(context, hook, &tensors[hook->output]);
    else if (hook->kind == HOOK_RETAINER)
        ebbi_accumulate_gradient(context, hook->user_data, tensor_retain(tensors[hook->output]));
    else
        call_accumulation_hook(context, hook, tensors[0]);
}

/* `tensors` has one per output of the node. A hook may add or remove hooks: a reference keeps the
 * present one in the list, and those that are added meanwhile wait for the next backward. */
static void run_kind(ebb_context *context, struct node *node, enum hook_kind kind,
                     struct tensor **tensors)
{
    ebb_hook_id newest = context->autograd->last_hook;
    struct hook *hook = node->hooks;
    if (hook)
        hook->references++;
    while (hook) {
        if (!pending(context) && !hook->removed && hook->kind == kind && hook->id <= newest &&
            tensors[hook->output])
            run_hook(context, hook, tensors);
        struct hook *done = hook;
        hook = hook->next;
        if (hook)
            hook->references++;
        ebbi_release_hook(context, done);
    }
}

void ebbi_run_hooks(ebb_context *context, struct node *node, struct tensor **gradients)
{
    run_kind(context, node, HOOK_GRADIENT, gradients);
    run_kind(context, node, HOOK_RETAINER, gradients);
}

void ebbi_run_accumulation_hooks(ebb_context *context, struct node *node, struct tensor *leaf)
{
    run_kind(context, node, HOOK_ACCUMULATION, &leaf);
}
