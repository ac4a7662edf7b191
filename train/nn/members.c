/* Listing the tensors of a tree of modules, in PyTorch's order. */
#include <stdlib.h>
#include <string.h>

#include "train/nn/module.h"

struct listing {
    ebb_context *context;
    unsigned kinds;
    bool unique;
    ebb_dict *dict; /* or NULL, and then no path is made */
    ebb_tensor *tensors;
    int count;
};

static int count_members(const ebb_module *module)
{
    int count = 0;
    for (int index = 0; module && index < module->member_count; index++)
        count += 1 + count_members(module->members[index].child);
    return count;
}

static bool is_listed(const struct listing *listing, ebb_tensor x)
{
    for (int index = 0; index < listing->count; index++)
        if (ebb_is_same(listing->tensors[index], x))
            return true;
    return false;
}

static void list(struct listing *listing, const ebb_module *module, const char *prefix)
{
    for (unsigned kind = PARAMETER; kind <= CHILD; kind <<= 1) {
        for (int index = 0; (kind & (listing->kinds | CHILD)) && index < module->member_count;
             index++) {
            const struct member *member = &module->members[index];
            if (member->kind != kind ||
                (kind != CHILD && listing->unique && is_listed(listing, member->tensor)))
                continue;
            char *path = NULL;
            if (listing->dict &&
                asprintf(&path, "%s%s%s", prefix, member->name, kind == CHILD ? "." : "") < 0) {
                ebb_fail(listing->context, EBB_ERROR_MEMORY, "state_dict", NULL, "out of memory");
                return;
            }
            if (kind == CHILD)
                list(listing, member->child, path ? path : "");
            else
                listing->tensors[listing->count++] = member->tensor;
            if (kind != CHILD && listing->dict)
                ebb_dict_set(listing->dict, path, member->tensor);
            free(path);
        }
    }
}

/* The caller frees the items. */
static ebb_tensors list_tree(struct listing listing, const ebb_module *module)
{
    listing.tensors = calloc((size_t)count_members(module) + 1, sizeof *listing.tensors);
    if (listing.tensors)
        list(&listing, module, "");
    else
        ebb_fail(module->context, EBB_ERROR_MEMORY, "parameters", NULL, "out of memory");
    return (ebb_tensors){listing.tensors, listing.count};
}

ebb_tensors ebb_parameters(const ebb_module *module)
{
    if (!module)
        return (ebb_tensors){0};
    ebb_tensors now = list_tree((struct listing){module->context, PARAMETER, true}, module);
    if (!now.items)
        return now;
    /* While nothing changes, the list that a caller has must stay. */
    ebb_tensors *given = (ebb_tensors *)&module->parameters;
    bool same = given->items && given->count == now.count &&
                memcmp(given->items, now.items, (size_t)now.count * sizeof *now.items) == 0;
    free((void *)(same ? now.items : given->items));
    return same ? *given : (*given = now);
}

static ebb_dict *as_dict(const ebb_module *module, unsigned kinds, bool unique)
{
    ebb_dict *dict = module ? ebb_dict_create(module->context) : NULL;
    if (dict)
        free((void *)list_tree((struct listing){module->context, kinds, unique, dict}, module)
                 .items);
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
