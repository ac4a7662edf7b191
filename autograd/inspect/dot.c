/* An autograd graph in Graphviz's DOT language, coloured by the fate of each node's saved data, and
 * with repeated blocks folded. */
#include <inttypes.h>
#include <stdlib.h>

#include "autograd/graph/view_history.h"
#include "autograd/inspect/layers.h"
#include "autograd/inspect/repeats.h"

struct drawing {
    ebb_context *context;
    FILE *stream;
    uint64_t walk;
    struct step *steps; /* a node's `index` is its place here */
    size_t count;
    struct table drawn; /* the names of the leaves, and of the edges at folds, so far */
};

/* Light enough for black text, and apart for colour-blind readers too. */
static const char *const fate_colours[FATE_COUNT] = {
    [FATE_HELD] = "#fdae6b",    [FATE_SHARED] = "#e5e5e5",  [FATE_PACKED] = "#fff3a0",
    [FATE_DROPPED] = "#b3d9f2", [FATE_REBUILT] = "#d9c2f0", [FATE_RELEASED] = "white"};

static const struct {
    enum fate fate;
    const char *meaning;
} legend[FATE_COUNT] = {
    {FATE_HELD, "held: in memory for backward alone"},
    {FATE_REBUILT, "rebuilt: was dropped, and is back"},
    {FATE_PACKED, "packed: kept as a bitmask"},
    {FATE_DROPPED, "dropped: backward will rebuild it"},
    {FATE_SHARED, "shared: you hold it too, as a parameter"},
    {FATE_RELEASED, "nothing is saved"},
};

/* The first fate in the legend that has any bytes. */
static const char *colour_of(const size_t bytes[FATE_COUNT])
{
    int place = 0;
    while (place + 1 < FATE_COUNT && !bytes[legend[place].fate])
        place++;
    return fate_colours[legend[place].fate];
}

static void print_legend(FILE *stream)
{
    fputs("  labelloc=t;\n  label=<<table border=\"0\" cellborder=\"1\" cellspacing=\"0\">"
          "<tr><td border=\"0\">Forward runs downward. An op's saved data is:</td></tr>",
          stream);
    for (int place = 0; place < FATE_COUNT; place++)
        fprintf(stream, "\n    <tr><td align=\"left\" bgcolor=\"%s\">%s</td></tr>",
                fate_colours[legend[place].fate], legend[place].meaning);
    fputs("</table>>;\n", stream);
}

/* The flags are those of this call, where read_for may have made a slot no_need_buffer. */
static void print_slot_in_full(const struct node *node, int index, FILE *stream)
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

/* The label shows only the slots that have data. The attribute `slots` has them all. */
static void print_op(const struct drawing *drawing, const struct node *node)
{
    FILE *stream = drawing->stream;
    size_t sums[FATE_COUNT] = {0};
    fprintf(stream, "  n%" PRIu64 " [label=\"%s", node->sequence,
            ebbi_plain_name(node->op->name).text);
    if (ebbi_find_layer(drawing->context, node->layer))
        fprintf(stream, " in %s", ebbi_plain_path(drawing->context, node->layer).text);
    fputs("\\n", stream);
    for (int index = 0; index < node->slot_count; index++) {
        const struct saved_slot *slot = &node->slots[index];
        size_t bytes = 0;
        enum fate fate = slot->state == SLOT_ABSENT ? FATE_RELEASED : ebbi_slot_fate(slot, &bytes);
        if (fate == FATE_RELEASED)
            continue;
        ebb_array layout;
        ebbi_slot_get_layout(slot, &layout);
        bool is_counted = slot->value && slot->value->walk == drawing->walk;
        fprintf(stream, "%s: %s %s, %s %s\\l",
                ebbi_plain_name(ebbi_declared_slot(node, index)->name).text,
                ebb_dtype_name(layout.dtype), SHAPE_TEXT(layout.shape), ebbi_fate_names[fate],
                is_counted ? "(counted above)" : SIZE_TEXT(bytes));
        sums[fate] += bytes;
        if (slot->value)
            slot->value->walk = drawing->walk;
    }
    fprintf(stream, "\", fillcolor=\"%s\", slots=\"", colour_of(sums));
    for (int index = 0; index < node->slot_count; index++)
        print_slot_in_full(node, index, stream);
    fputs("\"];\n", stream);
}

/* Data that several nodes keep counts once, for the oldest, as in the report. */
static void print_fold(const struct drawing *drawing, const struct step *first)
{
    FILE *stream = drawing->stream;
    size_t sums[FATE_COUNT] = {0};
    int first_layer = 0, last_layer = 0;
    for (const struct step *step = first; step < first + first->period * first->repeats; step++) {
        const struct node *node = step->node;
        for (int index = 0; index < node->slot_count; index++)
            if (node->slots[index].state != SLOT_ABSENT)
                ebbi_count_slot(&node->slots[index], drawing->walk, sums);
        last_layer = ebbi_find_layer(drawing->context, node->layer) ? node->layer : last_layer;
        first_layer = first_layer ? first_layer : last_layer;
    }
    fprintf(stream, "  n%" PRIu64 " [label=\"the block of %zu op%s, %zu more time%s\\n",
            first->node->sequence, first->period, first->period > 1 ? "s" : "", first->repeats,
            first->repeats > 1 ? "s" : "");
    if (first_layer)
        fprintf(stream, "%s %s\\n", first_layer == last_layer ? "in" : "from",
                ebbi_plain_path(drawing->context, first_layer).text);
    if (first_layer != last_layer)
        fprintf(stream, "to %s\\n", ebbi_plain_path(drawing->context, last_layer).text);
    for (int place = 0; place + 1 < FATE_COUNT; place++)
        if (sums[legend[place].fate])
            fprintf(stream, "%s %s\\n", ebbi_fate_names[legend[place].fate],
                    SIZE_TEXT(sums[legend[place].fate]));
    fprintf(stream, "\", shape=box3d, penwidth=2, margin=0.25, fillcolor=\"%s\"];\n",
            colour_of(sums));
}

static void print_leaf(const struct node *node, FILE *stream)
{
    fprintf(stream, "  n%" PRIu64 " [label=\"leaf\\n", node->sequence);
    if (node->leaf)
        fprintf(stream, "%s %s", ebb_dtype_name(node->leaf->array.dtype),
                SHAPE_TEXT(node->leaf->array.shape));
    fputs("\", shape=ellipse, fontsize=9, margin=0];\n", stream);
}

/* Whether this pair of sequence numbers is new. A lack of memory raises its error. */
static bool is_new(struct drawing *drawing, uint64_t from, uint64_t to)
{
    char name[48];
    snprintf(name, sizeof name, "%" PRIu64 " %" PRIu64, from, to);
    int count = drawing->drawn.count;
    if (!ebbi_table_place(&drawing->drawn, name, sizeof(const char *)))
        ebb_fail(drawing->context, EBB_ERROR_MEMORY, "print_graph", NULL, "out of memory");
    return drawing->drawn.count > count;
}

static bool is_folded(const struct drawing *drawing, const struct node *node)
{
    return node->op && drawing->steps[drawing->steps[node->index].box].repeats;
}

static const struct node *box_of(const struct drawing *drawing, const struct node *node)
{
    return node->op ? drawing->steps[drawing->steps[node->index].box].node : node;
}

/* A frame goes around each block that a fold repeats. A leaf stands with its first op. */
static void print_step(struct drawing *drawing, size_t index)
{
    const struct step *step = &drawing->steps[index];
    for (int frame = 0; frame < step->originals; frame++)
        fprintf(drawing->stream,
                "  subgraph cluster_%zu_%d {\n  label=\"a block that repeats\"; labeljust=l; "
                "style=dashed;\n",
                index, frame);
    if (step->repeats) {
        fputs("  }\n", drawing->stream);
        print_fold(drawing, step);
    } else if (step->box == index) {
        print_op(drawing, step->node);
        for (int input = 0; input < step->node->input_count; input++) {
            const struct node *source = step->node->slots[input].edge.node;
            if (source && !source->op && is_new(drawing, source->sequence, source->sequence))
                print_leaf(source, drawing->stream);
        }
    }
}

/* A fold hides its leaves, and has at most one edge from or to any other box. */
static void print_edges(struct drawing *drawing, const struct node *node)
{
    for (int input = 0; input < node->input_count; input++) {
        const struct node *source = node->slots[input].edge.node;
        if (!source || (!source->op && is_folded(drawing, node)))
            continue;
        uint64_t from = box_of(drawing, source)->sequence, to = box_of(drawing, node)->sequence;
        bool meets_fold = is_folded(drawing, source) || is_folded(drawing, node);
        if (meets_fold && (from == to || !is_new(drawing, from, to)))
            continue;
        fprintf(drawing->stream, "  n%" PRIu64 " -> n%" PRIu64, from, to);
        if (!is_folded(drawing, node) && node->input_count > 1)
            fprintf(drawing->stream, " [label=\" %s\"]",
                    ebbi_plain_name(ebbi_declared_slot(node, input)->name).text);
        fputs(";\n", drawing->stream);
    }
}

/* Chains the ops behind `root` through `next`, and counts them. */
static size_t chain_ops(struct node *root, uint64_t walk)
{
    size_t count = 0;
    root->walk = walk;
    root->next = NULL;
    for (struct node *node = root, *last = root; node; node = node->next, count++)
        for (int input = 0; input < node->input_count; input++) {
            struct node *source = node->slots[input].edge.node;
            if (source && source->op && source->walk != walk) {
                source->walk = walk;
                source->next = NULL;
                last = last->next = source;
            }
        }
    return count;
}

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    return (a->node->sequence > b->node->sequence) - (a->node->sequence < b->node->sequence);
}

static void print_ops(ebb_context *context, struct node *root, FILE *stream)
{
    struct drawing drawing = {context, stream, ++context->autograd->last_walk};
    drawing.count = chain_ops(root, drawing.walk);
    struct step *steps = drawing.steps = calloc(drawing.count, sizeof *steps);
    if (!steps) {
        ebb_fail(context, EBB_ERROR_MEMORY, "print_graph", NULL, "out of memory");
        return;
    }
    for (size_t index = 0; index < drawing.count; index++, root = root->next)
        steps[index].node = root;
    qsort(steps, drawing.count, sizeof *steps, compare_steps);
    ebbi_fold_repeats(context, steps, drawing.count);
    for (size_t index = 0; index < drawing.count; index++)
        steps[index].node->index = index;
    for (size_t index = 0; index < drawing.count; index++)
        print_step(&drawing, index);
    for (size_t index = 0; index < drawing.count;
         index++) /* in a frame, an edge would pull its ends in */
        print_edges(&drawing, steps[index].node);
    ebbi_table_free(&drawing.drawn);
    free(steps);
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
        fputs("digraph {\n  graph [fontname=Helvetica, fontsize=11, ranksep=0.2];\n"
              "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=11, "
              "height=0.3];\n  edge [fontname=Helvetica, fontsize=9];\n",
              stream);
        print_legend(stream);
        struct node *node = tensor->history.edge.node;
        if (node && node->op)
            print_ops(context, node, stream);
        else if (node)
            print_leaf(node, stream);
        fputs("}\n", stream);
    }
    tensor_release(context, tensor);
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : pending(context);
}
