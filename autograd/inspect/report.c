/* The memory report: the live bytes by their holders, and the saved tensors by layer and by op. */
#include <limits.h>
#include <stdlib.h>

#include "autograd/inspect/tables.h"

static void add_node(struct saved_row *row, const size_t bytes[FATE_COUNT])
{
    row->nodes++;
    for (int fate = 0; fate < FATE_COUNT; fate++)
        row->bytes[fate] += bytes[fate];
}

/* By layer, only data that costs memory or a rebuild is of interest. False without memory. */
static bool add_slot(struct table *by_op, struct table *by_layer, const struct node *node,
                     int index, uint64_t walk)
{
    char name[2 * NAME_BYTES];
    const char *slot = ebbi_declared_slot(node, index)->name;
    const bool is_phrase = strchr(slot, ' '); /* as for a slot that the op does not declare */
    snprintf(name, sizeof name, is_phrase ? "%s (%s)" : "%s.%s",
             ebbi_plain_name(node->op->name).text, ebbi_plain_name(slot).text);
    size_t bytes[FATE_COUNT] = {0};
    ebbi_count_slot(&node->slots[index], walk, bytes);
    struct saved_row *row = ebbi_saved_row(by_op, 0, name);
    if (!row)
        return false;
    add_node(row, bytes);
    bytes[FATE_SHARED] = bytes[FATE_RELEASED] = 0;
    if (!own_bytes(bytes) && !bytes[FATE_DROPPED])
        return true;
    row = ebbi_saved_row(by_layer, node->layer, name);
    if (row)
        add_node(row, bytes);
    return row != NULL;
}

/* False without memory. */
static bool print_saved(ebb_context *context, FILE *stream)
{
    const struct link *nodes = &context->autograd->nodes;
    uint64_t walk = ++context->autograd->last_walk;
    struct table by_op = {0}, by_layer = {0};
    bool whole = true;
    for (const struct link *link = nodes->next; link != nodes; link = link->next) {
        const struct node *node = (const struct node *)link;
        for (int index = 0; whole && index < node->slot_count; index++)
            whole = node->slots[index].state == SLOT_ABSENT ||
                    add_slot(&by_op, &by_layer, node, index, walk);
    }
    whole = whole && ebbi_print_by_layer(context, &by_layer, INT_MAX, stream);
    if (whole)
        ebbi_print_by_op(&by_op, stream);
    ebbi_table_free(&by_op);
    ebbi_table_free(&by_layer);
    return whole;
}

static void print_census(ebb_context *context, FILE *stream)
{
    const struct memory *memory = &context->memory;
    size_t bytes[HOLDER_COUNT];
    ebbi_take_census(context, bytes);
    fprintf(stream, "%s are live (%zu bytes); the peak is %s", SIZE_TEXT(memory->live_bytes),
            memory->live_bytes, SIZE_TEXT(memory->peak_bytes));
    if (memory->rebuilt_bytes)
        fprintf(stream, ", and %s were rebuilt so far", SIZE_TEXT(memory->rebuilt_bytes));
    fputc('\n', stream);
    ebbi_print_holders(bytes, stream);
}

static void print_files(const struct memory *memory, FILE *stream)
{
    if (memory->file_backed_bytes)
        fprintf(stream,
                "\n%10s are file-backed\n%10s of them are resident\n"
                "%10s were read so far\n%10s of them were read again\n",
                SIZE_TEXT(memory->file_backed_bytes), SIZE_TEXT(memory->resident_file_bytes),
                SIZE_TEXT(memory->read_bytes), SIZE_TEXT(memory->reread_bytes));
}

struct temporaries {
    const char *maker; /* the table's */
    size_t count, bytes;
};

static int compare_temporaries(const void *left, const void *right)
{
    const struct temporaries *a = *(void *const *)left, *b = *(void *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : strcmp(a->maker, b->maker);
}

/* Between two steps, a temporary that is still live was forgotten. False without memory. */
static bool print_temporaries(const ebb_context *context, FILE *stream)
{
    const struct link *list = &context->state->temporaries;
    struct table rows = {0};
    bool whole = true;
    for (const struct link *link = list->next; whole && link != list; link = link->next) {
        const struct ebb_handle_slot *slot = (const struct ebb_handle_slot *)link;
        struct temporaries *row = ebbi_table_place(
            &rows, ebbi_plain_name(slot->maker ? slot->maker : "other calls").text, sizeof *row);
        whole = row != NULL;
        if (row) {
            row->count++;
            row->bytes += slot->tensor->storage ? array_bytes(&slot->tensor->array) : 0;
        }
    }
    if (whole && rows.count) {
        qsort(rows.entries, (size_t)rows.count, sizeof *rows.entries, compare_temporaries);
        fputs("\nUnconsumed temporaries:\n      size  handles  made by\n", stream);
        for (int index = 0; index < rows.count; index++) {
            const struct temporaries *row = rows.entries[index];
            fprintf(stream, "%10s  %7zu  %s\n", SIZE_TEXT(row->bytes), row->count, row->maker);
        }
    }
    ebbi_table_free(&rows);
    return whole;
}

ebb_status ebb_print_memory_report(ebb_context *context, FILE *stream)
{
    const char *op = "print_memory_report";
    if (!context || !stream)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "stream", "it is NULL");
    print_census(context, stream);
    bool whole = print_saved(context, stream);
    print_files(&context->memory, stream);
    if (!whole || !print_temporaries(context, stream))
        return ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : EBB_OK;
}
