/* Describing saved slots and names, for the memory report, the graph and the trace. */
#include "autograd/inspect/describe.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "autograd/remat/content.h"

const char *const ebbi_fate_names[FATE_COUNT] = {"held",    "shared",  "packed",
                                                 "dropped", "rebuilt", "released"};

enum fate ebbi_slot_fate(const struct saved_slot *slot, size_t *bytes)
{
    const struct value *value = slot->value;
    ebb_array layout;
    ebbi_slot_get_layout(slot, &layout);
    *bytes = array_bytes(&layout);
    if (!value || value_is_stale(value))
        return slot->placeholder && !value ? FATE_DROPPED : FATE_RELEASED;
    *bytes = value->bits ? bitmask_bytes(value) : value->buffer.bytes;
    if (value->bits)
        return FATE_PACKED;
    if (is_file_backed(value->content))
        return FATE_SHARED;
    if (!value->buffer.data && value->content)
        return FATE_DROPPED;
    if (value->storage->user_holders > 0 || value->buffer.wrapped)
        return FATE_SHARED;
    return value->was_rebuilt ? FATE_REBUILT : FATE_HELD;
}

void ebbi_count_slot(const struct saved_slot *slot, uint64_t walk, size_t sums[FATE_COUNT])
{
    size_t bytes = 0;
    enum fate fate = ebbi_slot_fate(slot, &bytes);
    if (fate == FATE_RELEASED || !slot->value || slot->value->walk != walk)
        sums[fate] += bytes;
    if (slot->value)
        slot->value->walk = walk;
}

/* In whole tenths, since %f would follow the locale. */
struct size_text ebbi_size_text(size_t bytes)
{
    struct size_text size;
    const char *unit = "KMGTPE";
    double tenths = (double)bytes * 10 / 1024;
    for (; tenths >= 10239.5; unit++)
        tenths /= 1024;
    unsigned rounded = (unsigned)lround(tenths);
    if (bytes < 1024)
        snprintf(size.text, sizeof size.text, "%zu B", bytes);
    else
        snprintf(size.text, sizeof size.text, "%u.%u %ciB", rounded / 10, rounded % 10, *unit);
    return size;
}

struct plain_name ebbi_plain_name(const char *name)
{
    struct plain_name plain = {{0}};
    for (size_t index = 0; index + 1 < sizeof plain.text && name[index]; index++) {
        unsigned char character = (unsigned char)name[index];
        bool is_plain = character >= ' ' && character < 0x7f && !strchr("\"\\&", character);
        plain.text[index] = (char)(is_plain ? name[index] : '?');
    }
    return plain;
}
