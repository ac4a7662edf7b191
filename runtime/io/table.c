/* An insertion-ordered map: an array of entries, and a balanced tree (tsearch) over their names. */
#include "runtime/io/table.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_names(const void *entry, const void *other)
{
    return strcmp(*(const char *const *)entry, *(const char *const *)other);
}

void *ebbi_table_find(const struct table *table, const char *name)
{
    void **found = name ? tfind(&name, &table->tree, compare_names) : NULL;
    return found ? *found : NULL;
}

void *ebbi_table_place(struct table *table, const char *name, size_t entry_bytes)
{
    void *found = ebbi_table_find(table, name);
    if (found)
        return found;
    if (table->count == table->room) {
        void **entries =
            table->room < INT_MAX / 4
                ? reallocarray(table->entries, 2 * (size_t)table->room + 8, sizeof *entries)
                : NULL;
        if (!entries)
            return NULL;
        table->entries = entries;
        table->room = 2 * table->room + 8;
    }
    size_t name_bytes = strlen(name) + 1;
    void *entry = calloc(1, entry_bytes + name_bytes);
    if (!entry)
        return NULL;
    *(const char **)entry = memcpy((char *)entry + entry_bytes, name, name_bytes);
    if (!tsearch(entry, &table->tree, compare_names)) {
        free(entry);
        return NULL;
    }
    return table->entries[table->count++] = entry;
}

const char *ebbi_table_name(const struct table *table, int index)
{
    return index >= 0 && index < table->count ? *(const char **)table->entries[index] : NULL;
}

void ebbi_table_free(struct table *table)
{
    tdestroy(table->tree, free);
    free(table->entries);
}
