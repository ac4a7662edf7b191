/* Printing the tables of holders and of saved data. Names come last in a line, so that a long one
 * moves no column. */
#include "autograd/inspect/tables.h"

#include <stdlib.h>
#include <string.h>

/* Fewer layers than this are clearer one by one. */
enum { LEAST_FOLDED = 4 };

void ebbi_print_holders(const size_t bytes[HOLDER_COUNT], FILE *stream)
{
    size_t left[HOLDER_COUNT], total = 0;
    for (int holder = 0; holder < HOLDER_COUNT; holder++)
        total += left[holder] = bytes[holder];
    while (total) {
        int largest = 0;
        for (int holder = 1; holder < HOLDER_COUNT; holder++)
            largest = left[holder] > left[largest] ? holder : largest;
        if (!left[largest])
            break;
        fprintf(stream, "%10s %3zu%%  %s (%zu bytes)\n", SIZE_TEXT(left[largest]),
                (100 * left[largest] + total / 2) / total, ebbi_holder_names[largest],
                left[largest]);
        left[largest] = 0;
    }
}

struct saved_row *ebbi_saved_row(struct table *rows, int layer, const char *slot)
{
    char key[3 * NAME_BYTES];
    snprintf(key, sizeof key, "%d %s", layer, slot);
    struct saved_row *row = ebbi_table_place(rows, key, sizeof *row);
    if (row && !row->slot) {
        row->layer = layer;
        row->slot = strchr(row->key, ' ') + 1;
        row->order = rows->count;
    }
    return row;
}

/* The bytes that a row keeps in memory, has dropped, and shares, in the order of their interest. */
enum { OWN, DROPPED, SHARED, MEASURES };

static size_t measure(const struct saved_row *row, int which)
{
    return which == OWN ? own_bytes(row->bytes)
                        : row->bytes[which == DROPPED ? FATE_DROPPED : FATE_SHARED];
}

static bool is_empty(const struct saved_row *row)
{
    return !measure(row, OWN) && !measure(row, DROPPED) && !measure(row, SHARED);
}

static size_t weight_of(const struct saved_row *row)
{
    return measure(row, OWN) + measure(row, DROPPED);
}

static int compare_rows(const void *left, const void *right)
{
    const struct saved_row *a = *(void *const *)left, *b = *(void *const *)right;
    for (int which = 0; which < MEASURES; which++)
        if (measure(a, which) != measure(b, which))
            return measure(a, which) < measure(b, which) ? 1 : -1;
    return a->order - b->order;
}

static void add_row(struct saved_row *sum, const struct saved_row *row)
{
    sum->nodes += row->nodes;
    for (int fate = 0; fate < FATE_COUNT; fate++)
        sum->bytes[fate] += row->bytes[fate];
}

/* Sorts the rows, and counts and sums those that are not empty, which come first. */
static int sort_rows(struct table *rows, struct saved_row *total)
{
    int count = 0;
    if (rows->count)
        qsort(rows->entries, (size_t)rows->count, sizeof *rows->entries, compare_rows);
    while (count < rows->count && !is_empty(rows->entries[count]))
        add_row(total, rows->entries[count++]);
    return count;
}

/* A column whose total is 0 is left out. A NULL row gives the headings. */
static void print_cells(const struct saved_row *row, const struct saved_row *total, FILE *stream)
{
    for (int fate = 0; fate < FATE_COUNT; fate++)
        if (total->bytes[fate])
            fprintf(stream, "%10s  ",
                    !row               ? ebbi_fate_names[fate]
                    : row->bytes[fate] ? SIZE_TEXT(row->bytes[fate])
                                       : "-");
    if (total->nodes && row)
        fprintf(stream, "%5zu  ", row->nodes);
    else if (total->nodes)
        fputs("nodes  ", stream);
}

void ebbi_print_by_op(struct table *rows, FILE *stream)
{
    struct saved_row total = {.slot = "all"};
    int count = sort_rows(rows, &total);
    if (!count)
        return;
    fputs("\nSaved for backward, by op:\n", stream);
    print_cells(NULL, &total, stream);
    fputs("op.slot\n", stream);
    for (int index = 0; index <= count; index++) {
        const struct saved_row *row = index < count ? rows->entries[index] : &total;
        print_cells(row, &total, stream);
        fprintf(stream, "%s\n", row->slot);
    }
}

/* Rows that are equal but for the numbers in their layers' paths. */
struct likeness {
    const char *key; /* the table's */
    struct saved_row *first;
    size_t count;
};

static struct likeness *likeness_of(const ebb_context *context, struct table *kinds,
                                    const struct saved_row *row, enum numbers ignored)
{
    char key[4 * NAME_BYTES];
    snprintf(key, sizeof key, "%zu %zu %zu %zu %s %s", row->nodes, row->bytes[FATE_HELD],
             measure(row, OWN), measure(row, DROPPED),
             ebbi_path_pattern(context, row->layer, ignored).text, row->slot);
    return ebbi_table_place(kinds, key, sizeof(struct likeness));
}

/* Adds each row to the first of its likeness, and empties it. Earlier folds stay apart. */
static bool fold_lookalikes(const ebb_context *context, struct table *rows, enum numbers ignored)
{
    struct table kinds = {0};
    bool whole = true;
    for (int pass = 0; pass < 2; pass++)
        for (int index = 0; whole && index < rows->count; index++) {
            struct saved_row *row = rows->entries[index];
            if (row->lookalikes || is_empty(row))
                continue;
            struct likeness *kind = likeness_of(context, &kinds, row, ignored);
            whole = kind != NULL;
            if (kind && pass == 0) {
                kind->first = kind->count++ ? kind->first : row;
            } else if (kind && kind->count >= LEAST_FOLDED && row != kind->first) {
                add_row(kind->first, row);
                kind->first->lookalikes++;
                memset(row->bytes, 0, sizeof row->bytes);
            }
        }
    ebbi_table_free(&kinds);
    return whole;
}

static void print_layer(const ebb_context *context, const struct saved_row *row, FILE *stream)
{
    fputs(row->layer ? ebbi_plain_path(context, row->layer).text : "(no layer)", stream);
    if (row->lookalikes)
        fprintf(stream, " and %zu like it", row->lookalikes);
    fprintf(stream, "%s%s\n", *row->slot ? ": " : "", row->slot);
}

bool ebbi_print_by_layer(const ebb_context *context, struct table *rows, int most, FILE *stream)
{
    bool has_layers = false;
    for (int index = 0; index < rows->count; index++) {
        const struct saved_row *row = rows->entries[index];
        has_layers |= row->layer && !is_empty(row);
    }
    if (!has_layers)
        return true;
    /* A list's norm1 and norm2 keep a row each, and block1 to block30 share one. */
    if (!fold_lookalikes(context, rows, LIST_INDICES) ||
        !fold_lookalikes(context, rows, ALL_NUMBERS))
        return false;
    struct saved_row total = {0}, rest = {0};
    int count = sort_rows(rows, &total);
    fputs("\nSaved for backward, by layer:\n", stream);
    print_cells(NULL, &total, stream);
    fputs(total.nodes ? "layer: op.slot\n" : "layer\n", stream);
    for (int index = 0; index < count; index++) {
        const struct saved_row *row = rows->entries[index];
        if (index < most && weight_of(row) >= weight_of(&total) / 1000) {
            print_cells(row, &total, stream);
            print_layer(context, row, stream);
        } else {
            add_row(&rest, row);
            rest.lookalikes += row->lookalikes + 1;
        }
    }
    if (rest.lookalikes) {
        print_cells(&rest, &total, stream);
        fprintf(stream, "(%zu smaller one%s)\n", rest.lookalikes, rest.lookalikes > 1 ? "s" : "");
    }
    return true;
}
