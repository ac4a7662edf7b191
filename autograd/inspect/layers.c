/* Interning the paths of layers, and the variable that says which layer is running. */
#include "autograd/inspect/layers.h"

#include <stdlib.h>

/* Paths are never freed, so a program that invents them without end must meet a limit. */
enum { MOST_LAYERS = 1 << 18 };

struct layer_table *ebbi_layer_table(ebb_context *context)
{
    if (!context->autograd->layers)
        context->autograd->layers = calloc(1, sizeof(struct layer_table));
    return context->autograd->layers;
}

void ebbi_free_layer_table(ebb_context *context)
{
    if (context->autograd->layers)
        ebbi_table_free(&context->autograd->layers->paths);
    free(context->autograd->layers);
}

struct layer *ebbi_find_layer(const ebb_context *context, int id)
{
    const struct layer_table *table = context->autograd->layers;
    return table && id > 0 && id <= table->paths.count ? table->paths.entries[id - 1] : NULL;
}

struct plain_name ebbi_plain_path(const ebb_context *context, int id)
{
    return ebbi_plain_name(ebb_layer_path(context, id));
}

struct plain_name ebbi_path_pattern(const ebb_context *context, int id, enum numbers ignored)
{
    struct plain_name path = ebbi_plain_path(context, id), pattern = {{0}};
    char *end = pattern.text;
    for (const char *next = path.text; *next;) {
        const size_t digits = strspn(next, DIGITS), length = digits ? digits : 1;
        const bool is_index =
            (next == path.text || next[-1] == '.') && is_number(next, strcspn(next, "."));
        const bool is_ignored = digits && (is_index || ignored == ALL_NUMBERS);
        end = is_ignored ? mempcpy(end, "#", 1) : mempcpy(end, next, length);
        next += length;
    }
    return pattern;
}

int ebb_layer_id(ebb_context *context, const char *path)
{
    struct layer_table *table = context && path && *path ? ebbi_layer_table(context) : NULL;
    if (!table)
        return 0;
    struct layer *layer = table->paths.count < MOST_LAYERS
                              ? ebbi_table_place(&table->paths, path, sizeof *layer)
                              : ebbi_table_find(&table->paths, path);
    if (layer && !layer->id)
        layer->id = table->paths.count;
    return layer ? layer->id : 0;
}

const char *ebb_layer_path(const ebb_context *context, int id)
{
    const struct layer *layer = context ? ebbi_find_layer(context, id) : NULL;
    return layer ? layer->path : "";
}

int *ebb_running_layer(ebb_context *context)
{
    return context ? &context->state->layer : NULL;
}
