/* The tensor behind a handle: a strided view of a storage, and its autograd history. It corresponds
 * to PyTorch's TensorImpl. */
#ifndef RUNTIME_TENSOR_H
#define RUNTIME_TENSOR_H

#include "runtime/layout.h"
#include "runtime/storage.h"

/* An edge of the autograd graph, which leads to one output of a grad node. */
struct edge {
    struct node *node;
    int output;
};

/* A tensor's autograd metadata. The autograd layer owns it, and releases it in the context's
 * forget_history. */
struct history {
    struct edge edge;
    struct tensor *gradient;
    struct hook *retainer;    /* the hook that fills `gradient` in a tensor that is no leaf */
    struct view_group *group; /* shared by a base and its views */
    uint64_t group_writes;    /* how many of the view group's writes `edge` accounts for */
    /* An opaque view was made with grad mode off, or by an op with a backward formula of its
     * own. */
    enum { ROLE_BASE, ROLE_VIEW, ROLE_OPAQUE_VIEW } role;
};

struct tensor {
    int64_t references;      /* handles, and calls in progress */
    struct storage *storage; /* NULL if there is only a layout */
    struct history history;
    uint64_t mark;   /* names its variable, in the capture that last met it */
    ebb_array array; /* its `data` is valid only while pinned */
};

/* Functions that return a tensor give the caller one reference, or NULL with the error raised. */

/* A tensor with no storage. Its layout is a copy of `layout`, or unset if that is NULL. */
struct tensor *ebbi_tensor_create(ebb_context *context, const ebb_array *layout);

/* A tensor with this layout over an existing storage, and no history. */
struct tensor *ebbi_tensor_over(ebb_context *context, struct storage *storage,
                                const ebb_array *layout);

/* Gives a dense tensor a buffer with unset elements, and first a storage if it has none. */
bool ebbi_tensor_allocate(ebb_context *context, struct tensor *tensor);

/* Gives a dense tensor with no storage one on the meta device. */
bool ebbi_tensor_make_meta(ebb_context *context, struct tensor *tensor);

/* Raises the error for needing the data of a tensor on the meta device. */
void ebbi_reject_meta(ebb_context *context, const char *op, const char *argument);

static inline struct tensor *tensor_retain(struct tensor *tensor)
{
    tensor->references++;
    return tensor;
}

/* For a tensor with no reference left. */
void ebbi_tensor_free(ebb_context *context, struct tensor *tensor);

/* Accepts NULL. */
static inline void tensor_release(ebb_context *context, struct tensor *tensor)
{
    if (tensor && --tensor->references == 0)
        ebbi_tensor_free(context, tensor);
}

/* Whether nothing but this tensor sees its buffer, and the tensor uses all of that buffer. Buffer
 * donation requires both. */
bool ebbi_tensor_owns_buffer(const struct tensor *tensor);

/* Fails if the tensor has only a layout. */
bool ebbi_require_data(ebb_context *context, const struct tensor *tensor, const char *op,
                       const char *argument);

/* export.c: the tensor behind a handle whose data is to leave the runtime, which a capture may
 * refuse. It gives no reference. */
struct tensor *ebbi_resolve_for_reading(ebb_tensor x, const char *op);

/* Fails if the tensor's buffer is read-only. */
bool ebbi_require_writable(ebb_context *context, const struct tensor *tensor, const char *op,
                           const char *argument);

/* Every access to data lies between a pin and an unpin, and the buffer stays in place meanwhile.
 * Pinning rebuilds or reads data that is absent, which can fail: the result is then NULL. */
ebb_array *ebbi_tensor_pin(ebb_context *context, struct tensor *tensor);

static inline void tensor_unpin(struct tensor *tensor)
{
    tensor->storage->pins--;
}

#endif
