/* Grad nodes over any tensors that the caller lists, and not over an op's declared slots. */
#ifndef AUTOGRAD_GRAPH_CUSTOM_NODE_H
#define AUTOGRAD_GRAPH_CUSTOM_NODE_H

#include "autograd/graph/view_history.h"

/* References to the tensors of several lists, in order; NULL for EBB_NONE. */
struct holding {
    struct tensor **tensors;
    int count;
};

/* Whatever the result, ebbi_holding_close must follow. */
bool ebbi_holding_open(ebb_context *context, struct holding *holding, const ebb_tensors *lists,
                       int list_count);
void ebbi_holding_close(ebb_context *context, const struct holding *holding);

/* Makes a slot hold a tensor's data and its history. */
bool ebbi_save_whole(ebb_context *context, struct saved_slot *slot, struct tensor *tensor);

#endif
