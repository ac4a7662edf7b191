/* The public entry points of reverse mode, backward and grad: from the caller's handles to a
 * pass of the engine, and back. */
#include <string.h>

#include "autograd/backward/engine.h"
#include "autograd/graph/leaf.h"
#include "autograd/graph/view_history.h"
#include "runtime/dtype.h"

struct request {
    const char *name;
    ebb_tensors roots, gradients, inputs;
    ebb_tensor *results; /* NULL if leaves accumulate */
    ebb_backward_options options;
};

/* Takes over `given`, which may be NULL, and gives the root's gradient, or NULL on failure. */
static struct tensor *root_gradient(ebb_context *context, const char *op, struct tensor *root,
                                    struct tensor *given)
{
    const ebb_array *layout = &root->array;
    if (storage_is_meta(root->storage) || (given && storage_is_meta(given->storage)))
        ebbi_reject_meta(context, op, storage_is_meta(root->storage) ? "root" : "gradient");
    if (ebbi_refresh_edge(context, root) && !edge_is_live(root->history.edge))
        ebb_fail(context, EBB_ERROR_GRADIENT, op, "root",
                 "it needs no gradient: no parameter leads to it, or recording was off");
    if (!given && element_count(&layout->shape) != 1)
        ebb_fail(context, EBB_ERROR_SHAPE, op, "root",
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
    if (given && ebbi_require_data(context, given, op, "gradient"))
        ebbi_check_gradient(context, op, "gradient", &given->array, layout);
    return given;
}

static struct tensor *hold(ebb_context *context, ebb_tensor x, const char *op, const char *argument)
{
    struct tensor *tensor = handle_resolve(context, x, op, argument);
    return tensor ? tensor_retain(tensor) : NULL;
}

static void find_target(ebb_context *context, const struct request *request, int index,
                        struct target *target)
{
    ebb_tensor input = request->inputs.items[index];
    struct tensor *tensor = hold(context, input, request->name, "input");
    if (tensor && ebbi_refresh_edge(context, tensor) && !edge_is_live(tensor->history.edge))
        ebb_fail(context, EBB_ERROR_GRADIENT, request->name, "input", "number %d needs no gradient",
                 index);
    if (!request->results)
        ebb_retain_grad(input);
    if (tensor)
        target->edge = edge_retain(tensor->history.edge);
    tensor_release(context, tensor);
}

static void consume_all(ebb_tensors handles, const char *op)
{
    for (int index = 0; index < handles.count; index++)
        ebbi_handle_consume(handles.items[index], op);
}

/* Only the roots' nodes are held afterwards, so their data goes like any other. */
static struct node *join_roots(ebb_context *context, const struct request *request,
                               struct tensor **roots, struct tensor **gradients)
{
    static const ebb_op joint = {.name = "backward"};
    int count = request->roots.count;
    for (int root = 0; root < count; root++) {
        ebb_tensor given = request->gradients.count ? request->gradients.items[root] : EBB_NONE;
        roots[root] = hold(context, request->roots.items[root], request->name, "root");
        gradients[root] =
            ebb_is_none(given) ? NULL : hold(context, given, request->name, "gradient");
    }
    consume_all(request->roots, request->name);
    consume_all(request->gradients, request->name);
    for (int root = 0; root < count && enter(context, request->name); root++)
        gradients[root] = root_gradient(context, request->name, roots[root], gradients[root]);

    struct node *node = enter(context, request->name)
                            ? ebbi_node_over(context, &joint, roots, count, 0, count)
                            : NULL;
    for (int root = 0; root < count; root++) {
        if (node)
            node->slots[root].edge = edge_retain(roots[root]->history.edge);
        tensor_release(context, roots[root]);
    }
    return node;
}

/* Notes the storages of the given gradients that a result may be a view of, by serial number, since
 * holding them would stop their donation. A recorded or captured result is never such a view. */
static void note_viewable(ebb_context *context, const struct request *request, uint64_t *serials)
{
    if (!request->options.allow_views || request->options.create_graph || capture_hooks_of(context))
        return;
    for (int root = 0; root < request->gradients.count; root++) {
        ebb_tensor given = request->gradients.items[root];
        const struct tensor *tensor = ebb_context_of(given) == context ? handle_peek(given) : NULL;
        serials[root] = tensor && tensor->storage ? tensor->storage->serial : 0;
    }
}

/* Takes over a reference to the gradient. */
static ebb_tensor make_result(ebb_context *context, const struct request *request,
                              const uint64_t *viewable, struct tensor *gradient)
{
    for (int root = 0; root < request->gradients.count; root++)
        if (gradient->storage->serial == viewable[root])
            return engine_ops(context)->detach(ebbi_handle_create(context, gradient));
    return ebbi_handle_create(context, ebbi_finish_gradient(context, gradient));
}

static void hand_over(ebb_context *context, const struct request *request, struct target *targets,
                      const uint64_t *viewable)
{
    for (int index = 0; index < request->inputs.count && !pending(context); index++) {
        struct tensor *gradient = targets[index].gradient;
        targets[index].gradient = NULL;
        if (!gradient && !request->options.allow_unused)
            ebb_fail(context, EBB_ERROR_GRADIENT, request->name, "input",
                     "no root depends on number %d: set allow_unused if that is meant", index);
        if (gradient)
            request->results[index] = make_result(context, request, viewable, gradient);
    }
}

static void run_request(ebb_context *context, const struct request *request)
{
    int root_count = request->roots.count, target_count = request->inputs.count;
    size_t bytes = (size_t)target_count * sizeof(struct target) +
                   (size_t)root_count * (2 * sizeof(struct tensor *) + sizeof(uint64_t));
    struct target *targets = ebbi_allocate(context, bytes);
    if (!targets)
        return;
    memset(targets, 0, bytes);
    struct tensor **gradients = (struct tensor **)&targets[target_count];
    uint64_t *viewable = (uint64_t *)&gradients[2 * (size_t)root_count];
    note_viewable(context, request, viewable);
    for (int index = 0; index < target_count; index++)
        find_target(context, request, index, &targets[index]);

    const ebb_backward_options *options = &request->options;
    struct pass pass = {
        .root = join_roots(context, request, gradients + root_count, gradients),
        .gradients = gradients,
        .targets = targets,
        .target_count = target_count,
        .captures = request->results != NULL,
        .retain_graph = options->retain_graph || (options->create_graph && !options->release_graph),
    };
    if (pass.root)
        ebbi_run_pass(context, &pass);
    if (request->results)
        hand_over(context, request, targets, viewable);

    for (int root = 0; root < root_count; root++)
        tensor_release(context, gradients[root]);
    for (int index = 0; index < target_count; index++) {
        tensor_release(context, targets[index].gradient);
        node_release(context, targets[index].edge.node);
    }
    ebbi_release(context, targets, bytes);
}

static ebb_tensors checked_list(ebb_tensors list, ebb_context **context)
{
    if (!list.items || list.count < 0)
        list.count = 0;
    for (int index = 0; !*context && index < list.count; index++)
        *context = ebb_context_of(list.items[index]);
    return list;
}

static void check_counts(ebb_context *context, const struct request *request)
{
    int roots = request->roots.count, gradients = request->gradients.count;
    if (roots == 0 || (request->results && request->inputs.count == 0))
        ebb_fail(context, EBB_ERROR_ARGUMENT, request->name, roots ? "inputs" : "roots",
                 "the list is empty");
    if (gradients > 0 && gradients != roots)
        ebb_fail(context, EBB_ERROR_ARGUMENT, request->name, "gradients",
                 "there are %d, for %d roots", gradients, roots);
    if (request->options.gradients.count > 0 && !ebb_is_none(request->options.gradient))
        ebb_fail(context, EBB_ERROR_ARGUMENT, request->name, "gradient",
                 "give it or the list of gradients, and not both");
}

static bool is_captured_whole(ebb_context *context, const struct request *request)
{
    const struct capture_hooks *hooks = capture_hooks_of(context);
    ebb_backward_options options = request->options;
    options.gradients = request->gradients;
    return hooks && hooks->takes_backward(context, request->roots, request->inputs,
                                          request->results, options);
}

static ebb_status start(struct request request)
{
    ebb_context *context = NULL;
    const ebb_backward_options *options = &request.options;
    bool single = options->gradients.count <= 0 && !ebb_is_none(options->gradient);
    request.roots = checked_list(request.roots, &context);
    request.gradients =
        checked_list(single ? (ebb_tensors){&options->gradient, 1} : options->gradients, &context);
    request.inputs = checked_list(request.inputs, &context);
    for (int index = 0; request.results && index < request.inputs.count; index++)
        request.results[index] = EBB_NONE;

    check_counts(context, &request);
    bool grad_enabled = ebb_set_grad_enabled(context, options->create_graph);
    if (enter(context, request.name) && !is_captured_whole(context, &request))
        run_request(context, &request);
    ebb_set_grad_enabled(context, grad_enabled);
    consume_all(request.roots, request.name);
    consume_all(request.gradients, request.name);
    ebb_consume(options->gradient);

    ebb_status status = context ? pending(context) : EBB_ERROR_HANDLE;
    for (int index = 0; status && request.results && index < request.inputs.count; index++) {
        ebb_free(request.results[index]);
        request.results[index] = ebb_failed(context);
    }
    return status;
}

ebb_status ebb_backward_all(ebb_tensors roots, ebb_backward_options options)
{
    return start((struct request){"backward", roots, .inputs = options.inputs, .options = options});
}

ebb_status ebb_backward_with(ebb_tensor root, ebb_backward_options options)
{
    return ebb_backward_all(EBB_TENSORS(root), options);
}

ebb_status ebb_backward(ebb_tensor loss)
{
    return ebb_backward_with(loss, (ebb_backward_options){0});
}

ebb_status ebb_differentiate_all(ebb_tensors roots, ebb_tensors inputs, ebb_tensor *results,
                                 ebb_backward_options options)
{
    ebb_context *context = NULL;
    checked_list(roots, &context);
    if (!results || options.inputs.count > 0)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "differentiate", results ? "options" : "results",
                 "%s", results ? "its inputs are for ebb_backward" : "it is NULL");
    return start((struct request){"differentiate", roots, .inputs = inputs, results, options});
}

ebb_tensor ebb_differentiate(ebb_tensor root, ebb_tensor input, ebb_backward_options options)
{
    ebb_tensor result = EBB_NONE;
    ebb_differentiate_all(EBB_TENSORS(root), EBB_TENSORS(input), &result, options);
    return result;
}
