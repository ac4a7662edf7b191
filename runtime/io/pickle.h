/* Reading the part of Python's pickle format that describes a state dict. It runs no code: whatever
 * is no number, text, tuple, dict, storage or tensor becomes an opaque value. */
#ifndef RUNTIME_IO_PICKLE_H
#define RUNTIME_IO_PICKLE_H

#include "runtime/io/input_file.h"

enum { MOST_PICKLE_BYTES = 16 << 20, MOST_PICKLED_VALUES = 2000000 };

enum pickled_kind {
    PICKLED_OPAQUE,
    PICKLED_INTEGER,
    PICKLED_TEXT,
    PICKLED_GLOBAL,  /* its items are the module and the name */
    PICKLED_TUPLE,   /* or a list */
    PICKLED_DICT,    /* its items are keys and values in turn */
    PICKLED_STORAGE, /* the items of a persistent id */
    PICKLED_TENSOR,  /* the arguments of torch._utils._rebuild_tensor_v2 or _v3 */
    PICKLED_EXOTIC,  /* a sparse, quantized or other tensor; its items are its maker's, a global */
};

/* Values name each other by their index, and 0 is an opaque one. */
struct pickled {
    enum pickled_kind kind;
    uint32_t count;       /* of bytes or items */
    int64_t integer;      /* or where a text begins among the bytes */
    uint32_t first, last; /* links */
};

struct pickle {
    const struct input_file *file; /* for errors */
    const uint8_t *bytes;
    size_t count, position;
    struct pickled *values;
    struct pickle_link {
        uint32_t value, next;
    } * links;
    uint32_t *stack, *memo;
    uint32_t value_count, link_count, depth, memo_count;
    uint32_t value_room, link_room, stack_room, memo_room;
};

/* The caller sets the first three fields. Reads the next pickle among the bytes, and gives its
 * value. That pointer lasts until the next read, and its index until ebbi_pickle_free. NULL on
 * failure. */
const struct pickled *ebbi_unpickle(struct pickle *pickle);

void ebbi_pickle_free(struct pickle *pickle);

/* An opaque value where there is none. */
const struct pickled *ebbi_pickled_item(const struct pickle *pickle, const struct pickled *list,
                                        uint32_t index);

bool ebbi_pickled_is_global(const struct pickle *pickle, const struct pickled *value,
                            const char *module, const char *name);

#endif
