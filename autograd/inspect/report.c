/* The memory report: the live bytes by their holders, and the saved tensors by op. */
#include <stdlib.h>
#include <string.h>

#include "autograd/inspect/describe.h"
#include "autograd/remat/holders.h"
#include "ebbgrad/inspect.h"
#include "runtime/io/table.h"

/* One slot of one op, over all of its nodes. */
struct row {
    const char *name; /* the table's */
    size_t count, bytes[FATE_COUNT];
};

static bool add_slot(struct table *rows, struct node *node, int index, uint64_t walk)
{
    const struct saved_slot *slot = &node->slots[index];
    char name[2 * NAME_BYTES];
    snprintf(name, sizeof name, "%s.%s", ebbi_plain_name(node->op->name).text,
             ebbi_plain_name(ebbi_declared_slot(node, index)->name).text);
    struct row *row = ebbi_table_place(rows, name, sizeof *row);
    if (!row)
        return false;
    size_t bytes = 0;
    enum fate fate = ebbi_slot_fate(slot, &bytes);
    row->count++;
    if (fate == FATE_RELEASED || !slot->value || slot->value->walk != walk)
        row->bytes[fate] += bytes;
    if (slot->value)
        slot->value->walk = walk;
    return true;
}

static size_t own_bytes(const struct row *row)
{
    return row->bytes[FATE_HELD] + row->bytes[FATE_PACKED] + row->bytes[FATE_REBUILT];
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = *(void *const *)left, *b = *(void *const *)right;
    return own_bytes(a) != own_bytes(b) ? (own_bytes(a) < own_bytes(b) ? 1 : -1)
                                        : strcmp(a->name, b->name);
}

static void print_row(const struct row *row, FILE *stream)
{
    fprintf(stream, "%-40s %6zu", row->name, row->count);
    for (int fate = 0; fate < FATE_COUNT; fate++)
        fprintf(stream, " %11zu", row->bytes[fate]);
    fputc('\n', stream);
}

/* Sorting leaves the table fit only to be freed. */
static void print_rows(struct table *rows, FILE *stream)
{
    struct row total = {"all"};
    qsort(rows->entries, (size_t)rows->count, sizeof *rows->entries, compare_rows);
    fprintf(stream, "\n%-40s %6s", "op.slot", "nodes");
    for (int fate = 0; fate < FATE_COUNT; fate++)
        fprintf(stream, " %11s", ebbi_fate_names[fate]);
    fputc('\n', stream);
    for (int index = 0; index < rows->count; index++) {
        const struct row *row = rows->entries[index];
        print_row(row, stream);
        total.count += row->count;
        for (int fate = 0; fate < FATE_COUNT; fate++)
            total.bytes[fate] += row->bytes[fate];
    }
    print_row(&total, stream);
}

static void print_census(ebb_context *context, FILE *stream)
{
    size_t bytes[HOLDER_COUNT];
    ebbi_take_census(context, bytes);
    fprintf(stream, "%12zu bytes are live; the peak is %zu, and %zu were rebuilt so far\n",
            context->memory.live_bytes, context->memory.peak_bytes, context->memory.rebuilt_bytes);
    for (int holder = 0; holder < HOLDER_COUNT; holder++)
        if (bytes[holder])
            fprintf(stream, "%12zu %s\n", bytes[holder], ebbi_holder_names[holder]);
}

static void print_files(const struct memory *memory, FILE *stream)
{
    if (memory->file_backed_bytes)
        fprintf(stream,
                "\n%12zu bytes are file-backed\n%12zu of them are resident\n"
                "%12zu bytes were read so far\n%12zu of them were read again\n",
                memory->file_backed_bytes, memory->resident_file_bytes, memory->read_bytes,
                memory->reread_bytes);
}

struct temporaries {
    const char *maker; /* the table's */
    size_t count, bytes;
};

static int compare_temporaries(const void *left, const void *right)
{
    const struct temporaries *a = *(void *const *)left, *b = *(void *const *)right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->maker, b->maker);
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
        fprintf(stream, "\n%-40s %7s %11s\n", "unconsumed temporaries, by their maker", "handles",
                "bytes");
        for (int index = 0; index < rows.count; index++) {
            const struct temporaries *row = rows.entries[index];
            fprintf(stream, "%-40s %7zu %11zu\n", row->maker, row->count, row->bytes);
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
    struct link *nodes = &context->autograd->nodes;
    uint64_t walk = ++context->autograd->last_walk;
    struct table rows = {0};
    bool whole = true;
    for (struct link *link = nodes->next; link != nodes; link = link->next) {
        struct node *node = (struct node *)link;
        for (int index = 0; whole && index < node->slot_count; index++)
            whole = node->slots[index].state == SLOT_ABSENT || add_slot(&rows, node, index, walk);
    }
    if (whole && rows.count)
        print_rows(&rows, stream);
    ebbi_table_free(&rows);
    print_files(&context->memory, stream);
    if (!whole || !print_temporaries(context, stream))
        return ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : EBB_OK;
}
