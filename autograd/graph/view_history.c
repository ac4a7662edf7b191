#include "autograd/graph/view_history.h"

#include "autograd/graph/hooks.h"

void ebbi_set_edge(ebb_context *context, struct tensor *tensor, struct edge edge)
{
    struct node *old = tensor->history.edge.node;
    tensor->history.edge = edge_retain(edge);
    if (tensor->history.retainer)
        ebbi_move_retainer(context, tensor);
    if (old && old != edge.node && old->leaf == tensor)
        old->leaf = NULL;
    if (old)
        node_release(context, old);
}

void ebbi_leave_family(ebb_context *context, struct tensor *tensor)
{
    struct family *family = tensor->history.family;
    tensor->history.family = NULL;
    tensor->history.role = ROLE_BASE;
    if (family && family->founder == tensor)
        family->founder = NULL;
    if (family && --family->references == 0) {
        struct node *node = family->edge.node;
        ebbi_release(context, family, sizeof *family);
        node_release(context, node);
    }
}

void ebbi_forget_history(ebb_context *context, struct tensor *tensor)
{
    ebbi_leave_family(context, tensor);
    ebbi_set_edge(context, tensor, (struct edge){0});
}

bool ebbi_join_family(ebb_context *context, struct tensor *view, struct tensor *source, bool plain)
{
    if (!ebb_dtype_is_floating(view->array.dtype))
        return true;
    struct family *family = source->history.family;
    if (!family) {
        family = ebbi_allocate(context, sizeof *family);
        if (!family)
            return false;
        *family = (struct family){1, 0, edge_retain(source->history.edge), source->array, source};
        source->history.family = family;
        source->history.family_writes = 0;
    }
    family->references++;
    view->history.family = family;
    view->history.family_writes = family->writes;
    plain = plain && context->state->grad_enabled && source->history.role != ROLE_OPAQUE_VIEW;
    view->history.role = plain ? ROLE_VIEW : ROLE_OPAQUE_VIEW;
    return true;
}

/* A node as if read_view, or write_view if there is a `part`, had run on the family's base. */
static struct node *view_node(ebb_context *context, const struct tensor *view,
                              const struct edge *part)
{
    const struct family *family = view->history.family;
    ebb_array output = part ? family->base : view->array;
    const ebb_call call = {
        .context = context,
        .op = part ? engine_ops(context)->write_view : engine_ops(context)->read_view,
        .inputs = (const ebb_array *[]){[VIEW_LAYOUT] = &view->array,
                                        [BASE_LAYOUT] = &family->base,
                                        [WHOLE] = &family->base,
                                        [PART] = &view->array},
        .input_count = (part ? PART : WHOLE) + 1,
        .outputs = (ebb_array *[]){&output},
        .output_count = 1,
    };
    struct node *node = ebbi_node_create(&call, 0);
    if (!node)
        return NULL;
    for (int input = 0; input < call.input_count; input++)
        ebbi_slot_set_layout(&node->slots[input], call.inputs[input]);
    ebbi_slot_set_layout(&node->slots[call.input_count], &output);
    if (edge_is_live(family->edge))
        node->slots[WHOLE].edge = edge_retain(family->edge);
    if (part)
        node->slots[PART].edge = edge_retain(*part);
    return node;
}

struct node *ebbi_view_write_node(ebb_context *context, const struct tensor *view, struct edge part)
{
    return view_node(context, view, &part);
}

bool ebbi_refresh_edge(ebb_context *context, struct tensor *tensor)
{
    struct history *history = &tensor->history;
    const struct family *family = history->family;
    if (!family || family->writes == history->family_writes)
        return true;
    if (history->role == ROLE_OPAQUE_VIEW)
        return !ebb_fail(context, EBB_ERROR_GRADIENT, context->state->operation, NULL,
                         "an input is a view that became a leaf, or was made with recording off or "
                         "by a custom op, "
                         "and a recorded write has changed its base since: make the view again");
    if (history->role == ROLE_BASE) {
        ebbi_set_edge(context, tensor, family->edge);
    } else {
        struct node *node = view_node(context, tensor, NULL);
        if (!node)
            return false;
        ebbi_set_edge(context, tensor, (struct edge){node, 0});
        node_release(context, node);
    }
    history->family_writes = family->writes;
    return true;
}

const char *ebbi_write_objection(const ebb_context *context, const struct tensor *tensor,
                                 bool recorded)
{
    const struct history *history = &tensor->history;
    struct edge base = history->family ? history->family->edge : history->edge;
    if (!context->state->grad_enabled || !(recorded || edge_is_live(base)))
        return NULL;
    bool is_leaf = edge_is_live(history->edge) && !history->edge.node->op;
    if (is_leaf || (edge_is_live(base) && !base.node->op))
        return "it is a leaf that needs a gradient, or a view of one: turn recording off, or write "
               "to a clone";
    if (!recorded)
        return "it needs a gradient, and this write has none: turn recording off";
    if (history->role == ROLE_OPAQUE_VIEW)
        return "it is a view that became a leaf, or was made with recording off or by a custom op, "
               "so its base "
               "cannot learn of this write";
    if (history->role == ROLE_VIEW && ebbi_overlaps_itself(&history->family->base))
        return "elements of its base share memory: write to a clone";
    return NULL;
}

void ebbi_record_write(ebb_context *context, struct tensor *tensor, struct edge edge)
{
    struct family *family = tensor->history.family;
    if (!family) {
        ebbi_set_edge(context, tensor, edge);
        return;
    }
    struct node *old = family->edge.node;
    family->edge = edge_retain(edge);
    family->writes++;
    /* It may never be asked again, and its gradient must still be that of its new value. */
    if (family->founder && family->founder->history.retainer)
        ebbi_refresh_edge(context, family->founder);
    node_release(context, old);
}
