/* The interned paths of layers. A grad node, a recipe and a span each keep a layer's id, so its
 * name outlives the module. This table's own memory is not counted. */
#ifndef AUTOGRAD_INSPECT_LAYERS_H
#define AUTOGRAD_INSPECT_LAYERS_H

#include <string.h>

#include "autograd/inspect/describe.h"
#include "ebbgrad/inspect.h"
#include "runtime/io/table.h"

struct layer {
    const char *path; /* the table's */
    int id;           /* its index in the table, plus one */
    size_t saved_at_peak;
};

struct layer_table {
    struct table paths;
    /* Where the peak's watch last counted. */
    struct plain_name peak_op;
    int peak_layer;
    bool peak_in_backward;
    size_t unnamed_at_peak; /* the bytes that ops outside any layer had saved */
};

/* Makes the context's table if need be. NULL, with no error, without memory. */
struct layer_table *ebbi_layer_table(ebb_context *context);
void ebbi_free_layer_table(ebb_context *context);

/* NULL for 0, and for any other number that is no layer's id. */
struct layer *ebbi_find_layer(const ebb_context *context, int id);

/* A layer's path, safe to print. It is empty for no layer. */
struct plain_name ebbi_plain_path(const ebb_context *context, int id);

/* Which numbers of a path are ignored: the 3 of "blocks.3.norm1", or the 1 too. */
enum numbers { LIST_INDICES, ALL_NUMBERS };

/* The same with "#" for each such number, so that a stack's layers look alike. */
struct plain_name ebbi_path_pattern(const ebb_context *context, int id, enum numbers ignored);

#define DIGITS "0123456789"

static inline bool is_number(const char *name, size_t length)
{
    return length && strspn(name, DIGITS) == length;
}

#endif
