/* What the memory report, the graph and the trace share: the fate of a saved slot, and names
 * that are safe to print. */
#ifndef AUTOGRAD_INSPECT_DESCRIBE_H
#define AUTOGRAD_INSPECT_DESCRIBE_H

#include "autograd/graph/node.h"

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
