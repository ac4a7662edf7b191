/* What the parts of a checkpoint share. docs/files.md has the format. */
#ifndef TRAIN_SAVING_SAVING_H
#define TRAIN_SAVING_SAVING_H

#include "ebbgrad/ebbgrad.h"

#define CHECKPOINT_VERSION "1"
#define MODEL_PREFIX "model."

/* A load in progress. Nothing changes until `targets` are filled, and nothing fails after that. */
struct loading {
    ebb_context *context;
    const char *op, *path;
    ebb_tensor_file *file;
    ebb_dict *targets;
    bool is_checkpoint;
};

/* weights.c */

/* ebb_save_safetensors, whose errors name `op`. */
void ebbi_save_as(const char *op, ebb_context *context, const ebb_dict *dict, const char *path);

/* Opens the file, and checks a checkpoint's version. If that fails, there is nothing to end. */
bool ebbi_loading_begin(struct loading *loading);
ebb_status ebbi_loading_end(struct loading *loading);

/* Names the file, and then the cause. */
void ebbi_loading_reject(const struct loading *loading, const char *format, ...) EBB_PRINTF(2, 3);

/* Makes targets of the model's tensors, whose names in the file begin with `prefix`. */
void ebbi_plan_weights(struct loading *loading, const ebb_module *model, const char *prefix,
                       ebb_weights_options options);

/* checkpoint.c: a few int64 or float64 numbers as a tensor, which has rank 0 for a count of 0. */

void ebbi_put_numbers(ebb_context *context, ebb_dict *dict, const char *name, const void *numbers,
                      int count, ebb_dtype dtype);
void ebbi_get_numbers(struct loading *loading, const char *name, void *numbers, int count,
                      ebb_dtype dtype);

/* optimizer_state.c */

/* In both, `model` may be NULL. It gives the parameters their paths. */
void ebbi_put_optimizer(ebb_dict *dict, const ebb_optimizer *optimizer, const ebb_module *model);

/* A copy with the file's settings, whose state tensors are among the targets. The caller frees it.
 */
ebb_optimizer *ebbi_plan_optimizer(struct loading *loading, const ebb_optimizer *optimizer,
                                   const ebb_module *model);

#endif
