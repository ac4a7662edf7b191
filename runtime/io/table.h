/* Entries with unique names, in the order of their arrival, found in logarithmic time. */
#ifndef RUNTIME_IO_TABLE_H
#define RUNTIME_IO_TABLE_H

#include <stddef.h>

/* Each entry is a struct whose first field is its name, a `const char *`. */
struct table {
    void **entries;
    int count, room;
    void *tree;
};

/* NULL if there is none, or if `name` is NULL. */
void *ebbi_table_find(const struct table *table, const char *name);

/* The entry of this name, which is made, zeroed, if need be. NULL without memory. */
void *ebbi_table_place(struct table *table, const char *name, size_t entry_bytes);

/* NULL out of range. */
const char *ebbi_table_name(const struct table *table, int index);

void ebbi_table_free(struct table *table);

#endif
