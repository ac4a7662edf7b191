/* Weight files and training checkpoints from state dicts, for a host that keeps its own modules and
 * optimizers, as Python does. saving.h is built on these, and docs/files.md has the format.
 *
 * Nothing here consumes a handle. Every function accepts the NULL that a failed call returns.
 */
#ifndef EBBGRAD_STATE_DICT_H
#define EBBGRAD_STATE_DICT_H

#include "dict.h"
#include "op.h"

/* A training checkpoint has its format's version under this key of its metadata. */
#define EBB_CHECKPOINT_KEY "ebbgrad.checkpoint"

/* The sections of a training checkpoint. A tensor's name is its section and then its key. Names
 * that begin with "values" are left to the host. */
#define EBB_SECTION_MODEL "model."
#define EBB_SECTION_SETTINGS "optimizer.groups."
#define EBB_SECTION_STATE "optimizer.state."
#define EBB_SECTION_DATA "data."
#define EBB_SECTION_EXTRA "extra."

typedef struct ebb_weights_options {
    bool only_trainable;   /* leaves out frozen and quantized weights: for an adapter */
    bool allow_missing;    /* loading: the file may lack tensors of the model */
    bool allow_unexpected; /* loading: it may have others */
    bool lazy;             /* loading: the tensors become file-backed, as in ebb_load_options */
} ebb_weights_options;

/* A shared (tied) tensor is in these under each of its paths. */
typedef struct ebb_model_state {
    const ebb_dict *tensors;    /* the state dict */
    const ebb_dict *parameters; /* which of those are parameters; only_trainable needs it */
} ebb_model_state;

/* PyTorch's state_dict of an optimizer, flattened. */
typedef struct ebb_optimizer_state {
    const ebb_op *op; /* its update op, or NULL if it has none */
    int64_t steps;
    ebb_tensors parameters; /* in the order of their groups */
    ebb_integers group_sizes;
    ebb_dict *settings; /* float64 tensors, as "0.lr" for group 0, in the order of the groups */
    ebb_dict *state;    /* as "3.exp_avg" for parameter 3 */
} ebb_optimizer_state;

/* ebb_save_weights for such a model. */
EBB_API ebb_status ebb_save_model_state(ebb_context *context, ebb_model_state model,
                                        const char *path, ebb_weights_options options);

/* A training checkpoint that is being put together. It holds the tensors, and copies none. */
typedef struct ebb_saving ebb_saving;

/* Starts one with the context's random state. The caller frees it. Fails with NULL. */
EBB_API ebb_saving *ebb_saving_create(ebb_context *context);

/* Adds tensors under a section, or with "" under their own names. NULL adds none. */
EBB_API ebb_status ebb_saving_add(ebb_saving *saving, const char *section, const ebb_dict *tensors);

/* Adds an optimizer's step count, groups and state. */
EBB_API ebb_status ebb_saving_add_optimizer(ebb_saving *saving,
                                            const ebb_optimizer_state *optimizer);

/* Adds the path that each of an optimizer's parameters has among a model's. */
EBB_API ebb_status ebb_saving_add_paths(ebb_saving *saving, ebb_tensors parameters,
                                        const ebb_dict *model_parameters);

/* How many tensors it holds. */
EBB_API int ebb_saving_count(const ebb_saving *saving);

/* Writes the file, atomically, with its version and checksum. */
EBB_API ebb_status ebb_saving_write(ebb_saving *saving, const char *path);

/* Frees it, written or not. */
EBB_API void ebb_saving_free(ebb_saving *saving);

/* A load in progress. Its calls check the file and plan what to fill, and nothing changes before
 * ebb_loading_commit. Their errors name the file. */
typedef struct ebb_loading ebb_loading;

/* Opens a training checkpoint, or unless `whole_run` a weight file too, and checks its version and
 * checksum. The caller frees it. Fails with NULL. */
EBB_API ebb_loading *ebb_loading_create(ebb_context *context, const char *path, bool whole_run);

/* Whether the file is a training checkpoint, whose model is in a section, and no weight file. */
EBB_API bool ebb_loading_is_checkpoint(const ebb_loading *loading);

/* Makes what it reads and fills from now on file-backed. */
EBB_API void ebb_loading_set_lazy(ebb_loading *loading);

/* Plans to fill the model's tensors. Of a shared tensor's paths, the file needs only one. Unless it
 * is NULL, `mismatches` gets as its metadata each path that is "missing" or "unexpected". */
EBB_API ebb_status ebb_loading_plan_model(ebb_loading *loading, ebb_model_state model,
                                          ebb_weights_options options, ebb_dict *mismatches);

/* Checks that the file's optimizer has these groups and is of this kind: each group must have the
 * settings in `required`, a list that ends with NULL. Then replaces `steps`, and the contents of
 * the two dicts, with the file's. A state that was in the dict, or that an update op names, is
 * filled by the commit, the first where it lies. The caller checks the settings' values. */
EBB_API ebb_status ebb_loading_plan_optimizer(ebb_loading *loading, ebb_optimizer_state *optimizer,
                                              const char *const *required);

/* Checks an optimizer's parameters against the paths that ebb_saving_add_paths saved, if it did. */
EBB_API ebb_status ebb_loading_check_paths(ebb_loading *loading, ebb_tensors parameters,
                                           const ebb_dict *model_parameters);

/* A section's tensors by their keys, in a dict that the caller frees. Fails with NULL. */
EBB_API ebb_dict *ebb_loading_read_section(ebb_loading *loading, const char *section);

/* One tensor, as a temporary, or EBB_NONE if the file has none of this name. */
EBB_API ebb_tensor ebb_loading_read(ebb_loading *loading, const char *name);

/* Raises an error for a fault that the caller found in the file. Returns the pending error's code.
 */
EBB_API ebb_status ebb_loading_reject(ebb_loading *loading, const char *format, ...)
    EBB_PRINTF(2, 3);

/* Fills all that was planned, and for a whole run sets the random state; or fails and changes
 * nothing. */
EBB_API ebb_status ebb_loading_commit(ebb_loading *loading);

/* Frees it. What was planned and not committed is dropped. */
EBB_API void ebb_loading_free(ebb_loading *loading);

/* How a data set is cut into batches. */
typedef struct ebb_epoch {
    int64_t example_count, batch_size, batch_count;
    bool shuffle;
} ebb_epoch;

/* Fails with EBB_ERROR_FORMAT unless a data section, with its "position" and perhaps its "order",
 * can be resumed in such an epoch. */
EBB_API ebb_status ebb_check_data_position(ebb_context *context, const ebb_dict *data,
                                           ebb_epoch epoch);

#endif
