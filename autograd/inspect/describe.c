/* Describing saved slots and names, for the memory report, the graph and the trace. */
#include "autograd/inspect/describe.h"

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
