/* Backward. */
#include "autograd/history.h"
#include "autograd/hooks.h"
#include "autograd/schedule.h"
#include "runtime/dtype.h"

/* Takes over `gradient`. A first gradient is stored with no copy if nobody else sees it. */
static void accumulate(ebb_context *context, struct tensor *leaf, struct tensor *gradient)
{
    const struct engine_ops *ops = engine_ops(context);
    if (leaf->history.gradient) {
        ebb_tensor total = ebbi_handle_create(context, tensor_retain(leaf->history.gradient));
        ops->add_in_place(total, ebbi_handle_create(context, gradient));
        ebb_free(total);
        return;
    }
    if (!ebbi_is_contiguous(&gradient->array))
        gradient = take_result(context, ops->contiguous(ebbi_handle_create(context, gradient)));
    gradient = ebbi_make_private(context, gradient);
    if (gradient)
        ebbi_forget_history(context, gradient);
    leaf->history.gradient = gradient;
}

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
    accumulate(context, tensor_retain(leaf), gradient);
    ebbi_tensor_release(context, leaf);
}

static void run_task(ebb_context *context, const struct schedule *schedule, const struct task *task,
                     bool retain_graph)
{
    struct node *node = task->node;
    if (node->hooks && !node->frozen)
        ebbi_run_hooks(context, node, task->output_gradients);
    if (!enter(context, node->op ? node->op->name : "backward"))
        return;
    if (!node->op) {
        run_leaf(context, task);
        return;
    }
    if (has_gradient(task))
        ebbi_run_rule(context, &(struct rule){
                                   .node = node,
                                   .retain_graph = retain_graph,
                                   .output_gradients = task->output_gradients,
                                   .input_gradients = task->input_gradients,
                                   .uses = schedule->uses,
                               });
    for (int slot = 0; !retain_graph && slot < node->input_count + node->output_count; slot++)
        ebbi_slot_release(context, &node->slots[slot]);
}

/* The caller may pass a leaf's own gradient as the root's. Adding to that leaf must not change what
 * is still on its way to the others. */
static struct tensor *apart_from_leaves(ebb_context *context, const struct schedule *schedule,
                                        struct tensor *gradient)
{
    for (size_t task = 0; task < schedule->task_count; task++) {
        const struct tensor *leaf = schedule->tasks[task].node->leaf;
        if (leaf && leaf->history.gradient && leaf->history.gradient->storage == gradient->storage)
            return ebbi_make_private(context, gradient);
    }
    return gradient;
}

/* Takes over the references to the root's node and to its gradient. */
static void run_graph(ebb_context *context, struct edge root, struct tensor *gradient,
                      bool retain_graph)
{
    struct schedule schedule;
    bool opened = ebbi_schedule_open(context, &schedule, root.node);
    ebbi_node_release(context, root.node);
    if (!opened) {
        ebbi_tensor_release(context, gradient);
        return;
    }
    schedule.tasks[0].output_gradients[root.output] =
        apart_from_leaves(context, &schedule, gradient);
    struct task *task = NULL;
    while (!pending(context) && (task = ebbi_schedule_next(&schedule))) {
        run_task(context, &schedule, task, retain_graph);
        ebbi_schedule_finish(context, &schedule, task);
    }
    ebbi_schedule_close(context, &schedule);
}

/* Takes over `given`, which may be NULL, and gives the root's gradient, or NULL on failure. */
static struct tensor *root_gradient(ebb_context *context, struct tensor *root, struct tensor *given)
{
    const ebb_array *layout = &root->array;
    if (!edge_is_live(root->history.edge))
        ebb_fail(context, EBB_ERROR_GRADIENT, "backward", "root",
                 "it needs no gradient: no parameter leads to it, or recording was off");
    if (!given && element_count(&layout->shape) != 1)
        ebb_fail(context, EBB_ERROR_SHAPE, "backward", "root",
                 "it is %s: reduce it to one element, or give its gradient",
                 SHAPE_TEXT(layout->shape));
    if (!given) {
        double one = 0; /* room for any dtype */
        ebbi_store_real(&one, layout->dtype, 1);
        return take_result(context, ebb_from_data(context, &one, layout->shape, layout->dtype));
    }
    if (given->array.dtype != layout->dtype)
        given = take_result(
            context, engine_ops(context)->cast(ebbi_handle_create(context, given), layout->dtype));
    if (given && ebbi_require_data(context, given, "backward", "gradient"))
        ebbi_check_gradient(context, "backward", "gradient", &given->array, layout);
    if (!pending(context))
        return given;
    ebbi_tensor_release(context, given);
    return NULL;
}

static struct tensor *hold(ebb_context *context, ebb_tensor x, const char *argument)
{
    struct tensor *tensor = ebbi_handle_resolve(context, x, "backward", argument);
    return tensor ? tensor_retain(tensor) : NULL;
}

ebb_status ebb_backward_with(ebb_tensor root, ebb_backward_options options)
{
    ebb_context *context =
        ebb_context_of(root) ? ebb_context_of(root) : ebb_context_of(options.gradient);
    if (!context)
        return EBB_ERROR_HANDLE;
    struct tensor *tensor = hold(context, root, "root");
    struct tensor *gradient =
        ebb_is_none(options.gradient) ? NULL : hold(context, options.gradient, "gradient");
    ebbi_handle_consume(root, "backward");
    ebbi_handle_consume(options.gradient, "backward");

    bool grad_enabled = ebb_set_grad_enabled(context, false);
    if (tensor && enter(context, "backward") && ebbi_refresh_edge(context, tensor))
        gradient = root_gradient(context, tensor, gradient);
    if (tensor && gradient && !pending(context)) {
        /* Only the root's node is held from here on, so its data goes like any other. */
        struct edge edge = edge_retain(tensor->history.edge);
        ebbi_tensor_release(context, tensor);
        run_graph(context, edge, gradient, options.retain_graph);
    } else {
        ebbi_tensor_release(context, tensor);
        ebbi_tensor_release(context, gradient);
    }
    ebb_set_grad_enabled(context, grad_enabled);
    return pending(context);
}

ebb_status ebb_backward(ebb_tensor loss)
{
    return ebb_backward_with(loss, (ebb_backward_options){0});
}
