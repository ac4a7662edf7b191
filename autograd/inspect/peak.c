/* The peak report: who held the live bytes when they were highest, and which op was running. */
#include "autograd/inspect/tables.h"
#include "autograd/remat/content.h"
#include "ebbgrad/inspect.h"

_Static_assert((int)HOLDER_COUNT <= (int)MOST_HOLDERS, "a peak watch has room for each holder");

enum { MOST_LAYERS_SHOWN = 10 };

/* As the census does, this leaves out what the running op has pinned. */
static size_t bytes_only_saved(const struct saved_slot *slot)
{
    const struct value *value = slot->value;
    if (value->storage->pins > 0 || (value->content && value->content->pins > 0))
        return 0;
    size_t bytes = 0;
    return is_own(ebbi_slot_fate(slot, &bytes)) ? bytes : 0;
}

/* A value counts for the oldest node that holds it. The second pass clears the first one's marks.
 * Walk numbers would not do as marks, since a census can interrupt a walk. */
static void count_by_layer(ebb_context *context, struct layer_table *table)
{
    table->unnamed_at_peak = 0;
    for (int index = 0; index < table->paths.count; index++)
        ((struct layer *)table->paths.entries[index])->saved_at_peak = 0;
    const struct link *nodes = &context->autograd->nodes;
    for (int pass = 0; pass < 2 && table->paths.count; pass++)
        for (const struct link *link = nodes->next; link != nodes; link = link->next) {
            const struct node *node = (const struct node *)link;
            struct layer *layer = ebbi_find_layer(context, node->layer);
            size_t *sum = layer ? &layer->saved_at_peak : &table->unnamed_at_peak;
            for (int index = 0; index < node->slot_count; index++) {
                struct value *value = node->slots[index].value;
                if (value && pass == 0 && !value->is_counted)
                    *sum += bytes_only_saved(&node->slots[index]);
                if (value)
                    value->is_counted = pass == 0;
            }
        }
}

static void take_census(ebb_context *context, size_t arriving)
{
    struct peak_watch *watch = &context->memory.peak_watch;
    ebbi_take_census(context, watch->holders);
    watch->holders[HOLDER_KERNEL] += arriving; /* the running op's result or scratch */
    watch->live_bytes = context->memory.live_bytes + arriving;

    struct layer_table *table = ebbi_layer_table(context);
    if (!table)
        return;
    const ebb_thread_state *state = context->state;
    const char *op = state->running_node ? state->running_node->op->name : state->operation;
    table->peak_op = ebbi_plain_name(arriving && op ? op : "");
    table->peak_layer = state->layer;
    table->peak_in_backward = state->passes > 0;
    count_by_layer(context, table);
}

void ebb_watch_peak(ebb_context *context, bool enabled)
{
    if (!context)
        return;
    if (enabled && !context->memory.peak_watch.take_census)
        take_census(context, 0);
    context->memory.peak_watch.take_census = enabled ? take_census : NULL;
}

static void print_place(const ebb_context *context, const struct layer_table *table, FILE *stream)
{
    if (!table || !*table->peak_op.text)
        return;
    fprintf(stream, ", %s %s", table->peak_in_backward ? "in backward, at" : "at",
            table->peak_op.text);
    if (ebbi_find_layer(context, table->peak_layer))
        fprintf(stream, " in layer %s", ebbi_plain_path(context, table->peak_layer).text);
}

/* False without memory. */
static bool print_layers(const ebb_context *context, const struct layer_table *table, FILE *stream)
{
    struct table rows = {0};
    bool whole = true;
    for (int id = 0; whole && table && id <= table->paths.count; id++) {
        struct saved_row *row = ebbi_saved_row(&rows, id, "");
        whole = row != NULL;
        if (row)
            row->bytes[FATE_HELD] =
                id ? ebbi_find_layer(context, id)->saved_at_peak : table->unnamed_at_peak;
    }
    whole = whole && ebbi_print_by_layer(context, &rows, MOST_LAYERS_SHOWN, stream);
    ebbi_table_free(&rows);
    return whole;
}

ebb_status ebb_print_peak_report(ebb_context *context, FILE *stream)
{
    const char *op = "print_peak_report";
    if (!context || !stream)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "stream", "it is NULL");
    const struct memory *memory = &context->memory;
    const struct peak_watch *watch = &memory->peak_watch;
    fprintf(stream, "%s were live at the peak (%zu bytes)\n", SIZE_TEXT(memory->peak_bytes),
            memory->peak_bytes);
    if (watch->live_bytes) {
        fprintf(stream, "Their holders were counted at %s (%zu bytes)",
                SIZE_TEXT(watch->live_bytes), watch->live_bytes);
        print_place(context, context->autograd->layers, stream);
        fputs(":\n", stream);
        ebbi_print_holders(watch->holders, stream);
        if (!print_layers(context, context->autograd->layers, stream))
            return ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    } else if (!watch->take_census) {
        fputs("Their holders were not counted: call watch_peak first\n", stream);
    }
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : EBB_OK;
}
