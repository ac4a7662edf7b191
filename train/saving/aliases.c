/* Tied weights: a dict's tensors sorted by identity, so that a binary search finds their names. */
#include <stdlib.h>

#include "train/saving/saving.h"

struct alias {
    uintptr_t identity;
    int index;
    const char *name;
};

static int compare_identities(const void *left, const void *right)
{
    const struct alias *a = left, *b = right;
    return (a->identity > b->identity) - (a->identity < b->identity);
}

static int compare_aliases(const void *left, const void *right)
{
    const struct alias *a = left, *b = right;
    return a->identity != b->identity ? compare_identities(a, b) : a->index - b->index;
}

struct aliases ebbi_index_aliases(ebb_context *context, const ebb_dict *dict)
{
    int count = ebb_dict_count(dict);
    struct aliases aliases = {calloc((size_t)count + 1, sizeof *aliases.items)};
    if (!aliases.items) {
        ebb_fail(context, EBB_ERROR_MEMORY, "state_dict", NULL, "out of memory");
        return aliases;
    }
    for (int index = 0; index < count; index++) {
        const char *name = ebb_dict_name(dict, index);
        aliases.items[index] =
            (struct alias){ebb_identity_of(ebb_dict_get(dict, name)), index, name};
    }
    qsort(aliases.items, (size_t)count, sizeof *aliases.items, compare_aliases);
    for (int index = 0; index < count; index++)
        if (index == 0 ||
            aliases.items[index].identity != aliases.items[aliases.count - 1].identity)
            aliases.items[aliases.count++] = aliases.items[index];
    return aliases;
}

const char *ebbi_first_alias(struct aliases aliases, ebb_tensor x)
{
    const struct alias *found =
        aliases.items ? bsearch(&(struct alias){ebb_identity_of(x)}, aliases.items,
                                (size_t)aliases.count, sizeof *found, compare_identities)
                      : NULL;
    return found ? found->name : NULL;
}
