/* View groups, and the read_view and write_view nodes that stand for PyTorch's AsStridedBackward
 * and CopySlices. */
#include "autograd/graph/view_history.h"

void ebbi_leave_view_group(ebb_context *context, struct tensor *tensor)
{
    struct view_group *group = tensor->history.group;
    tensor->history.group = NULL;
    tensor->history.role = ROLE_BASE;
    if (group && group->base == tensor)
        group->base = NULL;
    if (group && --group->references == 0) {
        struct node *node = group->edge.node;
        ebbi_release(context, group, sizeof *group);
        node_release(context, node);
    }
}

void ebbi_forget_history(ebb_context *context, struct tensor *tensor)
{
    ebbi_leave_view_group(context, tensor);
    ebbi_set_edge(context, tensor, (struct edge){0});
}

bool ebbi_join_view_group(ebb_context *context, struct tensor *view, struct tensor *source,
                          bool plain)
{
    if (!ebb_dtype_is_floating(view->array.dtype))
        return true;
    struct view_group *group = source->history.group;
    if (!group) {
        group = ebbi_allocate(context, sizeof *group);
        if (!group)
            return false;
        *group =
            (struct view_group){1, 0, edge_retain(source->history.edge), source->array, source};
        source->history.group = group;
        source->history.group_writes = 0;
    }
    group->references++;
    view->history.group = group;
    view->history.group_writes = group->writes;
    plain = plain && context->state->grad_enabled && source->history.role != ROLE_OPAQUE_VIEW;
    view->history.role = plain ? ROLE_VIEW : ROLE_OPAQUE_VIEW;
    return true;
}

/* A node as if read_view, or write_view if there is a `part`, had run on the view group's base. */
static struct node *view_node(ebb_context *context, const struct tensor *view,
                              const struct edge *part)
{
    const struct view_group *group = view->history.group;
    ebb_array output = part ? group->layout : view->array;
    const ebb_call call = {
        .context = context,
        .op = part ? engine_ops(context)->write_view : engine_ops(context)->read_view,
        .inputs = (const ebb_array *[]){[VIEW_LAYOUT] = &view->array,
                                        [BASE_LAYOUT] = &group->layout,
                                        [WHOLE] = &group->layout,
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
    if (edge_is_live(group->edge))
        node->slots[WHOLE].edge = edge_retain(group->edge);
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
    const struct view_group *group = history->group;
    if (!group || group->writes == history->group_writes)
        return true;
    if (history->role == ROLE_OPAQUE_VIEW)
        return !ebb_fail(context, EBB_ERROR_GRADIENT, context->state->operation, NULL,
                         "an input is a view that became a leaf, or was made with recording off or "
                         "by a custom op, "
                         "and a recorded write has changed its base since: make the view again");
    if (history->role == ROLE_BASE) {
        ebbi_set_edge(context, tensor, group->edge);
    } else {
        struct node *node = view_node(context, tensor, NULL);
        if (!node)
            return false;
        ebbi_set_edge(context, tensor, (struct edge){node, 0});
        node_release(context, node);
    }
    history->group_writes = group->writes;
    return true;
}

const char *ebbi_write_objection(const ebb_context *context, const struct tensor *tensor,
                                 bool recorded)
{
    const struct history *history = &tensor->history;
    struct edge base = history->group ? history->group->edge : history->edge;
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
    if (history->role == ROLE_VIEW && ebbi_overlaps_itself(&history->group->layout))
        return "elements of its base share memory: write to a clone";
    return NULL;
}

void ebbi_record_write(ebb_context *context, struct tensor *tensor, struct edge edge)
{
    struct view_group *group = tensor->history.group;
    if (!group) {
        ebbi_set_edge(context, tensor, edge);
        return;
    }
    struct node *old = group->edge.node;
    group->edge = edge_retain(edge);
    group->writes++;
    /* It may never be asked again, and its gradient must still be that of its new value. */
    if (group->base && group->base->history.retainer)
        ebbi_refresh_edge(context, group->base);
    node_release(context, old);
}
