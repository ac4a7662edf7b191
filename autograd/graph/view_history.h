/* Autograd for views and in-place writes, which PyTorch calls rebasing history.
 *
 * A base and its views form a view group. A recorded write to any member changes the history of
 * all. So the write updates the group's edge, which is the base's, and each other member catches
 * up when it is next used. The group holds no tensor: a view does not keep its base alive, and
 * can donate its buffer.
 */
#ifndef AUTOGRAD_GRAPH_VIEW_HISTORY_H
#define AUTOGRAD_GRAPH_VIEW_HISTORY_H

#include "autograd/graph/node.h"

struct view_group {
    int64_t references;
    uint64_t writes;
    struct edge edge;
    ebb_array layout;    /* the base's */
    struct tensor *base; /* not held: the base clears this when it goes */
};

/* Brings a tensor's edge up to date. Only a view can fail: an opaque one, or for want of memory. */
bool ebbi_refresh_edge(ebb_context *context, struct tensor *tensor);

/* Makes `view` a member of source's view group. */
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

/* Lets go of a tensor's edge and view group. */
void ebbi_forget_history(ebb_context *context, struct tensor *tensor);

#endif
