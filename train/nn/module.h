/* What a module is made of. Like all of train/, it uses only the public API. */
#ifndef TRAIN_NN_MODULE_H
#define TRAIN_NN_MODULE_H

#include "ebbgrad/ebbgrad.h"
#include "ebbgrad/program_export.h"

enum member_kind { PARAMETER = 1, BUFFER = 2, CHILD = 4 };

/* A place in a container, in the list of the child that fills it. */
struct container_link {
    const ebb_module *container;
    const char *name;
    struct container_link *older, **place; /* `place` is what points to this link */
};

struct member {
    const char *name;
    enum member_kind kind;
    ebb_tensor tensor; /* kept */
    ebb_module *child;
    struct container_link *link;
};

struct parameter_list {
    struct parameter_list *older;
    int count, room;
    ebb_tensor items[];
};

struct ebb_module {
    ebb_context *context;
    ebb_module_forward *forward;
    ebb_module_list_forward *list_forward; /* a module may have both */
    bool training;
    bool unclaimed; /* its maker still holds it, and a container would take that hold over */
    int references; /* from ebb_module_keep */
    int containers;
    int depth; /* no fewer than the containers on any path down to it */
    struct container_link *newest_container;
    bool has_layer; /* `layer` is the id of its path when it is called from `caller_layer` */
    int layer, caller_layer;
    uint64_t made_in;  /* the id of the capture that made it, or 0 */
    uint64_t named_in; /* the id of the last capture in which its tensors were named */
    struct member *members;
    int *children; /* their positions among the members */
    int member_count, child_count, room;
    void *names;                       /* a tsearch tree, from a name to its member's position */
    struct parameter_list *parameters; /* what ebb_parameters has given, the latest first */
    max_align_t settings[];
};

/* Gives the module if no error is pending, and else frees it. */
ebb_module *ebbi_module_finish(ebb_module *module);

/* ebb_append for each. They are taken over even if `module` is NULL. */
void ebbi_append_all(ebb_module *module, ebb_modules layers);

/* The module's own tensor of that name, or EBB_NONE. */
ebb_tensor ebbi_optional_member(const ebb_module *module, const char *name);

/* As ebb_named_parameters, with every path of a shared one. */
ebb_dict *ebbi_parameter_paths(const ebb_module *module);

static inline ebb_dtype drawn_as(ebb_dtype dtype)
{
    return ebb_dtype_is_floating(dtype) ? ebb_traits_of(dtype)->computed_as : EBB_FLOAT32;
}

/* paths.c. The second accepts a NULL child. */
void ebbi_link_container(ebb_module *child, struct container_link *link);
void ebbi_unlink_container(ebb_module *child, struct container_link *link);

/* Ops belong to the module from enter_layer until leave_layer. */
struct layer_visit {
    int *running, outer;
};

static inline struct layer_visit enter_layer(const ebb_module *module)
{
    int *running = ebb_running_layer(module->context);
    const struct layer_visit visit = {running, *running};
    *running = ebb_module_layer(module);
    return visit;
}

static inline void leave_layer(struct layer_visit visit)
{
    *visit.running = visit.outer;
}

/* forward.c: fails if a list forward got more inputs than this. */
void ebbi_expect_inputs(const ebb_module *module, ebb_tensors inputs, int most);

/* layers.c */

/* A module whose parameters will have this dtype. Fails unless that is floating, and unless no size
 * of `weight` is negative. */
ebb_module *ebbi_weighted_module(ebb_context *context, const char *op, ebb_module_forward *forward,
                                 const void *settings, size_t bytes, ebb_shape weight,
                                 ebb_dtype dtype);

/* Adds a parameter that is uniform from -bound to bound. */
void ebbi_add_uniform(ebb_module *module, const char *name, ebb_shape shape, ebb_dtype dtype,
                      double bound);

bool ebbi_is_linear(const ebb_module *module);
bool ebbi_is_embedding(const ebb_module *module);

/* Whether a layer's weight is of quantized blocks, and then their type. */
bool ebbi_is_quantized(ebb_tensor weight, ebb_block_type *type);

/* Likewise; and `weight`, which is borrowed, then becomes a temporary [rows, bytes], as the ops
 * take it. */
bool ebbi_unfold_blocks(ebb_tensor *weight, ebb_block_type *type);

/* lora.c */
bool ebbi_is_lora(const ebb_module *module);

#endif
