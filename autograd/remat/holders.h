/* Memory accounting: who holds the live bytes. Each buffer counts once, under the first kind of
 * holder that fits it. The memory report shows this, and so does the error for a budget that is
 * too small. */
#ifndef AUTOGRAD_REMAT_HOLDERS_H
#define AUTOGRAD_REMAT_HOLDERS_H

#include "autograd/graph/node.h"

enum holder {
    HOLDER_FILES,
    HOLDER_PARAMETERS,
    HOLDER_GRADIENTS,
    HOLDER_KERNEL,
    HOLDER_TENSORS,
    HOLDER_NODES,
    HOLDER_RECIPES,
    HOLDER_REST,
    HOLDER_COUNT,
};

extern const char *const ebbi_holder_names[HOLDER_COUNT];

/* They add up to live_bytes. It allocates nothing. */
void ebbi_take_census(ebb_context *context, size_t bytes[HOLDER_COUNT]);

enum { CENSUS_TEXT_BYTES = 640 };

/* As a list in one line. */
void ebbi_describe_census(ebb_context *context, char text[CENSUS_TEXT_BYTES]);

#endif
