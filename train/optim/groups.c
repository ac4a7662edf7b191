/* Changes to an optimizer's parameter groups. A balanced tree (tsearch) finds each parameter's
 * group, so that many parameters or many groups take no quadratic time. */
#include <search.h>
#include <stdlib.h>

#include "train/optim/optimizer.h"

struct member {
    uintptr_t identity;
    int group;
    int place; /* in the list of the group that is being added, if that is its group */
};

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return (a->identity > b->identity) - (a->identity < b->identity);
}

/* A new member is in group -1. NULL without memory. */
static struct member *member_of(ebb_optimizer *optimizer, ebb_tensor parameter)
{
    struct member key = {ebb_identity_of(parameter), .group = -1};
    struct member **found = tfind(&key, &optimizer->members, compare_members);
    struct member *member = found ? *found : malloc(sizeof *member);
    if (found || !member)
        return member;
    *member = key;
    if (tsearch(member, &optimizer->members, compare_members))
        return member;
    free(member);
    return NULL;
}

void ebbi_forget_members(ebb_optimizer *optimizer)
{
    tdestroy(optimizer->members, free);
    optimizer->members = NULL;
}

static bool index_members(ebb_optimizer *optimizer)
{
    for (int index = 0; index < optimizer->entry_count; index++) {
        struct member *member = member_of(optimizer, optimizer->entries[index].parameter);
        if (!member)
            return false;
        member->group = optimizer->entries[index].group;
    }
    return true;
}

static const char *find_fault(ebb_context *context, ebb_tensor parameter)
{
    if (!ebb_is_valid(parameter) || ebb_context_of(parameter) != context)
        return "is not a valid handle of this context";
    if (!ebb_dtype_is_floating(ebb_dtype_of(parameter)) || !ebb_is_leaf(parameter))
        return "is not a floating leaf";
    return ebb_is_writable(parameter) ? NULL : "is read-only, or has elements that share memory";
}

/* Puts the parameters in the new group, in the tree alone. Gives how many leave group 0, or -1. */
static int claim(ebb_optimizer *optimizer, const char *caller, ebb_tensors parameters)
{
    int moved = 0;
    for (int index = 0; index < parameters.count; index++) {
        const char *fault = find_fault(optimizer->context, parameters.items[index]);
        struct member *member = fault ? NULL : member_of(optimizer, parameters.items[index]);
        if (member && member->group == optimizer->group_count)
            fault = "is there twice";
        if (fault)
            ebb_fail(optimizer->context, EBB_ERROR_ARGUMENT, caller, "parameters",
                     "parameter %d %s", index, fault);
        else if (member && member->group > 0)
            ebb_fail(optimizer->context, EBB_ERROR_ARGUMENT, caller, "parameters",
                     "parameter %d is in group %d already", index, member->group);
        if (!member || ebb_check(optimizer->context))
            return -1;
        moved += member->group == 0;
        *member = (struct member){member->identity, optimizer->group_count, index};
    }
    return moved;
}

static bool make_room(ebb_optimizer *optimizer, int entry_count)
{
    struct group *groups =
        reallocarray(optimizer->groups, (size_t)optimizer->group_count + 1, sizeof *groups);
    optimizer->groups = groups ? groups : optimizer->groups;
    struct parameter_entry *entries = reallocarray(
        optimizer->entries, (size_t)optimizer->entry_count + (size_t)entry_count, sizeof *entries);
    optimizer->entries = entries ? entries : optimizer->entries;
    return groups && entries;
}

/* Writes the new entries after the old ones. */
static bool add_entries(ebb_optimizer *optimizer, ebb_tensors parameters)
{
    struct parameter_entry *added = optimizer->entries + optimizer->entry_count;
    for (int index = 0; index < parameters.count; index++)
        added[index] = (struct parameter_entry){ebb_keep(ebb_borrow(parameters.items[index])),
                                                .group = optimizer->group_count};
    for (int index = 0; ebb_check(optimizer->context) && index < parameters.count; index++)
        ebb_free(added[index].parameter);
    return ebb_check(optimizer->context) == EBB_OK;
}

/* Each old entry that the new group has claimed replaces its new one, and the gaps close. */
static void move_entries(ebb_optimizer *optimizer, int added_count)
{
    struct parameter_entry *entries = optimizer->entries, *added = entries + optimizer->entry_count;
    int kept = 0;
    for (struct parameter_entry *entry = entries; entry < added; entry++) {
        const struct member *member = member_of(optimizer, entry->parameter);
        if (member && member->group != entry->group) {
            ebb_free(added[member->place].parameter);
            added[member->place] = *entry;
            added[member->place].group = member->group;
        } else {
            entries[kept++] = *entry;
        }
    }
    for (int index = 0; index < added_count; index++)
        entries[kept + index] = added[index];
    optimizer->entry_count = kept;
}

int ebbi_add_group(ebb_optimizer *optimizer, const char *caller, ebb_tensors parameters,
                   struct group group)
{
    ebb_context *context = optimizer->context;
    if (!parameters.items || parameters.count < 1) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "parameters", "the list is empty");
        return -1;
    }
    if (optimizer->group_count > 0)
        ebbi_settings_changed(optimizer);
    int moved = !ebb_check(context) && (optimizer->members || index_members(optimizer))
                    ? claim(optimizer, caller, parameters)
                    : -1;
    if (moved < 0 || !make_room(optimizer, parameters.count) ||
        !add_entries(optimizer, parameters)) {
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
        ebbi_forget_members(optimizer);
        return -1;
    }
    if (moved)
        move_entries(optimizer, parameters.count);
    optimizer->entry_count += parameters.count;
    optimizer->groups[optimizer->group_count] = group;
    return optimizer->group_count++;
}

void ebbi_settings_changed(ebb_optimizer *optimizer)
{
    if (ebb_is_capturing(optimizer->context))
        ebb_fail(optimizer->context, EBB_ERROR_CAPTURE, "capture", NULL,
                 "the function changes an optimizer's settings, and the program would keep the "
                 "example's: return the gradients, and step outside");
    else if (ebb_is_valid(optimizer->witness))
        ebb_mark_modified(optimizer->witness);
}
