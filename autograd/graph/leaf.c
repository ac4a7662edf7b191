/* Leaves of the autograd graph: requires_grad, and gradient accumulation into `grad`. */
#include "autograd/graph/leaf.h"

#include "autograd/graph/view_history.h"
#include "runtime/sharing.h"

/* Whether a recorded write through the tensor's view group has yet to reach its edge. */
static bool is_behind(const struct tensor *tensor)
{
    const struct history *history = &tensor->history;
    return history->group && history->group->writes != history->group_writes;
}

static bool is_leaf(const struct tensor *tensor)
{
    const struct node *node = tensor->history.edge.node;
    return !is_behind(tensor) && !(node && node->op);
}

bool ebb_is_leaf(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "is_leaf", "x");
    return tensor && is_leaf(tensor);
}

bool ebb_requires_grad(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "requires_grad", "x");
    return tensor && (is_behind(tensor) || edge_is_live(tensor->history.edge));
}

const char *ebb_producer_name(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "producer_name", "x");
    if (!tensor || is_leaf(tensor))
        return NULL;
    if (is_behind(tensor) && tensor->history.role != ROLE_BASE)
        return engine_ops(ebb_context_of(x))->read_view->name;
    return (is_behind(tensor) ? tensor->history.group->edge : tensor->history.edge).node->op->name;
}

static bool make_leaf(ebb_context *context, struct tensor *tensor, const char *op)
{
    if (!ebb_dtype_is_floating(tensor->array.dtype)) {
        ebb_fail(context, EBB_ERROR_DTYPE, op, "x",
                 "only floating tensors have gradients, and it is %s",
                 ebb_dtype_name(tensor->array.dtype));
        return false;
    }
    struct node *node = ebbi_leaf_node_create(context, tensor);
    if (!node)
        return false;
    /* A view that becomes a leaf starts a history of its own, which cannot follow its base's. */
    struct edge edge = {node, 0};
    tensor->history.edge = edge;
    if (tensor->history.role != ROLE_BASE)
        tensor->history.role = ROLE_OPAQUE_VIEW;
    else if (tensor->history.group)
        tensor->history.group->edge = edge_retain(edge);
    if (capture_hooks_of(context))
        capture_hooks_of(context)->track(context, tensor);
    return !pending(context);
}

ebb_status ebb_set_requires_grad(ebb_tensor x, bool required)
{
    const char *op = "set_requires_grad";
    ebb_context *context = ebb_context_of(x);
    struct tensor *tensor = handle_resolve(context, x, op, "x");
    if (!enter(context, op))
        return context ? pending(context) : EBB_ERROR_HANDLE;

    if (!is_leaf(tensor)) {
        if (!required)
            ebb_fail(context, EBB_ERROR_GRADIENT, op, "x",
                     "it is the result of a recorded op: use ebb_detach");
    } else if (tensor->history.edge.node) {
        /* The node stays, so that a graph from before a freeze still reaches the leaf after it. */
        bool changes = tensor->history.edge.node->frozen == required;
        if (!changes ||
            !refused_in_capture(context, op, "a program cannot freeze or thaw a leaf: use detach"))
            tensor->history.edge.node->frozen = !required;
    } else if (required) {
        make_leaf(context, tensor_retain(tensor), op);
        tensor_release(context, tensor);
    }
    return pending(context);
}

ebb_status ebb_set_transient_grad(ebb_tensor x, bool transient)
{
    const char *op = "set_transient_grad";
    const struct tensor *tensor = handle_resolve(NULL, x, op, "x");
    if (!tensor || !is_leaf(tensor) || !tensor->history.edge.node)
        return ebb_fail(ebb_context_of(x), EBB_ERROR_GRADIENT, op, "x",
                        "it is no leaf that needs a gradient");
    tensor->history.edge.node->transient = transient;
    return EBB_OK;
}

bool ebb_has_transient_grad(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "has_transient_grad", "x");
    return tensor && tensor->history.edge.node && tensor->history.edge.node->transient;
}

/* Takes over a reference, and gives one to a tensor over the same data with no history. */
static struct tensor *strip_history(ebb_context *context, struct tensor *tensor, const char *op,
                                    const char *argument)
{
    if (tensor && capture_hooks_of(context)) /* through an op, which it can follow */
        return take_result(context,
                           engine_ops(context)->detach(ebbi_handle_create(context, tensor)));
    struct tensor *bare = NULL;
    if (tensor && enter(context, op) && ebbi_require_data(context, tensor, op, argument))
        bare = ebbi_tensor_over(context, tensor->storage, &tensor->array);
    tensor_release(context, tensor);
    return bare;
}

ebb_tensor ebb_parameter(ebb_tensor x)
{
    const char *op = "parameter";
    ebb_context *context = ebb_context_of(x);
    struct tensor *leaf = strip_history(context, ebbi_handle_take(context, x, op, "x"), op, "x");
    if (leaf && make_leaf(context, leaf, op))
        return ebb_keep(ebbi_handle_create(context, leaf));
    tensor_release(context, leaf);
    return ebb_failed(context);
}

ebb_tensor ebb_grad(ebb_tensor x)
{
    ebb_context *context = ebb_context_of(x);
    const struct tensor *tensor = handle_resolve(context, x, "grad", "x");
    if (!tensor)
        return ebb_failed(context);
    struct tensor *gradient = tensor->history.gradient;
    return gradient ? ebbi_handle_create(context, tensor_retain(gradient)) : EBB_NONE;
}

static void replace_gradient(ebb_context *context, struct tensor *tensor, struct tensor *gradient)
{
    struct tensor *old = tensor->history.gradient;
    tensor->history.gradient = gradient;
    tensor_release(context, old);
}

/* Whether a gradient needs a copy that may wait for a write. A recorded or captured copy must be an
 * op, and a small one is cheaper than the bookkeeping. */
static bool copies_on_write(ebb_context *context, const struct tensor *gradient)
{
    return gradient && gradient->storage && !context->state->grad_enabled &&
           !capture_hooks_of(context) && !pending(context) &&
           gradient->storage->current->buffer.bytes >= context->memory.threshold &&
           !(gradient->references == 1 && ebbi_tensor_owns_buffer(gradient));
}

struct tensor *ebbi_finish_gradient(ebb_context *context, struct tensor *gradient)
{
    if (copies_on_write(context, gradient)) {
        struct tensor *twin = ebbi_share_buffer(context, gradient);
        if (twin || pending(context)) {
            tensor_release(context, gradient);
            return twin;
        }
    }
    gradient = ebbi_make_private(context, gradient);
    if (gradient && !context->state->grad_enabled)
        ebbi_forget_history(context, gradient);
    return gradient;
}

/* A first gradient is stored with no copy if nobody else sees it. */
void ebbi_accumulate_gradient(ebb_context *context, struct tensor *tensor, struct tensor *gradient)
{
    const struct engine_ops *ops = engine_ops(context);
    /* ebb_set_data may have changed the tensor since its graph was recorded. */
    if (gradient->array.dtype != tensor_retain(tensor)->array.dtype)
        gradient = take_result(
            context, ops->cast(ebbi_handle_create(context, gradient), tensor->array.dtype));
    if (gradient)
        ebbi_check_gradient(context, "backward", "a leaf", &gradient->array, &tensor->array);
    struct tensor *old = tensor->history.gradient;
    ebb_tensor total = old ? ebbi_handle_create(context, tensor_retain(old)) : EBB_NONE;
    /* A gradient with a history is part of a graph, which a write would spoil. */
    if (old && !context->state->grad_enabled && !old->history.edge.node) {
        ebb_free(ops->add_in_place(total, ebbi_handle_create(context, gradient)));
    } else {
        if (old)
            gradient = take_result(context, ops->add(total, ebbi_handle_create(context, gradient)));
        /* Either order suits an optimizer, and PyTorch gives a gradient its leaf's. */
        if (gradient && !ebbi_is_contiguous(&gradient->array) &&
            !ebbi_same_strides(&gradient->array, &tensor->array))
            gradient = take_result(context, ops->contiguous(ebbi_handle_create(context, gradient)));
        gradient = ebbi_finish_gradient(context, gradient);
        if (pending(context))
            tensor_release(context, gradient);
        else
            replace_gradient(context, tensor, gradient);
    }
    tensor_release(context, tensor);
}

ebb_status ebb_set_grad(ebb_tensor x, ebb_tensor gradient)
{
    const char *op = "set_grad";
    ebb_context *context = ebb_context_of(x) ? ebb_context_of(x) : ebb_context_of(gradient);
    if (!context)
        return EBB_ERROR_HANDLE;
    struct tensor *tensor = handle_resolve(context, x, op, "x");
    if (!tensor) {
        ebb_consume(gradient);
        return pending(context);
    }
    if (ebb_is_none(gradient)) {
        replace_gradient(context, tensor, NULL);
        return EBB_OK;
    }

    /* It becomes a tensor of its own, so that no chain of gradients can lead back to where it
     * began: a copy if it has a history to keep, or if backward could not add to it in place. */
    tensor_retain(tensor);
    bool copied =
        ebb_is_valid(gradient) && (ebb_requires_grad(gradient) || !ebb_is_writable(gradient));
    bool recording = ebb_set_grad_enabled(context, true);
    struct tensor *bare = ebbi_handle_take(
        context, copied ? engine_ops(context)->clone(gradient) : gradient, op, "gradient");
    ebb_set_grad_enabled(context, recording);
    if (!copied)
        bare = strip_history(context, bare, op, "gradient");
    if (bare && !ebbi_check_gradient(context, op, "gradient", &bare->array, &tensor->array))
        replace_gradient(context, tensor, tensor_retain(bare));
    tensor_release(context, bare);
    tensor_release(context, tensor);
    return pending(context);
}

static void adopt_data(ebb_context *context, struct tensor *tensor, struct tensor *source)
{
    struct history *history = &tensor->history;
    bool alike = tensor->array.dtype == source->array.dtype &&
                 same_shape(&tensor->array.shape, &source->array.shape);
    if (!is_leaf(tensor)
            ? !alike
            : edge_is_live(history->edge) && !ebb_dtype_is_floating(source->array.dtype))
        ebb_fail(context, EBB_ERROR_GRADIENT, "set_data", "source",
                 "it is %s %s, for which the gradient of x would not do",
                 ebb_dtype_name(source->array.dtype), SHAPE_TEXT(source->array.shape));
    if (pending(context) || !ebbi_refresh_edge(context, tensor))
        return;
    ebbi_leave_view_group(context, tensor);
    struct storage *old = tensor->storage;
    tensor->storage = source->storage;
    tensor->array = source->array;
    source->storage = old; /* which it takes along when it goes */
}

ebb_status ebb_set_data(ebb_tensor x, ebb_tensor source)
{
    const char *op = "set_data";
    ebb_context *context = ebb_context_of(x) ? ebb_context_of(x) : ebb_context_of(source);
    if (!context)
        return EBB_ERROR_HANDLE;
    refused_in_capture(
        context, op,
        "a program cannot replace a tensor's memory: write in place, with recording off");
    struct tensor *bare =
        strip_history(context, ebbi_handle_take(context, source, op, "source"), op, "source");
    struct tensor *tensor = bare ? handle_resolve(context, x, op, "x") : NULL;
    if (tensor) {
        adopt_data(context, tensor_retain(tensor), bare);
        tensor_release(context, tensor);
    }
    tensor_release(context, bare);
    return pending(context);
}
