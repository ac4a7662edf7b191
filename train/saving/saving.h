/* What the sections of a weight file or training checkpoint share. docs/files.md has the format. */
#ifndef TRAIN_SAVING_SAVING_H
#define TRAIN_SAVING_SAVING_H

#include "ebbgrad/ebbgrad.h"

struct ebb_saving {
    ebb_context *context;
    ebb_dict *tensors;
};

struct ebb_loading {
    ebb_context *context;
    const char *op; /* the function that the user called, which every error names */
    ebb_tensor_file *file;
    ebb_dict *targets; /* what the commit fills, by the names in the file */
    ebb_dict *zeroed;  /* optional ones on the meta device, which the file lacks */
    bool is_checkpoint, whole_run;
    char path[];
};

/* file.c */

/* ebb_save_safetensors, whose errors name `op`. */
ebb_status ebbi_save_as(ebb_context *context, const char *op, const ebb_dict *dict,
                        const char *path);

/* Ends a public call: makes any pending error name the load's function, and returns its code. */
ebb_status ebbi_loading_status(const ebb_loading *loading);

/* ebb_dict_set under the name that the format gives. */
void ebbi_put(ebb_context *context, ebb_dict *dict, ebb_tensor x, const char *format, ...)
    EBB_PRINTF(4, 5);

/* What follows the section in a name, or NULL for a name of another section. */
const char *ebbi_key_in(const char *section, const char *name);

/* A few int64 or float64 numbers as a temporary, which has rank 0 for a count of 0. */
ebb_tensor ebbi_pack_numbers(ebb_context *context, const void *numbers, int count, ebb_dtype dtype);

/* The reverse, for the file's tensor `x` of this name, which it consumes. EBB_NONE is an error. */
void ebbi_unpack_numbers(ebb_loading *loading, const char *name, ebb_tensor x, void *numbers,
                         int count, ebb_dtype dtype);

/* aliases.c: finding the names of a shared (tied) tensor */

struct aliases {
    struct alias *items;
    int count;
};

/* Indexes a dict, which must outlast the result. The caller frees the items. */
struct aliases ebbi_index_aliases(ebb_context *context, const ebb_dict *dict);

/* The first name that the tensor has in that dict, or NULL. */
const char *ebbi_first_alias(struct aliases aliases, ebb_tensor x);

/* optimizer_state.c */

/* A setting that only the library's own optimizer has: 0 if the group's rate follows group 0's. */
#define HAS_OWN_RATE "has_own_rate"
/* The state that counts a parameter's steps. */
#define STEP "step"
/* A count above this is damage, and training on from it could overflow. */
#define MOST_STEPS (INT64_MAX / 2)

/* own_optimizer.c: an ebb_optimizer as an ebb_optimizer_state. `paths` has the parameters of the
 * model that is saved or loaded with it, or is NULL. */

void ebbi_add_optimizer(ebb_saving *saving, const ebb_optimizer *optimizer, const ebb_dict *paths);

/* A copy with the file's settings, whose state the commit fills. The caller frees it. */
ebb_optimizer *ebbi_plan_optimizer(ebb_loading *loading, const ebb_optimizer *optimizer,
                                   const ebb_dict *paths);

/* Gives the optimizer the copy's contents, and the copy the old ones. Cannot fail. */
void ebbi_adopt_optimizer(ebb_optimizer *optimizer, ebb_optimizer *copy);

/* position.c: the same three steps for batches */

struct position {
    int64_t next;
    ebb_tensor order; /* kept; the caller frees it */
};

void ebbi_add_position(ebb_saving *saving, const ebb_batches *batches);
struct position ebbi_plan_position(ebb_loading *loading, const ebb_batches *batches);
void ebbi_adopt_position(ebb_batches *batches, struct position *position);

#endif
