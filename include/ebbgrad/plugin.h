/* Ops of your own that saved programs can name. */
#ifndef EBBGRAD_PLUGIN_H
#define EBBGRAD_PLUGIN_H

#include "op.h"

/* Lets the context load programs that use this op. Fails if another op has its name. */
EBB_API ebb_status ebb_register_op(ebb_context *context, const ebb_op *op);

/* A built-in or registered op by name, or NULL. */
EBB_API const ebb_op *ebb_find_registered_op(const ebb_context *context, const char *name);

/* The functions of op.h and a few more, for a plugin. It calls these and links nothing of ours,
 * since each host carries its own copy of the library. */
typedef struct ebb_plugin_host {
    size_t size; /* of this struct */
    const ebb_op *(*find_op)(const char *name);
    ebb_tensor (*apply_with)(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                             const ebb_apply_options *options);
    ebb_tensor (*borrow)(ebb_tensor x);
    int (*rank)(ebb_tensor x);
    ebb_tensor (*real_for)(ebb_tensor other, double value);
    ebb_status (*reject)(const ebb_call *call, ebb_status code, const char *argument,
                         const char *format, ...) EBB_PRINTF(4, 5);
    void *(*scratch)(ebb_call *call, int64_t count, size_t item_bytes);
    bool (*has_input)(const ebb_backward_call *call, int input);
    bool (*wants_gradient)(const ebb_backward_call *call, int input);
    ebb_tensor (*output_gradient)(ebb_backward_call *call, int output);
    ebb_tensor (*saved_input)(ebb_backward_call *call, int input);
    ebb_tensor (*saved_output)(ebb_backward_call *call, int output);
    ebb_tensor (*input_like)(ebb_backward_call *call, int input);
    void (*give_gradient)(ebb_backward_call *call, int input, ebb_tensor gradient);
} ebb_plugin_host;

/* A plugin is a shared library that defines one of these as `ebbgrad_plugin`. It returns its ops,
 * ended by NULL, or NULL to refuse the host. `host` lasts as long as the library that loaded it. */
typedef const ebb_op *const *ebb_plugin_entry(const ebb_plugin_host *host);

/* Structs differ between minor versions, so the exported symbol carries the version of this header.
 * A library of another version does not find it, and never calls the plugin. */
#define ebbgrad_plugin ebbgrad_plugin_0_2

/* Loads that library for good, which runs its code, and registers its ops. Returns them, ended by
 * NULL. Fails with NULL, as it does for a plugin that was built for another minor version. A path
 * with no slash is in the current folder. */
EBB_API const ebb_op *const *ebb_load_plugin(ebb_context *context, const char *path);

#endif
