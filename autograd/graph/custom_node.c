/* Custom grad nodes, for a computation that the caller has already run: PyTorch's
 * autograd.Function. */
#include "autograd/graph/custom_node.h"

#include "autograd/graph/region.h"

static size_t holding_bytes(const struct holding *holding)
{
    return ((size_t)holding->count + 1) * sizeof *holding->tensors;
}

static bool is_list(ebb_tensors list)
{
    return list.count == 0 || (list.items && list.count > 0 && list.count <= INT32_MAX / 8);
}

bool ebbi_holding_open(ebb_context *context, struct holding *holding, const ebb_tensors *lists,
                       int list_count)
{
    const char *op = context->state->operation;
    *holding = (struct holding){0};
    for (int list = 0; list < list_count; list++) {
        if (!is_list(lists[list]))
            return !ebb_fail(context, EBB_ERROR_ARGUMENT, op, NULL,
                             "a list has a count of %d, or no items", lists[list].count);
        holding->count += lists[list].count;
    }
    struct tensor **next = holding->tensors = ebbi_allocate(context, holding_bytes(holding));
    for (int list = 0; next && list < list_count; list++) {
        for (int index = 0; index < lists[list].count; index++) {
            ebb_tensor x = lists[list].items[index];
            struct tensor *tensor = ebb_is_none(x) ? NULL : handle_resolve(context, x, op, NULL);
            *next++ = tensor && ebbi_require_data(context, tensor, op, NULL) ? tensor_retain(tensor)
                                                                             : NULL;
        }
    }
    return !pending(context);
}

void ebbi_holding_close(ebb_context *context, const struct holding *holding)
{
    for (int index = 0; holding->tensors && index < holding->count; index++)
        tensor_release(context, holding->tensors[index]);
    ebbi_release(context, holding->tensors, holding_bytes(holding));
}

static bool save_edge(ebb_context *context, struct saved_slot *slot, struct tensor *tensor)
{
    if (!ebbi_refresh_edge(context, tensor))
        return false;
    if (edge_is_live(tensor->history.edge))
        slot->edge = edge_retain(tensor->history.edge);
    return true;
}

static void save_data(struct saved_slot *slot, const struct tensor *tensor)
{
    slot->state = SLOT_DATA;
    slot_hold(slot, tensor->storage->current);
}

bool ebbi_save_whole(ebb_context *context, struct saved_slot *slot, struct tensor *tensor)
{
    save_data(slot, tensor);
    return save_edge(context, slot, tensor);
}

struct recording {
    ebb_context *context;
    const ebb_record_options *options;
    struct tensor **inputs, **outputs, **saved;
    struct node *node;
};

static int index_in(ebb_tensors list, const struct tensor *tensor)
{
    for (int index = 0; tensor && index < list.count; index++)
        if (handle_peek(list.items[index]) == tensor)
            return index;
    return -1;
}

static bool is_written(const struct recording *recording, const struct tensor *tensor)
{
    return index_in(recording->options->written, tensor) >= 0;
}

static bool has_gradient(const struct recording *recording, const struct tensor *output)
{
    return output && ebb_dtype_is_floating(output->array.dtype) &&
           index_in(recording->options->no_gradient, output) < 0;
}

static bool check_writes(const struct recording *recording, const char *op, bool recorded)
{
    const ebb_record_options *options = recording->options;
    for (int index = 0; index < options->written.count; index++) {
        const struct tensor *tensor = handle_peek(options->written.items[index]);
        const char *objection =
            index_in(options->inputs, tensor) < 0 || index_in(options->outputs, tensor) < 0
                ? "it must be an input and an output"
                : ebbi_write_objection(recording->context, tensor,
                                       recorded && has_gradient(recording, tensor));
        if (objection)
            return !ebb_fail(recording->context, EBB_ERROR_GRADIENT, op,
                             "a tensor that was written", "%s", objection);
    }
    return true;
}

static bool fill_slots(const struct recording *recording)
{
    struct node *node = recording->node;
    const ebb_record_options *options = recording->options;
    for (int input = 0; input < node->input_count; input++)
        if (recording->inputs[input] &&
            !save_edge(recording->context, &node->slots[input], recording->inputs[input]))
            return false;
    for (int index = 0; index < options->saved.count; index++) {
        struct saved_slot *slot = &node->slots[node->input_count + node->output_count + index];
        struct tensor *tensor = recording->saved[index];
        int output = index_in(options->outputs, tensor);
        slot->is_result = output >= 0 && has_gradient(recording, tensor) &&
                          (index_in(options->inputs, tensor) < 0 || is_written(recording, tensor));
        if (slot->is_result) {
            slot->edge.output = output;
            save_data(slot, tensor);
        } else if (tensor && !ebbi_save_whole(recording->context, slot, tensor)) {
            return false;
        }
    }
    return true;
}

/* Whether giving the output a history of its own would hide a write to it from another tensor's. */
static bool is_shared(const struct recording *recording, const struct tensor *output)
{
    for (int input = 0; input < recording->options->inputs.count; input++)
        if (recording->inputs[input] && recording->inputs[input]->storage == output->storage)
            return true;
    const struct history *history = &output->history;
    return history->edge.node || (history->group && history->group->edge.node);
}

static void record_write(ebb_context *context, struct tensor *tensor, struct edge edge)
{
    struct node *through_view =
        tensor->history.role == ROLE_VIEW ? ebbi_view_write_node(context, tensor, edge) : NULL;
    if (!pending(context))
        ebbi_record_write(context, tensor, through_view ? (struct edge){through_view, 0} : edge);
    node_release(context, through_view);
}

/* A reference to what the caller gets for an output. */
static struct tensor *result_for(const struct recording *recording, int index)
{
    ebb_context *context = recording->context;
    struct tensor *output = recording->outputs[index];
    struct edge edge = {has_gradient(recording, output) ? recording->node : NULL, index};
    if (is_written(recording, output) && index_in(recording->options->outputs, output) == index) {
        if (edge.node)
            record_write(context, output, edge);
        return tensor_retain(output);
    }
    if (!is_shared(recording, output)) {
        ebbi_forget_history(context, output);
        ebbi_set_edge(context, output, edge);
        return tensor_retain(output);
    }
    struct tensor *view = ebbi_tensor_over(context, output->storage, &output->array);
    if (view && edge.node && ebbi_join_view_group(context, view, output, false))
        ebbi_set_edge(context, view, edge);
    return view;
}

static bool needs_node(ebb_context *context, ebb_tensors inputs)
{
    bool needed = false;
    for (int input = 0; context->state->grad_enabled && input < inputs.count; input++)
        needed |= !ebb_is_none(inputs.items[input]) && ebb_requires_grad(inputs.items[input]);
    return needed;
}

static void record(struct recording *recording, const ebb_op *op, const struct holding *holding,
                   ebb_tensor *results)
{
    ebb_context *context = recording->context;
    const ebb_record_options *options = recording->options;
    if (!holding->tensors)
        return;
    recording->inputs = holding->tensors;
    recording->outputs = recording->inputs + options->inputs.count;
    recording->saved = recording->outputs + options->outputs.count;
    bool recorded = needs_node(context, options->inputs);
    if (!check_writes(recording, op->name, recorded))
        return;
    /* The write may have been made behind the runtime's back. */
    for (int index = 0; index < options->written.count; index++)
        if (ebb_mark_modified(options->written.items[index]) != EBB_OK)
            return;
    if (recorded) {
        int slot_count = options->inputs.count + options->outputs.count + options->saved.count;
        recording->node = ebbi_node_over(context, op, holding->tensors, options->inputs.count,
                                         options->outputs.count, slot_count);
        if (!recording->node || !note_node(context, recording->node) || !fill_slots(recording))
            return;
    }
    for (int index = 0; index < options->outputs.count && !pending(context); index++)
        if (recording->outputs[index])
            results[index] = ebbi_handle_create(context, result_for(recording, index));
}

static void record_now(ebb_context *context, const ebb_op *op, ebb_record_options options,
                       ebb_tensor *results)
{
    struct recording recording = {context, &options};
    int count = results ? options.outputs.count : 0;
    for (int index = 0; index < count; index++)
        results[index] = EBB_NONE;
    if (!op || !op->name || !op->inputs[0].name || !results)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "record", NULL,
                 "it needs room for results, and an op with a name and an input slot");
    else if (enter(context, op->name)) {
        struct holding holding;
        const ebb_tensors lists[] = {options.inputs, options.outputs, options.saved,
                                     options.written, options.no_gradient};
        if (ebbi_holding_open(context, &holding, lists, sizeof lists / sizeof *lists))
            record(&recording, op, &holding, results);
        ebbi_holding_close(context, &holding);
    }

    if (recording.node) {
        recording.node->state = options.state;
        recording.node->deleter = options.deleter;
        node_release(context, recording.node);
    } else if (options.deleter) {
        options.deleter(options.state);
    }
}

ebb_status ebb_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                      ebb_tensor *results)
{
    if (capture_hooks_of(context) && op && op->name && is_list(options.inputs) &&
        is_list(options.outputs))
        capture_hooks_of(context)->record(context, op, options, results);
    else
        record_now(context, op, options, results);
    for (int index = 0; results && ebb_check(context) && index < options.outputs.count; index++) {
        ebb_free(results[index]);
        results[index] = ebb_failed(context);
    }
    return ebb_check(context);
}
