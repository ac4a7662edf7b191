/* Training checkpoints. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/batches.h"
#include "train/nn/module.h"
#include "train/optim/optimizer.h"
#include "train/saving/saving.h"

#define EXTRA "extra."

enum { EXAMPLES, BATCH_SIZE, NEXT_BATCH, POSITION_NUMBERS };

void ebbi_put_numbers(ebb_context *context, ebb_dict *dict, const char *name, const void *numbers,
                      int count, ebb_dtype dtype)
{
    ebb_dict_set(dict, name,
                 ebb_from_data(context, numbers, (ebb_shape){count > 0, {count}}, dtype));
}

void ebbi_get_numbers(struct loading *loading, const char *name, void *numbers, int count,
                      ebb_dtype dtype)
{
    ebb_tensor x = ebb_tensor_file_read(loading->file, name);
    int wanted = count ? count : 1;
    if (ebb_dtype_of(x) != dtype || ebb_element_count(x) != wanted)
        ebbi_loading_reject(loading, "its %s is not %d of %s", name, wanted, ebb_dtype_name(dtype));
    else
        ebb_read(x, numbers, (size_t)wanted * ebb_dtype_size(dtype));
    ebb_free(x);
}

static void check_contexts(ebb_context *context, const char *op, ebb_training training)
{
    if ((training.model && training.model->context != context) ||
        (training.optimizer && training.optimizer->context != context) ||
        (training.batches && training.batches->context != context))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "training", "a part of it is of another context");
}

static void put_position(ebb_dict *dict, const ebb_batches *batches)
{
    const int64_t position[] = {batches->example_count, batches->batch_size, batches->next};
    ebbi_put_numbers(batches->context, dict, "data.position", position, POSITION_NUMBERS,
                     EBB_INT64);
    if (batches->next > 0 && batches->options.shuffle)
        ebb_dict_set(dict, "data.order", batches->order);
}

static void put_extra(ebb_context *context, ebb_dict *dict, const ebb_dict *extra)
{
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(extra, index)); index++) {
        char *key = NULL;
        if (asprintf(&key, EXTRA "%s", name) < 0) {
            ebb_fail(context, EBB_ERROR_MEMORY, "save_checkpoint", NULL, "out of memory");
            return;
        }
        ebb_dict_set(dict, key, ebb_dict_get(extra, name));
        free(key);
    }
}

ebb_status ebb_save_checkpoint(ebb_context *context, const char *path, ebb_training training)
{
    check_contexts(context, "save_checkpoint", training);
    ebb_dict *dict = ebb_dict_create(context);
    if (!dict)
        return ebb_check(context);
    ebb_dict_set_metadata(dict, EBB_CHECKPOINT_KEY, CHECKPOINT_VERSION);
    ebb_dict_set_metadata(dict, EBB_CHECKSUM_KEY, "");
    ebb_random_key random = ebb_get_random_state(context);
    ebbi_put_numbers(context, dict, "random", (const uint64_t[]){random.seed, random.stream}, 2,
                     EBB_INT64);
    ebbi_add_members(dict, training.model, MODEL_PREFIX, PARAMETER | BUFFER, false);
    if (training.optimizer)
        ebbi_put_optimizer(dict, training.optimizer, training.model);
    if (training.batches)
        put_position(dict, training.batches);
    put_extra(context, dict, training.extra);
    ebbi_save_as("save_checkpoint", context, dict, path);
    ebb_dict_free(dict);
    return ebb_check(context);
}

struct position {
    int64_t next;
    ebb_tensor order;
};

/* Any other would skip and repeat examples, or fail in the middle of the epoch. */
static ebb_tensor read_order(struct loading *loading, int64_t count)
{
    ebb_tensor order = ebb_tensor_file_read(loading->file, "data.order");
    ebb_shape shape = ebb_shape_of(order);
    if (ebb_dtype_of(order) != EBB_INT64 || shape.rank != 1 || shape.sizes[0] != count ||
        !ebb_allclose(ebb_sort(ebb_borrow(order), 0, false, NULL),
                      ebb_arange(loading->context, 0, (double)count, 1, EBB_INT64), 0, 0))
        ebbi_loading_reject(
            loading, "its data.order does not have each of %" PRId64 " examples once", count);
    return order;
}

static struct position plan_position(struct loading *loading, const ebb_batches *batches)
{
    int64_t saved[POSITION_NUMBERS] = {0};
    ebbi_get_numbers(loading, "data.position", saved, POSITION_NUMBERS, EBB_INT64);
    if (saved[EXAMPLES] != batches->example_count || saved[BATCH_SIZE] != batches->batch_size ||
        saved[NEXT_BATCH] < 0 || saved[NEXT_BATCH] > ebb_batch_count(batches))
        ebbi_loading_reject(loading,
                            "it is at batch %" PRId64 " of %" PRId64
                            " examples in batches of %" PRId64 ", and here are %" PRId64
                            " in batches of %" PRId64,
                            saved[NEXT_BATCH], saved[EXAMPLES], saved[BATCH_SIZE],
                            batches->example_count, batches->batch_size);
    struct position position = {saved[NEXT_BATCH]};
    if (position.next > 0 &&
        batches->options.shuffle != ebb_tensor_file_has(loading->file, "data.order"))
        ebbi_loading_reject(loading, "only one of its batches and these are shuffled");
    if (position.next > 0 && batches->options.shuffle)
        position.order = ebb_keep(read_order(loading, batches->example_count));
    return position;
}

/* The file's extra tensors, as a new dict. */
static ebb_dict *read_extra(struct loading *loading)
{
    ebb_dict *extra = ebb_dict_create(loading->context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_tensor_file_name(loading->file, index)); index++)
        if (strncmp(name, EXTRA, strlen(EXTRA)) == 0)
            ebb_dict_set(extra, name + strlen(EXTRA), ebb_tensor_file_read(loading->file, name));
    return extra;
}

static void load_parts(struct loading *loading, ebb_training training)
{
    ebb_context *context = loading->context;
    uint64_t random[2] = {0};
    ebbi_get_numbers(loading, "random", random, 2, EBB_INT64);
    if (training.model)
        ebbi_plan_weights(loading, training.model, MODEL_PREFIX, (ebb_weights_options){0});
    ebb_optimizer *optimizer =
        training.optimizer ? ebbi_plan_optimizer(loading, training.optimizer, training.model)
                           : NULL;
    struct position position =
        training.batches ? plan_position(loading, training.batches) : (struct position){0};
    ebb_dict *extra = training.extra ? read_extra(loading) : NULL;

    if (ebb_tensor_file_fill(loading->file, loading->targets) == EBB_OK) {
        ebb_set_random_state(context, (ebb_random_key){random[0], random[1]});
        if (optimizer) {
            ebb_optimizer old = *training.optimizer;
            *training.optimizer = *optimizer;
            *optimizer = old;
            training.optimizer->hooks = old.hooks;
            optimizer->hooks = NULL;
        }
        if (training.batches) {
            ebb_tensor old = training.batches->order;
            training.batches->next = position.next;
            training.batches->order = position.order;
            position.order = old;
        }
        ebb_dict_swap(training.extra, extra);
    }
    ebb_dict_free(extra);
    ebb_free(position.order);
    ebb_optimizer_free(optimizer);
}

ebb_status ebb_load_checkpoint(ebb_context *context, const char *path, ebb_training training)
{
    check_contexts(context, "load_checkpoint", training);
    struct loading loading = {context, "load_checkpoint", path};
    if (!ebbi_loading_begin(&loading))
        return ebb_check(context);
    if (!loading.is_checkpoint)
        ebbi_loading_reject(&loading,
                            "it is not a checkpoint: its metadata has no " EBB_CHECKPOINT_KEY);
    if (!ebb_check(context))
        load_parts(&loading, training);
    return ebbi_loading_end(&loading);
}
