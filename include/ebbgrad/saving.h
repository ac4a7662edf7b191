/* Saving a model's weights, and training checkpoints, as safetensors files (see files.h).
 *
 * Loading reads straight into the tensors that exist. If it fails, it names the file and the cause,
 * and changes nothing.
 */
#ifndef EBBGRAD_SAVING_H
#define EBBGRAD_SAVING_H

#include "data.h"
#include "module.h"
#include "optimizer.h"
#include "state_dict.h"

/* Saves ebb_state_dict. With only_trainable (the options are in state_dict.h), it fails if no
 * parameter is trainable. */
EBB_API ebb_status ebb_save_weights(const ebb_module *model, const char *path,
                                    ebb_weights_options options);

/* Loads it, or only the model of a training checkpoint, in the model's dtypes. Of a shared
 * tensor's paths, the file needs only one. It may be GGUF, and the model on the meta device: see
 * ebb_tensor_file_fill. */
EBB_API ebb_status ebb_load_weights(ebb_module *model, const char *path,
                                    ebb_weights_options options);

/* The parts of a run; each may be NULL. The context's random state goes with them. */
typedef struct ebb_training {
    ebb_module *model;
    ebb_optimizer *optimizer; /* its state, settings and step count; the schedule is yours to set */
    ebb_batches *batches;     /* the position in the epoch, and its order */
    ebb_dict *extra;          /* tensors of your own; loading replaces all that it holds */
} ebb_training;

/* Saves all that a run needs to go on to the same bits. Gradients are not saved. */
EBB_API ebb_status ebb_save_checkpoint(ebb_context *context, const char *path,
                                       ebb_training training);

/* Loads the parts that are given, which must be built as the saved ones were. With the model among
 * them, an optimizer's parameters must have the same paths in it. */
EBB_API ebb_status ebb_load_checkpoint(ebb_context *context, const char *path,
                                       ebb_training training);

#endif
