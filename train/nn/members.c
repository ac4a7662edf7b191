/* Listing the tensors of a tree of modules, in PyTorch's order. */
#include <stdlib.h>
#include <string.h>

#include "train/nn/module.h"

struct listing {
    ebb_context *context;
    unsigned kinds;
    ebb_dict *dict;      /* or NULL, and then no path is made */
    ebb_tensor *tensors; /* one per path, and EBB_NONE for a path that the dict should not get */
    int count;
};

static int count_members(const ebb_module *module)
{
    int count = 0;
    for (int index = 0; module && index < module->member_count; index++)
        count += 1 + count_members(module->members[index].child);
    return count;
}

static void list(struct listing *listing, const ebb_module *module, const char *prefix)
{
    for (unsigned kind = PARAMETER; kind <= CHILD; kind <<= 1) {
        for (int index = 0; (kind & (listing->kinds | CHILD)) && index < module->member_count;
             index++) {
            const struct member *member = &module->members[index];
            if (member->kind != kind)
                continue;
            char *path = NULL;
            if (listing->dict &&
                asprintf(&path, "%s%s%s", prefix, member->name, kind == CHILD ? "." : "") < 0) {
                ebb_fail(listing->context, EBB_ERROR_MEMORY, "state_dict", NULL, "out of memory");
                return;
            }
            if (kind == CHILD)
                list(listing, member->child, path ? path : "");
            else if (!listing->dict)
                listing->tensors[listing->count++] = member->tensor;
            else if (!ebb_is_none(listing->tensors[listing->count++]))
                ebb_dict_set(listing->dict, path, member->tensor);
            free(path);
        }
    }
}

struct occurrence {
    uintptr_t identity;
    int index;
};

static int compare_occurrences(const void *left, const void *right)
{
    const struct occurrence *a = left, *b = right;
    return a->identity != b->identity ? (a->identity > b->identity) - (a->identity < b->identity)
                                      : a->index - b->index;
}

/* Leaves each tensor only in its first place. */
static bool blank_repeats(ebb_tensor *tensors, int count)
{
    struct occurrence *sorted = calloc((size_t)count + 1, sizeof *sorted);
    if (!sorted)
        return false;
    for (int index = 0; index < count; index++)
        sorted[index] = (struct occurrence){ebb_identity_of(tensors[index]), index};
    qsort(sorted, (size_t)count, sizeof *sorted, compare_occurrences);
    for (int index = 1; index < count; index++)
        if (sorted[index].identity == sorted[index - 1].identity)
            tensors[sorted[index].index] = EBB_NONE;
    free(sorted);
    return true;
}

/* The caller frees the tensors, which are NULL on failure. */
static struct listing list_tree(const ebb_module *module, unsigned kinds, bool unique)
{
    struct listing listing = {module->context, kinds};
    listing.tensors = calloc((size_t)count_members(module) + 1, sizeof *listing.tensors);
    if (listing.tensors)
        list(&listing, module, "");
    if (listing.tensors && (!unique || blank_repeats(listing.tensors, listing.count)))
        return listing;
    free(listing.tensors);
    ebb_fail(module->context, EBB_ERROR_MEMORY, "parameters", NULL, "out of memory");
    return (struct listing){0};
}

/* A caller may still hold the list. So it is written only beyond its end, and over the handles of
 * parameters that were replaced. */
static bool can_become(const struct parameter_list *list, const ebb_tensor *items, int count)
{
    bool can = list && count >= list->count && count <= list->room;
    for (int index = 0; can && index < list->count; index++)
        can = memcmp(&list->items[index], &items[index], sizeof *items) == 0 ||
              !ebb_is_valid(list->items[index]);
    return can;
}

ebb_tensors ebb_parameters(const ebb_module *module)
{
    struct listing now = module ? list_tree(module, PARAMETER, true) : (struct listing){0};
    if (!now.tensors)
        return (ebb_tensors){0};
    int count = 0;
    for (int index = 0; index < now.count; index++)
        if (!ebb_is_none(now.tensors[index]))
            now.tensors[count++] = now.tensors[index];
    struct parameter_list *list = module->parameters;
    if (!can_become(list, now.tensors, count)) {
        int room = list && count > list->room ? count + count / 2 : count;
        if ((list = malloc(sizeof *list + (size_t)room * sizeof *list->items))) {
            *list = (struct parameter_list){module->parameters, .room = room};
            ((ebb_module *)module)->parameters = list;
        }
    }
    if (list)
        memcpy(list->items, now.tensors, (size_t)(list->count = count) * sizeof *list->items);
    else
        ebb_fail(module->context, EBB_ERROR_MEMORY, "parameters", NULL, "out of memory");
    free(now.tensors);
    return list ? (ebb_tensors){list->items, count} : (ebb_tensors){0};
}

static ebb_dict *as_dict(const ebb_module *module, unsigned kinds, bool unique)
{
    ebb_dict *dict = module ? ebb_dict_create(module->context) : NULL;
    ebb_tensor *chosen = dict ? list_tree(module, kinds, unique).tensors : NULL;
    if (chosen)
        list(&(struct listing){module->context, kinds, dict, chosen}, module, "");
    free(chosen);
    if (!dict || !ebb_check(module->context))
        return dict;
    ebb_dict_free(dict);
    return NULL;
}

ebb_dict *ebb_named_parameters(const ebb_module *module)
{
    return as_dict(module, PARAMETER, true);
}

ebb_dict *ebbi_parameter_paths(const ebb_module *module)
{
    return as_dict(module, PARAMETER, false);
}

ebb_dict *ebb_named_buffers(const ebb_module *module)
{
    return as_dict(module, BUFFER, true);
}

ebb_dict *ebb_state_dict(const ebb_module *module)
{
    return as_dict(module, PARAMETER | BUFFER, false);
}
