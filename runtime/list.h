/* An intrusive, circular, doubly linked list with a sentinel. A link that is in no list points to
 * itself. */
#ifndef RUNTIME_LIST_H
#define RUNTIME_LIST_H

#include <stdbool.h>

struct link {
    struct link *previous, *next;
};

static inline void list_init(struct link *list)
{
    list->previous = list->next = list;
}

static inline void list_append(struct link *list, struct link *member)
{
    member->previous = list->previous;
    member->next = list;
    list->previous->next = member;
    list->previous = member;
}

static inline void list_remove(struct link *member)
{
    member->previous->next = member->next;
    member->next->previous = member->previous;
    list_init(member);
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

#endif
