/* Who holds the live bytes. Each buffer counts once, under the first kind that fits it. */
#ifndef AUTOGRAD_INSPECT_CENSUS_H
#define AUTOGRAD_INSPECT_CENSUS_H

#include "autograd/graph/node.h"

enum holder {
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

/* What has become of a slot's data. */
enum fate {
    FATE_HELD,
    FATE_SHARED,
    FATE_PACKED,
    FATE_DROPPED,
    FATE_REBUILT,
    FATE_RELEASED,
    FATE_COUNT
};

extern const char *const ebbi_fate_names[FATE_COUNT];

/* For a slot that is present. `bytes` gets the size of its whole buffer, or of its bits, or else of
 * the elements that it does not hold. */
enum fate ebbi_slot_fate(const struct saved_slot *slot, size_t *bytes);

enum { NAME_BYTES = 48 };

struct plain_name {
    char text[NAME_BYTES];
};

/* A name as text that is safe in a terminal, and between the quotes of DOT and JSON. */
struct plain_name ebbi_plain_name(const char *name);

#endif
