/* The state of reverse-mode automatic differentiation in a context, and the table through which
 * it reaches the ops. */
#ifndef AUTOGRAD_AUTOGRAD_H
#define AUTOGRAD_AUTOGRAD_H

#include "autograd/descriptor.h"
#include "ebbgrad/autograd.h"
#include "ebbgrad/op.h"
#include "ebbgrad/tensor.h"
#include "runtime/capture_hooks.h"

/* The inputs of the two ops that stand for a write through a view. `view` and `base` are layouts in
 * one storage, and `whole` has the base's shape. */
enum { VIEW_LAYOUT, BASE_LAYOUT, WHOLE, PART };

/* This layer names no op. The few that it needs reach it here. */
struct engine_ops {
    ebb_tensor (*add)(ebb_tensor x, ebb_tensor y);
    ebb_tensor (*add_in_place)(ebb_tensor x, ebb_tensor y);
    ebb_tensor (*copy_in_place)(ebb_tensor x, ebb_tensor source);
    ebb_tensor (*cast)(ebb_tensor x, ebb_dtype dtype);
    ebb_tensor (*clone)(ebb_tensor x);
    ebb_tensor (*contiguous)(ebb_tensor x);
    ebb_tensor (*detach)(ebb_tensor x);
    ebb_tensor (*expand_as)(ebb_tensor x, ebb_tensor like);
    ebb_tensor (*reduce_as)(ebb_tensor x, ebb_tensor like);
    const ebb_op *read_view;  /* the view's elements of `whole` */
    const ebb_op *write_view; /* `whole`, with those elements replaced by `part` */
    /* Bare kernels, for work that is no part of the computation or needs no record. */
    void (*add_array)(ebb_context *context, const ebb_array *total, const ebb_array *term);
    void (*copy_array)(ebb_context *context, const ebb_array *destination, const ebb_array *source);
    bool (*has_nan)(const ebb_array *array);
    const ebb_op *contiguous_op;       /* whose kernel is copy_array */
    const ebb_op *(*op_at)(int index); /* of the registry */
    /* Bare kernels between `count` elements and a bit for each. */
    void (*pack)(ebb_context *context, void *bits, void *data, int64_t count,
                 const struct bitmask *bitmask);
    void (*expand)(ebb_context *context, void *bits, void *data, int64_t count,
                   const struct bitmask *bitmask);
};

/* The state of rematerialization (remat/content.h). */
struct remat_state {
    struct link evictable; /* contents that are resident and have a recipe */
    size_t evictable_count;
    struct link file_backed; /* those that are resident and file-backed, in order of use */
    struct content *unsettled;
    /* Of the call whose kernel is about to run, or is running: its recipe and its outputs. */
    struct recipe *unfinished;
    struct operand *unfinished_outputs;
    struct recipe *rebuilding; /* the one that runs now, with its callers behind it */
    bool has_spilled;
    bool has_one_allowance; /* of repeated work, even in a host that collects: see eviction.c */
    uint64_t refusals;      /* of allocations, by the budget */
    size_t retained_bytes;  /* of contents that no value has */
    size_t backward_level;  /* the live bytes when the latest backward began */
    size_t forward_level;   /* the same, without that backward's schedule */
    uint64_t clock;         /* counts the uses of contents */
    size_t recipe_count;
    double live_work; /* of all recipes */
    /* Since a backward last ended: the work of the ops' first runs, and of rebuilds. */
    double first_work, repeated_work;
};

struct autograd {
    const struct engine_ops *ops;
    uint64_t last_sequence; /* of nodes */
    uint64_t last_walk;     /* of graphs */
    ebb_hook_id last_hook;
    void *hooks; /* a search tree, by id */
    struct link nodes;
    struct remat_state remat;
    struct trace *trace;
    struct layer_table *layers; /* NULL until it is needed */
    ebb_observer *observer;
    void *observer_data;
    bool check_saved_data, detect_anomalies;
    struct built_in built_in[BUILT_IN_BUCKETS];
};

/* Attaches a zeroed `autograd`, which lives as long as the context. */
void ebbi_autograd_open(ebb_context *context, struct autograd *autograd,
                        const struct engine_ops *ops);

static inline const struct engine_ops *engine_ops(const ebb_context *context)
{
    return context->autograd->ops;
}

static inline bool is_built_in(const ebb_context *context, const ebb_op *op)
{
    return find_built_in(context->autograd->built_in, op)->op != NULL;
}

/* Consumes what an engine op returned, and gives a reference to its tensor, or NULL. */
static inline struct tensor *take_result(ebb_context *context, ebb_tensor result)
{
    return ebbi_handle_take(context, result, "backward", NULL);
}

/* Takes over a reference, and gives one to a tensor with these elements that nobody else sees. */
struct tensor *ebbi_make_private(ebb_context *context, struct tensor *tensor);

/* Whether a tensor, which may be NULL or have no data, has a NaN. */
bool ebbi_has_nan(ebb_context *context, struct tensor *tensor);

/* Fails unless `gradient` has the shape and dtype of `target`. */
ebb_status ebbi_check_gradient(ebb_context *context, const char *op, const char *argument,
                               const ebb_array *gradient, const ebb_array *target);

#endif
