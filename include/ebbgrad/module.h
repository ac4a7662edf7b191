/* Modules: a forward function with named parameters, buffers and children.
 *
 * A constructor returns a module that the caller frees, or NULL with an error pending. Every
 * function accepts that NULL, so constructors nest and one check covers a model. A container takes
 * a module over, on failure too. Several containers may hold one module, and so share its
 * parameters.
 *
 * A path leads from a module to what it holds, as PyTorch's keys do: "blocks.0.qkv.weight".
 */
#ifndef EBBGRAD_MODULE_H
#define EBBGRAD_MODULE_H

#include "control.h"
#include "dict.h"

typedef struct ebb_module ebb_module;

typedef struct ebb_modules {
    ebb_module *const *items;
    int count;
} ebb_modules;

#define EBB_MODULES(...)                                    \
    ((ebb_modules){EBB_ARRAY_OF(ebb_module *, __VA_ARGS__), \
                   EBB_COUNT_OF(ebb_module *, __VA_ARGS__)})

/* Consumes `x` and returns a temporary. */
typedef ebb_tensor ebb_module_forward(const ebb_module *module, ebb_tensor x);

/* A module of your own. With no `forward` it only holds things, as ModuleList and ModuleDict do. */
EBB_API ebb_module *ebb_nn_module(ebb_context *context, ebb_module_forward *forward);

/* The same, with a copy of `bytes` of settings for its forward. */
EBB_API ebb_module *ebb_nn_module_with(ebb_context *context, ebb_module_forward *forward,
                                       const void *settings, size_t bytes);

/* For a module with several inputs or results. It gets the inputs borrowed, and appends its
 * results. Its leftover temporaries are freed. */
typedef void ebb_module_list_forward(const ebb_module *module, ebb_tensors inputs,
                                     ebb_list *results);

/* As ebb_nn_module_with, for such a forward. ebb_forward gives it one input, and returns its first
 * result. */
EBB_API ebb_module *ebb_nn_list_module(ebb_context *context, ebb_module_list_forward *forward,
                                       const void *settings, size_t bytes);

/* An input of such a forward, or EBB_NONE if the caller left it out. */
static inline ebb_tensor ebb_input_at(ebb_tensors inputs, int index)
{
    return index < inputs.count ? inputs.items[index] : EBB_NONE;
}

/* The module's copy of its settings. */
EBB_API const void *ebb_module_settings(const ebb_module *module);

/* Runs its children in turn. They are named "0", "1" and so on, and the list may be empty. */
EBB_API ebb_module *ebb_nn_sequential(ebb_context *context, ebb_modules layers);

/* Adds a child, or replaces the one of that name, and returns it. Fails, with NULL, for a name that
 * is empty, has a dot or is a tensor's, past 256 levels of modules, and for a child that holds
 * `module`, which alone is not taken over. */
EBB_API ebb_module *ebb_set_child(ebb_module *module, const char *name, ebb_module *child);

/* As ebb_set_child, with the next number as its name. */
EBB_API ebb_module *ebb_append(ebb_module *module, ebb_module *child);

/* Consumes `x`, which must be floating, and adds or replaces a parameter. A temporary then needs a
 * gradient. A borrowed or kept leaf is shared as it is, so one that needs none is a frozen
 * parameter. Returns the module's handle, borrowed. An optimizer that has a replaced parameter goes
 * on with the old one: to give one other values, see init.h. */
EBB_API ebb_tensor ebb_set_parameter(ebb_module *module, const char *name, ebb_tensor x);

/* Likewise for state that is saved and not trained. Fails if `x` needs a gradient. */
EBB_API ebb_tensor ebb_set_buffer(ebb_module *module, const char *name, ebb_tensor x);

/* The module at a path. Fails, with NULL, if there is none. */
EBB_API ebb_module *ebb_child(const ebb_module *module, const char *path);

/* The parameter or buffer at a path, borrowed. Fails if there is none. */
EBB_API ebb_tensor ebb_member(const ebb_module *module, const char *path);

/* Whether those two would find one. Cannot fail. */
EBB_API bool ebb_has_child(const ebb_module *module, const char *path);
EBB_API bool ebb_has_member(const ebb_module *module, const char *path);

/* The number of a module's own children. */
EBB_API int ebb_child_count(const ebb_module *module);

/* The name of a child, in the order of their arrival, or NULL out of range. */
EBB_API const char *ebb_child_name(const ebb_module *module, int index);

/* Consumes `x` and returns the module's output as a temporary. Fails as its ops do; if a child
 * failed, the message ends in its path. */
EBB_API ebb_tensor ebb_forward(const ebb_module *module, ebb_tensor x);

/* ebb_forward of the module at a path. */
EBB_API ebb_tensor ebb_forward_child(const ebb_module *module, const char *path, ebb_tensor x);

/* Consumes `inputs`, of which all but the first may be EBB_NONE, and fills `results`. Attention
 * takes query, key, value and its two masks. A recurrent layer takes x and its states, and gives
 * the output and the next states. Any other built-in layer takes one tensor. */
EBB_API ebb_status ebb_forward_list(const ebb_module *module, ebb_tensors inputs,
                                    ebb_list *results);

/* The same for the module at a path. It returns the first result, as a temporary. */
EBB_API ebb_tensor ebb_forward_child_list(const ebb_module *module, const char *path,
                                          ebb_tensors inputs);

/* The id of the module's path, for ebb_running_layer in inspect.h. The forwards above set that by
 * themselves. Of several paths, it takes the oldest that leads through the running layer. A module
 * that is in no container belongs to the running layer. Cannot fail. */
EBB_API int ebb_module_layer(const ebb_module *module);

/* The parameters of a module and then of its children, frozen ones too, each once. The module owns
 * the list, which can be read for as long as the module lasts, and the handles, each of which is
 * valid until its parameter is replaced. */
EBB_API ebb_tensors ebb_parameters(const ebb_module *module);

/* Dicts from paths to the tensors themselves, which the caller frees. Of a shared tensor, the first
 * two list the first path, and ebb_state_dict, with both kinds, lists all. */
EBB_API ebb_dict *ebb_named_parameters(const ebb_module *module);
EBB_API ebb_dict *ebb_named_buffers(const ebb_module *module);
EBB_API ebb_dict *ebb_state_dict(const ebb_module *module);

/* Switches a module and its children between training, the default, and evaluation. */
EBB_API void ebb_set_training(ebb_module *module, bool training);
EBB_API bool ebb_is_training(const ebb_module *module);

/* Freezes or thaws all of its parameters. Freezing releases their gradients, so no optimizer moves
 * them. */
EBB_API void ebb_set_trainable(ebb_module *module, bool trainable);

/* Holds a module until one more ebb_module_free, whatever its containers do. Returns it. */
EBB_API ebb_module *ebb_module_keep(ebb_module *module);

/* Gives a module up. It goes, with its children and handles, once no container holds it. */
EBB_API void ebb_module_free(ebb_module *module);

#endif
