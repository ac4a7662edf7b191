/* An autograd graph in Graphviz's DOT language. */
#include <inttypes.h>

#include "autograd/graph/view_history.h"
#include "autograd/inspect/describe.h"
#include "ebbgrad/inspect.h"

/* The flags are those of this call, where read_for may have made a slot no_need_buffer. */
static void print_slot(const struct node *node, int index, FILE *stream)
{
    const struct saved_slot *slot = &node->slots[index];
    const ebb_slot *declared = ebbi_declared_slot(node, index);
    fprintf(stream, "%s: ", ebbi_plain_name(declared->name).text);
    if (slot->state == SLOT_ABSENT) {
        fputs("absent", stream);
    } else {
        ebb_array layout;
        size_t bytes = 0;
        ebbi_slot_get_layout(slot, &layout);
        const char *fate = ebbi_fate_names[ebbi_slot_fate(slot, &bytes)];
        fprintf(stream, "%s %s, %s %zu bytes", ebb_dtype_name(layout.dtype),
                SHAPE_TEXT(layout.shape), fate, bytes);
    }
    fprintf(stream, "%s%s\\l", slot->state == SLOT_LAYOUT ? ", no_need_buffer" : "",
            declared->flags & EBB_DISPENSABLE ? ", dispensable" : "");
}

static void print_node(const struct node *node, FILE *stream)
{
    fprintf(stream, "  n%" PRIu64 " [label=\"%s\\n", node->sequence,
            ebbi_plain_name(node->op ? node->op->name : "leaf").text);
    for (int index = 0; index < node->slot_count; index++)
        print_slot(node, index, stream);
    if (node->leaf)
        fprintf(stream, "%s %s", ebb_dtype_name(node->leaf->array.dtype),
                SHAPE_TEXT(node->leaf->array.shape));
    fprintf(stream, "\"%s];\n", node->op ? "" : ", shape=ellipse");
    for (int input = 0; input < node->input_count; input++)
        if (node->slots[input].edge.node)
            fprintf(stream, "  n%" PRIu64 " -> n%" PRIu64 " [label=\"%s\"];\n",
                    node->slots[input].edge.node->sequence, node->sequence,
                    ebbi_plain_name(ebbi_declared_slot(node, input)->name).text);
}

static void print_from(struct node *root, uint64_t walk, FILE *stream)
{
    root->walk = walk;
    root->next = NULL;
    for (struct node *node = root, *last = root; node; node = node->next) {
        print_node(node, stream);
        for (int input = 0; input < node->input_count; input++) {
            struct node *source = node->slots[input].edge.node;
            if (source && source->walk != walk) {
                source->walk = walk;
                source->next = NULL;
                last = last->next = source;
            }
        }
    }
}

ebb_status ebb_print_graph(ebb_tensor root, FILE *stream)
{
    const char *op = "print_graph";
    ebb_context *context = ebb_context_of(root);
    struct tensor *tensor = handle_resolve(context, root, op, "root");
    if (!stream)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "stream", "it is NULL");
    if (!tensor || !stream || !enter(context, op))
        return context ? pending(context) : EBB_ERROR_HANDLE;
    if (ebbi_refresh_edge(context, tensor_retain(tensor))) {
        fputs("digraph {\n  node [shape=box, fontname=monospace];\n", stream);
        if (tensor->history.edge.node)
            print_from(tensor->history.edge.node, ++context->autograd->last_walk, stream);
        fputs("}\n", stream);
    }
    tensor_release(context, tensor);
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : pending(context);
}
