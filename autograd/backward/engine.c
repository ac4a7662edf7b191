/* The reverse-mode engine: it runs each scheduled node's hooks and backward formula, and
 * releases the node's saved data at once. */
#include "autograd/backward/engine.h"

#include "autograd/graph/hooks.h"
#include "autograd/graph/leaf.h"
#include "autograd/remat/remat.h"
#include "runtime/deferral.h"

static bool has_gradient(const struct task *task)
{
    for (int output = 0; output < task->node->output_count; output++)
        if (task->output_gradients[output])
            return true;
    return false;
}

static void run_leaf(ebb_context *context, const struct task *task)
{
    struct tensor *leaf = task->node->leaf, *gradient = task->output_gradients[0];
    if (!leaf || !gradient || task->node->frozen)
        return;
    task->output_gradients[0] = NULL;
    ebbi_accumulate_gradient(context, tensor_retain(leaf), gradient);
    ebbi_run_accumulation_hooks(context, task->node, leaf);
    if (task->node->transient) {
        context->state->must_finish = true;
        gradient = leaf->history.gradient;
        leaf->history.gradient = NULL;
        tensor_release(context, gradient);
    }
    tensor_release(context, leaf);
}

/* A long graph of small ops outgrows the cache, and its nodes' formulas are too short to hide that.
 */
static void prefetch_followers(const struct task *task)
{
    enum { USUAL_NODE_BYTES = 448 };
    for (int input = 0; input < task->node->input_count; input++) {
        const struct task *follower = task->followers[input];
        for (uintptr_t offset = 0;
             follower && follower->waiting_for == 1 && offset < USUAL_NODE_BYTES;
             offset += EBB_ALIGNMENT)
            __builtin_prefetch((const char *)follower->node + offset);
    }
}

static void run_node(ebb_context *context, const struct pass *pass, const struct schedule *schedule,
                     const struct task *task)
{
    struct node *node = task->node;
    prefetch_followers(task);
    if (has_gradient(task))
        ebbi_run_formula(context, &(struct formula){
                                      .node = node,
                                      .retain_graph = pass->retain_graph,
                                      .pruned = pass->target_count > 0,
                                      .output_gradients = task->output_gradients,
                                      .input_gradients = task->input_gradients,
                                      .uses = schedule->uses,
                                  });
    for (int slot = 0; slot < node->slot_count; slot++) {
        if (!node->slots[slot].value && !node->slots[slot].placeholder &&
            node->slots[slot].state != SLOT_DATA)
            continue;
        if (!pass->retain_graph)
            ebbi_slot_release(context, &node->slots[slot]);
        else if (node->slots[slot].placeholder)
            ebbi_slot_drop_value(context, &node->slots[slot]);
    }
}

static void run_task(ebb_context *context, const struct pass *pass, const struct schedule *schedule,
                     const struct task *task)
{
    struct node *node = task->node;
    if (node->hooks && !node->frozen)
        ebbi_run_hooks(context, node, task->output_gradients);
    if (!enter(context, node->op ? node->op->name : "backward"))
        return;
    for (struct target *target = task->targets; pass->captures && target; target = target->next)
        if (task->output_gradients[target->edge.output])
            target->gradient = tensor_retain(task->output_gradients[target->edge.output]);
    if (!node->op && !pass->captures)
        run_leaf(context, task);
    else if (ebbi_has_followers(task))
        run_node(context, pass, schedule, task);
}

/* The caller may pass a leaf's own gradient as a root's. Adding to that leaf must not change what
 * is still on its way to the others, so such a gradient is copied. This marks the leaves' gradients
 * with a new walk, and returns it; or 0 if any gradient may be added to, since a retained one is
 * too and cannot be seen from here. */
static uint64_t mark_leaf_gradients(ebb_context *context, const struct schedule *schedule)
{
    uint64_t walk = ++context->autograd->last_walk;
    for (size_t task = 0; task < schedule->task_count; task++) {
        const struct node *node = schedule->tasks[task].node;
        if (node && node->op && node->hooks)
            return 0;
        if (node && node->leaf && node->leaf->history.gradient)
            node->leaf->history.gradient->storage->current->walk = walk;
    }
    return walk;
}

static void give_root_gradients(ebb_context *context, const struct pass *pass,
                                const struct schedule *schedule, const struct task *task)
{
    uint64_t walk = mark_leaf_gradients(context, schedule);
    for (int root = 0; root < task->node->input_count && !pending(context); root++) {
        struct tensor **total = task->input_gradients[root], *gradient = pass->gradients[root];
        if (!total || !gradient)
            continue;
        pass->gradients[root] = NULL;
        if (!walk || gradient->storage->current->walk >= walk)
            gradient = ebbi_make_private(context, gradient);
        if (*total)
            gradient = take_result(context,
                                   engine_ops(context)->add(ebbi_handle_create(context, *total),
                                                            ebbi_handle_create(context, gradient)));
        *total = gradient;
    }
}

void ebbi_run_pass(ebb_context *context, const struct pass *pass)
{
    if (context->state->passes == 0)
        context->autograd->remat.forward_level = context->memory.live_bytes;
    struct schedule schedule;
    bool opened =
        ebbi_schedule_open(context, &schedule, pass->root, pass->targets, pass->target_count);
    node_release(context, pass->root);
    if (!opened)
        return;
    ebb_thread_state *state = context->state;
    if (state->passes++ == 0)
        context->autograd->remat.backward_level = context->memory.live_bytes;
    open_deferral_window(context);
    ebb_device device = ebb_set_default_device(context, EBB_DEVICE_CPU);
    state->depth++;
    while (schedule.ready_count > 0 && may_go_on(context, "backward")) {
        struct task *task = ebbi_schedule_next(&schedule);
        if (task == &schedule.tasks[0])
            give_root_gradients(context, pass, &schedule, task);
        else
            run_task(context, pass, &schedule, task);
        ebbi_schedule_finish(context, &schedule, task);
    }
    state->depth--;
    ebb_set_default_device(context, device);
    close_deferral_window(context);
    state->passes--;
    allow_interrupts_if_outermost(state);
    ebbi_schedule_close(context, &schedule);
    ebbi_renew_allowance(context);
}
