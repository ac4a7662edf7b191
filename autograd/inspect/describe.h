/* What the memory report, the graph and the trace share: the fate of a saved slot, sizes, and names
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

/* Adds those bytes to `sums`, unless this walk has met the slot's data before. */
void ebbi_count_slot(const struct saved_slot *slot, uint64_t walk, size_t sums[FATE_COUNT]);

/* Whether such data takes memory for backward alone. */
static inline bool is_own(enum fate fate)
{
    return fate == FATE_HELD || fate == FATE_PACKED || fate == FATE_REBUILT;
}

static inline size_t own_bytes(const size_t sums[FATE_COUNT])
{
    return sums[FATE_HELD] + sums[FATE_PACKED] + sums[FATE_REBUILT];
}

struct size_text {
    char text[32];
};

/* As "512 B" or "1.5 MiB". */
struct size_text ebbi_size_text(size_t bytes);
#define SIZE_TEXT(bytes) (ebbi_size_text(bytes).text)

enum { NAME_BYTES = 192 };

struct plain_name {
    char text[NAME_BYTES];
};

/* A name as text that is safe in a terminal, and between the quotes of DOT and JSON. */
struct plain_name ebbi_plain_name(const char *name);

#endif
