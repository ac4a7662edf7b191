/* The tables that the memory report and the peak report share. */
#ifndef AUTOGRAD_INSPECT_TABLES_H
#define AUTOGRAD_INSPECT_TABLES_H

#include "autograd/inspect/layers.h"
#include "autograd/remat/holders.h"

/* The holders that have any bytes, the largest first. */
void ebbi_print_holders(const size_t bytes[HOLDER_COUNT], FILE *stream);

/* Saved data, summed over the grad nodes of one layer, or of one op's slot, or of both. */
struct saved_row {
    const char *key; /* the table's */
    int layer;
    const char *slot; /* "op.slot" or "", which ends the key */
    size_t nodes, bytes[FATE_COUNT];
    int order;         /* of arrival */
    size_t lookalikes; /* other layers whose rows were folded into this one */
};

/* The row of a layer and a slot, which is made if need be. NULL without memory. */
struct saved_row *ebbi_saved_row(struct table *rows, int layer, const char *slot);

/* Print the rows that have any data, the largest first, and leave the table fit only to be freed.
 * The second folds layers that differ only in their numbers, sums the rows that are after the first
 * `most` or under a thousandth of the total, and returns false without memory. */
void ebbi_print_by_op(struct table *rows, FILE *stream);
bool ebbi_print_by_layer(const ebb_context *context, struct table *rows, int most, FILE *stream);

#endif
