/* A tensor's place in the graph, and how views keep theirs right.
 *
 * A base and its views are a family. A recorded write to any member changes the history of all, so
 * it updates the family's edge, which is the base's, and the others catch up when next asked. The
 * family holds no tensor: a view does not keep its base alive, and can have its buffer taken over.
 */
#ifndef AUTOGRAD_GRAPH_VIEW_HISTORY_H
#define AUTOGRAD_GRAPH_VIEW_HISTORY_H

#include "autograd/graph/node.h"

struct view_group {
    int64_t references;
    uint64_t writes;
    struct edge edge;
    ebb_array layout;
    struct tensor *base; /* the base itself, which is not held and clears this when it goes */
};

/* Brings a tensor's edge up to date. Only a view can fail: an opaque one, or for want of memory. */
bool ebbi_refresh_edge(ebb_context *context, struct tensor *tensor);

/* Makes `view` a member of source's family. */
bool ebbi_join_view_group(ebb_context *context, struct tensor *view, struct tensor *source,
                          bool plain);

/* The node for a base's history once `view` has been overwritten with `part`; NULL on failure. */
struct node *ebbi_view_write_node(ebb_context *context, const struct tensor *view,
                                  struct edge part);

/* Why a write, recorded or not, would give a wrong gradient; or NULL. */
const char *ebbi_write_objection(const ebb_context *context, const struct tensor *tensor,
                                 bool recorded);

/* Notes a recorded write: `edge` is the new history of the tensor, or of its base if it has one. */
void ebbi_record_write(ebb_context *context, struct tensor *tensor, struct edge edge);

void ebbi_leave_view_group(ebb_context *context, struct tensor *tensor);

/* Lets go of a tensor's edge and family. */
void ebbi_forget_history(ebb_context *context, struct tensor *tensor);

#endif
